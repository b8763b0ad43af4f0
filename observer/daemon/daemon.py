"""Gives each sandbox a recorder from its first process to its last."""

import threading
import time
from collections.abc import Iterator
from functools import partial

import structlog

from observer.capture.gaps import gap
from observer.capture.probes import boot_time
from observer.capture.records import Command, Header
from observer.daemon.accounts import Accounts
from observer.daemon.admission import Admission, has_own_kernel
from observer.daemon.pump import Pump
from observer.daemon.recorder import Recorder, Studio
from observer.errors import ObserverError
from observer.sandboxes import cgroups
from observer.sandboxes.sandbox import Sandbox
from observer.v1.events_pb2 import Gap, Mark, RunEnd

log = structlog.get_logger()

_ROUND_SECONDS = 0.1
_ROUNDS_PER_SAMPLE = 10
_ROUNDS_PER_SWEEP = 100
_UNSEEN_SECONDS = 10  # how long after its start a container may still not have reached its first exec
_STALL_SECONDS = 60
_REMEMBERED = 4096


class Daemon:
    """Sandboxes are known by their cgroups' ids. The tables change only while the pump is held."""

    def __init__(self, studio: Studio, admission: Admission | None) -> None:
        """With no `admission`, the only sandboxes are those given to add()."""
        self._studio = studio
        self._probes = studio.probes
        self._admission = admission
        self._accounts = Accounts(self._probes)
        self._pump = Pump(self._probes, self._recorder_for)
        self._live: dict[int, Recorder] = {}
        self._ending: list[Recorder] = []
        self._met: dict[str, None] = {}  # containers that have had a run
        self._expected: dict[str, float] = {}  # containers that have started, and when to give up on the kernel
        self._stopping = threading.Event()
        self._keeper = threading.Thread(target=self._keep_house, name="keeper", daemon=True)

    def start(self, early: list[tuple[int, bytes]]) -> None:
        """`early` is what was taken from the ring before."""
        self._pump.start(early)
        self._meet_started()
        self._keeper.start()

    def add(self, sandbox: Sandbox, pid: int) -> None:
        """Observes whatever execs in the sandbox's cgroup from now on. `pid` is a process with the same root."""
        assert sandbox.cgroup
        key = cgroups.id_of(sandbox.cgroup)
        with self._pump.flushed():
            self._probes.command(Command.ADD, key)
            recorder = self._live[key] = Recorder(self._studio, lambda: sandbox, pid, boot_time())
        recorder.begun.wait()

    def stop(self, reason: RunEnd.Reason, grace_seconds: float = 0) -> None:
        """Finishes every verdict. Sandboxes that outlive the grace end with `reason`."""
        if self._stopping.is_set():
            return
        self._stopping.set()
        self._keeper.join()
        self._meet_started()
        started = time.monotonic()
        while (self._expected or self._live) and time.monotonic() - started < max(grace_seconds, bool(self._expected)):
            self._round()
            time.sleep(0.005)
        self._expected = dict.fromkeys(self._expected, 0)
        self._sweep()
        self._round()
        with self._pump.flushed():
            for key in list(self._live):
                self._end(key, reason)
        self._pump.stop()
        for recorder in self._ending:
            if not recorder.wait(recorder.finished, _STALL_SECONDS):
                log.error("a run could not be finished: its sandbox's files, or the engine, do not answer")

    # What the service asks.

    def locate(self, name_or_id: str) -> str | None:
        if not self._admission:
            return None
        deadline = time.monotonic() + 2 * _UNSEEN_SECONDS
        while True:
            container = self._admission.discovery.running(name_or_id)
            has_had_a_run = container in self._met
            for recorder in self._identified():
                if recorder.sandbox and recorder.sandbox.start.container_id == container:
                    return recorder.run_id
            if not container or has_had_a_run or time.monotonic() > deadline:
                return None
            time.sleep(0.01)

    def barrier(self, run_id: str, mark: Mark | None) -> bool:
        with self._pump.flushed():
            key = next((key for key, recorder in self._live.items() if recorder.run_id == run_id), None)
            recorder = self._live[key] if key else next((r for r in self._ending if r.run_id == run_id), None)
            if key and recorder:
                self._probes.command(Command.MARK, key)
                self._accounts.settle(self._live)
                done = recorder.barrier(mark)
        if recorder and not recorder.wait(done if key else recorder.finished, _STALL_SECONDS):
            raise ObserverError(f"the run {run_id} is stalled, perhaps on a file system in its sandbox; see the log")
        return key is not None

    def contains(self, pid: int) -> bool:
        try:
            state = self._probes.main_thread(pid) if pid else None
        except OSError:
            return True  # it has handed its connection to another process, and died
        recorder = state and self._live.get(state[0].sandbox)
        if recorder:
            recorder.begun.wait(_UNSEEN_SECONDS)
        return recorder is not None and not recorder.is_unselected

    def _identified(self) -> Iterator[Recorder]:
        """The recorders of all sandboxes that have acted so far, newest first, each once it knows what it records."""
        with self._pump.flushed():
            recorders = [*self._ending, *self._live.values()]
        for recorder in sorted(recorders[::-1], key=lambda each: not each.begun.is_set()):
            recorder.begun.wait(_STALL_SECONDS)
            yield recorder

    # Beginnings.

    def _recorder_for(self, key: int, records: bytes) -> Recorder | None:
        if recorder := self._live.get(key):
            return None if recorder.finished.is_set() else recorder
        first = Header.from_buffer_copy(records)
        return self._begin(key, first.pid, first.time)

    def _begin(self, key: int, pid: int, at: int) -> Recorder | None:
        state = self._probes.sandbox(key)
        if not state or state.muted or not state.container:
            return None
        recorder = self._live[key] = Recorder(
            self._studio, partial(self._identify, key, state.container.decode()), pid, at
        )
        if not pid:
            detail = (
                "The sandbox's processes are outside the observer's PID namespace; give it the host's (--pid=host)."
            )
            recorder.add([gap(Gap.REASON_NO_ACCESS, detail, Gap.EVIDENCE_ACTIVITY)])
        return recorder

    def _identify(self, key: int, container: str) -> Sandbox | None:
        sandbox = self._admission and self._admission.identify(container)
        if not sandbox or has_own_kernel(sandbox):
            self._probes.command(Command.MUTE, key)
            return None
        self._note_met(container)
        if sandbox.late:
            self._probes.command(Command.ADOPT, key, boot_time())
        return sandbox

    def _note_met(self, container: str) -> None:
        self._met[container] = None
        if len(self._met) > _REMEMBERED:
            self._met.pop(next(iter(self._met)), None)

    def _meet_started(self) -> None:
        """Takes up the selected containers that the kernel has not met by itself."""
        if not self._admission:
            return
        now = time.monotonic()
        for container in self._admission.discovery.take_started():
            if container not in self._met and (sandbox := self._admission.identify(container)):
                self._expected[container] = 0 if sandbox.late or has_own_kernel(sandbox) else now + _UNSEEN_SECONDS
        for container, deadline in list(self._expected.items()):
            if container not in self._met and deadline > now:
                continue
            del self._expected[container]
            if container in self._met or any(container in self._met for _ in self._identified()):
                continue
            if sandbox := self._admission.identify(container):
                self._take_up(sandbox, narrowed=self._admission.parent is not None)

    def _take_up(self, sandbox: Sandbox, *, narrowed: bool) -> None:
        if narrowed and not sandbox.cgroup and not has_own_kernel(sandbox):
            return  # it lies outside --cgroup-parent
        self._note_met(sandbox.start.container_id)
        with self._pump.flushed():
            if sandbox.late and sandbox.cgroup and not has_own_kernel(sandbox):
                key = cgroups.id_of(sandbox.cgroup)
                if key not in self._live:
                    self._probes.command(Command.ADOPT, key, boot_time())
                    pid = min(cgroups.pids(sandbox.cgroup), default=0)
                    self._live[key] = Recorder(self._studio, lambda: sandbox, pid, boot_time())
                return
            runtime = sandbox.environment.runtime or "unknown"
            cause = "has a kernel of its own" if has_own_kernel(sandbox) else "ran nothing in a cgroup v2 of its own"
            recorder = Recorder(self._studio, lambda: sandbox, 0, boot_time())
            detail = f"The probes cannot see this container: its runtime ({runtime}) {cause}; use runc or crun."
            recorder.add([gap(Gap.REASON_UNSUPPORTED_RUNTIME, detail)])
            recorder.end(RunEnd.REASON_EXITED)
            self._ending.append(recorder)

    # The passing of time, and endings.

    def _keep_house(self) -> None:
        rounds = 0
        while not self._stopping.wait(_ROUND_SECONDS):
            rounds += 1
            try:
                self._round()
                if rounds % _ROUNDS_PER_SAMPLE == 0:
                    self._sample()
                if rounds % _ROUNDS_PER_SWEEP == 0:
                    self._sweep()
            except Exception:
                log.exception("a round of housekeeping failed")

    def _round(self) -> None:
        self._meet_started()
        over = [key for key, recorder in list(self._live.items()) if self._is_over(key, recorder)]
        with self._pump.flushed():
            if over:
                self._accounts.settle(self._live)
            for key in over:
                self._end(key, RunEnd.REASON_EXITED, settled=True)
            self._ending = [recorder for recorder in self._ending if not recorder.finished.is_set()]

    def _is_over(self, key: int, recorder: Recorder) -> bool:
        if recorder.finished.is_set():
            return True
        state, sandbox = self._probes.sandbox(key), recorder.sandbox
        if not sandbox or not state or state.alive or not (state.steps or sandbox.late):
            return False
        return not (sandbox.cgroup and cgroups.is_populated(sandbox.cgroup))

    def _end(self, key: int, reason: RunEnd.Reason, *, settled: bool = False) -> None:
        if not settled:
            self._accounts.settle(self._live)
        recorder = self._live.pop(key)
        if recorder.finished.is_set():
            self._probes.command(Command.MUTE, key)  # its entry stays, or its next exec would be taken for a start
            return
        if (state := self._probes.sandbox(key)) and not state.steps and not state.late_before:
            recorder.add([gap(Gap.REASON_UNSUPPORTED_RUNTIME, "No program was seen to start in the sandbox.")])
        self._probes.forget(key)
        recorder.end(reason)
        self._ending.append(recorder)

    def _sample(self) -> None:
        with self._pump.flushed():
            self._accounts.settle(self._live)
            for recorder in self._live.values():
                recorder.sample()

    def _sweep(self) -> None:
        """Takes up sandboxes that lost every record, and forgets those that were muted or never started."""
        with self._pump.flushed():
            strays = [key for key in self._probes.sandbox_ids() if key not in self._live]
            for key in strays:
                if (state := self._probes.sandbox(key)) and state.lost:
                    self._begin(key, 0, boot_time())
        if strays and self._admission:
            gone = set(strays) - cgroups.all_ids(self._admission.top)
            with self._pump.flushed():
                for key in gone - self._live.keys():
                    self._probes.forget(key)
