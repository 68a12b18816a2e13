"""Random samples and noise."""

import itertools
import math

import inputs
import numpy as np
import pytest
import torch
import twins
from checks import assert_equal, assert_fits, successive_draws, uniform
from inputs import FLOAT_TYPES, device, ints, length, t

import torch_nagsample as ns


def calls(given):
    n, index = given.n, given.index
    return {
        "sparse_sample": (index, 3, 1, torch.arange(0, n, 2), 7),
        "_sample_segments": (index, torch.arange(n // 4), 3, 1, None, 7),
        "_sample_counts": (index, 8, 2),
        "random_subset": (n, n // 3, 7, device()),
        "weighted_sample": (given.weights, n // 3, 7),
        "_node_weights": (index, given.below(9), False),
        "_random_bits": (n, 7, device()),
        "_add_noise": (given.pos, 1.0, 2.0, 7),
    }


# Twins


def twin_sample_count(size, n_max, n_min):
    if n_max == 0:
        return round(math.sqrt(size))
    most = np.float32(n_max)
    return min(max(int(most * np.float32(math.tanh(np.float32(size) / most))), n_min), size)


def twin_sparse_sample(index, n_max, n_min, allowed, seed):
    samples = []
    for segment, own in enumerate(twins.members(index)):
        eligible = [i for i in own if allowed is None or i in allowed]
        count = min(twin_sample_count(len(own), n_max, n_min), len(eligible))
        samples.append(
            [eligible[rank] for rank in twins.subset(seed, segment, len(eligible), count)]
        )
    return twins.csr(samples)[::-1]


# Tests


@pytest.mark.parametrize("masked", [None, "flags", "indices"])
def test_sparse_sample_equals_its_twin(backend, rng, masked):
    n = length(rng)
    index, flags = inputs.index(rng, n), rng.random(n) < 0.6
    allowed = set(np.flatnonzero(flags).tolist()) if masked else None
    mask = {None: None, "flags": t(flags), "indices": t(rng.permutation(np.flatnonzero(flags)))}[
        masked
    ]
    for n_max, n_min in [(32, 1), (4, 0), (0, 1), (5, 5), (2000, 16)]:
        expected = twin_sparse_sample(index.tolist(), n_max, n_min, allowed, 11)
        assert_equal(ns.sparse_sample(index, n_max, n_min, mask, 11), expected)


@pytest.mark.parametrize("n_max", [1, 7, 32, 100, 128, 1000, 2**24 + 1])
def test_counts_follow_the_formula(backend, n_max):
    sizes = [*range(3000), *(3**power for power in range(8, 39))]
    expected = [twin_sample_count(size, n_max, 0) for size in sizes]
    assert_equal(torch.ops.nagsample._sample_counts(ints(sizes), n_max, 0), expected)


def test_an_all_false_mask_selects_nothing(backend):
    assert_equal(ns.sparse_sample(ints([0, 1]), mask=t([False, False])), [[], [0, 0, 0]])


def test_a_segments_draws_ignore_the_other_segments(backend, rng):
    alone = ns.sparse_sample(ints([5] * 40), 8, seed=3)[0]
    index = t(rng.permutation([5] * 40 + rng.integers(5, size=90).tolist()))
    idx, pointers = ns.sparse_sample(index, 8, seed=3)
    assert_equal(idx[pointers[5] :], (index == 5).nonzero()[alone, 0])


@pytest.mark.parametrize("count", [2, 3, 4])
def test_every_subset_of_a_segment_is_as_likely(backend, count):
    idx = ns.sparse_sample(torch.arange(20_000).repeat_interleave(6), count, count, seed=0)[0]
    assert_fits(
        map(tuple, (idx % 6).view(-1, count).tolist()),
        uniform(itertools.combinations(range(6), count)),
    )


@pytest.mark.parametrize(
    ("n", "k"),
    [
        (1, 1),
        (9, 20),
        (64, 40),
        (65, 3),
        (1000, 500),
        (1000, 990),
        (9000, 40),
        (60_000, 300),
        (2**24 + 1, 5),
        (2**63 - 1, 70),
        (3 * 2**61, 9),
    ],
)
def test_random_subset_equals_its_twin(backend, n, k):
    for seed in range(8):
        assert_equal(ns.random_subset(n, k, seed, device()), twins.subset(seed, 0, n, min(n, k)))


@pytest.mark.parametrize("spread", [2, 100, 250])
def test_random_subset_follows_repeated_proposals(backend, spread):
    """With so many steps, even a sparse subset has repeats."""
    n, k = 4000 * spread + 37, 4000
    assert_equal(ns.random_subset(n, k, 3, device()), twins.subset(3, 0, n, k))


def test_draws_are_stable_across_releases(backend):
    assert twins.draw(0, 0) == 0xE220A8397B1DCDAF  # SplitMix64's published first output.
    assert_equal(ns.random_subset(1000, 4, 42, device()), [83, 385, 603, 919])


@pytest.mark.unchecked
def test_random_subset_is_uniform_across_seeds(backend):
    draws = (tuple(ns.random_subset(5, 2, seed, device()).tolist()) for seed in range(6000))
    assert_fits(draws, uniform(itertools.combinations(range(5), 2)))


def test_a_huge_range_has_no_modulo_bias(backend):
    """A remainder of 64 bits would draw the first two thirds of this range half again as often."""
    assert_fits(
        (ns.random_subset(3 * 2**61, 30_000, 0, device()) >> 61).tolist(), uniform(range(3))
    )


def test_weighted_sample_equals_its_twin(backend, rng):
    n = length(rng)
    weights = t(10 ** rng.uniform(-3, 3, n) * (rng.random(n) < 0.8))
    for dtype, k in zip([*inputs.FLOAT_TYPES, torch.long], [1, n // 3, n - 1, n + 1, 5]):
        assert_equal(
            ns.weighted_sample(weights.to(dtype), k, 5),
            twins.race(5, 0, weights.to(dtype).tolist(), k),
        )


@pytest.mark.unchecked
@pytest.mark.parametrize("scale", [1, 5e-324, 2e307])
def test_weighted_sample_matches_successive_draws(backend, scale):
    weights = t([1, 0, 2, 3, 6], dtype=torch.float64) * scale
    draws = (tuple(ns.weighted_sample(weights, 2, seed).tolist()) for seed in range(4000))
    assert_fits(draws, successive_draws([1, 0, 2, 3, 6], 2))


def test_extreme_weights(backend):
    assert_equal(ns.weighted_sample(t([1.0, 0, 0, 0]), 3), [0])
    assert len(set(ns.weighted_sample(t([1e8, 1, 1, 1]), 3).tolist())) == 3
    assert_equal(ns.weighted_sample(t([5e-324, 1e308, 1e-200], dtype=torch.float64), 2), [1, 2])


@pytest.mark.parametrize("proportional", [False, True])
def test_node_weights(backend, rng, proportional):
    sizes, counts = rng.integers(1, 10**6, (2, length(rng)))
    terms = [term / term.sum() for term in (sizes**0.333, 1 / (np.sqrt(counts) + 1))]
    expected = terms[0] * terms[1] if proportional else 1 + terms[0] + terms[1]
    weights = torch.ops.nagsample._node_weights(t(sizes), t(counts), proportional)
    torch.testing.assert_close(weights, t(expected), rtol=1e-13, atol=0)


@pytest.mark.parametrize("limit", [1e-9, 0.3, 1.5, 3.2, math.inf])
def test_noise_is_truncated_normal(backend, limit):
    noise = torch.ops.nagsample._add_noise(torch.zeros(60_000), 2.0, 2 * limit, 0).double() / 2
    assert noise.abs().max() <= limit
    quantiles = (1 + torch.erf(noise / math.sqrt(2)) / math.erf(limit / math.sqrt(2))) / 2
    assert_fits((quantiles * 40).long().tolist(), uniform(range(40)))
    cells = (quantiles * 6).long()
    for lag in 1, 3, 1024:
        assert_fits((cells[lag::2][:20_000] * 6 + cells[::2][:20_000]).tolist(), uniform(range(36)))


def test_noise_is_the_quantile_of_its_uniform_draw():
    """Under a tiny bound the noise is uniform, which shows the draws that one seed gives."""
    zeros = torch.zeros(2_000_000)
    shares = torch.ops.nagsample._add_noise(zeros, 1e9, 1.0, 5).double()
    noise = torch.ops.nagsample._add_noise(zeros, 1.0, 0.0, 5).double()
    torch.testing.assert_close(torch.erf(noise / math.sqrt(2)), shares, rtol=0, atol=2e-6)
    assert noise.abs().max() > 4.5


@pytest.mark.parametrize("dtype", FLOAT_TYPES)
def test_noise_is_added_in_the_type_of_the_values(backend, dtype):
    values, add = torch.randn(700, 3).to(dtype), torch.ops.nagsample._add_noise
    assert_equal(add(values, 0.5, 1.0, 3), values + add(torch.zeros_like(values), 0.5, 1.0, 3))
