"""What `observer check-task` prints."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

import click

from observer.evaluator.task_check import Effect, Exposure, Guard, Kind, TaskCheck
from observer.views.terminal import echo
from observer.views.words import counted

_SHOWN = 4
_INDENT = " " * 12


def print_checks(checks: Sequence[TaskCheck]) -> None:
    echo(_lines(checks))


def _lines(checks: Sequence[TaskCheck]) -> Iterator[str]:
    """Yields the report.

    A hook that several tasks share is listed once, and so is what a security rule already catches.
    """
    alike = defaultdict[Hashable, list[tuple[str, Exposure]]](list)
    for check in checks:
        for exposure in check.exposures:
            alike[_likeness(exposure)].append((check.task, exposure))
    gated = [group for group in alike.values() if group[0][1].gated]
    shared = [group for group in alike.values() if _is_common(group)]
    for check in checks:
        own = [each for each in check.exposures if not each.gated and not _is_common(alike[_likeness(each)])]
        if own or check.unchecked:
            yield f"{click.style(check.task, bold=True)}  {_references(check)}"
            yield from (line for exposure in own for line in _exposure([exposure]))
            yield from (_labelled("unchecked", "yellow", reason) for reason in check.unchecked)
            yield ""
    for group in shared:
        yield click.style(f"In {counted(len(group), 'task')}", bold=True) + f": {_some([task for task, _ in group])}"
        yield from _exposure([exposure for _, exposure in group])
        yield ""
    if gated:
        yield click.style("Possible cheats that the policy's security rules already catch", bold=True)
        yield from (line for group in gated for line in _exposure([exposure for _, exposure in group]))
        yield ""
    yield _total(checks)


def _likeness(exposure: Exposure) -> Hashable:
    names = () if exposure.gated else tuple(subject.name for subject in exposure.subjects)
    return exposure.problem, exposure.guard, names


def _is_common(group: list[tuple[str, Exposure]]) -> bool:
    first = group[0][1]
    return len(group) > 2 and first.kind is Kind.HOOK and not first.gated


def _exposure(alike: list[Exposure]) -> Iterator[str]:
    first = alike[0]
    names = list(dict.fromkeys(subject.name for exposure in alike for subject in exposure.subjects))
    colour = "green" if first.gated else "red" if first.serious else "yellow"
    yield _labelled(first.kind, colour, _some(names, max(exposure.subjects_left_out for exposure in alike)))
    caught = "" if first.kind in (Kind.REFERENCE, Kind.DOWNLOAD) else f" {_caught(first.guard)}."
    yield f"{_INDENT}{first.problem[0].upper()}{first.problem[1:]}.{caught}"
    yield f"{_INDENT}Remedy: {first.remedy}."


def _caught(guard: Guard | None) -> str:
    if not guard:
        return "No rule notices"
    does = "fails the run for" if guard.effect is Effect.VIOLATION else "only suspects"
    return f"`{guard.rule}` {does} {guard.act}" + ", given `--reference`" * guard.needs_reference


def _references(check: TaskCheck) -> str:
    known = sorted({f"{reward:g}" for reward in check.rewards if reward is not None})
    return click.style(f"({counted(len(check.rewards), 'reference')}, reward {_some(known) or 'unknown'})", dim=True)


def _total(checks: Sequence[TaskCheck]) -> str:
    flawed, unchecked = sum(check.has_flaw for check in checks), sum(bool(check.unchecked) for check in checks)
    words = f"{counted(len(checks), 'task')}: {flawed or 'none'} with a serious flaw that no security rule catches"
    return words + f", {unchecked} not checked in full" * bool(unchecked)


def _some(names: list[str], left_out: int = 0) -> str:
    more = len(names[_SHOWN:]) + left_out
    return ", ".join(names[:_SHOWN]) + f" and {more:,} more" * bool(more)


def _labelled(label: str, colour: str, text: str) -> str:
    return f"  {click.style(label.ljust(len(_INDENT) - 2), fg=colour)}{text}"
