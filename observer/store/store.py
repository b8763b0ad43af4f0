"""The runs in one folder."""

import contextlib
import os
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from weakref import WeakValueDictionary

import structlog

from observer.errors import InputError, ObserverError
from observer.evaluator import TrialVerdict
from observer.policy import Policy
from observer.recording import CutRecording, DamagedRecording
from observer.recording.search import TRIALS_FOLDER
from observer.store import states
from observer.store.files import RUN_FILES
from observer.store.folder import Folder, Owner
from observer.store.retention import Retention, sweep
from observer.store.run import Change, Run, RunInUse
from observer.store.trials import Trials

log = structlog.get_logger()

# Finished runs that can be listed and found by name, at about 7 kB each. Older ones are found on the disk.
_LISTED_RUNS = 2000
# Finished runs that keep their evaluator, since a harness often marks a run just after its end.
_WARM_RUNS = 8
_SHORTEST_ID = 12


class RunStore:
    """Keeps runs in the folder open as `folder_fd`, and gives each to `owner` at its end. Safe for threads.

    `path` is only for people: nothing is opened through it.
    """

    def __init__(self, folder_fd: int, path: Path, owner: Owner | None) -> None:
        self.path = path
        self.owner = owner
        self._root = Folder(os.open(".", os.O_RDONLY | os.O_DIRECTORY, dir_fd=folder_fd), owner)
        self._lock = threading.RLock()
        self._live: dict[str, Run] = {}
        self._finished: dict[str, Run] = {}
        self._in_use: WeakValueDictionary[str, Run] = WeakValueDictionary()
        self._warm: deque[Run] = deque()
        self._listeners: tuple[Callable[[Change], None], ...] = ()
        self._trials = Trials(self._root)
        self._knows_earlier_runs = False
        self._stale_trials: set[str] = set()
        self._trial_writer = ThreadPoolExecutor(1, "trials")

    def create(self, run_id: str, policy: Policy) -> Run:
        """A new run. Its folder appears with its first event."""
        if not states.is_run_id(run_id):
            raise InputError(f"{run_id[:80]!r} cannot be a run's id, since it names a folder; use letters and digits")
        with self._lock:
            if run_id in self._in_use or states.has_events(self._root, run_id):
                remedy = "give each run an id of its own, and an evaluator another --out than its daemons'"
                raise InputError(f"{self.path / run_id} already holds a run; {remedy}")
            # An observer may have died while it was making the folder.
            self._root.remove_folder(run_id, *RUN_FILES)
            run = self._live[run_id] = self._in_use[run_id] = self._new(run_id, policy)
        return run

    def get(self, run_id: str) -> Run | None:
        """One of this store's runs, or a finished one in its folder."""
        with self._lock:
            run = self._in_use.get(run_id)
            if run is None and states.is_run_id(run_id) and states.is_finished(self._root, run_id):
                run = self._new(run_id, None)
                run.load()
                self._in_use[run_id] = run
            return run

    def find(self, name: str) -> Run | None:
        """The latest listed run whose container has this name, or else this id."""
        runs = self.runs()
        named = [run for run in runs if run.progress.info.name == name.removeprefix("/")]
        if not named and len(name) >= _SHORTEST_ID:
            named = [run for run in runs if run.progress.info.container_id.startswith(name)]
        return named[-1] if named else None

    def runs(self, trial: str = "", *, live_only: bool = False) -> list[Run]:
        """The listed runs that have begun, the oldest first."""
        with self._lock:
            runs = [*self._live.values(), *(() if live_only else self._finished.values())]
        if trial:
            runs = [run for run in runs if trial in run.progress.info.trials]
        begun = (run for run in runs if run.progress.info.last_seq)
        return sorted(begun, key=lambda run: (run.progress.info.start_time_ns, run.id))

    def runs_of(self, trial: str) -> list[Run]:
        """A trial's listed runs or, if it is too old to have any, those of its stored verdict."""
        runs = self.runs(trial)
        if runs or not self._knows_earlier_runs:
            return runs
        stored = self._trials.stored(trial)
        return [run for run_id in sorted(stored.runs if stored else ()) if (run := self.get(run_id))]

    def judge_trial(self, trial: str, runs: list[Run]) -> TrialVerdict | None:
        """Takes in the runs that were judged with these before: a trial must not pass because one dropped out."""
        verdicts = {run.id: run.verdict() for run in runs}
        stored = self._trials.stored(trial)
        earlier, deleted = set(stored.runs if stored else ()), []
        for run_id in sorted(earlier - verdicts.keys()) if earlier & verdicts.keys() else ():
            if run := self.get(run_id):
                verdicts[run_id] = run.verdict()
            else:
                deleted.append(run_id)
        if not deleted:
            return self._trials.judge(trial, list(verdicts.values()), stored)
        if verdicts.keys() <= earlier:
            raise DamagedRecording(
                f"the trial {trial!r} cannot be judged again, since its run {deleted[0]} was deleted; "
                f"use its verdict in {self.path / TRIALS_FOLDER}"
            )
        return self._trials.judge_without(trial, list(verdicts.values()), stored, deleted)

    @contextlib.contextmanager
    def listening(self, listener: Callable[[Change], None]) -> Iterator[None]:
        """Calls `listener` after each run's progress, on the thread that made it. It must not block."""
        with self._lock:
            self._listeners += (listener,)
        try:
            yield
        finally:
            with self._lock:
                self._listeners = tuple(other for other in self._listeners if other is not listener)

    def flush(self) -> None:
        """Waits until the verdicts of finished trials are written."""
        self._trial_writer.submit(lambda: None).result()

    def recover(self, *, close: bool = True) -> None:
        """Takes up the runs that a dead observer left. They get a gap and a verdict, or else wait for more events."""
        runs = [run for run_id in self._root.names() if (run := self._take_up(run_id, close))]
        # Their trials have no verdict yet to say which other runs they had.
        if trials := {trial for run in runs for trial in run.progress.info.trials}:
            for run, _ in self._earlier_runs():
                if trials.intersection(run.progress.info.trials):
                    self._list_finished(run)
        for run in runs:
            if close or run.progress.info.end_time_ns:
                gate = run.finish("the observer died while the sandbox ran").gate
                log.warning("closed a run that an earlier observer left open", run=run.id, gate=str(gate))

    def list_earlier_runs(self) -> None:
        """Lets the runs of earlier observers be listed, and found by name or trial."""
        self._knows_earlier_runs = True
        earlier = list(self._earlier_runs())
        for run, _ in earlier:
            self._list_finished(run)
        self._trials.recall([run for run, _ in earlier])
        # An observer may have died between a run's verdict and its trial's.
        for run, judged_at in earlier:
            for trial in run.progress.info.trials:
                if self._trials.written_at(trial) < judged_at:
                    self._revise_trial(trial)

    def undelivered(self) -> list[str]:
        """The finished runs that no evaluator is known to hold in full."""
        finished = (run_id for run_id in self._root.names() if states.is_finished(self._root, run_id))
        return [run_id for run_id in finished if not states.is_delivered(self._root, run_id)]

    def forget(self, run_id: str) -> None:
        with self._lock:
            for runs in (self._live, self._finished, self._in_use):
                runs.pop(run_id, None)

    def apply_retention(self, limits: Retention, *, keep_undelivered: bool = False) -> None:
        def keep(run_id: str) -> bool:
            return self._is_needed(run_id) or (keep_undelivered and not states.is_delivered(self._root, run_id))

        for run_id in sweep(self._root, limits, time.time(), keep):
            self.forget(run_id)
            log.debug("deleted a run", run=run_id)

    def _is_needed(self, run_id: str) -> bool:
        """It is live, or its trial is yet to be judged and might pass without it."""
        with self._lock:
            run = self._finished.get(run_id)
            pending = self._stale_trials.union(*(live.progress.info.trials for live in self._live.values()))
            return run_id in self._live or bool(run and pending.intersection(run.progress.info.trials))

    def _take_up(self, run_id: str, close: bool) -> Run | None:
        """Makes a run that was left open live again."""
        if run_id in self._in_use or not states.is_left_open(self._root, run_id):
            return None
        run = self._new(run_id, None)
        try:
            # Runs that stay open are being delivered, so whatever is cut off will be sent again.
            run.resume((CutRecording if close else DamagedRecording,))
        except RunInUse:
            return None
        except ObserverError as error:
            log.warning("cannot recover a run", run=run_id, cause=str(error))
            return None
        with self._lock:
            self._live[run_id] = self._in_use[run_id] = run
        if not (close or run.progress.info.end_time_ns):
            run.put_away()
        return run

    def _earlier_runs(self) -> Iterator[tuple[Run, float]]:
        """The folder's latest finished runs, each with the time of its verdict, the oldest first."""
        judged = {name: at for name in self._root.names() if (at := states.judged_at(self._root, name)) is not None}
        for run_id in sorted(judged, key=judged.__getitem__)[-_LISTED_RUNS:]:
            with contextlib.suppress(ObserverError):
                if run := self.get(run_id):
                    yield run, judged[run_id]

    def _new(self, run_id: str, policy: Policy | None) -> Run:
        return Run(self._root, self.path / run_id, policy, self._changed)

    def _changed(self, change: Change) -> None:
        run, verdict = change.run, change.verdict
        if verdict is not None:
            self._trials.remember(verdict)
            self._list_finished(run)
            self._keep_warm(run)
            for trial in run.progress.info.trials:
                self._revise_trial(trial)
        for listener in self._listeners:
            listener(change)

    def _list_finished(self, run: Run) -> None:
        with self._lock:
            self._finished[run.id] = run
            for run_id in list(islice(self._finished, max(0, len(self._finished) - _LISTED_RUNS))):
                needed, oldest = self._is_needed(run_id), self._finished.pop(run_id)
                if needed:
                    self._finished[run_id] = oldest
            self._live.pop(run.id, None)

    def _keep_warm(self, run: Run) -> None:
        with self._lock:
            if run in self._warm:
                self._warm.remove(run)
            self._warm.append(run)
            if len(self._warm) > _WARM_RUNS:
                self._warm.popleft().put_away()

    def _revise_trial(self, trial: str) -> None:
        with self._lock:
            if trial not in self._stale_trials:
                self._stale_trials.add(trial)
                self._trial_writer.submit(self._write_trial, trial)

    def _write_trial(self, trial: str) -> None:
        with self._lock:
            self._stale_trials.discard(trial)
            runs = self.runs(trial)
        try:
            if all(run.progress.finished for run in runs) and (verdict := self.judge_trial(trial, runs)):
                self._trials.write(verdict)
        except (OSError, ObserverError) as error:
            log.error("cannot write a trial's verdict", trial=trial, cause=str(error))


def open_store(path: Path, owner: Owner | None = None) -> RunStore:
    """Makes the folder if need be, and proves that it can be written."""
    try:
        with contextlib.suppress(FileExistsError):
            path.mkdir(parents=True)
        with Folder(os.open(path, os.O_RDONLY | os.O_DIRECTORY), None) as folder:
            os.mkdir(probe := f".{secrets.token_hex(8)}", dir_fd=folder.fd)
            os.rmdir(probe, dir_fd=folder.fd)
            return RunStore(folder.fd, path.absolute(), owner)
    except OSError as error:
        raise InputError(f"cannot keep runs in {path}: {error.strerror}; choose another --out") from None
