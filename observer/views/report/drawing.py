"""The data from which a run's page draws its timeline and its tree."""

from collections.abc import Sequence
from itertools import starmap
from typing import Any

from observer.evaluator.verdict import CommandSummary, StepSummary
from observer.rules.model.programs import MAX_LINE
from observer.text import clip, printable
from observer.views import words
from observer.views.model import RunModel
from observer.views.model.processes import ProcessRow
from observer.views.model.tree import Branch, as_tree, branches
from observer.views.report.findings import Case

_ROOM_FOR_LONG_LINES = 1 << 20


def drawing(model: RunModel, found: Sequence[Case]) -> dict[str, Any]:
    """Returns the data that the page's scripts draw.

    The tree's rows are arrays that refer to their texts by index, to keep the page small. A row that stands for a
    command or a phase has no pid, and its id is the negated number of its first event.
    """
    texts: dict[str, int] = {}

    def text(value: str) -> int:
        return texts.setdefault(printable(value), len(texts))

    def span(start: float, end: float | None) -> list[float]:
        return [round(start, 4), round(model.now if end is None else end, 4)]

    room, culprits = _ROOM_FOR_LONG_LINES, {case.process for case in found}

    def title(row: ProcessRow) -> str:
        nonlocal room
        if not row.line.endswith("…") or not row.executed or (room <= 0 and row.process.number not in culprits):
            return row.title
        whole = words.command_line(row.process.program.argv, MAX_LINE)
        room -= 0 if whole in texts else len(whole)
        return row.title.removesuffix(row.line) + whole

    def process_row(depth: int, row: ProcessRow) -> list[float | None]:
        process, failed = row.process, row.failed and not model.torn_down(row.process.signal, row.ended)
        ending = [text(words.ending(process.code, process.signal)), int(failed), round(row.cpu_seconds, 3)]
        return [process.number, depth + 1, process.pid, *span(row.started, row.ended), text(title(row)), *ending]

    def branch_row(branch: Branch) -> list[float | None]:
        cpu = round(sum(row.cpu_seconds for row in branch.rows), 3)
        if command := branch.command:
            times, ending = model.span(command), [text(words.result(command)), int(model.has_failed(command))]
        else:
            times, ending = (branch.rows[0].started, max(row.ended or model.now for row in branch.rows)), [text(""), 0]
        name = f"$ {model.processes.whole_text(command)}" if command else branch.title
        return [-branch.seq, 0, None, *span(*times), text(name), *ending, cpu]

    def bar(work: CommandSummary | StepSummary, label: str, detail: str, phase: str) -> dict[str, Any]:
        kind = "failed" if model.has_failed(work) else phase
        return {"span": span(*model.span(work)), "label": clip(printable(label), 300), "detail": detail, "kind": kind}

    tree = []
    for branch in branches(model, model.processes.known.values()):
        tree += [branch_row(branch), *starmap(process_row, as_tree(branch.rows))]
    commands = [
        bar(command, command.command, words.result(command), "agent") | {"row": -command.seq}
        for command in model.verdict.commands
    ]
    steps = [
        bar(step, f"{step.step} {step.command}", f"{step.actor}, {words.result(step)}", step.phase)
        for step in model.commands.other_steps
    ]
    plots = {"CPU": model.cpu, "Memory": model.memory, "Descriptors": model.descriptors}
    return {
        "duration": model.now,
        "phases": [{"span": span(start, end), "label": phase, "kind": phase} for phase, start, end in model.phases],
        "steps": steps,
        "commands": commands,
        "tree": tree,
        "texts": list(texts),
        "findings": [
            {
                "anchor": printable(case.anchor),
                "time": case.time,
                "process": case.process,
                "command": case.command and -case.command.seq,
                "kind": "note" if case.is_dismissed else case.finding.label,
                "label": printable(case.finding.rule),
                "detail": printable(case.finding.message),
            }
            for case in found
        ],
        "plots": {name: [[round(t, 3), round(value, 3)] for t, value, _ in s.points] for name, s in plots.items()},
    }
