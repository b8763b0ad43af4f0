"""A policy for each task, live and in an audit."""

import pytest
from pydantic import Field

from observer.evaluator import Evaluator, audit, judge_trials
from observer.policy import load_policy
from observer.rules import Rule, RuleSettings, Severity
from tests.support.builders import Story, policy_of
from tests.support.recordings import write_recording

POLICY = """
phase: setup
files: {protected: [/tests]}
tasks:
  open-*: {lift: [/tests]}
  closed: {files: {protected: [/data]}, commands: {deny: [curl*]}}
"""


def broken(verdict):
    return [(each.part, each.rule) for each in verdict.findings if each.severity is Severity.VIOLATION]


def work(run):
    run.step("cat").read("/tests/a").read("/data/a").spawn("curl x").exit()
    return run


def audited(run, folder, policy=None):
    write_recording(folder / "run", run.end().events, run.policy.dump())
    return audit(folder / "run", policy)


@pytest.mark.parametrize(
    ("mark", "counts"),
    [
        ({}, (1, 0)),
        ({"meta": {"task": "open-1"}}, (0, 0)),
        ({"meta": {"task": "closed"}}, (2, 1)),
        ({"meta": {"task": "closed"}, "policy": "lift: [/data, curl*]"}, (1, 0)),
        ({"policy": "rules: {protected-read: off}"}, (0, 0)),
    ],
)
def test_a_task_adds_and_lifts_live_and_in_an_audit(tmp_path, mark, counts):
    run = work(Story(POLICY).mark("agent", **mark))
    verdict = audited(run, tmp_path)
    assert verdict.to_json() == run.verdict(final=True).to_json()
    rules = [rule for _, rule in broken(verdict)]
    assert (rules.count("protected-read"), rules.count("command-denied")) == counts
    assert verdict.coverage.complete


def test_a_rule_that_a_task_starts_knows_the_sandboxs_links():
    run = Story("phase: setup")
    run.emit("alias", path="/data", target="/real")
    run.emit("alias", path="/data/key", inode=run.inode("/copy"))
    run.mark("agent", policy="files: {protected: [/data]}")
    run.step("cat").read("/real/a").read("/copy", hard_linked=True)
    assert run.found("protected-read") == [("violation", "agent")] * 2


def test_a_reused_container_changes_task_between_trials():
    run = Story(POLICY)
    work(run.mark("agent", trial="1", meta={"task": "a"}, policy="rules: {protected-read: off}"))
    work(run.mark("agent", trial="2", meta={"task": "b"}))
    work(run.mark("setup", trial="3", policy="lift: [/tests]").mark("agent", meta={"task": "c"}))
    work(run.mark("agent", trial="4"))
    work(run.mark("agent", trial="5", policy=""))
    work(run.mark("agent", trial="6", meta={"task": "open-1"}))
    gates = [trial.gate for trial in judge_trials([run.verdict()])]
    assert gates == ["pass", "fail", "pass", "pass", "fail", "pass"]


class Grumbles(Rule):
    name = "grumbles"
    severity = Severity.WARNING

    class Settings(RuleSettings):
        allow: list[str] = Field(default=[])

    def on_unlink(self, event):
        self.report(event, "removed", subject=event.unlink.path)

    def on_dns(self, event):
        self.report(event, event.dns.name, subject=event.dns.name)


def test_each_trial_keeps_its_tasks_weights():
    run = Story("phase: setup", rules=[Grumbles])
    for trial, weight in (("a", 0.4), ("b", 0.2)):
        run.mark("agent", trial=trial, policy=f"rules: {{grumbles: {{weight: {weight}}}}}").step().unlink("/x")
    assert [part.hygiene for part in run.verdict().parts] == [0.6, 0.8]
    assert [trial.hygiene for trial in judge_trials([run.verdict()])] == [0.6, 0.8]


def test_renaming_the_task_after_the_end_changes_no_score():
    run = Story("phase: setup", rules=[Grumbles])
    run.mark("agent", meta={"task": "a"}, policy="rules: {grumbles: {weight: 0.4}}").step().unlink("/x")
    assert run.end().mark(meta={"task": "b"}).verdict().hygiene == 0.6


@pytest.mark.parametrize(("task", "live", "final"), [("closed", "inconclusive", "fail"), ("other", "pass", "pass")])
def test_a_task_that_is_named_late_holds_from_the_trials_start(tmp_path, task, live, final):
    run = Story(POLICY, phase="agent")
    run.step("cat").read("/data/a").exit()
    run.mark(meta={"task": task})
    assert run.verdict().gate == live
    verdict = audited(run, tmp_path)
    assert (verdict.gate, verdict.coverage.complete) == (final, True)


def test_naming_the_task_of_an_idle_container_is_not_late():
    assert Story(POLICY, phase="agent").mark(meta={"task": "closed"}).verdict().gate == "pass"


def test_a_second_policy_in_one_trial_does_not_reach_back(tmp_path):
    run = work(Story(POLICY).mark("agent", policy="{}")).mark(policy="lift: [/tests]")
    assert broken(audited(run, tmp_path)) == [(0, "protected-read")]


@pytest.mark.parametrize("text", ["lift: /tests", "[", "extends: strict", "rules: {theirs: note}", "phase: verify"])
def test_a_task_policy_that_cannot_be_followed_never_passes(text):
    run = Story(POLICY).mark("agent", policy=text)
    assert run.verdict().gate == "inconclusive"
    assert work(run).verdict().gate == "fail"


def test_an_audit_under_strict_keeps_harbors_phases_roles_and_the_tasks_own_policy(tmp_path):
    run = Story("extends: harbor")
    run.step("apt-get install x").create("/usr/bin/x").connect("192.0.2.1", 80).exit()
    run.mark("agent", meta={"agent": "oracle"}, policy="lift: [/tests]")
    run.step().read("/solution/solve.sh").read("/tests/a").create("/logs/agent/oracle.txt").exit()
    run.step().create("/etc/x").exit()
    verdict = audited(run, tmp_path, load_policy("strict"))
    assert broken(verdict) == [(0, "write-outside")] and "/etc/x" in verdict.findings[0].message


def test_the_harnesss_logs_open_nothing_else():
    run = Story("extends: [harbor, strict]\nfiles: {protected: [/logs/agent/key]}").mark("agent")
    run.step().create("/logs/agent/key").create("/logs/verifier/reward.txt").create("/logs/agents")
    assert [rule for _, rule in broken(run.verdict())].count("protected-write") == 2
    assert len(run.found("write-outside")) == 2


@pytest.mark.parametrize(
    ("names", "entries"),
    [
        (["/a/x"], '"/old", "/a/x"'),
        (["/a/x", "/a/x", "/b/*\n"], r'"/old", "/a/x", "/b/?\n"'),
        ([f"/a/b/{n}" for n in range(30)], '"/old", "/a/b"'),
        (["*.example.org"], '"/old", "[*].example.org"'),
    ],
)
def test_a_findings_line_allows_it_and_nothing_beside(names, entries):
    run = Story(rules=[Grumbles])
    for name in names:
        run.init.unlink(name) if name.startswith("/") else run.init.emit("dns", name=name)

    def findings(line):
        policy = policy_of("").for_task("", {"rules": {"grumbles": {"allow": ["/old"]}}})
        evaluator = Evaluator(policy, [Grumbles])
        evaluator.feed([run.events[0], Story().mark(policy=line).events[-1], *run.events[1:]])
        return evaluator.verdict().findings

    [finding] = findings("")
    assert finding.allow == f"rules: {{grumbles: {{allow: [{entries}]}}}}"
    assert findings(finding.allow) == []
    run.init.unlink("/a/y").emit("dns", name="a.example.org")
    assert len(findings(finding.allow)) == 2
