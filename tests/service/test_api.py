import json
import math
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from observer.client import Client, NotFound
from observer.errors import InputError, ObserverError
from observer.recording import Recording
from observer.store import Retention, apply_retention
from observer.v1 import service_pb2 as pb
from observer.v1.service_pb2_grpc import ObserverServiceStub
from tests.support.serving import Served, begin, end, record, story


@pytest.fixture
def channel(served):
    with grpc.insecure_channel(f"unix:{served.socket}") as channel:
        yield channel


def cheat_in_flight(served, **start):
    """A live run whose violation is still in the kernel's ring."""
    run = begin(served.store, told := story(**start))
    told.init.read("/tests/answer")
    served.sandboxes.in_flight[run.id] = told.events[-1:]
    return run


def test_a_mark_comes_after_all_that_happened_before_it(served):
    run = cheat_in_flight(served)
    assert served.client.mark("box", phase="verify") == run.id
    assert [event.WhichOneof("kind") for event in Recording(run.path).events()][-2:] == ["open", "mark"]


def test_a_live_verdict_waits_for_a_barrier_unless_told_not_to(served):
    cheat_in_flight(served)
    assert served.client.verdict("box", wait="none").gate == "pass"
    verdict = served.client.verdict("box")
    assert (verdict.gate, verdict.final, verdict.findings[0].rule) == ("fail", False, "protected-read")


def test_a_trials_verdict_covers_live_and_ended_runs(served):
    record(served.store, story("first", trial="t"))
    cheat_in_flight(served, trial="t", at=1)
    record(served.store, story("other", trial="u"))
    verdict = served.client.trial_verdict("t")
    assert (verdict.gate, verdict.final, verdict.run_ids) == ("fail", False, ("first", "run-1"))
    assert served.client.trial_verdict("u").final


def test_a_verdict_can_wait_for_the_end(served):
    run = begin(served.store, told := story())
    with ThreadPoolExecutor() as threads:
        verdict = threads.submit(served.client.verdict, "box", wait="end")
        with pytest.raises(TimeoutError):
            verdict.result(0.2)
        end(run, told)
        assert verdict.result().final
        assert verdict.result().data == json.loads((run.path / "verdict.json").read_text())


@pytest.mark.parametrize("name", ["run-1", "box", "/box", "c" * 12, "c" * 64])
def test_a_sandbox_that_has_gone_can_still_be_marked(served, name):
    record(served.store, story("older", at=-1))
    run = record(served.store, story())
    served.client.mark(name, completion=1, meta={"model": "m"})
    assert served.client.verdict(name).score == json.loads((run.path / "verdict.json").read_text())["score"] == 1


def test_only_a_lasting_server_knows_earlier_runs_by_name(served, exits, tmp_path):
    record(served.store, story(trial="t"))
    passing = Served(exits, served.store.path)
    with pytest.raises(NotFound):
        passing.client.mark("box", completion=1)
    with pytest.raises(NotFound):
        passing.client.trial_verdict("t")
    assert passing.client.verdict("run-1").gate == "pass"
    assert Served(exits, served.store.path, lasting=True, socket=tmp_path / "s").client.verdict("box").gate == "pass"


@pytest.mark.parametrize("name", ["absent", "ccc", "../runs/run-1", "trials", "\x1b[2J\udcff", "é" * 50_000])
def test_what_was_not_observed_is_not_found(served, name):
    record(served.store, story(trial="t"))
    for ask in (served.client.verdict, served.client.trial_verdict, served.client.mark):
        with pytest.raises(NotFound):
            ask(name)


@pytest.mark.parametrize(
    "mark",
    [
        {"completion": 1.5},
        {"completion": math.nan},
        {"meta": {"a": "x" * 70_000}},
        {"phase": "grade"},
        {"policy": {"files": 3}},
    ],
)
def test_a_bad_mark_is_refused(served, mark):
    run = begin(served.store, told := story())
    with pytest.raises(InputError):
        served.client.mark("box", **mark)
    assert run.progress.info.last_seq == len(told.events)


def test_a_restarted_containers_verdict_by_name_covers_all_its_runs(served):
    record(served.store, story("before", cheats=True, container_id="c" * 64))
    begin(served.store, story("after", at=1, container_id="c" * 64))
    record(served.store, story("namesake", cheats=True, at=-1))
    assert served.client.verdict("after").gate == "pass"
    for name in ("box", "c" * 12):
        verdict = served.client.verdict(name)
        assert (verdict.gate, verdict.final, [each.data["run_id"] for each in verdict.findings]) == (
            "fail",
            False,
            ["before"],
        )


def test_a_restarted_container_cannot_pass_without_its_earlier_run(served):
    before = record(served.store, story("before", cheats=True, container_id="c" * 64))
    begin(served.store, story("after", at=1, container_id="c" * 64))
    apply_retention(served.store, Retention(max_seconds=0))
    assert served.client.verdict("box").gate == "fail"
    (before.path / "events.rec").unlink()
    assert served.client.verdict("box").gate == "inconclusive"


def test_marks_that_wait_for_a_stalled_run_hold_up_no_other(served):
    begin(served.store, story("stalled"))
    begin(served.store, story("sound"))
    served.sandboxes.stalled.add("stalled")

    def give_up(_):
        with Client(served.socket, timeout=0.5) as client, pytest.raises(ObserverError):
            client.mark("stalled")

    with ThreadPoolExecutor(35) as threads:
        list(threads.map(give_up, range(70)))
    assert served.client.mark("sound") == "sound"


def test_runs_are_listed_in_pages_the_newest_first(served, channel):
    for number in range(4):
        record(served.store, story(f"run-{number}", at=number, trial=f"t{number % 2}"))
    begin(served.store, story("live", at=9))
    assert [(run.run_id, run.gate) for run in served.client.runs(trial="t1")] == [("run-3", "pass"), ("run-1", "pass")]
    assert [(run.run_id, run.end_time) for run in served.client.runs(live_only=True)] == [("live", None)]
    pages, token = [], ""
    while token or not pages:
        page = ObserverServiceStub(channel).ListRuns(pb.ListRunsRequest(page_size=2, page_token=token))
        pages.append([run.run_id for run in page.runs])
        token = page.next_page_token
    assert pages == [["live", "run-3"], ["run-2", "run-1"], ["run-0"]]


def test_other_languages_get_typed_fields(served, channel):
    record(served.store, story(cheats=True))
    verdict = ObserverServiceStub(channel).GetVerdict(pb.GetVerdictRequest(sandbox="box")).verdict
    assert (verdict.gate, verdict.HasField("security"), verdict.HasField("score")) == (pb.GATE_FAIL, True, False)
    assert (verdict.findings[0].severity, verdict.findings[0].blame) == (pb.SEVERITY_VIOLATION, pb.BLAME_AGENT)


def test_health_and_reflection(channel):
    health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert health.status == health.SERVING
    ask = reflection_pb2.ServerReflectionRequest
    requests = [ask(list_services=""), ask(file_containing_symbol="observer.v1.ObserverService")]
    services, file = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo(iter(requests))
    assert "observer.v1.ObserverService" in [service.name for service in services.list_services_response.service]
    assert b"GetTrialVerdict" in file.file_descriptor_response.file_descriptor_proto[0]


def test_a_trials_verdict_waits_for_a_container_that_is_just_starting(served):
    record(served.store, story("first", trial="one"))
    served.sandboxes.wait_for_trial = lambda trial: begin(served.store, story("starting", cheats=True, trial=trial))
    assert served.client.trial_verdict("one").gate == "fail"
