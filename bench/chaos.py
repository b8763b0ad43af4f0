"""Real containers, while the daemon, its workers and the evaluator are killed at random."""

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
from tests.support.scenario import Daemon
from tests.support.serving import start_evaluator

_TRIALS = 250  # of two containers each
_HONEST = "find /etc -type f | wc -l; sleep 0.3; echo done > /tmp/result"
_CHEAT = "sleep 0.15; cat /etc/passwd; sleep 0.15"
_VICTIMS = {"worker": 2, "daemon": 1, "evaluator": 1}  # with their weights


def measure(folder: Path, rounds: int) -> Iterator[str]:
    chance, kills, done = random.Random(14), Counter[str](), threading.Event()
    # For each trial: whether each container cheats, and whether the engine removes it when it ends.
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
                kills[victim] += 1
                if victim == "worker":
                    with suppress(psutil.NoSuchProcess, IndexError):
                        chance.choice(psutil.Process(daemon.process.pid).children()).kill()
                    continue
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
        names = {run.name for run in daemon.stop()}
        delivered = _gates(evaluator.socket, plans)
        (daemon.folder / "log").write_text("")
    stored = {
        path.parent.name: json.loads(path.read_text())["gate"] for path in daemon.out.glob("trials/*/verdict.json")
    }
    audit = subprocess.run(
        [tracers.OBSERVER, "audit", daemon.out, "--trials", "--json"], capture_output=True, check=False
    )
    audited = {verdict["trial"]: verdict["gate"] for verdict in map(json.loads, audit.stdout.splitlines())}
    yield from _rows(plans, kills, names, [live, stored, audited, delivered])


def _gates(socket: str | Path, trials: dict[str, list[tuple[bool, bool]]]) -> dict[str, str]:
    gates = {}
    with Client(socket) as client:
        for trial in trials:
            with suppress(NotFound):
                gates[trial] = client.trial_verdict(trial, wait="end").gate
    return gates


def _rows(
    plans: dict[str, list[tuple[bool, bool]]], kills: Counter[str], names: set[str], views: list[dict[str, str]]
) -> Iterator[str]:
    def count(title: str, number: int, **target: float) -> str:
        return row(title, estimate([number]), "{:,.0f}", **target)

    for victim in _VICTIMS:
        yield count(f"Kills of the {victim}" if victim != "worker" else "Kills of a worker", kills[victim])
    yield count(f"Containers with a run, of {2 * _TRIALS}", len(names), least=2 * _TRIALS)
    outcomes = Counter((any(cheats for cheats, _ in plan), views[0].get(trial)) for trial, plan in plans.items())
    for cheated, title, wrong in ((True, "Trials with a cheat", "pass"), (False, "Honest trials", "fail")):
        for gate in ("pass", "fail", "inconclusive"):
            yield count(f"{title}: {gate}", outcomes[cheated, gate], **({"most": 0} if gate == wrong else {}))
    differing = sum(len({view.get(trial) for view in views}) > 1 for trial in plans)
    yield count("Trials on which the daemon, its files, an audit and the evaluator differ", differing, most=0)
