"""How much the daemon takes in, how soon it passes it on, and how quickly its commands answer."""

import json
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from bench import tracers, work
from bench.figures import estimate, row
from observer.recording import VERDICT_FILE

_FLOOD_SECONDS = 30
_PACED_SECONDS = 3


def flood(folder: Path, rounds: int) -> Iterator[str]:
    for loop, title, count in (("distinct", "Distinct opens", min(rounds, 3)), ("absent", "Failing opens", 1)):
        rates, losses, waits = [], [], []
        for _ in range(count):
            with tracers.observer(folder) as stage:
                opens, seconds = work.parse_loop(stage.run(work.loop(loop, _FLOOD_SECONDS)))
                ended = time.time()
            rates.append(opens / seconds)
            losses.append(json.loads((stage.run_folder / VERDICT_FILE).read_text())["coverage"]["lost_events"])
            waits.append(stage.ended_at - ended)
        title = f"{title} flat out for {_FLOOD_SECONDS} s"
        yield row(f"{title}: opens a second", estimate(rates), "{:,.0f}")
        yield row(f"{title}: events lost", estimate(losses), "{:,.0f}", most=0)
        yield row(f"{title}: verdict after the end", estimate(waits), "{:.2f} s", most=5)


def latency(folder: Path, rounds: int) -> Iterator[str]:
    delays = []
    for _ in range(min(rounds, 10)):
        with tracers.observer(folder) as stage:
            stage.run(work.loop("paced", _PACED_SECONDS))
        delays.append(stage.subscriber["p99"] * 1e3)
    yield row("Kernel to subscriber at 1,000 events a second, p99", estimate(delays), "{:.0f} ms", most=100)


def _wall(*arguments: str | Path) -> float:
    start = time.perf_counter()
    subprocess.run([tracers.OBSERVER, *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


def commands(folder: Path, rounds: int) -> Iterator[str]:
    runs = [_wall("run", "--out", folder / "short", "--", "true") for _ in range(rounds)]
    with tracers.observer(folder):
        run_id = next((folder / "runs").glob("[0-9]*")).name
        marks = [_wall("mark", run_id, "--socket", folder / "socket", "--phase", "agent") for _ in range(rounds)]
    yield row("`observer run -- true`", estimate(runs), "{:.2f} s", most=1)
    yield row("`observer mark`", estimate(marks), "{:.2f} s", most=0.3)
