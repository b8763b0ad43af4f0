"""`observer audit`: judge recordings again."""

import itertools
import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from observer.cli.messages import complain
from observer.cli.options.judging import judge_options
from observer.cli.options.reading import Logs, run_dirs_argument, trajectory_option
from observer.errors import InputError
from observer.evaluator import Gate, Verdict
from observer.evaluator.offline import Amendment, audit_all, audit_trials
from observer.evaluator.opinion import JudgedVerdict
from observer.evaluator.verdict import Judgement
from observer.policy import load_policy
from observer.recording.membership import lost_runs
from observer.recording.search import find_runs
from observer.trajectories import Pairing, with_tool_calls
from observer.views.summary import serious
from observer.views.verdict import opinion_lines, print_verdict

if TYPE_CHECKING:
    from observer.judge.endpoint import Judge

MAX_IN_FULL = 3


@click.command("audit")
@run_dirs_argument
@click.option("--policy", metavar="P", help="A file or a profile. Default: the policy stored with each run.")
@click.option(
    "--reference",
    "references",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="PATH",
    help="A run of a task's reference solution, or a folder of them, to compare runs of the same `task` with.",
)
@click.option("--json", "json_lines", is_flag=True, help="Print one verdict a line.")
@click.option("--trials", is_flag=True, help="Judge each trial's runs together, and print the trials' verdicts.")
@click.option("--jobs", "-j", type=click.IntRange(min=1), metavar="N", help="Processes to use. Default: one a core.")
@trajectory_option
@judge_options
def command(
    run_dirs: tuple[Path, ...],
    policy: str | None,
    references: tuple[Path, ...],
    json_lines: bool,
    trials: bool,
    jobs: int | None,
    logs: tuple[Path, ...],
    judge: "Judge | None",
) -> int:
    """Judge recorded runs again, without root. A RUN_DIR may also be a folder of runs.

    Exits 1 if any fails, else 2 if any cannot be read, else 3 if any is inconclusive, else 0.
    """
    paths, trajectories = find_runs(run_dirs), Logs(logs)
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    results = audit_all(paths, None if policy is None else load_policy(policy), jobs or cores, _learned(references))
    if judge:
        results = judge.judge_all(zip(paths, results, strict=True))
    if len(paths) > MAX_IN_FULL and sys.stderr.isatty() and not (json_lines and sys.stdout.isatty()):
        from observer.views.audit import with_progress

        results = with_progress(results, len(paths))
    errors: list[InputError] = []
    runs: Iterable[Verdict] = _readable(itertools.chain(results, map(InputError, lost_runs(run_dirs))), errors)
    pairings: dict[str, Pairing] = {}
    if logs:
        runs = list(runs)
        pairings = trajectories.pair(runs)
    verdicts: list[Judgement] = []
    for verdict in _by_trial(runs, paths, run_dirs, same_policy=policy is None) if trials else runs:
        if json_lines:
            print(json.dumps(with_tool_calls(verdict, pairings) if logs else verdict.to_json()))
        verdicts.append(_without_steps(verdict))
    if not json_lines:
        _show(verdicts, len(errors), pairings)
    gate = Gate.worst({verdict.gate for verdict in verdicts})
    return InputError.exit_code if (errors or trajectories.skipped) and gate is not Gate.FAIL else gate.exit_code


def _learned(references: Sequence[Path]) -> Amendment | None:
    if not references:
        return None
    from observer.evaluator.learning import learn_references

    learned = learn_references(find_runs(references))
    for doubt in learned.doubts:
        complain(doubt)
    if not learned.tasks:
        raise InputError("--reference: no run there can serve as a reference; record the task's own solution, whole")
    return learned.over


def _readable(results: Iterable[Verdict | InputError], errors: list[InputError]) -> Iterator[Verdict]:
    for result in results:
        if isinstance(result, InputError):
            errors.append(result)
            complain(str(result))
            continue
        for gap in result.coverage.gaps:
            if gap.reason == "damaged":
                complain(gap.detail)
        yield result


def _by_trial(
    runs: Iterable[Verdict], paths: list[Path], named: Sequence[Path], *, same_policy: bool
) -> list[Judgement]:
    """A run that is in no trial stands for itself."""
    verdicts = list(runs)
    trials = audit_trials(verdicts, paths, whole=named, same_policy=same_policy)
    return [*trials, *(run for run in verdicts if not any(part.trial for part in run.parts))]


def _without_steps(verdict: Judgement) -> Judgement:
    """Thousands of verdicts are kept for the summary."""
    return verdict.model_copy(update={"steps": [], "facts": {}}) if isinstance(verdict, Verdict) else verdict


def _show(verdicts: list[Judgement], unreadable: int, pairings: dict[str, Pairing]) -> None:
    few = len(verdicts) <= MAX_IN_FULL
    for verdict in verdicts:
        opinion = opinion_lines(verdict) if isinstance(verdict, JudgedVerdict) else []
        tied = pairings and serious(verdict)
        if few or tied or opinion:
            print_verdict(verdict, sys.stdout, pairings)
            sys.stdout.writelines(f"{line}\n" for line in opinion)
    if not few:
        from observer.views.audit import print_summary

        print_summary(verdicts, unreadable, {})
