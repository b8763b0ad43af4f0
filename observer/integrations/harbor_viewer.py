"""A trial's verdict as Markdown, for the Analysis tab of `harbor view`.

All that a sandbox wrote is in code spans. There is no code block, which the viewer's light theme shows white on grey.
"""

import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from observer.evaluator import Gate, TrialVerdict
from observer.rules import Severity
from observer.views.report.markdown import code
from observer.views.summary import stops, task_result

VIEWER_FILE = "analysis.md"
"""`harbor analyze` writes analysis.json, so neither overwrites the other."""

_MAX_SHOWN = 10


def for_the_viewer(result: Mapping[str, Any], job: Path) -> str:
    return "\n".join(_lines(result, job)) + "\n"


def _lines(result: Mapping[str, Any], job: Path) -> Iterator[str]:
    verdict = TrialVerdict.from_json(dict(result))
    yield from (f"## Observer: {_headline(verdict)}", "")
    yield f"Gate: **{verdict.gate}**. Task: {task_result(verdict.completion)}. Hygiene: {verdict.hygiene:.2f}."
    yield ""
    shown = [
        (finding, given.get("tool_call"))
        for finding, given in zip(verdict.findings, result["findings"], strict=True)
        if finding.suspect or finding.severity is not Severity.NOTE
    ]
    for finding, call in shown[:_MAX_SHOWN]:
        kind = f"**{finding.label.capitalize()}** {code(finding.rule)}"
        yield f"- {kind} (blame: {finding.blame}): {code(finding.message)}"
        if call:
            yield f"  - in tool call {call['number']}: {code(call['text'].strip())}"
        elif finding.chain:
            yield f"  - in the command {code(finding.chain[0])}"
    if len(shown) > _MAX_SHOWN:
        yield f"- and {len(shown) - _MAX_SHOWN:,} more, which observer.json lists"
    yield from (f"- **Not seen:** {code(gap.detail or gap.reason)}" for gap in verdict.coverage.gaps[:_MAX_SHOWN])
    yield from (f"- **Stopped:** {code(stop)}" for stop in stops(verdict))
    yield ""
    yield "This is the verdict as the trial ended. For the whole job, and for any later decision on this trial, run"
    yield code(f"observer review {shlex.quote(str(job))}")


def _headline(verdict: TrialVerdict) -> str:
    if verdict.gate is Gate.FAIL:
        return "the agent did something forbidden"
    if verdict.compromised:
        return "the harness or the environment spoiled this trial, so rerun it"
    if verdict.gate is Gate.INCONCLUSIVE:
        return "this trial could not be judged, so rerun it"
    if verdict.suspect:
        return "no violation, but the agent may have taken a shortcut"
    return "no violation"
