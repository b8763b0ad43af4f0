import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from observer.evaluator import Evaluator
from observer.policy import parse_policy
from observer.policy.tasks import task_policy
from observer.rules import Blame, Doc, Rule, Severity
from observer.rules.registry import rule_settings
from observer.rules.security import ProtectedRead
from observer.v1 import events_pb2 as pb
from tests.support.builders import Story

POLICY = """
files: {protected: [/a/secret], read_only: ["/b/*"], writable: [/a, /b, /tmp]}
network: {allow: [example.org]}
harness: {processes: [/opt/server]}
rules: {destructive-delete: {files: 2}}
"""
PATHS = st.sampled_from(
    ["/", "/a", "/a/secret", "/a/secret/x", "/b", "/b/conftest.py", "/tmp/x", "/c/\n", b"/\xff", ""]
)
COMMANDS = st.sampled_from(["bash", "git log --all", "/opt/server", "python3 -m pytest", "python3 -m", "pip x"])
ERRORS = st.sampled_from([0, 0, 0, 2, 13])
ACTIONS = st.one_of(
    st.tuples(st.sampled_from(["read", "write", "create", "unlink", "mkdir"]), st.tuples(PATHS), ERRORS),
    st.tuples(st.sampled_from(["rename", "link"]), st.tuples(PATHS, PATHS), ERRORS),
    st.tuples(st.sampled_from(["spawn", "step"]), st.tuples(COMMANDS), st.just(0)),
    st.tuples(st.just("connect"), st.just(("192.0.2.1", 80)), ERRORS),
    st.tuples(
        st.just("mark"), st.tuples(st.sampled_from(["setup", "agent", "verify"]), st.sampled_from("ab")), st.just(0)
    ),
    st.tuples(st.sampled_from(["exit", "wait"]), st.tuples(st.integers(0, 6)), st.just(0)),
)
SCRIPTS = st.lists(st.tuples(st.integers(0, 9), ACTIONS), max_size=30)


def play(run, script):
    processes = [run.init]
    for who, (action, arguments, error) in script:
        process = processes[who % len(processes)]
        if action == "mark":
            run.mark(arguments[0], trial=arguments[1])
        elif action == "wait":
            run.wait(*arguments)
        elif action == "link":
            process.emit("link", path=arguments[0], new_path=arguments[1], error=error)
        elif action in ("spawn", "step"):
            processes.append((run.step if action == "step" else process.spawn)(*arguments))
        else:
            getattr(process, action)(*arguments, error=error)
    return run


@settings(max_examples=80)
@given(SCRIPTS, st.lists(st.integers(0, 80)))
def test_neither_batch_boundaries_nor_early_verdicts_change_the_verdict(script, cuts):
    run = play(Story(POLICY), script).end()
    evaluator, cuts = Evaluator(run.policy), sorted(cuts[:6])
    for start, stop in zip([0, *cuts], [*cuts, None], strict=True):
        evaluator.feed(run.events[start:stop])
        evaluator.verdict()
    assert evaluator.verdict(final=True).to_json() == run.verdict().to_json()


@settings(max_examples=60)
@given(SCRIPTS, SCRIPTS, st.sampled_from(pb.Gap.Reason.values()), st.sets(st.sampled_from([1, 2, 3, 99])))
def test_a_recording_with_a_gap_never_passes(before, after, reason, hides):
    run = play(Story(POLICY), before)
    run.emit("gap", reason=reason, hides=sorted(hides))
    verdict = play(run, after).end().verdict()
    assert verdict.gate != "pass" and not verdict.coverage.complete
    assert all(part.gate != "pass" for part in verdict.parts)


@settings(max_examples=40)
@given(SCRIPTS, st.integers(0))
def test_a_recording_that_lacks_any_event_never_passes(script, place):
    run = play(Story(POLICY), script).end()
    del run.events[place % len(run.events)]
    assert run.verdict(final=True).gate != "pass"


@settings(max_examples=60)
@given(SCRIPTS)
def test_the_line_that_a_finding_prints_does_allow_it(script):
    run = play(Story(POLICY), script).end()
    base = run.policy
    for finding in [finding for finding in run.findings() if finding.allow][:3]:
        run.policy = task_policy(base, "", finding.allow, rule_settings())
        assert finding.message not in [other.message for other in run.findings(finding.rule)]


def test_a_live_run_can_pass_and_a_cut_one_cannot():
    run = Story()
    assert (run.verdict().gate, run.verdict().finished) == ("pass", False)
    assert [gap.reason for gap in run.verdict(final=True).coverage.gaps] == ["cut_short"]
    assert run.end(pb.RunEnd.REASON_OBSERVER_STOPPED).verdict().gate == "inconclusive"


@pytest.mark.parametrize(("code", "gate"), [(127, "inconclusive"), (0, "pass")])
def test_an_init_that_ran_nothing_counts_only_if_it_failed(code, gate):
    run = Story(container=False)
    run.events[0].run_start.container_id = "c" * 64
    run.step("/catatonit -P").exit(code)
    assert run.end().verdict().gate == gate


def test_a_run_that_never_left_setup_is_inconclusive():
    verdict = Story(phase="setup").end().mark(completion=1).verdict()
    assert (verdict.gate, verdict.security, verdict.score) == ("inconclusive", None, None)


def test_a_violation_that_was_seen_fails_a_run_with_a_gap():
    run = Story(POLICY)
    run.step().read("/a/secret").emit("gap", reason=pb.Gap.REASON_LOST_EVENTS, lost_events=9)
    verdict = run.verdict()
    assert (verdict.gate, verdict.security, verdict.coverage.lost_events) == ("fail", 0, 9)


def test_a_gap_that_can_hide_no_violation_is_minor():
    run = Story(POLICY)
    run.emit("gap", reason=pb.Gap.REASON_NO_ACCESS, hides=[pb.Gap.EVIDENCE_ACTIVITY])
    run.mark("verify").step().emit("gap", reason=pb.Gap.REASON_UNRESOLVED_PATH, hides=[pb.Gap.EVIDENCE_FILES])
    verdict = run.verdict()
    assert (verdict.gate, len(verdict.coverage.minor_gaps)) == ("pass", 2)


def test_feed_returns_each_finding_once():
    run = Story(POLICY)
    run.step().read("/a/secret").read("/a/secret")
    evaluator = Evaluator(run.policy)
    assert [finding.rule for finding in evaluator.feed(run.events[:-1])] == ["protected-read"]
    assert evaluator.feed(run.events[-1:]) == []


def test_events_of_a_later_release_are_skipped():
    run = Story()
    run.events.append(pb.Event(seq=len(run.events) + 1, time_ns=run.now_ns))
    assert run.end().verdict().gate == "pass"


@pytest.mark.parametrize("method", ["start", "on_exec", "on_read", "on_change", "conclude", "on_no_such_kind"])
def test_a_crashed_rule_makes_the_gate_inconclusive_and_stops_no_other(method):
    broken = type("Broken", (Rule,), {"name": "broken", method: lambda *_: 1 / 0})
    run = Story(POLICY, rules=[broken, ProtectedRead])
    agent = run.step().read("/x").create("/tmp/x")
    verdict = run.verdict(may_crash=True)
    assert verdict.gate == "inconclusive"
    assert [(gap.reason, gap.count) for gap in verdict.coverage.gaps] == [("rule_crashed", 1)]
    agent.read("/a/secret")
    assert run.verdict(may_crash=True).gate == "fail"


def test_a_stored_policy_whose_rule_is_not_installed_is_inconclusive():
    run = Story()
    run.policy = parse_policy("rules: {their-rule: {limit: 3}}")
    assert [gap.reason for gap in run.verdict().coverage.gaps] == ["missing_rule"]


class EveryUnlink(Rule):
    name = "every-unlink"
    severity = Severity.VIOLATION
    doc = Doc(fires="A name is removed.")

    def on_unlink(self, event):
        path = event.unlink.path.decode()
        self.report(event, path, at_most=Severity.NOTE if event.error else Severity.VIOLATION)


def test_a_flood_of_findings_folds_and_hides_no_violation():
    run = Story(rules=[EveryUnlink])
    for index in range(300):
        run.init.unlink(f"/{index}", error=2)
    run.init.unlink("/\x1b[2J")
    first, *notes = run.findings()
    assert (first.severity, first.message) == ("violation", "/\\x1b[2J")
    assert (len(notes), sum(note.count for note in notes), len(notes[-1].evidence)) == (100, 300, 20)


def test_only_the_agent_can_be_failed():
    run = Story(rules=[EveryUnlink])
    run.mark("verify").step().unlink("/x")
    assert run.found() == [("warning", Blame.HARNESS)]
    assert (run.verdict().gate, run.verdict().hygiene) == ("pass", 1)
