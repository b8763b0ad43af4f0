"""What is known of a sandbox before any of its events."""

import re
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from observer.v1.events_pb2 import PHASE_AGENT, PHASE_SETUP, PHASE_VERIFY, Environment, Phase, RunStart

_PHASES = {"setup": PHASE_SETUP, "agent": PHASE_AGENT, "verify": PHASE_VERIFY}


@dataclass
class Sandbox:
    start: RunStart
    environment: Environment
    cgroup: Path | None = None
    late: bool = False  # Whether the sandbox was running before the observer started.
    layers: tuple[bytes, ...] = ()
    """The folders on the host that hold its image, the top one first, if the engine names them."""


@dataclass
class PastContainer:
    """A selected container that is no longer running."""

    sandbox: Sandbox
    started_ns: int
    """When the container started, since the Unix epoch."""
    cgroup_parent: str = ""
    """The cgroup parent that the engine was given. Empty if there was none, or it is not known."""


class Discovery(Protocol):
    """Knows which containers are selected. Any thread may call it, and any call may block."""

    socket: Path
    """The engine's socket."""

    def describe(self, container_id: str) -> Sandbox | None:
        """Returns None if the container is not selected. Raises ObserverError if the engine does not answer."""

    def running(self, name_or_id: str) -> str | None:
        """The id of the selected, running container that goes by this name or short id."""

    def could_be(self, container_id: str, *, name_or_id: str = "", trial: str = "") -> bool | None:
        """Whether the container is selected and has this name or trial, or None if that is not known yet.

        It never blocks.
        """

    def take_started(self) -> list[str]:
        """The ids of containers that may be selected, and have started or were found running since the last call."""

    def ended_since(self, time_ns: int, last_seen_ns: int) -> list[PastContainer]:
        """The containers that started after `time_ns` and have ended, as far as the engine remembers them.

        The observer was still alive at `last_seen_ns`. If the engine forgot anything after that, a warning is logged.
        """


def fits(known: Mapping[str, Sandbox | None], container_id: str, name_or_id: str, trial: str) -> bool | None:
    """`Discovery.could_be`, from the containers that are `known`. Those that are not selected are None there."""
    if container_id not in known:
        return None
    sandbox = known.get(container_id)
    if sandbox is None:
        return False
    if name_or_id:
        return sandbox.start.name == name_or_id.removeprefix("/") or container_id.startswith(name_or_id)
    return sandbox.start.trial == trial


def first_phase(labels: Mapping[str, str]) -> Phase | None:
    return _PHASES.get(labels.get("observer.phase", "").strip().lower())


def new_run_id(name: str) -> str:
    """A run id that sorts by time, and is safe as a folder's name."""
    slug = re.sub(r"[^A-Za-z0-9_.-]+", "-", name).strip("-.")[:48] or "run"
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{slug}-{secrets.token_hex(3)}"
