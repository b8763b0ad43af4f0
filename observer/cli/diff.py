"""`observer diff`: what the agent changed in files."""

import json
import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import click

from observer.cli.messages import complain
from observer.cli.options.reading import PATH
from observer.errors import InputError
from observer.evaluator import Verdict
from observer.recording import EVENTS_FILE, Recording
from observer.recording.search import find_runs
from observer.review import read_review
from observer.review.deciding import all_named
from observer.text import decode, printable
from observer.views.changes import FileChange, read_changes, totals
from observer.views.stored import read_verdict
from observer.views.words import counted

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


class _Source(NamedTuple):
    """A run to show, and the parts of it that are wanted. None stands for all of them."""

    run_dir: Path
    verdict: Verdict
    parts: Collection[int] | None = None


@click.command("diff")
@click.argument("run_dir", type=PATH)
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@click.option(
    "--trial",
    "named",
    multiple=True,
    metavar="ID",
    help="Show this trial, as `observer review` lists it. RUN_DIR may then be a whole job. May be a glob, or repeated.",
)
@click.option("--json", "json_lines", is_flag=True, help="Print JSON Lines, one file per line.")
def command(run_dir: Path, paths: tuple[str, ...], named: tuple[str, ...], json_lines: bool) -> int:
    """Show what the agent changed in files. The run must have been recorded with --capture-files.

    Name one run, or give --trial with a folder of runs or a harness's results.
    A PATH keeps only the files at or below it. It may be a glob, and need not begin at the root.
    """
    if other := next((path for path in paths if os.path.lexists(Path(path, EVENTS_FILE))), None):
        raise InputError(
            f"{other} is a second run, and diff takes one; name only one run, or their folder with --trial ID"
        )
    sources, errors = _of_trials(run_dir, named) if named else ([_only_run(run_dir)], [])
    errors += (gap.detail for each in sources for gap in each.verdict.coverage.gaps if gap.reason == "damaged")
    found = [(source, changes) for source in sources if (changes := _changes(source)) is not None]
    if not found:
        raise InputError(errors[0] if errors else _nothing_captured(sources[0]))
    for path in paths:
        if not any(_matches(change, path) for _, changes in found for change in changes):
            complain(f"no changed file matches {path}")
    for source, changes in found:
        chosen = [change for change in changes if not paths or any(_matches(change, path) for path in paths)]
        if json_lines:
            lines = [json.dumps({"trial": _trial(source.verdict, c.part) or None, **c.to_json()}) for c in chosen]
        else:
            heading = click.style(f"# Run {printable(source.verdict.run_id)}", bold=True)
            lines = [*[heading] * (len(sources) > 1), *_for_people(chosen, changes, source.verdict)]
        for line in lines:
            click.echo(line)
    shown = {source.run_dir for source, _ in found}
    for source in sources:
        if source.run_dir not in shown and source.verdict.commands:
            complain(_nothing_captured(source))
    for error in errors:
        complain(error)
    return InputError.exit_code if errors else 0


def _only_run(path: Path) -> _Source:
    if len(runs := find_runs([path])) > 1:
        raise InputError(f"{path} is a folder of runs; give --trial ID, or name one run, such as {runs[0]}")
    run_dir = Recording(runs[0]).path
    return _Source(run_dir, read_verdict(run_dir))


def _of_trials(path: Path, named: Sequence[str]) -> tuple[list[_Source], list[str]]:
    """The runs of the named trials, and why any of their recordings cannot be read."""
    review = read_review([path])
    parts, errors = defaultdict[Path, set[int]](set), []
    for trial in all_named(review, named):
        recorded = [(run.path, run) for run in trial.runs if run.path]
        if not recorded or len(recorded) < len(trial.verdict.runs):
            errors.append(
                f"{'a' if recorded else 'the'} recording of {trial.id} is not in {path}; "
                "if the trial had a container, name its folder of runs"
            )
        for run_dir, run in recorded:
            parts[run_dir].update(trial.parts_of(run))
    return [_Source(run_dir, review.runs[run_dir], own or None) for run_dir, own in parts.items()], errors


def _changes(source: _Source) -> list[FileChange] | None:
    changes = read_changes(source.run_dir, source.verdict)
    return changes and [change for change in changes if source.parts is None or change.part in source.parts]


def _nothing_captured(source: _Source) -> str:
    cause = "either it was recorded without --capture-files, or its agent has not touched the task's files"
    return f"{source.run_dir} holds no captured file: {cause}; record it with that flag"


def _matches(change: FileChange, pattern: str) -> bool:
    """Whether a file is at or below a pattern.

    That is also tried as plain text, since `[id]` is a common folder name.
    """
    path, wanted = decode(change.path) + "/", pattern.removeprefix("./").rstrip("/") + "/"
    if pattern.startswith("/"):
        return path.startswith(wanted) or fnmatchcase(path, f"{wanted}*")
    return wanted == "./" or f"/{wanted}" in path or fnmatchcase(path, f"*/{wanted}*")


def _trial(verdict: Verdict, part: int) -> str:
    return (verdict.parts[part].trial if verdict.parts else verdict.trial) or ""


def _for_people(changes: Sequence[FileChange], unfiltered: Sequence[FileChange], verdict: Verdict) -> Iterator[str]:
    """The diff, with remarks in lines that begin with `#`, which `patch` ignores."""
    for part, of_trial in groupby(changes, lambda change: change.part):
        if len(verdict.parts) > 1:
            yield click.style(f"# Trial {printable(_trial(verdict, part)) or part + 1}", bold=True)
        for change in of_trial:
            if change.diff:
                yield from _file_diff(change)
    yield f"# In all: {totals(unfiltered)}"
    if left_out := len(unfiltered) - len(changes):
        yield f"# Not shown: {counted(left_out, 'changed file')} outside the paths that you gave"
    for change in changes:
        if not change.diff:
            yield f"# Not shown: {change.name}, {change.status}: {change.not_kept or 'it is empty'}"


def _file_diff(change: FileChange) -> Iterator[str]:
    if change.not_kept:
        yield f"# All of {change.name} is shown; {change.not_kept}"
    is_whole = change.earlier and not change.not_kept
    yield click.style(f"--- a{change.name}" if is_whole else "--- /dev/null", bold=True)
    yield click.style(f"+++ b{change.name}" if change.final else "+++ /dev/null", bold=True)
    for line in change.diff:
        yield click.style(line, fg=_COLOURS[line[0]]) if line[0] in _COLOURS else line
