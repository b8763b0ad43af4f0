import os
import subprocess

import pytest
from structlog.testing import capture_logs

from observer.errors import ObserverError
from observer.evaluator import audit
from observer.recording import Recording
from observer.service import ServiceOptions, serve_evaluator
from observer.store import open_store, recover
from tests.support.machine import require_root, wait_until
from tests.support.serving import Served, assert_same_run, begin, end, mark_late, record, restarted, story


class Disk:
    def __init__(self, path):
        self.path, self.store = path, open_store(path / "runs")

    def fill(self):
        with open(self.path / "filler", "wb", buffering=0) as filler, pytest.raises(OSError, match="No space"):
            while True:
                filler.write(bytes(1 << 16))

    def free(self):
        (self.path / "filler").unlink()


@pytest.fixture
def disk(tmp_path):
    require_root()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256k", "tmpfs", tmp_path], check=True)
    yield Disk(tmp_path)
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def work(run, told, path=None):
    """Appends more than fits in what is left of a page."""
    start = len(told.events)
    told.init.read(path or f"/workspace/{os.urandom(8000).hex()}")
    run.append(told.events[start:])


def test_what_a_full_disk_refused_is_written_once_there_is_room(disk):
    run = begin(disk.store, told := story())
    disk.fill()
    for _ in range(4):
        work(run, told)
    assert run.verdict().gate == "inconclusive"
    disk.free()
    end(run, told)
    assert list(Recording(run.path).events()) == told.events
    assert run.verdict().gate == "pass" and run.verdict().to_json() == audit(run.path).to_json()


def test_what_cannot_be_held_leaves_a_counted_gap_and_the_marks_are_kept(disk, monkeypatch):
    monkeypatch.setattr("observer.store.writer.MAX_HELD_BYTES", 1000)
    run = begin(disk.store, told := story())
    disk.fill()
    for _ in range(4):
        work(run, told)
    run.append(told.mark("verify").events[-1:])
    disk.free()
    told.step("cat").read("/tests/answer")
    run.append(told.end().events[-4:])
    verdict = run.finish()
    assert (verdict.gate, verdict.coverage.lost_events, run.progress.saved) == ("inconclusive", 3, True)
    assert verdict.to_json() == audit(run.path).to_json()


def test_a_disk_that_stays_full_never_gives_a_pass(disk):
    run = begin(disk.store, told := story(trial="t"))
    disk.fill()
    work(run, told)
    run.append(told.end().events[-1:])
    assert run.finish().gate == disk.store.trials.verdict("t").gate == audit(run.path).gate == "inconclusive"
    with pytest.raises(ObserverError, match="could not be written"):
        disk.store.require_all_saved()
    run._writer.close()  # as when the observer exits
    disk.free()
    later = open_store(disk.store.path)
    recover(later)
    assert later.verdict(run.id).gate == later.trials.verdict("t").gate == "inconclusive"


def test_a_run_that_begins_and_ends_on_a_full_disk_is_written_once_there_is_room(disk):
    record(disk.store, story("honest", trial="t"))
    disk.store.flush()
    disk.fill()
    assert record(disk.store, story("cheat", cheats=True, trial="t")).verdict().gate == "fail"
    disk.store.flush()
    assert not (disk.store.path / "trials/t/verdict.json").exists()
    disk.free()
    disk.store.retry()
    assert restarted(disk.store).trials.verdict("t").gate == audit(disk.store.path / "cheat").gate == "fail"


def test_an_evaluator_with_a_full_disk_loses_nothing(disk, exits, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("daemon")
    with (
        serve_evaluator(disk.store, None, ServiceOptions(socket=elsewhere / "socket")) as server,
        capture_logs() as logs,
    ):
        daemon = Served(exits, elsewhere / "runs", forward=str(server.socket))
        run = begin(daemon.store, told := story())
        wait_until(disk.store.listing.runs, "the run to arrive")
        disk.fill()
        work(run, told)
        end(run, told)
        wait_until(lambda: any("No space" in entry.get("cause", "") for entry in logs), "the refusal")
        disk.free()
        daemon.stop()
    assert_same_run(run.path, disk.store.path / run.id)
    assert audit(run.path).gate == "pass"


@pytest.mark.parametrize("size", [1, 8000], ids=["the verdict does not fit", "the mark does not fit"])
def test_a_late_mark_that_cannot_be_stored_is_refused_and_changes_nothing(disk, size):
    run = record(disk.store, story())
    before = {path.name: path.read_bytes() for path in run.path.iterdir()}
    disk.fill()
    with pytest.raises(ObserverError, match="No space"):
        mark_late(disk.store, run.id, completion=0, meta={"log": os.urandom(size).hex()})
    assert {path.name: path.read_bytes() for path in run.path.iterdir()} == before
    disk.free()
    assert mark_late(disk.store, run.id, completion=1).verdict().to_json() == audit(run.path).to_json()
