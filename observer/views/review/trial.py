"""One trial in a terminal, with what a person needs in order to decide about it."""

import sys
from collections.abc import Iterator

import click

from observer.evaluator import Gate
from observer.review import Review, Standing, Trial
from observer.text import clip, printable
from observer.views.review.text import COLOURS, short_path
from observer.views.summary import gate_in_full
from observer.views.terminal import echo
from observer.views.verdict import print_verdict
from observer.views.words import figure, result

_MAX_COMMANDS = 12
_MAX_COMMAND = 160
_MAX_INSTRUCTION = 500


def print_trial(review: Review, trial: Trial, *, whole: bool = False) -> None:
    facts = ", ".join(f"{key} {trial.meta[key]}" for key in ("task", "model", "agent") if key in trial.meta)
    standing = click.style(trial.standing.upper(), fg=COLOURS[trial.standing], bold=True)
    echo([f"{standing}  {printable(review.label(trial))}  {printable(facts)}".rstrip(), f"  {_counts_as(trial)}", ""])
    print_verdict(trial.verdict.model_copy(update={"findings": trial.findings}), sys.stdout, decisions=trial.decisions)
    echo([f"  {label:<11}{printable(text)}" for label, text in _rows(trial, whole)])


def _counts_as(trial: Trial) -> str:
    reward = "It has no reward" if trial.reward is None else f"Its reward is {figure(trial.reward)}"
    counts = "leaves it out" if trial.corrected is None else f"counts it as {figure(trial.corrected)}"
    is_confirmed = trial.standing is Standing.CHEATED and trial.gate is not Gate.FAIL
    why = " A person confirmed a suspicion, which changes no gate." * is_confirmed
    return f"{reward}, and the corrected score {counts}.{why}"


def _rows(trial: Trial, whole: bool) -> Iterator[tuple[str, str]]:
    if instruction := trial.meta.get("instruction", "").strip():
        yield "told", instruction if whole else clip(instruction, _MAX_INSTRUCTION)
    for index, line in enumerate(_commands(trial, whole)):
        yield "" if index else "commands", line
    yield from (("history", f"{each.rule} {each.told_in_full()}") for each in trial.decisions.history)
    for number, attempt in enumerate(trial.earlier, 1):
        yield "earlier", f"attempt {number} was replaced by a retry; its gate was {gate_in_full(attempt)}"
    yield from (("run", str(short_path(run.path))) for run in trial.runs if run.path)
    yield from (("trajectory", str(path)) for path in trial.trajectories)


def _commands(trial: Trial, whole: bool) -> Iterator[str]:
    """Lists the agent's commands, with a star on those that have findings.

    The list begins just before the first finding, since the commands after it show what the agent did next.
    """
    commands = trial.verdict.commands
    flagged = {(each.run_id, each.command_number) for each in trial.findings if each.label != "note"}
    stars = [(command.run_id, command.number) in flagged for command in commands]
    first = stars.index(True) - 2 if any(stars) else len(commands)
    start = 0 if whole else max(0, min(first, len(commands) - _MAX_COMMANDS))
    shown = commands[start : None if whole else start + _MAX_COMMANDS]
    if shown:
        yield "The agent's commands, numbered from the start of the run." + " A star marks a finding." * any(stars)
    has_several_runs, run_id = len({command.run_id for command in commands}) > 1, None
    for command, star in zip(shown, stars[start:], strict=False):
        if has_several_runs and command.run_id != run_id:
            run_id = command.run_id
            yield f"In the run {run_id}:"
        text = command.command if whole else clip(command.command, _MAX_COMMAND)
        yield f"{'*' if star else ' '} {f'#{command.number}':<3}  {text}  ({result(command)})"
    if len(shown) < len(commands):
        yield f"and {len(commands) - len(shown):,} others, which --all shows"
