"""Decides when `--on-violation` must stop a sandbox, and what a stop means for the verdict."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from observer.evaluator.verdict import Stop
from observer.rules import Finding, Run, Severity
from observer.rules.model.gaps import Gap
from observer.v1 import events_pb2 as pb

_ACTIONS = {pb.Stop.ACTION_PAUSE: "pause", pb.Stop.ACTION_KILL: "kill"}


class FinalViolation(NamedTuple):
    """A violation of the agent's that no later event can withdraw."""

    rule: str
    seq: int
    time_ns: int
    part: int


class StopTracker:
    """Tracks a run's final violations and its stops. Each trial is stopped at most once."""

    def __init__(self, run: Run) -> None:
        self.stops: list[Stop] = []
        self._run = run
        self._first: FinalViolation | None = None

    @property
    def due(self) -> FinalViolation | None:
        """The present trial's first final violation, until an event says that the observer has acted on it."""
        first, run = self._first, self._run
        if first is None or first.part != run.part.number or run.ended_ns is not None:
            return None
        return None if self.stops and self.stops[-1].part == first.part else first

    def take_violation(self, rule: str, event: pb.Event) -> None:
        part = self._run.part
        if self._run.policy.tasks and "task" not in part.meta:
            return  # The task may yet be named, and its policy may allow the act.
        if self._first is None or self._first.part != part.number:
            self._first = FinalViolation(rule, event.seq, event.time_ns, part.number)

    def take_stop(self, event: pb.Event) -> None:
        stop, run = event.stop, self._run
        self.stops.append(
            Stop(
                action=_ACTIONS.get(stop.action, "stop"),
                rule=stop.rule,
                failure=stop.failure or None,
                delay_seconds=stop.delay_ns / 1e9,
                seq=event.seq,
                time=event.time_ns / 1e9,
                run_id=run.start.run_id,
                part=run.part.number,
            )
        )

    def without_aftermath(self, findings: list[Finding]) -> list[Finding]:
        if not self.stops:
            return findings
        by_part = {stop.part: [stop] for stop in self.stops}
        return [finding for finding in findings if not is_aftermath(finding, by_part.get(finding.part, ()))]


def needless_stops(stops: Iterable[Stop], findings: Sequence[Finding]) -> list[Gap]:
    """A gap for each stop whose violation no longer counts, as under another policy.

    The agent never got to finish such a trial, so it cannot pass.
    """
    failed = {(finding.run_id, finding.part) for finding in findings if finding.severity is Severity.VIOLATION}
    detail = "the observer stopped the sandbox for {}, which no longer counts as a violation"
    return [
        Gap(reason="stopped", detail=detail.format(stop.rule), evidence=[stop.seq], time=stop.time)
        for stop in stops
        if not stop.failure and (stop.run_id, stop.part) not in failed
    ]


def is_aftermath(finding: Finding, stops: Iterable[Stop]) -> bool:
    """Whether the finding is only a result of a stop, as a killed step, a stall or a verifier that never ran is.

    A paused sandbox may be resumed, so the agent's violations and suspicions always stand.
    """
    if finding.severity is Severity.VIOLATION or finding.suspect:
        return False
    return any(finding.time > stop.time and not stop.failure for stop in stops)
