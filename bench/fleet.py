"""One daemon with many containers, on the tests' private engine: its memory, its idle cost, and long use."""

import json
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import psutil

from bench import tracers
from bench.figures import estimate, row
from tests.support.engine import Engine
from tests.support.scenario import Daemon

_SANDBOXES = 32
_SOAK_MINUTES = 20
_CHURN_RUNS = 6000
# While the file `busy` is there: files made, searched and deleted, by several processes at a time.
_BUSY = """
while [ -e /busy ]; do
  mkdir /tmp/w; for i in $(seq 20); do echo $i $RANDOM > /tmp/w/$i; done
  grep -r 7 /tmp/w | sort | wc -l > /dev/null; find /etc /tmp -type f | xargs cat > /dev/null; rm -r /tmp/w
done
"""


@contextmanager
def _daemon(folder: Path) -> Iterator[Daemon]:
    with ExitStack() as exits:
        daemon = Daemon(exits, exits.enter_context(Engine().shared()), folder)
        with tracers.subscribed(daemon.socket):
            yield daemon
            daemon.stop()
        (daemon.folder / "log").write_text("")  # it is printed on the way out, which only a failure needs


def _cpu_share(process: psutil.Process, seconds: float) -> float:
    before = tracers.cpu_seconds(process.pid)
    time.sleep(seconds)
    return (tracers.cpu_seconds(process.pid) - before) / seconds


def _held(process: psutil.Process) -> str:
    memory = process.memory_full_info().uss / 2**20
    return f"{memory:.0f} MB private, {process.num_fds()} descriptors, {process.num_threads()} threads"


def _verdicts(daemon: Daemon) -> list[dict[str, Any]]:
    return [json.loads(path.read_text()) for path in daemon.out.glob("*/verdict.json")]


def measure(folder: Path, rounds: int) -> Iterator[str]:
    with _daemon(folder) as daemon:
        process = psutil.Process(daemon.process.pid)
        boxes = [daemon.start(image="tiny") for _ in range(_SANDBOXES)]
        time.sleep(10)
        idle = [100 * _cpu_share(process, 6) for _ in range(min(rounds, 6))]
        start = time.monotonic()
        steps = [box.spawn("sh", "-c", f"touch /busy; {_BUSY}") for box in boxes]
        busy = [100 * _cpu_share(process, 3) for _ in range(min(rounds, 10))]
        for box in boxes:
            box.sh("rm /busy")
        for step in steps:
            step.wait()
        seconds = time.monotonic() - start
        for box in boxes:
            box.finish()
        peak = int(Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
    verdicts = _verdicts(daemon)
    title = f"{_SANDBOXES} busy sandboxes"
    yield row(f"{title}: the daemon's peak resident memory", estimate([peak]), "{:.0f} MB", most=200)
    yield row(f"{title}: events a second", estimate([sum(v["usage"]["events"] for v in verdicts) / seconds]), "{:,.0f}")
    yield row(f"{title}: events lost", estimate([sum(v["coverage"]["lost_events"] for v in verdicts)]), "{:,.0f}")
    yield row(f"{title}: the daemon's share of a core", estimate(busy), "{:.0f}%")
    yield row(f"{_SANDBOXES} idle sandboxes: the daemon's share of a core", estimate(idle), "{:.2f}%", most=1)


def soak(folder: Path, rounds: int) -> Iterator[str]:
    """One container works throughout, while short ones come and go."""
    held = []
    with _daemon(folder) as daemon:
        process, lasting = psutil.Process(daemon.process.pid), daemon.start(image="tiny")
        lasting.spawn("sh", "-c", f"touch /busy; {_BUSY.replace('; rm -r', '; sleep 0.2; rm -r')}")
        start = time.monotonic()
        for minute in range(1, _SOAK_MINUTES + 1):
            while time.monotonic() < start + 60 * minute:
                box = daemon.start(image="tiny")
                box.sh("find /etc -type f | xargs cat > /dev/null")
                daemon.engine.docker("rm", "--force", box.name)
                time.sleep(2)
            held.append(_held(process))
            print(f"soak: minute {minute}: {held[-1]}", file=sys.stderr)
        lasting.finish()
    verdicts = _verdicts(daemon)
    title = f"Soak of {len(verdicts)} runs and {sum(verdict['usage']['events'] for verdict in verdicts):,} events"
    for minute in (5, 10, 15, _SOAK_MINUTES):
        yield f"| {title}: minute {minute} | 1 | {held[minute - 1]} | | |"


def churn(folder: Path, rounds: int) -> Iterator[str]:
    """More short containers than the daemon remembers, three at a time."""
    with _daemon(folder) as daemon, ThreadPoolExecutor(3) as pool:
        process = psutil.Process(daemon.process.pid)
        work = ["--rm", "--network=none", daemon.engine.image("tiny"), "sh", "-c", "find /etc -type f | xargs wc"]
        for done in range(1000, _CHURN_RUNS + 1, 1000):
            list(pool.map(lambda _: daemon.engine.docker(*daemon.docker_run(), *work), range(1000)))
            yield f"| After {done:,} short runs | 1 | {_held(process)} | | |"
    yield row(f"Verdicts on those {_CHURN_RUNS:,}", estimate([len(_verdicts(daemon))]), "{:,.0f}", least=_CHURN_RUNS)
