"""`observer compare`: configurations over many trials, or two runs."""

import json
from dataclasses import asdict
from pathlib import Path

import click

from observer.cli.messages import complain
from observer.cli.options.reading import Logs, trajectory_option
from observer.cli.options.reviewing import Inputs, selection_options
from observer.errors import InputError
from observer.review.selection import Selection
from observer.views.compare.changes import changes
from observer.views.compare.groups import compare
from observer.views.compare.text import print_changes, print_groups
from observer.views.compare.trials import compared
from observer.views.stored import read_model


@click.command("compare")
@selection_options
@click.option("--by", metavar="KEY,...", help="Keys of the metadata, or job, image or name. Default: model,harness.")
@trajectory_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(inputs: Inputs, by: str | None, logs: tuple[Path, ...], as_json: bool) -> int:
    """Compare scores, faults and cost for each configuration. With two runs and no --by, show what changed.

    A PATH is a run, a folder of runs, a harness's results, or a file that `observer audit --json` wrote.
    """
    selection = inputs.select()
    if by is None and selection.is_whole and selection.exactly(2):
        _compare_two(selection, as_json)
        return 0
    if not selection.review.trials and not inputs.filters:
        raise InputError(f"{inputs.paths[0]} holds no run of an agent; name a folder of runs")
    trajectories = Logs(logs)
    pairings = trajectories.pair([run.verdict for run in selection.runs])
    trials = [compared(trial, pairings) for trial in selection.review.trials]
    comparison = compare(trials, [key.strip() for key in (by or "").split(",") if key.strip()])
    if as_json:
        print(json.dumps(asdict(comparison)))
    elif trials:
        print_groups(comparison.groups)
    _warn(comparison.warnings)
    return InputError.exit_code if selection.errors or trajectories.are_all_unreadable else 0


def _compare_two(selection: Selection, as_json: bool) -> None:
    first, second = (read_model(run_dir, verdict) for run_dir, verdict in selection.recorded().items())
    found = changes(first, second, [selection.decisions_on(run).in_force for run in selection.runs])
    if as_json:
        print(json.dumps(found.to_json()))
    else:
        print_changes(found, [first.verdict, second.verdict])
    _warn(found.warnings)


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        complain(f"warning: {warning}")
