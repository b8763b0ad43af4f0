"""Finds the containers that ran while the daemon was down, so that their trials cannot pass without them."""

import contextlib
import hashlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

import structlog

from observer.capture.gaps import gap
from observer.daemon import requests
from observer.daemon.admission import Admission
from observer.sandboxes import cgroups
from observer.sandboxes.sandbox import PastContainer
from observer.store import RunStore
from observer.v1.events_pb2 import Gap

log = structlog.get_logger()

# A container's run is on the disk within this time of its start, unless the store lists the run as unwritten.
_SETTLING_NS = 90_000_000_000
# The engine notes a container's start a little after its first program may have come and gone.
_ENGINE_LAG_NS = 2_000_000_000


class Outages:
    """Keeps a bookmark in the folder of runs: every selected container that started before it has a run there.

    The bookmark is the modification time of an empty file, which can be moved on a full disk too.
    """

    def __init__(self, store: RunStore, admission: Admission, selection: str) -> None:
        """`selection` says what the daemon observes. Daemons that share a folder then have a bookmark each."""
        self._store = store
        self._admission = admission
        self._name = f".observed-{hashlib.sha256(selection.encode()).hexdigest()[:16]}"
        status = store.root.stat(self._name)
        self._bookmark_ns = status.st_mtime_ns if status else time.time_ns()
        self._is_first_start = status is None
        newest = store.index.page(own_only=False, limit=1)
        self._last_seen_ns = max([self._bookmark_ns, *(entry.progress.info.start_time_ns for entry in newest)])

    def missed_runs(self) -> Iterator[requests.AddUnseen]:
        if self._is_first_start:
            self._write()
            return
        for past in self._admission.discovery.ended_since(self._bookmark_ns, self._last_seen_ns):
            if self._was_ours(past) and not self._has_run(past):
                log.warning("a container ran while the observer was down", sandbox=past.sandbox.start.name)
                why = gap(Gap.REASON_OBSERVER_ABSENT, "The container started and ended while the observer was down.")
                yield requests.AddUnseen(past.sandbox, why, past.started_ns)

    def advance(self, stopped_ns: int | None = None) -> None:
        """Moves the bookmark on.

        Call it now and then, and at the end with the time at which the daemon began to stop.
        """
        unwritten = [run.progress.info.start_time_ns for run in self._store.live_runs() if not run.progress.stored_seq]
        settled_ns = stopped_ns or time.time_ns() - _SETTLING_NS
        bookmark_ns = min([settled_ns, *(started_ns - _SETTLING_NS for started_ns in unwritten)])
        if bookmark_ns > self._bookmark_ns:
            self._bookmark_ns = bookmark_ns
            self._write()

    def _write(self) -> None:
        root = self._store.root
        try:
            with contextlib.suppress(FileExistsError):
                root.create(self._name).close()
            os.utime(self._name, ns=(self._bookmark_ns, self._bookmark_ns), dir_fd=root.fd, follow_symlinks=False)
        except OSError as error:
            log.warning("cannot note how far the observer has got", cause=error.strerror)

    def _has_run(self, past: PastContainer) -> bool:
        """Whether this start of the container has a run. The run of an earlier start does not count."""
        runs = [entry.progress.info for entry in self._store.index.of_container(past.sandbox.start.container_id)]
        return any(not run.end_time_ns or run.end_time_ns + _ENGINE_LAG_NS >= past.started_ns for run in runs)

    def _was_ours(self, past: PastContainer) -> bool:
        """Whether a container that has ended may have been inside --cgroup-parent. Only the engine can still tell."""
        top, parent = self._admission.parent, Path(past.cgroup_parent)
        if top is None or not parent.name:
            return True
        return top.name in parent.parts or parent.name in map(os.path.basename, cgroups.walk(top))
