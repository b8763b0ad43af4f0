import os
import signal
import subprocess

import pytest

from observer.client import Client, NotFound
from observer.errors import InputError
from observer.service.subscription import Subscription
from observer.store import Retention, apply_retention
from observer.v1.events_pb2 import Event, Open
from observer.v1.service_pb2 import SubscribeRequest
from tests.support.machine import wait_until
from tests.support.serving import begin, end, python, record, story


def seqs(updates):
    return [event.seq for update in updates for event in update.events]


def rules(updates):
    return [finding.rule for update in updates for finding in update.findings]


def until_verdicts(updates, count):
    taken = []
    while sum(update.verdict is not None for update in taken) < count:
        taken.append(next(updates))
    return taken


def follow(client, *sandbox, **filters):
    with client.subscribe(*sandbox, **filters) as updates:
        return list(updates)


def test_a_stream_carries_events_then_findings_as_they_arise_then_the_verdict(served):
    run = begin(served.store, told := story())
    with served.client.subscribe("box") as updates:
        first = next(updates)
        assert (list(first.events), first.run.name, first.findings) == (told.events, "box", ())
        told.init.read("/tests/answer")
        run.append(told.events[-1:])
        second = next(updates)
        assert (seqs([second]), rules([second])) == ([len(told.events)], ["protected-read"])
        end(run, told)
        assert list(updates)[-1].verdict.gate == "fail"


def test_a_stream_of_all_runs_takes_in_future_ones_and_late_marks(served):
    record(served.store, story("ended"))
    live = begin(served.store, told := story("live"))
    with served.client.subscribe() as updates:
        end(live, told)
        record(served.store, story("future"))
        taken = until_verdicts(updates, 2)
        served.client.mark("ended", completion=1)
        revised = next(updates)
    for run_id in ("live", "future"):
        assert seqs(update for update in taken if update.run_id == run_id) == list(range(1, len(told.events) + 1))
    assert {update.run_id for update in taken} == {"live", "future"}
    assert (revised.run_id, len(revised.events), revised.verdict.completion) == ("ended", 1, 1)


def test_a_verdict_is_sent_once_however_often_its_run_is_announced(served):
    run = record(served.store, story())
    subscription = Subscription(served.store, SubscribeRequest(), None)
    assert subscription._advance(run.id)[0].HasField("verdict")
    assert subscription._advance(run.id) == (None, False)


def test_a_trials_stream_takes_a_run_that_joins_from_its_start(served):
    begin(served.store, story("other", name="other"))
    begin(served.store, told := story())
    with served.client.subscribe(trial="t") as updates:
        served.client.mark("box", trial="t")
        update = next(updates)
    assert (update.run_id, update.run.trials, len(update.events)) == ("run-1", ("t",), len(told.events) + 1)


def test_filters(served):
    told = story(cheats=True)
    told.step("ls").open("/tests/absent", read=True, error=2)
    record(served.store, told)
    assert {e.WhichOneof("kind") for u in follow(served.client, "box", kinds=["exec"]) for e in u.events} == {"exec"}
    everything = follow(served.client, "box", kinds=[])
    serious = follow(served.client, "box", kinds=[], severity="violation")
    assert seqs(everything) == [] and len(rules(everything)) == 2
    assert [finding.severity for update in serious for finding in update.findings] == ["violation"]


def test_skip_past_sends_only_what_is_new(served):
    run = begin(served.store, told := story(cheats=True))
    with served.client.subscribe("box", skip_past=True) as updates:
        end(run, told)
        taken = list(updates)
    assert (seqs(taken), rules(taken)) == ([len(told.events)], [])


def test_resuming_at_any_point_repeats_nothing_and_misses_nothing(served):
    told = story(cheats=True, reads=3).end()
    run = served.store.create("run-1", told.policy)
    for event in told.events:
        run.append([event])
    run.finish()
    violation = run.verdict().findings[0].evidence[0]
    for start in range(1, len(told.events) + 2):
        with served.client.subscribe(resume={"run-1": start, "deleted": 5}) as updates:
            taken = until_verdicts(updates, 1)
        assert seqs(taken) == list(range(start, len(told.events) + 1))
        assert rules(taken) == ["protected-read"] * (start <= violation)


def test_one_damaged_run_does_not_end_the_stream_of_the_others(served):
    damaged = record(served.store, story("damaged"))
    (damaged.path / "events.rec").write_bytes(b"")
    record(served.store, story("sound", at=1))
    with served.client.subscribe(include_ended=True) as updates:
        assert next(updates).run_id == "sound"
    with pytest.raises(InputError, match="was changed"):
        follow(served.client, "damaged")


def test_bad_requests(served):
    with pytest.raises(InputError, match="'opne' is not a kind"):
        follow(served.client, kinds=["opne"])
    with pytest.raises(NotFound):
        follow(served.client, "absent")


def test_a_server_that_stops_sends_the_rest_first(served):
    with served.client.subscribe() as updates:
        record(served.store, told := story(reads=500))
        served.stop()
        assert len(seqs(updates)) == len(told.events)


STALLED = """
import contextlib, sys
from observer.client import Client
with contextlib.ExitStack() as stack:
    for _ in range(100):
        stack.enter_context(stack.enter_context(Client(sys.argv[1])).subscribe())
    print(flush=True)
    sys.stdin.read()
"""


def test_streams_that_nobody_reads_stall_nobody_and_leave_nothing_behind(served, exits):
    run = begin(served.store, told := story())
    served.client.runs()
    descriptors = len(os.listdir("/proc/self/fd"))
    stalled = python(exits, STALLED, served.socket, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    stalled.stdout.readline()
    stalled.send_signal(signal.SIGSTOP)
    with Client(served.socket) as other, other.subscribe("box") as unread:
        # Far more than the sockets and gRPC's windows hold.
        for _ in range(40):
            run.append([Event(open=Open(path=b"/workspace/" + b"x" * 4000))] * 200)
        served.client.mark("box", phase="verify")
        end(run, told)
        expected = list(range(1, run.progress.info.last_seq + 1))
        assert seqs(follow(served.client, "box")) == expected
        assert seqs(unread) == expected
    stalled.kill()
    wait_until(lambda: len(os.listdir("/proc/self/fd")) <= descriptors + 2, "the streams to be freed")


def test_a_stalled_stream_does_not_keep_the_server_from_stopping(served):
    run = begin(served.store, story())
    run.append([Event(open=Open(path=b"x" * 4000))] * 8000)
    with served.client.subscribe():
        served.stop()
    assert not served.socket.exists()


@pytest.mark.parametrize("follow", [{"sandbox": "run-1"}, {"trial": "t"}])
def test_a_stream_says_so_when_retention_takes_its_run(served, monkeypatch, follow):
    record(served.store, story(trial="t"))
    served.store.flush()
    begin_stream = Subscription.begin

    def begin_and_lose_the_run(subscription):
        run_ids = begin_stream(subscription)
        apply_retention(served.store, Retention(max_seconds=0))
        return run_ids

    monkeypatch.setattr(Subscription, "begin", begin_and_lose_the_run)
    with served.client.subscribe(**follow) as updates, pytest.raises(InputError, match="run-1 was deleted"):
        next(updates)
