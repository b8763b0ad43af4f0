"""A review's first screen. Ids and commands are never cut or wrapped, so that they can be copied."""

import os
import shutil
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO

import click

from observer.review import Review, Standing, Trial
from observer.review.review import LISTED
from observer.text import clip, printable
from observer.views.review.words import TITLES, decisions, entries, figure_rows, size_of, task_beside
from observer.views.shell_words import shell_words
from observer.views.terminal import echo
from observer.views.words import counted

COLOURS = {Standing.CHEATED: "red", Standing.SUSPECT: "cyan", Standing.RERUN: "yellow", Standing.CLEAN: "green"}
_DECIDING = {
    Standing.SUSPECT: ("Then confirm it, or dismiss it in the same way", "confirm"),
    Standing.CHEATED: ("If it is a false alarm", "dismiss"),
}
_MAX_CAUSES = 4
_LINES_A_LIST = 6
_MAX_DECISIONS = 3
_LINES_A_REASON = 2
_MIN_REASON_WIDTH = 44
_MAX_NAMED = 3


def print_review(
    review: Review,
    paths: Sequence[Path],
    file: TextIO | None = None,
    *,
    policy: str | None = None,
    whole: bool = False,
) -> None:
    """Prints a review. `paths` and `policy` go into the suggested commands. With `whole`, no list is cut short."""
    screen = _Screen(review, whole)
    arguments = _arguments(paths, policy)
    echo([*screen.heading(), "", *screen.figures(), *screen.lists(), *screen.next_steps(arguments)], file)


def _arguments(paths: Sequence[Path], policy: str | None) -> str:
    named = shell_words(paths) if len(paths) <= _MAX_NAMED else "PATH..."
    return named + (f" --policy {shell_words([policy])}" if policy else "")


def _some(names: Sequence[object], noun: str) -> str:
    return printable(", ".join(map(str, names))) if len(names) <= _MAX_NAMED else counted(len(names), noun)


class _Screen:
    def __init__(self, review: Review, whole: bool) -> None:
        self._review, self._whole = review, whole
        self._width = max(60, shutil.get_terminal_size((120, 24)).columns)
        self._is_cut = False

    def heading(self) -> Iterator[str]:
        review = self._review
        clean = len(review.of(Standing.CLEAN))
        yield f"{click.style(_some(review.jobs, 'job'), bold=True)}: {size_of(review.trials)}, {clean:,} clean"
        if review.folders:
            yield click.style(f"Recorded in {_some([*map(short_path, review.folders)], 'folder')}", dim=True)
        if review.policy_name:
            yield f"Judged again under the policy {printable(review.policy_name)}"

    def figures(self) -> Iterator[str]:
        for row in figure_rows(self._review):
            value = click.style(row.value.ljust(4), bold=row.is_corrected)
            yield f"  {row.name:<21}{value}" + (f"  {click.style(row.remark, dim=True)}" if row.remark else "")
        if len(models := {trial.model for trial in self._review.trials} - {""}) > 1:
            yield f"  These figures mix {len(models):,} models; `observer compare` gives each its own."

    def lists(self) -> Iterator[str]:
        for standing in LISTED:
            title, effect = TITLES[standing]
            if not (groups := self._review.groups(standing)):
                yield from ("", f"{click.style(title, bold=True)}: none")
                continue
            total = counted(len(self._review.of(standing)), "trial")
            yield from ("", f"{click.style(title, fg=COLOURS[standing], bold=True)}: {total}, {effect}")
            shown = groups if self._whole else groups[:_MAX_CAUSES]
            is_short = self._whole or sum(len(group.trials) for group in groups) <= _LINES_A_LIST
            listed = [entries(group, None if is_short else max(2, _LINES_A_LIST // len(shown))) for group in shown]
            column = max(len(self._name(*entry)) for lines, _ in listed for entry in lines)
            for group, (lines, left_out) in zip(shown, listed, strict=True):
                yield f"  {click.style(group.cause, bold=True)}" + f": {size_of(group.trials)}" * (
                    len(group.trials) > 1
                )
                for trial, others in lines:
                    yield from self._entry("    ", self._name(trial, others), column, trial.reason)
                yield from [f"    and {left_out:,} more"] * bool(left_out)
                self._is_cut |= len(lines) < len(group.trials)
            if rest := groups[len(shown) :]:
                self._is_cut = True
                causes = ", ".join(f"{group.cause} {len(group.trials):,}" for group in rest)
                yield "  " + clip(f"also {causes}", self._width - 2)
        yield from self._decisions()

    def _decisions(self) -> Iterator[str]:
        if not (made := decisions(self._review)):
            return
        shown = made if self._whole else made[:_MAX_DECISIONS]
        self._is_cut |= len(shown) < len(made)
        yield from ("", f"{click.style('Decided', bold=True)}: {counted(len(made), 'decision')}")
        column = max(len(self._name(trial)) for trial, _ in shown)
        for trial, decision in shown:
            yield from self._entry("    ", self._name(trial), column, f"{printable(decision.rule)} {decision}")
        yield from [f"    and {len(made) - len(shown):,} earlier"] * (len(shown) < len(made))

    def next_steps(self, arguments: str) -> Iterator[str]:
        """Suggests commands to run next.

        Suspect trials come first, since only a decision can make a suspicion count.
        """
        waiting = [
            trial
            for standing in (Standing.SUSPECT, Standing.CHEATED, Standing.RERUN)
            for group in self._review.groups(standing)
            for trial in group.trials
            if not trial.decisions.of_rule(trial.cause)
        ]
        steps = []
        if waiting:
            first = f"{arguments} --trial {shell_words([self._review.label(waiting[0])])}"
            steps.append(("See a trial's evidence", f"review {first}"))
            if waiting[0].standing in _DECIDING and waiting[0].folder:
                rule = f"--rule {shell_words([waiting[0].cause])}"
                purpose, verb = _DECIDING[waiting[0].standing]
                steps.append((purpose, f"{verb} {first} {rule} --reason TEXT"))
        if self._is_cut:
            steps.append(("List every trial", f"review {arguments} --all"))
        for index, (purpose, command) in enumerate(steps):
            yield from [""] * (not index)
            yield from (f"{purpose}:", f"  observer {command}")

    def _name(self, trial: Trial, others: int = 0) -> str:
        name = printable(self._review.label(trial))
        if others:
            return f"{name} and {others:,} more"
        return f"{name} ({clip(printable(task), 40)})" if (task := task_beside(trial)) else name

    def _entry(self, indent: str, name: str, column: int, reason: str) -> Iterator[str]:
        """The reason goes beside the name if there is room, and else below it."""
        is_beside = self._width - len(indent) - column - 2 >= _MIN_REASON_WIDTH
        margin = indent + " " * (column + 2 if is_beside else 2)
        lines = textwrap.wrap(
            clip(reason, 2000),
            self._width - len(margin),
            max_lines=None if self._whole else _LINES_A_REASON,
            placeholder=" …",
            break_on_hyphens=False,
        )
        yield f"{indent}{name.ljust(column)}  {lines.pop(0)}" if is_beside and lines else indent + name
        yield from (margin + line for line in lines)


def short_path(folder: Path) -> Path:
    whole = Path(os.path.abspath(folder))
    return whole.relative_to(Path.cwd()) if whole.is_relative_to(Path.cwd()) else whole
