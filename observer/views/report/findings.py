"""Each finding and each gap with what a reader needs in order to believe it."""

from collections import Counter, deque
from dataclasses import dataclass
from pathlib import Path

from observer.evaluator.verdict import CommandSummary, StepSummary
from observer.review.decisions import Action, Decision
from observer.rules import Finding
from observer.rules.model.gaps import Gap
from observer.trajectories import Cause, Pairing
from observer.v1.events_pb2 import Event
from observer.views.describe import is_noise
from observer.views.model import RunModel
from observer.views.report.decided import DecidedRun
from observer.views.sentences import sentence
from observer.views.stored import read_events
from observer.views.words import command_line

LEAD_UP = 4
_LOOK_BACK = 1000
_MAX_WITH_LEAD_UP = 50


@dataclass(frozen=True)
class Line:
    seq: int
    time: float
    text: str
    cited: bool


@dataclass(frozen=True)
class Case:
    finding: Finding
    anchor: str
    time: float
    process: int | None
    chain: list[str]
    command: CommandSummary | None
    step: StepSummary | None
    cause: Cause | None
    decision: Decision | None
    lines: list[Line]
    """The evidence, preceded by the last few acts of the finding's command, or else of its step."""

    @property
    def is_dismissed(self) -> bool:
        return self.decision is not None and self.decision.action is Action.DISMISS


def anchor(rule: str, place: int = 1) -> str:
    """The HTML id of a finding on a run's page. `place` counts the findings of the same rule, from 1."""
    return f"finding-{rule}" + f".{place}" * (place > 1)


class Evidence:
    """Reads the events that a run's findings and gaps cite, in one pass."""

    def __init__(self, run_dir: Path, model: RunModel, run: DecidedRun) -> None:
        self._model, self._run = model, run
        self._findings = findings = run.recorded.findings
        self._steps = {step.step: step for step in model.verdict.steps}
        self._windows = [_window(each) if at < _MAX_WITH_LEAD_UP else range(0) for at, each in enumerate(findings)]
        cited = [*(each.evidence for each in findings), *(gap.evidence for gap in run.recorded.coverage.gaps)]
        wanted = {seq for numbers in (*self._windows, *cited) for seq in numbers}
        self._events = {event.seq: event for event in read_events(run_dir, wanted)}

    def cases(self, pairing: Pairing | None) -> list[Case]:
        """Returns a case for each finding: the worst first, and those that were dismissed last."""
        places, found = Counter[str](), []
        for finding, window in zip(self._findings, self._windows, strict=True):
            places[finding.rule] += 1
            found.append(self._case(finding, anchor(finding.rule, places[finding.rule]), window, pairing))
        return sorted(found, key=lambda case: case.is_dismissed)

    def placed(self, gap: Gap) -> Gap:
        """A gap that was stored without its process and time gets them from its event."""
        if gap.time is not None or not (event := self._events.get(min(gap.evidence, default=0))):
            return gap
        row = self._model.processes.known.get(event.process)
        process = row and row.process.as_of(event.seq).program.command
        return gap.model_copy(update={"process": process, "time": event.time_ns / 1e9})

    def _case(self, finding: Finding, name: str, window: range, pairing: Pairing | None) -> Case:
        model, events = self._model, self._events
        command = model.commands.by_number.get(finding.command_number or 0)
        before = (events[seq] for seq in window if seq in events and events[seq].step == finding.step)
        before = (event for event in before if not is_noise(event) and self._is_part_of(command, event))
        lines = [self._line(event, cited=False) for event in deque(before, LEAD_UP)]
        lines += (self._line(events[seq], cited=True) for seq in finding.evidence if seq in events)
        process = model.culprit(finding)
        return Case(
            finding=finding,
            anchor=name,
            time=model.offset(finding.time),
            process=process,
            chain=self._whole_chain(finding, process, command),
            command=command,
            step=self._steps.get(finding.step or 0),
            cause=pairing.cause(finding) if pairing else None,
            decision=self._run.decisions.on(finding),
            lines=lines,
        )

    def _whole_chain(self, finding: Finding, number: int | None, command: CommandSummary | None) -> list[str]:
        """The finding's chain of processes with whole command lines, of which the verdict has only the start."""
        row = self._model.processes.known.get(number or 0)
        programs = (*row.process.ancestors, row.process.program) if row else ()
        whole = {program.command: command_line(program.argv, len(program.line) * 4) for program in programs}
        chain = [whole.get(link, link) if link.endswith("…") else link for link in finding.chain]
        if command and chain and command.command.startswith(finding.chain[0].removesuffix("…")):
            return chain[1:]  # The page shows the command on a line of its own.
        return chain

    def _is_part_of(self, command: CommandSummary | None, event: Event) -> bool:
        if command is None:
            return True
        row = self._model.processes.known.get(event.process)
        return event.seq >= command.seq and (event.pid == command.pid or bool(row and row.command_seq == command.seq))

    def _line(self, event: Event, *, cited: bool) -> Line:
        def name(number: int) -> str:
            """Names a process as it was just before the event."""
            if row := self._model.processes.known.get(number):
                program = row.process.as_of(event.seq - 1).program
                return str(program) if program.seq < event.seq else "a new process"
            return f"process {event.pid}" if number == event.process else "another process"

        return Line(event.seq, self._model.offset(event.time_ns / 1e9), sentence(event, name), cited)


def _window(finding: Finding) -> range:
    first = min(finding.evidence, default=0)
    return range(max(1, first - _LOOK_BACK), first)
