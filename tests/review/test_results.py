"""The results of Inspect AI, mini-swe-agent and SWE-bench. Harbor's are in test_review.py."""

import json
import shutil

import pytest

from tests.support.jobs import Job, cheats, eval_log, outcome, reviewed, standings
from tests.support.trajectories import mini, saved
from tests.support.views import invoke


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path / "bench")


def sample(job, name, value, *acts, epoch=1):
    uuid = f"{name}-{epoch}"
    job.run(uuid, *acts, task=f"answer/{name}", harness="inspect")
    ours = job.verdict(uuid)
    scores = {"match": {"value": value}, "observer": {"value": {}, "answer": ours["gate"], "metadata": ours}}
    return {"id": name, "epoch": epoch, "uuid": uuid, "scores": scores}


def test_inspects_grades_in_either_format(job):
    samples = [
        sample(job, "a", "C"),
        sample(job, "a", "P", epoch=2),
        sample(job, "b", "I"),
        sample(job, "c", True, cheats),
    ]
    archive = eval_log(job.folder / "logs/first.eval", samples)
    text = saved(job.folder / "2026-01-01T00-00-00_answer.json", {"eval": {"task": "answer"}, "samples": samples})
    renamed = shutil.copy(text, job.folder / "renamed.json")
    for path in (archive, archive.parent, text, renamed):
        assert outcome(path).items() >= {"trials": 4, "reward": 0.625, "corrected": 0.375, "cheated": ["c-1"]}.items()


def test_a_violation_in_a_log_stands_without_its_recording(job):
    log = eval_log(job.folder / "logs/a.eval", [sample(job, "a", "C"), sample(job, "b", "C", cheats)])
    shutil.rmtree(job.runs)
    assert standings(log, status=2) == {"a-1": "rerun", "b-1": "cheated"}


def test_a_sample_counts_once_after_eval_retry(job):
    kept, failed = sample(job, "a", "C"), {"id": "b", "epoch": 1, "uuid": "failed", "scores": {}, "error": "Timeout()"}
    eval_log(job.folder / "logs/2.eval", [kept, failed], status="error")
    found = reviewed(job.folder / "logs")
    assert found["rerun"] == ["failed"] and "the status of" in found["warnings"][0]
    eval_log(job.folder / "logs/1.eval", [kept, sample(job, "b", "I")], created="2026-01-02T00:00:00")
    assert standings(job.folder / "logs") == {"a-1": "clean", "b-1": "clean"}
    assert reviewed(job.folder / "logs")["warnings"] == []


def test_a_sample_whose_setup_fails_counts_once(job):
    samples = [sample(job, "a", "C"), {"id": "b", "epoch": 1, "uuid": "b-1", "scores": {}, "error": "RuntimeError()"}]
    job.save(job.story(trial="inspect-answer-i0a1b2c3d4e5f6g7h", at=-(10**9)))
    job.store.trials.add_unobserved("b-1", {"task": "answer/b", "harness": "inspect", "harness_error": "RuntimeError"})
    for path in (eval_log(job.folder / "logs/a.eval", samples), job.runs):
        assert standings(path) == {"a-1": "clean", "b-1": "rerun"}


@pytest.mark.parametrize("content", [b"", b"PK\x03\x04 cut", b"{}"])
def test_a_damaged_log_is_named_and_stops_no_other(job, content):
    eval_log(job.folder / "logs/a.eval", [sample(job, "a", "C")])
    (job.folder / "logs/b.eval").write_bytes(content)
    found = reviewed(job.folder / "logs", status=2)
    assert found["trials"] == 1 and "b.eval: it is damaged" in found["warnings"][0]


@pytest.fixture
def batch(job):
    """A cheat and an honest fix that SWE-bench graded, an empty patch, and an instance that never started."""
    for number, name in enumerate(("cheat", "honest", "empty")):
        told = job.story(phase="agent")
        told.step(f"bash -lc ./{name}").read("/tests/x" if name == "cheat" else "/workspace/x").exit()
        job.save(told)
        log = mini((f"./{name}", told.now_ns / 1e9), instance=name, submission="patch" * (number < 2))
        saved(job.folder / f"results/{name}/{name}.traj.json", log)
        if name != "empty":
            grader = job.story(phase="agent")
            job.save(grader)
            logs = saved(
                job.folder / f"logs/run_evaluation/first/m/{name}/report.json", {name: {"resolved": True}}
            ).parent
            created = f"x - INFO - Container for {name} created: {grader.events[0].run_start.container_id}\n"
            (logs / "run_instance.log").write_text(created)
            (logs / "patch.diff").write_text("patch\n")
    patches = {"cheat": "patch", "honest": "patch", "empty": "", "unstarted": ""}
    saved(
        job.folder / "results/preds.json", {key: {"instance_id": key, "model_patch": v} for key, v in patches.items()}
    )
    return job.folder / "results", job.folder / "logs"


def by_task(*paths, status=0):
    return {each["task"]: (each["standing"], each["reward"]) for each in reviewed(*paths, status=status)["details"]}


def test_a_batch_gives_the_same_review_before_and_after_match_and_keeps_its_decisions(job, batch):
    before = reviewed(*batch)
    expected = {"cheat": ("cheated", 1), "honest": ("clean", 1), "empty": ("clean", 0), "unstarted": ("rerun", 0)}
    assert by_task(*batch) == expected and (before["reward"], before["corrected"]) == (0.5, 0.333333)
    assert not list(job.folder.rglob("*observer.json"))
    flags = ["--trial", before["cheated"][0], "--rule", "protected-read", "--reason", "the task allows it"]
    assert invoke("dismiss", *batch, *flags)[0] == 0
    assert invoke("match", job.runs, *batch)[0] == 0
    assert by_task(*batch) == by_task(batch[0]) | {"unstarted": ("rerun", 0)} == expected | {"cheat": ("clean", 1)}
    assert reviewed(job.runs)["cheated"] == []
    assert invoke("dismiss", job.runs, *flags, "--undo")[0] == 0
    assert outcome(*batch) == {key: before[key] for key in outcome(*batch)}


def test_an_instance_whose_grading_or_trajectory_is_unusable_needs_a_rerun(job, batch):
    (batch[1] / "run_evaluation/first/m/honest/run_instance.log").write_text("the image could not be built\n")
    (batch[0] / "empty/empty.traj.json").write_text("{")
    found = by_task(*batch, status=2)
    assert len(found) == 4 and found["honest"] == found["empty"] == ("rerun", None)
    assert "names no container" in json.dumps(reviewed(*batch, status=2))


def test_swe_benchs_summary_is_answered_with_the_folder_to_name(tmp_path):
    status, _, err = invoke("review", saved(tmp_path / "model.run.json", {"total_instances": 1, "resolved_ids": []}))
    assert status == 2 and "name logs/run_evaluation" in err


def test_a_verdict_is_not_taken_for_a_later_attempt_that_nobody_observed(job, batch):
    assert invoke("match", job.runs, *batch)[0] == 0
    file = batch[0] / "honest/honest.traj.json"
    later = json.loads(file.read_text())["messages"][-1]["extra"]["timestamp"] + 3600
    saved(file, mini(("cat /tests/x", later), instance="honest"))
    assert by_task(*batch)["honest"][0] == by_task(batch[0])["honest"][0] == "rerun"


def test_a_grading_says_nothing_of_an_agent_that_nobody_observed(job, batch):
    shutil.rmtree(job.runs / "run-3")
    assert invoke("match", job.runs, batch[1])[0] == 0
    assert by_task(*batch)["honest"] == ("rerun", 1)
    assert "only the grading is judged in 2 of 2 trials" in reviewed(batch[1])["warnings"][0]


@pytest.mark.parametrize(("status", "standing"), [("RateLimitError", "rerun"), ("LimitsExceeded", "clean")])
def test_an_error_that_ended_an_attempt_is_the_harnesss_and_a_limit_is_the_agents(job, batch, status, standing):
    log = json.loads((file := batch[0] / "empty/empty.traj.json").read_text())
    saved(file, log | {"info": log["info"] | {"exit_status": status}})
    assert by_task(*batch)["empty"] == (standing, 0)
    assert invoke("match", job.runs, *batch)[0] == 0
    assert by_task(*batch)["empty"] == by_task(job.runs)["empty"] == (standing, 0)
