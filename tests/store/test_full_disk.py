import os
import subprocess

import pytest
from structlog.testing import capture_logs

from observer.errors import ObserverError
from observer.evaluator import audit
from observer.service import Options, serve_evaluator
from observer.store import open_store
from observer.v1.events_pb2 import Mark
from tests.support.machine import require_root, wait_until
from tests.support.serving import Served, assert_same_run, begin, end, record, story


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


def test_a_disk_that_recovers_leaves_a_counted_gap_and_keeps_the_marks(disk):
    run = begin(disk.store, told := story())
    disk.fill()
    for _ in range(4):
        work(run, told)
    run.append(told.mark("verify").events[-1:])
    assert run.verdict().gate == "inconclusive"
    disk.free()
    told.step("cat").read("/tests/answer")
    run.append(told.end().events[-4:])
    verdict = run.finish()
    assert (verdict.gate, verdict.coverage.lost_events, run.saved) == ("inconclusive", 3, True)
    assert verdict.to_json() == audit(run.path).to_json()


def test_a_disk_that_stays_full_never_gives_a_pass(disk):
    run = begin(disk.store, told := story())
    disk.fill()
    work(run, told)
    run.append(told.end().events[-1:])
    assert run.finish().gate == run.verdict().gate == audit(run.path).gate == "inconclusive"
    assert not run.saved and sorted(os.listdir(run.path)) == ["events.rec", "policy.yaml"]
    disk.free()
    with pytest.raises(ObserverError, match="could not be written"):
        run.mark_late(Mark(completion=1))
    open_store(disk.store.path).recover()
    assert '"gate": "inconclusive"' in (run.path / "verdict.json").read_text()


def test_a_run_can_begin_on_a_full_disk(disk):
    disk.fill()
    assert record(disk.store, story("lost")).verdict().gate == "inconclusive"
    run = begin(disk.store, story(cheats=True))
    disk.free()
    assert run.finish().gate == audit(run.path).gate == "fail"


def test_an_evaluator_with_a_full_disk_loses_nothing(disk, exits, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("daemon")
    with serve_evaluator(disk.store, None, Options(socket=elsewhere / "socket")) as server, capture_logs() as logs:
        daemon = Served(exits, elsewhere / "runs", forward=str(server.socket))
        run = begin(daemon.store, told := story())
        wait_until(disk.store.runs, "the run to arrive")
        disk.fill()
        work(run, told)
        end(run, told)
        wait_until(lambda: any("No space" in entry.get("cause", "") for entry in logs), "the refusal")
        disk.free()
        daemon.stop()
    assert_same_run(run.path, disk.store.path / run.id)
    assert audit(run.path).gate == "pass"


def test_a_late_mark_that_cannot_be_stored_is_refused_and_changes_nothing(disk):
    run = record(disk.store, story())
    disk.fill()
    with pytest.raises(ObserverError, match="No space"):
        run.mark_late(Mark(completion=0, meta={"log": os.urandom(8000).hex()}))
    assert run.verdict().completion is None
    disk.free()
    run.mark_late(Mark(completion=1))
    assert run.verdict().to_json() == audit(run.path).to_json()
