"""The page of one run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from observer.review import Trial
from observer.rules import Finding
from observer.trajectories import Pairing
from observer.views.changes import totals
from observer.views.describe import is_cache
from observer.views.gaps import unseen
from observer.views.model import RunModel
from observer.views.model.files import Fate, FileRow
from observer.views.report.decided import DecidedRun
from observer.views.report.drawing import drawing
from observer.views.report.findings import Evidence
from observer.views.report.rendering import render
from observer.views.report.work import Work
from observer.views.shell_words import shell_words

MAX_TABLE_ROWS = 1000


class Link(NamedTuple):
    text: str
    address: str


@dataclass(frozen=True)
class InReview:
    """Where a run's page stands among those of a review."""

    index: str
    """The index's address, from the page."""
    trial: Trial
    label: str
    """The trial's name in the review."""
    other_runs: Sequence[Link]
    next_trial: Link | None


def run_page(
    run_dir: Path,
    model: RunModel,
    run: DecidedRun,
    work: Work,
    inputs: Sequence[str],
    pairing: Pairing | None = None,
    review: InReview | None = None,
) -> str:
    """Renders a run's page. `inputs` are the arguments by which `observer dismiss` finds the run."""
    evidence = Evidence(run_dir, model, run)
    cases, recorded = evidence.cases(pairing), run.recorded
    coverage = recorded.coverage.model_copy(update={"gaps": list(map(evidence.placed, recorded.coverage.gaps))})
    run = replace(run, recorded=recorded.model_copy(update={"coverage": coverage}))
    cited = {seq for case in cases for seq in case.finding.evidence}

    def least_telling_last(file: FileRow) -> tuple[bool, bool, bool, bool, int, bytes]:
        by_others, is_gone = model.phase(file.stage) != "agent", file.fate is Fate.TEMPORARY
        return file.seq not in cited, is_gone, by_others, is_cache(file.path), file.path.count(b"/"), file.path

    def subject(finding: Finding) -> str:
        """The arguments that name this finding to `observer dismiss` and `observer confirm`."""
        if review and len(recorded.parts) <= 1:
            trial = review.label
        else:
            trials = [part.trial for part in recorded.parts][finding.part : finding.part + 1]
            trial = "".join(trials) or recorded.run_id
        return shell_words([*inputs, "--trial", trial, "--rule", finding.rule])

    return render(
        "run.html",
        ("tables.js", "findings.js", "tree.js", "timeline.js"),
        ("run.css", "work.css"),
        run=run,
        verdict=run.verdict,
        review=review,
        model=model,
        cases=cases,
        subject=subject,
        quoted=shell_words,
        unseen=unseen,
        work=work,
        totals=totals,
        changed=sorted(model.files.changed.values(), key=least_telling_last),
        hosts=list(model.network.hosts.values()),
        max_rows=MAX_TABLE_ROWS,
        data=drawing(model, cases),
    )
