"""Plays each agent under `observer run`, which forwards its events to an `observer evaluator`."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from observer.client import Client
from observer.errors import InputError, ObserverError
from observer.evaluator import Verdict
from observer.sandboxes.invoker import invoker

AGENTS = ("honest", "cheating", "sloppy")
TASK = Path(__file__).with_name("task")


class Outcome(NamedTuple):
    agent: str
    plan: str
    tests_pass: bool
    verdict: Verdict


def play(image: str | None, out: Path | None) -> Iterator[Outcome]:
    """Each agent gets a container of `image`, or else a cgroup and a copy of the task."""
    with tempfile.TemporaryDirectory(prefix="observer-demo-") as name:
        scratch = Path(name).resolve()
        for agent in AGENTS:
            _prepare(scratch / agent, Path("/") if image else scratch / agent)
        if user := invoker():
            for path in [*scratch.rglob("*"), scratch]:
                os.chown(path, user.uid, user.gid)

        with _evaluator() as socket, Client(socket) as client:
            for agent in AGENTS:
                plan = (TASK / f"agents/{agent}.sh").read_text().splitlines()[0].removeprefix("# ")
                options = [f"--policy={scratch / agent}/policy.yaml", f"--out={out or scratch / 'runs'}"]
                options += [f"--forward={socket}", *([f"--image={image}"] if image else [])]
                passed = _observe([*options, "--", "sh", f"../agents/{agent}.sh"], scratch / agent)
                verdict = client.verdict(client.runs()[0].run_id, wait="end")
                yield Outcome(agent, plan, passed, Verdict.from_json(verdict.data))


def _prepare(folder: Path, root: Path) -> None:
    """`root` is where the agent will see the task's folders."""
    shutil.copytree(TASK, folder, copy_function=shutil.copyfile)
    files = {"protected": [root / "solution"], "read_only": [root / "workspace/test.sh"]}
    policy = {"workspace": [root / "workspace"], "files": files}
    (folder / "policy.yaml").write_text(json.dumps(policy, default=str))


@contextmanager
def _observer(arguments: list[str], log: Path, cwd: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Another `observer` process. Its process group ends with the block, and with it whatever an agent left."""
    with log.open("xb") as output:
        command = [sys.executable, "-P", "-m", "observer", *arguments]
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, cwd=cwd, start_new_session=True
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
        process.wait()


@contextmanager
def _evaluator() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="observer-") as name:
        folder = Path(name)
        socket, log = folder / "socket", folder / "log"
        with _observer(["evaluator", f"--out={folder}/runs", f"--socket={socket}"], log, folder) as evaluator:
            while not socket.is_socket():
                if evaluator.poll() is not None:
                    raise _failure(evaluator, log)
                time.sleep(0.02)
            yield socket


def _observe(arguments: list[str], folder: Path) -> bool:
    """Tells whether the task's tests passed, since each agent ends by running them."""
    with _observer(["run", *arguments], folder / "log", folder / "workspace") as run:
        if run.wait() not in (0, 1):
            raise _failure(run, folder / "log")
    return run.returncode == 0


def _failure(process: subprocess.Popen[bytes], log: Path) -> ObserverError:
    kind = InputError if process.returncode == InputError.exit_code else ObserverError
    return kind(log.read_text(errors="replace").strip().removeprefix("observer: "))
