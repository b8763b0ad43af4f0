"""Whose an event is, as `query` and the exports of events say it."""

import json

import pyarrow.parquet as pq
import pytest

from tests.support.builders import Story
from tests.support.views import invoke, saved

KEYS = ("trial", "task", "phase", "actor")


@pytest.fixture(params=["query", "jsonl", "parquet"])
def events(request, tmp_path):
    """Gives the rows of a story's events, in one of the three ways."""

    def read(told, *flags):
        run_dir = tmp_path / "run-1" if told is None else saved(tmp_path, told)
        if request.param == "parquet":
            assert invoke("export", run_dir, "-o", tmp_path / "a.parquet", *flags) == (0, "", "")
            return pq.read_table(tmp_path / "a.parquet").drop_columns(["time"]).to_pylist()
        command = {"query": ("query", run_dir, "from events", "--json"), "jsonl": ("export", run_dir, "--format=jsonl")}
        status, out, complaints = invoke(*command[request.param], *flags)
        assert (status, complaints) == (0, "")
        return list(map(json.loads, out.splitlines()))

    return read


def reads(rows, keys=KEYS):
    return {row["path"]: tuple(row[key] for key in keys) for row in rows if row["kind"] == "open"}


def reused():
    told = Story("files: {protected: [/tests]}", phase="setup", trial="compose-project")
    told.step("prepare").read("/before-the-name").exit()
    left = told.mark("agent", trial="first", meta={"task": "a"}).step("sh").spawn("watcher").read("/work")
    told.mark("verify").step("check").read("/graded").exit()
    left.read("/during-grading")
    told.mark("setup", trial="second", meta={"task": "b"}).step("prepare").read("/prepared").exit()
    left.read("/tests/left-over")
    told.mark("agent").step("cat").read("/tests/second").exit()
    return told.end()


def test_a_reused_container_changes_trial_and_a_leftover_stays_with_its_own(events):
    assert reads(events(reused())) == {
        "/before-the-name": ("first", "a", "setup", "harness"),
        "/work": ("first", "a", "agent", "agent"),
        "/graded": ("first", "a", "verify", "verifier"),
        "/during-grading": ("first", "a", "verify", "agent"),
        "/prepared": ("second", "b", "setup", "harness"),
        "/tests/left-over": ("first", "a", "setup", "agent"),
        "/tests/second": ("second", "b", "agent", "agent"),
    }


def test_the_cited_events_agree_with_the_findings(events):
    rows, verdict = events(reused()), reused().verdict()
    findings = [each for each in verdict.findings if each.rule == "protected-read"]
    assert len(findings) == 2
    for finding in findings:
        row = rows[finding.evidence[-1] - 1]
        expected = (verdict.parts[finding.part].trial, finding.phase, finding.blame, finding.command_number)
        assert (row["trial"], row["phase"], row["actor"], row["command_number"]) == expected


def test_a_filter_leaves_out_the_other_trials_of_a_container(events):
    assert list(reads(events(reused(), "--task", "b"))) == ["/prepared", "/tests/second"]


def test_the_policy_says_who_is_the_harness_and_the_verifier(events):
    told = Story("harness: {processes: [/opt/relay], verifier_commands: [grade]}", health_check=["ping"])
    for command in ("/opt/relay", "ping", "cat", "grade"):
        told.step(command).read(f"/by-{command.rpartition('/')[2]}").exit()
    rows = events(told.end())
    assert reads(rows, ("phase", "actor", "program")) == {
        "/by-relay": ("agent", "harness", "relay"),
        "/by-ping": ("agent", "environment", "ping"),
        "/by-cat": ("agent", "agent", "cat"),
        "/by-grade": ("verify", "verifier", "grade"),
    }
    starts = [row["actor"] for row in rows if row["kind"] == "step_start"]
    assert (starts[1:], rows[-1]["actor"]) == (["harness", "environment", "agent", "verifier"], None)


def test_a_task_that_is_named_late_has_its_policy_from_the_start(events):
    told = Story("tasks: {a: {harness: {processes: [/opt/relay]}}}")
    told.step("/opt/relay").read("/file").exit()
    assert reads(events(told.mark(meta={"task": "a"}).end())) == {"/file": ("run-1", "a", "agent", "harness")}


def test_another_policy_changes_the_actor_and_a_lost_one_leaves_it_open(events, tmp_path):
    told = Story()
    told.step("/opt/relay").read("/file").exit()
    (policy := tmp_path / "policy.txt").write_text("harness: {processes: [/opt/relay]}")
    assert reads(events(told.end(), "--policy", policy), ["actor"]) == {"/file": ("harness",)}
    (tmp_path / "run-1" / "policy.yaml").unlink()
    assert reads(events(None), ["phase", "actor"]) == {"/file": ("agent", None)}
