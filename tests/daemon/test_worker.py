"""How one worker shares its time, with built jobs and no kernel."""

import socket
import threading

import pytest

from observer.daemon import messages
from observer.daemon.channel import Channel
from observer.daemon.pipeline import Pipeline
from observer.daemon.worker import Worker
from observer.sandboxes.sandbox import Sandbox
from observer.store import open_store
from observer.v1.events_pb2 import Environment, Mark, RunEnd, RunStart
from tests.support.machine import PATIENCE, wait_until


class Supervising:
    """The supervisor's end of a worker that runs on threads of this process."""

    def __init__(self, exits, folder):
        store = open_store(folder)
        ours, theirs = socket.socketpair()
        self.channel, self.reports = Channel(exits.enter_context(ours)), []
        setup = messages.WorkerSetup("{}", store.root.fd, store.path, None, 1 << 20, ("warning", False))
        threading.Thread(target=Worker(Channel(theirs), setup).serve, daemon=True).start()

    def begin(self, *run_ids):
        for run_id in run_ids:
            self.send(messages.BeginRun(run_id, Sandbox(RunStart(run_id=run_id), Environment()), 1, 0))
            self.barrier(run_id)

    def send(self, *jobs):
        self.channel.send(jobs, wait=True)

    def barrier(self, run_id, *before):
        self.send(*before, messages.PassBarrier(run_id, question := len(self.reports), Mark(), 1))
        return self.wait_for(messages.Answer, lambda answer: answer[:2] == (run_id, question)).value

    def wait_for(self, kind, condition):
        def found():
            self.reports += self.channel.receive(wait_for_rest=False)
            return [report for report in self.reports if isinstance(report, kind) and condition(report)]

        return wait_until(found, kind.__name__)[0]


@pytest.fixture
def worker(exits, tmp_path):
    return Supervising(exits, tmp_path / "runs")


def test_a_mark_on_a_quiet_run_goes_ahead_of_other_runs_backlog(worker, monkeypatch):
    turns = []
    monkeypatch.setattr(Pipeline, "take_records", lambda pipeline, records: turns.append("records"))
    monkeypatch.setattr(Pipeline, "after_mark", lambda *_: None)
    worker.begin("busy-1", "busy-2", "quiet")
    monkeypatch.setattr(Pipeline, "pass_barrier", lambda *_: turns.append("mark"))
    backlog = [messages.TakeRecords(run_id, bytes(256 << 10)) for _ in range(50) for run_id in ("busy-1", "busy-2")]
    assert worker.barrier("quiet", *backlog)
    wait_until(lambda: len(turns) == 101, "the backlog to be taken")
    assert turns.index("mark") <= 4


def test_a_run_that_hangs_in_its_sandboxs_files_holds_up_no_other(worker, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(Pipeline, "take_records", lambda *_: released.wait(PATIENCE))
    worker.begin("hung", "other")
    assert worker.barrier("other", messages.TakeRecords("hung", b"?"))
    assert not any(isinstance(report, messages.Consumed) for report in worker.reports)
    released.set()
    assert worker.barrier("hung")


def test_a_fault_in_a_job_becomes_a_gap(worker, monkeypatch):
    monkeypatch.setattr(Pipeline, "take_records", lambda *_: 1 / 0)
    worker.begin("run")
    worker.send(messages.TakeRecords("run", b"?"), messages.EndRun("run", RunEnd.REASON_EXITED, [], 2))
    verdict = worker.wait_for(messages.Published, lambda report: report.update.result).update.result.verdict
    assert (verdict.gate, verdict.coverage.gaps[0].reason) == ("inconclusive", "observer_fault")
    assert worker.barrier("run") is False
