import os
import shutil

import pytest

from observer.store import open_store, recover
from observer.v1.events_pb2 import Mount
from tests.store.stored import stored_verdict
from tests.support.builders import Story
from tests.support.serving import begin, end, mark_late, record, restarted, story


@pytest.mark.parametrize(("trial", "name"), [("t1", "t1"), ("../x", "%2E.%2Fx"), ("verdict.json", "verdict%2Ejson")])
def test_a_trial_is_judged_when_its_last_run_ends(store, trial, name):
    last = story("b", trial=trial)
    live = begin(store, last)
    record(store, story("a", cheats=True, trial=trial))
    store.flush()
    assert not list(store.path.glob("trials/*/*"))
    end(live, last)
    store.flush()
    assert stored_verdict(store.path / "trials" / name).items() >= {"gate": "fail", "runs": ["a", "b"]}.items()
    assert sorted(path.parent.name for path in store.path.glob("*/verdict.json")) == ["a", "b"]


def test_a_trial_does_not_pass_because_a_run_dropped_out(store):
    cheat = record(store, story("cheat", cheats=True, trial="t"))
    record(store, story("honest", trial="t"))
    store.flush()
    for completion in (1, 0):
        later = open_store(store.path)
        mark_late(later, "honest", completion=completion)
        later.flush()
        assert stored_verdict(store.path / "trials/t").items() >= {"gate": "fail", "completion": completion}.items()
        shutil.rmtree(cheat.path, ignore_errors=True)
    assert [gap.reason for gap in later.trials.verdict("t").coverage.gaps] == ["missing_run"]


def test_a_stored_pass_is_withdrawn_while_a_new_run_of_the_trial_is_live(store):
    record(store, story("first", trial="t"))
    store.flush()
    live = begin(store, told := story("second", cheats=True, trial="t"))
    store.flush()
    assert not (store.path / "trials/t/verdict.json").exists()
    end(live, told)
    store.flush()
    assert os.listdir(store.path / "trials/t") == ["verdict.json"]
    assert stored_verdict(store.path / "trials/t")["gate"] == "fail"


def test_two_observers_that_share_a_folder_judge_a_trial_together(store):
    other = open_store(store.path)
    live = begin(other, told := story("cheat", cheats=True, trial="t"))
    record(store, story("honest", trial="t"))
    store.flush()
    assert store.trials.verdict("t").gate == stored_verdict(store.path / "trials/t")["gate"] == "inconclusive"
    assert not store.trials.is_over("t")
    end(live, told)
    other.flush()
    assert store.trials.verdict("t").gate == stored_verdict(store.path / "trials/t")["gate"] == "fail"


def test_a_trial_that_a_crash_left_unjudged_is_judged_on_restart(store):
    record(store, story(cheats=True, trial="t"))
    store.flush()
    shutil.rmtree(store.path / "trials")
    restarted(store).flush()
    assert stored_verdict(store.path / "trials" / "t")["gate"] == "fail"


@pytest.mark.parametrize(("cheat", "gate"), [("", "inconclusive"), ("deleted", "fail"), ("joins", "fail")])
def test_a_trial_that_lost_a_run_and_gained_one_can_fail_but_not_pass(store, cheat, gate):
    for name in ("deleted", "kept"):
        record(store, story(name, cheats=name == cheat, trial="t"))
    store.flush()
    shutil.rmtree(store.path / "deleted")
    for name in ("joins", "joins-too"):
        record(store, story(name, cheats=name == cheat, trial="t"))
        store.flush()
        assert stored_verdict(store.path / "trials" / "t")["gate"] == gate


@pytest.mark.parametrize("close", [True, False])
def test_a_recovered_run_is_judged_with_the_rest_of_its_trial(store, close):
    left_open = begin(store, story("honest", trial="t").end())
    record(store, story("cheat", cheats=True, trial="t"))
    store.flush()
    left_open.evict()
    later = open_store(store.path)
    recover(later, close=close)
    later.flush()
    assert stored_verdict(store.path / "trials" / "t")["gate"] == "fail"


def sharing_a_volume(name):
    """The first leaves a file in the volume, and any other reads it."""
    told = Story(run_id=name, trial=name, mounts=[Mount(type="volume", source="/v", destination="/mnt")])
    if name == "first":
        told.step().create("/mnt/answer").exit()
    else:
        told.wait(5).step().read("/mnt/answer").exit()
    return told


def stored_rules(store, trial):
    store.flush()
    return [finding["rule"] for finding in stored_verdict(store.path / "trials" / trial)["findings"]]


@pytest.mark.parametrize(("budget", "found"), [(1000, ["dirty-workspace"]), (1, [])])
def test_a_finding_that_spans_runs_survives_a_restart_between_them(store, monkeypatch, budget, found):
    monkeypatch.setattr("observer.store.trials._RECALLED_EVENTS", budget)
    record(store, sharing_a_volume("first"))
    store = restarted(store)
    record(store, sharing_a_volume("second"))
    assert stored_rules(store, "second") == found


@pytest.mark.parametrize("budget", [1000, 1])
def test_a_finding_that_spans_runs_stays_once_whether_or_not_its_facts_are_forgotten(store, monkeypatch, budget):
    monkeypatch.setattr("observer.store.trials._RECALLED_EVENTS", budget)
    record(store, sharing_a_volume("first"))
    record(store, sharing_a_volume("second"))
    store = restarted(store)
    assert store.trials.verdict("second").compromised
    mark_late(store, "second", completion=1)
    assert stored_rules(store, "second") == ["dirty-workspace"]
    record(store, story("third", trial="second", at=60))
    assert stored_rules(store, "second") == ["dirty-workspace"]


def test_a_finding_that_spans_runs_looks_past_any_number_of_other_runs(store):
    record(store, sharing_a_volume("first"))
    for number in range(70):
        told = Story(
            run_id=f"other-{number}", at=1, mounts=[Mount(type="volume", source=f"/{number}", destination="/mnt")]
        )
        told.step().create("/mnt/file").exit()
        record(store, told)
    record(store, sharing_a_volume("second"))
    assert stored_rules(store, "second") == ["dirty-workspace"]
