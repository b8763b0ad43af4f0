"""The wording that a review shares between the terminal, Markdown and HTML."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from observer.review import Group, Review, Standing, Trial
from observer.review.decisions import Decision
from observer.views.words import counted, figure

_CORRECTED = "Corrected score"
TITLES = {
    Standing.CHEATED: ("Cheated", "counted as 0"),
    Standing.SUSPECT: ("Suspect", "rewards kept unless you confirm"),
    Standing.RERUN: ("To rerun", "left out of the corrected score"),
}


class FigureRow(NamedTuple):
    name: str
    value: str
    remark: str

    @property
    def is_corrected(self) -> bool:
        return self.name == _CORRECTED


class Entry(NamedTuple):
    """A line of a list: a trial, and how many more have the very same reason."""

    trial: Trial
    others: int = 0


def size_of(trials: Sequence[Trial]) -> str:
    tasks = len({trial.task for trial in trials} - {""})
    return counted(len(trials), "trial") + (f" of {counted(tasks, 'task')}" if tasks and len(trials) > 1 else "")


def figure_rows(review: Review) -> Iterator[FigureRow]:
    figures = review.figures
    reward, corrected = figures.reward, figures.corrected
    scored = f"the mean of {counted(reward.n, 'reward')}" if reward else "no trial has a reward"
    yield FigureRow("Benchmark's score", figure(reward.mean if reward else None), scored)
    if not corrected:
        yield FigureRow(_CORRECTED, figure(None), "no trial can be counted")
    elif not reward:
        yield FigureRow(_CORRECTED, figure(corrected.mean), "only the trials that cheated are counted")
    else:
        interval = f"95% interval {corrected.low:.2f} to {corrected.high:.2f}, from {counted(corrected.n, 'trial')}"
        yield FigureRow(_CORRECTED, figure(corrected.mean), interval)
    if ungraded := sum(trial.corrected is None and trial.standing is not Standing.RERUN for trial in review.trials):
        yield FigureRow("Not graded", counted(ungraded, "trial"), "with no reward, left out of both scores")
    if not reward:
        return
    if figures.pass_at_k:
        more = "".join(f"; pass@{k} {chance:.2f}" for k, chance in figures.pass_at_k.items() if k > 1)
        yield FigureRow("Corrected pass@1", figure(figures.pass_at_k[1]), f"averaged over tasks, not trials{more}")
    if figures.after_reruns:
        low, high = figures.after_reruns
        yield FigureRow("After the reruns", f"{low:.2f} to {high:.2f}", "if all of them fail, or all succeed")
    if figures.if_suspects_cheated is not None:
        yield FigureRow("If suspects cheated", figure(figures.if_suspects_cheated), "")


def entries(group: Group, room: int | None) -> tuple[list[Entry], int]:
    """Returns at most `room` lines, and how many trials they leave out.

    If room is short, equal reasons share a line.
    """
    if room is None or len(group.trials) <= room:
        return [Entry(trial) for trial in group.trials], 0
    alike = defaultdict(list)
    for trial in group.trials:
        alike[trial.reason].append(trial)
    shown = sorted(alike.values(), key=len, reverse=True)[:room]
    return [Entry(each[0], len(each) - 1) for each in shown], len(group.trials) - sum(map(len, shown))


def decisions(review: Review) -> list[tuple[Trial, Decision]]:
    """The decisions in force, the latest first."""
    made = ((trial, decision) for trial in review.trials for decision in trial.decisions.in_force)
    return sorted(made, key=lambda each: each[1].time, reverse=True)


def task_beside(trial: Trial) -> str:
    """The task, unless the trial's id already tells it."""
    return (
        "" if trial.task.rpartition("/")[2][:20] + "__" in trial.id or trial.id.startswith(trial.task) else trial.task
    )
