"""What tracing costs the workload, and everyone else on the machine."""

import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from bench import tracers, work
from bench.figures import estimate, ratios, row
from observer.recording import EVENTS_FILE

_LOOPS = {"fork": 400, "open": 40_000, "null": 500_000}
_TITLES = {"agent": "Agent-like work", "fork": "fork and exec loop", "open": "open loop", "null": "null-syscall loop"}
_TARGETS = {"agent": 1.03, "fork": 1.08, "open": 1.5, "null": 1.5}
_TRACERS = (tracers.no_tracer, tracers.observer, tracers.strace, tracers.bpftrace, tracers.empty_program)


def measure(folder: Path, rounds: int) -> Iterator[str]:
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    sizes = []
    for number in range(rounds):
        print(f"overhead: round {number + 1} of {rounds}", file=sys.stderr)
        shift = number % len(_TRACERS)  # so that no tracer always follows the same one
        for tracer in _TRACERS[shift:] + _TRACERS[:shift]:
            name = tracer.__name__
            with tracer(folder) as stage:
                outside = subprocess.check_output(work.loop("null", _LOOPS["null"]), cwd=folder, text=True)
                times[name, "outside"].append(work.seconds_each(outside))
                if tracer is not tracers.empty_program:
                    times[name, "agent"].append(stage.time(work.AGENT))
                    for loop in ("null", "open", "fork"):
                        amount = _LOOPS[loop] // (10 if (tracer, loop) == (tracers.strace, "open") else 1)
                        times[name, loop].append(work.seconds_each(stage.run(work.loop(loop, amount))))
    for _ in range(min(rounds, 6)):
        with tracers.observer(folder) as stage:
            stage.run(work.AGENT)
        sizes.append((stage.run_folder / EVENTS_FILE).stat().st_size / stage.subscriber["events"])
    yield from _rows(times)
    yield row("Recording of agent-like work, bytes an event", estimate(sizes), "{:.1f}", most=25)


def _rows(times: dict[tuple[str, str], list[float]]) -> Iterator[str]:
    for load, title in _TITLES.items():
        alone = times["no_tracer", load]
        unit, form = (1, "{:.2f} s") if load == "agent" else (1e6, "{:.2f} µs")
        yield row(f"{title}: no tracer", estimate([each * unit for each in alone]), form)
        yield row(f"{title}: **observer**", ratios(times["observer", load], alone), "{:.3f}x", most=_TARGETS[load])
        for peer in ("bpftrace", "strace"):
            yield row(f"{title}: {peer}", ratios(times[peer, load], alone), "{:.2f}x")
        if load in ("open", "null"):
            ours, theirs = (
                [t - a for t, a in zip(times[n, load], alone, strict=True)] for n in ("observer", "bpftrace")
            )
            yield row(f"{title}: time added, as a share of bpftrace's", ratios(ours, theirs), "{:.2f}", most=0.5)
    for name in ("empty_program", "observer", "bpftrace"):
        added = [(t - a) * 1e9 for t, a in zip(times[name, "outside"], times["no_tracer", "outside"], strict=True)]
        yield row(f"Unobserved syscall: added by {name.replace('_', ' ')}", estimate(added), "{:.0f} ns")
    against_floor = ratios(times["observer", "outside"], times["empty_program", "outside"])
    yield row("Unobserved syscall: observer against the empty program", against_floor, "{:.3f}x", most=1.1)
