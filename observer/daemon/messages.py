"""What the supervisor and a worker say to each other. Times called `at` are on the boot clock."""

from pathlib import Path
from typing import Literal, NamedTuple

from observer.evaluator import Verdict
from observer.sandboxes.sandbox import Sandbox
from observer.store import Owner, RunUpdate
from observer.v1.events_pb2 import Event, Mark, RunEnd


class Stopping(NamedTuple):
    """What `--on-violation` asks for."""

    action: Literal["pause", "kill"]
    engine_host: str = ""
    """Set if Docker or Podman owns the sandboxes. It is asked to stop them, so that its own state stays true."""


class WorkerSetup(NamedTuple):
    """What a worker is started with."""

    policy_text: str
    folder_fd: int
    folder: Path
    owner: Owner | None
    queue_bytes: int
    log_settings: tuple[str, bool]
    capture_files: bool = False
    stopping: Stopping | None = None


class BeginRun(NamedTuple):
    run_id: str
    sandbox: Sandbox
    at: int
    clock_offset: int
    """Added to a time on the boot clock, this gives the time since the Unix epoch."""
    root: str = ""
    """A path in /proc to the sandbox's root, which the supervisor holds open."""
    sockets: tuple[Path, ...] = ()
    """The observer's own sockets, which no sandbox may touch."""
    resumed: bool = False
    """Another worker died while it had this run."""
    trials: tuple[str, ...] = ()
    """The trials that the run had joined when that worker died."""


class TakeRecords(NamedTuple):
    run_id: str
    records: bytes


class TakeEvents(NamedTuple):
    """Events that the supervisor made, such as gaps and byte counts."""

    run_id: str
    events: list[Event]
    at: int
    unless_idle_since: int | None = None
    """If set, the events are left out for a sandbox in which nothing has run since then."""


class TakeSample(NamedTuple):
    run_id: str
    at: int


class PassBarrier(NamedTuple):
    """Asks a worker to judge all of the run's earlier jobs, and then the mark.

    The answer is True once that is done, False if the run is already stored, and None after a fault.
    """

    run_id: str
    question: int
    mark: Mark | None
    at: int


class GiveVerdict(NamedTuple):
    """Asks for the verdict so far, ahead of the run's backlog. The answer is None if the run is already stored."""

    run_id: str
    question: int


class EndRun(NamedTuple):
    run_id: str
    reason: RunEnd.Reason
    last_events: list[Event]
    at: int


class RetryWriting(NamedTuple):
    run_id: str


class Tick(NamedTuple):
    """Sent once a second. The worker takes the samples that are due, and answers with a Heartbeat."""

    at: int


class ReportAtOnce(NamedTuple):
    """Whether a client is following the runs. If none is, plain progress is reported only with each Heartbeat."""

    wanted: bool


Job = BeginRun | TakeRecords | TakeEvents | TakeSample | PassBarrier | GiveVerdict | EndRun | RetryWriting
Question = PassBarrier | GiveVerdict


class Heartbeat(NamedTuple):
    pass


class Published(NamedTuple):
    update: RunUpdate


class Consumed(NamedTuple):
    """This many bytes of records have left the run's backlog."""

    run_id: str
    size: int


class Answer(NamedTuple):
    run_id: str
    question: int
    value: bool | Verdict | None


class RunFailed(NamedTuple):
    """The run could not be begun or ended, so the worker has dropped it."""

    run_id: str


Report = Heartbeat | Published | Consumed | Answer | RunFailed
