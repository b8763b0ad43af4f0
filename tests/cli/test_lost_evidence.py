"""No command shows a pass for a run whose recording is damaged, or for a trial that lacks a run."""

import csv
import json
import os
import shutil

import pytest

from observer.recording import EVENTS_FILE
from observer.recording.membership import unsaved_note
from observer.store import open_store
from observer.views.source import Replay
from observer.views.top.board import Board
from tests.support.serving import begin, end, record, story
from tests.support.views import invoke


def flip_a_byte(events, _):
    data = events.read_bytes()
    events.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))


DAMAGE = {
    "cut in a batch": lambda events, _: os.truncate(events, events.stat().st_size - 3),
    "cut between batches": os.truncate,
    "corrupt": flip_a_byte,
    "emptied": lambda events, _: os.truncate(events, 0),
    "deleted": lambda events, _: events.unlink(),
}
READABLE_IN_PART = list(DAMAGE)[:3]


@pytest.fixture
def folder(tmp_path):
    """Makes a folder of runs. The trial t has the runs "first" and "second", and the trial u has "other"."""

    def make(*, damage=None, cheats=False):
        store = open_store(tmp_path / "runs")
        record(store, story("first", trial="t"))
        record(store, story("other", trial="u"))
        run = begin(store, told := story("second", trial="t", cheats=cheats, at=1))
        size_before_the_end = (run.path / EVENTS_FILE).stat().st_size
        end(run, told)
        store.flush()
        if damage:
            DAMAGE[damage](run.path / EVENTS_FILE, size_before_the_end)
        return store.path

    return make


def audited_trials(*arguments):
    status, output, complaints = invoke("audit", *arguments, "--trials", "--json", "--jobs", 1)
    return status, {line["trial"]: line["gate"] for line in map(json.loads, output.splitlines())}, complaints


@pytest.mark.parametrize(("cheats", "gate"), [(False, "inconclusive"), (True, "fail")])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_run_does_not_pass_in_an_index_or_a_table_and_its_violation_stands(folder, damage, cheats, gate):
    runs = folder(damage=damage, cheats=cheats)
    rows = csv.DictReader(invoke("export", runs, "--format", "csv")[1].splitlines())
    assert {row["run_id"]: row["gate"] for row in rows} == {"first": "pass", "other": "pass", "second": gate}
    summary = invoke("report", runs)[1]
    assert (summary.count("| pass |"), summary.count(f"| {gate} |")) == (2, 1)
    standing = "cheated" if gate == "fail" else "rerun"
    assert f'<a href="#standing={standing}">1</a>' in invoke("report", runs, "--html", "-")[1]
    assert audited_trials(runs)[1] == {"t": gate, "u": "pass"}


@pytest.mark.parametrize("damage", READABLE_IN_PART)
def test_a_damaged_run_does_not_pass_in_tail_or_top(folder, damage):
    run_dir = folder(damage=damage) / "second"
    assert "INCONCLUSIVE" in invoke("tail", run_dir, "--findings")[1].upper()
    board = Board(Replay([run_dir]))
    board.follow()
    with board.held() as runs:
        assert runs["second"].verdict.gate == "inconclusive"


@pytest.mark.parametrize("lose", ["damage", "folder", "verdict and recording"])
def test_a_comparison_does_not_pass_a_trial_that_lost_a_run(folder, lose):
    runs = folder(damage="corrupt" if lose == "damage" else "deleted")
    if lose == "folder":
        shutil.rmtree(runs / "second")
    elif lose == "verdict and recording":
        (runs / "second" / "verdict.json").unlink()
    groups = json.loads(invoke("compare", runs, "--by", "trial", "--json")[1])["groups"]
    assert {group["configuration"]["trial"]: group["inconclusive"] for group in groups} == {"t": 1, "u": 0}


@pytest.mark.parametrize("command", [["audit", "--jobs", 1], ["report"], ["compare"], ["export", "--format", "csv"]])
def test_a_missing_run_folder_is_reported(folder, command):
    shutil.rmtree((runs := folder()) / "second")
    status, _, complaints = invoke(*command, runs)
    assert status == 2 and f"{runs / 'second'} of a trial is missing" in complaints


@pytest.mark.parametrize(
    ("cheats", "flags", "status", "gate"),
    [(False, [], 2, "inconclusive"), (True, [], 1, "fail"), (True, ["--policy", "default"], 2, "inconclusive")],
)
@pytest.mark.parametrize("lost", [["second"], ["first", "second"]], ids=["one", "all"])
def test_an_audit_accounts_for_a_trials_missing_run_folders(folder, lost, cheats, flags, status, gate):
    runs = folder(cheats=cheats)
    for name in lost:
        shutil.rmtree(runs / name)
    assert audited_trials(runs, *flags)[:2] == (status, {"t": gate, "u": "pass"})


def test_an_audit_of_one_run_does_not_pass_its_trial_or_complain_of_others(folder):
    shutil.rmtree((runs := folder()) / "other")
    assert audited_trials(runs / "first") == (3, {"t": "inconclusive"}, "")


@pytest.mark.parametrize(("trial", "gate"), [("t", "inconclusive"), ("a trial with no other run", "pass")])
def test_an_audit_reports_a_run_that_never_fitted_on_the_disk(folder, trial, gate):
    ((runs := folder()) / unsaved_note(trial, "run-3")).touch()
    status, gates, complaints = audited_trials(runs)
    assert (status, gates) == (2, {"t": gate, "u": "pass"}) and "run-3 was never stored" in complaints
    assert invoke("audit", runs, "--jobs", 1)[0] == 2
