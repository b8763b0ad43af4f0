"""What each pane shows of a model. All is `Text`, so nothing that a sandbox wrote is read as markup."""

import heapq
from collections.abc import Callable, Hashable, Iterator
from itertools import islice

from rich.text import Text

from observer.evaluator import Gate, Verdict
from observer.rules import Finding, Severity
from observer.text import clip, printable
from observer.views.model import RunModel
from observer.views.model.processes import ProcessRow
from observer.views.model.series import Series
from observer.views.model.tree import Branch, as_tree, branches
from observer.views.summary import causes, headline, label, serious, stops
from observer.views.verdict import GATE_COLOURS, SEVERITY_COLOURS
from observer.views.words import duration, ending, result, size

MAX_ROWS = 300
_MAX_INDENT = 10
_LEAST_WHY = 18
_STOPPED = {"pause": "paused", "kill": "killed"}
_BARS = "▁▂▃▄▅▆▇█"

Rows = dict[Hashable, list[Text]]
Columns = dict[str, int]
"""Each column's title and width. The column with width 0 takes the room that is left."""
HIDDEN = -1
"""The width of a column that is left out."""

PROCESSES = {"pid": 7, "command": 0, "cpu": 7, "memory": 8, "state": 10}
DESCRIPTORS = {"open": 5, "process": 0, "by type": 20}
CONNECTIONS = {"host": 0, "outcome": 12, "traffic": 8}


def sandbox_columns(rows: Rows, width: int) -> Columns:
    """Chooses the widths. Names are whole if that leaves room for the first cause.

    The trial gets a column only if both the names and the trials fit whole.
    """
    names, trials = (max((cells[place].cell_len for cells in rows.values()), default=0) for place in (1, 2))
    columns = {"gate": 12, "sandbox": 0, "trial": 0, "phase": 6, "hygiene": 7, "why": 0}
    room = width - sum(columns.values()) - _LEAST_WHY - 2 * (len(columns) - 1) - 1
    columns["sandbox"] = max(len("sandbox"), min(names, room))
    if trials and columns["sandbox"] + max(len("trial"), trials) + 2 <= room:
        return columns | {"trial": max(len("trial"), trials)}
    return columns | {"trial": HIDDEN}


def sandbox(model: RunModel) -> list[Text]:
    verdict = _so_far(model.verdict)
    if verdict.finished or verdict.gate is not Gate.PASS:
        gate = Text(label(verdict).upper(), f"bold {_colour(verdict)}")
    elif _is_in_setup(model):
        gate = Text("in setup", "dim")
    else:
        gate = Text("compromised" if verdict.compromised else "pass so far", f"bold {_colour(verdict)}")
    stopped = [_STOPPED.get(stop.action, "stopped") if not stop.failure else "RAN ON" for stop in verdict.stops[-1:]]
    return [
        gate,
        Text(printable(verdict.name or verdict.run_id)),
        Text(printable(verdict.trial)),
        Text("ended" if verdict.finished else "".join(phase for phase, _, _ in model.phases[-1:])),
        Text(f"{verdict.hygiene:.2f}", "yellow" if verdict.hygiene < 1 else ""),
        Text(", ".join([*causes(verdict), *stopped])),
    ]


def findings(model: RunModel) -> Text:
    verdict = _so_far(model.verdict)
    lines = [_finding(model, finding) for finding in verdict.findings[:MAX_ROWS]]
    others = [
        Text.assemble(("RAN ON " if stop.failure else "stopped ", "bold red"), sentence)
        for stop, sentence in zip(verdict.stops, stops(verdict), strict=True)
    ]
    others += [Text.assemble(("not seen ", "bold yellow"), printable(gap.detail)) for gap in verdict.coverage.gaps]
    count = len(serious(verdict))
    lines[count:count] = others
    if not count and not others:
        so_far = "The agent has not begun yet." if _is_in_setup(model) else "No violation or warning so far."
        lines.insert(0, Text(headline(verdict) if verdict.finished else so_far, "green"))
    return Text("\n").join(lines)


def _so_far(verdict: Verdict) -> Verdict:
    """Drops the gap `never_left_setup` from a live run's verdict, because the run may still leave setup."""
    gaps = [gap for gap in verdict.coverage.gaps if gap.reason != "never_left_setup"]
    if verdict.finished or len(gaps) == len(verdict.coverage.gaps):
        return verdict
    gate = Gate.PASS if verdict.gate is Gate.INCONCLUSIVE and not gaps else verdict.gate
    return verdict.model_copy(update={"gate": gate, "coverage": verdict.coverage.model_copy(update={"gaps": gaps})})


def _is_in_setup(model: RunModel) -> bool:
    return not model.verdict.service and not any(part.left_setup for part in model.verdict.parts)


def _colour(verdict: Verdict) -> str:
    return "magenta" if label(verdict) == "compromised" else GATE_COLOURS[verdict.gate]


def plots(model: RunModel, width: int) -> Text:
    share = width // 3
    return Text.assemble(
        _plot("CPU", model.cpu, lambda cores: f"{cores:.0%}", share, floor=1),
        _plot("mem", model.memory, size, share),
        _plot("fds", model.descriptors, "{:,.0f}".format, share),
    )


def processes(model: RunModel, everything: bool) -> Rows:
    """The agent's commands, the newest first, each with its live processes and those that findings are about."""
    return dict(islice(_tree(model, everything), MAX_ROWS))


def _tree(model: RunModel, everything: bool) -> Iterator[tuple[Hashable, list[Text]]]:
    known, worst_last = model.processes.known, serious(model.verdict)[::-1]
    flagged = {model.culprit(finding): finding.severity for finding in worst_last}
    flagged_commands = {finding.command_number: finding.severity for finding in worst_last}
    shown: set[int] = set()
    for row in reversed(known.values()):
        if everything or row.ended is None or row.process.number in flagged or row.process.number in shown:
            shown.add(row.process.number)
            if (parent := known.get(row.process.parent)) and parent.command_seq == row.command_seq:
                shown.add(row.process.parent)
    found = branches(model, (row for row in known.values() if row.process.number in shown))
    for branch in sorted(found, key=lambda branch: (branch.command is None, -branch.seq)):
        severity = flagged_commands.get(branch.command.number) if branch.command else None
        yield ("branch", branch.seq), _branch(model, branch, severity)
        for depth, row in as_tree(branch.rows):
            yield row.process.number, _process(row, depth, flagged.get(row.process.number))


def descriptors(model: RunModel) -> Rows:
    """The processes with the most descriptors first. For an ended run, it shows the most that each process held."""
    known = model.processes.known.values()
    if model.verdict.finished:
        held = [(*row.most_held, row) for row in known]
    else:
        held = [(row.descriptors, row.holds, row.line, row) for row in known if row.ended is None]
    largest = heapq.nlargest(MAX_ROWS, held, key=lambda item: item[0])
    return {row.process.number: _texts(f"{count:,}", line, holds) for count, holds, line, row in largest if count}


def connections(model: RunModel) -> Rows:
    """The hosts that the run contacted, the newest first."""
    return {
        key: _texts(host.title, host.outcome, size(total) if (total := host.sent_bytes + host.received_bytes) else "")
        for key, host in islice(reversed(model.network.hosts.items()), MAX_ROWS)
    }


def _finding(model: RunModel, finding: Finding) -> Text:
    colour = "bright_blue" if finding.severity is Severity.NOTE else SEVERITY_COLOURS[finding.severity]
    place = [f"blame: {finding.blame}", f"at {duration(model.offset(finding.time))}"]
    place += [f"{finding.count:,} times"] * (finding.count > 1)
    if command := model.commands.by_number.get(finding.command_number or 0):
        place.append(clip(f"$ {printable(command.command)}", 60))
    else:
        place += [f"step {finding.step}"] * bool(finding.step)
        place += (clip(printable(link), 60) for link in finding.chain[-1:])
    return Text.assemble(
        (f"{finding.label} {printable(finding.rule)} ", f"bold {colour}"),
        printable(finding.message),
        ("\n  " + " · ".join(place), "dim"),
    )


def _plot(title: str, series: Series, spell: Callable[[float], str], width: int, floor: float = 0) -> Text:
    value = spell(series.last) if series.points else "-"
    room = max(1, width - len(title) - 11)
    values = [point.value for point in series.points[-room:]]
    top = max([floor, *values]) or 1
    bars = "".join(_BARS[round(each / top * (len(_BARS) - 1))] for each in values)
    return Text.assemble((f"{title} ", "bold"), ("▁" * (room - len(bars)), "dim"), (bars, "cyan"), f" {value:<9}")


def _branch(model: RunModel, branch: Branch, severity: Severity | None) -> list[Text]:
    if not (command := branch.command):
        return _texts("", branch.title, "", "", "", style="italic")
    title = Text(printable(branch.title), f"bold {SEVERITY_COLOURS[severity]}" if severity else "bold")
    state = Text(result(command).removeprefix("killed by "), "yellow" if model.has_failed(command) else "")
    return [Text(), title, Text(), Text(), state]


def _process(row: ProcessRow, depth: int, severity: Severity | None) -> list[Text]:
    alive = row.ended is None
    state = row.state if alive else ending(row.process.code, row.process.signal)
    return _texts(
        str(row.process.pid),
        "  " * min(depth, _MAX_INDENT) + f"└ {row.title}",
        duration(row.cpu_seconds),
        size(row.memory_bytes) if row.memory_bytes else "",
        state.removeprefix("killed by "),
        style=f"bold {SEVERITY_COLOURS[severity]}" if severity else "" if alive else "dim",
    )


def _texts(*cells: str, style: str = "") -> list[Text]:
    return [Text(cell, style) for cell in cells]
