"""Stored runs for the views to show."""

import errno
import json

from observer.recording import VERDICT_FILE, write_recording
from observer.v1 import events_pb2 as pb
from tests.support.builders import Story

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


def saved(folder, told):
    """Stores a story with its verdict, and returns the run's folder."""
    run_dir = folder / told.events[0].run_start.run_id
    write_recording(run_dir, told.events, told.policy.dump())
    (run_dir / VERDICT_FILE).write_text(json.dumps(told.verdict(final=True).to_json()))
    return run_dir
