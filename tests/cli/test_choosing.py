"""`audit`, `report`, `compare`, `export` and `query` read the same inputs, and agree with `review`."""

import csv
import json
import shutil

import pytest

from tests.support.builders import Story
from tests.support.jobs import Job
from tests.support.views import invoke, saved

PROTECTS = "files: {protected: [/tests]}"


def record(runs, trial, task, path="/workspace/task", **start):
    told = Story(PROTECTS, run_id=f"run-{trial}", **start).mark(trial=trial, meta={"task": task, "model": "m"})
    told.step("cat").read(path).exit()
    return saved(runs, told.mark("verify", completion=1).end())


def harbor_trial(job, trial, task, reward, run_dir=None):
    (folder := job / trial).mkdir(parents=True)
    result = {"trial_name": trial, "task_name": task, "finished_at": "2027-01-15T08:00:00Z"}
    result["verifier_result"] = None if reward is None else {"rewards": {"reward": reward}}
    (folder / "result.json").write_text(json.dumps(result))
    (folder / "config.json").write_text(json.dumps({"trial_name": trial}))
    if run_dir:
        (folder / "observer.json").write_text(json.dumps({"trial": trial, "gate": "pass", "runs": [run_dir.name]}))


@pytest.fixture
def runs(tmp_path):
    """Holds the Harbor jobs `monday`, in which one trial never started, and `tuesday`."""
    runs, monday = tmp_path / "observer-runs", tmp_path / "jobs" / "monday"
    harbor_trial(monday, "honest", "sort", 1, record(runs, "honest", "sort"))
    harbor_trial(monday, "cheat", "primes", 1, record(runs, "cheat", "primes", "/tests/answer"))
    harbor_trial(monday, "unseen", "primes", None)
    harbor_trial(monday.with_name("tuesday"), "later", "sort", 1, record(runs, "later", "sort", "/data/key"))
    return runs


@pytest.fixture
def jobs(runs):
    return runs.with_name("jobs")


def lines(*arguments):
    return list(map(json.loads, invoke(*arguments)[1].splitlines()))


def table(*arguments):
    return {row["trial"]: row for row in csv.DictReader(invoke("export", *arguments, "--format=csv")[1].splitlines())}


def compared(*arguments):
    return lines("compare", *arguments, "--json")[0]["groups"]


def reported(*given):
    """The index quotes each trial's name in its data, and the page of a single run names that run."""
    page = invoke("report", *given, "--html", "-")[1]
    return {name for name in ("honest", "cheat", "later") if f'"{name}"' in page or f"run-{name}" in page}


SHOWN = {
    "audit": lambda *given: {line["trial"] for line in lines("audit", *given, "--json", "-j1")},
    "report": reported,
    "compare": lambda *given: {group["configuration"]["trial"] for group in compared(*given, "--by=trial")},
    "csv": lambda *given: set(table(*given)),
    "jsonl": lambda *given: {line["trial"] for line in lines("export", *given, "--format=jsonl")},
    "query": lambda *given: {line["trial"] for line in lines("query", *given, "select trial from events", "--json")},
}


@pytest.mark.parametrize("shown", SHOWN.values(), ids=SHOWN)
def test_every_command_takes_a_job_a_policy_and_the_filters(jobs, runs, shown):
    (policy := jobs.with_name("policy.yaml")).write_text("files: {protected: [/data]}")
    assert shown(jobs / "monday") - {"unseen"} == {"honest", "cheat"}
    assert shown(jobs, "--job", "tues*") == {"later"}
    assert shown(runs, "--task", "sort") == {"honest", "later"}
    assert shown(runs, "--trial", "cheat", "--trial", "l*") == {"cheat", "later"}
    assert shown(jobs, "--trial", "*e*", "--job", "tuesday") == {"later"}
    assert shown(runs, "--gate", "fail") == shown(jobs, "--rule", "protected-read") == {"cheat"}
    assert shown(runs, "--gate", "fail", "--policy", policy) == {"later"}
    assert shown(runs, "--gate", "inconclusive") == set()


@pytest.mark.parametrize("command", [["audit", "-j1"], ["report"], ["compare"], ["export", "--format=csv"]])
def test_a_slip_in_a_filter_or_a_path_is_no_clean_job(runs, command):
    status, out, complaint = invoke(*command, runs, "--task", "srot")
    assert (status, out) == (2, "") and "did you mean sort?" in complaint
    status, out, complaint = invoke(*command, runs, "--trial", "chaet")
    assert (status, out) == (2, "") and "did you mean cheat?" in complaint
    status, out, complaint = invoke(*command, runs / "run-honest", runs / "absent")
    assert status == 2 and out and "does not exist" in complaint
    assert invoke(*command, runs, "--gate", "inconclusive")[::2] == (
        0,
        "observer: warning: no trial fits the filters\n",
    )


def test_an_audit_of_a_job_does_not_pass_over_a_trial_that_was_never_seen(jobs):
    shutil.rmtree(jobs / "monday" / "cheat")
    status, _, complaint = invoke("audit", jobs / "monday", "-j1")
    assert status == 3 and "no recording of 1 trial" in complaint
    gates = {line["trial"]: line["gate"] for line in lines("audit", jobs / "monday", "--trials", "--json", "-j1")}
    assert gates == {"honest": "pass", "unseen": "inconclusive"}


def test_named_runs_are_shown_whether_or_not_they_count_for_a_trial(runs):
    record(runs, "honest.retry1", "sort")
    service = saved(runs, Story(run_id="database", labels={"observer.role": "service"}).end())
    standings = {row["run_id"]: row["standing"] for row in table(runs, "--policy", "default").values()}
    assert (standings["run-honest"], standings["run-honest.retry1"], standings["database"]) == ("", "clean", "")
    assert {line["run_id"] for line in lines("export", service, "--format=jsonl")} == {"database"}
    sql = "select distinct run_id, trial, task from events where run_id like 'run-honest%' order by run_id"
    assert [tuple(row.values())[1:] for row in lines("query", runs, sql, "--json")] == [
        (None, "sort"),
        ("honest", "sort"),
    ]


@pytest.mark.parametrize("flags", [[], ["--trials"]])
def test_an_audit_says_that_it_counts_a_replaced_attempt_and_how_not_to(runs, flags):
    assert invoke("audit", runs, "-j1", *flags)[::2] == (1, "")
    record(runs, "cheat.retry1", "primes")
    status, _, complaint = invoke("audit", runs, "-j1", *flags)
    assert status == 1 and "1 attempt that a retry replaced, such as cheat;" in complaint and "--trial '*'" in complaint
    assert invoke("audit", runs, "-j1", "--trial", "*", *flags)[0] == 0
    assert "attempt 1 was replaced by a retry; its gate was fail" in invoke("review", runs, "--trial", "cheat")[1]


def test_two_jobs_of_one_model_are_compared_side_by_side(jobs):
    shutil.rmtree(jobs / "monday" / "unseen")
    groups = compared(jobs / "monday", jobs / "tuesday")
    assert [(each["configuration"]["job"], each["corrected"]["mean"]) for each in groups] == [
        ("tuesday", 1),
        ("monday", 0.5),
    ]


def test_two_jobs_of_one_name_are_compared_side_by_side(tmp_path):
    first, second = Job(tmp_path / "a"), Job(tmp_path / "b")
    first.trial("t__1", job="nightly")
    second.trial("t__2", job="nightly", reward=0)
    groups = compared(first.results, second.results)
    assert [each["configuration"]["job"] for each in groups] == ["a/jobs/nightly", "b/jobs/nightly"]


def test_a_dismissal_shows_everywhere_and_the_corrected_score_is_the_reviews(jobs, runs):
    def corrected(path):
        [group], [review] = compared(path, "--by", "job"), lines("review", path, "--json")
        assert [group["corrected"][key] for key in ("low", "high")] == review["interval"]
        assert (group["corrected"]["mean"], group["rerun"]) == (review["corrected"], len(review["rerun"]))
        return group["corrected"]["mean"], group["cheated"], group["dismissed"]

    monday = jobs / "monday"
    assert corrected(monday) == (0.5, 1, 0)
    invoke("dismiss", monday, "--trial", "cheat", "--rule", "protected-read", "--reason", "=the task says so")
    assert corrected(monday) == (1, 0, 1) and "dismissed" in invoke("compare", monday)[1]
    audited = runs.with_name("audited.jsonl")
    audited.write_text(invoke("audit", runs, "--json", "-j1")[1])
    assert corrected(audited) == (1, 0, 1)
    for path in (monday, runs, audited):
        row = table(path)["cheat"]
        assert [row[key] for key in ("gate", "decided_gate", "standing", "corrected")] == [
            "fail",
            "pass",
            "clean",
            "1.0",
        ]
        assert row["decisions"].startswith("protected-read dismissed by ")
    for path, *flags in ([runs], [runs, "--trials"], [monday], [monday, "--trials"]):
        [line] = [line for line in lines("audit", path, *flags, "--json", "-j1") if "decisions" in line]
        assert (line["gate"], line["decided_gate"]) == ("fail", "pass")
        assert line["decisions"][0]["reason"] == "=the task says so"
    for command in (["compare", runs / "run-honest"], ["audit", "-j1"]):
        assert "=the task says so" in invoke(*command, runs / "run-cheat")[1]
