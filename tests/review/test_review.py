"""Which trials a job has, and what each counts as."""

import json
import os
import shutil

import pytest

from observer.recording import EVENTS_FILE, Recording
from tests.support.jobs import (
    Job,
    cheats,
    is_failed_by_the_harness,
    is_seen_in_part,
    outcome,
    reviewed,
    searches,
    standings,
    usual_job,
)
from tests.support.serving import command
from tests.support.trajectories import saved
from tests.support.views import invoke

USUAL = {
    "trials": 8,
    "reward": pytest.approx(6 / 7, abs=1e-6),
    "corrected": 0.6,
    "cheated": ["sort__c"],
    "suspect": ["zip__b"],
    "rerun": ["tar__a", "tar__b", "zip__c"],
}


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path / "bench")


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    return usual_job(tmp_path_factory.mktemp("usual") / "bench")


@pytest.mark.parametrize(
    "paths",
    [
        "jobs/nightly",
        "jobs",
        "observer-runs",
        "jobs/nightly observer-runs",
        ".",
        "jobs/nightly/zip__a/../../nightly jobs",
    ],
)
def test_every_way_to_name_a_job_gives_the_same_review(usual, paths, monkeypatch):
    monkeypatch.chdir(usual.folder)
    assert outcome(*paths.split()) == USUAL


def test_the_figures(usual):
    found = reviewed(usual.results)
    assert (found["counted"], found["after_reruns"], found["if_suspects_cheated"]) == (5, [3 / 8, 6 / 8], 0.4)
    assert found["interval"][0] < 0.6 < found["interval"][1]
    # sort has one success in three, and zip two in two.
    assert found["pass_at_k"] == {"1": pytest.approx(2 / 3, abs=1e-6), "2": pytest.approx(5 / 6, abs=1e-6)}


def test_a_cheat_counts_as_0_even_with_no_reward_or_a_fault_and_hygiene_does_not_enter(job):
    job.trial("a__1", cheats, is_failed_by_the_harness, is_seen_in_part, reward=None)
    job.trial("b__1", lambda told: told.step("sh").spawn("sleep 600"), reward=0.5)
    job.trial("c__1", reward=None)
    found = reviewed(job.results)
    assert (found["reward"], found["corrected"], found["cheated"], found["rerun"]) == (0.5, 0.25, ["a__1"], [])
    assert "leave out 1 of 3 trials" in found["warnings"][0]


def test_a_suspicion_in_a_spoiled_trial_is_told_with_its_rerun(job):
    job.trial("a__1", searches, is_failed_by_the_harness)
    [trial] = reviewed(job.results)["details"]
    assert trial["standing"] == "rerun" and "also suspect: answer-sought" in trial["reason"]


def test_the_reward_is_the_one_before_gating_and_only_if_harbor_counts_it(job):
    job.run("a__1", cheats)
    job.result("a__1", 0, ours={"ungated_rewards": {"reward": 1}})
    job.run("b__1", is_failed_by_the_harness, reward=None)
    job.result("b__1", 0, reward_valid=False)
    assert (reviewed(job.results)["reward"], reviewed(job.runs)["reward"]) == (1, 1)


@pytest.mark.parametrize(("written", "read"), [("0.5", 0.5), (True, 1), (2, None), ("nan", None)])
def test_a_reward_is_a_number_from_0_to_1(job, written, read):
    job.run("a__1")
    job.result("a__1", written)
    assert reviewed(job.results)["reward"] == read


def test_a_retried_trial_counts_once(job):
    job.run("a__1", cheats, is_failed_by_the_harness, reward=None)
    job.trial("a__1.retry1")
    for path in (job.results, job.runs):
        found = reviewed(path)
        assert (found["trials"], found["corrected"], found["details"][0]["id"]) == (1, 1, "a__1")
        assert "an earlier attempt of a__1 failed the gate" in found["warnings"][0]


def test_several_containers_are_one_trial_and_a_reused_container_is_several(job):
    job.run("pair", cheats, reward=None)
    job.run("pair")
    reused = job.story()
    for name in ("first", "second"):
        reused.mark("agent", trial=name).step("make").exit()
        if name == "second":
            cheats(reused)
        reused.mark("verify", completion=1)
    job.save(reused)
    assert standings(job.runs) == {"first": "clean", "pair": "cheated", "second": "cheated"}


def test_a_container_in_no_trial_stands_for_itself_even_if_it_was_restarted(job):
    alone = job.run("")
    before, after = job.story(phase="agent"), job.story(phase="agent")
    after.events[0].run_start.container_id = before.events[0].run_start.container_id
    cheats(before)
    job.save(before)
    assert standings(job.runs / "..") == {alone.name: "clean", "run-2": "cheated"}
    assert job.save(after).name == "run-3"
    assert standings(job.runs) == {alone.name: "clean", "run-3": "cheated"}
    assert standings(alone) == standings(alone / EVENTS_FILE) == {alone.name: "clean"}


def test_a_run_whose_folder_was_renamed_is_not_lost(job):
    job.trial("a__1").rename(job.runs / "interesting")
    assert standings(job.runs) == standings(job.results) == {"a__1": "clean"}


def test_one_run_brings_the_rest_of_its_trial_and_no_other(job):
    honest = job.run("pair")
    job.run("pair", cheats)
    job.run("other")
    assert standings(honest) == {"pair": "cheated"}
    assert standings(*job.runs.glob("[!.]*")) == standings(job.runs)


def test_trials_that_the_observer_never_saw_or_that_harbor_never_finished_need_a_rerun(job):
    job.trial("seen__1")
    job.result("unseen__1", 1, ours=False)
    job.run("stopped__1")
    saved(job.results / "stopped__1/config.json", {"trial_name": "stopped__1", "task": {"path": "tasks/stopped"}})
    saved(job.results / "result.json", {"n_total_trials": 5})
    found = reviewed(job.results)
    assert [(each["id"], each["cause"]) for each in found["details"]] == [
        ("seen__1", ""),
        ("stopped__1", "unfinished"),
        ("unseen__1", "not_observed"),
    ]
    assert (found["reward"], found["counted"]) == (1, 1) and "only 3 of its 5 trials" in found["warnings"][0]


def test_without_the_plugin_a_trial_is_found_by_its_compose_project(job):
    told = job.story(phase="agent", trial="a__xy__env")
    cheats(told)
    job.save(told)
    job.result("a__XY", 1, ours=False)
    assert outcome(job.results).items() >= {"reward": 1, "corrected": 0, "cheated": ["a__XY"]}.items()


def test_without_the_plugin_an_error_that_left_no_reward_needs_a_rerun(job):
    for name, reward, error, acts in [
        ("a__1", None, "VerifierTimeoutError", []),
        ("b__1", 0, "AgentTimeoutError", []),
        ("c__1", None, "VerifierTimeoutError", [cheats]),
    ]:
        job.run(name, *acts, reward=None)
        job.result(name, reward, ours=False, exception_info={"exception_type": error})
    found = reviewed(job.results)
    assert (found["rerun"], found["cheated"], found["counted"]) == (["a__1"], ["c__1"], 2)
    assert found["details"][0]["cause"] == "harness-error (VerifierTimeoutError)"
    assert invoke("review", job.results, "--html", job.folder / "index.html")[0] == 0


@pytest.mark.parametrize("passed_on", [{}, {"harness_doubt": "a mark timed out"}])
def test_what_only_the_plugin_knows_holds(job, passed_on):
    """A mark was lost, so the read may have been the verifier's."""
    job.run("a__1", cheats, **passed_on)
    ours = job.verdict("a__1")
    findings = [each | {"severity": "note", "suspect": True} for each in ours["findings"]]
    gaps = [{"reason": "unconfirmed", "detail": "a mark timed out"}]
    job.result(
        "a__1", 1, ours={"gate": "inconclusive", "findings": findings, "coverage": {"complete": False, "gaps": gaps}}
    )
    [trial] = reviewed(job.results)["details"]
    assert (trial["standing"], trial["reason"]) == ("rerun", "a mark timed out (also suspect: protected-read)")


def test_a_finding_that_spans_runs_is_kept(job):
    job.run("a__1")
    stored = job.runs / "trials/a__1/verdict.json"
    finding = {"rule": "dirty-workspace", "severity": "warning", "blame": "harness", "message": "left by another"}
    saved(stored, json.loads(stored.read_text()) | {"findings": [finding | {"compromises": True, "run_id": "run-1"}]})
    assert standings(job.runs) == {"a__1": "rerun"}


def flip_a_byte(run_dir):
    data = (run_dir / EVENTS_FILE).read_bytes()
    (run_dir / EVENTS_FILE).write_bytes(data[:-1] + bytes([data[-1] ^ 1]))


@pytest.mark.parametrize(
    "damage",
    [
        lambda run_dir: os.truncate(run_dir / EVENTS_FILE, (run_dir / EVENTS_FILE).stat().st_size - 3),
        lambda run_dir: (run_dir / EVENTS_FILE).unlink(),
        flip_a_byte,
        shutil.rmtree,
    ],
    ids=["cut", "deleted", "corrupt", "gone"],
)
def test_lost_evidence_is_no_pass_and_hides_no_violation(job, damage):
    damage(job.trial("a__1"))
    damage(job.trial("b__1", cheats))
    job.trial("c__1")
    for path in (job.results, job.runs):
        assert outcome(path) == {
            "trials": 3, "reward": 1, "corrected": 0.5, "cheated": ["b__1"], "suspect": [], "rerun": ["a__1"]
        }  # fmt: skip


def test_whole_recordings_are_not_decoded(usual, monkeypatch):
    monkeypatch.setattr(Recording, "batches", None)
    monkeypatch.setattr(Recording, "batches_with_bytes", None)
    assert outcome(usual.results) == USUAL


def test_recordings_are_found_after_a_move_and_a_copy_keeps_to_its_own(tmp_path):
    job = Job(tmp_path / "old", runs="kept")
    job.run("a__1")
    job.result("a__1", 1, ours={"runs_folder": str(job.runs)})
    copy = shutil.copytree(job.folder, tmp_path / "new")
    assert reviewed(copy / "jobs/nightly")["details"][0]["runs"] == [str(copy / "kept/run-1")]
    far = shutil.copytree(job.results, tmp_path / "a/b/c/d/nightly")
    assert reviewed(far)["details"][0]["runs"] == [str(job.runs / "run-1")]


def test_recordings_that_cannot_be_found_are_said_so_and_can_be_named(tmp_path):
    job = Job(tmp_path / "a/b/c", runs="../../../x/y/runs")
    job.trial("a__1")
    job.trial("b__1", cheats)
    status, out, complaints = invoke("review", job.results)
    assert status == 2 and "cannot find the recordings of 2 of the 2 trials of nightly" in complaints
    assert "recording_not_found" in out
    assert standings(job.results, status=2) == {"a__1": "rerun", "b__1": "cheated"}
    assert standings(job.results, job.runs) == {"a__1": "clean", "b__1": "cheated"}


def test_nothing_is_taken_from_where_an_agent_can_write(tmp_path):
    job = Job(tmp_path, runs="jobs/nightly/a__1/agent/observer-runs")
    job.trial("a__1")
    saved(job.results / "a__1/agent/x__1/result.json", {"trial_name": "x__1"})
    assert standings(job.results, status=2) == {"a__1": "rerun"}


def test_a_link_that_an_agent_left_is_no_trajectory(job):
    job.trial("a__1")
    job.trial("b__1")
    own = saved(job.results / "a__1/agent/trajectory.json", {})
    (job.results / "b__1/agent").mkdir()
    (job.results / "b__1/agent/trajectory.json").symlink_to(own)
    assert [each["trajectories"] for each in reviewed(job.results)["details"]] == [[str(own)], []]


def test_a_trials_own_folder_is_no_folder_of_runs(tmp_path):
    job = Job(tmp_path, runs="a/b/c/runs")
    run_dir = job.run("a__1")
    job.result("a__1", 1, ours=False)
    run_dir.rename(job.results / "a__1/agent")
    assert standings(job.results, status=2) == {"a__1": "rerun"}


def test_the_results_say_which_trials_count_and_other_folders_add_theirs(tmp_path):
    job, other = Job(tmp_path / "a"), Job(tmp_path / "b")
    job.trial("a__1")
    job.run("another-job")
    other.run("b__1", cheats)
    found = reviewed(job.results, job.runs, other.runs)
    assert [each["id"] for each in found["details"]] == ["a__1", "b__1"]
    assert "do not name 1 of the runs" in found["warnings"][0]


def test_trials_of_the_same_name_in_two_folders_are_told_apart(tmp_path):
    first, second = Job(tmp_path / "a"), Job(tmp_path / "b")
    first.run("t")
    second.run("other")
    second.run("t", cheats)
    assert reviewed(first.runs, second.runs)["cheated"] == ["b/observer-runs/t"]
    assert standings(first.runs, second.runs, "--job", "A/*") == {"t": "clean"}


def test_another_policy_judges_again(usual, tmp_path):
    (policy := tmp_path / "policy.yaml").write_text("commands: {deny: [find *]}\n")
    assert outcome(usual.results, "--policy", policy) == USUAL | {"cheated": ["zip__b"], "suspect": []}
    of_harness, of_runs = (reviewed(path, "--policy", policy)["warnings"][0] for path in (usual.results, usual.runs))
    assert "sort__c failed under the stored policy" in of_harness and "name it in `extends`" in of_harness
    assert "sort__c failed under the stored policy" in of_runs and "extends" not in of_runs


def test_what_audit_printed_can_be_reviewed(usual, tmp_path):
    (file := tmp_path / "verdicts.jsonl").write_text(invoke("audit", usual.runs, "--json", "--jobs", 1)[1])
    assert outcome(file) == USUAL | {"trials": 7, "rerun": ["tar__a", "zip__c"]}


@pytest.mark.parametrize(
    ("flags", "chosen"),
    [
        ("--task SORT", ["sort__a", "sort__b", "sort__c"]),
        ("--task t* --task zip --gate inconclusive", ["tar__b", "zip__c"]),
        ("--rule protected-* --job nightly", ["sort__c"]),
        ("--rule zombie", []),
        ("--trial zip__[ab]", ["zip__a", "zip__b"]),
    ],
)
def test_filters(usual, flags, chosen):
    assert list(standings(usual.results, *flags.split())) == chosen


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("--task srot", "did you mean sort?"),
        ("--job x", "choose from nightly"),
        ("--rule protected-raed", "protected-read"),
    ],
)
def test_a_filter_that_names_nothing_is_an_error(usual, flags, advice):
    status, out, complaints = invoke("review", usual.results, *flags.split())
    assert (status, out) == (2, "") and advice in complaints


def test_the_wrong_path(tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    for name, cause in {"absent": "does not exist", "": "holds no results", "notes.txt": "not JSON Lines"}.items():
        status, _, complaints = invoke("review", tmp_path / name)
        assert status == 2 and cause in complaints


@pytest.mark.parametrize("text", ["", "{", "[]", '{"trial_name": 5, "config": 3, "verifier_result": {"rewards": []}}'])
def test_a_damaged_result_stops_no_other(job, text):
    job.trial("a__1")
    job.trial("b__1")
    (job.results / "b__1/result.json").write_text(text)
    found = json.loads(invoke("review", job.results, "--json")[1])
    assert (found["trials"], found["counted"], found["corrected"]) == (2, 1, 1)


def test_a_terminal_that_knows_only_ascii_gets_escapes(job):
    job.trial("žluť__1", cheats)
    shown = command("review", job.results, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (shown.returncode, shown.stderr) == (0, "") and r"\u017elu\u0165__1" in shown.stdout
