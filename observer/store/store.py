"""The runs in one folder."""

import contextlib
import functools
import os
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import structlog

from observer.errors import InputError, ObserverError
from observer.evaluator import Verdict
from observer.evaluator.trials import doubted, judge_container
from observer.events.messages import detached
from observer.policy import Policy
from observer.recording import EVENTS_FILE, CutRecording, DamagedRecording
from observer.recording.format import FILE_HEADER
from observer.recording.membership import UNSAVED_PREFIX
from observer.rules.model.gaps import Gap
from observer.store import scan
from observer.store.folder import Folder, Owner
from observer.store.index import IndexEntry, RunIndex
from observer.store.late_marks import add_late_events
from observer.store.layout import RUN_FILES, DiskError, RunInUse, disk_errors, is_run_id
from observer.store.local import LocalRun
from observer.store.progress import RunProgress, RunResult, RunUpdate
from observer.store.runs import AnyRun, LiveRun, StoredRun
from observer.store.summary import RaisedFinding, RunSummary, start_event
from observer.store.trials import Trials
from observer.store.writer import RunWriter
from observer.v1.events_pb2 import Event, RunStart
from observer.v1.service_pb2 import RunInfo

log = structlog.get_logger()

_SHORTEST_ID = 12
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
        self.lists_earlier_runs = False
        """Whether the runs of other observers are listed and found by name. They always count in their trials."""
        self.followers = 0
        """How many streams are open. While there are any, writers publish without delay, which costs them more."""
        self._lock = threading.RLock()
        self._live: dict[str, LiveRun] = {}
        self._listeners: tuple[Callable[[RunUpdate], None], ...] = ()
        self._scanned: set[str] = set()  # the names in the folder that `refresh` has dealt with
        self._mark_locks = [threading.Lock() for _ in range(_MARK_LOCKS)]

    def begin(self, start: RunStart, start_time_ns: int, ask_writer: Callable[[], Verdict | None]) -> LiveRun:
        """Makes a run known before it has any event. Its writer is elsewhere, and its updates come to `publish`."""
        info = RunInfo(run_id=start.run_id, name=start.name, container_id=start.container_id)
        info.start_time_ns = start_time_ns
        info.trials.extend([start.trial] if start.trial else [])
        run = LiveRun(self.root, self.path / start.run_id, RunProgress(info), ask_writer)
        self._add_live(run)
        return run

    def create(self, run_id: str, policy: Policy) -> LocalRun:
        """A new run that this process writes. Its folder appears with its first event."""
        if not is_run_id(run_id):
            raise InputError(f"{run_id[:80]!r} cannot be a run's id, since it names a folder; use letters and digits")
        path = self.path / run_id
        with self._lock:
            if run_id in self._live or self._has_events(run_id):
                remedy = "give each run an id of its own, and an evaluator another --out than its daemons'"
                raise InputError(f"{path} already holds a run; {remedy}")
            self.root.remove_folder(run_id, *RUN_FILES)  # An observer may have died while it was making the folder.
            run = LocalRun(self.root, path, RunWriter.create(self.root, path, policy), self.publish)
            self._add_live(run)
        return run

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
        """For the end, when every run should be stored."""
        if unsaved := self.live_runs():
            raise DiskError(
                f"{len(unsaved)} of the runs could not be written in full, such as {unsaved[0].path}; "
                "see the log above, free some space if the disk is full, and rerun their trials"
            )

    def mark_late(self, run_id: str, events: Sequence[Event]) -> StoredRun:
        """Adds marks to a stored run, and revises its verdict and its trials'."""
        with self._mark_lock(run_id):
            run = self.get(run_id)
            if not isinstance(run, StoredRun):
                raise DiskError(
                    f"cannot mark the run {run_id}: it could not be recorded in full; see the observer's log"
                )
            # From now on the index does not look at its files again, which are about to change.
            self.index.claim(run_id)
            update = add_late_events(run, events)
            self.publish(update)
        return StoredRun(self.root, run.path, update.progress, update.result.seals if update.result else {})

    def verdict(self, run_id: str) -> Verdict:
        """On a run as it now stands, whether it is live or stored."""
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
        """None for a run that is neither live here nor stored: another observer has it, or it was lost."""
        if not entry.progress.saved:
            with self._lock:
                if run := self._live.get(entry.id):
                    return run
                entry = self.index.get(entry.id) or entry  # It may have been saved just now.
        return StoredRun(self.root, self.path / entry.id, entry.progress, entry.seals) if entry.progress.saved else None

    def of_container(self, name_or_id: str) -> list[AnyRun]:
        """The runs of the latest container with this name, or else this id. A restart gives it more than one."""
        named = self._listed(self.index.named(name_or_id.removeprefix("/")))
        if not named and len(name_or_id) >= _SHORTEST_ID:
            named = self._listed(self.index.of_container(name_or_id))
        container = named[-1].progress.info.container_id if named else ""
        earlier = self._runs_of(self.index.of_container(container)) if container else []
        return [*(run for run in earlier if _sort_key(run) < _sort_key(named[-1])), *named[-1:]]

    def container_verdict(self, last: AnyRun) -> Verdict:
        """On a run, together with the runs that its container had before a restart."""
        container = last.progress.info.container_id
        entries = self.index.of_container(container) if container else []
        verdicts, gaps = [self.verdict(last.id)], []
        for entry in entries:
            if (entry.progress.info.start_time_ns, entry.id) < _sort_key(last):
                try:
                    verdicts.append(self.verdict(entry.id))
                except ObserverError as error:
                    gaps.append(Gap(reason="missing_run", detail=str(error)))
        return functools.reduce(doubted, gaps, judge_container(verdicts))

    def live_runs(self) -> list[LiveRun]:
        with self._lock:
            return list(self._live.values())

    def runs(self, trial: str = "") -> list[AnyRun]:
        """The listed runs that have events, the oldest first."""
        entries = self.index.of_trial(trial) if trial else self.index.page(own_only=not self.lists_earlier_runs)[::-1]
        return [run for run in self._listed(entries) if run.progress.info.last_seq]

    def page(
        self, before: tuple[int, str] | None, limit: int, *, trial: str = "", live_only: bool = False
    ) -> list[AnyRun]:
        """Up to `limit` of the listed runs, the newest first. `before` is the start time and the id of a run."""
        if trial or live_only:
            few: Sequence[AnyRun] = self.runs(trial) if trial else self.live_runs()
            wanted = (run for run in few if run.progress.info.last_seq and not (live_only and run.progress.ended))
            ordered = sorted(wanted, key=_sort_key, reverse=True)
            return [run for run in ordered if before is None or _sort_key(run) < before][:limit]
        runs: list[AnyRun] = []
        own_only = not self.lists_earlier_runs
        while len(runs) < limit and (entries := self.index.page(own_only=own_only, before=before, limit=limit)):
            runs += self._runs_of(entries)
            before = entries[-1].progress.info.start_time_ns, entries[-1].id
        return runs[:limit]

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

    def recover(self, *, close: bool = True) -> None:
        """Indexes the folder, and takes up the runs that a dead observer left.

        With `close` they get a gap and a verdict. Without it they wait for more events.
        """
        names = self._names()
        for run_id in self.index.ids() - names - self._live.keys():
            self.index.forget(run_id)
        entries = {name: scan.index_run(self.root, self.path / name, self.index) for name in sorted(names)}
        for run_id, entry in entries.items():
            left_open = not entry.progress.saved and not entry.own if entry else self._has_events(run_id)
            if left_open and run_id not in self._live:
                try:
                    self._take_up(run_id, entry, close)
                except RunInUse:
                    pass
                except ObserverError as error:
                    log.warning("cannot recover a run", run=run_id, cause=str(error))
        self.trials.revise_outdated()

    def retry(self) -> None:
        """Tries again to write what a full disk refused. Workers do the same for their runs."""
        for run in self.live_runs():
            if isinstance(run, LocalRun) and run.progress.ended:
                run.finish()
        self.trials.revise(())

    def flush(self) -> None:
        """Waits until the verdicts of finished trials are written, and saves the index."""
        self.trials.flush()
        self.index.save()

    def _take_up(self, run_id: str, entry: IndexEntry | None, close: bool) -> None:
        path = self.path / run_id
        with disk_errors(path):
            # Runs that stay open are being delivered, so whatever is cut off will be sent again.
            discard = (CutRecording if close else DamagedRecording,)
            writer = RunWriter.resume(self.root, path, discard, trials=entry.progress.info.trials if entry else ())
        was_judged = entry is not None and entry.progress.ended
        if writer.next_seq == 1 and (was_judged or not close or entry is None):
            writer.close()  # Its recording was deleted, or is about to be delivered afresh.
            return
        run = LocalRun(self.root, path, writer, self.publish)
        self._add_live(run)
        run.append([start_event(entry.progress.info)] if entry and writer.next_seq == 1 else [])
        if close or writer.has_ended:
            gate = run.finish("the observer died while the sandbox ran").gate
            log.warning("closed a run that an earlier observer left open", run=run_id, gate=str(gate))
        else:
            run.evict()

    def _read(self, run_id: str, read: Callable[[AnyRun], T]) -> T:
        if isinstance(run := self.get(run_id), LiveRun):
            return read(run)
        with self._mark_lock(run_id):
            if run := self.get(run_id):
                return read(run)
        cause = "it was deleted or never stored in full, or another observer is still recording it"
        raise DamagedRecording(f"cannot read the run {run_id}: {cause}")

    def _mark_lock(self, run_id: str) -> threading.Lock:
        """It is held while a late mark replaces the run's files."""
        return self._mark_locks[hash(run_id) % _MARK_LOCKS]

    def _add_live(self, run: LiveRun) -> None:
        with self._lock:
            self._live[run.id] = run
            self.index.put(IndexEntry(run.progress, own=True))
        self.trials.revise(run.progress.info.trials)

    def _listed(self, entries: Sequence[IndexEntry]) -> list[AnyRun]:
        return self._runs_of([entry for entry in entries if entry.own or self.lists_earlier_runs])

    def _runs_of(self, entries: Sequence[IndexEntry]) -> list[AnyRun]:
        return [run for entry in entries if (run := self.run_of(entry))]

    def _names(self) -> set[str]:
        with disk_errors(self.path):
            return set(filter(is_run_id, self.root.names()))

    def _has_events(self, run_id: str) -> bool:
        status = self.root.stat(f"{run_id}/{EVENTS_FILE}")
        return status is not None and status.st_size > FILE_HEADER.size


def _sort_key(run: AnyRun) -> tuple[int, str]:
    return run.progress.info.start_time_ns, run.id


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
