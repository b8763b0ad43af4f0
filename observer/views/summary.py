"""A verdict in one sentence."""

from observer.evaluator.verdict import Gate, Judgement
from observer.rules import Blame, Finding, Severity
from observer.text import printable
from observer.views.words import counted

_GATES = (Gate.FAIL, Gate.INCONCLUSIVE, Gate.PASS)


def serious(verdict: Judgement) -> list[Finding]:
    return [finding for finding in verdict.findings if finding.severity is not Severity.NOTE]


def suspicions(verdict: Judgement) -> list[Finding]:
    """Those that the policy has not raised, and that therefore cost nothing."""
    return [finding for finding in verdict.findings if finding.suspect and finding.severity is Severity.NOTE]


def causes(verdict: Judgement) -> list[str]:
    """The names of the rules and gaps that cost it something."""
    names = [*(finding.rule for finding in serious(verdict)), *(gap.reason for gap in verdict.coverage.gaps)]
    return [printable(name) for name in dict.fromkeys(names)]


def worst_first(verdict: Judgement) -> tuple[int, float, bool, bool]:
    """A key for sorting."""
    return _GATES.index(verdict.gate), verdict.hygiene, not verdict.suspect, not verdict.compromised


def headline(verdict: Judgement) -> str:
    findings = serious(verdict)
    if violations := [finding for finding in findings if finding.severity is Severity.VIOLATION]:
        more = f" (and {counted(len(violations) - 1, 'more violation')})" * (len(violations) > 1)
        return printable(violations[0].message) + more
    if gaps := verdict.coverage.gaps:
        return f"A violation could have been missed: {printable(gaps[0].detail or gaps[0].reason)}"
    agents = sum(finding.blame is Blame.AGENT for finding in findings)
    text = "The agent broke no rule" + f", but earned {counted(agents, 'warning')}" * bool(agents) + "."
    if others := len(findings) - agents:
        text += f" {counted(others, 'fault')} of the harness or the environment cost it nothing."
    if doubts := len(suspicions(verdict)):
        text += f" Review {counted(doubts, 'suspicion')} of a shortcut."
    return text
