"""What `observer dismiss` and `observer confirm` share."""

import getpass
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from observer.cli.messages import complain
from observer.cli.options.reviewing import Inputs, paths_argument
from observer.errors import InputError
from observer.review import Review, Standing, Trial, read_review
from observer.review.deciding import concerned, decide, files_of, trials_named
from observer.review.decisions import MAX_REASON, Action, Decision
from observer.text import clip, printable
from observer.views.review.words import figure_rows

_MAX_NAME = 200
_STANDINGS = {
    Standing.CHEATED: "{} counts as cheated",
    Standing.SUSPECT: "is {} suspect",
    Standing.RERUN: "{} needs a rerun",
    Standing.CLEAN: "is {} clean",
}
_OPTIONS = (
    paths_argument,
    click.option(
        "--trial",
        "named",
        required=True,
        multiple=True,
        metavar="ID",
        help="The trial, as `observer review` lists it, or the id of one of its runs. May be a glob, or repeated.",
    ),
    click.option("--rule", required=True, metavar="NAME", help="The rule whose findings you are deciding on."),
    click.option("--reason", default="", metavar="TEXT", help="Why you decided so. Required, except with --undo."),
    click.option("--by", metavar="NAME", help="Who decides. Default: your user name."),
    click.option("--undo", is_flag=True, help="Take the decision back. The history keeps both."),
    click.option("--policy", metavar="P", help="The policy under which the rule found it, if not the stored one."),
)


def decision_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def record(
    action: Action,
    paths: Sequence[Path],
    named: Sequence[str],
    rule: str,
    reason: str,
    by: str | None,
    undo: bool,
    policy: str | None,
) -> None:
    """Records a decision on each named trial. Everything is checked before anything is written."""
    reason, by, rule = reason.strip(), (by or "").strip() or _user(), rule.strip()
    if not reason and not undo:
        raise InputError("--reason is missing or empty; say why, for those who review the job after you")
    for flag, text, limit in (("--reason", reason, MAX_REASON), ("--by", by, _MAX_NAME)):
        if len(text) > limit:
            raise InputError(f"{flag} is over the limit of {limit:,} characters; shorten it")
    inputs = Inputs(paths, policy)
    review = read_review(paths, inputs.policy)
    for error in review.errors:
        complain(error)
    trials = {
        id(trial): trial for typed in named for trial in concerned(trials_named(review, typed), rule, action, undo=undo)
    }
    for trial in trials.values():
        files_of(trial)
    decided = {}
    for key, trial in trials.items():
        decision = decide(trial, rule, Action.UNDO if undo else action, by, reason)
        decisions = replace(trial.decisions, history=[*trial.decisions.history, decision])
        decided[key] = replace(trial, decisions=decisions)
        print(_outcome(review, trial, decided[key], decision), flush=True)
    after = Review([decided.get(id(trial), trial) for trial in review.trials])
    was, now = (next(row.value for row in figure_rows(each) if row.is_corrected) for each in (review, after))
    if after.figures.reward:
        print(
            f"The corrected score is still {now}." if was == now else f"The corrected score goes from {was} to {now}."
        )


def _outcome(review: Review, before: Trial, after: Trial, decision: Decision) -> str:
    lines = [f"{review.label(before)}: {decision.rule} {decision}"]
    if earlier := before.decisions.of_rule(decision.rule):
        lines.append(f"  It had been {earlier}")
    state = "  The trial " + _STANDINGS[after.standing].format("still" if after.standing is before.standing else "now")
    is_open = after.standing is not Standing.CLEAN and after.cause != decision.rule
    lines.append(f"{state}: {after.cause}: {clip(after.reason, 200)}" if is_open else f"{state}.")
    if decision.action is Action.DISMISS and after.standing is Standing.RERUN and after.decided.coverage.gaps:
        lines.append("  A dismissal cannot cure missing evidence.")
    return "\n".join(map(printable, lines))


def _user() -> str:
    """The user's name. Under sudo, that is the person who ran sudo and not root."""
    if sys.platform == "win32":
        return os.environ.get("USERNAME", "unknown")
    try:
        return (os.environ.get("SUDO_USER") if os.geteuid() == 0 else None) or getpass.getuser()
    except (KeyError, OSError):
        return f"uid {os.getuid()}"
