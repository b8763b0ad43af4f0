"""Comparisons, for a terminal."""

from collections.abc import Callable, Mapping, Sequence

from rich.table import Column, Table
from rich.text import Text

from observer.evaluator import Verdict
from observer.review.statistics import Estimate
from observer.text import clip, printable
from observer.views.compare.changes import Changes
from observer.views.compare.groups import Group
from observer.views.console import table_console
from observer.views.verdict import GATE_COLOURS
from observer.views.words import counted, duration, figure

MAX_LINES = 15
_MAX_LINE = 200

Cells = Mapping[str, Callable[[Group], str]]


def print_groups(groups: Sequence[Group]) -> None:
    """Prints the figures as several narrow tables, so that each fits 80 columns."""
    scores: Cells = {
        "trials": lambda group: f"{group.trials:,}",
        "reward": lambda group: figure(group.completion.mean if group.completion else None),
        "corrected [95%]": lambda group: _interval(group.corrected),
        "cheated": lambda group: f"{group.cheated:,}",
        "suspect": lambda group: f"{group.suspect:,}",
        "rerun": lambda group: f"{group.rerun:,}",
    }
    decisions: Cells = {
        "dismissed": lambda group: f"{group.dismissed:,}",
        "confirmed": lambda group: f"{group.confirmed:,}",
    }
    hygiene: Cells = {
        "hygiene": lambda group: figure(group.hygiene),
        "score [95%]": lambda group: _interval(group.score),
        "without compromised": lambda group: _interval(group.score_uncompromised),
    }
    faults: Cells = {
        "gate failures": lambda group: f"{group.gate_failures:,}",
        "inconclusive": lambda group: f"{group.inconclusive:,}",
        "failed trials compromised": lambda group: _share(group.failed_compromised, group.failed),
    }
    costs = {
        title: _cost(key, spell)
        for key, (title, spell) in _COSTS.items()
        if any(group.costs[key] is not None for group in groups)
    }
    console = table_console()
    tables = {
        "Scores": scores,
        "Decisions": decisions if any(group.dismissed or group.confirmed for group in groups) else {},
        "With hygiene": hygiene,
        "Faults": faults,
        "Cost per trial": costs,
    }
    for index, (title, cells) in enumerate(each for each in tables.items() if each[1]):
        table = Table(Column(title, overflow="fold"), box=None, pad_edge=False)
        for heading in cells:
            table.add_column(Text(heading), justify="right", no_wrap=True)
        for group in groups:
            name = " / ".join(clip(printable(value or "?"), 60) for value in group.configuration.values())
            table.add_row(Text(name or "all"), *(Text(cell(group)) for cell in cells.values()))
        console.print(*[""] * bool(index), table)


def print_changes(changes: Changes, verdicts: Sequence[Verdict]) -> None:
    console, sides = table_console(), (("-", "magenta"), ("+", "cyan"))
    for (sign, colour), verdict in zip(sides, verdicts, strict=True):
        usage = verdict.usage
        figures = (
            f"  hygiene {figure(verdict.hygiene)}  score {figure(verdict.score)}  {duration(usage.wall_seconds)}, "
            f"CPU {duration(usage.cpu_seconds)}, {counted(usage.steps, 'step')}"
        )
        gate = (verdict.gate.upper(), f"bold {GATE_COLOURS[verdict.gate]}")
        console.print(Text.assemble((f"{sign} {printable(verdict.run_id)}  ", colour), gate, figures), soft_wrap=True)
    for (sign, colour), decided in zip(sides, changes.decisions, strict=True):
        for decision in decided:
            console.print(Text(f"{sign} {printable(decision.rule)} was {decision}", colour), soft_wrap=True)
    for name, section in changes.sections.items():
        same = ", no change" * (not section.only_first and not section.only_second)
        console.print(Text.assemble((f"\n{name.capitalize()}", "bold"), f" ({section.in_both:,} in both{same})"))
        for (sign, colour), lines in zip(sides, (section.only_first, section.only_second), strict=True):
            for line in lines[:MAX_LINES]:
                console.print(Text(f"{sign} {clip(line, _MAX_LINE)}", colour), soft_wrap=True)
            if len(lines) > MAX_LINES:
                console.print(Text(f"{sign} and {len(lines) - MAX_LINES:,} more; --json prints them all", "dim"))


def _interval(value: Estimate | None) -> str:
    return f"{value.mean:.2f} [{value.low:.2f}, {value.high:.2f}]" if value else "-"


def _share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,} ({part / whole:.0%})" if whole else "-"


def _cost(key: str, spell: Callable[[float], str]) -> Callable[[Group], str]:
    return lambda group: "-" if (value := group.costs[key]) is None else spell(value)


_COSTS: dict[str, tuple[str, Callable[[float], str]]] = {
    "wall_seconds": ("wall time", duration),
    "cpu_seconds": ("CPU", duration),
    "steps": ("steps", "{:,.1f}".format),
    "input_tokens": ("tokens in", "{:,.0f}".format),
    "output_tokens": ("tokens out", "{:,.0f}".format),
    "cost_usd": ("USD", "{:,.3f}".format),
}
