"""The interface of a running daemon, for commands and the service. Any thread may call it, and calls may block."""

import contextlib
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

import structlog

from observer.capture.gaps import gap
from observer.capture.probes import Probes
from observer.daemon import requests
from observer.daemon.admission import Admission
from observer.daemon.arrivals import UNSEEN_SECONDS, Arrivals
from observer.daemon.outages import Outages
from observer.daemon.supervisor import Supervisor
from observer.daemon.table import SandboxEntry, SandboxState
from observer.errors import ObserverError
from observer.sandboxes.sandbox import Sandbox
from observer.store import RunStore
from observer.v1.events_pb2 import Gap, Mark, RunEnd

log = structlog.get_logger()

_STALL_SECONDS = 90  # This is longer than a silent worker is left alive, so its replacement still has time to answer.
_ENGINE_SECONDS = 60
_LAST_EXEC_SECONDS = 1  # How long a container that has only just started gets for its first exec.
# How long to wait for a container that the probes have seen, and the engine has not reported.
_UNKNOWN_CONTAINER_SECONDS = 3


class Daemon:
    def __init__(
        self,
        supervisor: Supervisor,
        probes: Probes,
        store: RunStore,
        admission: Admission | None,
        outages: Outages | None,
    ) -> None:
        """With no `admission`, the only sandboxes are those given to `add`."""
        self._supervisor, self._probes, self._store = supervisor, probes, store
        self._discovery = admission and admission.discovery
        self._arrivals = admission and Arrivals(admission, supervisor, probes, store, outages)
        self._outages = outages
        self._has_stopped = False
        # The service answers before the containers that were already running have their runs.
        self._has_started = threading.Event()

    def start(self, early_records: list[tuple[int, bytes]], sockets: tuple[Path, ...]) -> None:
        """Starts recording. `sockets` are the observer's own, which no sandbox may touch."""
        self._supervisor.start(early_records, self._arrivals.identify if self._arrivals else lambda _: None, sockets)
        if self._arrivals:
            self._arrivals.start(_UNKNOWN_CONTAINER_SECONDS)
        self._has_started.set()

    def add(self, sandbox: Sandbox, pid: int) -> None:
        """Observes whatever execs in the sandbox's cgroup from now on. `pid` is a process with the same root."""
        self._supervisor.submit(requests.AddSandbox(sandbox, pid)).result()
        # The worker answers this once it has made the run's folder.
        self._supervisor.submit(requests.AskVerdict(sandbox.start.run_id)).result()

    def interrupt(self) -> None:
        """Records that the work was cut off from outside, so that no run that is live now can pass."""
        why = gap(Gap.REASON_OBSERVER_STOPPED, "The benchmark was interrupted while the sandbox was running.")
        self._supervisor.submit(requests.AddGapToAll(why)).result()

    def stop(self, reason: RunEnd.Reason, grace_seconds: float = 0) -> None:
        """Finishes every verdict. Sandboxes that are still running after `grace_seconds` end with `reason`."""
        if self._has_stopped:
            return
        self._has_stopped, began, began_ns = True, time.monotonic(), time.time_ns()
        if self._arrivals:
            self._arrivals.stop(_LAST_EXEC_SECONDS, _ENGINE_SECONDS)
        running = (SandboxState.IDENTIFYING, SandboxState.RECORDING)
        while time.monotonic() < began + grace_seconds and self._in_state(*running):
            self._supervisor.submit(requests.EndExited()).result()
            time.sleep(0.005)
        # On a busy host, new containers would keep coming while the last ones are identified.
        self._supervisor.submit(requests.TakeNoMore()).result()
        self._wait_for_identities(lambda container_id: True, began + grace_seconds + _ENGINE_SECONDS - time.monotonic())
        self._supervisor.submit(requests.EndAll(reason)).result()
        self._wait_for_verdicts()
        for entry in self._in_state(SandboxState.UNSAVED):
            with contextlib.suppress(TimeoutError):
                # A barrier makes the worker try again to save the run.
                self.barrier(entry.run_id, None).result(_STALL_SECONDS)
        if self._outages and not self.has_unidentified_containers:
            self._outages.advance(began_ns)

    def wait_for_container(self, name_or_id: str) -> None:
        self._wait_until_started()
        if not (self._discovery and self._arrivals):
            return
        discovery = self._discovery
        if (container_id := discovery.running(name_or_id)) is None:  # It may have exited before it was identified.
            self._wait_for_starting(lambda each: discovery.could_be(each, name_or_id=name_or_id))
            return
        began = time.monotonic()
        while not any(self._is_its_run(entry, container_id) for entry in self._entries()):
            # A container that has had a run has either restarted just now, or cannot be observed.
            patience = _LAST_EXEC_SECONDS if self._arrivals.has_run(container_id) else 2 * UNSEEN_SECONDS
            if time.monotonic() > began + patience:
                return
            time.sleep(0.01)

    def wait_for_trial(self, trial: str) -> None:
        self._wait_until_started()
        if discovery := self._discovery:
            self._wait_for_starting(lambda each: discovery.could_be(each, trial=trial))

    def barrier(self, run_id: str, mark: Mark | None) -> Future[bool | None]:
        return self._supervisor.submit(requests.AddBarrier(run_id, mark))

    @property
    def has_unidentified_containers(self) -> bool:
        """Whether the engine failed to identify some container, so that a selected container may have no run."""
        return self._supervisor.has_unidentified_containers

    def contains(self, pid: int) -> bool:
        try:
            state = self._probes.main_thread(pid) if pid else None
        except OSError:
            return True  # The process has handed its connection to another process, and died.
        for entry in self._entries() if state else ():
            if state and entry.cgroup_id == state[0].sandbox:
                return not entry.identified.wait(_UNKNOWN_CONTAINER_SECONDS) or entry.sandbox is not None
        return False

    def _wait_for_verdicts(self) -> None:
        """Waits until every run has ended, or until none of them makes progress."""
        events, deadline = 0, time.monotonic() + _STALL_SECONDS
        while ending := [run for run in self._store.live_runs() if not run.progress.ended]:
            events_before, events = events, sum(run.progress.info.last_seq for run in ending)
            if events != events_before:
                deadline = time.monotonic() + _STALL_SECONDS
            elif time.monotonic() > deadline:
                log.error("some runs could not be finished: their sandboxes' files do not answer", runs=len(ending))
                return
            time.sleep(0.005)

    def _wait_until_started(self) -> None:
        if not self._has_started.wait(_ENGINE_SECONDS):
            raise ObserverError("the observer is still waiting for the container engine; check it, and ask again")

    def _is_its_run(self, entry: SandboxEntry, container_id: str) -> bool:
        """Whether the entry is the container's current run.

        After a restart, its earlier run may still be in the table.
        """
        if entry.container_id != container_id or not entry.identified.wait(_ENGINE_SECONDS):
            return False
        state = self._probes.sandbox(entry.cgroup_id) if entry.state is SandboxState.RECORDING else None
        return bool(state and (state.alive or state.late_before))

    def _wait_for_starting(self, could_be: Callable[[str], bool | None]) -> None:
        """Waits for starting containers.

        Only those known to be wanted get long, so a hung container delays no other.
        """
        self._wait_for_identities(lambda each: could_be(each) is not False, _UNKNOWN_CONTAINER_SECONDS)
        self._wait_for_identities(lambda each: could_be(each) is True, _ENGINE_SECONDS)
        if self._arrivals:
            self._arrivals.wait(lambda each: could_be(each) is True, 2 * UNSEEN_SECONDS)

    def _wait_for_identities(self, wanted: Callable[[str], bool], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for entry in self._in_state(SandboxState.IDENTIFYING):
            while wanted(entry.container_id) and time.monotonic() < deadline and not entry.identified.wait(0.05):
                pass

    def _entries(self) -> list[SandboxEntry]:
        entries: list[SandboxEntry] = self._supervisor.submit(requests.ListSandboxes()).result()
        return entries

    def _in_state(self, *states: SandboxState) -> list[SandboxEntry]:
        return [entry for entry in self._entries() if entry.state in states]
