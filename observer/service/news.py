"""Carries word of a run's progress from the thread that records it to the tasks that wait for it."""

import asyncio
import contextlib
from collections import OrderedDict
from collections.abc import Callable, Iterator

from observer.store import RunUpdate


class Inbox:
    """The ids of runs that have news. Each id is queued only once, so a stalled reader costs almost no memory."""

    def __init__(self, wants: Callable[[RunUpdate], bool]) -> None:
        self.wants = wants
        self._run_ids: OrderedDict[str, None] = OrderedDict()
        self._closed = False
        self._changed = asyncio.Event()

    def put(self, run_id: str) -> None:
        self._run_ids[run_id] = None
        self._changed.set()

    def close(self) -> None:
        self._closed = True
        self._changed.set()

    async def get(self) -> str | None:
        """Returns the run that has waited longest, or None once the inbox is closed and empty."""
        while not self._run_ids:
            if self._closed:
                return None
            self._changed.clear()
            await self._changed.wait()
        return self._run_ids.popitem(last=False)[0]


class News:
    """Passes updates to the inboxes, in the running event loop. Only `announce` may be called from another thread."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._inboxes: set[Inbox] = set()
        self._closed = False

    def __len__(self) -> int:
        return len(self._inboxes)

    def announce(self, update: RunUpdate) -> None:
        if self._inboxes:
            with contextlib.suppress(RuntimeError):  # The loop has just closed.
                self._loop.call_soon_threadsafe(self._deliver, update)

    @contextlib.contextmanager
    def inbox(self, wants: Callable[[RunUpdate], bool]) -> Iterator[Inbox]:
        inbox = Inbox(wants)
        if self._closed:
            inbox.close()
        self._inboxes.add(inbox)
        try:
            yield inbox
        finally:
            self._inboxes.remove(inbox)

    def close(self) -> None:
        self._closed = True
        for inbox in self._inboxes:
            inbox.close()

    def _deliver(self, update: RunUpdate) -> None:
        for inbox in self._inboxes:
            if inbox.wants(update):
                inbox.put(update.run_id)
