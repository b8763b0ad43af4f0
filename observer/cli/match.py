"""`observer match`: put a verdict beside each result of mini-swe-agent or SWE-bench."""

from collections.abc import Callable, Sequence
from pathlib import Path

import click

from observer.cli.messages import complain
from observer.errors import InputError, ObserverError
from observer.evaluator import Gate
from observer.evaluator.unobserved import NOT_OBSERVED
from observer.integrations.matching import match
from observer.integrations.trial import write_result
from observer.recording.search import find_runs
from observer.review.results.attempts import Attempt, attempts
from observer.review.results.swe_bench import find_gradings, read_grading
from observer.store import StoredRun, open_store
from observer.text import printable
from observer.trajectories import read_trajectories
from observer.trajectories.reader import find_trajectories
from observer.views.verdict import GATE_COLOURS


@click.command("match")
@click.argument("runs_dir", type=click.Path(path_type=Path, exists=True, file_okay=False))
@click.argument("results", nargs=-1, required=True, type=click.Path(path_type=Path, exists=True))
def command(runs_dir: Path, results: tuple[Path, ...]) -> int:
    """Put a verdict beside each result of mini-swe-agent or SWE-bench.

    RUNS_DIR is the --out of `observer watch`. RESULTS are trajectories, folders of them, and SWE-bench's
    log folders. Each run is also marked with its instance, model, tokens and completion.

    Exits 2 if a result cannot be read, else 3 if one has no run, else 0.
    """
    errors: list[ObserverError] = []

    def skip(error: ObserverError) -> None:
        errors.append(error)
        complain(str(error))

    store = open_store(runs_dir)
    runs: list[StoredRun] = []
    for path in find_runs([runs_dir]):
        try:
            if isinstance(run := store.get(path.name), StoredRun):
                run.verdict()  # One that cannot be read must not stop the rest.
                runs.append(run)
        except ObserverError as error:
            skip(error)
    if not runs:
        raise InputError(f"{runs_dir} holds no finished run; name the --out folder of `observer watch`")
    unmatched, lines = False, []
    for attempt, verdict in match(store, runs, _read(results, skip)):
        lacks_run = any(gap["reason"] == NOT_OBSERVED for gap in verdict["coverage"]["gaps"])
        unmatched |= lacks_run
        gate = click.style(verdict["gate"].upper().ljust(12), fg=GATE_COLOURS[verdict["gate"]])
        lines.append(f"{gate}  {printable(str(attempt.files[0]))}{'  (no run fits it)' * lacks_run}")
        for path in attempt.files:
            try:
                write_result(path, verdict)
            except OSError as error:
                skip(InputError(f"cannot write {path}: {error.strerror}; check its folder's permissions"))
    store.flush()
    click.echo("\n".join(lines))  # Last, since a reader that leaves ends the command.
    return InputError.exit_code if errors else Gate.INCONCLUSIVE.exit_code if unmatched else 0


def _read(results: Sequence[Path], skip: Callable[[InputError], None]) -> list[Attempt]:
    files = [file for path in results for file in (find_trajectories(path) if path.is_dir() else [path])]
    trajectories = [each for each in read_trajectories(files, skip) if each.format == "mini-swe-agent"]
    gradings = []
    for folder in {folder.resolve(): folder for path in results for folder in find_gradings(path)}.values():
        try:
            gradings.append(read_grading(folder))
        except InputError as error:
            skip(error)
    if not trajectories and not gradings:
        raise InputError(
            f"found no result in {', '.join(map(str, results))}; name mini-swe-agent's *.traj.json files or their "
            "folder, or SWE-bench's logs/run_evaluation"
        )
    return attempts(trajectories, gradings)
