import gc
import os
import random
import shutil
import signal
import subprocess
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from observer.errors import InputError, ObserverError
from observer.evaluator import Evaluator, audit
from observer.recording import DamagedRecording, Recording
from observer.store import open_store, recover
from observer.store.index import INDEX_FILE
from observer.v1.events_pb2 import Event, Open, RunStart
from tests.store.stored import stored_verdict
from tests.support.builders import Story
from tests.support.machine import CHECKOUT, require_root
from tests.support.serving import NOBODY, POLICY, begin, end, mark_late, python, record, restarted, story


def test_the_live_verdict_is_the_audits(store):
    told = story(cheats=True, reads=50, labels={"b": "2", "a": "1"}).end()
    run = store.create("run-1", told.policy)
    for start in range(0, len(told.events), 7):
        run.append(told.events[start : start + 7])
    verdict = run.finish()
    assert verdict.gate == "fail"
    assert verdict.to_json() == stored_verdict(run.path) == audit(run.path).to_json() == run.verdict().to_json()


def test_events_are_numbered_and_time_never_goes_back(store):
    run = store.create("run-1", story().policy)
    run.append([Event(time_ns=50), Event(time_ns=40)])
    run.append([])
    run.append([Event(), Event(seq=99, time_ns=60)])
    assert [(event.seq, event.time_ns) for event in Recording(run.path).events()] == [
        (1, 50),
        (2, 50),
        (3, 50),
        (4, 60),
    ]


def test_a_run_finished_without_its_end_is_inconclusive(store):
    run = begin(store, story())
    assert run.verdict().gate == "pass"
    assert run.finish().gate == audit(run.path).gate == "inconclusive"


def test_an_oversized_event_becomes_a_gap(store):
    told = story()
    told.events.append(Event(open=Open(path=bytes(4 << 20))))
    verdict = record(store, told).verdict()
    assert (verdict.gate, verdict.coverage.lost_events) == ("inconclusive", 1)


@pytest.mark.parametrize("restart", [False, True])
def test_a_late_result_revises_the_verdict_without_a_replay(store, monkeypatch, restart):
    raised = record(store, story(cheats=True)).findings()
    store = restarted(store) if restart else store
    with monkeypatch.context() as patch:
        patch.delattr(Evaluator, "verdict")
        run = mark_late(store, "run-1", completion=0.5, trial="t", meta={"model": "m"})
    assert stored_verdict(run.path)["completion"] == 0.5
    assert stored_verdict(run.path) == audit(run.path).to_json()
    assert len(raised) == 1 and run.findings() == raised


late_marks = st.fixed_dictionaries(
    {},
    optional={
        "completion": st.sampled_from([0, 0.25, 1]),
        "trial": st.sampled_from(["t", "u"]),
        "meta": st.dictionaries(st.sampled_from(["task", "agent", "model"]), st.sampled_from(["open", "oracle"])),
        "phase": st.sampled_from(["PHASE_SETUP", "PHASE_AGENT", "PHASE_VERIFY"]),
        "policy": st.just("{lift: [/tests]}"),
    },
)


@settings(max_examples=40)
@given(st.lists(late_marks, min_size=1, max_size=3), st.booleans(), st.sampled_from(["", "t"]))
def test_after_any_late_marks_the_stored_verdict_is_the_audits(tmp_path_factory, marks, has_tasks, trial):
    store = open_store(tmp_path_factory.mktemp("runs"))
    told = Story(POLICY + "\ntasks: {open: {lift: [/tests]}}" * has_tasks, run_id="r", trial=trial)
    told.step("cat").read("/tests/answer").exit()
    record(store, told)
    for mark in marks:
        run = mark_late(store, "r", **mark)
        assert stored_verdict(run.path) == audit(run.path).to_json()


def test_a_crash_between_a_late_mark_and_its_verdict_is_mended_on_restart(store):
    run = record(store, story())
    before = {name: (run.path / name).read_bytes() for name in ("verdict.json", "run.json")}
    mark_late(store, run.id, completion=1)
    for name, data in before.items():
        (run.path / name).write_bytes(data)
    assert restarted(store).verdict(run.id).completion == 1


@pytest.mark.parametrize("run_id", ["", "..", "a/b", ".hidden", "trials", "a\0", "x" * 300, "run-1"])
def test_a_run_id_must_be_a_new_plain_name(store, run_id):
    record(open_store(store.path), story())
    with pytest.raises(InputError):
        store.create(run_id, story().policy)


def test_finished_runs_leave_memory_and_hold_no_descriptors(store):
    def census():
        gc.collect()
        return sum(type(item) is Evaluator for item in gc.get_objects()), len(os.listdir("/proc/self/fd"))

    before = census()
    for number in range(30):
        record(store, story(f"run-{number:02}", at=number))
    assert census() == before
    assert [run.id for run in store.listing.runs()] == [f"run-{number:02}" for number in range(30)]
    assert store.get("run-00").verdict().gate == "pass"


@pytest.mark.parametrize("fate", ["kept", "deleted", "corrupt", "foreign"])
def test_the_saved_index_only_spares_reading_the_runs_again(store, monkeypatch, fate):
    monkeypatch.setattr("observer.store.index._FEWEST_RUNS_WORTH_SAVING", 1)
    for name in ("stays", "goes", "marked"):
        record(store, story(name, cheats=name == "stays", trial="t" * (name == "stays")))
    store.flush()
    other = open_store(store.path)
    record(other, story("added", trial="t"))
    mark_late(other, "marked", trial="t")
    other.trials.flush()
    shutil.rmtree(store.path / "goes")
    index = store.path / INDEX_FILE
    {"deleted": index.unlink, "corrupt": lambda: index.write_text("?"), "foreign": lambda: index.chmod(0o666)}.get(
        fate, index.stat
    )()
    later = open_store(store.path)
    assert later.index.ids() == ({"stays", "goes", "marked"} if fate == "kept" else set())
    recover(later)
    assert later.index.ids() == {"stays", "marked", "added"}
    assert (later.trials.verdict("t").gate, sorted(later.trials.verdict("t").runs)) == (
        "fail",
        ["added", "marked", "stays"],
    )


def test_a_run_that_is_given_up_keeps_what_was_seen(store):
    begin(store, story(cheats=True, trial="first").mark("setup", trial="second"))
    store.give_up("run-1")
    store.flush()
    assert [stored_verdict(store.path / "trials" / trial)["gate"] for trial in ("first", "second")] == [
        "fail",
        "inconclusive",
    ]


def test_a_passing_error_while_the_folder_is_made_does_not_lose_the_run(store, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("observer.store.folder.Folder.lock", lambda *_: os.close(-1))
        run = begin(store, told := story())
    assert end(run, told).progress.saved and audit(run.path).gate == "pass"


WRITER = """
import sys
from pathlib import Path
from tests.support.serving import begin, story
from observer.store import open_store
told = story(reads=300)
run = begin(open_store(Path(sys.argv[1])), told)
while True:
    run.append(told.events[5:-1])
    print(run.progress.info.last_seq, flush=True)
"""


@pytest.mark.parametrize("seed", range(3))
def test_a_killed_daemons_run_is_closed_but_a_live_ones_is_not(store, exits, seed):
    daemon = python(exits, WRITER, store.path, stdout=subprocess.PIPE)
    first = daemon.stdout.readline()
    recover(store)
    assert store.listing.runs() == [] and not (store.path / "run-1" / "verdict.json").exists()
    time.sleep(random.Random(seed).random() / 20)
    daemon.send_signal(signal.SIGKILL)
    appended = int((first + daemon.stdout.read()).split()[-1])
    daemon.wait()
    with open(store.path / "run-1" / "events.rec", "ab") as file:
        file.write(b"\xff\0\0\0 half a batch"[: seed * 6])
    recover(store)
    events = list(Recording(store.path / "run-1").events())
    assert [event.WhichOneof("kind") for event in events[-2:]] == ["gap", "run_end"] and len(events) >= appended + 2
    assert stored_verdict(store.path / "run-1") == audit(store.path / "run-1").to_json()
    assert store.get("run-1").verdict().gate == "inconclusive"


def test_recovery_keeps_a_violation_and_a_whole_run_and_leaves_corruption_alone(store):
    for told in (story("cheat", cheats=True), story("whole").end(), story("corrupt")):
        begin(store, told).evict()
    corrupt = store.path / "corrupt" / "events.rec"
    corrupt.write_bytes(damaged := corrupt.read_bytes()[:-1] + b"?")
    assert {run.id: run.verdict().gate for run in restarted(store).listing.runs()} == {"cheat": "fail", "whole": "pass"}
    assert corrupt.read_bytes() == damaged


class TestAHostileOwner:
    @pytest.fixture
    def store(self, tmp_path):
        require_root()
        return open_store(tmp_path / "runs", NOBODY)

    @pytest.fixture
    def victim(self, tmp_path):
        (tmp_path / "victim").write_text("root's")
        yield tmp_path / "victim"
        assert ((tmp_path / "victim").read_text(), (tmp_path / "victim").stat().st_uid) == ("root's", 0)

    def test_gets_the_run_only_at_its_end(self, store):
        run = begin(store, story(trial="t"))
        assert {(path.stat().st_uid, path.stat().st_mode & 0o022) for path in store.path.rglob("*")} == {(0, 0)}
        run.finish()
        mark_late(store, run.id, completion=1)
        store.flush()
        assert {(path.stat().st_uid, path.stat().st_gid) for path in store.path.rglob("*")} == {NOBODY}

    def test_cannot_redirect_a_live_run_by_moving_its_folder(self, store, victim):
        run = begin(store, story().end())
        run.path.rename(store.path / "moved")
        run.path.symlink_to(victim.parent)
        run.finish()
        assert stored_verdict(store.path / "moved")["gate"] == "pass"
        assert not (victim.parent / "verdict.json").exists()

    def test_cannot_plant_a_link_for_a_run_or_a_trial(self, store, victim):
        for name in ("run-1", "trials"):
            (store.path / name).symlink_to(victim.parent)
        assert record(store, story()).verdict().gate == "inconclusive"
        record(store, story("run-2", trial="t"))
        store.flush()
        assert sorted(os.listdir(victim.parent)) == ["runs", "victim"]

    @pytest.mark.parametrize("name", ["events.rec", "policy.yaml", "run.json"])
    @pytest.mark.parametrize(
        "swap", [os.symlink, os.link, lambda _, path: os.mkfifo(path)], ids=["sym", "hard", "fifo"]
    )
    def test_cannot_swap_a_file_before_a_late_mark(self, store, victim, name, swap):
        run = record(store, story())
        (run.path / name).unlink()
        swap(victim, run.path / name)
        with pytest.raises(ObserverError, match="cannot use"):
            mark_late(store, run.id, completion=1)

    def test_cannot_pass_off_another_runs_files(self, store):
        cheat, honest = record(store, story("cheat", cheats=True)), record(store, story("honest"))
        for name in os.listdir(honest.path):
            (cheat.path / name).write_bytes((honest.path / name).read_bytes())
        for use in (cheat.verdict, cheat.open_recording, lambda: mark_late(store, "cheat")):
            with pytest.raises(DamagedRecording, match=r"was changed|cut short"):
                use()


def test_a_run_stored_in_version_1_can_be_served_and_marked(store):
    shutil.copytree(CHECKOUT / "tests/recording/fixtures/v1", store.path / "v1")
    run = store.get("v1")
    assert (run.progress.info.name, run.verdict().gate, len(run.findings())) == ("box", "fail", 1)
    mark_late(store, "v1", completion=0.5)
    assert audit(run.path).completion == 0.5


def test_a_run_that_a_living_observer_has_announced_is_left_to_it(store):
    store.begin(RunStart(run_id="run-1", trial="t"), 1, lambda: None)
    assert restarted(store).get("run-1") is None
    assert [path.name for path in store.path.glob(".begun-*/*")] == ["run-1"]
