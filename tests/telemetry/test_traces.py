import hashlib
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from observer.errors import InputError, ObserverError
from observer.telemetry import Telemetry, traces
from observer.telemetry import collector as otlp
from tests.support.machine import PATIENCE, wait_until
from tests.support.serving import Served, begin, end, record, story
from tests.support.views import TYPED, typing


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.status if self.path == "/v1/traces" else 404
        self.server.calls += 1
        if status == 200:
            self.server.spans += [
                span for each in request.resource_spans for scope in each.scope_spans for span in scope.spans
            ]
        self.send_response(status)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def collector(exits):
    server = exits.enter_context(HTTPServer(("127.0.0.1", 0), Collector))
    server.spans, server.status, server.calls = [], 200, 0
    threading.Thread(target=server.serve_forever, args=(0.02,)).start()
    exits.callback(server.shutdown)
    return server


@pytest.fixture
def served(exits, tmp_path, collector, monkeypatch):
    monkeypatch.setattr(traces, "_EXIT_SECONDS", PATIENCE)
    return Served(exits, tmp_path / "runs", telemetry=Telemetry(otlp=f"http://127.0.0.1:{collector.server_port}"))


@pytest.fixture
def promptly(monkeypatch):
    for name in ("SETTLE_SECONDS", "_ROUND_SECONDS"):
        monkeypatch.setattr(traces, name, 0.02)
    monkeypatch.setattr(otlp, "FIRST_PAUSE_SECONDS", 0.02)


def facts(span):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in span.attributes}


def below(spans, parent):
    found = [span for span in spans if span.parent_span_id == (parent.span_id if parent else b"")]
    return sorted(found, key=lambda span: span.start_time_unix_nano)


def trace_id(name):
    return hashlib.sha256(name.encode()).digest()[:16]


def test_a_trial_is_a_trace_with_steps_as_spans_and_findings_as_their_events(served, collector):
    cheat = story("cheat", cheats=True, trial="one")
    cheat.mark("verify", step_name="grading")
    cheat.step("pytest -q").exit(1)
    record(served.store, cheat)
    record(served.store, story("other", trial="one"))
    served.client.mark("cheat", completion=1, meta={"model": "small"})
    served.stop()

    spans = collector.spans
    assert {span.trace_id for span in spans} == {trace_id("one")}
    [trial] = below(spans, None)
    assert (trial.name, trial.status.code) == ("trial", Status.STATUS_CODE_ERROR)
    wanted = {
        "observer.trial": "one",
        "observer.gate": "fail",
        "observer.completion": 1,
        "observer.meta.model": "small",
    }
    assert facts(trial).items() >= wanted.items()
    runs = {facts(span)["observer.run.id"]: span for span in below(spans, trial)}
    assert {name: facts(span)["observer.gate"] for name, span in runs.items()} == {"cheat": "fail", "other": "pass"}
    *_, agent, verifier = below(spans, runs["cheat"])
    assert (agent.name, verifier.name) == ("agent step", "verify step")
    wanted = {"process.command_line": "pytest -q", "process.exit.code": 1, "observer.step.name": "grading"}
    assert facts(verifier).items() >= wanted.items()
    [(span, event)] = [(span, event) for span in spans for event in span.events]
    assert (span, event.name, facts(event)["observer.finding.severity"]) == (agent, "protected-read", "violation")
    [read] = [each for each in cheat.events if each.open.path == b"/tests/answer"]
    assert event.time_unix_nano == pytest.approx(read.time_ns, abs=1000, rel=0)
    assert trial.start_time_unix_nano <= agent.start_time_unix_nano <= event.time_unix_nano <= agent.end_time_unix_nano


def test_typed_commands_are_spans_with_their_findings_and_the_harnesss_polling_is_not(served, collector):
    record(served.store, typing())
    served.stop()
    [run] = below(collector.spans, None)
    spans = below(collector.spans, run)
    commands = [span for span in spans if span.name == "agent command"]
    told = [(facts(span)["observer.command.text"], facts(span).get("process.exit.code")) for span in commands]
    assert told == list(zip(TYPED, [None, 2, None, 0], strict=True))
    assert [[event.name for event in span.events] for span in commands] == [[], [], ["protected-read"], []]
    assert len(spans) == len(commands) + 2  # The container's own command, and the step that started tmux.


def test_a_reused_container_gives_each_trial_its_own_steps_and_a_lone_run_is_a_trace(served, collector):
    reused = story("reused", cheats=True, trial="first")
    reused.mark("agent", trial="second")
    reused.step("make").exit()
    record(served.store, reused)
    record(served.store, story("lone"))
    served.stop()

    second = [span for span in collector.spans if span.trace_id == trace_id("second")]
    assert [facts(span).get("process.command_line") for span in second if "step" in span.name] == ["make"]
    assert [span.trace_id for span in collector.spans if span.events] == [trace_id("first")]
    assert {span.trace_id: (span.name, facts(span)["observer.gate"]) for span in below(collector.spans, None)} == {
        trace_id("first"): ("trial", "fail"),
        trace_id("second"): ("trial", "pass"),
        trace_id("lone"): ("run", "pass"),
    }


def test_a_trial_waits_for_its_last_run_and_a_later_revision_repeats_no_run(promptly, served, collector):
    told = story("slow", trial="one", cheats=True)
    slow = begin(served.store, told)
    record(served.store, story("quick", trial="one"))
    record(served.store, story("witness"))
    assert {span.trace_id for span in wait_until(lambda: collector.spans)} == {trace_id("witness")}
    end(slow, told)
    wait_until(lambda: [span for span in collector.spans if span.name == "trial"])
    served.client.mark("slow", completion=1)
    served.stop()

    assert [facts(span).get("observer.completion") for span in collector.spans if span.name == "trial"] == [None, 1]
    assert sorted(facts(span)["observer.run.id"] for span in collector.spans if span.name == "run") == [
        "quick",
        "slow",
        "witness",
    ]


def test_an_unfinished_trial_claims_no_gate(served, collector):
    begin(served.store, story("live", trial="one"))
    record(served.store, story("done", trial="one"))
    served.stop()
    assert [facts(span) for span in below(collector.spans, None)] == [{"observer.trial": "one"}]


def test_what_a_collector_could_not_take_is_sent_once_it_is_back(promptly, served, collector):
    collector.status = 503
    record(served.store, story())
    wait_until(lambda: collector.calls > 1)
    collector.status = 200
    served.stop()
    wait_until(lambda: collector.spans)
    assert [span.name for span in below(collector.spans, None)] == ["run"]


def test_a_refused_batch_is_sent_once_and_holds_up_no_other(promptly, served, collector):
    collector.status = 400
    record(served.store, story("first"))
    wait_until(lambda: collector.calls)
    collector.status = 200
    record(served.store, story("second"))
    served.stop()
    assert collector.calls == 2 and len(below(collector.spans, None)) == 1


def test_a_command_that_is_not_text_is_still_sent(served, collector):
    told = story()
    told.step("cat", argv=[b"cat", b"\xff\x1b[2J"]).read(b"/tests/\xfe")
    record(served.store, told)
    served.stop()
    [step] = [span for span in collector.spans if span.events]
    assert facts(step)["process.command_line"].startswith("cat ")
    assert facts(step)["process.command_line"].isprintable()


def test_a_collector_that_never_answers_stalls_neither_verdicts_nor_the_exit(promptly, exits, tmp_path, monkeypatch):
    monkeypatch.setattr(otlp, "CALL_SECONDS", 3600)
    monkeypatch.setattr(traces, "_EXIT_SECONDS", 0.1)
    silent = exits.enter_context(socket.create_server(("127.0.0.1", 0)))
    served = Served(exits, tmp_path / "runs", telemetry=Telemetry(otlp=f"http://127.0.0.1:{silent.getsockname()[1]}"))
    record(served.store, story("first"))
    with silent.accept()[0] as call:
        assert call.recv(4) == b"POST"
        record(served.store, story("second", cheats=True))
        assert served.client.verdict("second").gate == "fail"
        served.stop()
        call.sendall(b"HTTP/1.0 400 Bad Request\r\n\r\n")


@pytest.mark.parametrize(
    "url", ["collector:4318", "grpc://collector:4317", "http://", "http://host:port", "http://[", ""]
)
def test_an_address_that_is_not_http_is_refused(url):
    with pytest.raises(InputError, match="--otlp is not an HTTP address"):
        Telemetry(otlp=url)


def test_the_missing_extra_is_named(exits, tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, traces.__name__)
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    with pytest.raises(ObserverError, match=r"-m pip install .*'opentelemetry-sdk>="):
        Served(exits, tmp_path / "runs", telemetry=Telemetry(otlp="http://127.0.0.1:1"))
