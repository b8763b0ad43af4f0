"""What the daemon costs beside the work that it watches, on the tests' private engine."""

import json
import os
import signal
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from bench import tracers, work
from bench.figures import estimate, ratios, row
from observer.client import Client
from tests.support.engine import Engine
from tests.support.scenario import Container, Daemon

_IDLE_CONTAINERS = 200
_IDLE_ROUND_SECONDS = 11  # Each idle container is sampled once in this time.
# Copies, searches and deletes a tree, imports many modules, and runs many short programs.
_FILE_HEAVY = """
for round in $(seq 8); do
  cp -r /usr/lib/python3.11 tree && cd tree
  git init --quiet 2> /dev/null && git add asyncio email json && git status --short && grep -rl import .
  python3 -c 'import argparse, asyncio, email.message, json, logging, pytest, sqlite3, unittest'
  for number in $(seq 100); do /bin/echo $number | wc -c; done
  cd .. && rm -rf tree
done > /dev/null
times
"""


@contextmanager
def daemon_with(folder: Path, policy: str = "", workers: int = 2) -> Iterator[Daemon]:
    with ExitStack() as exits:
        daemon = Daemon(exits, exits.enter_context(Engine().shared()), folder, policy, flags=["--workers", workers])
        yield daemon
        if daemon.process.poll() is None:
            daemon.stop()
        (daemon.folder / "log").write_text("")  # The log is printed on exit, which only helps after a failure.


def family(daemon: Daemon) -> list[psutil.Process]:
    """The supervisor's process, and then its workers."""
    return [process := psutil.Process(daemon.process.pid), *process.children()]


def cpu_seconds(processes: list[psutil.Process]) -> list[float]:
    return [tracers.cpu_seconds(process.pid) for process in processes]


def share(folder: Path, rounds: int) -> Iterator[str]:
    shares, supervisor, micros = [], [], []
    for _ in range(min(rounds, 6)):
        with daemon_with(folder, "extends: harbor") as daemon:
            before = cpu_seconds(processes := family(daemon))
            boxes = [daemon.start(phase="agent") for _ in range(2)]
            steps = [box.spawn("bash", "-c", _FILE_HEAVY) for box in boxes]
            spans = [word.rstrip("s").split("m") for step in steps for word in step.communicate()[0].split()]
            for box in boxes:
                daemon.engine.docker("rm", "--force", box.name)
            daemon.wait_until(lambda: len(list(daemon.out.glob("*/verdict.json"))) == 2, "both verdicts")
            used = [after - earlier for earlier, after in zip(before, cpu_seconds(processes), strict=True)]
        verdicts = [json.loads(path.read_text()) for path in daemon.out.glob("*/verdict.json")]
        assert all(verdict["coverage"]["complete"] for verdict in verdicts)
        shares.append(100 * sum(used) / sum(60 * int(minutes) + float(seconds) for minutes, seconds in spans))
        supervisor.append(100 * used[0] / sum(used))
        micros.append(1e6 * sum(used) / sum(verdict["usage"]["events"] for verdict in verdicts))
    yield row("File-heavy work: the daemon's CPU time as a share of the work's", estimate(shares), "{:.1f}%", most=10)
    yield row("File-heavy work: the daemon's CPU time for each event", estimate(micros), "{:.1f} µs")
    yield row("File-heavy work: the supervisor's share of the daemon's", estimate(supervisor), "{:.1f}%", most=5)


def idle(folder: Path, rounds: int) -> Iterator[str]:
    with daemon_with(folder) as daemon:
        for _ in range(_IDLE_CONTAINERS):
            daemon.start(image="tiny")
        time.sleep(_IDLE_ROUND_SECONDS)
        processes, shares = family(daemon), []
        for _ in range(min(rounds, 6)):
            before = sum(cpu_seconds(processes))
            time.sleep(_IDLE_ROUND_SECONDS)
            shares.append(100 * (sum(cpu_seconds(processes)) - before) / _IDLE_ROUND_SECONDS)
        memory = sum(process.memory_info().rss for process in processes) / 1e6
    title = f"{_IDLE_CONTAINERS} idle containers, 2 workers"
    yield row(f"{title}: resident memory of all processes", estimate([memory]), "{:.0f} MB", most=400)
    yield row(f"{title}: share of a core", estimate(shares), "{:.2f}%", most=2)


@contextmanager
def _held_to_a_twentieth_of_a_core(processes: list[psutil.Process]) -> Iterator[None]:
    """Pins the processes to one core, and lets them run for 5 ms of every 100."""
    done = threading.Event()

    def throttle() -> None:
        while not done.is_set():
            for number, seconds in ((signal.SIGSTOP, 0.095), (signal.SIGCONT, 0.005)):
                for process in processes:
                    process.send_signal(number)
                time.sleep(seconds)

    for thread in (thread for process in processes for thread in process.threads()):
        os.sched_setaffinity(thread.id, {min(os.sched_getaffinity(0))})
    throttler = threading.Thread(target=throttle)
    throttler.start()
    try:
        yield
    finally:
        done.set()
        throttler.join()


def marks(folder: Path, rounds: int) -> Iterator[str]:
    """Times marks on a quiet sandbox. There is only one worker, so the busy sandboxes share it."""
    with daemon_with(folder, workers=1) as daemon, Client(daemon.socket) as client:
        quiet, busy = daemon.start(image="tiny"), [daemon.start() for _ in range(4)]

        def timed_mark(box: Container) -> float:
            start = time.perf_counter()
            client.mark(box.name, meta={"timed": "yes"})
            return time.perf_counter() - start

        with _held_to_a_twentieth_of_a_core(family(daemon)):
            alone = [timed_mark(quiet) for _ in range(min(rounds, 10))]
            for step in [box.spawn("bash", "-c", _FILE_HEAVY.replace("seq 8", "seq 4")) for box in busy]:
                step.communicate()
            beside = [timed_mark(quiet) for _ in range(min(rounds, 10))]
            judged = sum(run.last_seq for run in client.runs())
        for box in busy:
            timed_mark(box)
        waiting = sum(run.last_seq for run in client.runs()) - judged
    title = "A mark on a quiet sandbox, the daemon held to 5% of a core"
    yield row(f"{title}: no backlog", estimate(alone), "{:.2f} s")
    yield row(f"{title}: {waiting:,} events of others still waiting", estimate(beside), "{:.2f} s")


def container_loop(folder: Path, rounds: int) -> Iterator[str]:
    """Times a loop in the same container with and without a daemon, and on the host beside a late attach."""
    times: dict[str, list[float]] = {name: [] for name in ("alone", "observed", "host", "host, late")}
    with daemon_with(folder, workers=1) as daemon:

        def host() -> float:
            loop = work.loop("null", 500_000)
            return min(work.seconds_each(subprocess.check_output(loop, cwd=folder, text=True)) for _ in range(3))

        def inside(box: Container) -> float:
            return statistics.median(work.seconds_each(box.step("/loops", "null", "500000")) for _ in range(3))

        for _ in range(min(rounds, 10)):
            box = daemon.start(docker=[f"--volume={folder / 'loops'}:/loops:ro"])
            times["observed"].append(inside(box))
            times["host"].append(host())
            daemon.stop()
            times["alone"].append(inside(box))
            daemon.restart()
            box.mark(None, "--meta", "attached=late")
            times["host, late"].append(host())
            daemon.engine.docker("rm", "--force", box.name)
    yield row("Null-syscall loop in a container", ratios(times["observed"], times["alone"]), "{:.2f}x", most=1.4)
    added = [(late - usual) * 1e9 for late, usual in zip(times["host, late"], times["host"], strict=True)]
    yield row("Unobserved syscall: added while a sandbox is attached late", estimate(added), "{:.0f} ns")
