"""Keeps time for all sandboxes, answers the service's questions about them, and stops cleanly."""

import threading
import time
from itertools import count

import structlog

from observer.daemon.admission import Admission
from observer.daemon.arrivals import UNSEEN_SECONDS, Arrivals
from observer.daemon.recorder import STALL_SECONDS, Studio
from observer.daemon.roster import Roster
from observer.errors import ObserverError
from observer.sandboxes.sandbox import Sandbox
from observer.v1.events_pb2 import Mark, RunEnd

log = structlog.get_logger()

_ROUND_SECONDS = 0.1
_ROUNDS_PER_SAMPLE = 10
_ROUNDS_PER_SWEEP = 100
_LAST_EXEC_SECONDS = 1  # at a stop, for a container that has only just started


class Daemon:
    def __init__(self, studio: Studio, admission: Admission | None) -> None:
        """With no `admission`, the only sandboxes are those given to add()."""
        self._studio = studio
        self._probes = studio.probes
        self._arrivals = Arrivals(admission) if admission else None
        self._roster = Roster(studio, self._arrivals.identify if self._arrivals else lambda _: None)
        self._stopping = threading.Event()
        self._keeper = threading.Thread(target=self._keep_time, name="keeper", daemon=True)

    def start(self, early: list[tuple[int, bytes]]) -> None:
        """`early` is what was taken from the ring before."""
        self._roster.pump.start(early)
        self._check_arrivals()
        self._keeper.start()

    def add(self, sandbox: Sandbox, pid: int) -> None:
        """Observes whatever execs in the sandbox's cgroup from now on. `pid` is a process with the same root."""
        self._roster.add(sandbox, pid).begun.wait()

    def stop(self, reason: RunEnd.Reason, grace_seconds: float = 0) -> None:
        """Finishes every verdict. Sandboxes that outlive the grace end with `reason`."""
        if self._stopping.is_set():
            return
        self._stopping.set()
        self._keeper.join()
        roster, began = self._roster, time.monotonic()
        while self._check_arrivals() and time.monotonic() < began + _LAST_EXEC_SECONDS:
            time.sleep(0.005)
        self._check_arrivals(patient=False)
        self._sweep()
        list(roster.identified())  # or one that has exited would count as running
        roster.end_exited()
        while roster.live and time.monotonic() < began + grace_seconds:
            time.sleep(0.005)
            roster.end_exited()
        roster.end_all(reason)
        roster.pump.stop()
        for recorder in roster.ending:
            if not recorder.wait(recorder.finished):
                log.error("a run could not be finished: its sandbox's files, or the engine, do not answer")
                self._studio.failures += 1

    def locate(self, name_or_id: str) -> str | None:
        deadline = time.monotonic() + 2 * UNSEEN_SECONDS
        while self._arrivals:
            container = self._arrivals.admission.discovery.running(name_or_id)
            has_had_a_run = container in self._arrivals.met
            for recorder in self._roster.identified():
                is_its_run = recorder.sandbox and recorder.sandbox.start.container_id == container
                if is_its_run and not self._roster.has_successor(recorder):
                    return recorder.run_id
            if not container or has_had_a_run or time.monotonic() > deadline:
                break
            time.sleep(0.01)
        return None

    def barrier(self, run_id: str, mark: Mark | None) -> bool:
        recorder, receipt = self._roster.barrier(run_id, mark)
        if recorder and not recorder.wait(receipt or recorder.finished):
            raise ObserverError(f"the run {run_id} is stalled, perhaps on a file system in its sandbox; see the log")
        return receipt is not None

    def contains(self, pid: int) -> bool:
        try:
            state = self._probes.main_thread(pid) if pid else None
        except OSError:
            return True  # it has handed its connection to another process, and died
        if state is None:
            return False
        with self._roster.pump.flushed():
            recorder = self._roster.live.get(state[0].sandbox)
        return recorder is not None and not (recorder.begun.wait(STALL_SECONDS) and recorder.sandbox is None)

    def _keep_time(self) -> None:
        for rounds in count(1):
            if self._stopping.wait(_ROUND_SECONDS):
                return
            try:
                self._check_arrivals()
                self._roster.end_exited(only_recent=rounds % _ROUNDS_PER_SAMPLE != 0)
                if rounds % _ROUNDS_PER_SAMPLE == 0:
                    self._roster.sample()
                if rounds % _ROUNDS_PER_SWEEP == 0:
                    self._sweep()
            except Exception:
                log.exception("a round of housekeeping failed")

    def _check_arrivals(self, *, patient: bool = True) -> bool:
        """Tells whether any container is still expected."""
        if self._arrivals:
            self._arrivals.check(self._roster, patient=patient)
        return bool(self._arrivals and self._arrivals.expected)

    def _sweep(self) -> None:
        if self._arrivals:
            self._roster.sweep(self._arrivals.admission.top)
