"""Assertions that many tests share."""

import itertools
from collections import Counter

import torch

import torch_nagsample as ns


def listed(result):
    if isinstance(result, torch.Tensor):
        return result.tolist()
    return [listed(entry) for entry in result] if isinstance(result, (list, tuple)) else result


def assert_equal(actual, expected):
    assert listed(actual) == listed(expected)


def assert_same(a, b):
    """`equal`, with a message that says where."""
    assert type(a) is type(b)
    if isinstance(a, (list, ns.NAG)):
        assert len(a) == len(b)
        for x, y in zip(a, b):
            assert_same(x, y)
        return
    assert sorted(a.keys()) == sorted(b.keys())
    for key in a.keys():  # noqa: SIM118
        one, other = (ns.Data(value=data[key]) for data in (a, b))
        assert one.equal(other), f"{key}: {a[key]} != {b[key]}"
    assert a.equal(b)


def fits(outcomes, probabilities):
    """Whether a chi-square test at the level 1e-4 accepts these probabilities."""
    counts = Counter(outcomes)
    if not counts.keys() <= probabilities.keys():
        return False
    total = sum(counts.values())
    statistic = sum(
        (counts[key] - total * p) ** 2 / (total * p) for key, p in probabilities.items()
    )
    halves = torch.tensor([len(probabilities) - 1, statistic], dtype=torch.float64) / 2
    return bool(torch.special.gammaincc(*halves) > 1e-4)


def assert_fits(outcomes, probabilities):
    """Also shows that the test would catch a bias: one draw in 25 replaced by a fixed outcome."""
    outcomes = list(outcomes)
    assert fits(outcomes, probabilities)
    rarest = min(probabilities, key=probabilities.get)
    assert not fits(
        [rarest if i % 25 == 0 else drawn for i, drawn in enumerate(outcomes)], probabilities
    )


def uniform(outcomes):
    outcomes = list(outcomes)
    return dict.fromkeys(outcomes, 1 / len(outcomes))


def successive_draws(weights, k):
    """The probability of each ascending k-tuple, drawn one by one in proportion to the weights."""
    chances = Counter()
    for order in itertools.permutations([i for i, weight in enumerate(weights) if weight > 0], k):
        chance, left = 1.0, sum(weights)
        for i in order:
            chance, left = chance * weights[i] / left, left - weights[i]
        chances[tuple(sorted(order))] += chance
    return dict(chances)
