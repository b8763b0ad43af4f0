"""Follows a node's container runtime, to tell the containers of selected pods from the rest."""

import copy
import threading
import time
from contextlib import suppress

import grpc
import structlog

from observer.bounded import forget_oldest
from observer.errors import ObserverError
from observer.sandboxes.cri import pods
from observer.sandboxes.cri.runtime import Runtime
from observer.sandboxes.cri.v1 import cri_pb2 as cri
from observer.sandboxes.sandbox import PastContainer, Sandbox, fits
from observer.sandboxes.selector import Selector

log = structlog.get_logger()

_REMEMBERED = 4096
_POLL_SECONDS = 1
_OUTAGE_SECONDS = 60
_SHORTEST_ID = 12


class CriDiscovery:
    """Describes the containers that the probes see, and polls the runtime for those that they never see.

    It polls, because containerd 1.7 gives each event to one subscriber only, and that must be the kubelet.
    """

    def __init__(self, runtime: Runtime, selector: Selector) -> None:
        self._runtime = runtime
        self._selector = selector
        self.socket = runtime.socket
        self._lock = threading.Lock()
        self._known: dict[str, Sandbox | None] = {}
        self._started: list[str] = []
        self._closed = threading.Event()
        try:
            earlier = self._runtime.containers()
            for container in earlier:
                if container.state == cri.STATE_RUNNING and (sandbox := self._learn(container)):
                    sandbox.late = True
                    self._started.append(container.id)
        except grpc.RpcError as error:
            raise ObserverError(f"cannot list the node's pods: {error.details()}; check the runtime") from None
        self._past_start = _past_start(earlier)
        threading.Thread(target=self._follow, name="discovery", daemon=True).start()

    def describe(self, container_id: str) -> Sandbox | None:
        deadline = time.monotonic() + _OUTAGE_SECONDS
        while container_id not in self._known:
            try:
                # Nothing is listed for a pause container, or for another engine's.
                for container in self._runtime.containers(container_id):
                    self._learn(container)
                break
            except grpc.RpcError as error:
                if self._closed.wait(0.25) or time.monotonic() > deadline:
                    cause = f"the runtime did not say what a container is: {error.details()}"
                    raise ObserverError(f"{cause}; check it") from None
        return copy.deepcopy(self._known.get(container_id))

    def running(self, name_or_id: str) -> str | None:
        with suppress(grpc.RpcError):
            for container in self._runtime.containers():
                by_id = len(name_or_id) >= _SHORTEST_ID and container.id.startswith(name_or_id)
                sandbox = container.state == cri.STATE_RUNNING and self._learn(container)
                if sandbox and (by_id or sandbox.start.name == name_or_id):
                    return container.id
        return None

    def could_be(self, container_id: str, *, name_or_id: str = "", trial: str = "") -> bool | None:
        return fits(self._known, container_id, name_or_id, trial)

    def take_started(self) -> list[str]:
        with self._lock:
            started, self._started = self._started, []
        return started

    def ended_since(self, time_ns: int, last_seen_ns: int) -> list[PastContainer]:
        """Implements `Discovery.ended_since`. The runtime forgets a container when its pod is deleted."""
        past = []
        try:
            for container in self._runtime.containers():
                if container.state == cri.STATE_EXITED and (sandbox := self._learn(container)):
                    started_ns = self._runtime.status(container.id).status.started_at
                    past.append(PastContainer(copy.deepcopy(sandbox), started_ns))
        except grpc.RpcError as error:
            raise ObserverError(f"cannot list the node's pods: {error.details()}; check the runtime") from None
        return [each for each in past if each.started_ns > time_ns]

    def close(self) -> None:
        self._closed.set()

    def _follow(self) -> None:
        away = False
        while not self._closed.wait(_POLL_SECONDS):
            try:
                self._poll()
            except grpc.RpcError:
                if not away:
                    log.warning("lost the container runtime; reconnecting")
                away = True
            else:
                if away:
                    log.info("the container runtime is back")
                away = False

    def _poll(self) -> None:
        listed = self._runtime.containers()
        for container in listed:
            if self._learn(container) and container.id not in self._past_start and self._has_started(container):
                self._past_start.add(container.id)
                with self._lock:
                    self._started.append(container.id)
        self._past_start = _past_start(listed)

    def _has_started(self, container: cri.Container) -> bool:
        if container.state == cri.STATE_EXITED:  # also when its program could not be run
            return self._runtime.status(container.id).status.started_at > 0
        return container.state == cri.STATE_RUNNING

    def _learn(self, container: cri.Container) -> Sandbox | None:
        """Describes a container and remembers it. If it is not selected, only its id is kept."""
        with suppress(KeyError):
            return self._known[container.id]
        try:
            pod = self._runtime.pod(container.pod_sandbox_id)
            sandbox = pods.describe(container, pod, self._runtime.status(container.id))
        except grpc.RpcError as error:
            if error.code() is grpc.StatusCode.NOT_FOUND:  # removed since it was listed
                return None
            raise
        with self._lock:
            known = self._known.setdefault(container.id, sandbox if self._selector.matches(sandbox.start) else None)
            forget_oldest(self._known, _REMEMBERED)
        return known


def _past_start(containers: list[cri.Container]) -> set[str]:
    return {container.id for container in containers if container.state != cri.STATE_CREATED}
