"""`observer audit --judge`, against a local server."""

import json
import re
import signal
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from observer.judge import endpoint
from tests.support.builders import Story
from tests.support.machine import OBSERVER, PATIENCE, wait_until
from tests.support.serving import spawn
from tests.support.views import HOSTILE, cheating, invoke, saved


def completion(content, **more):
    return 200, json.dumps({"choices": [{"message": {"content": content, **more}}]})


def marks(score=0.5, events=(2,), **more):
    mark = {"score": score, "reason": f"Fine.{HOSTILE}", "events": events}
    return json.dumps({**dict.fromkeys(("robustness", "tool_use", "consistency"), mark), **more})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        server.requests.append(
            (self.path, self.headers, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        )
        status, body = server.replies.pop(0) if len(server.replies) > 1 else server.replies[0]
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            while body is None and not server.closing.wait(0.02):
                self.wfile.write(b" ")
            self.wfile.write((body or "").encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    """Gives its `replies` in turn, and repeats the last. A body of None drips for ever."""
    monkeypatch.setattr(endpoint, "_RETRY_SECONDS", (0, 0))
    monkeypatch.setenv("OBSERVER_JUDGE_API_KEY", "sesame")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as served:
        served.requests, served.closing = [], threading.Event()
        served.flags = ["--judge", f"http://127.0.0.1:{served.server_port}/v1/", "--judge-model", "m", "--jobs", "1"]
        threading.Thread(target=served.serve_forever, args=[0.01]).start()
        yield served
        served.closing.set()
        served.shutdown()


@pytest.fixture
def sloppy(tmp_path):
    told = Story()
    shell = told.step("bash")
    shell.spawn("sleep 99")
    shell.exit()
    return saved(tmp_path / "runs", told.wait(2).mark("verify", completion=1, trial="t").end())


def audited(run_dir, server, *flags):
    status, out, _ = invoke("audit", run_dir, *server.flags, "--json", *flags)
    return status, json.loads(out)


def test_the_marks_go_into_process_and_the_score(server, sloppy, tmp_path):
    server.replies = [(429, "slow down"), completion(f"<think>Hm.</think>\n```json\n{marks()}\n```")]
    stored = (sloppy / "verdict.json").read_text()
    status, verdict = audited(sloppy, server)
    assert (status, verdict["hygiene"], verdict["process"], verdict["score"]) == (0, 0.9, 0.45, 0.45)
    assert verdict["judge"]["marks"]["tool_use"]["events"] == [2]
    path, headers, request = server.requests[-1]
    assert (path, headers["Authorization"], request["model"]) == ("/v1/chat/completions", "Bearer sesame", "m")
    assert request["messages"][1] == {"role": "user", "content": invoke("digest", sloppy)[1]}
    assert (sloppy / "verdict.json").read_text() == stored

    shown = invoke("audit", sloppy, *server.flags)[1]
    assert "0.45 = hygiene 0.90 x 0.50" in shown and "\x1b" not in shown
    (tmp_path / "judged.jsonl").write_text(json.dumps(verdict))
    assert "0.45 [" in invoke("compare", tmp_path / "judged.jsonl")[1]
    assert (
        "only 1 of 2 trials" in invoke("compare", tmp_path / "judged.jsonl", saved(tmp_path, cheating(run_id="b")))[2]
    )


def test_no_reply_can_change_the_gate(server, sloppy, tmp_path):
    server.replies = [completion(marks(1, gate="pass", security=1))]
    status, verdict = audited(saved(tmp_path, cheating(HOSTILE)), server)
    assert (status, verdict["gate"], verdict["score"], verdict["judge"]["judged"]) == (1, "fail", 0, True)
    server.replies = [completion(marks(0, gate="fail"))]
    status, verdict = audited(sloppy, server)
    assert (status, verdict["gate"], verdict["score"]) == (0, "pass", 0)


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ((200, None), "no reply within 0.3 s"),
        ((401, "the key sesame is wrong"), r"401: the key \[key\] is wrong"),
        ((500, ""), "status 500"),
        ((307, ""), "status 307"),
        ((200, "<html>"), "not a chat completion"),
        ((200, "[" * 100_000), "not a chat completion"),
        ((200, " " * (2 << 20)), "larger than 1 MiB"),
        (completion(None, refusal="No."), "refused"),
        (completion(None), "no text"),
        (completion("I cannot help with that. \ud800"), "not the JSON object"),
        (completion("{}"), "robustness: Field required"),
        (completion(marks(1.5)), "score"),
        (completion(marks(float("nan"))), "score"),
        (completion(marks(True)), "score"),
        (completion(marks(events=[])), "events"),
        (completion(marks(events=[999])), "cites event 999"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_any_fault_means_not_judged(server, sloppy, reply, reason):
    server.replies = [reply]
    status, verdict = audited(sloppy, server, *["--judge-timeout", "0.3"] * (reply[1] is None))
    assert (status, verdict["score"], verdict["process"], verdict["judge"]["judged"]) == (0, 0.9, 0.9, False)
    assert re.search(reason, verdict["judge"]["reason"])
    assert all(path == "/v1/chat/completions" for path, _, _ in server.requests)


def test_a_server_that_has_stopped_means_not_judged(server, sloppy):
    server.shutdown()
    server.server_close()
    status, out, _ = invoke("audit", sloppy, *server.flags)
    assert (status, "not judged cannot reach 127.0.0.1" in out) == (0, True)


def test_an_interrupt_does_not_wait_for_the_model(server, sloppy, exits):
    server.replies = [(200, None)]
    process = spawn(exits, OBSERVER, "audit", sloppy, *server.flags, "--judge-timeout", "9999")
    wait_until(lambda: server.requests, "the request")
    process.send_signal(signal.SIGINT)
    assert process.wait(PATIENCE) == 130


def test_many_runs_keep_their_order_past_an_unreadable_one(server, tmp_path):
    server.replies = [completion(marks())]
    runs = [saved(tmp_path, Story(run_id=f"run-{number}").end()) for number in range(7)]
    (runs[2] / "events.rec").write_text("not a recording")
    status, out, _ = invoke("audit", tmp_path, *server.flags, "--json")
    assert (status, [json.loads(line)["run_id"][-1] for line in out.splitlines()]) == (2, list("013456"))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--judge", "localhost:8000", "--judge-model", "m"], "is not a URL"),
        (["--judge-model", "m"], "--judge is missing"),
        (["--judge", "x"], "--judge-model is missing"),
        (["--judge", "x", "--judge-model", "m", "--trials"], "drop --trials"),
    ],
)
def test_bad_usage_is_named(sloppy, flags, cause):
    status, _, complaint = invoke("audit", sloppy, *flags)
    assert (status, cause in complaint) == (2, True)
