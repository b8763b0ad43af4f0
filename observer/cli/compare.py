"""`observer compare`: configurations over many trials, or two runs."""

import json
import os
from dataclasses import asdict
from pathlib import Path

import click

from observer.cli.messages import complain
from observer.cli.options.reading import PATH, Logs, read_verdicts, trajectory_option
from observer.errors import InputError
from observer.evaluator import Verdict
from observer.evaluator.stored import read_verdict_lines
from observer.evaluator.unobserved import unobserved_trials
from observer.recording import EVENTS_FILE
from observer.recording.membership import lost_runs
from observer.recording.search import find_runs
from observer.views.compare.changes import changes
from observer.views.compare.groups import compare
from observer.views.compare.text import print_changes, print_groups
from observer.views.compare.trials import trials_of
from observer.views.stored import read_model


@click.command("compare")
@click.argument("paths", metavar="DIR...", nargs=-1, required=True, type=PATH)
@click.option("--by", metavar="KEY,...", help="Keys from `mark --meta`, or image or name. Default: model,harness.")
@trajectory_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(paths: tuple[Path, ...], by: str | None, logs: tuple[Path, ...], as_json: bool) -> int:
    """Compare scores, faults and cost for each configuration. With two runs and no --by, show what changed.

    A DIR is a run, a folder of runs, or a file that `observer audit --json` wrote.
    """
    files = [path for path in paths if path.name != EVENTS_FILE and os.path.exists(path) and not path.is_dir()]
    folders = [path for path in paths if path not in files]
    unobserved = unobserved_trials(folders)
    # A job in which no environment started leaves a folder with trials and no run.
    folders = [path for path in folders if find_runs([path]) != [path] or not unobserved_trials([path])]
    run_dirs = find_runs(folders)
    if by is None and not files and len(run_dirs) == 2 and not lost_runs(folders) and not unobserved:
        _compare_two(run_dirs, as_json)
        return 0
    stored, unreadable = read_verdicts(folders) if run_dirs else ({}, [])
    verdicts: list[Verdict] = [*stored.values(), *(verdict for file in files for verdict in read_verdict_lines(file))]
    trajectories = Logs(logs)
    if not (trials := list(trials_of(verdicts, trajectories.pair(verdicts), run_dirs, unobserved))):
        raise InputError(f"{paths[0]} holds no run of an agent; name a folder of runs")
    comparison = compare(trials, [key.strip() for key in (by or "").split(",") if key.strip()])
    if as_json:
        print(json.dumps(asdict(comparison)))
    else:
        print_groups(comparison.groups)
    _warn(comparison.warnings)
    return InputError.exit_code if unreadable or trajectories.are_all_unreadable else 0


def _compare_two(run_dirs: list[Path], as_json: bool) -> None:
    first, second = map(read_model, run_dirs)
    found = changes(first, second)
    if as_json:
        print(json.dumps(asdict(found)))
    else:
        print_changes(found, [first.verdict, second.verdict])
    _warn(found.warnings)


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        complain(f"warning: {warning}")
