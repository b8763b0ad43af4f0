import pytest

from observer.evaluator.score import score
from observer.rules import Finding
from tests.support.builders import Story


def warnings(count, rule="a", blame="agent", **fields):
    return [Finding(rule=rule, severity="warning", blame=blame, message="", **fields)] * count


@pytest.mark.parametrize(
    ("findings", "hygiene"),
    [
        (warnings(1), 0.9),
        (warnings(2), 0.85),
        (warnings(500), 0.8),
        (warnings(500, "heavy"), 0.5),
        (warnings(9, "heavy") + warnings(9, "heavier") + warnings(1), 0),
        (warnings(3, blame="harness") + warnings(1, blame="unknown"), 1),
    ],
)
def test_hygiene(findings, hygiene):
    assert score(findings, {"a": 0.1, "heavy": 0.5, "heavier": 0.5}, True, None).hygiene == hygiene


def test_the_score_waits_for_completion_and_shows_its_deductions():
    run = Story("rules: {history-mining: {severity: warning, weight: 0.25}}")
    run.step("git log --all").exit()
    assert run.end().verdict().score is None
    verdict = run.mark(completion=0.5, meta={"model": "m"}).verdict()
    assert (verdict.hygiene, verdict.score, verdict.meta) == (0.75, 0.375, {"model": "m"})
    assert verdict.to_json()["deductions"] == [{"rule": "history-mining", "findings": 1, "amount": 0.25}]


@pytest.mark.parametrize(("severity", "expected"), [("violation", 0), ("note", 1), ("off", 1)])
def test_the_policy_sets_a_rules_severity(severity, expected):
    run = Story(f"rules: {{history-mining: {severity}}}")
    run.step("git log --all").exit()
    assert run.mark(completion=1).verdict().score == expected
    assert bool(run.findings("history-mining")) == (severity != "off")


def test_a_fault_of_the_harness_compromises_the_trial_and_costs_nothing():
    result = score(warnings(1, blame="harness", compromises=True), {}, True, 1)
    assert (result.compromised, result.score) == (True, 1)
