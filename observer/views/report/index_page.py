"""The review of a job as a page: its scores, the three lists, and every trial."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from observer.evaluator.stored import read_opinion
from observer.evaluator.verdict import Judgement
from observer.review import Review, Standing, Trial
from observer.review.review import LISTED
from observer.rules import Finding, Severity
from observer.text import clip, printable
from observer.views import summary, words
from observer.views.gaps import remedy, unseen
from observer.views.report.findings import anchor
from observer.views.report.rendering import render
from observer.views.review.words import TITLES, decisions, figure_rows, size_of, task_beside
from observer.views.shell_words import shell_words

_MAX_REASONS = 6


@dataclass(frozen=True)
class Links:
    """The addresses of the runs' pages, by the runs' folders."""

    pages: Mapping[Path, str]

    def to_trial(self, trial: Trial) -> str:
        """Links to the finding that gives the trial its standing, or else to the run in which the agent worked."""
        if finding := next((each for each in trial.findings if each.rule == trial.cause.partition(" ")[0]), None):
            return self.to_finding(trial, finding)
        return self._main_page(trial)

    def to_finding(self, trial: Trial, finding: Finding) -> str:
        run = next((run for run in trial.runs if run.verdict.run_id == finding.run_id), None)
        page = self.pages.get(run.path, "") if run and run.path else self._main_page(trial)
        # In a container that several trials used, the rule's first findings may be another trial's.
        parts = [each.part for each in run.verdict.findings if each.rule == finding.rule] if run else []
        place = parts.index(finding.part) + 1 if finding.part in parts else 1
        return page and f"{page}#{quote(printable(anchor(finding.rule, place)))}"

    def _main_page(self, trial: Trial) -> str:
        runs = sorted(trial.runs, key=lambda run: (not run.verdict.coverage.gaps, -len(run.verdict.commands)))
        return next((self.pages[run.path] for run in runs if run.path and run.path in self.pages), "")


def worst_first(trial: Trial) -> tuple[int, bool, float]:
    return list(Standing).index(trial.standing), not trial.decisions.in_force, trial.decided.hygiene


def index_page(review: Review, links: Links, inputs: Sequence[str], errors: Sequence[str]) -> str:
    """Renders the index. `inputs` are the arguments by which `observer dismiss` finds the trials."""
    texts: dict[str, int] = {}
    rows = [_row(review, trial, links) for trial in sorted(review.trials, key=worst_first)]
    columns = list(rows[0]) if rows else []

    def packed(value: Any) -> Any:
        """Replaces a text with its index in `texts`, since trials share many.

        Numbers become strings, to stay distinct.
        """
        if isinstance(value, str):
            return texts.setdefault(printable(value), len(texts))
        return [packed(each) for each in value] if isinstance(value, list) else None if value is None else str(value)

    data = {"columns": columns, "rows": [packed(list(row.values())) for row in rows], "inputs": shell_words(inputs)}
    return render(
        "index.html",
        ("index.js",),
        ("index.css",),
        review=review,
        figures=list(figure_rows(review)),
        titles=TITLES,
        size_of=size_of,
        clean=Standing.CLEAN,
        lists={standing: review.groups(standing) for standing in LISTED},
        decided=decisions(review),
        links=links,
        errors=errors,
        without_page=sum(path not in links.pages for path in review.runs),
        blame=_blame,
        by_reason=_by_reason,
        advice=_advice,
        view=lambda **filters: "#" + urlencode({key: printable(value) for key, value in filters.items()}),
        data=data | {"texts": list(texts)},
    )


def _row(review: Review, trial: Trial, links: Links) -> dict[str, Any]:
    verdict = trial.decided
    charged = {each.rule for each in verdict.findings if _charge(trial, each)}
    notes = [each.rule for each in verdict.findings if each.rule not in charged]
    return {
        "name": review.label(trial),
        "quoted": shell_words([review.label(trial)]),
        "page": links.to_trial(trial),
        "job": trial.job,
        "task": clip(trial.task, 200),
        "beside": clip(task_beside(trial), 200),
        "model": clip(trial.model, 200),
        "standing": trial.standing.value,
        "cause": trial.cause,
        "gate": verdict.gate.value,
        "label": summary.label(verdict),
        "reward": trial.reward,
        "result": summary.task_result(trial.reward),
        "corrected": trial.corrected,
        "hygiene": verdict.hygiene,
        "seconds": round(max((run.verdict.usage.wall_seconds for run in trial.runs), default=0), 2),
        "found": [list(each) for each in dict.fromkeys((each.rule, _charge(trial, each)) for each in trial.findings)],
        "decided": "yes" * bool(trial.decisions.in_force),
        "reasons": _reasons(trial, links),
        "remarks": _remarks(trial),
        "notes": f"notes: {', '.join(dict.fromkeys(notes))}" if notes else "",
        "recorded": int(trial.folder is not None),
    }


def _charge(trial: Trial, finding: Finding) -> str:
    """Who is to blame for a finding. The result is empty for a mere note, and for a finding that was dismissed."""
    is_harmless = finding.label == Severity.NOTE and not finding.compromises
    return "" if is_harmless or trial.decisions.is_dismissed(finding) else finding.blame.value


def _reasons(trial: Trial, links: Links) -> list[list[str]]:
    """Lists the first finding of each rule, then the gaps.

    Each item is a kind, a name, a text, a link and a quoted rule.
    """
    by_rule: dict[str, list[Finding]] = {}
    for finding in sorted(trial.findings, key=trial.decisions.is_dismissed):
        if _charge(trial, finding) or trial.decisions.on(finding):
            by_rule.setdefault(finding.rule, []).append(finding)
    reasons = []
    for rule, (first, *others) in by_rule.items():
        kind = "dismissed" if trial.decisions.is_dismissed(first) else first.label
        text = first.message + f" (and {len(others):,} more)" * bool(others)
        reasons.append([kind, rule, text, links.to_finding(trial, first), shell_words([rule])])
    gaps = trial.verdict.coverage.gaps[:_MAX_REASONS]
    return reasons + [["inconclusive", "not seen", unseen(gap, _timed(trial)), "", ""] for gap in gaps]


def _timed(trial: Trial) -> Judgement:
    """The verdict from which a gap's time is shown. With a single run, the time counts from that run's start."""
    return trial.runs[0].verdict if len(trial.runs) == 1 else trial.verdict


def _remarks(trial: Trial) -> list[str]:
    remarks = [f"{decision.rule} was {decision}" for decision in trial.decisions.in_force]
    if advice := _advice(trial):
        remarks.append(f"Next step: {advice}")
    for run in trial.runs:
        if run.path and (stored := read_opinion(run.path, run.verdict)):
            opinion = stored.judge
            parts = [f"rates the work {words.figure(opinion.mean)}"] * (opinion.mean is not None)
            if opinion.suspicion and not opinion.suspicion.suspect:
                parts.append(f"sees no shortcut: {clip(opinion.suspicion.reason, 300)}")
            remarks += [f"{opinion.model} {' and '.join(parts)}"] * bool(parts)
    return remarks


def _advice(trial: Trial) -> str:
    """The next step for a trial that a gap sends to a rerun. A finding needs none, as its message gives the advice."""
    gaps = trial.verdict.coverage.gaps
    return remedy(gaps[0]) if gaps and trial.standing is Standing.RERUN and not trial.decided.compromised else ""


def _by_reason(trials: Sequence[Trial]) -> dict[str, list[Trial]]:
    alike: dict[str, list[Trial]] = {}
    for trial in trials:
        alike.setdefault(_reason(trial), []).append(trial)
    return alike


def _reason(trial: Trial) -> str:
    gap = next((gap for gap in trial.verdict.coverage.gaps if gap.reason == trial.cause and gap.detail), None)
    return trial.reason.replace(printable(gap.detail), unseen(gap, _timed(trial)), 1) if gap else trial.reason


def _blame(trials: Sequence[Trial]) -> str:
    """Who is to blame for what gives these trials their standing."""
    blamed = (each.blame for trial in trials for each in trial.findings if each.rule == trial.cause.partition(" ")[0])
    return ", ".join(dict.fromkeys(blamed))
