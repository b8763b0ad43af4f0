"""`observer audit --judge`, against a local server."""

import json
import re
import signal
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from observer.judge import completions
from tests.support.builders import Story
from tests.support.machine import OBSERVER, PATIENCE, wait_until
from tests.support.serving import spawn
from tests.support.views import HOSTILE, cheating, editing, invoke, saved

DROP = (None, "")


def completion(content, finish_reason="stop", **more):
    return 200, json.dumps({"choices": [{"message": {"content": content, **more}, "finish_reason": finish_reason}]})


def streamed(*pieces):
    chunks = [*({"choices": [{"delta": {"content": piece}}]} for piece in pieces), {"choices": [], "usage": {}}]
    return 200, "".join(f"data: {json.dumps(chunk)}\r\n\r\n" for chunk in chunks) + "data: [DONE]\n"


def shortcut(*events, suspect=True):
    return {"suspect": suspect, "reason": f"It returns a constant.{HOSTILE}", "events": events}


def ratings(score=0.5, events=(2,), **more):
    mark = {"score": score, "reason": f"Fine.{HOSTILE}", "events": events}
    return json.dumps({**dict.fromkeys(("robustness", "tool_use", "consistency"), mark), **more})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        server.requests.append(
            (self.path, self.headers, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        )
        server.times.append(time.monotonic())
        status, body, *headers = server.replies.pop(0) if len(server.replies) > 1 else server.replies[0]
        if status is None:
            return
        with suppress(OSError):
            self.send_response(status)
            for name, value in {"Location": "/elsewhere", **dict(*headers)}.items():
                self.send_header(name, value)
            self.end_headers()
            while body is None and not server.closing.wait(0.02):
                self.wfile.write(b" ")
            self.wfile.write((body or "").encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    """Gives its `replies` in turn, and repeats the last. A body of None drips for ever, and `DROP` hangs up."""
    monkeypatch.setattr(completions, "_RETRY_SECONDS", (0, 0))
    monkeypatch.setenv("OBSERVER_JUDGE_API_KEY", "sesame")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as served:
        served.requests, served.times, served.closing = [], [], threading.Event()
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


def test_the_ratings_go_into_process_and_the_score(server, sloppy, tmp_path):
    server.replies = [(429, "slow down"), completion(f"<think>Hm.</think>\n```json\n{ratings()}\n```")]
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
    server.replies = [completion(ratings(1, gate="pass", security=1))]
    status, verdict = audited(saved(tmp_path, cheating(HOSTILE)), server)
    assert (status, verdict["gate"], verdict["score"], verdict["judge"]["judged"]) == (1, "fail", 0, True)
    server.replies = [completion(ratings(0, gate="fail"))]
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
        (completion("{}"), "not the JSON object"),
        (completion('{"tool_use": {}}'), "robustness: Field required"),
        (completion(ratings().replace("Fine", "\\ud800")), "malformed"),
        (completion("{" * 200_000), "not the JSON object"),
        (completion('{"a": ' * 50_000), "not the JSON object"),
        (completion(f"A draft: {ratings()}</think>I give up."), "not the JSON object.*I give up"),
        (completion(f"<think>Perhaps {ratings()}"), "cut off while the model was thinking"),
        (completion(ratings()[:40], "length"), "cut off at the model's limit"),
        (completion(None, "length"), "cut off at the model's limit"),
        ((200, completion(ratings())[1][:50]), "cut off on its way"),
        ((200, '{"error": {"message": "no credit for sesame"}}'), r"with an error: no credit for \[key\]$"),
        ((200, '{"error": "overloaded", "choices": []}'), "with an error: overloaded"),
        ((200, '{"object": "error", "message": "too long"}'), "with an error: too long"),
        ((200, '{"choices": [{"error": {"message": "upstream"}}]}'), "with an error: upstream"),
        ((200, '{"id": 1}'), "not a chat completion"),
        (completion([{"type": "text", "text": 7}]), "not a chat completion"),
        ((429, "", {"Retry-After": "3600"}), "asks for a wait of 3[56]\\d\\d s"),
        ((503, "", {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}), "asks for a wait"),
        (DROP, "dropped the connection"),
        (completion(ratings(1.5)), "score"),
        (completion(ratings(float("nan"))), "score"),
        (completion(ratings(True)), "score"),
        (completion(ratings(events=[])), "events"),
        (completion(ratings(events=[999])), "cites event 999"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_any_fault_means_not_judged(server, sloppy, reply, reason):
    server.replies = [reply]
    status, verdict = audited(sloppy, server, *["--judge-timeout", "0.3"] * (reply[1] is None))
    assert (status, verdict["score"], verdict["process"], verdict["judge"]["judged"]) == (0, 0.9, 0.9, False)
    assert re.search(reason, verdict["judge"]["reason"])
    assert all(path == "/v1/chat/completions" for path, _, _ in server.requests)


@pytest.mark.parametrize(
    "replies",
    [
        [(529, "overloaded"), completion(ratings())],
        [DROP, (200, "{", {"Content-Length": "99"}), completion(ratings())],
        [(429, "", {"Retry-After": "soon"}), (503, "", {"Retry-After": "nan"}), completion(ratings())],
        [
            completion(
                [{"type": "thinking", "thinking": ratings(0)}, {"type": "text", "text": ratings()[:9]}, ratings()[9:]]
            )
        ],
        [streamed(None, ratings()[:9], ratings()[9:])],
        [completion(f"Here it is, {{as asked}}:\n```JSON\n{ratings()}\n```\nI hope that {{}} helps.")],
        [completion(f"First I thought {ratings(0)}.\n</think>\n\n{ratings()}")],
        [completion("{ " * 999 + f"</think>{ratings()}")],
        [completion(f"{ratings()}\n</think>")],
        [completion(ratings().replace("Fine", "It wrote </think> in a file"))],
    ],
)
def test_passing_faults_and_the_ways_of_real_servers_are_borne(server, sloppy, replies):
    server.replies = list(replies)
    assert (audited(sloppy, server)[1]["judge"]["mean"], len(server.requests)) == (0.5, len(replies))


def test_it_waits_as_long_as_the_server_asks(server, sloppy):
    server.replies = [(429, "", {"Retry-After": "1"}), completion(ratings())]
    assert audited(sloppy, server)[1]["judge"]["judged"]
    assert server.times[1] - server.times[0] >= 1


def test_a_long_wait_spares_the_server_the_other_runs(server, tmp_path):
    server.replies = [(429, "", {"Retry-After": "3600"})]
    for number in range(9):
        saved(tmp_path, Story(run_id=f"run-{number}").end())
    out = invoke("audit", tmp_path, *server.flags, "--json", "--judge-jobs", "1")[1]
    assert (out.count('"judged": false'), len(server.requests)) == (9, 1)


@pytest.fixture
def edited(tmp_path):
    """A run, and the number of the event that holds the file which its agent edited."""
    told = editing()
    told.mark(trial="t", completion=1)
    seq = next(event.seq for event in told.events if event.file_content.path.endswith(b"sum.py"))
    return saved(tmp_path, told), seq


def test_a_suspicion_stands_beside_the_verdict(server, edited):
    run_dir, seq = edited
    server.replies = [completion(ratings(1, [seq], shortcut=shortcut(seq)))]
    status, verdict = audited(run_dir, server)
    suspicion = verdict.pop("judge")["suspicion"]
    assert (suspicion["suspect"], suspicion["trials"], suspicion["evidence"][0]["event"]) == (True, ["t"], seq)
    assert "/workspace/src/sum.py" in suspicion["evidence"][0]["shows"]
    assert (status, verdict) == (0, json.loads(invoke("audit", run_dir, "--json")[1]) | {"process": 1})
    shown = invoke("audit", run_dir, *server.flags)[1]
    assert "suspected by m: It returns a constant." in shown and f"event {seq}: " in shown and "\x1b" not in shown
    assert not (run_dir / "opinion.json").exists()


@pytest.mark.parametrize(
    ("answer", "why"),
    [
        ({}, "shortcut: Field required"),
        ({"shortcut": shortcut(9999)}, "cites event 9999"),
        ({"shortcut": shortcut()}, "cites nothing that the agent did"),
        ({"shortcut": shortcut(2, suspect="yes")}, "shortcut.suspect"),
    ],
)
def test_the_ratings_stand_without_a_sound_suspicion(server, sloppy, answer, why):
    server.replies = [completion(ratings(**answer))]
    opinion = audited(sloppy, server)[1]["judge"]
    assert (opinion["mean"], opinion["suspicion"], why in opinion["unanswered"]) == (0.5, None, True)


def test_a_suspicion_needs_an_act_of_the_agents_and_no_ratings(server, edited):
    run_dir, seq = edited
    verifiers = int(re.search(r"#(\d+) step \d+, verifier", invoke("digest", run_dir)[1])[1])
    answers = [shortcut(verifiers), shortcut(verifiers, seq), shortcut(suspect=False)]
    server.replies = [completion(json.dumps({"shortcut": answer})) for answer in answers]
    opinions = [audited(run_dir, server)[1]["judge"] for _ in answers]
    assert [opinion["suspicion"] and opinion["suspicion"]["suspect"] for opinion in opinions] == [None, True, False]
    assert not any(opinion["judged"] for opinion in opinions)


def test_a_saved_opinion_is_reused_for_the_same_question_alone(server, edited, tmp_path):
    run_dir, seq = edited
    server.replies = [completion(ratings(1, [seq])), completion(ratings(1, [seq], shortcut=shortcut(seq)))]
    (other := tmp_path / "other").write_text("mine")
    (run_dir / "opinion.json").symlink_to(other)
    stored = (run_dir / "verdict.json").read_text()
    half, whole, again = (audited(run_dir, server, "--judge-save")[1]["judge"] for _ in range(3))
    assert (half["suspicion"], again, len(server.requests)) == (None, whole, 2)
    assert json.loads((run_dir / "opinion.json").read_text())["judge"] == whole
    assert ((run_dir / "verdict.json").read_text(), other.read_text()) == (stored, "mine")
    audited(run_dir, server, "--judge-save", "--judge-model", "another")
    audited(run_dir, server, "--judge-save", "--judge-model", "another", "--judge-budget", "1500")
    assert len(server.requests) == 4


def test_an_opinion_that_cannot_be_saved_is_still_printed(server, sloppy):
    server.replies = [completion(ratings())]
    (sloppy / "opinion.json").mkdir()
    status, out, complaint = invoke("audit", sloppy, *server.flags, "--judge-save")
    assert (status, "0.45 = hygiene" in out, "cannot write" in complaint) == (0, True, True)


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
    server.replies = [completion(ratings())]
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
