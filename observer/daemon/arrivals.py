"""Makes sure that every selected container gets a run, even if the probes never see it."""

import threading
import time
from collections.abc import Callable

import structlog

from observer.capture.probes import Probes
from observer.daemon import requests, unseen
from observer.daemon.admission import Admission
from observer.daemon.outages import Outages
from observer.daemon.supervisor import Supervisor
from observer.daemon.table import SandboxEntry, SandboxState
from observer.errors import ObserverError
from observer.sandboxes import cgroups
from observer.sandboxes.sandbox import Sandbox
from observer.store import RunStore

log = structlog.get_logger()

UNSEEN_SECONDS = 10  # How long after its start a container may take to reach its first exec.
_FIRST_LOOK_SECONDS = 0.2  # The probes have seen nearly every container by then.
_ROUND_SECONDS = 0.2
_SWEEP_SECONDS = 10


class Arrivals:
    """Checks on each container that the engine reports as started. Each gets a thread, since the engine may hang."""

    def __init__(
        self, admission: Admission, supervisor: Supervisor, probes: Probes, store: RunStore, outages: Outages | None
    ) -> None:
        self._outages = outages
        self._admission, self._supervisor, self._probes, self._store = admission, supervisor, probes, store
        self._lock = threading.Lock()
        self._expected: dict[str, threading.Thread] = {}
        self._stopping = threading.Event()
        self._waiting_is_over = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="arrivals", daemon=True)

    def start(self, seconds: float) -> None:
        """Starts following the engine.

        Waits at most `seconds` for the containers that are running to get their runs.
        """
        self._take_started(first_look_seconds=0)
        for missed in self._outages.missed_runs() if self._outages else ():
            self._supervisor.submit(missed).result()
        self.wait(lambda container_id: True, seconds)
        self._thread.start()

    def wait(self, wanted: Callable[[str], bool], seconds: float) -> None:
        """Waits until each started container whose id is `wanted` has a run, or is known to need none."""
        self._take_started()
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and any(wanted(each) and not self.has_run(each) for each in self.expected()):
            time.sleep(0.005)

    def expected(self) -> list[str]:
        with self._lock:
            return list(self._expected)

    def has_run(self, container_id: str) -> bool:
        return any(entry.own for entry in self._store.index.of_container(container_id))

    def stop(self, last_exec_seconds: float, engine_seconds: float) -> None:
        """Stops following. A new container gets a moment for its first exec, or else a run that says it had none."""
        self._stopping.set()
        self._thread.join()
        self.wait(lambda container_id: True, last_exec_seconds)
        self._waiting_is_over.set()
        self.wait(lambda container_id: True, engine_seconds)
        self._sweep()

    def identify(self, container_id: str) -> Sandbox | None:
        """Identifies a container that the probes have seen. Under gVisor or Kata they saw only the runtime."""
        sandbox = self._admission.identify(container_id)
        return None if not sandbox or unseen.has_own_kernel(sandbox) else sandbox

    def _follow(self) -> None:
        sweep_at = time.monotonic() + _SWEEP_SECONDS
        while not self._stopping.wait(_ROUND_SECONDS):
            try:
                self._take_started()
                if time.monotonic() > sweep_at:
                    sweep_at = time.monotonic() + _SWEEP_SECONDS
                    self._sweep()
                    if self._outages and not self._supervisor.has_unidentified_containers:
                        self._outages.advance()
            except Exception:
                log.exception("cannot look for new containers")

    def _take_started(self, first_look_seconds: float = _FIRST_LOOK_SECONDS) -> None:
        with self._lock:
            for container_id in self._admission.discovery.take_started():
                if container_id not in self._expected and not self.has_run(container_id):
                    thread = threading.Thread(target=self._expect, args=(container_id, first_look_seconds), daemon=True)
                    thread.start()
                    self._expected[container_id] = thread

    def _expect(self, container_id: str, first_look_seconds: float) -> None:
        try:
            self._waiting_is_over.wait(first_look_seconds)
            if not (sandbox := self._missing(container_id)):
                return
            self._admission.look_inside_engines_containers(sandbox.cgroup)
            if not (sandbox := self._missing(container_id)):  # It is late if that has only now made it visible.
                return
            if not sandbox.late and not unseen.own_kernel(sandbox):
                self._waiting_is_over.wait(UNSEEN_SECONDS)
                if not (sandbox := self._missing(container_id)):
                    return
            if request := self._take_up(sandbox):
                self._supervisor.submit(request).result()
        except ObserverError:  # The observer has stopped, or the engine is away.
            pass
        except Exception:
            log.exception("cannot take up a container")
        finally:
            with self._lock:
                del self._expected[container_id]

    def _missing(self, container_id: str) -> Sandbox | None:
        """The container, if it is selected and has no run."""
        return None if self._has_arrived(container_id) else self._admission.identify(container_id)

    def _has_arrived(self, container_id: str) -> bool:
        entries: list[SandboxEntry] = self._supervisor.submit(requests.ListSandboxes()).result()
        for entry in entries:
            if entry.container_id == container_id and entry.state is SandboxState.IDENTIFYING:
                entry.identified.wait()
        return self.has_run(container_id)

    def _take_up(self, sandbox: Sandbox) -> requests.Request | None:
        if why := unseen.own_kernel(sandbox):
            return requests.AddUnseen(sandbox, why)
        if sandbox.late and sandbox.cgroup:
            return requests.AddSandbox(sandbox, min(cgroups.pids(sandbox.cgroup), default=0))
        if sandbox.cgroup or not self._admission.parent:
            return requests.AddUnseen(sandbox, unseen.never_met(sandbox))
        return None  # It lies outside --cgroup-parent.

    def _sweep(self) -> None:
        entries: list[SandboxEntry] = self._supervisor.submit(requests.ListSandboxes()).result()
        if strays := set(self._probes.sandbox_ids()) - {entry.cgroup_id for entry in entries}:
            self._supervisor.submit(requests.Sweep(strays, cgroups.all_ids(self._admission.top))).result()
