"""The verdict on a trial of which nothing was recorded, as when its environment never started."""

import contextlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from observer.errors import InputError
from observer.evaluator.score import score
from observer.evaluator.verdict import Coverage, TrialVerdict
from observer.inputs import read_limited
from observer.recording import VERDICT_FILE
from observer.recording.search import TRIALS_FOLDER
from observer.rules import Blame, Finding, Phase, Severity
from observer.rules.faults.harness_error import ERROR_KEY, HarnessError, described
from observer.rules.model.gaps import Gap

NOT_OBSERVED = "not_observed"
NEVER_STARTED = "the agent never started in a container"

_MAX_BYTES = 1 << 20  # Such a verdict holds one mark's metadata, and no events.


def unobserved_trial(trial: str, cause: str, meta: Mapping[str, str], time: float = 0) -> TrialVerdict:
    """The verdict is inconclusive. The trial is also compromised if `meta` names an error of the harness."""
    findings = [reported_error(meta, Phase.SETUP, time)] if meta.get(ERROR_KEY) else []
    return TrialVerdict(
        **dict(score(findings, {}, complete=False, completion=None)),
        trial=trial,
        meta=dict(sorted(meta.items())),
        findings=findings,
        coverage=Coverage(complete=False, gaps=[Gap(reason=NOT_OBSERVED, detail=cause)]),
    )


def reported_error(meta: Mapping[str, str], phase: Phase, time: float = 0) -> Finding:
    """The finding for an error of the harness that is in no recording."""
    return Finding(
        rule=HarnessError.name,
        severity=Severity.WARNING,
        blame=Blame.HARNESS,
        message=described(meta),
        compromises=True,
        phase=phase,
        time=time,
    )


def is_unobserved(verdict: TrialVerdict) -> bool:
    return not verdict.runs and any(gap.reason == NOT_OBSERVED for gap in verdict.coverage.gaps)


def unobserved_trials(folders: Iterable[Path]) -> list[TrialVerdict]:
    """The verdicts on unobserved trials that are stored in these folders of runs."""
    found = {}
    for path in sorted(path for folder in folders for path in folder.glob(f"{TRIALS_FOLDER}/*/{VERDICT_FILE}")):
        with contextlib.suppress(OSError, InputError):
            if path.is_file() and is_unobserved(verdict := TrialVerdict.from_json(read_limited(path, _MAX_BYTES))):
                found[verdict.trial] = verdict
    return list(found.values())
