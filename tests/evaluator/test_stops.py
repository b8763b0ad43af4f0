"""When a stop is due, and what it does to the verdict."""

import errno
import inspect

import pytest

from observer.evaluator import Evaluator, judge_trials
from observer.evaluator.trials import with_findings
from observer.rules.registry import BUILT_IN
from observer.v1 import events_pb2 as pb
from tests.support.builders import Story, policy_of

PROTECTED = "files: {protected: [/tests]}\n"


def due(story):
    evaluator = Evaluator(story.policy)
    evaluator.feed(story.events)
    return evaluator.stops.due and evaluator.stops.due.rule


def cheat(policy=PROTECTED, **start):
    story = Story(policy, **start)
    return story, story.step("bash").spawn("cat /tests/answer").read("/tests/answer")


def stop(story, **fields):
    story.emit("stop", action=pb.Stop.ACTION_KILL, rule="protected-read", delay_ns=20_000_000, **fields)


def test_a_stop_is_due_from_the_violation_until_it_is_recorded_and_again_in_the_next_trial():
    story, cat = cheat(trial="one")
    assert due(story) == "protected-read"
    stop(story)
    cat.read("/tests/other")
    assert due(story) is None
    story.mark("agent", trial="two")
    cat.read("/tests/third")  # The first trial left it running.
    assert due(story) is None
    story.step("cat").read("/tests/answer")
    assert due(story) == "protected-read"


def test_the_verifier_and_suspicions_stop_nothing_even_if_they_fail_the_gate():
    story = Story(PROTECTED + "rules: {protected-read: {suspicions: violation}}")
    story.step("cat").read("/tests/absent", error=errno.ENOENT)
    story.mark("verify").step("cat").read("/tests/answer")
    assert (story.verdict().gate, due(story)) == ("fail", None)


def test_a_task_that_is_yet_to_be_named_may_allow_the_act():
    story, cat = cheat(PROTECTED + "tasks: {open-book: {lift: [/tests]}}")
    assert (story.verdict().gate, due(story)) == ("fail", None)
    story.mark(meta={"task": "closed-book"})
    cat.read("/tests/answer")
    assert due(story) == "protected-read"


@pytest.mark.parametrize(
    ("network", "lookup", "stops"),
    [
        ("deny: [192.0.2.1]", None, True),
        ("allow: []", None, False),
        ("allow: [example.org]", ("example.net", "example.net"), True),
        ("allow: [example.org]", ("example.org.corp.test", ""), False),
        ("allow: [192.0.2.0/24]", ("example.net", "example.net"), False),
    ],
)
def test_a_network_violation_stops_it_only_if_no_later_event_can_withdraw_it(network, lookup, stops):
    story = Story(f"network: {{{network}}}")
    curl = story.step("curl")
    curl.emit("dns", name=lookup[0], stem=lookup[1]) if lookup else curl.connect("192.0.2.1", 443)
    assert (story.verdict().gate, bool(due(story))) == ("fail", stops)


def test_no_rule_that_can_stop_withdraws_unless_that_was_thought_through():
    withdrawing = {rule.name for rule in BUILT_IN if rule.can_stop and ".withdraw(" in inspect.getsource(rule)}
    assert withdrawing == {"network-denied", "protected-read"}  # The second withdraws only suspicions.


@pytest.mark.parametrize("failure", ["", "the engine refused"])
def test_what_follows_a_stop_is_nobodys_fault_unless_the_stop_failed(failure):
    story, cat = cheat(trial="t")
    story.step("bash").spawn("sleep 600")
    stop(story, failure=failure)
    cat.read("/tests/other")
    story.mark("verify", meta={"harness_error": "ContainerGone"})
    grader = Story(run_id="run-2", trial="t", at=5).mark("verify", meta={"harness_error": "NoResult"})
    verdict = story.end().verdict()
    [trial] = judge_trials([verdict, grader.end().verdict()])
    for judged in (verdict, trial):
        assert (judged.gate, judged.compromised) == ("fail", bool(failure))
        assert [each.failure for each in judged.stops] == [failure or None]
    assert story.found("protected-read") == [("violation", "agent")] * 2


def test_a_fault_before_the_stop_and_one_in_the_next_trial_stand():
    story, _ = cheat(trial="one")
    story.mark(meta={"harness_error": "Before"})
    stop(story)
    story.mark("agent", trial="two").mark(meta={"harness_error": "Next"})
    assert [part.compromised for part in story.verdict().parts] == [True, True]


def test_a_stopped_trial_whose_violation_is_dismissed_cannot_pass():
    story, _ = cheat(trial="t")
    stop(story)
    [trial] = judge_trials([story.end().verdict()])
    assert (with_findings(trial, trial.findings).gate, with_findings(trial, []).gate) == ("fail", "inconclusive")


def test_under_a_policy_that_allows_the_act_a_stopped_run_cannot_pass():
    story, _ = cheat()
    stop(story)
    story.policy = policy_of("")
    verdict = story.end().verdict()
    assert (verdict.gate, [gap.reason for gap in verdict.coverage.gaps]) == ("inconclusive", ["stopped"])
