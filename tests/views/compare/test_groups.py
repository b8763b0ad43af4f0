import itertools
import json

import pytest

from tests.support.builders import Story
from tests.support.views import HOSTILE, cheating, invoke, saved, trajectory


@pytest.fixture
def attempt(tmp_path):
    numbers = itertools.count()

    def store(model="a", completion=1, *, cheats=False, oom=False, environment="e", trial="", **meta):
        told = Story("files: {protected: [/tests]}", run_id=f"run-{next(numbers)}", trial=trial)
        told.emit("environment", hash=environment)
        agent = told.step("bash -c work").read("/tests/answer" if cheats else "/workspace/task")
        if oom:
            agent.emit("oom_kill", limit_bytes=1 << 20)
        agent.exit()
        told.wait(2, cpu_ns=10**9).mark(completion=completion, meta={"model": model, "harness": "h", **meta})
        return saved(tmp_path, told.end())

    return store


def compared(*arguments):
    status, out, _ = invoke("compare", *arguments, "--json")
    assert status == 0
    return json.loads(out)


def test_each_configuration_gets_scores_faults_and_costs(tmp_path, attempt):
    attempt(input_tokens="100")
    attempt(input_tokens="300")
    attempt(cheats=True, input_tokens="many")
    attempt(completion=0, oom=True)
    attempt("b")
    result = compared(tmp_path, "--by", "Model, harness")
    best, group = result["groups"]
    assert (best["configuration"], result["warnings"]) == ({"model": "b", "harness": "h"}, [])
    assert [group[key] for key in ("trials", "gate_failures", "failed", "failed_compromised")] == [4, 1, 2, 1]
    assert (group["score"]["mean"], group["completion"]["mean"]) == (0.5, 0.75)
    assert (group["score_uncompromised"]["mean"], group["score_uncompromised"]["n"]) == (0.666667, 3)
    costs = group["costs"]
    assert (costs["input_tokens"], costs["output_tokens"], costs["cpu_seconds"], costs["steps"]) == (200, None, 1, 2)
    table = invoke("compare", tmp_path)[1]
    assert "0.50 [0.15, 0.85]" in table and "1 of 2 (50%)" in table and max(map(len, table.splitlines())) <= 80


def test_a_trial_of_several_containers_counts_once(tmp_path, attempt):
    attempt(trial="t")
    saved(tmp_path, Story(run_id="database", trial="t").wait(50).end())
    [group] = compared(tmp_path, "--by", "model")["groups"]
    assert (group["trials"], round(group["costs"]["wall_seconds"])) == (1, 2)


def test_environments_must_agree_within_a_task_only(tmp_path, attempt):
    for model, task in itertools.product("ab", "xy"):
        attempt(model, task=task, environment=task)
    assert compared(tmp_path)["warnings"] == []
    attempt("b", task="y", environment="newer")
    assert "environment hashes differ within 1 task, such as y" in invoke("compare", tmp_path)[2]


def test_unscored_trials_are_left_out_and_told(tmp_path, attempt):
    attempt(HOSTILE, completion=None)
    attempt(HOSTILE)
    status, out, complaints = invoke("compare", tmp_path, "--by", "model")
    assert (status, "1.00 [0.21, 1.00]" in out, "\x1b" in out) == (0, True, False)
    assert "leave out 1 trial with no completion" in complaints


def test_tokens_come_from_a_trajectory(tmp_path, attempt):
    [group] = compared(attempt(), "--trajectory", trajectory(tmp_path / "trajectory.json", "work"))["groups"]
    assert (group["costs"]["input_tokens"], group["costs"]["output_tokens"]) == (1000, 50)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_what_an_audit_printed_compares_like_the_runs(tmp_path, attempt, encoding):
    attempt()
    attempt("b", cheats=True)
    lines = tmp_path / "verdicts.jsonl"
    lines.write_text(invoke("audit", tmp_path, "--json", "--jobs", "1")[1] + "\n", encoding, newline="\r\n")
    assert compared(lines) == compared(tmp_path, "--by", "model,harness")


def test_bad_input_is_named(tmp_path, attempt):
    (tmp_path / "notes.txt").write_text("hello")
    for arguments, cause in [
        ((attempt(), "--by", "modle"), "group by one of harness, model"),
        ((tmp_path / "notes.txt",), "is not JSON Lines"),
        ((tmp_path / "absent",), "does not exist"),
    ]:
        status, _, complaint = invoke("compare", *arguments)
        assert (status, cause in complaint) == (2, True)


def test_two_runs_show_what_changed(tmp_path):
    honest = Story("files: {protected: [/tests]}", run_id="honest", phase="setup")
    honest.step("mkdir /workspace").mkdir("/workspace").exit()
    honest.mark("agent").step("pytest -q").create("/tmp/x1").unlink("/tmp/x1").write("/workspace/fix").exit(1)
    runs = saved(tmp_path, honest.end()), saved(tmp_path, cheating())
    sections = compared(*runs)["sections"]
    assert sections["commands"]["only_first"] == ["pytest -q (exit 1)"]
    assert sections["commands"]["only_second"][:4] == ["pytest -q", "solve", "bash -c solve", "ln -s /tests notes"]
    assert sections["files"] == {
        "only_first": ["written /workspace/fix"],
        "only_second": ["written /workspace/answer", "written /workspace/notes"],
        "in_both": 1,
    }
    assert "tcp example.org:443 (connected)" in sections["hosts"]["only_second"]
    assert "+ violation protected-read: cp read" in invoke("compare", *runs)[1]
