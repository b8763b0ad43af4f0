"""How suspicions and exemptions reach the verdict."""

import io

import pytest

from observer.evaluator import Verdict
from observer.rules import Rule, Severity
from observer.rules.exemptions import Exemption
from observer.views.report.decided import read_decided
from observer.views.report.markdown import run_summary
from observer.views.verdict import print_verdict
from tests.support.builders import Story


class Doubtful(Rule):
    name = "credential-read"
    severity = Severity.VIOLATION

    def on_read(self, event, path):
        if path == b"/swept":
            self.report(event, "swept", exemption=Exemption.SWEEP)
        elif path == b"/sample":
            self.exempt(event, Exemption.SAMPLE_KEY)
        elif path == b"/misuse":
            self.exempt(event, Exemption.SWEEP)
        else:
            self.report(event, path.decode(), suspect=path == b"/doubt", at_most=Severity.NOTE)


def judged(*paths, policy="", phase=None):
    run = Story(policy, rules=[Doubtful], phase=phase)
    reader = run.step()
    for path in paths:
        reader.read(path)
    return run.verdict(may_crash=True)


@pytest.mark.parametrize(
    ("settings", "severity", "gate", "hygiene"),
    [
        ("{}", "note", "pass", 1),
        ("{severity: violation}", "note", "pass", 1),
        ("{suspicions: warning}", "warning", "pass", 0.9),
        ("{severity: note, suspicions: violation}", "violation", "fail", 1),
    ],
)
def test_a_suspicion_costs_nothing_unless_the_policy_raises_it(settings, severity, gate, hygiene):
    verdict = judged("/swept", policy=f"rules: {{credential-read: {settings}}}")
    [finding] = verdict.findings
    assert (finding.severity, finding.suspect, finding.exemption) == (severity, True, "sweep")
    assert (verdict.gate, verdict.hygiene, verdict.suspect, verdict.parts[0].suspect) == (gate, hygiene, True, True)


def test_only_the_agent_is_suspected():
    assert not judged("/swept", phase="setup").suspect


def test_a_flood_of_notes_hides_no_suspicion():
    verdict = judged(*(f"/{index}" for index in range(200)), "/doubt")
    assert (verdict.suspect, verdict.findings[0].message) == (True, "/doubt")


def test_the_verdict_lists_the_exemptions_that_applied():
    verdict = Verdict.from_json(judged(*["/sample"] * 7).to_json())
    [applied] = verdict.exemptions
    assert (applied.name, applied.rule, applied.count, len(applied.evidence)) == ("sample-key", Doubtful.name, 7, 5)
    assert (verdict.findings, verdict.suspect) == ([], False)


def test_an_exemption_that_an_agent_can_claim_is_never_applied_silently():
    assert [gap.reason for gap in judged("/misuse").coverage.gaps] == ["rule_crashed"]


def test_the_views_show_both(tmp_path):
    verdict, text = judged("/swept", "/sample"), io.StringIO()
    print_verdict(verdict, text)
    assert "suspicion  credential-read: swept" in text.getvalue()
    assert "exemptions sample-key, sweep" in text.getvalue()
    assert "**suspicion**" in run_summary(read_decided(tmp_path, verdict))
