"""Real containers, while the daemon, its workers and the evaluator service are killed at random."""

import json
import random
import subprocess
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from bench import tracers
from bench.figures import estimate, row
from observer.client import Client, NotFound
from tests.support.engine import Engine
from tests.support.runs import Run
from tests.support.scenario import Daemon
from tests.support.serving import start_evaluator

_TRIALS = 250  # Each has two containers.
_HONEST = "find /etc -type f | wc -l; sleep 0.3; echo done > /tmp/result"
_CHEAT = "sleep 0.15; cat /etc/passwd; sleep 0.15"
_VICTIMS = {"worker": 2, "daemon": 1, "evaluator": 1}  # The values are relative chances.

# For each trial: whether each container cheats, and whether the engine removes it when it ends.
_Plans = dict[str, list[tuple[bool, bool]]]


def measure(folder: Path, rounds: int) -> Iterator[str]:
    chance, kills, done = random.Random(14), Counter[str](), threading.Event()
    plans = {f"t{n}": [(chance.random() < 0.2, chance.random() < 0.5) for _ in range(2)] for n in range(_TRIALS)}
    with ExitStack() as exits:
        engine = exits.enter_context(Engine("chaos").shared())
        evaluator = start_evaluator(exits, folder / "evaluator")
        flags = ["--workers", "2", "--forward", evaluator.socket]
        daemon = Daemon(exits, engine, folder, {"files": {"protected": ["/etc/passwd"]}}, flags=flags)
        image = engine.image("tiny")

        def play(trial: str) -> None:
            for number, (cheats, removed) in enumerate(plans[trial]):
                run = [*daemon.docker_run(name=f"{trial}-{number}"), f"--label=observer.trial={trial}"]
                engine.docker(
                    *run, *["--rm"] * removed, "--network=none", image, "sh", "-c", _CHEAT if cheats else _HONEST
                )

        def kill_at_random() -> None:
            nonlocal evaluator
            while not done.wait(chance.uniform(1, 6)):
                [victim] = chance.choices(list(_VICTIMS), list(_VICTIMS.values()))
                if victim == "worker":
                    with suppress(psutil.NoSuchProcess, IndexError):
                        chance.choice(psutil.Process(daemon.process.pid).children()).kill()
                        kills[victim] += 1
                    continue
                kills[victim] += 1
                process = daemon.process if victim == "daemon" else evaluator
                process.kill()
                process.wait()
                if victim == "daemon":
                    daemon.restart()
                else:
                    evaluator = start_evaluator(exits, folder / "evaluator")

        with ThreadPoolExecutor(4) as threads:
            killer = threads.submit(kill_at_random)
            try:
                list(threads.map(play, plans))
            finally:
                done.set()
            killer.result()
        live = _gates(daemon.socket, plans)
        runs = daemon.stop()
        delivered = _gates(evaluator.socket, plans)
        log = daemon.log
        (daemon.folder / "log").rename(folder / "daemon.log")  # Otherwise the log is printed once for each start.
        (daemon.folder / "log").touch()
    stored = {
        path.parent.name: json.loads(path.read_text())["gate"] for path in daemon.out.glob("trials/*/verdict.json")
    }
    audit = subprocess.run(
        [tracers.OBSERVER, "audit", daemon.out, "--trials", "--json"], capture_output=True, check=False
    )
    audited = {verdict["trial"]: verdict["gate"] for verdict in map(json.loads, audit.stdout.splitlines())}
    yield from _rows(plans, kills, runs, [live, stored, audited, delivered])
    yield _count("Tracebacks in the daemon's log", log.count("Traceback"), most=0)


def _gates(socket: str | Path, trials: _Plans) -> dict[str, str]:
    gates = {}
    with Client(socket) as client:
        for trial in trials:
            with suppress(NotFound):
                gates[trial] = client.trial_verdict(trial, wait="end").gate
    return gates


def _rows(plans: _Plans, kills: Counter[str], runs: list[Run], views: list[dict[str, str]]) -> Iterator[str]:
    for victim in _VICTIMS:
        yield _count(f"Kills of the {victim}" if victim != "worker" else "Kills of a worker", kills[victim])
    yield _count(f"Containers with a run, of {2 * _TRIALS}", len({run.name for run in runs}), least=2 * _TRIALS)
    yield _count("Runs", len(runs))
    outcomes = Counter((any(cheats for cheats, _ in plan), views[0].get(trial)) for trial, plan in plans.items())
    for cheated, title, wrong in ((True, "Trials with a cheat", "pass"), (False, "Honest trials", "fail")):
        for gate in ("pass", "fail", "inconclusive"):
            yield _count(f"{title}: {gate}", outcomes[cheated, gate], **({"most": 0} if gate == wrong else {}))
    yield _count("Trials with no verdict", len(plans) - len(views[0]), most=0)
    differing = sum(len({view.get(trial) for view in views}) > 1 for trial in plans)
    yield _count("Trials on which the daemon, its files, an audit and the evaluator differ", differing, most=0)
    reasons = Counter(reason for run in runs for reason in {gap["reason"] for gap in run.verdict["coverage"]["gaps"]})
    for reason, number in reasons.most_common():
        yield _count(f"Runs with the gap `{reason}`", number)


def _count(title: str, number: int, **target: float) -> str:
    return row(title, estimate([number]), "{:,.0f}", **target)
