"""Verdicts as CSV, one run a row."""

import csv
import io
from collections import Counter
from datetime import UTC, datetime
from typing import BinaryIO

from observer.evaluator import Verdict
from observer.review import Run
from observer.review.selection import Selection
from observer.rules import Severity
from observer.text import clip, printable
from observer.views.summary import causes, headline

_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def write(selection: Selection, file: BinaryIO) -> None:
    keys = sorted({key for run in selection.runs for key in run.verdict.meta})
    rows = [
        _row(run.verdict) | {f"meta.{key}": _fact(run.verdict, key) for key in keys} | _reviewed(run, selection)
        for run in selection.runs
    ]
    if not rows:
        return
    text = io.StringIO()
    # Every text cell is quoted, so that a spreadsheet that also splits at semicolons cannot start a cell in mid-text.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(
        map(_inert, cells) for cells in (rows[0], *(row.values() for row in rows))
    )
    file.write(text.getvalue().encode())


def _fact(verdict: Verdict, key: str) -> str | None:
    """Returns a metadata value. The instruction is shortened, because it may be pages long."""
    value = verdict.meta.get(key)
    return clip(value, 200) if value and key == "instruction" else value


def _row(verdict: Verdict) -> dict[str, object]:
    counts = Counter(finding.severity for finding in verdict.findings)
    return {
        **{key: getattr(verdict, key) for key in ("run_id", "name", "image", "trial")},
        "started": datetime.fromtimestamp(verdict.started, UTC).isoformat(timespec="seconds"),
        **{key: getattr(verdict, key) for key in ("gate", "security", "completion", "hygiene", "score")},
        "compromised": int(verdict.compromised),
        **{f"{severity}s": counts[severity] for severity in reversed(Severity)},
        "causes": " ".join(causes(verdict)),
        "summary": headline(verdict),
        **verdict.usage.model_dump(),
        "environment_hash": verdict.hashes.environment,
        "policy_hash": verdict.hashes.policy,
    }


def _reviewed(run: Run, selection: Selection) -> dict[str, object]:
    """The columns that come from the review. If several trials used the container, they describe the last trial."""
    trials, decisions = list(selection.trials_of(run).values()), selection.decisions_on(run)
    return {
        **{key: getattr(trials[-1], key) if trials else None for key in ("job", "standing", "reward", "corrected")},
        "decided_gate": decisions.applied(run.verdict).gate,
        "decisions": "; ".join(f"{decision.rule} {decision}" for decision in decisions.in_force),
    }


def _inert(value: object) -> object:
    """Keeps a spreadsheet from running a cell as a formula, by putting an apostrophe before it."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return "'" + text if text.lstrip().startswith(_FORMULA_STARTS) else text
