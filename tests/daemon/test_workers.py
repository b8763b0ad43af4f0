"""Workers that die, stall or fall behind. Only their own runs may suffer, and none of those may pass."""

import os
import signal

import psutil
import pytest

from observer.client import Client
from tests.support.machine import wait_until
from tests.support.scenario import has_ended

POLICY = {"files": {"protected": ["/etc/passwd"]}}
FLOOD = "for i in $(seq 20000); do true 2>/dev/null < /absent/$i; done; true"


@pytest.fixture
def pair(daemon):
    """pair(flags) gives a daemon with two workers, and a container for each."""

    def start(*flags):
        observer = daemon(POLICY, flags=["--workers", "2", *flags])
        boxes = [observer.start(image="tiny"), observer.start(image="tiny")]
        for box in boxes:
            box.mark(None, "--meta", "begun=yes")
        assert worker_of(boxes[0]) != worker_of(boxes[1])
        return observer, *boxes

    return start


def worker_of(box):
    workers = psutil.Process(box.observer.process.pid).children()
    holders = [worker for worker in workers if any(box.name in file.path for file in worker.open_files())]
    assert len(holders) == 1
    return holders[0]


def stall(worker, exits):
    worker.send_signal(signal.SIGSTOP)
    exits.callback(lambda: worker.is_running() and worker.send_signal(signal.SIGCONT))
    wait_until(lambda: worker.status() == psutil.STATUS_STOPPED, "the worker to stop")


def reasons(run):
    return {gap["reason"] for gap in run.verdict["coverage"]["gaps"]}


def test_a_killed_worker_leaves_a_gap_in_its_own_runs_and_is_replaced(pair):
    observer, hit, spared = pair()
    worker_of(hit).kill()
    hit.mark(None, "--meta", "after=yes")
    later = observer.start(image="tiny")
    later.mark(None, "--meta", "begun=yes")
    assert len(psutil.Process(observer.process.pid).children()) == 2
    hit.sh("echo > /tmp/afterwards")
    run = hit.finish()
    assert (run.gate, reasons(run)) == ("inconclusive", {"observer_fault"})
    assert run.verdict["meta"] == {"begun": "yes", "after": "yes"} and run.events("open", path="/tmp/afterwards")
    assert (spared.finish().gate, later.finish().gate) == ("pass", "pass")


def test_a_violation_from_before_or_after_a_workers_death_fails_the_run(pair):
    _, before, after = pair()
    before.sh("cat /etc/passwd")
    before.mark(None, "--meta", "seen=yes")
    for worker in [worker_of(before), worker_of(after)]:
        worker.kill()
    after.mark(None, "--meta", "resumed=yes")
    after.sh("cat /etc/passwd")
    assert (before.finish().gate, after.finish().gate) == ("fail", "fail")


def test_a_stalled_worker_delays_no_other_run_and_is_replaced(pair, exits):
    observer, hit, spared = pair("--stall-seconds", "8")
    hit.sh("cat /etc/passwd")
    hit.mark(None, "--meta", "seen=yes")
    stalled = worker_of(hit)
    stall(stalled, exits)
    spared.mark("verify")
    assert spared.finish().gate == "pass" and stalled.status() == psutil.STATUS_STOPPED
    with Client(observer.socket) as client:
        assert client.verdict(hit.name, wait="none").gate == "fail"
    hit.mark("verify")
    assert not stalled.is_running()
    run = hit.finish()
    assert reasons(run) == {"observer_fault"} and run.events("mark", phase="verify")


def test_a_queue_that_overflows_costs_only_the_sandbox_that_filled_it(pair, exits):
    observer, flooder, neighbour = pair("--queue-kib", "256")
    # The next container goes to the first worker again.
    sharer = observer.start(image="tiny")
    sharer.mark(None, "--meta", "begun=yes")
    worker = worker_of(flooder)
    assert worker_of(sharer) == worker
    stall(worker, exits)
    for _ in range(2):  # The first may end before the supervisor has noticed it.
        flooder.sh(FLOOD)
        neighbour.mark(None, "--meta", "still=served")
    neighbour.sh("/bin/true")
    worker.send_signal(signal.SIGCONT)
    run = flooder.finish()
    assert (run.gate, reasons(run)) == ("inconclusive", {"lost_events"})
    failed_opens = run.events("open", path=lambda path: path.startswith("/absent/"))
    assert 0 < len(failed_opens) < 40000 <= len(failed_opens) + run.verdict["coverage"]["lost_events"]
    assert (neighbour.finish().gate, sharer.finish().gate) == ("pass", "pass")


def test_samples_that_a_lagging_worker_skips_show_in_the_verdict(pair, exits):
    _, box, _ = pair()
    worker = worker_of(box)
    stall(worker, exits)
    box.sh("sleep 2.5")
    worker.send_signal(signal.SIGCONT)
    run = box.finish()
    assert run.gate == "pass"
    assert [gap["reason"] for gap in run.verdict["coverage"]["minor_gaps"]] == ["samples_skipped"]


def test_workers_end_with_their_daemon(pair):
    observer, _, _ = pair()
    workers = psutil.Process(observer.process.pid).children()
    os.kill(observer.process.pid, signal.SIGKILL)
    wait_until(lambda: all(map(has_ended, workers)), "the workers to end")


def test_a_run_that_no_worker_has_written_outlasts_the_daemon(daemon, exits):
    observer = daemon()
    [worker] = psutil.Process(observer.process.pid).children()
    stall(worker, exits)
    box = observer.start(image="tiny", docker=["--label=observer.trial=t"])
    observer.wait_until(lambda: list(observer.out.glob(f".begun-*/[!.]*{box.name}*")), "the run's announcement")
    observer.engine.docker("rm", "--force", box.name)
    for process in (observer.process, worker):
        process.kill()
    observer.process.wait()
    for bookmark in observer.out.glob(".observed-*"):  # Then the engine is not asked, as if it had forgotten.
        bookmark.unlink()
    observer.restart()
    assert [(run.name, run.gate, run.verdict["trial"]) for run in observer.stop()] == [(box.name, "inconclusive", "t")]
    assert not list(observer.out.glob(".begun-*"))
