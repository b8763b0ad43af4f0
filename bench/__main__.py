import os
import platform
import tempfile
from pathlib import Path

import click

from bench import audit, chaos, cost, figures, fleet, overhead, review, scaling, sizing, stopping, throughput, work

_PARTS = {
    "cost": cost.share,
    "scaling": scaling.measure,
    "marks": cost.marks,
    "idle": cost.idle,
    "container": cost.container_loop,
    "overhead": overhead.measure,
    "flood": throughput.flood,
    "latency": throughput.latency,
    "stopping": stopping.measure,
    "commands": throughput.commands,
    "audit": audit.measure,
    "review": review.measure,
    "sizing": sizing.measure,
    "soak": fleet.soak,
    "churn": fleet.churn,
    "chaos": chaos.measure,
}
_LONG = ("soak", "churn", "chaos")


@click.command()
@click.option("--rounds", type=click.IntRange(1), default=30, show_default=True, help="Long parts take fewer.")
@click.argument("parts", nargs=-1, type=click.Choice(list(_PARTS)))
def main(rounds: int, parts: tuple[str, ...]) -> None:
    """Runs the benchmarks and prints a Markdown table.

    With no PARTS, it runs all but soak, churn and chaos. It needs root and a quiet machine.
    """
    os.environ.pop("SUDO_UID", None)  # Every tracer's workload must run as the same user.
    print(
        f"Linux {platform.release()}, {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    )
    print(f"\n{figures.HEADING}")
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        work.prepare(Path(folder))
        for part in parts or [name for name in _PARTS if name not in _LONG]:
            for line in _PARTS[part](Path(folder), rounds):
                print(line, flush=True)


main()
