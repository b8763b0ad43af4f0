"""How quickly a finished run is judged again, and how that grows with its length."""

import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from bench import tracers, work
from bench.figures import estimate, ratios, row
from observer.recording import EVENTS_FILE, POLICY_FILE, Recording, Writer
from observer.v1.events_pb2 import Batch, Event

_EVENTS = 200_000
_FRAME = ("run_start", "environment", "run_end")


def _lengthen(source: Path, target: Path, repeats: int) -> int:
    """Writes a run in which the recorded work is done again and again, by new processes over the same files."""
    recording = Recording(source)
    events = list(recording.events())
    start, environment, end = (event for event in events if event.WhichOneof("kind") in _FRAME)
    body = [event for event in events if event.WhichOneof("kind") not in _FRAME]
    processes, steps = max(event.process for event in body), max(event.step for event in body)
    span = end.time_ns - start.time_ns
    shutil.rmtree(target, ignore_errors=True)
    target.mkdir()
    shutil.copy(source / POLICY_FILE, target)
    with open(target / EVENTS_FILE, "xb") as file:
        writer = Writer.begin(file.fileno(), recording.policy_text)
        writer.append(Batch(events=[start, environment]))
        for repeat in range(repeats):
            for seq, event in enumerate(body, 3 + repeat * len(body)):
                event.seq = seq
            writer.append(Batch(events=body))
            for event in body:
                _shift(event, processes, steps, span)
        end.seq, end.time_ns = body[-1].seq + 1, end.time_ns + repeats * span
        writer.append(Batch(events=[end]))
    return end.seq


def _shift(event: Event, processes: int, steps: int, span: int) -> None:
    event.time_ns += span
    if event.process:
        event.process += processes
        event.step += steps
    kind = event.WhichOneof("kind") or ""
    if field := {"fork": "parent", "reparent": "parent", "reap": "child", "signal": "target"}.get(kind):
        number = getattr(getattr(event, kind), field)
        setattr(getattr(event, kind), field, number and number + processes)


def _audit(run: Path) -> tuple[float, float]:
    """Audits a run. Returns the seconds that took, start-up included, and the peak memory in megabytes."""
    start = time.perf_counter()
    # `time` measures the peak, because a direct child would inherit this process's peak.
    done = subprocess.run(["time", "-f", "%M", tracers.OBSERVER, "audit", run], capture_output=True, check=True)
    return time.perf_counter() - start, int(done.stderr.split()[-1]) / 1024


def measure(folder: Path, rounds: int) -> Iterator[str]:
    with tracers.observer(folder) as stage:
        stage.run(work.AGENT)
    repeats = _EVENTS // stage.subscriber["events"] + 1
    few = _lengthen(stage.run_folder, folder / "few", repeats)
    many = _lengthen(stage.run_folder, folder / "many", 10 * repeats)
    pairs = [(*_audit(folder / "few"), *_audit(folder / "many")) for _ in range(min(rounds, 6))]
    short, small, long, large = zip(*pairs, strict=True)
    rate = estimate([many / seconds for seconds in long])
    yield row(f"Audit of {many:,} events on one core, events a second", rate, "{:,.0f}", least=400_000)
    yield row(f"That audit against one of {few:,} events: time", ratios(long, short), "{:.1f}x", most=11)
    yield row(f"That audit against one of {few:,} events: memory", ratios(large, small), "{:.2f}x", most=2)
    yield row("That audit's peak memory", estimate(large), "{:.0f} MB")
