import json
import os
import subprocess

import pytest

from observer.evaluator import audit
from observer.recording import EVENTS_FILE
from tests.support.builders import Story
from tests.support.machine import OBSERVER
from tests.support.recordings import write_recording
from tests.support.scenario import observer


@pytest.fixture
def runs(tmp_path):
    """Records a run whose agent reads one file."""

    def record(name, path="/readme", end=True, **options):
        run = Story("files: {protected: [/tests]}", run_id=name, **options)
        run.step("cat").read(path).exit()
        write_recording(tmp_path / name, (run.end() if end else run).events, run.policy.dump())
        return run

    return record


def lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_an_audit_gives_the_live_verdict(runs, tmp_path):
    run = runs("cheat", "/tests/answer")
    done = observer("audit", tmp_path / "cheat", "--json")
    assert (done.returncode, lines(done), done.stderr) == (1, [run.verdict().to_json()], "")


def test_another_policy_replaces_the_stored_one(runs, tmp_path):
    runs("cheat", "/tests/answer")
    done = observer("audit", tmp_path / "cheat", "--policy", "default")
    assert (done.returncode, done.stdout.split()[:2]) == (0, ["PASS", "cheat"])


def test_a_recording_with_no_end_is_inconclusive(runs, tmp_path):
    runs("cut", end=False)
    done = observer("audit", tmp_path / "cut")
    assert done.returncode == 3 and "cut short" in done.stdout


@pytest.mark.parametrize(("path", "gate"), [("/readme", "inconclusive"), ("/tests/answer", "fail")])
def test_the_sound_part_of_a_damaged_recording_is_judged(runs, tmp_path, path, gate):
    runs("run", path)
    with open(tmp_path / "run" / EVENTS_FILE, "ab") as file:
        file.write(b"\x01\x00\x00\x00garbage")
    verdict = audit(tmp_path / "run")
    assert (verdict.gate, [gap.reason for gap in verdict.coverage.gaps]) == (gate, ["damaged"])


def test_a_folder_of_runs_is_summed_up_and_one_bad_run_stops_no_other(runs, tmp_path):
    for name in "abcde":
        runs(name, "/tests/answer" if name == "d" else "/readme")
    (tmp_path / "trials").mkdir()
    (tmp_path / "b" / EVENTS_FILE).write_bytes(b"not a recording")
    done = observer("audit", *sorted(tmp_path.iterdir()), tmp_path, "--jobs", 2)
    assert done.returncode == 1
    assert done.stdout.splitlines()[1].split() == ["fail", "d", "1.00", "-", "protected-read"]
    assert done.stdout.endswith("3 pass, 1 fail, 1 unreadable; mean hygiene 1.00\n")
    [complaint] = done.stderr.splitlines()
    assert f"b/{EVENTS_FILE} is not a recording" in complaint


def test_what_is_no_run_is_bad_input(tmp_path):
    done = observer("audit", tmp_path / "absent")
    assert (done.returncode, done.stdout) == (2, "") and "does not exist" in done.stderr


def test_trials_are_judged_together(runs, tmp_path):
    runs("a", trial="t")
    runs("b", "/tests/answer", trial="t")
    runs("alone")
    done = observer("audit", tmp_path, "--trials", "--json", "--jobs", 1)
    assert [(line["gate"], line.get("runs")) for line in lines(done)] == [("fail", ["a", "b"]), ("pass", None)]


@pytest.mark.parametrize("command", [["audit"], ["audit", "--json"], ["report"], ["tail"], ["events"]], ids=" ".join)
def test_a_reader_that_leaves_is_no_failed_gate(runs, tmp_path, command):
    runs("honest")
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        done = subprocess.run(
            [OBSERVER, *command, tmp_path / "honest"], stdout=pipe, stderr=subprocess.PIPE, check=False
        )
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize(("redirection", "status", "lines"), [(">/dev/full", 125, 1), (">&-", 0, 0)])
def test_output_that_goes_nowhere_is_no_failed_gate(runs, tmp_path, redirection, status, lines):
    runs("honest")
    command = ["sh", "-c", f'"$@" {redirection}', "sh", OBSERVER, "audit", tmp_path / "honest"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (status, lines), done.stderr
