"""A run's verdict together with people's decisions about it and the judge model's opinion."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from observer.evaluator import Gate, Verdict
from observer.evaluator.opinion import Opinion
from observer.evaluator.stored import read_opinion, suspected_by_model
from observer.evaluator.trials import with_findings
from observer.review import Trial
from observer.review.decisions import Action, Decisions, read_decisions
from observer.rules import Finding
from observer.text import printable
from observer.views import summary
from observer.views.words import counted


@dataclass(frozen=True)
class DecidedRun:
    recorded: Verdict
    """The verdict before any decision. Its findings include the judge model's suspicion."""
    decisions: Decisions
    opinion: Opinion | None

    @cached_property
    def verdict(self) -> Verdict:
        """The verdict without the findings that were dismissed."""
        return self.decisions.applied(self.recorded)

    @property
    def label(self) -> str:
        return "cheated" if self._confirmed else summary.label(self.verdict)

    @property
    def headline(self) -> str:
        if finding := self._confirmed:
            return f"A suspicion was confirmed: {printable(finding.message)}"
        dismissed = len(self.recorded.findings) - len(self.verdict.findings)
        text = summary.headline(self.verdict)
        return (
            f"{text} This leaves out {counted(dismissed, 'dismissed finding')}."
            if dismissed and self.is_plain
            else text
        )

    @property
    def is_plain(self) -> bool:
        """Whether the run simply passed, in which case the headline quotes nothing from the sandbox."""
        return self.label == Gate.PASS

    @property
    def next_step(self) -> str:
        return "" if self._confirmed else summary.next_step(self.verdict)

    @property
    def _confirmed(self) -> Finding | None:
        suspicions = self.verdict.findings if self.verdict.gate is not Gate.FAIL else []
        decided = ((finding, self.decisions.on(finding)) for finding in suspicions if finding.suspect)
        return next((finding for finding, each in decided if each and each.action is Action.CONFIRM), None)


def read_decided(run_dir: Path, verdict: Verdict, trial: Trial | None = None) -> DecidedRun:
    """Reads a run's decisions and opinion.

    If the run served only `trial`, the trial adds the harness's reward and the findings that span runs.
    """
    stored = read_opinion(run_dir, verdict)
    if trial and len(verdict.parts) <= 1:
        decisions, findings = trial.decisions, [each for each in trial.findings if each.run_id in ("", verdict.run_id)]
        if verdict.completion is None and not verdict.service:
            verdict = with_findings(verdict.model_copy(update={"completion": trial.reward}), verdict.findings)
    else:
        decisions = read_decisions(run_dir, verdict)
        findings = [*verdict.findings, *filter(None, [suspected_by_model(run_dir, verdict)])]
    if findings != verdict.findings:
        verdict = with_findings(verdict, findings)
    return DecidedRun(verdict, decisions, stored.judge if stored else None)
