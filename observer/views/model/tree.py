"""A run's processes, grouped under the commands that they worked for."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from observer.evaluator.verdict import CommandSummary
from observer.rules import Phase
from observer.views.model.processes import ProcessRow
from observer.views.model.run import RunModel

_TITLES = {Phase.SETUP: "Setup", Phase.AGENT: "Outside the commands", Phase.VERIFY: "Verification"}


@dataclass
class Branch:
    """One of the agent's commands, or else all that one phase's steps ran apart from the commands."""

    title: str
    seq: int
    command: CommandSummary | None = None
    rows: list[ProcessRow] = field(default_factory=list)


def branches(model: RunModel, rows: Iterable[ProcessRow]) -> list[Branch]:
    """Groups the rows into branches, in order of their start. Every command gets a branch, even with no rows."""
    given = {seq: Branch(f"$ {command.command}", seq, command) for seq, command in model.commands.by_seq.items()}
    others: dict[Phase, Branch] = {}
    for row in rows:
        phase = row.process.step.phase
        branch = given.get(row.command_seq) or others.setdefault(phase, Branch(_TITLES[phase], row.process.seq))
        branch.rows.append(row)
    return sorted([*given.values(), *others.values()], key=lambda branch: branch.seq)


def as_tree(rows: Iterable[ProcessRow]) -> Iterator[tuple[int, ProcessRow]]:
    """Yields each process with its depth, after its parent. A process whose parent is not in `rows` is a root."""
    children: dict[int, list[ProcessRow]] = defaultdict(list)
    seen: set[int] = set()
    for row in rows:
        children[row.process.parent if row.process.parent in seen else 0].append(row)
        seen.add(row.process.number)
    pending = [(0, row) for row in reversed(children.pop(0, []))]
    while pending:
        depth, row = pending.pop()
        yield depth, row
        pending += ((depth + 1, child) for child in reversed(children.pop(row.process.number, [])))
