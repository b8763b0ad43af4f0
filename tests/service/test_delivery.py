import subprocess
from dataclasses import replace
from pathlib import Path

import grpc
import pytest

from observer.client import Client, NotFound
from observer.errors import InputError, ObserverError
from observer.evaluator import audit
from observer.service import forwarder
from observer.service.receiver import Receiver
from observer.store import open_store
from observer.v1.delivery_pb2 import DeliverRequest
from observer.v1.delivery_pb2_grpc import DeliveryServiceStub
from tests.support.machine import wait_until
from tests.support.serving import (
    POLICY,
    Served,
    assert_same_run,
    authority,
    begin,
    end,
    free_port,
    python,
    record,
    start_evaluator,
    story,
    tls_flags,
)

# Appends a hundred events for each line of input, and ends its run with the input.
DAEMON = """
import sys
from contextlib import ExitStack
from pathlib import Path
from observer.client import Tls
from tests.support.serving import Served, assert_same_run, free_port, begin, end, story
out, address, *tls = sys.argv[1:]
with ExitStack() as exits:
    store = Served(exits, Path(out), forward=address, tls=Tls(*tls)).store
    run = begin(store, told := story(Path(out).name, trial="t"))
    for line in sys.stdin:
        for _ in range(100):
            told.init.read(line.strip())
        run.append(told.events[-100:])
    end(run, told)
"""


def received(client):
    return {run.run_id: run.last_seq for run in client.runs()}


@pytest.fixture
def evaluator(exits, tmp_path):
    process = start_evaluator(exits, tmp_path / "evaluator")
    process.client = exits.enter_context(Client(process.socket))
    return process


def test_two_daemons_feed_one_evaluator_over_mutual_tls_though_it_is_killed(exits, tmp_path):
    issue, address, out = authority(tmp_path / "pki"), f"127.0.0.1:{free_port()}", tmp_path / "evaluator"
    flags, reader = ["--listen", address, *tls_flags(issue("evaluator"))], issue("reader")
    first = start_evaluator(exits, out, *flags)
    daemons = {}
    for name in ("honest", "cheat"):
        tls = issue(name)
        daemons[name] = python(
            exits, DAEMON, tmp_path / name, address, tls.cert, tls.key, tls.ca, stdin=subprocess.PIPE
        )

    def work(path, *names):
        for name in names or daemons:
            print(path, file=daemons[name].stdin, flush=True)

    work("/workspace/before")
    with Client(address, tls=reader) as client:
        wait_until(lambda: sum(seq > 100 for seq in received(client).values()) == 2, "both runs to arrive")
    work("/workspace/during")
    first.kill()
    first.wait()
    with open(out / "cheat" / "events.rec", "ab") as file:
        file.write(b"\xff\0\0\0 half a batch")
    work("/tests/answer", "cheat")
    start_evaluator(exits, out, *flags)
    work("/workspace/after")
    for daemon in daemons.values():
        daemon.communicate()
    for name, daemon in daemons.items():
        assert daemon.returncode == 0
        assert_same_run(tmp_path / name / name, out / name)
    with Client(address, tls=reader) as client:
        assert {run.run_id: run.gate for run in client.runs()} == {"honest": "pass", "cheat": "fail"}
        assert client.trial_verdict("t").gate == "fail"


def test_a_client_needs_a_certificate_from_the_servers_authority(exits, tmp_path):
    issue = authority(tmp_path / "pki")
    tls, stranger = issue("server"), authority(tmp_path / "other")("stranger")
    address = f"127.0.0.1:{Served(exits, tmp_path / 'runs', listen='127.0.0.1:0', tls=tls).server.port}"
    with Client(address, tls=issue("client")) as client:
        assert client.runs() == []
    for refused in (None, stranger, replace(stranger, ca=tls.ca)):
        with Client(address, tls=refused) as client, pytest.raises(ObserverError, match="cannot reach"):
            client.runs()
    with grpc.secure_channel(address, grpc.ssl_channel_credentials(Path(tls.ca).read_bytes())) as no_certificate:
        with pytest.raises(grpc.RpcError) as error:
            no_certificate.unary_unary("/grpc.health.v1.Health/Check")(b"")
        assert error.value.code() == grpc.StatusCode.UNAVAILABLE


def test_a_restarted_daemon_delivers_what_it_had_not(exits, tmp_path, monkeypatch):
    out, address = tmp_path / "evaluator", str(tmp_path / "evaluator.sock")
    monkeypatch.setattr(forwarder, "_DRAIN_SECONDS", 0.1)
    first = Served(exits, tmp_path / "runs", forward=address)
    record(first.store, story("ended", reads=20_000))
    begin(first.store, story("interrupted")).evict()
    first.stop()
    monkeypatch.undo()
    start_evaluator(exits, out, "--socket", address)
    second = Served(exits, tmp_path / "runs", forward=address)
    second.stop()
    for run_id in ("ended", "interrupted"):
        assert_same_run(tmp_path / "runs" / run_id, out / run_id)
    assert audit(out / "interrupted").gate == "inconclusive" and all(
        run.is_delivered for run in map(second.store.get, ("ended", "interrupted"))
    )


def test_an_evaluator_serves_streams_and_verdicts_and_follows_late_marks(exits, tmp_path, evaluator):
    daemon = Served(exits, tmp_path / "runs", forward=str(evaluator.socket))
    with evaluator.client.subscribe(kinds=[]) as updates:
        run = begin(daemon.store, told := story(cheats=True))
        assert next(updates).findings[0].rule == "protected-read"
        for ask_the_daemon in (evaluator.client.verdict, evaluator.client.mark):
            with pytest.raises(InputError, match="ask the daemon"):
                ask_the_daemon("box")
        end(run, told)
        assert evaluator.client.verdict("box", wait="end").gate == "fail"
        daemon.client.mark("box", completion=1)
        assert any(update.verdict and update.verdict.completion == 1 for update in updates)
    assert_same_run(run.path, tmp_path / "evaluator" / run.id)
    evaluator.terminate()
    assert evaluator.wait() == 0 and not evaluator.socket.exists()


def test_an_evaluator_can_have_a_policy_of_its_own(exits, tmp_path):
    evaluator = start_evaluator(exits, tmp_path / "evaluator", "--policy", "default")
    daemon = Served(exits, tmp_path / "runs", forward=str(evaluator.socket))
    assert record(daemon.store, story(cheats=True)).verdict().gate == "fail"
    daemon.stop()
    assert audit(tmp_path / "evaluator" / "run-1").gate == "pass"


def test_deliveries_may_repeat_or_overlap_but_nothing_else(exits, evaluator):
    events = story(reads=5).events
    stub = DeliveryServiceStub(exits.enter_context(grpc.insecure_channel(f"unix:{evaluator.socket}")))

    def offer(events, start=events[0].time_ns, **fields):
        request = DeliverRequest(**{"run_id": "r", "policy": "{}", **fields}, start_time_ns=start, events=events)
        try:
            return stub.Deliver(request).next_seq
        except grpc.RpcError as error:
            return error.code().name

    assert [offer([]), offer(events[2:])] == [1, 1]
    with pytest.raises(NotFound):
        evaluator.client.verdict("r")
    assert [offer(part) for part in (events[:4], events[:4], events[6:], events[2:8])] == [5, 5, 5, 9]
    assert offer(events[8:], start=1) == "ALREADY_EXISTS"
    assert offer(events[8::2]) == offer(events, run_id="../r") == "INVALID_ARGUMENT"
    assert offer(events, run_id="s", policy="files: 3") == "INVALID_ARGUMENT"
    # The daemon lost the rest, as in a power cut.
    offer([], end_seq=7)
    assert evaluator.client.verdict("r").gate == "inconclusive"


@pytest.mark.parametrize(("cheats", "gate"), [(False, "inconclusive"), (True, "fail")])
def test_an_evaluator_gives_up_on_a_silent_daemon_and_refuses_its_return(exits, tmp_path, cheats, gate):
    evaluator = start_evaluator(exits, tmp_path / "evaluator", "--give-up-after", "1s")
    stub = DeliveryServiceStub(exits.enter_context(grpc.insecure_channel(f"unix:{evaluator.socket}")))
    told = story(cheats=cheats, trial="t")
    request = DeliverRequest(run_id="run-1", policy=POLICY, start_time_ns=told.events[0].time_ns, events=told.events)
    stub.Deliver(request)
    verdict = exits.enter_context(Client(evaluator.socket)).trial_verdict("t", wait="end")
    assert verdict.gate == gate and "heard nothing" in str(verdict.data["coverage"]["gaps"])
    for number in range(5):
        told.init.read(f"/workspace/{number}")
    request.events.extend(told.end().events[len(request.events) :])
    with pytest.raises(grpc.RpcError, match="has closed run-1"):
        stub.Deliver(request)
    assert audit(tmp_path / "evaluator/run-1").gate == gate


def test_only_silent_runs_are_given_up(tmp_path):
    store = open_store(tmp_path)
    silent, busy = begin(store, story("silent")), begin(store, story("busy"))
    silent.last_used -= 7200
    silent.evict()
    Receiver(store, None, None).close_silent_runs(3600)
    assert (silent.progress.ended, busy.progress.ended) == (True, False)
