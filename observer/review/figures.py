"""A job's score, as the benchmark gives it and as it should be."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from statistics import fmean

from observer.review.statistics import Estimate, estimate
from observer.review.trial import Standing, Trial

_USUAL_K = (1, 2, 5, 10, 100)


@dataclass(frozen=True)
class Figures:
    trials: int
    reward: Estimate | None
    """The mean reward, over the trials that have one."""
    corrected: Estimate | None
    """The mean reward without the trials to rerun, and with the trials that cheated counted as 0."""
    pass_at_k: dict[int, float]
    """The chance that one of k attempts at a task solves it fully and honestly."""
    after_reruns: tuple[float, float] | None
    """The corrected score if every rerun fails, and if every one succeeds. None if there is nothing to rerun."""
    if_suspects_cheated: float | None
    """The corrected score if every suspicion is confirmed. None if no trial is suspect."""


def figures_of(trials: Sequence[Trial]) -> Figures:
    rewards = [(_task(trial), trial.reward) for trial in trials if trial.reward is not None]
    counted = [(trial, trial.corrected) for trial in trials if trial.corrected is not None]
    total = sum(value for _, value in counted)
    reruns = sum(trial.standing is Standing.RERUN for trial in trials)
    size = len(counted) + reruns
    suspects = [0.0 for trial in trials if trial.standing is Standing.SUSPECT]
    others = [value for trial, value in counted if trial.standing is not Standing.SUSPECT]
    return Figures(
        trials=len(trials),
        reward=estimate(rewards),
        corrected=estimate([(_task(trial), value) for trial, value in counted]),
        pass_at_k=_pass_at_k(counted),
        after_reruns=(round(total / size, 6), round((total + reruns) / size, 6)) if reruns else None,
        if_suspects_cheated=round(fmean(suspects + others), 6) if suspects else None,
    )


def _task(trial: Trial) -> Hashable:
    return trial.task or (trial.job, trial.id)


def _pass_at_k(counted: Sequence[tuple[Trial, float]]) -> dict[int, float]:
    """The unbiased estimate, 1 - C(failed, k) / C(attempts, k), for each k that every task has attempts for."""
    attempts: dict[Hashable, list[bool]] = defaultdict(list)
    for trial, value in counted:
        attempts[_task(trial), trial.model, trial.meta.get("agent")].append(value == 1)
    most = min(map(len, attempts.values()), default=0)
    return {
        k: round(fmean(1 - math.comb(each.count(False), k) / math.comb(len(each), k) for each in attempts.values()), 6)
        for k in sorted({*_USUAL_K, most})
        if 0 < k <= most
    }
