"""One thread for each sandbox, so that whatever stalls one stalls no other."""

import threading
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from queue import SimpleQueue

import structlog

from observer.capture.files.root import Root
from observer.capture.gaps import gap
from observer.capture.probes import Probes, boot_time
from observer.daemon.transcript import Transcript
from observer.evaluator import Verdict
from observer.policy import Policy
from observer.sandboxes.sandbox import Sandbox
from observer.store import Run, RunStore
from observer.v1.events_pb2 import Event, Gap, Mark, RunEnd

log = structlog.get_logger()

STALL_SECONDS = 60
# A sandbox in which nothing has run for longer than the rules wait by default is sampled less often.
_IDLE_AFTER_NS = 8_000_000_000
_IDLE_SAMPLE_NS = 5_000_000_000


@dataclass
class Studio:
    """What all recorders share."""

    probes: Probes
    store: RunStore
    policy: Policy
    judged: Callable[[Run, Verdict], None]
    sockets: tuple[Path, ...] = ()  # that no sandbox may touch
    failures: int = 0  # runs left with no verdict


class Recorder:
    """Holds a sandbox's records in memory until `identify` says what it is. If that is None, none is ever written."""

    def __init__(self, studio: Studio, identify: Callable[[], Sandbox | None], pid: int, at: int) -> None:
        """`pid` is a process whose root is the sandbox's, and `at` the time of its start on the boot clock."""
        self.sandbox: Sandbox | None = None
        self.begun = threading.Event()  # identified and, if selected, in the store
        self.finished = threading.Event()
        self.lost = 0  # as last reported
        self.delivered_at = self._sampled_at = 0
        self._active_at = at
        self._studio = studio
        self._delivered = self._recorded = 0
        self._jobs: SimpleQueue[Callable[[Transcript], None] | None] = SimpleQueue()
        threading.Thread(target=self._work, args=(identify, pid, at), name="recorder", daemon=True).start()

    @property
    def run_id(self) -> str | None:
        return self.sandbox.start.run_id if self.sandbox else None

    def wait(self, event: threading.Event) -> bool:
        """Waits for as long as the recorder makes progress."""
        recorded = self._recorded
        while not event.wait(STALL_SECONDS):
            if recorded == (recorded := self._recorded):
                return False
        return True

    @property
    def backlog(self) -> int:
        return 0 if self.finished.is_set() else self._delivered - self._recorded

    def deliver(self, records: bytes) -> None:
        self._delivered += len(records)
        self.delivered_at = self._active_at = boot_time()
        self._jobs.put(partial(self._record, records))

    def add(self, events: list[Event]) -> None:
        self._jobs.put(partial(Transcript.add, events=events, at=boot_time()))

    def sample(self) -> None:
        at = boot_time()
        if at - self._active_at < _IDLE_AFTER_NS or at - self._sampled_at > _IDLE_SAMPLE_NS:
            self._sampled_at = at
            self._jobs.put(partial(self._sample, at))

    def barrier(self, mark: Mark | None) -> threading.Event:
        done, at = threading.Event(), boot_time()
        self._jobs.put(partial(Transcript.barrier, mark=mark, at=at))
        self._jobs.put(lambda _: done.set())
        if mark is not None and mark.phase:
            self._jobs.put(partial(Transcript.find_aliases, at=at))
        return done

    def end(self, reason: RunEnd.Reason) -> None:
        self._jobs.put(partial(Transcript.end, reason=reason, probes=self._studio.probes, at=boot_time()))
        self._jobs.put(None)

    def _sample(self, at: int, transcript: Transcript) -> None:
        if transcript.sample_if_fresh(at):
            self._active_at = at

    def _record(self, records: bytes, transcript: Transcript) -> None:
        try:
            transcript.record(records)
        finally:
            self._recorded += len(records)

    def _work(self, identify: Callable[[], Sandbox | None], pid: int, at: int) -> None:
        try:
            with closing(Root()) as root:
                root.open(pid)  # first: a short container may be gone before the engine answers
                if sandbox := identify():
                    self._transcribe(sandbox, root, at)
        except Exception:
            log.exception("a run could not be recorded")
            self._studio.failures += 1
        finally:
            self.begun.set()
            self.finished.set()

    def _transcribe(self, sandbox: Sandbox, root: Root, at: int) -> None:
        studio = self._studio
        run = studio.store.create(sandbox.start.run_id, studio.policy)
        sandbox.environment.user_probes.update(studio.probes.user_probes.digests)
        transcript = Transcript(sandbox, root, run, studio.policy)
        transcript.begin([*studio.sockets, run.path], at)
        self.sandbox = sandbox
        self.begun.set()
        log.info("recording", sandbox=sandbox.start.name, run=run.id)
        while job := self._jobs.get():
            try:
                job(transcript)
            except Exception as error:
                log.exception("part of a run could not be recorded", run=run.id)
                detail = f"The observer failed while recording ({type(error).__name__}); its log has the cause."
                transcript.add([gap(Gap.REASON_OBSERVER_FAULT, detail)], boot_time())
        studio.judged(run, run.finish())
