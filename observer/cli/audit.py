"""`observer audit`: judge recordings again."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from observer.cli.messages import complain
from observer.cli.options.judging import judge_options
from observer.cli.options.reading import Logs, trajectory_option
from observer.cli.options.reviewing import Inputs, selection_options
from observer.errors import InputError
from observer.evaluator import Gate, TrialVerdict, Verdict
from observer.evaluator.offline import Amendment, audit_all, audit_trials
from observer.evaluator.opinion import JudgedVerdict
from observer.evaluator.parallel import cores
from observer.evaluator.verdict import Judgement
from observer.policy import Policy
from observer.recording.attempts import replaced
from observer.recording.membership import lost_runs
from observer.recording.search import find_runs
from observer.review.decisions import Decisions, read_decisions, read_trial_decisions
from observer.review.selection import names_only_runs
from observer.trajectories import Pairing, with_tool_calls
from observer.views.summary import serious
from observer.views.verdict import opinion_lines, print_verdict, title
from observer.views.words import counted

if TYPE_CHECKING:
    from observer.judge.endpoint import Judge

MAX_IN_FULL = 3


@click.command("audit")
@selection_options
@click.option(
    "--reference",
    "references",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="PATH",
    help="A run of a task's reference solution, or a folder of them, to compare runs of the same `task` with.",
)
@click.option("--json", "json_lines", is_flag=True, help="Print JSON Lines, one verdict per line.")
@click.option("--trials", is_flag=True, help="Judge each trial's runs together, and print the trials' verdicts.")
@click.option("--jobs", "-j", type=click.IntRange(min=1), metavar="N", help="Processes to use. Default: one per core.")
@trajectory_option
@judge_options
def command(
    inputs: Inputs,
    references: tuple[Path, ...],
    json_lines: bool,
    trials: bool,
    jobs: int | None,
    logs: tuple[Path, ...],
    judge: "Judge | None",
) -> int:
    """Judge recorded runs again, without root.

    A PATH is a run, a folder of runs, or a harness's results, as for `observer review`.
    Exits 1 if any fails, else 2 if any cannot be read, else 3 if any is inconclusive, else 0.
    """
    trajectories = Logs(logs)
    audit = partial(_audit, inputs.policy, jobs or cores(), _learned(references), json_lines and sys.stdout.isatty())
    results: Iterable[Verdict | InputError]
    if inputs.filters or not names_only_runs(inputs.paths):
        selection = inputs.select(audit)
        paths, results = list(selection.recorded()), selection.recorded().values()
        errors, lost, chosen = list(selection.errors), [], selection.review.trials
    else:  # Nothing has to be chosen, so each verdict is printed as soon as it is made.
        paths, errors, lost, chosen = find_runs(inputs.paths), [], lost_runs(inputs.paths), None
        results = audit(paths)
    if judge:
        results = judge.judge_all(zip(paths, results, strict=True))
    folders: dict[str, Path] = {}
    runs: Iterable[Verdict] = _readable(zip(paths, results, strict=True), lost, folders, errors)
    pairings: dict[str, Pairing] = {}
    if logs or trials:
        runs = list(runs)
        pairings = trajectories.pair(runs)
    judged: Iterable[Judgement] = runs
    if trials and chosen is None:
        judged = _by_trial(runs, paths, inputs.paths, same_policy=inputs.policy is None)
    elif trials and chosen is not None:
        judged = [trial.verdict for trial in chosen]
    verdicts: list[Judgement] = []
    decided: dict[str, Decisions] = {}
    for verdict in judged:
        decisions = decided[title(verdict)] = _decisions_on(verdict, folders, errors)
        if json_lines:
            line = with_tool_calls(verdict, pairings) if logs else verdict.to_json()
            print(json.dumps(line | _decided(verdict, decisions)))
        verdicts.append(_without_steps(verdict))
    if not json_lines:
        _show(verdicts, len(errors), pairings, decided)
    if chosen is None:
        _warn_of_replaced_attempts(verdicts)
    # A harness's results may show that a trial lacks evidence, though each of its runs passes.
    of_harness = [trial for trial in chosen or () if trial.result]
    if not trials and (unseen := sum(not trial.runs for trial in of_harness)):
        complain(f"warning: there is no recording of {counted(unseen, 'trial')}; --trials lists every trial")
    gate = Gate.worst({verdict.gate for verdict in (*verdicts, *(trial.verdict for trial in of_harness))})
    return InputError.exit_code if (errors or trajectories.skipped) and gate is not Gate.FAIL else gate.exit_code


def _audit(
    policy: Policy | None, jobs: int, amend: Amendment | None, quiet: bool, paths: Sequence[Path]
) -> Iterator[Verdict | InputError]:
    results = audit_all(paths, policy, jobs, amend)
    if len(paths) > MAX_IN_FULL and sys.stderr.isatty() and not quiet:
        from observer.views.audit import with_progress

        return with_progress(results, len(paths), "judging")
    return results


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


def _readable(
    results: Iterable[tuple[Path, Verdict | InputError]],
    lost: Iterable[str],
    folders: dict[str, Path],
    errors: list[str],
) -> Iterator[Verdict]:
    """Yields the verdicts. It notes each run's folder in `folders`, and in `errors` why the others cannot be read."""
    for path, result in results:
        if isinstance(result, InputError):
            _note(str(result), errors)
            continue
        for gap in result.coverage.gaps:
            if gap.reason == "damaged":
                complain(gap.detail)
        folders[result.run_id] = path.parent if path.is_file() else path
        yield result
    for message in lost:
        _note(message, errors)


def _note(error: str, errors: list[str]) -> None:
    errors.append(error)
    complain(error)


def _decisions_on(verdict: Judgement, folders: Mapping[str, Path], errors: list[str]) -> Decisions:
    try:
        if isinstance(verdict, TrialVerdict):
            return read_trial_decisions(verdict, [folders[run] for run in verdict.runs if run in folders])
        if isinstance(verdict, Verdict):
            return read_decisions(folders[verdict.run_id], verdict)
    except InputError as error:
        _note(str(error), errors)
    return Decisions()


def _decided(verdict: Judgement, decisions: Decisions) -> dict[str, object]:
    """The JSON keys for people's decisions. They stand beside the verdict, which stays as the rules gave it."""
    if not decisions.in_force:
        return {}
    return {
        "decisions": [each.to_json() for each in decisions.in_force],
        "decided_gate": decisions.applied(verdict).gate,
    }


def _by_trial(
    runs: Iterable[Verdict], paths: list[Path], named: Sequence[Path], *, same_policy: bool
) -> list[Judgement]:
    """The verdicts on the trials, and on the runs that are in no trial."""
    verdicts = list(runs)
    trials = audit_trials(verdicts, paths, whole=named, same_policy=same_policy)
    return [*trials, *(run for run in verdicts if not any(part.trial for part in run.parts))]


def _warn_of_replaced_attempts(verdicts: Sequence[Judgement]) -> None:
    names = {each.trial for each in verdicts if isinstance(each, TrialVerdict)}
    names |= {part.trial for each in verdicts if isinstance(each, Verdict) for part in each.parts if part.trial}
    if earlier := replaced(names):
        complain(
            f"warning: this audit and its exit status include {counted(len(earlier), 'attempt')} that a retry "
            f"replaced, such as {earlier[0]}; to judge only what a review counts, give --trial '*'"
        )


def _without_steps(verdict: Judgement) -> Judgement:
    """Drops the bulky fields, since thousands of verdicts are kept for the summary."""
    return verdict.model_copy(update={"steps": [], "facts": {}}) if isinstance(verdict, Verdict) else verdict


def _show(
    verdicts: list[Judgement], unreadable: int, pairings: dict[str, Pairing], decided: dict[str, Decisions]
) -> None:
    few = len(verdicts) <= MAX_IN_FULL
    for verdict in verdicts:
        opinion = opinion_lines(verdict) if isinstance(verdict, JudgedVerdict) else []
        tied = pairings and serious(verdict)
        if few or tied or opinion:
            print_verdict(verdict, sys.stdout, pairings, decided[title(verdict)])
            sys.stdout.writelines(f"{line}\n" for line in opinion)
    if not few:
        from observer.views.audit import print_summary

        print_summary(verdicts, unreadable, decided)
