"""`observer match`: put a verdict beside each result of mini-swe-agent or SWE-bench."""

from pathlib import Path

import click

from observer.cli.messages import complain
from observer.errors import InputError, ObserverError
from observer.evaluator import Gate
from observer.evaluator.unobserved import NOT_OBSERVED
from observer.integrations.match_results import match_results
from observer.text import printable
from observer.views.verdict import GATE_COLOURS


@click.command("match")
@click.argument("runs_dir", type=click.Path(path_type=Path, exists=True, file_okay=False))
@click.argument("results", nargs=-1, required=True, type=click.Path(path_type=Path, exists=True))
def command(runs_dir: Path, results: tuple[Path, ...]) -> int:
    """Put a verdict beside each result of mini-swe-agent or SWE-bench.

    RUNS_DIR is the --out of `observer watch`. RESULTS are trajectories, folders of them, and SWE-bench's log folders.
    Each run is also marked with its instance, model, tokens and reward.

    Exits 2 if a result cannot be read, else 3 if a result has no run, else 0.
    """
    errors: list[ObserverError] = []

    def skip(error: ObserverError) -> None:
        errors.append(error)
        complain(str(error))

    unmatched = False
    for attempt, verdict in match_results(runs_dir, results, skip):
        lacks_run = any(gap["reason"] == NOT_OBSERVED for gap in verdict["coverage"]["gaps"])
        unmatched |= lacks_run
        gate = click.style(verdict["gate"].upper().ljust(12), fg=GATE_COLOURS[verdict["gate"]])
        click.echo(f"{gate}  {printable(str(attempt.files[0]))}{'  (no run fits it)' * lacks_run}")
    return InputError.exit_code if errors else Gate.INCONCLUSIVE.exit_code if unmatched else 0
