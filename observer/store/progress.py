"""What the writer of a run publishes. It can be pickled, since the writer may be in a worker process."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from observer.evaluator import Verdict
from observer.store.summary import RaisedFinding
from observer.v1.events_pb2 import Gap
from observer.v1.service_pb2 import RunInfo

Seals = Mapping[str, bytes]
"""By file name, the SHA-256 of what this observer left in a run's folder. Its owner may have changed it since."""


class RunProgress(NamedTuple):
    """A snapshot that any thread may read."""

    info: RunInfo
    size: int = 0
    """How many bytes of the recording are whole and judged."""
    stored_seq: int = 0
    """The last event in those bytes. Events that wait for room on the disk come after it."""
    saved: bool = False
    """The run has ended, and its recording and its verdict are on the disk."""

    @property
    def ended(self) -> bool:
        return bool(self.info.gate)


class RunResult(NamedTuple):
    verdict: Verdict
    is_first: bool
    """False if this revises an earlier verdict, after a late mark or once the disk had room."""
    seals: Seals


class RunUpdate(NamedTuple):
    """All that is new in a run since its last update."""

    progress: RunProgress
    events: int = 0
    """How many new events there were. Reading a recording again adds none."""
    lag_ns: int = 0
    """The time from the first of these events until it had been judged."""
    gaps: Sequence[Gap] = ()
    findings: Sequence[RaisedFinding] = ()
    first_finding: int = 0
    """The index of the first of `findings` among all the findings that the run has raised."""
    inode: int = 0
    """The recording's inode, so that a reader can tell it from a file that was put in its place."""
    mounts: Sequence[str] = ()
    """The host's folders that the run can share with other runs. Only the first update with an event has them."""
    result: RunResult | None = None

    @property
    def run_id(self) -> str:
        return self.progress.info.run_id
