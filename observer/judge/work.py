"""The sections that show whether the work is real: the instruction, the deliverables' lineage, and the diffs."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, zip_longest
from pathlib import Path

from observer.evaluator import Verdict
from observer.evaluator.lineage_summary import DeliverableLineage, Input, TrialLineage, summarize_lineage
from observer.judge.digest import DEFAULT_BUDGET, MIN_BUDGET, digest
from observer.judge.sections import QUOTED_LENGTH, Digest, DigestEntry, fit, quoted
from observer.review.decisions import Decision
from observer.rules.model.command_table import KEPT_TEXT_BYTES
from observer.text import clip, printable
from observer.views.changes import FileChange, read_changes
from observer.views.model import RunModel

_PIECE = 700
"""About how many characters of a long text make one entry."""
_MAX_LINE = 200
_MAX_SOURCES = 5
_MAX_DIFFS = 100
_LONG_COMMANDS = "The commands that made them, at greater length"


def whole_digest(
    run_dir: Path, model: RunModel, budget: int = DEFAULT_BUDGET, decisions: Sequence[Decision] = ()
) -> Digest:
    """The work takes at most half of the budget, and the rest of the run gets what that leaves."""
    work = _work(run_dir, model.verdict, min(budget // 2, budget - MIN_BUDGET))
    return digest(model, budget - len(work.text.encode()), decisions) + work


def _work(run_dir: Path, verdict: Verdict, budget: int) -> Digest:
    trials, changes = summarize_lineage(run_dir), read_changes(run_dir, verdict)
    sections = {
        "The instruction": _in_turns(_instruction(verdict, number) for number in range(len(verdict.parts))),
        "Where the deliverables came from": _in_turns(_lineage(verdict, trial) for trial in trials),
        _LONG_COMMANDS: list(_making_commands(verdict, trials)),
        "Diffs": _diffs(verdict, trials, changes),
    }
    return fit({title: entries for title, entries in sections.items() if entries or title != _LONG_COMMANDS}, budget)


def _instruction(verdict: Verdict, part: int) -> Iterator[DigestEntry]:
    text = verdict.parts[part].meta.get("instruction", "")
    pieces = [text[start : start + _PIECE] for start in range(0, len(text), _PIECE)]
    for index, piece in enumerate(pieces):
        lines = map(printable, piece.split("\n"))
        label = f"{_trial(verdict, part)}text{_place(index, len(pieces))}"
        yield DigestEntry([], f"{label}: {_block(lines)}")


def _lineage(verdict: Verdict, trial: TrialLineage) -> Iterator[DigestEntry]:
    prefix = _trial(verdict, trial.part)
    if not trial.is_followed:
        yield DigestEntry([], f"{prefix}the work was too large to trace")
    for made in trial.deliverables:
        inputs = made.inputs[:_MAX_SOURCES]
        yield DigestEntry([made.seq, *(each.seq for each in inputs[:2])], prefix + _story(made))
    if trial.deliverables_left_out:
        yield DigestEntry([], f"{prefix}{trial.deliverables_left_out:,} more deliverables are not traced")


def _story(made: DeliverableLineage) -> str:
    role = "used by the verifier" if made.is_used_by_verifier else "left in the workspace"
    verb = "served" if made.is_service else "written"
    words = [f"{quoted(made.name, 120)}, {role}, {verb} by {quoted(made.program, 40)} in command {made.made_by.number}"]
    words.append(f"from {_some(map(_input, made.inputs), made.inputs_left_out) or 'no given file or URL'}")
    if made.intermediates:
        steps = (f"{quoted(each.name, 80)} (command {each.made_by.number})" for each in made.intermediates)
        words.append(f"through {_some(steps, made.intermediates_left_out)}")
    if made.calls_a_server:
        words.append("and perhaps from a local server")
    if not made.is_complete:
        words.append("the trace is incomplete")
    return "; ".join(words)


def _input(source: Input) -> str:
    return quoted(source.name, 80) + " (only a part was read)" * (not source.is_whole)


def _making_commands(verdict: Verdict, trials: Sequence[TrialLineage]) -> Iterator[DigestEntry]:
    """The long commands that made the deliverables. An inline script is in no diff, and other sections cut it short."""
    by_number = {command.number: command for command in verdict.commands}
    made = [each for trial in trials for each in trial.deliverables]
    numbers = [*(each.made_by.number for each in made), *(command.number for each in made for command in each.commands)]
    for number in dict.fromkeys(numbers):
        if (command := by_number.get(number)) and len(command.command) > QUOTED_LENGTH:
            yield DigestEntry([command.seq], f"command {number}: {quoted(command.command, KEPT_TEXT_BYTES)}")


def _diffs(verdict: Verdict, trials: Sequence[TrialLineage], changes: list[FileChange] | None) -> list[DigestEntry]:
    """Deliverables come first, then what they were made from. Each file's first piece comes before any second one."""
    if changes is None:
        return [DigestEntry([], "no file's contents were captured")]
    ranks: dict[tuple[int, str], int] = {}
    for trial in trials:
        ranks |= {(trial.part, each.name): 1 for made in trial.deliverables for each in made.intermediates}
        ranks |= {(trial.part, made.name): 0 for made in trial.deliverables}
    ranked = sorted(changes, key=lambda change: ranks.get((change.part, change.name), 2))
    entries = _in_turns(_diff(verdict, change) for change in ranked[:_MAX_DIFFS])
    return entries + [DigestEntry([change.seq], _file(verdict, change)) for change in ranked[_MAX_DIFFS:]]


def _diff(verdict: Verdict, change: FileChange) -> Iterator[DigestEntry]:
    title = _file(verdict, change) + f" ({change.not_kept})" * bool(change.not_kept)
    pieces: list[list[str]] = []
    length = _PIECE
    for line in change.diff:
        if length >= _PIECE:
            pieces.append([])
            length = 0
        pieces[-1].append(clip(line, _MAX_LINE))
        length += len(pieces[-1][-1]) + 2
    if not pieces:
        yield DigestEntry([change.seq], title)
    for index, piece in enumerate(pieces):
        yield DigestEntry([change.seq], f"{title}{_place(index, len(pieces))}: {_block(piece)}")


def _file(verdict: Verdict, change: FileChange) -> str:
    return f"{_trial(verdict, change.part)}{change.status} {quoted(change.path, 160)}"


def _trial(verdict: Verdict, part: int) -> str:
    """Only a reused sandbox needs to say which trial an entry is about."""
    is_named = len(verdict.parts) > 1 and part < len(verdict.parts)
    return f"trial {quoted(verdict.parts[part].trial, 60)}, " if is_named else ""


def _place(index: int, count: int) -> str:
    return f", piece {index + 1} of {count}" * (count > 1)


def _block(printable_lines: Iterable[str]) -> str:
    return json.dumps("\n".join(printable_lines), ensure_ascii=False)


def _some(items: Iterable[str], left_out: int) -> str:
    rest = iter(items)
    first = ", ".join(islice(rest, _MAX_SOURCES))
    more = left_out + sum(1 for _ in rest)
    return first + f" and {more:,} more" * bool(more)


def _in_turns(groups: Iterable[Iterable[DigestEntry]]) -> list[DigestEntry]:
    return [entry for turn in zip_longest(*groups) for entry in turn if entry]
