"""What other threads ask of the supervisor. It handles each request after all records that came before it."""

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
    """The engine has identified a container that the probes saw. `sandbox` is None if it is not to be recorded."""

    entry: SandboxEntry
    sandbox: Sandbox | None


@dataclass
class AddSandbox(Request):
    """Observe a cgroup that the probes have not seen. `pid` is a process with the sandbox's root."""

    sandbox: Sandbox
    pid: int


@dataclass
class AddUnseen(Request):
    """Give a sandbox that cannot be observed a run that says why."""

    sandbox: Sandbox
    why: Event
    started_ns: int | None = None
    """When the sandbox started, since the Unix epoch. None means just now."""


@dataclass
class ListSandboxes(Request):
    """The answer is the table's entries, which the asker may only read."""


@dataclass
class AddBarrier(Request):
    """Store all of a run's events so far, and then the mark. The run's worker answers this."""

    run_id: str
    mark: Mark | None


@dataclass
class AskVerdict(Request):
    """Give a run's verdict so far. The run's worker answers this."""

    run_id: str


@dataclass
class AddGapToAll(Request):
    gap: Event


@dataclass
class EndExited(Request):
    """End the runs of the sandboxes that have exited, without waiting for the next round."""


@dataclass
class TakeNoMore(Request):
    """Ignore every sandbox that starts from now on."""


@dataclass
class EndAll(Request):
    """End every run."""

    reason: RunEnd.Reason


@dataclass
class Sweep(Request):
    """Tidy the probes' table of sandboxes. `known_before` is what it held before `cgroup_ids` was listed."""

    known_before: set[int]
    cgroup_ids: set[int]


@dataclass
class Shutdown(Request):
    pass
