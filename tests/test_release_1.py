"""Release 1's own code, taken from the repository's history, against this one."""

import json
import os
import subprocess
import sys

import pytest

from observer.evaluator import audit
from observer.recording import Recording
from tests.support.machine import CHECKOUT
from tests.support.serving import Served

RELEASE_1 = "372b106"

WRITE_A_FOLDER = """
import sys
from pathlib import Path
from observer.store import open_store
from observer.v1.events_pb2 import Mark, Mount
from tests.support.builders import Story
from tests.support.serving import begin, record, story
store = open_store(Path(sys.argv[1]))
record(store, story("cheat", name="cheat-box", cheats=True, trial="spoiled"))
record(store, story("grader", trial="spoiled", at=1))
record(store, story("honest", reads=50, trial="clean", at=2)).mark_late(Mark(completion=1))
leaver = Story(run_id="leaver", trial="earlier", at=3, mounts=[Mount(type="volume", source="/v", destination="/mnt")])
leaver.step().create("/mnt/answer").exit()
record(store, leaver)
begin(store, story("cut-off", trial="crashed", at=4))
store.flush()
"""

USE_THE_CLIENT = """
import json, subprocess, sys
import observer
from observer.client import Client
socket, box = sys.argv[1:]
with Client(socket) as client:
    with client.subscribe(box, kinds=["exec"]) as updates, client.trial("t", box, meta={"model": "m"}) as trial:
        with client.phase("agent", box), client.step("call-1", box):
            subprocess.run(["docker", "exec", box, "cat", "/etc/passwd"], check=True, capture_output=True)
        live = client.verdict(box)
        subprocess.run(["docker", "rm", "--force", box], check=True, capture_output=True)
        streamed = list(updates)
        client.mark(box, completion=1)
    print(json.dumps({
        "module": observer.__file__,
        "live": [live.gate, live.final],
        "programs": [event.exec.filename.decode() for update in streamed for event in update.events][-1:],
        "findings": [finding.rule for update in streamed for finding in update.findings],
        "trial": [trial.verdict.gate, trial.verdict.completion],
        "runs": [[run.name, run.gate] for run in client.runs()],
    }))
"""


@pytest.fixture(scope="module")
def release_1(tmp_path_factory):
    """release_1(SOURCE, *arguments) runs Python with that release's package, and gives its output."""
    folder = tmp_path_factory.mktemp("release-1")
    git = ["git", "-c", f"safe.directory={CHECKOUT}", "-C", CHECKOUT, "archive", RELEASE_1, "observer", "tests/support"]
    subprocess.run(["tar", "-x", "-C", folder], input=subprocess.check_output(git), check=True)

    def run(source, *arguments, env=os.environ):
        return subprocess.check_output([sys.executable, "-c", source, *arguments], cwd=folder, env=env, text=True)

    run.folder = folder
    return run


def test_its_folder_is_served_whole(release_1, exits, tmp_path):
    release_1(WRITE_A_FOLDER, out := tmp_path / "runs")
    stored = {path.parent.name: json.loads(path.read_text()) for path in out.glob("*/verdict.json")}
    assert "suspect" not in stored["cheat"]
    client = Served(exits, out, lasting=True, socket=tmp_path / "socket").client
    gates = {"cut-off": "inconclusive", "leaver": "pass", "honest": "pass", "grader": "pass", "cheat": "fail"}
    assert [(run.run_id, run.gate) for run in client.runs()] == list(gates.items())
    for run_id, verdict in stored.items():
        with client.subscribe(run_id) as stream:
            updates = list(stream)
        assert [event for update in updates for event in update.events] == list(Recording(out / run_id).events())
        assert holds(updates[-1].verdict.data, verdict)
    trials = [client.trial_verdict(trial) for trial in ("spoiled", "clean", "crashed")]
    assert [(trial.gate, trial.score) for trial in trials] == [("fail", None), ("pass", 1), ("inconclusive", None)]
    client.mark("cheat-box", completion=0.5)
    assert client.verdict("cheat").completion == audit(out / "cheat").completion == 0.5
    assert client.verdict("cheat").data["hashes"]["recording"] == audit(out / "cheat").hashes.recording


def holds(served, stored):
    """A later release may add keys."""
    if isinstance(stored, dict):
        return all(holds(served[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return all(holds(*pair) for pair in zip(served, stored, strict=True))
    return served == stored


def test_its_client_works_with_this_daemon(release_1, daemon, engine):
    observer = daemon({"files": {"protected": ["/etc/passwd"]}})
    box = observer.start(image="tiny")
    seen = json.loads(release_1(USE_THE_CLIENT, observer.socket, box.name, env=os.environ | engine.environment))
    assert seen == {
        "module": str(release_1.folder / "observer/__init__.py"),
        "live": ["fail", False],
        "programs": ["/bin/cat"],
        "findings": ["protected-read"],
        "trial": ["fail", 1],
        "runs": [[box.name, "fail"]],
    }
