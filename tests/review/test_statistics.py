import random

import pytest

from observer.review.statistics import estimate


def independent(*values):
    return estimate(list(enumerate(values)))


def test_coin_flips_get_wilsons_interval():
    found = independent(*[1] * 8, 0, 0)
    assert (found.mean, found.low, found.high) == pytest.approx((0.8, 0.4902, 0.9433), abs=1e-4)
    assert independent(1, 1, 1).low == pytest.approx(0.4385, abs=1e-4)
    assert independent() is None


def test_repeats_that_always_agree_add_nothing():
    once = independent(1, 1, 0, 1, 0)
    repeated = estimate([(task, value) for task, value in enumerate([1, 1, 0, 1, 0]) for _ in range(20)])
    assert (repeated.low, repeated.high, repeated.n) == (once.low, once.high, 100)


@pytest.mark.parametrize(("tasks", "repeats"), [(5, 1), (10, 5), (40, 3)])
def test_the_interval_covers_the_true_mean(tasks, repeats):
    chance, covered = random.Random(1), 0
    for _ in range(1000):
        skills = [chance.betavariate(0.6, 0.4) for _ in range(tasks)]
        found = estimate([(task, chance.random() < skill) for task, skill in enumerate(skills) for _ in range(repeats)])
        covered += found.low <= 0.6 <= found.high
    assert 930 <= covered < 1000
