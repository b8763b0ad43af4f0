"""Medians with intervals, and the table that they are printed in."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple


class Estimate(NamedTuple):
    median: float
    low: float
    high: float
    rounds: int

    def show(self, form: str) -> str:
        if self.rounds == 1:
            return form.format(self.median)
        return f"{form.format(self.median)} [{form.format(self.low)}, {form.format(self.high)}]"


def estimate(values: Sequence[float]) -> Estimate:
    """The median, with a 95% interval from order statistics, which assumes no distribution.

    With fewer than 6 values, the interval is their range.
    """
    ordered, count = sorted(values), len(values)
    outside = 0
    while sum(math.comb(count, below) for below in range(outside + 2)) <= 0.025 * 2**count:
        outside += 1
    return Estimate(statistics.median(ordered), ordered[outside], ordered[-1 - outside], count)


def ratios(values: Sequence[float], baselines: Sequence[float]) -> Estimate:
    """Estimates the ratio of each round's value to the baseline of the same round."""
    return estimate([value / baseline for value, baseline in zip(values, baselines, strict=True)])


HEADING = "| Measure | Rounds | Median [95% interval] | Target | |\n|---|---|---|---|---|"


def row(measure: str, found: Estimate, form: str, *, most: float | None = None, least: float | None = None) -> str:
    target = outcome = ""
    if most is not None:
        target, outcome = f"at most {form.format(most)}", _outcome(found.median <= most, found.low <= most)
    elif least is not None:
        target, outcome = f"at least {form.format(least)}", _outcome(found.median >= least, found.high >= least)
    return f"| {measure} | {found.rounds} | {found.show(form)} | {target} | {outcome} |"


def _outcome(by_median: bool, at_best: bool) -> str:
    return "met" if by_median else "undecided" if at_best else "**missed**"
