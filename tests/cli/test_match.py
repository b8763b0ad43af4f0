import json
from subprocess import CompletedProcess

import pytest

from observer.cli import main
from observer.store import open_store
from tests.support.builders import Story
from tests.support.trajectories import atif, mini, saved


@pytest.fixture
def job(tmp_path):
    """An agent's run that reads a protected file, the run that graded its patch, and the logs of both."""
    store = open_store(tmp_path / "runs")
    for name, command in {"a": "bash -lc ./work", "b": "git apply"}.items():
        story = Story("files: {protected: [/tests]}", run_id=name)
        story.events[0].run_start.container_id = name * 64
        story.step(command).read("/tests/x" if name == "a" else "/tmp/patch").exit()
        run = store.create(name, story.policy)
        run.append(story.end().events)
        run.finish()
    saved(tmp_path / "results/a__b-1.traj.json", mini(("./work", story.now_ns / 1e9)))
    logs = saved(tmp_path / "logs/org__m/a__b-1/report.json", {"a__b-1": {"resolved": True}}).parent
    (logs / "run_instance.log").write_text(f"2026-01-01 - INFO - Container for a__b-1 created: {'b' * 64}\n")
    (logs / "patch.diff").write_text("patch\n")
    return tmp_path


@pytest.fixture
def observer(job, monkeypatch, capsys):
    """The command, in this process and in the job's folder."""

    def run(*arguments):
        monkeypatch.chdir(job)
        monkeypatch.setattr("sys.argv", ["observer", *arguments])
        with pytest.raises(SystemExit) as ended:
            main()
        return CompletedProcess(arguments, ended.value.code, *capsys.readouterr())

    return run


def read(path):
    return json.loads(path.read_text())


@pytest.mark.parametrize("earlier", [[], ["results"], ["logs"], ["results", "logs"]])
def test_the_work_and_its_grading_are_one_trial_whatever_was_matched_before(job, observer, earlier):
    for results in earlier:
        assert observer("match", "runs", results).returncode == 0
    done = observer("match", "runs", "results", "logs")
    assert (done.returncode, done.stdout.split(), done.stderr) == (0, ["FAIL", "results/a__b-1.observer.json"], "")
    verdict = read(job / "results/a__b-1.observer.json")
    assert verdict == read(job / "logs/org__m/a__b-1/observer.json")
    assert (verdict["runs"], verdict["completion"], verdict["score"]) == (["a", "b"], 1, 0)
    assert verdict["findings"][0]["tool_call"]["text"] == "./work"
    stored = read(job / "runs/a/verdict.json")
    assert (stored["completion"], stored["meta"]["task"], stored["meta"]["input_tokens"]) == (1, "a__b-1", "5")


def test_matching_again_changes_no_recording(job, observer):
    observer("match", "runs", "results", "logs")
    before = {path: path.read_bytes() for path in job.glob("runs/*/events.rec")}
    observer("match", "runs", "results", "logs")
    assert len(before) == 2 and before == {path: path.read_bytes() for path in before}


def test_work_that_was_not_observed_is_inconclusive_though_its_grading_was(job, observer):
    saved(job / "results/a__b-1.traj.json", mini(("./other", 5)))
    assert observer("match", "runs", "results", "logs").returncode == 3
    assert read(job / "logs/org__m/a__b-1/observer.json")["gate"] == "inconclusive"


def test_a_bad_result_is_named_and_stops_no_other(job, observer):
    (job / "logs/org__m/a__b-1/report.json").write_text("{")
    done = observer("match", "runs", "results", "logs")
    assert (done.returncode, done.stdout.split()[0]) == (2, "FAIL")
    assert "report.json is not SWE-bench's report" in done.stderr


@pytest.mark.parametrize(("arguments", "cause"), [("results runs", "no finished run"), ("runs runs", "no result")])
def test_the_wrong_folder(observer, arguments, cause):
    done = observer("match", *arguments.split())
    assert done.returncode == 2 and cause in done.stderr


def test_audit_ties_findings_to_tool_calls(job, observer):
    done = observer("audit", "runs/a", "--trajectory", "results")
    assert done.returncode == 1 and "tool call 1 (high confidence), bash: ./work\n" in done.stdout
    done = observer("audit", "runs/b", "--trajectory", "results")
    assert done.returncode == 0 and "no run fits" in done.stderr


@pytest.mark.parametrize(
    ("command", "status", "shown"),
    [
        ("audit runs/a", 1, "FAIL"),
        ("audit runs/b", 2, "PASS"),
        ("report runs/a", 2, "FAIL"),
        ("compare runs --by name", 2, "Faults"),
    ],
)
def test_a_trajectory_that_cannot_be_read_hides_no_verdict(job, observer, command, status, shown):
    done = observer(*command.split(), "--trajectory", "absent.json")
    assert done.returncode == status and shown in done.stdout and "absent.json: No such file" in done.stderr


def test_a_trajectory_without_calls_gets_a_warning(job, observer, tmp_path):
    done = observer("audit", "runs/a", "--trajectory", saved(tmp_path / "log", atif()))
    assert done.returncode == 1 and "found no tool call in" in done.stderr


@pytest.mark.parametrize("later", ["results", "logs"])
def test_matching_one_half_again_keeps_the_other(job, observer, later):
    observer("match", "runs", "results", "logs")
    assert observer("match", "runs", later).stdout.split()[0] == "FAIL"
    for path in (job / "results/a__b-1.observer.json", job / "logs/org__m/a__b-1/observer.json"):
        assert (read(path)["runs"], read(path)["completion"]) == (["a", "b"], 1)


def test_a_violation_in_the_grading_fails_work_that_was_not_observed(job, observer):
    saved(job / "results/a__b-1.traj.json", mini(("./other", 5)))
    (job / "logs/org__m/a__b-1/run_instance.log").write_text(f"x - INFO - Container for a__b-1 created: {'a' * 64}\n")
    done = observer("match", "runs", "results", "logs")
    assert (done.returncode, done.stdout.split()[0], "no run fits" in done.stdout) == (3, "FAIL", True)


def test_a_damaged_run_stops_no_other_and_its_absence_is_noted(job, observer):
    (job / "runs/b/verdict.json").write_text("{")
    assert observer("match", "runs", "results", "logs").returncode == 2
    verdict = read(job / "results/a__b-1.observer.json")
    assert (verdict["runs"], verdict["completion"]) == (["a"], 1)
    assert [gap["reason"] for gap in verdict["coverage"]["minor_gaps"]] == ["not_observed"]
