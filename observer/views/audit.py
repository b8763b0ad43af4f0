"""The progress and the summary of an audit of many runs."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Column, Table
from rich.text import Text

from observer.evaluator.verdict import Gate, Judgement
from observer.review.decisions import Decisions
from observer.text import printable
from observer.views.console import table_console
from observer.views.summary import causes, gate_in_full, serious, suspicions, worst_first
from observer.views.verdict import GATE_COLOURS, title
from observer.views.words import figure

MAX_ROWS = 40
_T = TypeVar("_T")


def with_progress(items: Iterator[_T], total: int, description: str) -> Iterator[_T]:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        yield from progress.track(items, total, description=description)


def print_summary(verdicts: Sequence[Judgement], unreadable: int, decisions: Mapping[str, Decisions]) -> None:
    """Prints the worst verdicts and the totals. The keys of `decisions` are the verdicts' titles, from `title`."""
    console = table_console()
    worst = sorted(verdicts, key=worst_first)
    console.print(_verdict_table(worst[:MAX_ROWS], decisions))
    if len(worst) > MAX_ROWS:
        console.print(f"and {len(worst) - MAX_ROWS:,} more that are no worse; --json prints them all")
    if (rules := _rule_table(verdicts)).row_count:
        console.print("", rules)
    gates = Counter(verdict.gate for verdict in verdicts)
    counts = {**{gate.value: gates[gate] for gate in Gate}, "unreadable": unreadable}
    counts["suspect"] = sum(verdict.suspect for verdict in verdicts)
    counts["compromised"] = sum(verdict.compromised for verdict in verdicts)
    totals = ", ".join(f"{count:,} {label}" for label, count in counts.items() if count)
    console.print(f"\n{totals}; mean hygiene {fmean(verdict.hygiene for verdict in verdicts):.2f}")
    if decided := sum(bool(decisions.get(title(verdict), Decisions()).in_force) for verdict in verdicts):
        console.print(f"These counts ignore what was decided about {decided:,} of them; `observer review` applies it.")


def _verdict_table(verdicts: Sequence[Judgement], decisions: Mapping[str, Decisions]) -> Table:
    table = _table("gate", Column("run", overflow="fold"), "hygiene", "score", Column("why", overflow="fold"))
    for verdict in verdicts:
        table.add_row(
            Text(gate_in_full(verdict), GATE_COLOURS[verdict.gate]),
            Text(title(verdict)),
            figure(verdict.hygiene),
            figure(verdict.score),
            Text(_why(verdict, decisions.get(title(verdict), Decisions()))),
        )
    return table


def _why(verdict: Judgement, decisions: Decisions) -> str:
    remarks = {printable(each.rule): "suspect" for each in verdict.findings if each.suspect}
    remarks |= {printable(each.rule): f"{each.action.done} by {printable(each.by)}" for each in decisions.in_force}
    names = dict.fromkeys([*causes(verdict), *remarks])
    return ", ".join(f"{name} ({remarks[name]})" if name in remarks else name for name in names)


def _rule_table(verdicts: Sequence[Judgement]) -> Table:
    table = _table("rule", "severity", "blame", Column("runs", justify="right"))
    counts = Counter(
        kind
        for verdict in verdicts
        for kind in sorted({(f.rule, f.label, f.blame) for f in serious(verdict) + suspicions(verdict)})
    )
    for (rule, severity, blame), count in counts.most_common():
        table.add_row(Text(printable(rule)), severity, blame, f"{count:,}")
    return table


def _table(*columns: str | Column) -> Table:
    return Table(*columns, box=None, pad_edge=False)
