"""`observer diff`: what the agent changed in files."""

import json
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import groupby
from pathlib import Path

import click

from observer.cli.messages import complain
from observer.cli.options.reading import PATH
from observer.errors import InputError
from observer.evaluator import Verdict
from observer.recording import Recording
from observer.recording.search import find_runs
from observer.text import decode, printable
from observer.views.changes import FileChange, read_changes, totals
from observer.views.stored import read_verdict

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@click.command("diff")
@click.argument("run_dir", type=PATH)
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@click.option("--json", "json_lines", is_flag=True, help="Print JSON Lines, one file per line.")
def command(run_dir: Path, paths: tuple[str, ...], json_lines: bool) -> int:
    """Show what the agent changed in files. The run must have been recorded with --capture-files.

    A PATH keeps only the files at or below it. It may be a glob, and need not begin at the root.
    """
    runs = find_runs([run_dir])
    run_dir = Recording(runs[0] if len(runs) == 1 else run_dir).path
    verdict = read_verdict(run_dir)
    damage = [gap.detail for gap in verdict.coverage.gaps if gap.reason == "damaged"]
    if (changes := read_changes(run_dir, verdict)) is None:
        cause = "either it was recorded without --capture-files, or its agent has not touched the task's files"
        raise InputError(
            damage[0] if damage else f"{run_dir} holds no captured file: {cause}; record it with that flag"
        )
    for path in paths:
        if not any(_matches(change, path) for change in changes):
            complain(f"no changed file matches {path}")
    chosen = [change for change in changes if not paths or any(_matches(change, path) for path in paths)]
    if json_lines:
        for change in chosen:
            click.echo(json.dumps({"trial": _trial(verdict, change.part) or None, **change.to_json()}))
    else:
        for line in _for_people(chosen, verdict):
            click.echo(line)
    for detail in damage:
        complain(detail)
    return InputError.exit_code if damage else 0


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


def _for_people(changes: Sequence[FileChange], verdict: Verdict) -> Iterator[str]:
    """The diff, with remarks in lines that begin with `#`, which `patch` ignores."""
    for part, of_trial in groupby(changes, lambda change: change.part):
        if len(verdict.parts) > 1:
            yield click.style(f"# Trial {printable(_trial(verdict, part)) or part + 1}", bold=True)
        for change in of_trial:
            if change.diff:
                yield from _file_diff(change)
    yield f"# In all: {totals(changes)}"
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
