"""Checks what someone wants to decide, and records it."""

from collections.abc import Sequence
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path

from observer.errors import InputError
from observer.recording.format import DECISIONS_FILE
from observer.review.decisions import Action, Decision, append, trial_file
from observer.review.filters import near_matches
from observer.review.review import Review
from observer.review.trial import Trial
from observer.text import clip, printable

_MAX_MESSAGES = 5


def trials_named(review: Review, typed: str) -> list[Trial]:
    """Finds trials by id, by the label that is shown, by the name from their marks, by a run's id, or by a glob.

    A task's name serves too if the task has one trial, which saves typing the random end of Harbor's ids.
    """
    found = [trial for trial in review.trials if review.label(trial) == typed] or [
        trial
        for trial in review.trials
        if typed and typed in (trial.id, printable(review.label(trial)), trial.name, *trial.verdict.runs)
    ]
    if len(found) > 1:
        advice = near_matches("", map(review.label, found))
        raise InputError(f"--trial: {clip(typed, 100)!r} could be {len(found):,} trials; {advice}")
    if found := found or [trial for trial in review.trials if fnmatchcase(review.label(trial), typed)]:
        return found
    of_task = [trial for trial in review.trials if typed and trial.task == typed]
    if len(of_task) == 1:
        return of_task
    if of_task:
        advice = near_matches("", map(review.label, of_task))
        raise InputError(f"--trial: {clip(typed, 100)!r} is a task with {len(of_task):,} trials; {advice}")
    advice = near_matches(typed, map(review.label, review.trials))
    raise InputError(f"--trial: no trial is named {clip(typed, 100)!r}; {advice}")


def all_named(review: Review, names: Sequence[str]) -> list[Trial]:
    """The trials that any of the names stands for, each once."""
    return list({id(trial): trial for typed in names for trial in trials_named(review, typed)}.values())


def concerned(trials: Sequence[Trial], rule: str, action: Action, *, undo: bool) -> list[Trial]:
    """Those of the trials in which there is something of this rule to decide, or to undo."""
    named = trials[0].id if len(trials) == 1 else f"any of those {len(trials):,} trials"
    if undo:
        decided = [(trial, each) for trial in trials if (each := trial.decisions.of_rule(rule))]
        if found := [trial for trial, decision in decided if decision.action is action]:
            return found
        if decided:
            other = decided[0][1].action
            raise InputError(f"{rule} was {other.done} in {decided[0][0].id}; use `observer {other} --undo`")
        rules = {each.rule for trial in trials for each in trial.decisions.in_force}
        advice = near_matches(rule, rules) if rules else "there is nothing to undo"
        raise InputError(f"--rule: nothing is decided about {clip(rule, 100)!r} in {named}; {advice}")
    if found := [trial for trial in trials if any(finding.rule == rule for finding in trial.findings)]:
        return found
    if any(gap.reason == rule for trial in trials for gap in trial.decided.coverage.gaps):
        raise InputError(f"{rule} is missing evidence, which no decision can cure; run the trial again")
    if not any(trial.folder for trial in trials):
        raise _no_recording(trials[0])
    rules = {finding.rule for trial in trials for finding in trial.findings}
    advice = near_matches(rule, rules) if rules else "nor did any other rule"
    raise InputError(
        f"--rule: {clip(rule, 100)!r} found nothing in {named}; {advice}\n"
        "If it was found under another policy, give the same --policy here."
    )


def decide(trial: Trial, rule: str, action: Action, by: str, reason: str) -> Decision:
    findings = [finding for finding in trial.findings if finding.rule == rule]
    decision = Decision(
        action=action,
        trial=trial.name or trial.verdict.trial,
        rule=rule,
        by=by,
        time=datetime.now(UTC),
        reason=reason,
        runs=tuple(trial.verdict.runs),
        suspect=any(finding.suspect for finding in findings),
        findings=tuple(clip(finding.message, 300) for finding in findings[:_MAX_MESSAGES]),
    )
    for path in files_of(trial):
        append(path, decision)
    return decision


def files_of(trial: Trial) -> list[Path]:
    """The files to which decisions on a trial are appended."""
    if trial.folder is None:
        raise _no_recording(trial)
    if trial.name:
        return [trial_file(trial.folder, trial.name)]
    return [run.path / DECISIONS_FILE for run in trial.runs if run.path]


def _no_recording(trial: Trial) -> InputError:
    return InputError(f"a decision is kept with the recordings, and {trial.id} has none here; name its folder of runs")
