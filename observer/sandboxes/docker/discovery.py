"""Follows a Docker engine, to tell selected containers from the rest."""

import copy
import threading
import time
from collections import ChainMap
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, cast

import docker
import docker.errors
import structlog

from observer.bounded import forget_oldest
from observer.errors import ObserverError
from observer.sandboxes.docker import containers
from observer.sandboxes.docker.containers import Facts
from observer.sandboxes.docker.engine import ENGINE_ERRORS, socket_of
from observer.sandboxes.docker.runtimes import Runtimes
from observer.sandboxes.sandbox import PastContainer, Sandbox, fits, new_run_id
from observer.sandboxes.selector import Selector

log = structlog.get_logger()

_REMEMBERED = 4096
_KEPT_EVENTS = 256  # Docker keeps this many past events, of all types together.
_EVENT_SECONDS = 2  # How long to wait for the event of a container that has already been removed.
_OUTAGE_SECONDS = 60


class DockerDiscovery:
    """Inspects the containers that the probes see. The engine's events cover those that vanish, or are never seen."""

    def __init__(self, client: docker.APIClient, selector: Selector) -> None:
        self._client = client
        self._selector = selector
        self.socket = socket_of(client)
        self._runtimes = Runtimes(client)
        self._changed = threading.Condition()
        self._known: dict[str, Sandbox | None] = {}
        self._from_events: dict[str, Sandbox | None] = {}
        """What the engine's events have said.

        That is less than an inspection gives, but comes even if a container hangs.
        """
        self._images: dict[str, Facts] = {}
        self._started: list[str] = []
        self._closed = threading.Event()
        self._stream = self._subscribe(late=True)
        threading.Thread(target=self._follow, name="discovery", daemon=True).start()

    def describe(self, container_id: str) -> Sandbox | None:
        deadline = time.monotonic() + _OUTAGE_SECONDS
        while container_id not in self._known:
            try:
                self._learn(self._client.inspect_container(container_id))
            except docker.errors.NotFound:  # removed already, or another engine's
                with self._changed:
                    self._changed.wait_for(lambda: container_id in self._from_events, _EVENT_SECONDS)
                break
            except ENGINE_ERRORS as error:
                if self._closed.wait(0.25) or time.monotonic() > deadline:
                    if container_id in self._from_events:
                        break
                    raise ObserverError(f"the engine did not say what a container is: {error}; check it") from None
        sandbox = copy.deepcopy(ChainMap(self._known, self._from_events).get(container_id))
        if sandbox:
            sandbox.start.run_id = new_run_id(sandbox.start.name)  # a restarted container makes a new run
        return sandbox

    def running(self, name_or_id: str) -> str | None:
        with suppress(*ENGINE_ERRORS):
            container = self._client.inspect_container(name_or_id)
            if container["State"]["Running"] and self._learn(container):
                return str(container["Id"])
        return None

    def could_be(self, container_id: str, *, name_or_id: str = "", trial: str = "") -> bool | None:
        return fits(ChainMap(self._known, self._from_events), container_id, name_or_id, trial)

    def take_started(self) -> list[str]:
        with self._changed:
            started, self._started = self._started, []
        return started

    def ended_since(self, time_ns: int, last_seen_ns: int) -> list[PastContainer]:
        """Implements `Discovery.ended_since`.

        A removed container is known only from the events that the engine still has.
        """
        past: dict[str, PastContainer] = {}
        try:
            # The engine keeps the stream open until this time, so it must not be rounded up to a whole second.
            until = cast(int, f"{time.time():.6f}")
            events = list(self._client.events(max(1, time_ns // 10**9), until, decode=True))
            if len(events) == _KEPT_EVENTS and events[0]["timeNano"] > last_seen_ns:
                log.warning(
                    "the engine has forgotten its earlier events, so a container that came and went before them "
                    "while the observer was down has no run; check that each trial of that time has all its runs",
                    oldest_event=datetime.fromtimestamp(events[0]["time"], UTC).isoformat(),
                )
            for event in events:
                is_start = (event.get("Type"), event.get("Action")) == ("container", "start")
                if is_start and (sandbox := self._selected(containers.facts_from_event(event["Actor"]))):
                    past[event["Actor"]["ID"]] = PastContainer(sandbox, event["timeNano"])
            for listed in self._client.containers(all=True):
                if listed["State"] not in ("exited", "dead", "restarting"):
                    past.pop(listed["Id"], None)
                    continue
                with suppress(docker.errors.NotFound):
                    facts = self._client.inspect_container(listed["Id"])
                    if sandbox := self._selected(facts):
                        started_ns = round(datetime.fromisoformat(facts["State"]["StartedAt"]).timestamp() * 1e9)
                        parent = facts["HostConfig"].get("CgroupParent") or ""
                        past[listed["Id"]] = PastContainer(sandbox, started_ns, parent)
        except ENGINE_ERRORS as error:
            raise ObserverError(
                f"cannot ask the engine what ran while the observer was down: {error}; check it"
            ) from None
        return [each for each in past.values() if each.started_ns > time_ns]

    def close(self) -> None:
        self._closed.set()
        with suppress(*ENGINE_ERRORS):
            self._stream.close()

    def _subscribe(self, *, late: bool) -> Any:
        stream = self._client.events(decode=True, filters={"type": "container", "event": ["create", "rename", "start"]})
        for listed in self._client.containers():
            with suppress(docker.errors.NotFound):
                if sandbox := self._learn(self._client.inspect_container(listed["Id"])):
                    sandbox.late |= late
                    self._note_start(listed["Id"])
        return stream

    def _follow(self) -> None:
        while not self._closed.is_set():
            with suppress(*ENGINE_ERRORS, ValueError):
                for event in self._stream:
                    self._on_event(event["Action"], event["Actor"])
            if not self._closed.is_set():
                log.warning("lost the Docker engine; reconnecting")
            while not self._closed.wait(0.5):
                with suppress(*ENGINE_ERRORS):
                    self._stream = self._subscribe(late=False)
                    log.info("the Docker engine is back")
                    break

    def _on_event(self, action: str, actor: Facts) -> None:
        """Handles an event without waiting for an inspection, which blocks if the container hangs while starting."""
        container_id, is_renamed = actor["ID"], action == "rename"
        if container_id not in self._from_events or is_renamed:
            heard = self._selected(containers.facts_from_event(actor))
            with self._changed:
                if is_renamed:
                    self._known.pop(container_id, None)
                self._from_events[container_id] = heard
                forget_oldest(self._from_events, _REMEMBERED)
                self._changed.notify_all()
            # Inspect it at once, since a short container may be removed before the probes report it.
            threading.Thread(target=self._inspect, args=(container_id, is_renamed), daemon=True).start()
        if action == "start" and (container_id not in self._known or self._known.get(container_id)):
            if sandbox := self._known.get(container_id):
                sandbox.late = False
            self._note_start(container_id)

    def _inspect(self, container_id: str, afresh: bool) -> None:
        with suppress(*ENGINE_ERRORS):
            self._learn(self._client.inspect_container(container_id), afresh=afresh)

    def _selected(self, container: Facts) -> Sandbox | None:
        sandbox = containers.describe(container, self._image(container["Image"]))
        if not self._selector.matches(sandbox.start):
            return None
        sandbox.environment.runtime = self._runtimes.describe(container["Id"], sandbox.environment.runtime)
        return sandbox

    def _note_start(self, container_id: str) -> None:
        with self._changed:
            self._started.append(container_id)

    def _learn(self, container: Facts, *, afresh: bool = False) -> Sandbox | None:
        """Describes a container and remembers it. If it is not selected, only its id is kept."""
        sandbox = self._selected(container)
        with self._changed:
            if afresh or container["Id"] not in self._known:
                self._known[container["Id"]] = sandbox
            known = self._known[container["Id"]]
            forget_oldest(self._known, _REMEMBERED)
            self._changed.notify_all()
        return known

    def _image(self, reference: str) -> Facts:
        if image := self._images.get(reference):
            return image
        try:
            found = self._client.inspect_image(reference)  # type: ignore[no-untyped-call]
        except docker.errors.APIError:
            return {}
        if len(self._images) > _REMEMBERED:
            self._images.clear()
        image = self._images[found["Id"]] = {
            "Id": found["Id"],
            "Config": {"Labels": (found["Config"] or {}).get("Labels")},
        }
        return image
