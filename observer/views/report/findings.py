"""Each finding with what a reader needs in order to believe it."""

from collections import deque
from dataclasses import dataclass
from pathlib import Path

from observer.evaluator.verdict import CommandSummary, StepSummary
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
    command: CommandSummary | None
    step: StepSummary | None
    cause: Cause | None
    lines: list[Line]
    """The evidence, after the last few things that its command, or else its step, did before."""


def cases(run_dir: Path, model: RunModel, pairing: Pairing | None) -> list[Case]:
    findings = model.verdict.findings
    windows = [_window(finding) if index < _MAX_WITH_LEAD_UP else range(0) for index, finding in enumerate(findings)]
    wanted = {seq for numbers in (*windows, *(finding.evidence for finding in findings)) for seq in numbers}
    events = {event.seq: event for event in read_events(run_dir, wanted)}
    steps = {step.step: step for step in model.verdict.steps}

    def line(event: Event, cited: bool) -> Line:
        return Line(event.seq, model.offset(event.time_ns / 1e9), event.pid, *describe(event), cited)

    def is_part_of(command: CommandSummary, event: Event) -> bool:
        row = model.processes.known.get(event.process)
        return event.seq >= command.seq and (event.pid == command.pid or bool(row and row.command_seq == command.seq))

    def case(finding: Finding, window: range) -> Case:
        command = model.commands.by_number.get(finding.command_number or 0)
        before = (events[seq] for seq in window if seq in events and events[seq].step == finding.step)
        before = (event for event in before if not is_noise(event) and (not command or is_part_of(command, event)))
        lines = [line(event, False) for event in deque(before, LEAD_UP)]
        lines += (line(events[seq], True) for seq in finding.evidence if seq in events)
        time, step = model.offset(finding.time), steps.get(finding.step or 0)
        cause = pairing.cause(finding) if pairing else None
        return Case(finding, time, model.culprit(finding), command, step, cause, lines)

    return list(map(case, findings, windows))


def _window(finding: Finding) -> range:
    first = min(finding.evidence, default=0)
    return range(max(1, first - _LOOK_BACK), first)
