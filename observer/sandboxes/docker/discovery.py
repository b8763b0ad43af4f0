"""Follows a Docker engine, to tell selected containers from the rest."""

import copy
import threading
import time
from contextlib import suppress
from typing import Any

import docker
import docker.errors
import structlog

from observer.bounded import forget_oldest
from observer.sandboxes.docker import containers
from observer.sandboxes.docker.containers import Facts
from observer.sandboxes.docker.engine import ENGINE_ERRORS
from observer.sandboxes.sandbox import Sandbox, fits, new_run_id
from observer.sandboxes.selector import Selector

log = structlog.get_logger()

_REMEMBERED = 4096
_EVENT_SECONDS = 2  # how long the event of a container that has already been removed may take
_OUTAGE_SECONDS = 60


class DockerDiscovery:
    """The kernel meets a container first, and asks. Events only cover those that vanish or that it never meets."""

    def __init__(self, client: docker.APIClient, selector: Selector) -> None:
        self._client = client
        self._selector = selector
        self._changed = threading.Condition()
        self._known: dict[str, Sandbox | None] = {}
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
                    self._changed.wait_for(lambda: container_id in self._known, _EVENT_SECONDS)
                break
            except ENGINE_ERRORS as error:
                if self._closed.wait(0.25) or time.monotonic() > deadline:
                    log.warning("a container was not recorded: the engine did not say what it is", cause=str(error))
                    break
        sandbox = copy.deepcopy(self._known.get(container_id))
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
        return fits(self._known, container_id, name_or_id, trial)

    def take_started(self) -> list[str]:
        with self._changed:
            started, self._started = self._started, []
        return started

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
                    self._hear(event["Action"], event["Actor"])
            if not self._closed.is_set():
                log.warning("lost the Docker engine; reconnecting")
            while not self._closed.wait(0.5):
                with suppress(*ENGINE_ERRORS):
                    self._stream = self._subscribe(late=False)
                    log.info("the Docker engine is back")
                    break

    def _hear(self, action: str, actor: Facts) -> None:
        container_id = actor["ID"]
        if container_id not in self._known or action == "rename":
            try:
                facts = self._client.inspect_container(container_id)
            except docker.errors.NotFound:
                facts = containers.facts_from_event(actor)
            self._learn(facts, afresh=action == "rename")
        if action == "start" and (sandbox := self._known.get(container_id)):
            sandbox.late = False
            self._note_start(container_id)

    def _note_start(self, container_id: str) -> None:
        with self._changed:
            self._started.append(container_id)

    def _learn(self, container: Facts, *, afresh: bool = False) -> Sandbox | None:
        """Of a container that is not selected, only the id is kept."""
        sandbox = containers.describe(container, self._image(container["Image"]))
        with self._changed:
            if afresh or container["Id"] not in self._known:
                self._known[container["Id"]] = sandbox if self._selector.matches(sandbox.start) else None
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
