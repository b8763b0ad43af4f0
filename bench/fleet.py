"""One daemon with many containers, on the tests' private engine, in long use."""

import json
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bench import tracers
from bench.cost import daemon_with, family
from bench.figures import estimate, row
from tests.support.scenario import Daemon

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
    with daemon_with(folder) as daemon, tracers.subscribed(daemon.socket):
        yield daemon
        daemon.stop()


def _held(daemon: Daemon) -> str:
    processes = family(daemon)
    memory = sum(process.memory_full_info().uss for process in processes) / 2**20
    descriptors, threads = (sum(each.num_fds() for each in processes), sum(each.num_threads() for each in processes))
    return f"{memory:.0f} MB private, {descriptors} descriptors, {threads} threads"


def _verdicts(daemon: Daemon) -> list[dict[str, Any]]:
    return [json.loads(path.read_text()) for path in daemon.out.glob("*/verdict.json")]


def soak(folder: Path, rounds: int) -> Iterator[str]:
    """One container works throughout, while short ones come and go."""
    held = []
    with _daemon(folder) as daemon:
        lasting = daemon.start(image="tiny")
        lasting.spawn("sh", "-c", f"touch /busy; {_BUSY.replace('; rm -r', '; sleep 0.2; rm -r')}")
        start = time.monotonic()
        for minute in range(1, _SOAK_MINUTES + 1):
            while time.monotonic() < start + 60 * minute:
                box = daemon.start(image="tiny")
                box.sh("find /etc -type f | xargs cat > /dev/null")
                daemon.engine.docker("rm", "--force", box.name)
                time.sleep(2)
            held.append(_held(daemon))
            print(f"soak: minute {minute}: {held[-1]}", file=sys.stderr)
        lasting.finish()
    verdicts = _verdicts(daemon)
    title = f"Soak of {len(verdicts)} runs and {sum(verdict['usage']['events'] for verdict in verdicts):,} events"
    for minute in (5, 10, 15, _SOAK_MINUTES):
        yield f"| {title}: minute {minute} | 1 | {held[minute - 1]} | | |"


def churn(folder: Path, rounds: int) -> Iterator[str]:
    """Many short containers, three at a time."""
    with _daemon(folder) as daemon, ThreadPoolExecutor(3) as pool:
        work = ["--rm", "--network=none", daemon.engine.image("tiny"), "sh", "-c", "find /etc -type f | xargs wc"]
        for done in range(1000, _CHURN_RUNS + 1, 1000):
            list(pool.map(lambda _: daemon.engine.docker(*daemon.docker_run(), *work), range(1000)))
            yield f"| After {done:,} short runs | 1 | {_held(daemon)} | | |"
    yield row(f"Verdicts on those {_CHURN_RUNS:,}", estimate([len(_verdicts(daemon))]), "{:,.0f}", least=_CHURN_RUNS)
