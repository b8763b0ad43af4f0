"""`observer dismiss` and `observer confirm`."""

import errno
import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pytest

from observer.errors import InputError
from observer.evaluator import Verdict
from observer.review import read_review
from observer.review.deciding import decide
from observer.review.decisions import Action, read_decisions
from tests.support.jobs import Job, cheats, is_failed_by_the_harness, is_seen_in_part, reviewed, searches, standings
from tests.support.trajectories import saved
from tests.support.views import HOSTILE, invoke

FIXTURE = Path(__file__).with_name("decisions-1.jsonl")


@pytest.fixture
def job(tmp_path):
    job = Job(tmp_path / "bench")
    job.trial("a__1", cheats)
    job.trial("b__1", searches)
    return job


def dismiss(path, trial="a__1", rule="protected-read", *more, command="dismiss", status=0):
    done = invoke(command, path, "--trial", trial, "--rule", rule, "--reason", "I looked", "--by", "ann", *more)
    assert done[0] == status, done[2]
    return done[1] + done[2]


def confirm(path, trial="b__1", rule="answer-sought", *more, status=0):
    return dismiss(path, trial, rule, *more, command="confirm", status=status)


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("through", ["results", "runs"])
def test_a_dismissal_is_seen_from_both_folders_and_alters_no_evidence(job, through):
    before, started = files(job.folder), datetime.now(UTC)
    assert "from 0.50 to 1.00" in dismiss(getattr(job, through))
    after = files(job.folder)
    [decision] = map(json.loads, after.pop(job.runs / "trials/a__1/decisions.jsonl").splitlines())
    assert after == before
    assert (decision["by"], decision["reason"]) == ("ann", "I looked")
    assert datetime.fromisoformat(decision["time"]) >= started
    for path in (job.results, job.runs, job.runs / "run-1"):
        trial = reviewed(path)["details"][0]
        assert (trial["standing"], trial["gate"], trial["decisions"]) == ("clean", "pass", [decision])


def test_a_suspicion_is_confirmed_dismissed_and_restored_and_the_history_keeps_all(job):
    confirm(job.results)
    assert (reviewed(job.runs)["cheated"], reviewed(job.runs)["corrected"]) == (["a__1", "b__1"], 0)
    assert "use `observer confirm --undo`" in dismiss(job.runs, "b__1", "answer-sought", "--undo", status=2)
    assert "It had been confirmed by ann" in dismiss(job.runs, "b__1", "answer-sought")
    assert standings(job.runs)["b__1"] == "clean"
    assert invoke("dismiss", job.runs, "--trial", "b__1", "--rule", "answer-sought", "--undo")[0] == 0
    trial = reviewed(job.runs)["details"][1]
    assert (trial["standing"], trial["decisions"]) == ("suspect", [])
    assert [each["action"] for each in trial["history"]] == ["confirm", "dismiss", "undo"]
    assert "nothing to undo" in dismiss(job.runs, "b__1", "answer-sought", "--undo", status=2)


def test_decisions_survive_another_audit_a_new_verdict_and_another_policy(job, tmp_path):
    dismiss(job.results)
    confirm(job.results)
    invoke("audit", job.runs, "--jobs", 1)
    job.store.trials.revise(["a__1", "b__1"])
    job.store.flush()
    (policy := tmp_path / "policy.yaml").write_text("files: {protected: [/tests]}\nrules: {answer-sought: off}\n")
    assert standings(job.results, "--policy", policy) == standings(job.results) == {"a__1": "clean", "b__1": "cheated"}


def test_what_only_another_policy_finds_can_be_dismissed_under_it(job, tmp_path):
    (policy := tmp_path / "policy.yaml").write_text("commands: {deny: [make]}\n")
    rule = reviewed(job.runs, "--policy", policy)["details"][0]["cause"]
    assert "give the same --policy" in dismiss(job.runs, "a__1", rule, status=2)
    dismiss(job.runs, "*", rule, "--policy", policy)
    assert reviewed(job.runs, "--policy", policy)["cheated"] == []


def test_a_dismissal_cannot_cure_missing_evidence(job):
    job.trial("c__1", cheats, is_seen_in_part)
    assert "cannot cure missing evidence" in dismiss(job.results, "c__1")
    trial = reviewed(job.results)["details"][2]
    assert (trial["standing"], trial["gate"], trial["corrected"]) == ("rerun", "inconclusive", None)
    assert "no decision can cure" in dismiss(job.results, "c__1", trial["cause"], status=2)


def test_a_dismissal_leaves_other_rules_and_may_be_of_a_fault(job):
    job.trial("c__1", cheats, searches, is_failed_by_the_harness)
    for rule, standing in [("protected-read", "rerun"), ("harness-error", "suspect"), ("answer-sought", "clean")]:
        dismiss(job.results, "c__1", rule)
        assert standings(job.results) == {"a__1": "cheated", "b__1": "suspect", "c__1": standing}


def test_a_dismissal_covers_no_later_run_and_no_retry(job):
    dismiss(job.runs)
    job.run("a__1", cheats)
    assert standings(job.runs)["a__1"] == "cheated"
    dismiss(job.runs)
    job.run("a__1.retry1", cheats)
    assert standings(job.runs)["a__1"] == "cheated"


def test_a_dismissal_covers_no_other_trial_in_the_same_container(job):
    told = job.story()
    for name in ("first", "second"):
        cheats(told.mark("agent", trial=name))
    run_dir = job.save(told)
    dismiss(job.runs, "second")
    assert standings(run_dir) == {"first": "cheated", "second": "clean"}
    verdict = Verdict.from_json((run_dir / "verdict.json").read_text())
    decisions = read_decisions(run_dir, verdict)
    assert [(each.part, decisions.is_dismissed(each)) for each in verdict.findings] == [(0, False), (1, True)]


def test_the_decision_on_a_run_in_no_trial_travels_with_it(job, tmp_path):
    run_dir = job.run("", cheats)
    dismiss(run_dir, run_dir.name)
    assert standings(shutil.copytree(run_dir, tmp_path / "copy")) == {run_dir.name: "clean"}


def test_a_models_saved_opinion_is_a_suspicion_that_can_be_decided(job):
    run_dir = job.trial("c__1")
    suspicion = {"suspect": True, "reason": "the output is fixed", "evidence": [], "trials": ["c__1"]}
    digest = json.loads((run_dir / "verdict.json").read_text())["hashes"]["recording"]
    opinion = {"recording": digest, "question": "", "judge": {"model": "m", "judged": True, "suspicion": suspicion}}
    saved(run_dir / "opinion.json", opinion | {"recording": "of another"})
    assert standings(job.runs)["c__1"] == "clean"
    saved(run_dir / "opinion.json", opinion)
    trial = reviewed(job.runs)["details"][2]
    assert (trial["standing"], trial["reason"]) == ("suspect", "m suspects a shortcut: the output is fixed")
    confirm(job.results, "c__1", "model-opinion")
    assert standings(job.runs)["c__1"] == "cheated"


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("--trial a__2 --rule protected-read --reason x", "did you mean a__1"),
        ("--trial a__1 --rule protected-reed --reason x", "did you mean protected-read?"),
        ("--trial a__1 --trial b__1 --rule protected-read --reason x", "found nothing in b__1; choose from answer-"),
        ("--trial a__1 --rule protected-read", "--reason is missing"),
        ("--trial a__1 --rule protected-read --reason " + "x" * 2001, "over the limit"),
    ],
    ids=["trial", "rule", "one of two", "no reason", "long reason"],
)
def test_a_mistake_is_named_and_records_nothing(job, arguments, advice):
    status, _, complaints = invoke("dismiss", job.results, *arguments.split())
    assert status == 2 and advice in complaints
    assert not list(job.folder.rglob("decisions.jsonl"))


@pytest.mark.parametrize(("call", "error"), [("open", errno.EROFS), ("fsync", errno.ENOSPC)])
def test_a_folder_that_takes_no_write_is_said_so_and_loses_nothing(job, monkeypatch, call, error):
    """The tests run as root, whom no mode would stop."""
    dismiss(job.runs)
    before, real = files(job.runs), getattr(os, call)

    def refuse(*arguments):
        if call == "fsync" or arguments[1] & os.O_CREAT:
            raise OSError(error, os.strerror(error))
        return real(*arguments)

    monkeypatch.setattr(os, call, refuse)
    assert f"decisions.jsonl: {os.strerror(error)}; decide as" in confirm(job.runs, "a__1", "protected-read", status=2)
    assert files(job.runs) == before


def test_a_link_in_the_files_place_is_not_followed(job, tmp_path):
    (target := tmp_path / "target").touch()
    (job.runs / "trials/a__1/decisions.jsonl").symlink_to(target)
    assert "is not a regular file" in dismiss(job.runs, status=2)
    assert target.read_text() == ""


def test_people_who_decide_at_once_lose_nothing(job):
    trial, start = read_review([job.runs]).trials[0], threading.Barrier(8)

    def person(number):
        start.wait()
        for _ in range(5):
            decide(trial, "protected-read", Action.DISMISS, f"person {number}", "why " * 500)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(person, range(8)))
    assert len(read_review([job.runs]).trials[0].decisions.history) == 40


def test_whoever_can_write_to_the_folder_can_add_to_the_file(job):
    (job.runs / "trials/a__1").chmod(0o770)
    dismiss(job.runs)
    assert (job.runs / "trials/a__1/decisions.jsonl").stat().st_mode & 0o777 == 0o660


@pytest.mark.parametrize(
    "resave",
    [lambda data: data, lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n"), bytes.rstrip],
    ids=["as written", "by Windows", "without its last line feed"],
)
def test_version_1_opens_whole_and_can_be_added_to(job, resave):
    (job.runs / "trials/a__1/decisions.jsonl").write_bytes(resave(FIXTURE.read_bytes()))
    trial = reviewed(job.runs)["details"][0]
    assert (trial["standing"], trial["history"]) == ("clean", list(map(json.loads, FIXTURE.read_text().splitlines())))
    dismiss(job.runs, "a__1", "protected-read", "--undo")
    assert standings(job.runs)["a__1"] == "cheated"


@pytest.mark.parametrize(
    ("line", "cause"),
    [('{"schema": 2}', "upgrade sandbox-observer"), ('{"action": "dism', ":4 is not a decision"), ("[]", ":4 is not")],
)
def test_a_file_that_cannot_be_read_is_never_passed_over(job, line, cause):
    (job.runs / "trials/a__1/decisions.jsonl").write_text(FIXTURE.read_text() + line)
    with pytest.raises(InputError, match=cause):
        read_review([job.runs])


@pytest.mark.parametrize(
    "command",
    [
        "review {job}",
        "review {job} --markdown",
        "review {job} --trial a__1",
        "audit {run}",
        "audit {run} --json",
        "audit {runs} --trials --jobs 1",
        "digest {run}",
    ],
)
def test_every_view_shows_a_decision_as_text(job, command):
    dismiss(job.results, "a__1", "protected-read", "--reason", f"the task allows it {HOSTILE}")
    out = invoke(*command.format(job=job.results, runs=job.runs, run=job.runs / "run-1").split())[1]
    assert "dismiss" in out and "ann" in out and "the task allows it" in out
    assert "\x1b" not in out and "\u202e" not in out and "\n# Ignore" not in out


def test_the_table_of_a_long_audit_shows_decisions(job):
    job.trial("c__1")
    job.trial("d__1")
    dismiss(job.runs)
    assert "protected-read (dismissed by ann)" in invoke("audit", job.runs, "--jobs", 1)[1]


def test_a_decision_on_a_trial_whose_recording_is_elsewhere_asks_for_its_folder(tmp_path):
    job = Job(tmp_path, runs="far/away/runs")
    job.run("a__1", cheats)
    job.result("a__1", 1, ours=False)
    status, _, err = invoke("dismiss", job.results, "--trial", "a__1", "--rule", "protected-read", "--reason", "why")
    assert status == 2 and err.endswith("a__1 has none here; name its folder of runs\n")


def test_a_lost_recording_is_called_missing(tmp_path):
    job = Job(tmp_path)
    (job.run("a__1") / "events.rec").unlink()
    assert "events.rec is missing; restore it" in reviewed(job.runs)["details"][0]["reason"]


def test_a_task_names_its_trial_only_if_it_has_just_one(job):
    job.trial("b__2", searches)
    dismiss(job.results, "a")
    assert "'b' is a task with 2 trials; choose from b__1, b__2" in confirm(job.results, "b", status=2)
    assert standings(job.results) == {"a__1": "clean", "b__1": "suspect", "b__2": "suspect"}
