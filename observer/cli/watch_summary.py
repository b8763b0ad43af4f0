"""What `observer watch` says at its end."""

import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from observer.cli.collector import RunCollector, shortened
from observer.cli.messages import complain
from observer.errors import ObserverError
from observer.evaluator import Gate
from observer.evaluator.unobserved import unobserved_trials
from observer.integrations.launch import Launch
from observer.recording.search import runs_in
from observer.review import Trial, read_review
from observer.review.folder import RunFolder
from observer.review.recorded import trial_of
from observer.sandboxes.selector import Selector
from observer.text import printable
from observer.views.review.text import print_review
from observer.views.shell_words import shell_words
from observer.views.terminal import echo
from observer.views.words import counted

_MAX_NAMED = 3
_COULD_NOT_RUN = (126, 127)


def print_summary(launch: Launch, runs: RunCollector, selector: Selector, status: int) -> set[Gate]:
    """Prints the job's review, and returns the gates of its trials."""
    results = launch.results(lambda error: complain(str(error))) if runs.gates else []
    if why := _why_nothing_was_judged(launch, runs, selector, status, has_results=bool(results)):
        _say(f"observer: {click.style('NOTHING WAS JUDGED', fg='red', bold=True)}: {printable(why)}")
        return set()
    # The folder of runs may hold earlier jobs too.
    own = results or [path for run_id in sorted(runs.gates) if (path := runs.store.path / run_id).exists()]
    named = [Path(shortened(path)) for path in _few(results) or [runs.store.path]]
    gates, again = set(), "To see this again, or with --html FILE as a page"
    try:
        review = read_review(own) if own else None
        has_others = False
        if review and not results:
            review = replace(review, trials=[*review.trials, *_never_started(runs)])
            has_others = _has_other_runs(review.trials, runs)
    except (ObserverError, OSError) as error:  # The command's status must not be lost for a summary.
        complain(f"cannot sum up the job: {error}")
        gates = {Gate.INCONCLUSIVE}
    else:
        if review:
            gates = {trial.gate for trial in review.trials}
            print(file=sys.stderr)
            for line in (*review.errors, *review.warnings):
                complain(line)
            if has_others:
                echo(["This review covers only this command's trials. The folder holds others too.", ""], sys.stderr)
                again = "To review the whole folder, or with --html FILE to get a page"
            print_review(review, named, sys.stderr)
            if not results and (warning := _joined_earlier_runs(review.trials, runs)):
                _say(f"observer: {printable(warning)}")
    _say(f"{again}:\n  observer review {shell_words(named)}")
    return gates


def _never_started(runs: RunCollector) -> list[Trial]:
    """The trials that the command reported with `observer mark ''`, and that have no run."""
    stored = unobserved_trials([runs.store.path])
    own = [verdict for verdict in stored if any(finding.time >= runs.started for finding in verdict.findings)]
    return list(map(partial(trial_of, RunFolder(runs.store.path)), own)) if own else []


def _has_other_runs(trials: Sequence[Trial], runs: RunCollector) -> bool:
    """Whether the folder has runs that are neither this command's nor part of any attempt at its trials."""
    known = {run_id for trial in trials for attempt in (trial.verdict, *trial.earlier) for run_id in attempt.runs}
    return any(path.name not in known and path.name not in runs.gates for path in runs_in(runs.store.path))


def _joined_earlier_runs(trials: Sequence[Trial], runs: RunCollector) -> str | None:
    """A warning about trials that this command has added to. That may be meant, as when it only grades them."""
    if not (joined := [trial for trial in trials if not runs.gates.keys() >= set(trial.verdict.runs)]):
        return None
    others = f" and {counted(len(joined) - 1, 'other trial')}" * (len(joined) > 1)
    return (
        f"{joined[0].id}{others} already had runs in {shortened(runs.store.path)}, which count together with the new "
        "ones; to replace an earlier attempt, give --retry, and for a new job, give another --out"
    )


def _few(paths: list[Path]) -> list[Path]:
    """The paths, or their folders if there are many, as when Inspect writes a log for each task and model."""
    return paths if len(paths) <= _MAX_NAMED else list(dict.fromkeys(path.parent for path in paths))


def _why_nothing_was_judged(
    launch: Launch, runs: RunCollector, selector: Selector, status: int, *, has_results: bool
) -> str | None:
    harness = launch.harness
    if not runs.gates:
        if status in _COULD_NOT_RUN:
            return "no sandbox was observed, since the command could not be run"
        checks = [*_described(selector), *([harness.in_docker] if harness else [])]
        engine = os.environ.get("DOCKER_HOST") or "not set"
        checks.append(f"it uses the engine that was watched (DOCKER_HOST is {engine})")
        first = f"the command ended with status {status}, so read its errors first; then " if status else ""
        return f"no sandbox was observed; {first}check that {', and that '.join(checks)}"
    if runs.has_left_setup:
        return None
    if harness and harness.plugin_advice and not has_results:
        return f"{harness.name} never loaded the observer's plugin, so no agent phase began; {harness.plugin_advice}"
    if has_results:
        return "no container left setup, so no agent phase began; the harness's own errors, above, say why"
    return "no container left setup, so no agent phase began; give --harness, or use `observer mark --phase agent`"


def _described(selector: Selector) -> Iterator[str]:
    flags = {"--name": selector.names, "--label": selector.labels, "--image": selector.images}
    if words := [word for flag, values in flags.items() for value in values for word in (flag, value)]:
        yield f"its containers match the selectors ({shlex.join(words)})"


def _say(line: str) -> None:
    echo(["", line], sys.stderr)
