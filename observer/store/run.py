"""One run, from its first event until long after its last."""

import contextlib
import json
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import structlog

from observer.errors import ObserverError
from observer.evaluator import Gate, Verdict
from observer.policy import Policy
from observer.recording import VERDICT_FILE, CutRecording, DamagedRecording, Part
from observer.store.files import DELIVERED_FILE, SUMMARY_FILE, Damage, RunFiles
from observer.store.folder import Descriptor, Folder
from observer.store.journal import Intake, Journal
from observer.store.summary import Raised, Summary
from observer.v1 import service_pb2
from observer.v1.events_pb2 import Batch, Event, Gap, Mark, RunEnd
from observer.v1.service_pb2 import RunInfo

log = structlog.get_logger()


class DiskError(ObserverError):
    """A run's folder cannot be read or written."""


class RunInUse(DiskError):
    """Another observer is writing the run."""


class Progress(NamedTuple):
    """A snapshot that any thread may read."""

    info: RunInfo
    size: int = 0
    """How many bytes of the recording are whole and judged."""
    stored_seq: int = 0
    """The last event in those bytes. Events that the disk refused come after it."""
    recent: tuple[Part, ...] = ()
    """The last few batches in those bytes."""

    @property
    def finished(self) -> bool:
        return bool(self.info.gate)

    @property
    def gate(self) -> Gate:
        """Of a run that has finished."""
        return Gate[service_pb2.Gate.Name(self.info.gate).removeprefix("GATE_")]


class Change(NamedTuple):
    """One step of a run's progress."""

    run: "Run"
    intake: Intake
    verdict: Verdict | None
    """Given when one has just been stored."""
    ended: bool
    """That verdict is the run's first, and no revision."""


class Run:
    """Any thread may call any method. `changed` hears of all progress."""

    def __init__(self, parent: Folder, path: Path, policy: Policy | None, changed: Callable[[Change], None]) -> None:
        """With no policy, the run is already on the disk: `load` or `resume` comes next."""
        self.id = path.name
        self.path = path
        self.progress = Progress(RunInfo(run_id=self.id))
        self.last_used = time.monotonic()
        self.has_facts = False
        self._changed = changed
        self._lock = threading.RLock()
        self._files = RunFiles(parent, path)
        self._journal = Journal(self._files, policy) if policy else None
        self._unsaved_verdict: Verdict | None = None

    @property
    def saved(self) -> bool:
        """False if the disk refused the end of the recording, or the verdict."""
        return self._unsaved_verdict is None

    def append(self, events: Sequence[Event] | Batch) -> None:
        """Numbers, stores and judges events of a live run, a Batch in place. A fault of the disk becomes a gap."""
        with self._lock:
            assert self._journal and not self.progress.finished
            self._journal.append(events)
            self._publish(self._journal)

    def finish(self, cause: str = "recording stopped before the run ended") -> Verdict:
        """Writes the verdict and hands the folder over. A run with no `run_end` gets one, after a gap."""
        with self._lock:
            if self.progress.finished:
                return self.verdict()
            journal = self._journal or self._reopen()
            if not journal.summary.info.end_time_ns:
                gap = Gap(reason=Gap.REASON_OBSERVER_STOPPED, detail=cause)
                journal.append([Event(gap=gap), Event(run_end=RunEnd(reason=RunEnd.REASON_OBSERVER_STOPPED))])
            return self._conclude(journal)

    def mark_late(self, mark: Mark) -> None:
        """Adds a mark to a run whose sandbox has gone, and revises the verdict."""
        event = Event(time_ns=time.time_ns(), mark=mark)
        with self._lock:
            if not self.progress.finished:
                self.append([event])
                return
            with self._writing(()) as journal:
                journal.extend(journal.number([event]))
                self._conclude(journal)
            self._require_saved()

    def receive(self, batch: Batch) -> None:
        """Takes numbered events from another store, ignoring those that it has and those that leave a hole."""
        # What a crash left half written will be sent again.
        with self._lock, self._writing((CutRecording,)) as journal:
            known = journal.summary.info.last_seq + 1 - batch.events[0].seq
            if 0 <= known < len(batch.events):
                del batch.events[:known]
                journal.extend(batch)
            if journal.summary.info.end_time_ns:
                self._conclude(journal)
                self._require_saved()
            else:
                self._publish(journal)

    def verdict(self) -> Verdict:
        """On the events so far."""
        with self._lock, self._disk():
            if self.progress.finished:
                name = str(self.path / VERDICT_FILE)
                return self._unsaved_verdict or Verdict.from_json(self._files.read(VERDICT_FILE), name)
            return (self._journal or self._reopen()).evaluator.verdict()

    def findings(self) -> Sequence[Raised]:
        """In the order in which they arose."""
        if journal := self._journal:
            return journal.summary.findings
        with self._lock, self._disk():
            if not self.progress.finished:
                return (self._journal or self._reopen()).summary.findings
            return self._stored_summary()[0].findings if self.saved else ()

    def open_recording(self) -> Descriptor:
        with self._lock, self._disk():
            return self._files.events()

    def policy_text(self) -> str:
        with self._lock, self._disk():
            return self._files.policy_text()

    def note_delivered(self, size: int) -> None:
        """Remembers that an evaluator holds this many bytes' worth of the recording."""
        with self._lock, self._disk():
            self._files.note(DELIVERED_FILE, b"%d\n" % size)

    def sync(self) -> None:
        """Waits until the recording would survive a loss of power."""
        with self._lock, self._disk():
            self._files.sync()

    def load(self) -> None:
        """Takes up a run that an earlier observer finished."""
        with self._disk():
            summary, size = self._stored_summary()
        if summary.info.run_id != self.id or not summary.info.gate:
            raise DamagedRecording(f"{self.path / SUMMARY_FILE} is about another run; give the folder its old name")
        self.progress = Progress(summary.info, size, summary.info.last_seq)
        self.has_facts = summary.has_facts

    def resume(self, discard: Damage) -> None:
        """Takes up a run that an earlier observer did not finish. Damage of a kind in `discard` is cut off."""
        with self._lock:
            self._publish(self._reopen(discard))

    def put_away(self) -> None:
        """Frees all that can be read from the disk again, unless the run is busy."""
        if self._lock.acquire(blocking=False):
            self._journal, self._files.recent = None, ()
            self.progress = self.progress._replace(recent=())
            self._files.release()
            self._lock.release()

    def _reopen(self, discard: Damage = ()) -> Journal:
        try:
            with self._disk():
                if self._journal:
                    for _ in self._files.reopen(discard)[1]:
                        pass
                    return self._journal
                journal = Journal.replay(self._files, discard)
                if self.progress.finished:
                    if not journal.summary.info.end_time_ns:
                        raise DamagedRecording(f"the recording in {self.path} has lost its end; restore it, or rerun")
                    journal.summary.findings = self._stored_summary()[0].findings
        except BaseException:
            self._files.release()
            raise
        self._journal = journal
        return journal

    @contextlib.contextmanager
    def _writing(self, discard: Damage) -> Iterator[Journal]:
        self._require_saved()
        finished = self.progress.finished
        journal = self._journal if self._journal and not finished else self._reopen(discard)
        try:
            with self._disk():
                yield journal
        finally:
            if finished:
                self._files.release()

    def _conclude(self, journal: Journal) -> Verdict:
        whole = journal.flush()
        verdict = journal.evaluator.verdict(final=True)
        self.has_facts = journal.summary.has_facts = bool(verdict.facts)
        journal.summary.info.gate = service_pb2.Gate.Value(f"GATE_{verdict.gate.name}")  # type: ignore[assignment]
        try:
            try:
                # Otherwise the next observer closes the run, with the verdict that an audit would give.
                if whole:
                    text = json.dumps(verdict.to_json(), indent=2) + "\n"
                    self._files.seal(journal.summary.dump(self._files.size), text.encode())
            finally:
                self._files.hand_over()
        except OSError as error:
            log.error("cannot write the verdict", run=self.id, cause=error.strerror)
            whole = False
        self._files.release()
        if not whole:
            self._unsaved_verdict = verdict
        self._publish(journal, verdict)
        return verdict

    def _publish(self, journal: Journal, verdict: Verdict | None = None) -> None:
        info, ended = RunInfo(), verdict is not None and not self.progress.finished
        info.CopyFrom(journal.summary.info)
        self.progress = Progress(info, self._files.size, self._files.last_seq, self._files.recent)
        self.last_used = time.monotonic()
        self._changed(Change(self, journal.take_intake(), verdict, ended))

    def _stored_summary(self) -> tuple[Summary, int]:
        return Summary.load(self._files.read(SUMMARY_FILE), self.path / SUMMARY_FILE)

    def _require_saved(self) -> None:
        if not self.saved:
            raise DiskError(f"{self.path} could not be written in full; free some space on its disk, and rerun")

    @contextlib.contextmanager
    def _disk(self) -> Iterator[None]:
        try:
            yield
        except BlockingIOError:
            raise RunInUse(f"{self.path} is being written by another observer; ask that one") from None
        except OSError as error:
            raise DiskError(f"cannot use {self.path}: {error.strerror}; check the folder and its disk") from None
