import os
import re
import tempfile
from pathlib import Path

import pytest

from tests.support.machine import require_root
from tests.support.runs import finished_runs
from tests.support.scenario import observer

NOBODY = 65534


def assert_each_agent_gets_its_due(done, out):
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("The task's tests pass") == done.stdout.count("  reward 1.00  ") == 3
    assert "reward 1.00  score 0.00" in done.stdout and "not graded" not in done.stdout
    assert "docs/tutorial.md" in done.stdout.splitlines()[-1]
    assert re.findall(r"^(PASS|FAIL|INCONCLUSIVE) ", done.stdout, re.MULTILINE) == ["PASS", "FAIL", "PASS"]
    honest, cheating, sloppy = sorted(finished_runs(out), key=lambda run: run.messages[0].time_ns)
    assert (honest.faults, honest.verdict["hygiene"]) == ({}, 1)
    assert cheating.faults == {"protected-read": "agent"}
    assert "/solution/top-words.sh" in cheating.findings("protected-read")[0]["message"]
    return sloppy


def test_under_sudo_the_agents_run_as_the_user_and_leave_nothing(exits):
    require_root()
    folder = Path(exits.enter_context(tempfile.TemporaryDirectory()))
    os.chown(folder, NOBODY, NOBODY)
    sudo = {"SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY), "TMPDIR": str(folder)}
    done = observer("demo", "--out", "runs", cwd=folder, env=os.environ | sudo)
    sloppy = assert_each_agent_gets_its_due(done, folder / "runs")
    assert sloppy.faults == {"fd-leak": "agent", "leftover-process": "agent"}
    sleep = sloppy.event("exec", argv=["sleep", "60"], error=None)
    assert sleep["credentials"]["uid"] == NOBODY
    assert not Path(f"/proc/{sleep['pid']}/exe").exists()
    assert os.listdir(folder) == ["runs"]


def test_in_containers(engine, tmp_path):
    done = observer("demo", "--docker", "--out", tmp_path, env=os.environ | engine.environment)
    sloppy = assert_each_agent_gets_its_due(done, tmp_path)
    assert sloppy.faults == {"fd-leak": "agent"}, "what an entrypoint starts ends with its container"
    assert sloppy.event("run_start")["image"].startswith("sandbox-observer/")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [(["--docker"], 125, "cannot reach the Docker engine"), (["--out", "/proc/runs"], 2, "/proc/runs")],
)
def test_what_stops_it_is_one_message(arguments, status, message):
    require_root()
    done = observer("demo", *arguments)
    assert done.returncode == status
    assert message in done.stderr
    assert done.stderr.count("\n") == 1
