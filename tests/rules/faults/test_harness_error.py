from tests.support.builders import Story

ERROR = {"harness_error": "VerifierTimeoutError", "harness_error_message": "after 5 s\x1b[2J" + "." * 5000}


def test_an_error_of_the_harness_compromises_the_trial_and_costs_the_agent_nothing():
    story = Story()
    story.step("./work").exit()
    verdict = story.mark("verify", meta=ERROR).end().mark(meta=ERROR).verdict()
    assert (verdict.gate, verdict.hygiene, verdict.compromised) == ("pass", 1, True)
    [finding] = verdict.findings
    assert (finding.rule, finding.severity, finding.blame) == ("harness-error", "warning", "harness")
    assert "VerifierTimeoutError: after 5 s\\x1b" in finding.message and len(finding.message) < 500


def test_it_excuses_no_violation_and_stays_with_its_own_trial():
    story = Story("files: {protected: [/tests]}").mark("agent", trial="one")
    story.step("cat").read("/tests/a").exit()
    story.mark(meta=ERROR).mark("agent", trial="two")
    assert [(part.gate, part.compromised) for part in story.verdict().parts] == [("fail", True), ("pass", False)]


def test_other_metadata_is_no_error():
    assert Story().mark(meta={"stopped_by": "AgentTimeoutError", "harness_error": ""}).findings() == []
