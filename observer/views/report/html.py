"""Fills the page templates. The sandbox's text reaches a page only escaped, or as JSON that is never markup."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from observer import __version__
from observer.evaluator import Verdict
from observer.text import printable
from observer.trajectories import Pairing
from observer.views import summary, words
from observer.views.model import RunModel
from observer.views.model.files import Fate, FileRow
from observer.views.model.processes import as_tree
from observer.views.report.findings import Case, cases

MAX_TABLE_ROWS = 1000
_META_COLUMNS: Sequence[str] = ("task", "model", "harness", "agent")


def run_page(run_dir: Path, model: RunModel, pairing: Pairing | None = None) -> str:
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
    """What the scripts draw. Processes are arrays, and name their texts by index, to keep a long run's page small."""
    texts: dict[str, int] = {}

    def text(value: str) -> int:
        return texts.setdefault(value, len(texts))

    def span(start: float, end: float | None) -> list[float]:
        return [round(start, 4), round(model.now if end is None else end, 4)]

    processes = [
        [
            row.process.number,
            depth,
            row.process.pid,
            row.process.step.number,
            *span(row.started, row.ended),
            text(row.title),
            text(words.ending(row.process.code, row.process.signal)),
            int(row.failed and not model.torn_down(row.process.signal, row.ended)),
            round(row.cpu_seconds, 3),
        ]
        for depth, row in as_tree(model.processes.known.values())
    ]
    steps = []
    for step in model.verdict.steps:
        end = step.finished and model.offset(step.finished)
        failed = (step.code or step.signal) and not model.torn_down(step.signal, end)
        steps.append(
            {
                "span": span(model.offset(step.started), end),
                "label": printable(f"{step.step} {step.command}"),
                "detail": f"{step.actor}, {words.ending(step.code, step.signal)}",
                "kind": "failed" if failed else step.phase,
            }
        )
    plots = {"CPU": model.cpu, "Memory": model.memory, "Descriptors": model.descriptors}
    return {
        "duration": model.now,
        "phases": [{"span": span(start, end), "label": phase, "kind": phase} for phase, start, end in model.phases],
        "steps": steps,
        "processes": processes,
        "texts": list(texts),
        "findings": [
            {
                "time": case.time,
                "process": case.process,
                "kind": case.finding.severity,
                "label": printable(case.finding.rule),
                "detail": printable(case.finding.message),
            }
            for case in found
        ],
        "plots": {name: [[round(t, 3), round(value, 3)] for t, value, _ in s.points] for name, s in plots.items()},
    }


def _render(template: str, scripts: Sequence[str], **values: Any) -> str:
    script, style = "\n".join(map(_asset, scripts)), _asset("report.css")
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
