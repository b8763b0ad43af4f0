"""The runs in one folder."""

import contextlib
import os
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from observer.errors import InputError
from observer.evaluator import Verdict
from observer.events.messages import detached
from observer.policy import Policy
from observer.recording import DamagedRecording
from observer.recording.membership import UNSAVED_PREFIX
from observer.store import scan
from observer.store.announcements import Announcements
from observer.store.folder import Folder, Owner
from observer.store.index import IndexEntry, RunIndex
from observer.store.late_marks import add_late_events
from observer.store.layout import RUN_FILES, DiskError, disk_errors, is_run_id
from observer.store.listing import Listing
from observer.store.local import LocalRun
from observer.store.progress import RunProgress, RunResult, RunUpdate
from observer.store.runs import AnyRun, LiveRun, StoredRun
from observer.store.summary import RaisedFinding, RunSummary
from observer.store.trials import Trials
from observer.store.writer import RunWriter
from observer.v1.events_pb2 import Event, RunStart
from observer.v1.service_pb2 import RunInfo

_MARK_LOCKS = 64

T = TypeVar("T")


class RunStore:
    """Keeps runs in the folder `root`, and gives each to that folder's owner at its end. Safe for threads.

    Live runs are in memory. All others are known through the index, and read from the disk when they are asked for.
    The store opens nothing through `path`, since the folder's owner could have moved it.
    """

    def __init__(self, root: Folder, path: Path) -> None:
        self.root = root
        self.path = path
        self.index = RunIndex(root)
        self.trials = Trials(self)
        self.listing = Listing(self)
        self.lists_earlier_runs = False
        """Whether the runs of other observers are listed and found by name. They always count in their trials."""
        self.followers = 0
        """How many streams are open. While there are any, writers publish without delay, which costs them more."""
        self._announcements = Announcements(root)
        self._lock = threading.RLock()
        self._live: dict[str, LiveRun] = {}
        self._listeners: tuple[Callable[[RunUpdate], None], ...] = ()
        self._scanned: set[str] = set()  # the names in the folder that `refresh` has dealt with
        self._mark_locks = [threading.Lock() for _ in range(_MARK_LOCKS)]

    def begin(self, start: RunStart, start_time_ns: int, ask_writer: Callable[[], Verdict | None]) -> LiveRun:
        """Registers a run before it has any event.

        Its writer is in a worker, and its updates arrive through `publish`.
        """
        info = RunInfo(run_id=start.run_id, name=start.name, container_id=start.container_id)
        info.start_time_ns = start_time_ns
        info.trials.extend([start.trial] if start.trial else [])
        run = LiveRun(self.root, self.path / start.run_id, RunProgress(info), ask_writer)
        self.add_live(run)
        self._announcements.add(info)
        return run

    def create(self, run_id: str, policy: Policy) -> LocalRun:
        """A new run that this process writes. Its folder appears with its first event."""
        if not is_run_id(run_id):
            raise InputError(f"{run_id[:80]!r} cannot be a run's id, since it names a folder; use letters and digits")
        path = self.path / run_id
        with self._lock:
            if run_id in self._live or scan.has_events(self.root, run_id):
                remedy = "give each run an id of its own, and an evaluator another --out than its daemons'"
                raise InputError(f"{path} already holds a run; {remedy}")
            self.root.remove_folder(run_id, *RUN_FILES)  # An observer may have died while it was making the folder.
            run = LocalRun(self.root, path, RunWriter.create(self.root, path, policy), self.publish)
            self.add_live(run)
        return run

    def add_live(self, run: LiveRun) -> None:
        with self._lock:
            self._live[run.id] = run
            self.index.put(IndexEntry(run.progress, own=True))
        self.trials.revise(run.progress.info.trials)

    def publish(self, update: RunUpdate) -> None:
        """Takes in a writer's progress, and tells the listeners. It does not wait for the disk."""
        progress, result = update.progress, update.result
        with self._lock:
            live = self._live.get(update.run_id)
            known = live.progress.info if live else RunInfo()
            is_news = result or len(known.trials) != len(progress.info.trials) or not known.last_seq
            if live:
                live.take(update)
            if result:
                has_facts = self.trials.take_facts(result.verdict)
                self.index.put(IndexEntry(progress, own=True, seals=result.seals), update.mounts, has_facts=has_facts)
            elif is_news:
                self.index.put(IndexEntry(progress, own=True), update.mounts)
            if progress.saved:
                self._live.pop(update.run_id, None)
        if progress.stored_seq:
            self._announcements.withdraw(update.run_id)
        if is_news:
            self.trials.revise(progress.info.trials)
        for listener in self._listeners:
            listener(update)

    def give_up(self, run_id: str) -> None:
        """Ends a live run that no writer can go on with. It cannot pass, and the next observer closes it.

        This judges the recording again, so it takes as long as an audit.
        """
        run = self._live[run_id]
        verdict = run.verdict_without_writer("the observer could not go on recording the run; its log has the cause")
        summary = RunSummary(detached(run.progress.info))
        summary.take_verdict(verdict)
        summary.info.end_time_ns = time.time_ns()
        self.publish(
            run.unchanged()._replace(
                progress=run.progress._replace(info=summary.info), result=RunResult(verdict, is_first=True, seals={})
            )
        )

    def require_all_saved(self) -> None:
        """Raises DiskError if any run is not stored in full. Call it when the observer stops."""
        if unsaved := self.live_runs():
            raise DiskError(
                f"{len(unsaved)} of the runs could not be written in full, such as {unsaved[0].path}; "
                "see the log above, free some space if the disk is full, and rerun their trials"
            )

    def mark_late(self, run_id: str, events: Sequence[Event]) -> StoredRun:
        """Adds marks to a stored run, and revises the verdicts of the run and of its trials."""
        with self._mark_lock(run_id):
            run = self.get(run_id)
            if not isinstance(run, StoredRun):
                raise DiskError(
                    f"cannot mark the run {run_id}: it could not be recorded in full; see the observer's log"
                )
            # The run's files are about to change, so stop the index from reading them again.
            self.index.claim(run_id)
            update = add_late_events(run, events)
            self.publish(update)
        return StoredRun(self.root, run.path, update.progress, update.result.seals if update.result else {})

    def verdict(self, run_id: str) -> Verdict:
        """The current verdict on a run, whether it is live or stored."""
        return self._read(run_id, lambda run: run.verdict())

    def findings(self, run_id: str) -> Sequence[RaisedFinding]:
        return self._read(run_id, lambda run: run.findings())

    @contextlib.contextmanager
    def listening(self, listener: Callable[[RunUpdate], None]) -> Iterator[None]:
        """Calls `listener` with each update, on the thread that published it. It must not block."""
        with self._lock:
            self._listeners += (listener,)
        try:
            yield
        finally:
            with self._lock:
                self._listeners = tuple(other for other in self._listeners if other is not listener)

    def get(self, run_id: str) -> AnyRun | None:
        """One of this store's live runs, or a stored one in its folder."""
        with self._lock:
            if run := self._live.get(run_id):
                return run
        entry = scan.index_run(self.root, self.path / run_id, self.index) if is_run_id(run_id) else None
        return entry and self.run_of(entry)

    def run_of(self, entry: IndexEntry) -> AnyRun | None:
        """The run of an index entry, or None if another observer is still writing it, or it was lost."""
        if not entry.progress.saved:
            with self._lock:
                if run := self._live.get(entry.id):
                    return run
                entry = self.index.get(entry.id) or entry  # It may have been saved just now.
        return StoredRun(self.root, self.path / entry.id, entry.progress, entry.seals) if entry.progress.saved else None

    def live_runs(self) -> list[LiveRun]:
        with self._lock:
            return list(self._live.values())

    def refresh(self) -> set[str]:
        """Indexes the runs that other observers have begun or finished here. Returns the notes on unsaved runs."""
        with disk_errors(self.path):
            names = set(self.root.names())
        fresh = set(filter(is_run_id, names - self._scanned))
        unknown = {
            name
            for name in fresh | self.index.unfinished()
            if not scan.index_run(self.root, self.path / name, self.index)
        }
        notes = {name for name in names - self._scanned if name.startswith(UNSAVED_PREFIX)}
        self._scanned = names - unknown - notes
        return notes

    def retry(self) -> None:
        """Tries again to write what a full disk refused. Workers do the same for their runs."""
        for run in self.live_runs():
            if isinstance(run, LocalRun) and run.progress.ended:
                run.finish()
        self.trials.revise(())

    def flush(self) -> None:
        """Waits until the verdicts of finished trials are written, and saves the index."""
        self._announcements.flush()
        self.trials.flush()
        self.index.save()

    def _read(self, run_id: str, read: Callable[[AnyRun], T]) -> T:
        if isinstance(run := self.get(run_id), LiveRun):
            return read(run)
        with self._mark_lock(run_id):
            if run := self.get(run_id):
                return read(run)
        cause = "it was deleted or never stored in full, or another observer is still recording it"
        raise DamagedRecording(f"cannot read the run {run_id}: {cause}")

    def _mark_lock(self, run_id: str) -> threading.Lock:
        """The lock that is held while a late mark replaces the run's files."""
        return self._mark_locks[hash(run_id) % _MARK_LOCKS]


def open_store(path: Path, owner: Owner | None = None) -> RunStore:
    return RunStore(open_root(path, owner), path.absolute())


def open_root(path: Path, owner: Owner | None) -> Folder:
    """Makes the folder of runs if need be, and proves that it can be written."""
    try:
        with contextlib.suppress(FileExistsError):
            path.mkdir(parents=True)
        root = Folder(os.open(path, os.O_RDONLY | os.O_DIRECTORY), owner)
        os.mkdir(probe := f".{secrets.token_hex(8)}", dir_fd=root.fd)
        os.rmdir(probe, dir_fd=root.fd)
    except OSError as error:
        raise InputError(f"cannot keep runs in {path}: {error.strerror}; choose another --out") from None
    return root
