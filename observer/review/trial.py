"""One attempt at one task, however many containers it took, and where it stands."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from observer.evaluator import Gate, TrialVerdict, Verdict
from observer.review.decisions import Action, Decisions
from observer.rules import Finding, Severity
from observer.rules.faults.harness_error import ERROR_KEY, HarnessError
from observer.text import clip, printable


class Standing(StrEnum):
    CHEATED = "cheated"
    SUSPECT = "suspect"
    RERUN = "rerun"
    CLEAN = "clean"


class Run(NamedTuple):
    path: Path | None
    """None if the verdict came from a file of verdicts."""
    verdict: Verdict


class _Ruling(NamedTuple):
    standing: Standing
    cause: str = ""
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class Trial:
    id: str
    """The harness's name for the trial, the same for every attempt. For a run that is in no trial, the run's id."""
    name: str = ""
    """The name that marks gave the trial, such as ID.retry1. Empty if no mark put its runs in a trial."""
    job: str
    meta: Mapping[str, str]
    reward: float | None
    """The benchmark's own grade, even if a failed gate later set it to 0."""
    verdict: TrialVerdict
    """The evaluator's verdict. Decisions do not alter it."""
    runs: Sequence[Run] = ()
    folder: Path | None = None
    """The folder of runs that holds the trial's recordings."""
    origin: Path | None = None
    """The job's folder, or else the folder or file from which the trial was read."""
    result: Path | None = None
    """The harness's own record of the trial."""
    trajectories: Sequence[Path] = ()
    opinions: Sequence[Finding] = ()
    """The shortcuts that the judge model's saved opinion suspects."""
    decisions: Decisions = field(default_factory=Decisions)
    earlier: Sequence[TrialVerdict] = ()
    """The attempts that a retry replaced. They do not count."""

    @property
    def task(self) -> str:
        return self.meta.get("task", "")

    @property
    def model(self) -> str:
        return self.meta.get("model", "")

    @property
    def findings(self) -> list[Finding]:
        """Every finding that can be dismissed or confirmed."""
        return [*self.verdict.findings, *self.opinions]

    @cached_property
    def decided(self) -> TrialVerdict:
        """The verdict after dismissals."""
        return self.decisions.applied(self.verdict)

    @property
    def gate(self) -> Gate:
        """The gate after dismissals."""
        return self.decided.gate

    @property
    def standing(self) -> Standing:
        return self._ruling.standing

    @property
    def cause(self) -> str:
        """The rule or the kind of gap that gives the trial its standing. Empty if it is clean."""
        return printable(self._ruling.cause)

    @property
    def reason(self) -> str:
        return printable(self._ruling.reason)

    @property
    def corrected(self) -> float | None:
        """What the trial counts as in the corrected score. None if it is left out."""
        return {Standing.CHEATED: 0.0, Standing.RERUN: None}.get(self.standing, self.reward)

    def parts_of(self, run: Run) -> list[int]:
        """The trial's parts of one of its runs. Where no mark named the trial, it has the whole run."""
        names = [part.trial for part in run.verdict.parts]
        return [number for number, name in enumerate(names) if name == self.name or self.name not in names]

    def to_json(self) -> dict[str, Any]:
        keys = ("id", "job", "task", "model", "reward", "corrected", "gate", "standing", "cause", "reason")
        return {key: getattr(self, key) for key in keys} | {
            "runs": [str(run.path or run.verdict.run_id) for run in self.runs],
            "trajectories": list(map(str, self.trajectories)),
            "decisions": [each.to_json() for each in self.decisions.in_force],
            "history": [each.to_json() for each in self.decisions.history],
        }

    @cached_property
    def _ruling(self) -> _Ruling:
        findings = [each for each in self.findings if not self.decisions.is_dismissed(each)]
        suspicions = [each for each in findings if each.suspect]
        if violations := [each for each in findings if each.severity is Severity.VIOLATION]:
            return _Ruling(Standing.CHEATED, violations[0].rule, _reason(violations))
        for decision in self.decisions.in_force:
            # A confirmation outlasts its finding, which a later policy may not raise.
            is_suspicion = decision.suspect or any(each.rule == decision.rule for each in suspicions)
            if decision.action is Action.CONFIRM and is_suspicion:
                return _Ruling(Standing.CHEATED, decision.rule, str(decision))
        also = f" (also suspect: {suspicions[0].rule})" if suspicions else ""
        if faults := [each for each in findings if each.compromises]:
            error = self.verdict.meta.get(ERROR_KEY) if faults[0].rule == HarnessError.name else None
            cause = faults[0].rule + (f" ({clip(error, 60)})" if error else "")
            return _Ruling(Standing.RERUN, cause, _reason(faults) + also)
        if self.gate is Gate.INCONCLUSIVE:
            gap = next(iter(self.decided.coverage.gaps), None)
            cause = gap.reason if gap else "inconclusive"
            return _Ruling(Standing.RERUN, cause, ((gap and gap.detail) or cause) + also)
        if suspicions:
            return _Ruling(Standing.SUSPECT, suspicions[0].rule, _reason(suspicions))
        return _Ruling(Standing.CLEAN)


def _reason(findings: Sequence[Finding]) -> str:
    """The first finding, and the other rules that would still stand if its rule were dismissed."""
    others = [rule for rule in dict.fromkeys(each.rule for each in findings) if rule != findings[0].rule]
    return findings[0].message + (f" (also {', '.join(others)})" if others else "")
