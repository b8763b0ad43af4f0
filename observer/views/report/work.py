"""What the agent made in each trial: where its deliverables came from, and what it changed in files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase
from typing import Literal, NamedTuple

from observer.errors import InputError
from observer.evaluator import Verdict
from observer.evaluator.lineage_summary import DeliverableLineage, MakingCommand, summarize_lineage
from observer.text import clip
from observer.views.changes import FileChange, read_changes
from observer.views.words import counted

_MAX_LINE = 400


class Node(NamedTuple):
    """A file, a host or a service in the drawing."""

    kind: Literal["given", "host", "intermediate", "deliverable"]
    name: str
    letter: str = ""
    """Identifies an intermediate file, since several of them can be versions of the same path."""
    is_partly_read: bool = False


class Stage(NamedTuple):
    reads: list[Node]
    command: MakingCommand
    writes: list[Node]


class Flow(NamedTuple):
    """How one deliverable was made."""

    name: str
    trial: str
    """Empty if the run has only one trial."""
    stages: list[Stage]
    remarks: list[str]


class Excerpt(NamedTuple):
    change: FileChange
    trial: str
    lines: list[str]
    lines_left_out: int


@dataclass(frozen=True)
class Work:
    flows: list[Flow]
    remarks: list[str]
    """Remarks that apply to all the flows."""
    changes: list[FileChange] | None
    """None if no file was captured."""
    trials: dict[int, str]

    def excerpts(self, *, files: int, lines_each: int, lines_in_all: int) -> Iterator[Excerpt]:
        for change in (self.changes or [])[:files]:
            lines = [clip(line.expandtabs(4), _MAX_LINE) for line in change.diff[: min(lines_each, lines_in_all)]]
            lines_in_all -= len(lines)
            yield Excerpt(change, self.trials.get(change.part, ""), lines, len(change.diff) - len(lines))


def read_work(run_dir: Path, verdict: Verdict) -> Work:
    """Reads a run's lineage and changes. If the lineage cannot be worked out, a remark says so."""
    names = [part.trial or str(number) for number, part in enumerate(verdict.parts, 1)]
    trials = dict(enumerate(names)) if len(names) > 1 else {}
    changes = read_changes(run_dir, verdict)
    try:
        lineages = summarize_lineage(run_dir)
    except InputError:
        return Work([], ["The lineage could not be worked out; an audit of the run says why."], changes, trials)
    made = [(each, trials.get(trial.part, "")) for trial in lineages for each in trial.deliverables]
    remarks = []
    if not all(each.is_used_by_verifier for each, _ in made):
        remarks.append("Where no verifier was seen to use a file, what the agent left in its workspace stands in.")
    if left_out := sum(trial.deliverables_left_out for trial in lineages):
        remarks.append(f"This leaves out {counted(left_out, 'more deliverable')}.")
    if not all(trial.is_followed for trial in lineages):
        remarks.append("A trial was too large to follow.")
    flows = [Flow(each.name, trial, _stages(each), _remarks(each)) for each, trial in made]
    return Work(flows, remarks, changes, trials)


def _stages(made: DeliverableLineage) -> list[Stage]:
    stages = {command.number: Stage([], command, []) for command in (*made.commands, made.made_by)}
    for source in made.inputs:
        node = Node("host" if source.is_url else "given", source.name, is_partly_read=not source.is_whole)
        # An input that no listed command read, such as the file that the deliverable was moved from, goes to the first
        # stage.
        for number in _among(source.commands, stages) or list(stages)[:1]:
            stages[number].reads.append(node)
    for letter, file in zip(ascii_uppercase, made.intermediates, strict=False):
        node = Node("intermediate", file.name, letter)
        if maker := stages.get(file.made_by.number):
            maker.writes.append(node)
        for number in _among(file.commands, stages):
            if number != file.made_by.number:
                stages[number].reads.append(node)
    stages[made.made_by.number].writes.append(Node("deliverable", made.name))
    return list(stages.values())


def _among(numbers: Sequence[int], stages: dict[int, Stage]) -> list[int]:
    return [number for number in numbers if number in stages]


def _remarks(made: DeliverableLineage) -> list[str]:
    counts = {
        "command": made.commands_left_out,
        "input": made.inputs_left_out,
        "intermediate file": made.intermediates_left_out,
    }
    left_out = ", ".join(counted(count, f"more {noun}") for noun, count in counts.items() if count)
    remarks = {
        "It was made from no given file and no host.": not made.inputs and made.is_complete and not made.calls_a_server,
        "Data may also have come from a local server.": made.calls_a_server,
        "The trace was too long to finish.": not made.is_complete,
        f"This leaves out {left_out}.": bool(left_out),
    }
    return [remark for remark, holds in remarks.items() if holds]
