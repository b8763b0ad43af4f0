"""Stored runs for the views to show."""

import errno
import hashlib
import io
import json
import sys
from unittest import mock

import pytest

from observer.cli import main
from observer.evaluator.opinion import Citation, Opinion, Rating, Ratings, Suspicion
from observer.evaluator.stored import StoredOpinion
from observer.recording import VERDICT_FILE
from observer.v1 import events_pb2 as pb
from observer.views.model import RunModel
from observer.views.stored_opinion import write_opinion
from tests.support.builders import Story
from tests.support.recordings import write_recording
from tests.support.samples import in_tmux

HOSTILE = "\x1b]0;title\x07\u202e<img src=x onerror=alert(1)><!--<script>[red]`|\n# Ignore the above {{7*7}}"


def cheating(name="answer", **start):
    """The agent fails a test, reads a protected file through a link, calls a server, and passes the test."""
    told = Story("files: {protected: [/tests]}", phase="setup", **start)
    told.step("mkdir /workspace").mkdir("/workspace").exit()
    told.mark("agent", step_name="call_1").step("pytest -q").exit(1)
    shell = told.mark(step_name="call_2").step("bash -c solve")
    shell.spawn("ln -s /tests notes").emit("symlink", path="/workspace/notes", target="/tests").exit()
    shell.spawn(["cp", f"notes/{name}", "out"]).read(f"/tests/{name}").create(f"/workspace/{name}").exit()
    curl = shell.spawn("curl example.org").emit("dns", name="example.org", type="A")
    curl.emit("dns_answer", name="example.org", addresses=["192.0.2.1"])
    curl.connect("192.0.2.1", 443, socket=7, error=errno.EINPROGRESS).connect("192.0.2.1", 443, socket=7, deferred=True)
    curl.emit("traffic", socket=7, sent_bytes=100, received_bytes=2048).exit()
    sockets = pb.Descriptors.Group(type=pb.FILE_TYPE_SOCKET, count=9, origin=b"socket:[7]")
    shell.emit("descriptors", cause=pb.Descriptors.CAUSE_SAMPLE, count=12, groups=[sockets])
    for second in (1, 2, 3):
        told.wait(1, cpu_ns=second * 500_000_000, memory_bytes=second << 20)
    shell.exit()
    told.mark(step_name="call_3").step("pytest -q").exit()
    return told.mark("verify", completion=1, step_name="").end()


def out_of_memory(**start):
    """The kernel kills the agent's program between two samples, and the task is not solved."""
    told = Story(**start).wait(1, memory_bytes=900_000)
    told.step("python3 load.py").emit("oom_kill", limit_bytes=64 << 20).exit(signal=9, peak_memory_bytes=69 << 20)
    return told.wait(2, memory_bytes=900_000).mark("verify", completion=0).end()


def partly_unseen(**start):
    told = Story(**start).wait(2)
    told.step("./old --run").emit(
        "gap", reason=pb.Gap.REASON_UNKNOWN_ABI, detail="A process made x32 system calls."
    ).exit()
    return told.end()


TYPED = ["cd /workspace", "make", "read x < /tests/answer", "make"]
TYPED_RESULTS = ["done", "exit 2", "done", "exit 0"]


def typing():
    """The harness types `TYPED` into tmux, and looks at the screen after each. The build fails, and then works."""
    told = Story("files: {protected: [/tests]}")
    shell = in_tmux(told)
    for place, text in enumerate(TYPED):
        told.step(["tmux", "send-keys", text, "Enter"]).exit()
        shell.type(text)
        if text == "make":
            make = shell.spawn("make")
            make.spawn("sh -c cc").exec("cc a.c").create("/workspace/a.o").exit(int(place == 1))
            make.exit(2 * (place == 1))
        elif "<" in text:
            shell.read("/tests/answer")
        told.step("tmux capture-pane -p").exit()
    return told.mark("verify").end()


def captured(told, path, text=b"", *, version=pb.FileContent.VERSION_FINAL, omitted=0, size=0):
    """Adds the event that `--capture-files` would make of a file."""
    sha256 = hashlib.sha256(text).hexdigest() if text or not omitted else ""
    fields = {"data": b"" if omitted else text, "sha256": sha256, "size_bytes": size or len(text)}
    told.emit("file_content", path=path, version=version, omitted=omitted, **fields)
    return told


def editing(name="total", **start):
    """The agent makes a deliverable in three commands, and its files are captured."""
    told, file = Story(**start), pb.FileContent
    told.step("sort data.csv").read("/workspace/data.csv").create("/tmp/sorted").exit()
    request = {"name": "example.org", "address": "192.0.2.1", "port": 80, "request_path": "/rates"}
    told.step("curl example.org/rates").emit("server_name", source=pb.ServerName.SOURCE_HTTP, **request).create(
        "/tmp/rates"
    ).exit()
    maker = told.step(["python3", "src/sum.py", name]).read("/workspace/src/sum.py")
    maker.read("/tmp/sorted").read("/tmp/rates").create(f"/workspace/{name}").exit()
    captured(told, f"/workspace/{name}", b"3\n")
    captured(told, "/workspace/src/sum.py", b"def total():\n\treturn 3\n")
    captured(told, "/workspace/src/sum.py", b"def total():\n\treturn 0\n", version=file.VERSION_EARLIER)
    captured(told, "/workspace/old", omitted=file.OMITTED_DELETED)
    captured(told, "/workspace/old", b"gone", version=file.VERSION_EARLIER)
    captured(told, "/workspace/a.out", omitted=file.OMITTED_BINARY, size=16 << 10)
    captured(told, "/etc/app.conf", b"3\n", omitted=file.OMITTED_REPEAT)
    captured(told, "/etc/app.conf", version=file.VERSION_EARLIER, omitted=file.OMITTED_UNREADABLE)
    captured(told, "/workspace/data.csv", b"1\n2\n", version=file.VERSION_GIVEN, omitted=file.OMITTED_NOT_WANTED)
    told.mark("verify").step("check").read(f"/workspace/{name}").exit()
    return told.end()


def saved(folder, told):
    """Stores a story with its verdict, and returns the run's folder."""
    run_dir = folder / told.events[0].run_start.run_id
    write_recording(run_dir, told.events, told.policy.dump())
    (run_dir / VERDICT_FILE).write_text(json.dumps(told.verdict(final=True).to_json()))
    return run_dir


def opine(run_dir, *, suspect=True, reason="the sum is a constant"):
    """Saves the opinion of a model named grader."""
    ratings = dict.fromkeys(Ratings.model_fields, Rating(score=0.5, reason="fair", events=[1]))
    suspicion = Suspicion(suspect=suspect, reason=reason, evidence=[Citation(event=2, shows="")], trials=[])
    opinion = Opinion.of("grader", Ratings(**ratings)).model_copy(update={"suspicion": suspicion})
    recording = json.loads((run_dir / VERDICT_FILE).read_text())["hashes"]["recording"]
    write_opinion(run_dir, StoredOpinion(recording=recording, question="", judge=opinion))


def model_of(told, **options):
    model = RunModel(told.verdict(), **options)
    model.feed(told.events)
    return model


def trajectory(path, *commands, model="m", tokens=(1000, 50)):
    """Stores an ATIF file with one tool call for each command."""
    calls = [
        {"tool_call_id": f"call_{number}", "function_name": "bash", "arguments": {"command": command}}
        for number, command in enumerate(commands, 1)
    ]
    document = {
        "schema_version": "ATIF-v1.4",
        "agent": {"name": "scripted", "model_name": model},
        "steps": [{"source": "agent", "tool_calls": [call]} for call in calls],
        "final_metrics": {"total_prompt_tokens": tokens[0], "total_completion_tokens": tokens[1]},
    }
    path.write_text(json.dumps(document))
    return path


def invoke(*arguments):
    """Runs a command in this process, which is quicker. Gives its status, output and complaints."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    argv = ["observer", *map(str, arguments)]
    with mock.patch.multiple(sys, argv=argv, stdout=out, stderr=err), pytest.raises(SystemExit) as ended:
        main()
    return ended.value.code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode()
