"""A verdict in one sentence."""

from observer.evaluator.verdict import Gate, Judgement, Verdict
from observer.rules import Blame, Finding, Severity
from observer.text import printable
from observer.views.gaps import remedy, unseen
from observer.views.words import counted, stopping

_GATES = (Gate.FAIL, Gate.INCONCLUSIVE, Gate.PASS)
_TASK_CLAUSES = {
    "solved": ", and the task was graded as solved.",
    "partly solved": ", but solved the task only in part.",
    "not solved": ", but did not solve the task.",
    "not graded": ". No reward was recorded, so the task may or may not be solved.",
}


def serious(verdict: Judgement) -> list[Finding]:
    return [finding for finding in verdict.findings if finding.severity is not Severity.NOTE]


def suspicions(verdict: Judgement) -> list[Finding]:
    """The suspicions that are still notes. They cost nothing unless the policy raises their severity."""
    return [finding for finding in verdict.findings if finding.suspect and finding.severity is Severity.NOTE]


def causes(verdict: Judgement) -> list[str]:
    """The names of the rules and gaps that decided the gate or lowered the score."""
    names = [*(finding.rule for finding in serious(verdict)), *(gap.reason for gap in verdict.coverage.gaps)]
    return [printable(name) for name in dict.fromkeys(names)]


def stops(verdict: Judgement) -> list[str]:
    """A sentence for each time that `--on-violation` acted."""
    return [stopping(stop.action, stop.rule, stop.delay_seconds, stop.failure) for stop in verdict.stops]


def worst_first(verdict: Judgement) -> tuple[int, float, bool, bool]:
    """A key for sorting."""
    return _GATES.index(verdict.gate), verdict.hygiene, not verdict.suspect, not verdict.compromised


def label(verdict: Judgement) -> str:
    """The gate, or "compromised" for a pass that cannot be trusted."""
    return "compromised" if verdict.gate is Gate.PASS and verdict.compromised else verdict.gate.value


def gate_in_full(verdict: Judgement) -> str:
    """The gate for a table, with a caveat on a pass that cannot be trusted."""
    return verdict.gate.value + " (compromised)" * (label(verdict) == "compromised")


def task_result(completion: float | None) -> str:
    """Says whether the task was solved. Views show this beside the gate, because a pass does not mean solved."""
    if completion is None:
        return "not graded"
    return "solved" if completion >= 1 else "partly solved" if completion > 0 else "not solved"


def headline(verdict: Judgement) -> str:
    findings = serious(verdict)
    if violations := [finding for finding in findings if finding.severity is Severity.VIOLATION]:
        return _first_of(violations, "more violation")
    if gaps := verdict.coverage.gaps:
        return f"A violation could have been missed: {unseen(gaps[0], verdict)}"
    if faults := [finding for finding in verdict.findings if finding.compromises]:
        culprit = "the environment" if faults[0].blame is Blame.ENVIRONMENT else "the harness"
        return f"A fault of {culprit} could have changed the result: {_first_of(faults, 'more fault')}"
    text = "The agent broke no rule" + _TASK_CLAUSES[task_result(verdict.completion)]
    if isinstance(verdict, Verdict) and verdict.service:
        text = "No agent ran in this container."
    if agents := sum(finding.blame is Blame.AGENT for finding in findings):
        text += f" The agent earned {counted(agents, 'warning')}."
    if others := len(findings) - agents:
        text += f" {counted(others, 'fault')} of the harness or the environment did not affect the result."
    if doubts := len(suspicions(verdict)):
        text += f" Review {counted(doubts, 'suspicion')} of a shortcut."
    return text


def next_step(verdict: Judgement) -> str:
    """What to do about a result that cannot be trusted. It is empty for any other result."""
    if verdict.gate is Gate.INCONCLUSIVE and verdict.coverage.gaps:
        return remedy(verdict.coverage.gaps[0])
    if verdict.gate is Gate.PASS and verdict.compromised:
        return "mend the fault and rerun; until then, leave this result out of the score"
    return ""


def _first_of(findings: list[Finding], more: str) -> str:
    return printable(findings[0].message) + f" (and {counted(len(findings) - 1, more)})" * (len(findings) > 1)
