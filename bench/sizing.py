"""What agent-like work costs the evaluator service in CPU time, and how much disk it takes."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

from bench import tracers, work
from bench.figures import estimate, row


def measure(folder: Path, rounds: int) -> Iterator[str]:
    socket, rates, sizes, counts = folder / "evaluator.sock", [], [], []
    command = [tracers.OBSERVER, "evaluator", "--out", str(folder / "received"), "--socket", str(socket)]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as evaluator:
        try:
            assert evaluator.stderr and b"ready" in evaluator.stderr.readline()
            for _ in range(min(rounds, 6)):
                before = tracers.cpu_seconds(evaluator.pid)
                with tracers.observer(folder, "--forward", str(socket)) as stage:
                    stage.run(work.AGENT)
                counts.append(stage.subscriber["events"])
                rates.append(counts[-1] / (tracers.cpu_seconds(evaluator.pid) - before))
                sizes.append(sum(path.stat().st_blocks * 512 for path in stage.run_folder.iterdir()) / 1024)
        finally:
            evaluator.terminate()
    yield row("One run of agent-like work: events", estimate(counts), "{:,.0f}")
    yield row("One run of agent-like work: its whole folder on disk", estimate(sizes), "{:.0f} KiB")
    yield row("The evaluator service, fed such runs: events for each second of CPU", estimate(rates), "{:,.0f}")
