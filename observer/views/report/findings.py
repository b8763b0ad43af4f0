"""Each finding with what a reader needs in order to believe it."""

from collections import deque
from dataclasses import dataclass
from pathlib import Path

from observer.evaluator.verdict import StepSummary
from observer.rules import Finding
from observer.trajectories import Cause, Pairing
from observer.v1.events_pb2 import Event
from observer.views.describe import describe, is_noise
from observer.views.model import RunModel
from observer.views.stored import read_events

LEAD_UP = 4
_LOOK_BACK = 1000
_MAX_WITH_LEAD_UP = 50


@dataclass(frozen=True)
class Line:
    seq: int
    time: float
    pid: int
    label: str
    text: str
    cited: bool


@dataclass(frozen=True)
class Case:
    finding: Finding
    time: float
    process: int | None
    step: StepSummary | None
    cause: Cause | None
    lines: list[Line]
    """The evidence, after the last few things that its step did before."""


def cases(run_dir: Path, model: RunModel, pairing: Pairing | None) -> list[Case]:
    findings = model.verdict.findings
    windows = [_window(finding) if index < _MAX_WITH_LEAD_UP else range(0) for index, finding in enumerate(findings)]
    wanted = {seq for numbers in (*windows, *(finding.evidence for finding in findings)) for seq in numbers}
    events = {event.seq: event for event in read_events(run_dir, wanted)}
    steps = {step.step: step for step in model.verdict.steps}

    def line(event: Event, cited: bool) -> Line:
        return Line(event.seq, model.offset(event.time_ns / 1e9), event.pid, *describe(event), cited)

    def case(finding: Finding, window: range) -> Case:
        before = (events[seq] for seq in window if seq in events and events[seq].step == finding.step)
        lines = [line(event, False) for event in deque((event for event in before if not is_noise(event)), LEAD_UP)]
        lines += (line(events[seq], True) for seq in finding.evidence if seq in events)
        cause = pairing.cause(finding) if pairing else None
        return Case(
            finding, model.offset(finding.time), model.culprit(finding), steps.get(finding.step or 0), cause, lines
        )

    return list(map(case, findings, windows))


def _window(finding: Finding) -> range:
    first = min(finding.evidence, default=0)
    return range(max(1, first - _LOOK_BACK), first)
