"""Which sandbox has which recorder, from its first record to its verdict."""

import threading
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from observer.capture.gaps import gap
from observer.capture.probes import boot_time
from observer.capture.records import Command, Header
from observer.daemon.accounts import Accounts
from observer.daemon.pump import Pump
from observer.daemon.recorder import STALL_SECONDS, Recorder, Studio
from observer.sandboxes import cgroups
from observer.sandboxes.sandbox import Sandbox
from observer.v1.events_pb2 import Event, Gap, Mark, RunEnd

_RECENT_NS = 500_000_000


class Roster:
    """A sandbox's key is its cgroup's id. The tables change only while the pump is held."""

    def __init__(self, studio: Studio, identify: Callable[[str], Sandbox | None]) -> None:
        """`identify` says what a container is, or None to have it muted."""
        self._studio = studio
        self._probes = studio.probes
        self._identify = identify
        self._accounts = Accounts(self._probes)
        self.pump = Pump(self._probes, self._recorder_for)
        self.live: dict[int, Recorder] = {}
        self.ending: list[Recorder] = []

    def identified(self) -> Iterator[Recorder]:
        """The recorders of all sandboxes that have acted so far, each once it knows what it records."""
        with self.pump.flushed():
            recorders = [*self.live.values(), *self.ending]
        for recorder in sorted(recorders, key=lambda each: not each.begun.is_set()):
            recorder.begun.wait(STALL_SECONDS)
            yield recorder

    def has_successor(self, recorder: Recorder) -> bool:
        """Whether its container has started again, in a new cgroup of the same name."""
        container = recorder.sandbox.start.container_id.encode() if recorder.sandbox else b""
        states = (self._probes.sandbox(key) for key, other in list(self.live.items()) if other is not recorder)
        return bool(container) and any(state and state.alive and state.container == container for state in states)

    def add(self, sandbox: Sandbox, pid: int) -> Recorder:
        """Observes a cgroup that the kernel has not met. `pid` is a process with the sandbox's root."""
        assert sandbox.cgroup
        key = cgroups.id_of(sandbox.cgroup)
        with self.pump.flushed():
            if key not in self.live:
                self._probes.command(Command.ADOPT if sandbox.late else Command.ADD, key, boot_time())
                self.live[key] = Recorder(self._studio, lambda: sandbox, pid, boot_time())
            return self.live[key]

    def add_unseen(self, sandbox: Sandbox, why: Event) -> None:
        """Gives a sandbox that cannot be observed a run that says so."""
        with self.pump.flushed():
            recorder = Recorder(self._studio, lambda: sandbox, 0, boot_time())
            recorder.add([why])
            recorder.end(RunEnd.REASON_EXITED)
            self.ending.append(recorder)

    def barrier(self, run_id: str, mark: Mark | None) -> tuple[Recorder | None, threading.Event | None]:
        """Queues the mark behind all that has happened. Returns the run's recorder and, if it is live, a receipt."""
        with self.pump.flushed():
            for key, recorder in self.live.items():
                if recorder.run_id == run_id:
                    self._probes.command(Command.MARK, key)
                    self._accounts.settle(self.live)
                    return recorder, recorder.barrier(mark)
            return next((recorder for recorder in self.ending if recorder.run_id == run_id), None), None

    def sample(self) -> None:
        with self.pump.flushed():
            self._accounts.settle(self.live)
            for recorder in self.live.values():
                recorder.sample()

    def end_exited(self, *, only_recent: bool = False) -> None:
        """A sandbox that has made no record lately has hardly just exited, so `only_recent` passes over those."""
        since = boot_time() - _RECENT_NS if only_recent else 0
        live = list(self.live.items())
        over = [key for key, recorder in live if recorder.delivered_at >= since and self._is_over(key, recorder)]
        if over or self.ending:
            self._end(over, RunEnd.REASON_EXITED)

    def end_all(self, reason: RunEnd.Reason) -> None:
        self._end(list(self.live), reason)

    def sweep(self, top: Path) -> None:
        """Takes up sandboxes that lost every record, and forgets muted or unstarted ones that have left `top`."""
        with self.pump.flushed():
            strays = set(self._probes.sandbox_ids()) - self.live.keys()
            for key in strays:
                if (state := self._probes.sandbox(key)) and state.lost:
                    self._begin(key, 0, boot_time())
        gone = strays and strays - cgroups.all_ids(top)
        with self.pump.flushed():
            for key in gone - self.live.keys():
                self._probes.forget(key)

    def _recorder_for(self, key: int, records: bytes) -> Recorder | None:
        if recorder := self.live.get(key):
            return None if recorder.finished.is_set() else recorder
        first = Header.from_buffer_copy(records)
        recorder = self._begin(key, first.pid, first.time)
        if recorder and first.process and not first.pid:
            detail = "The sandbox is outside the observer's PID namespace; give the observer the host's (--pid=host)."
            recorder.add([gap(Gap.REASON_NO_ACCESS, detail, Gap.EVIDENCE_ACTIVITY)])
        return recorder

    def _begin(self, key: int, pid: int, at: int) -> Recorder | None:
        state = self._probes.sandbox(key)
        if not state or state.muted or not state.container:
            return None
        self.live[key] = Recorder(self._studio, partial(self._admit, key, state.container.decode()), pid, at)
        return self.live[key]

    def _admit(self, key: int, container: str) -> Sandbox | None:
        sandbox = self._identify(container)
        if not sandbox:
            self._probes.command(Command.MUTE, key)
        elif sandbox.late:
            self._probes.command(Command.ADOPT, key, boot_time())
        return sandbox

    def _is_over(self, key: int, recorder: Recorder) -> bool:
        if recorder.finished.is_set():
            return True
        state, sandbox = self._probes.sandbox(key), recorder.sandbox
        if not sandbox or not state or state.alive or not (state.steps or state.lost or sandbox.late):
            return False
        return not (sandbox.cgroup and cgroups.is_populated(sandbox.cgroup)) or self.has_successor(recorder)

    def _end(self, keys: list[int], reason: RunEnd.Reason) -> None:
        with self.pump.flushed():
            self.ending = [recorder for recorder in self.ending if not recorder.finished.is_set()]
            if keys:
                self._accounts.settle(self.live)
            for key in keys:
                recorder = self.live.pop(key)
                if recorder.finished.is_set():
                    self._probes.command(Command.MUTE, key)  # its entry stays, or its next exec would start a run
                    continue
                if (state := self._probes.sandbox(key)) and not state.steps and not state.late_before:
                    recorder.add([gap(Gap.REASON_UNSUPPORTED_RUNTIME, "No program was seen to start in the sandbox.")])
                self._probes.forget(key)
                recorder.end(reason)
                self.ending.append(recorder)
