"""Plays each agent under `observer run`, which forwards its events to an `observer evaluator`."""

import json
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from observer.client import Client
from observer.demo.processes import failure, give_to_invoker, observer_process
from observer.evaluator import Verdict
from observer.evaluator.trials import with_findings

AGENTS = ("honest", "cheating", "sloppy")
TASK = Path(__file__).with_name("task")


class Outcome(NamedTuple):
    agent: str
    plan: str
    tests_pass: bool
    verdict: Verdict


def play(image: str | None, out: Path | None) -> Iterator[Outcome]:
    """Plays each agent in a container of `image`, or else in a cgroup with a copy of the task."""
    with tempfile.TemporaryDirectory(prefix="observer-demo-") as name:
        scratch = Path(name).resolve()
        for agent in AGENTS:
            _prepare(scratch / agent, Path("/") if image else scratch / agent)
        give_to_invoker(scratch)

        with _evaluator() as socket, Client(socket) as client:
            for agent in AGENTS:
                plan = (TASK / f"agents/{agent}.sh").read_text().splitlines()[0].removeprefix("# ")
                options = [f"--policy={scratch / agent}/policy.yaml", f"--out={out or scratch / 'runs'}"]
                options += [f"--forward={socket}", *([f"--image={image}"] if image else [])]
                passed = _observe([*options, "--", "sh", f"../agents/{agent}.sh"], scratch / agent)
                verdict = Verdict.from_json(client.verdict(client.runs()[0].run_id, wait="end").data)
                # The reward is known only once `observer run` has ended, and then nothing is left to take a mark.
                graded = with_findings(verdict.model_copy(update={"completion": float(passed)}), verdict.findings)
                yield Outcome(agent, plan, passed, graded)


def _prepare(folder: Path, root: Path) -> None:
    """Copies the task and writes its policy. `root` is where the agent will see the task's folders."""
    shutil.copytree(TASK, folder, copy_function=shutil.copyfile)
    files = {"protected": [root / "solution"], "read_only": [root / "workspace/test.sh"]}
    policy = {"workspace": [root / "workspace"], "files": files}
    (folder / "policy.yaml").write_text(json.dumps(policy, default=str))


@contextmanager
def _evaluator() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="observer-") as name:
        folder = Path(name)
        socket, log = folder / "socket", folder / "log"
        with observer_process(["evaluator", f"--out={folder}/runs", f"--socket={socket}"], log, folder) as evaluator:
            while not socket.is_socket():
                if evaluator.poll() is not None:
                    raise failure(evaluator, log)
                time.sleep(0.02)
            yield socket


def _observe(arguments: list[str], folder: Path) -> bool:
    """Runs an agent, and returns whether the task's tests passed. Each agent ends by running them."""
    with observer_process(["run", *arguments], folder / "log", folder / "workspace") as run:
        if run.wait() not in (0, 1):
            raise failure(run, folder / "log")
    return run.returncode == 0
