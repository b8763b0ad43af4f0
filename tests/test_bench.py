"""The arithmetic behind the published figures."""

from bench.figures import Estimate, estimate, ratios, row


def test_the_interval_of_30_values_runs_from_the_10th_to_the_21st():
    assert estimate(range(30, 0, -1)) == Estimate(15.5, 10, 21, 30)


def test_a_few_values_give_their_range():
    assert estimate([3, 1, 2]) == Estimate(2, 1, 3, 3)


def test_rounds_are_compared_in_pairs():
    assert ratios([2, 20, 200], [1, 10, 100]) == Estimate(2, 2, 2, 3)


def test_a_miss_is_an_interval_wholly_past_its_target():
    found = Estimate(1.05, 1.02, 1.08, 30)
    targets = ({"most": 1.05}, {"most": 1.03}, {"most": 1.01}, {"least": 1.05}, {"least": 1.06}, {"least": 1.1})
    outcomes = [row("", found, "{}", **target).split("|")[-2].strip() for target in targets]
    assert outcomes == ["met", "undecided", "**missed**"] * 2
