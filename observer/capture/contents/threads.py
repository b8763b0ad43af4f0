"""Looks at a sandbox's files from threads that can be left behind, since a FUSE mount can make any look hang."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import TypeVar

import structlog

log = structlog.get_logger()

Result = TypeVar("Result")

_MAX_THREADS = 4
_SLOW_SECONDS = 0.25


class ReaderThreads:
    """The reader threads of one sandbox. One thread does all the work. If it hangs, another goes on with the rest."""

    def __init__(self) -> None:
        self._threads: list[threading.Thread] = []

    def map(self, look: Callable[[bytes], Result], paths: deque[bytes], deadline: float) -> dict[bytes, Result]:
        """Calls `look` on each path until the deadline, and returns the results. `look` may add to `paths`."""
        results: dict[bytes, Result] = {}
        busy: dict[bytes, float] = {}  # the paths that are being looked at, and since when

        def work() -> None:
            while time.monotonic() < deadline:
                try:
                    path = paths.popleft()
                except IndexError:
                    return
                busy[path] = time.monotonic()
                try:
                    results[path] = look(path)
                except Exception:
                    log.exception("cannot capture a file")
                busy.pop(path, None)

        mine = self._start(work)
        while (alive := [thread for thread in mine if thread.is_alive()]) and (now := time.monotonic()) < deadline:
            slow = [path for path, since in busy.copy().items() if now - since > _SLOW_SECONDS]
            if paths and len(slow) >= len(alive):
                _put_last(paths, tuple(os.path.dirname(path).rstrip(b"/") + b"/" for path in slow))
                mine += (started := self._start(work))
                alive += started
            alive[-1].join(min(_SLOW_SECONDS, deadline - now))
        return results.copy()

    def _start(self, work: Callable[[], None]) -> list[threading.Thread]:
        """Starts a thread and returns it in a list. The list is empty if too many threads still hang."""
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        if len(self._threads) >= _MAX_THREADS:
            return []
        thread = threading.Thread(target=work, name="file reader", daemon=True)
        thread.start()
        self._threads.append(thread)
        return [thread]


def _put_last(paths: deque[bytes], folders: tuple[bytes, ...]) -> None:
    """Moves the paths in these folders to the end, since the neighbours of a file that hangs are likely to hang too."""
    ordered = sorted(paths.copy(), key=lambda path: path.startswith(folders))
    paths.clear()
    paths.extend(ordered)
