import itertools

import numpy as np
import pytest
import torch
from checks import assert_equal
from inputs import ints, t

import torch_nagsample as ns


def losses(x, mean, kl_start=None, kl_weight=1, kl_smoothing=0):
    start, smoothing = x.shape[1] if kl_start is None else kl_start, max(kl_smoothing, 2**-23)
    uniform = smoothing / max(x.shape[1] - start, 1)
    p, q = ((1 - smoothing) * values[..., start:] + uniform for values in (x, mean))
    return np.square(x - mean)[:, :start].sum(1) + kl_weight * (p * np.log(p / q)).sum(1)


def energy(x, edges, regularization, edge_weight, node_weight, labels, **kl):
    total = regularization * edge_weight[labels[edges[0]] != labels[edges[1]]].sum()
    for label in np.unique(labels):
        own, weights = x[labels == label], node_weight[labels == label]
        if weights.sum():
            total += weights @ losses(own, weights @ own / weights.sum(), **kl)
    return total


def components(count, edges):
    """Each node's part, numbered by lowest member."""
    lowest = np.arange(count)
    while (lowest[edges[0]] != lowest[edges[1]]).any():
        np.minimum.at(lowest, edges.ravel(), lowest[edges[::-1].ravel()])
    return np.unique(lowest, return_inverse=True)[1]


def greedy(x, edges, regularization, edge_weight, node_weight, **kl):
    """The plain twin: joins the best two neighbours for as long as that lowers the energy."""
    problem, labels = (x, edges, regularization, edge_weight, node_weight), np.arange(len(x))
    while True:
        pairs = {tuple(sorted(pair)) for pair in labels[edges].T.tolist()}
        options = [labels, *(np.where(labels == b, a, labels) for a, b in pairs)]
        best = min(options, key=lambda option: energy(*problem, option, **kl))
        if best is labels:
            return labels
        labels = best


def lattice(side):
    ids = np.arange(side * side).reshape(side, side)
    pairs = [(ids[:, :-1], ids[:, 1:]), (ids[:-1], ids[1:])]
    return np.concatenate([np.stack([a.ravel(), b.ravel()]) for a, b in pairs], 1)


def path(count):
    return torch.stack([torch.arange(count - 1), torch.arange(1, count)])


@pytest.mark.parametrize("columns", [1, 5, 9, 14])
def test_segments_keep_the_rules(backend, rng, columns):
    n = int(rng.choice([1, 2, 40, 300]))
    x, edges = rng.random((n, columns)), rng.integers(n, size=(2, int(n * rng.choice([0.4, 3]))))
    edge_weight, node_weight = rng.integers(4, size=edges.shape[1]), rng.integers(4, size=n)
    for regularization, min_size in [(0.05, 1), (0.0, 7), (1e9, 0)]:
        features = t(x).to(torch.float32 if min_size else torch.float64)
        labels = ns.partition(
            features, t(edges), regularization, t(edge_weight), t(node_weight), min_size
        )
        labels = labels.cpu().numpy()
        is_cut = labels[edges[0]] != labels[edges[1]]
        assert_equal(t(labels), t(components(n, edges[:, ~is_cut])))
        assert (np.bincount(labels, node_weight)[labels[edges[:, is_cut]]] >= min_size).all()
        assert regularization < 1e9 or not edge_weight[is_cut].any()


def test_the_energy_is_near_that_of_greedy_merging(backend, rng):
    edges = lattice(6)
    x = rng.normal(size=(36, 2)) * 0.3 + (np.arange(36) % 6 > 2)[:, None]
    problem = x, edges, 0.2, rng.random(edges.shape[1]) + 0.5, rng.integers(1, 4, 36)
    labels = ns.partition(*(t(part) if np.ndim(part) else part for part in problem)).cpu().numpy()
    assert energy(*problem, labels) <= 1.05 * energy(*problem, greedy(*problem))


@pytest.mark.parametrize(("start", "smoothing"), [(0, 0.1), (2, 0)])
def test_the_kullback_leibler_energy_is_near_that_of_greedy_merging(backend, rng, start, smoothing):
    edges, side = lattice(6), np.arange(36) % 6 > 2
    chances = np.exp(rng.normal(size=(36, 3)) + 3 * np.eye(3)[side * 1])
    x = np.hstack([rng.normal(size=(36, start)) * 0.2 + 50, chances / chances.sum(1)[:, None]])
    problem = x, edges, 0.2, rng.random(edges.shape[1]) + 0.5, rng.integers(1, 4, 36)
    kl = {"kl_start": start, "kl_weight": 1.5, "kl_smoothing": smoothing}
    labels = ns.partition(*(t(part) if np.ndim(part) else part for part in problem), **kl)
    found = energy(*problem, labels.cpu().numpy(), **kl)
    assert found <= 1.05 * energy(*problem, greedy(*problem, **kl), **kl)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("smoothing", [0, 0.3])
def test_two_distributions_join_just_when_that_pays(backend, rng, dtype, smoothing):
    """The second pair is so alike and so heavy that float32 entropies would not tell."""
    kl, edges = {"kl_start": 1, "kl_weight": 7, "kl_smoothing": smoothing}, np.array([[0], [1]])
    apart = [[300, 1, 0, 0], [301, *rng.dirichlet([1, 1, 1])]]
    alike = [[3, 0.5, 0.25, 0.25], [3, 0.5, 0.25 + 2**-12, 0.25 - 2**-12]]
    for x, weights in [
        (np.array(apart), np.array([1, 3])),
        (np.array(alike), np.array([1e7, 3e7])),
    ]:
        cost = energy(x, edges, 0, np.ones(1), weights, np.zeros(2), **kl)
        for price, expected in [(0.99 * cost, [0, 1]), (1.01 * cost, [0, 0])]:
            labels = ns.partition(t(x.astype(dtype)), t(edges), price, None, t(weights), **kl)
            assert_equal(labels, expected)


def test_noisy_patches_of_labels_are_found(backend, rng):
    """Rare classes tell the patches apart, which the squared loss all but ignores. Some nodes weigh
    nothing."""
    row, column = np.divmod(np.arange(900), 30)
    truth, weights = row // 10 * 2 + column // 15, t((row != 5) * 50)
    x = np.eye(7)[truth] * rng.uniform(0.015, 0.025, (900, 1))
    x[:, 6] = 1 - x.sum(1)
    assert_equal(ns.partition(t(x), t(lattice(30)), 0.3, None, weights, kl_start=0), t(truth))
    assert ns.partition(t(x), t(lattice(30)), 0.5, None, weights).max() < 5


def test_noisy_patches_are_found(backend, rng):
    row, column = np.divmod(np.arange(900), 30)
    truth = row // 10 * 2 + column // 15
    x = np.eye(6)[truth] + rng.normal(size=(900, 6)) * 0.1
    assert_equal(ns.partition(t(x), t(lattice(30)), 0.3), t(truth))


def test_two_nodes_join_just_when_that_pays(backend):
    """Joining costs 1 * 3 / 4 * 2^2. Repeats add up either way round, and loops do not count."""
    x, edges = 5e6 + t([[0.0], [2]], dtype=torch.float64), ints([[0, 1, 1], [1, 0, 1]])
    for regularization, expected in [(0.99, [0, 1]), (1.01, [0, 0])]:
        assert_equal(ns.partition(x, edges, regularization, t([1, 2, 50]), t([1, 3])), expected)


def test_the_order_of_the_edges_changes_nothing(backend, rng):
    x, edges = t(rng.random((400, 3))), t(lattice(20))
    weights, order = t(rng.random(edges.shape[1])), t(rng.permutation(edges.shape[1]))
    expected = ns.partition(x, edges, 0.1, weights, min_size=3)
    assert_equal(
        ns.partition(x, edges.flip(0)[:, order], 0.1, weights[order], min_size=3), expected
    )


def test_chains_and_stars_neither_stall_nor_collapse(backend):
    graded = torch.arange(3000.0).square()[:, None]
    assert ns.partition(graded, path(3000), 1e20).max() == 0
    assert ns.partition(graded, path(3000), 0, min_size=4).bincount().max() < 100
    star = torch.stack([torch.zeros(2999, dtype=torch.long), torch.arange(1, 3000)])
    assert ns.partition(graded, star, 1e20).max() == 0


def test_empty_and_equal_inputs(backend):
    assert ns.partition(torch.zeros(0, 3), ints([[], []]), 1).shape == (0,)
    assert_equal(ns.partition(torch.zeros(3, 2), ints([[], []]), 1, min_size=9), [0, 1, 2])
    assert ns.partition(torch.zeros(500), path(500), 1e-9).max() == 0


ERRORS = {
    "x must be finite, but row 1 holds nan": {"x": [[0.0], [np.nan]]},
    r"edge_weight\[0\] is -1": {"edge_weight": [-1.0]},
    r"node_weight\[1\] is inf": {"node_weight": [1, np.inf]},
    r"node_weight has the shape \[1\], but there are 2 nodes": {"node_weight": [1.0]},
    r"edge_index\[1\]\[0\] is 2": {"edge_index": [[0], [2]]},
    "regularization must not be negative": {"regularization": -1},
    r"x\[1\]\[2\] is -0.5, but .* probabilities": {"x": [[-1, 0, 1], [9, 1, -0.5]], "kl_start": 1},
    r"x\[0\]\[0\] is 2, but .* probabilities": {"x": [[2.0], [3.0]], "kl_start": 0},
    "kl_start is 2, but x has 1 columns": {"kl_start": 2},
    "kl_weight must be finite and not negative, but is inf": {"kl_weight": np.inf},
    r"kl_smoothing must be in \[0, 1\], but is 2": {"kl_smoothing": 2},
}


@pytest.mark.parametrize("words", ERRORS)
def test_errors_name_the_cause(backend, words):
    usual = {"x": [[0.0], [1.0]], "edge_index": [[0], [1]], "regularization": 1}
    given = itertools.chain(usual.items(), ERRORS[words].items())
    with pytest.raises((ValueError, IndexError), match=words):
        ns.partition(
            **{key: t(value) if isinstance(value, list) else value for key, value in given}
        )


@pytest.mark.parametrize("wild", [-9999.0, 1e9])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_wild_value_is_a_segment_of_its_own(backend, wild, dtype):
    x = t([wild, *[0.0] * 50, *[1.0] * 50], dtype=dtype)
    assert_equal(ns.partition(x, path(101), 0.1), [0, *[1] * 50, *[2] * 50])


@pytest.mark.parametrize("name", ["x", "node_weight", "edge_weight"])
def test_a_value_that_would_round_all_others_away_is_refused(backend, name):
    given = {"x": torch.arange(101) // 50 * 1.0, "node_weight": torch.ones(101)}
    given["edge_weight"] = torch.ones(100)
    given[name][-1] = 3.4e38 if name == "x" else 1e20
    with pytest.raises(ValueError, match="too wide a range"):
        ns.partition(edge_index=path(101), regularization=0.1, **given)


def test_weights_near_zero_are_not_refused(backend):
    weights = torch.ones(100).index_fill(0, ints([3, 49]), 1e-35)
    x = torch.arange(101) // 50 * 1.0
    labels = ns.partition(x, path(101), 0.1, weights, torch.cat([weights, weights[:1]]))
    assert labels[10] == labels[40] != labels[60]


def calls(given):
    n = given.n
    edges = given.edges[:, : n // 4] // 8 % (n // 8)
    return {"partition": (given.pos[: n // 8], edges, 0.1, given.weights[: n // 4], None, 2)}
