"""What one run did that another did not."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from typing import Any

from observer.review.decisions import Decision
from observer.text import printable
from observer.views.model import RunModel
from observer.views.model.files import Fate
from observer.views.words import ending, result


@dataclass(frozen=True)
class Difference:
    only_first: list[str]
    only_second: list[str]
    in_both: int


@dataclass(frozen=True)
class Changes:
    runs: list[str]
    sections: dict[str, Difference]
    warnings: list[str]
    decisions: list[list[Decision]]
    """The decisions in force on each run."""

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"decisions": [[each.to_json() for each in run] for run in self.decisions]}


def changes(first: RunModel, second: RunModel, decisions: list[list[Decision]]) -> Changes:
    warnings = [
        f"the {what} differ, which may explain a difference"
        for key, what in (("environment", "environment hashes"), ("policy", "policies"))
        if getattr(first.verdict.hashes, key) != getattr(second.verdict.hashes, key)
    ]
    warnings += (
        f"{model.verdict.run_id} did too much to keep track of, so its later work is left out"
        for model in (first, second)
        if model.files.left_out or model.network.left_out or model.processes.programs_left_out
    )
    sections = {name: _difference(lines(first), lines(second)) for name, lines in _SECTIONS.items()}
    return Changes([first.verdict.run_id, second.verdict.run_id], sections, warnings, decisions)


def _difference(first: Iterable[str], second: Iterable[str]) -> Difference:
    a, b = dict.fromkeys(first), dict.fromkeys(second)
    return Difference([line for line in a if line not in b], [line for line in b if line not in a], len(a.keys() & b))


def _findings(model: RunModel) -> Iterable[str]:
    return (printable(f"{each.severity} {each.rule}: {each.message}") for each in model.verdict.findings)


def _commands(model: RunModel) -> Iterable[str]:
    """Lists the agent's commands, then the programs from the top down, with the status of any that last failed."""
    last_runs = {command.command: command for command in model.verdict.commands}
    for text, command in last_runs.items():
        yield text + f" ({result(command)})" * model.has_failed(command)
    for program in sorted(model.processes.programs.values(), key=lambda program: program.level):
        failing = program.failures and not program.recovery_seq
        failing = failing and not model.torn_down(program.signal, program.failed_at)
        yield _phase(model, program.stage) + program.line + f" ({ending(program.code, program.signal)})" * failing


def _files(model: RunModel) -> Iterable[str]:
    """Lists the files that changed.

    Temporary files are left out because their names are random. A file that was moved into place counts as written.
    """
    for _, file in sorted(model.files.changed.items()):
        if file.is_lasting_work:
            fate = file.fate if file.fate in (Fate.DELETED, Fate.MOVED_AWAY, Fate.REFUSED) else "written"
            yield f"{_phase(model, file.stage)}{fate} {printable(file.path)}"


def _phase(model: RunModel, stage: int) -> str:
    return "" if (phase := model.phase(stage)) == "agent" else f"[{phase}] "


def _hosts(model: RunModel) -> Iterable[str]:
    return (f"{host.protocol} {host.title} ({host.outcome})" for host in model.network.hosts.values())


_SECTIONS: dict[str, Callable[[RunModel], Iterable[str]]] = {
    "findings": _findings,
    "commands": _commands,
    "files": _files,
    "hosts": _hosts,
}
