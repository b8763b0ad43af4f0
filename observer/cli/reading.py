"""What the commands that read many stored runs share."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import click

from observer.cli.messages import complain
from observer.errors import InputError
from observer.evaluator import Verdict
from observer.recording.search import find_runs
from observer.trajectories import Pairing, pair, read_trajectories
from observer.views.stored import read_verdict

PATH = click.Path(path_type=Path, readable=False, allow_dash=True)

run_dirs_argument = click.argument("run_dirs", metavar="RUN_DIR...", nargs=-1, required=True, type=PATH)
trajectory_option = click.option(
    "--trajectory",
    "logs",
    multiple=True,
    type=PATH,
    metavar="PATH",
    help="A trajectory or a folder of them, for tool calls and tokens. May be repeated.",
)


def read_verdicts(paths: Sequence[Path]) -> tuple[dict[Path, Verdict], list[str]]:
    """The verdicts by folder, and why the other runs cannot be read. One bad run does not stop the rest."""
    verdicts, unreadable = {}, []
    for run_dir in find_runs(paths):
        try:
            verdicts[run_dir] = read_verdict(run_dir)
        except InputError as error:
            unreadable.append(str(error))
    if not verdicts:
        raise InputError("\n".join(unreadable))
    for message in unreadable:
        complain(message)
    return verdicts, unreadable


def read_pairings(verdicts: Iterable[Verdict], logs: Sequence[Path]) -> dict[str, Pairing]:
    """By run id. One bad trajectory does not stop the rest."""
    if not logs:
        return {}
    skipped: list[InputError] = []
    trajectories = read_trajectories(logs, skipped.append)
    if skipped and not trajectories:
        raise skipped[0]
    for error in skipped:
        complain(str(error))
    if not (pairings := pair(verdicts, trajectories)):
        complain(f"no run fits the trajectories in {', '.join(map(str, logs))}; give those of the same job")
    return pairings
