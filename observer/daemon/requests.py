"""What other threads ask of the supervisor. It takes each after all that the probes had reported by then."""

from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from observer.daemon.table import SandboxEntry
from observer.sandboxes.sandbox import Sandbox
from observer.v1.events_pb2 import Event, Mark, RunEnd


@dataclass(kw_only=True)
class Request:
    answer: Future[Any] = field(default_factory=Future)


@dataclass
class Identified(Request):
    """The engine has said what a container is that the probes met. None: it is not to be recorded."""

    entry: SandboxEntry
    sandbox: Sandbox | None


@dataclass
class AddSandbox(Request):
    """Observe a cgroup that the probes have not met. `pid` is a process with the sandbox's root."""

    sandbox: Sandbox
    pid: int


@dataclass
class AddUnseen(Request):
    """Give a sandbox that cannot be observed a run that says why."""

    sandbox: Sandbox
    why: Event
    started_ns: int | None = None
    """Since the Unix epoch, if it was not just now."""


@dataclass
class ListSandboxes(Request):
    """The answer is the table's entries, which the asker may only read."""


@dataclass
class AddBarrier(Request):
    """The run's worker answers it."""

    run_id: str
    mark: Mark | None


@dataclass
class AskVerdict(Request):
    """The run's worker answers it."""

    run_id: str


@dataclass
class AddGapToAll(Request):
    gap: Event


@dataclass
class EndExited(Request):
    """End the runs of the sandboxes that have exited, without waiting for the next round."""


@dataclass
class EndAll(Request):
    """End every run, and take up no more sandboxes."""

    reason: RunEnd.Reason


@dataclass
class Sweep(Request):
    """Tidy the probes' own table. `known_before` is what that held before the cgroups that exist were listed."""

    known_before: set[int]
    cgroup_ids: set[int]


@dataclass
class Shutdown(Request):
    pass
