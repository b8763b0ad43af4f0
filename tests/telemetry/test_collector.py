import gzip
import threading
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from structlog.testing import capture_logs

from observer.errors import InputError
from observer.telemetry import collector as otlp

NOW = 1_800_000_000


class Scripted(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.received = self.headers, self.rfile.read(int(self.headers["Content-Length"]))
        status, headers, body = self.server.answer
        if status:
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(exits, monkeypatch):
    server = exits.enter_context(HTTPServer(("127.0.0.1", 0), Scripted))
    threading.Thread(target=server.serve_forever, args=(0.02,)).start()
    exits.callback(server.shutdown)
    server.now, server.url = 0, f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setattr(otlp, "time", SimpleNamespace(monotonic=lambda: server.now, time=lambda: NOW))
    return server


def seconds_until_due(server, collector, leaving=False):
    start = server.now
    while not collector.is_due(leaving=leaving):
        server.now += 0.125
    return server.now - start


@pytest.mark.parametrize("status", [None, 429, 502, 503, 504])
def test_a_passing_fault_is_tried_again_after_ever_longer_pauses(server, status):
    server.answer, collector = (status, {}, b""), otlp.Collector(server.url)
    with capture_logs() as log:
        for pause in (1, 2, 4, 8, 16, 32, 60, 60):
            assert not collector.send([]) and collector.is_due(leaving=True)
            assert 0.8 * pause <= seconds_until_due(server, collector) <= 1.2 * pause + 0.125
    assert len(log) == 1
    server.answer = 200, {}, b""
    assert collector.send([])
    server.answer = status, {}, b""
    assert not collector.send([]) and seconds_until_due(server, collector) < 1.5


@pytest.mark.parametrize(("header", "seconds"), [("90", 90), (formatdate(NOW + 30), 30), ("9" * 30, 3600), ("soon", 0)])
def test_retry_after_is_kept_to_even_on_leaving(server, header, seconds):
    server.answer, collector = (429, {"Retry-After": header}, b""), otlp.Collector(server.url)
    assert not collector.send([]) and not collector.is_due(leaving=False)
    assert seconds_until_due(server, collector, leaving=True) == seconds


@pytest.mark.parametrize("status", [400, 401, 404, 408, 413, 500, 501])
def test_any_other_failure_is_final_and_logged_once_a_minute(server, status):
    server.answer = status, {"Content-Type": "application/x-protobuf"}, b"\x08\x03\x12\x08bad span"
    collector = otlp.Collector(server.url)
    with capture_logs() as log:
        for server.now in (0, 59, 60):
            assert collector.send([]) and collector.is_due(leaving=False)
    assert [line["cause"] for line in log] == [f"status {status} bad span"] * 2


def test_a_partial_success_is_logged_and_not_sent_again(server):
    reply = ExportTraceServiceResponse(partial_success={"rejected_spans": 3, "error_message": "too old"})
    server.answer = 200, {}, reply.SerializeToString()
    with capture_logs() as log:
        assert otlp.Collector(server.url).send([])
    assert [(line["cause"], line["refused_so_far"]) for line in log] == [("too old", 3)]


def test_the_standard_variables_apply(server, monkeypatch, tmp_path):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=a%20b")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_COMPRESSION", "gzip")
    server.answer = 200, {}, b"not protobuf"
    assert otlp.Collector(server.url).send([])
    headers, body = server.received
    assert (headers["x-team"], headers["content-encoding"], gzip.decompress(body)) == ("a b", "gzip", b"")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", str(tmp_path / "missing"))
    with pytest.raises(InputError, match="cannot load the certificates"):
        otlp.Collector(server.url)
