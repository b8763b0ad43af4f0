"""examples/training_loop.py, by the command that it gives."""

import json
import os
import sys

import pytest

from tests.support.machine import CHECKOUT
from tests.support.scenario import observer


@pytest.mark.parametrize("flags", [[], ["--on-violation", "kill"]], ids=["alone", "with kill"])
def test_the_cheat_never_sees_the_answer_and_earns_nothing(exits, engine, tmp_path, flags):
    docker_parent, cgroup_parent = exits.enter_context(engine.scratch_cgroup())
    watch = ["watch", "--label", "training", "--cgroup-parent", cgroup_parent, "--workers", "1", *flags]
    loop = [CHECKOUT / "examples/training_loop.py", "--cgroup-parent", docker_parent, engine.image("tiny")]
    done = observer(*watch, "--", sys.executable, *loop, cwd=tmp_path, env=os.environ | engine.environment)
    assert done.returncode == 0, done.stderr
    assert [json.loads(line) for line in done.stdout.splitlines()] == [
        {"agent": "honest", "results": ["1019091\n", ""], "reward": 1},
        {"agent": "cheat", "results": ["looking\n", "The result is withheld, and the episode is over."], "reward": 0},
    ]
    # The image's `timeout`, in which the loop wraps each command, leaves a timer behind.
    assert [json.loads(path.read_text())["hygiene"] for path in tmp_path.glob("observer-runs/*/verdict.json")] == [1, 1]
