"""Fills the page templates. The sandbox's text reaches a page only escaped, or as JSON that is never markup."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from itertools import starmap
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from observer import __version__
from observer.evaluator import Verdict
from observer.evaluator.verdict import CommandSummary, StepSummary
from observer.text import printable
from observer.trajectories import Pairing
from observer.views import summary, words
from observer.views.changes import totals
from observer.views.model import RunModel
from observer.views.model.files import Fate, FileRow
from observer.views.model.processes import ProcessRow
from observer.views.model.tree import Branch, as_tree, branches
from observer.views.report.findings import Case, cases
from observer.views.report.work import Work

MAX_TABLE_ROWS = 1000
_META_COLUMNS: Sequence[str] = ("task", "model", "harness", "agent")


def run_page(run_dir: Path, model: RunModel, work: Work, pairing: Pairing | None = None) -> str:
    verdict, found = model.verdict, cases(run_dir, model, pairing)
    cited = {seq for finding in verdict.findings for seq in finding.evidence}

    def least_telling_last(file: FileRow) -> tuple[bool, bool, bool, int, bytes]:
        by_others = model.phase(file.stage) != "agent"
        return file.seq not in cited, file.fate is Fate.TEMPORARY, by_others, file.path.count(b"/"), file.path

    return _render(
        "run.html",
        ("tables.js", "tree.js", "timeline.js"),
        verdict=verdict,
        model=model,
        cases=found,
        work=work,
        totals=totals,
        changed=sorted(model.files.changed.values(), key=least_telling_last),
        hosts=list(model.network.hosts.values()),
        data=_drawing(model, found),
    )


def index_page(verdicts: Sequence[Verdict], links: Mapping[str, str], unreadable: Sequence[str]) -> str:
    """`links` gives a run's own page, by run id."""
    present = {key for verdict in verdicts for key in verdict.meta}
    columns = [key for key in _META_COLUMNS if key in present] or sorted(present)
    return _render(
        "index.html",
        ("tables.js",),
        verdicts=sorted(verdicts, key=summary.worst_first),
        columns=columns[: len(_META_COLUMNS)],
        links=links,
        unreadable=unreadable,
    )


def _drawing(model: RunModel, found: Sequence[Case]) -> dict[str, Any]:
    """What the scripts draw. The tree's rows are arrays that name their texts by index, to keep the page small.

    A row that stands for a command or a phase has no pid, and its id is the negated number of its first event.
    """
    texts: dict[str, int] = {}

    def text(value: str) -> int:
        return texts.setdefault(printable(value), len(texts))

    def span(start: float, end: float | None) -> list[float]:
        return [round(start, 4), round(model.now if end is None else end, 4)]

    def process_row(depth: int, row: ProcessRow) -> list[float | None]:
        process, failed = row.process, row.failed and not model.torn_down(row.process.signal, row.ended)
        ending = [text(words.ending(process.code, process.signal)), int(failed), round(row.cpu_seconds, 3)]
        return [process.number, depth + 1, process.pid, *span(row.started, row.ended), text(row.title), *ending]

    def branch_row(branch: Branch) -> list[float | None]:
        cpu = round(sum(row.cpu_seconds for row in branch.rows), 3)
        if command := branch.command:
            times, ending = model.span(command), [text(words.result(command)), int(model.has_failed(command))]
        else:
            times, ending = (branch.rows[0].started, max(row.ended or model.now for row in branch.rows)), [text(""), 0]
        return [-branch.seq, 0, None, *span(*times), text(branch.title), *ending, cpu]

    def bar(work: CommandSummary | StepSummary, label: str, detail: str, phase: str) -> dict[str, Any]:
        kind = "failed" if model.has_failed(work) else phase
        return {"span": span(*model.span(work)), "label": printable(label), "detail": detail, "kind": kind}

    tree = []
    for branch in branches(model, model.processes.known.values()):
        tree += [branch_row(branch), *starmap(process_row, as_tree(branch.rows))]
    commands = [
        bar(command, command.command, words.result(command), "agent") | {"row": -command.seq}
        for command in model.verdict.commands
    ]
    steps = [
        bar(step, f"{step.step} {step.command}", f"{step.actor}, {words.result(step)}", step.phase)
        for step in model.commands.other_steps
    ]
    plots = {"CPU": model.cpu, "Memory": model.memory, "Descriptors": model.descriptors}
    return {
        "duration": model.now,
        "phases": [{"span": span(start, end), "label": phase, "kind": phase} for phase, start, end in model.phases],
        "steps": steps,
        "commands": commands,
        "tree": tree,
        "texts": list(texts),
        "findings": [
            {
                "time": case.time,
                "process": case.process,
                "command": case.command and -case.command.seq,
                "kind": case.finding.severity,
                "label": printable(case.finding.rule),
                "detail": printable(case.finding.message),
            }
            for case in found
        ],
        "plots": {name: [[round(t, 3), round(value, 3)] for t, value, _ in s.points] for name, s in plots.items()},
    }


def _render(template: str, scripts: Sequence[str], **values: Any) -> str:
    script, style = "\n".join(map(_asset, scripts)), _asset("report.css") + _asset("work.css")
    policy = (
        f"default-src 'none'; script-src {_source(script)}; style-src {_source(style)}; base-uri 'none'; "
        "form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    )
    page = _templates().get_template(template)
    return page.render(script=Markup(script), style=Markup(style), policy=Markup(policy), **values)


def _asset(name: str) -> str:
    return (files(__package__) / "page" / name).read_text(encoding="utf-8")


def _source(inline: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(inline.encode()).digest()).decode()}'"


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals.update(words=words, summary=summary, version=__version__, max_rows=MAX_TABLE_ROWS)
    environment.filters["date"] = lambda time: datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
    return environment


def _shown(value: object) -> object:
    """Escaping alone would let through the characters that reverse or hide text."""
    return printable(value) if isinstance(value, str | bytes) and not isinstance(value, Markup) else value
