"""Confidence intervals for means of values between 0 and 1."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean

_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Estimate:
    """A mean of `n` values, with its 95% interval."""

    mean: float
    low: float
    high: float
    n: int


def estimate(values: Sequence[tuple[Hashable, float]]) -> Estimate | None:
    """The mean of (task, value) pairs, with Wilson's interval.

    Values between 0 and 1 vary at most as much as coin flips with the same mean, so the interval errs on the wide side.
    It does not shrink to a point when a few runs agree.
    """
    if not values:
        return None
    mean = fmean(value for _, value in values)
    n = _effective_size(values, mean)
    centre = (mean + _Z**2 / (2 * n)) / (1 + _Z**2 / n)
    reach = _Z * math.sqrt(mean * (1 - mean) / n + _Z**2 / (4 * n**2)) / (1 + _Z**2 / n)
    return Estimate(round(mean, 6), round(max(0.0, centre - reach), 6), round(centre + reach, 6), len(values))


def _effective_size(values: Sequence[tuple[Hashable, float]], mean: float) -> float:
    """Repeats of a task tend to agree, so they count for less than as many different tasks would."""
    residuals: dict[Hashable, float] = defaultdict(float)
    for task, value in values:
        residuals[task] += value - mean
    tasks, n = len(residuals), len(values)
    if tasks in (1, n):
        return n
    if mean in (0, 1):
        return tasks
    variance = tasks / (tasks - 1) * sum(residual**2 for residual in residuals.values()) / n**2
    return max(tasks, min(n, mean * (1 - mean) / variance)) if variance else n
