"""The pairs, walks and subsets of edges that stand in for torch_cluster's."""

import functools
import itertools
import math
from collections import Counter

import numpy as np
import pytest
import torch
import twins
from checks import assert_equal, assert_fits, uniform
from inputs import ints, t

import torch_nagsample as ns
from torch_nagsample.compat import torch_cluster
from torch_nagsample.ops.graph import random_walk_in_csr

# Two triangles and a tail, in both directions and not sorted.
KITE = [(0, 1), (0, 2), (1, 2), (1, 3), (2, 3), (3, 4)]
KITE += [(b, a) for a, b in KITE]
KITE_WEIGHTS = [1.0, 2, 3, 4, 5, 6] * 2


# Twins


def twin_graclus_cluster(edges, weights, nodes, seed):
    priority, lot = (functools.partial(twins.draw, twins.stream_of(seed, i)) for i in (0, 1))
    cluster, free = list(range(nodes)), set(range(nodes))
    edges_of = twins.members([a for a, _ in edges], nodes)
    for node in sorted(range(nodes), key=priority, reverse=True):
        options = [e for e in edges_of[node] if edges[e][1] in free - {node} and weights[e] >= 0]
        if node in free and options:
            pair = edges[max(options, key=lambda e: (weights[e], lot(e)))]
            free -= set(pair)
            cluster[max(pair)] = min(pair)
    return cluster


def chances_of_pairs(edges, weights):
    """The probability of each result, over all orders of the nodes and all ties."""
    weight_of, chances = dict(zip(edges, weights or itertools.repeat(1))), Counter()

    def take_turn(waiting, cluster, chance):
        if not waiting:
            chances[tuple(cluster)] += chance
        for node in waiting:
            own = {b: w for (a, b), w in weight_of.items() if a == node and b in waiting}
            partners = [b for b in own if own[b] == max(own.values())] or [node]
            for pair in ({node, partner} for partner in partners):
                joined = [min(pair) if i in pair else c for i, c in enumerate(cluster)]
                take_turn(waiting - pair, joined, chance / len(waiting) / len(partners))

    nodes = range(max(map(max, edges)) + 1)
    take_turn(set(nodes), list(nodes), 1)
    return dict(chances)


def weight_of_step(edges, path, target, p, q):
    if len(path) == 1:
        return 1
    return 1 / p if target == path[-2] else 1 if (target, path[-2]) in edges else 1 / q


def chances_of_walks(edges, length, p, q):
    """The probability of each walk from node 0."""
    chances = {(0,): 1}
    for _ in range(length):
        before, chances = chances, Counter()
        for path, chance in before.items():
            steps = [(b, weight_of_step(edges, path, b, p, q)) for a, b in edges if a == path[-1]]
            for target, weight in steps or [(path[-1], 1)]:
                chances[(*path, target)] += chance * weight / (sum(w for _, w in steps) or 1)
    return dict(chances)


def twin_uniform_walk(edges, start, length, stream):
    nodes, steps = [start], []
    for step in range(length):
        own = [e for e, (a, _) in enumerate(edges) if a == nodes[-1]]
        steps.append(own[twins.below(twins.draw(stream, step), 0, len(own))] if own else -1)
        nodes.append(edges[steps[-1]][1] if own else nodes[-1])
    return nodes, steps


def twin_neighbor_sampler(start, rowptr, size, seed):
    drawn = []
    for i, node in enumerate(start):
        degree = rowptr[node + 1] - rowptr[node]
        count = math.ceil(size * degree) if size <= 1 else int(min(size, degree))
        drawn += [rowptr[node] + rank for rank in twins.subset(seed, i, degree, count)]
    return drawn


def twin_torch_cluster_sampler(start, rowptr, size):
    """Each start's edges, or only their count where no seed of PyTorch decides them."""
    for node in start:
        degree = rowptr[node + 1] - rowptr[node]
        count = math.ceil(size * degree) if size <= 1 else int(min(size, degree))
        if count < 0.7 * degree:
            yield count
        else:
            yield (rowptr[node] + torch.randperm(degree, device="cpu")[:count]).tolist()


def random_edges(rng, nodes):
    """Directed, with loops and repeats, from very sparse to dense."""
    count = int(rng.choice([nodes // 2, 3 * nodes, 20 * nodes])) + 1
    return list(map(tuple, rng.integers(nodes, size=(count, 2)).tolist()))


# Pairs


@pytest.mark.parametrize("nodes", [1, 9, 150])
def test_graclus_cluster_equals_its_twin(backend, rng, nodes):
    edges, seed = random_edges(rng, nodes), int(rng.integers(2**63))
    row, col = ints(edges).T
    expected = twin_graclus_cluster(edges, [1] * len(edges), max(map(max, edges)) + 1, seed)
    assert_equal(ns.graclus_cluster(row, col, seed=seed), expected)
    for weight in (
        t(rng.random(len(edges))),
        t(rng.integers(-1, 3, len(edges))),
        t(rng.choice([-math.inf, -0.0, 0, 1, math.inf], len(edges))).half(),
    ):
        expected = twin_graclus_cluster(edges, weight.tolist(), nodes + 2, seed)
        assert_equal(ns.graclus_cluster(row, col, weight, nodes + 2, seed), expected)


def test_nodes_that_all_want_one_partner_are_all_paired(backend):
    """On CUDA, each round makes one pair of these."""
    row, col = torch.cartesian_prod(torch.arange(24), torch.arange(24)).T
    assert_equal(ns.graclus_cluster(row, col, col).unique(return_counts=True)[1], [2] * 12)


def pairs_of_many_kites(function, weights, count=20_000):
    firsts = 5 * torch.arange(count)
    row, col = (ints(KITE) + firsts[:, None, None]).view(-1, 2).T
    cluster = function(row, col, weights and t(weights).repeat(count))
    return map(tuple, (cluster.view(-1, 5) - firsts[:, None]).tolist())


@pytest.mark.parametrize("weights", [None, KITE_WEIGHTS])
def test_nodes_take_turns_in_a_uniform_order(weights):
    assert_fits(pairs_of_many_kites(ns.graclus_cluster, weights), chances_of_pairs(KITE, weights))


# Walks


@pytest.mark.parametrize("nodes", [1, 9, 40])
def test_a_uniform_walk_equals_its_twin(backend, rng, nodes):
    edges, seed = random_edges(rng, nodes), int(rng.integers(2**63))
    start, length = rng.integers(nodes + 2, size=70).tolist(), int(rng.integers(1, 6))
    walks = [
        twin_uniform_walk(edges, node, length, twins.stream_of(seed, i))
        for i, node in enumerate(start)
    ]
    arguments = *ints(edges).T, ints(start), length
    assert_equal(ns.random_walk(*arguments, return_edge_indices=True, seed=seed), list(zip(*walks)))
    assert_equal(ns.random_walk(*arguments, seed=seed), [path for path, _ in walks])


@pytest.mark.parametrize(("p", "q"), [(0.1, 1), (3, 0.2), (1e-300, 1e300)])
def test_a_biased_walk_follows_the_edges_that_it_names(backend, rng, p, q):
    row, col = ints(random_edges(rng, 40)).T
    nodes, edges = ns.random_walk(row, col, torch.arange(90), 5, p, q, return_edge_indices=True)
    here, there, moves = nodes[:, :-1], nodes[:, 1:], edges >= 0
    assert_equal([row[edges[moves]], col[edges[moves]]], [here[moves], there[moves]])
    assert_equal(moves, torch.isin(here, row))
    assert_equal(here[~moves], there[~moves])


@pytest.mark.parametrize(("p", "q"), [(1, 1), (0.5, 2), (4, 0.25), (0.1, 1), (1, 0.3), (9, 9)])
@pytest.mark.parametrize("edges", [KITE, [*KITE[:-1], (1, 2), (2, 2)]], ids=["kite", "directed"])
def test_walks_have_node2vecs_chances(edges, p, q):
    walks = ns.random_walk(*ints(edges).T, torch.zeros(20_000, dtype=torch.long), 3, p, q)
    assert_fits(map(tuple, walks.tolist()), chances_of_walks(edges, 3, p, q))


def test_extreme_biases_do_not_stall_a_walk(backend):
    path, ring = ints([[0, 1, 1, 2], [1, 0, 2, 1]]), ints([[0, 1, 2, 3], [1, 2, 3, 0]])
    assert_equal(ns.random_walk(*path, ints([0]), 5, p=math.inf), [[0, 1, 2, 1, 0, 1]])
    assert_equal(ns.random_walk(*path, ints([0]), 3, p=1e-300), [[0, 1, 0, 1]])
    assert_equal(ns.random_walk(*ring, ints([0]), 3, p=1e-320, q=math.inf), [[0, 1, 2, 3]])


def test_a_walk_in_csr_is_the_walk_on_its_edges(backend):
    (row, col), start = ints(sorted(KITE)).T, torch.arange(50) % 5
    torch.manual_seed(1)
    expected = ns.random_walk(row, col, start, 6, 2, 0.5)
    torch.manual_seed(1)
    assert_equal(random_walk_in_csr(ns.group_by(row)[0], col, start, 6, 2.0, 0.5), expected)


# Subsets of edges


@pytest.mark.parametrize("size", [0.01, 0.3, 0.9, 1, 2.9, 40, math.inf])
def test_neighbor_sampler_equals_its_twin(backend, rng, size):
    rowptr = rng.choice([0, 1, 5, 64, 65, 700], 12).cumsum().tolist()
    start, seed = rng.integers(11, size=15).tolist(), int(rng.integers(2**63))
    expected = twin_neighbor_sampler(start, rowptr, size, seed)
    for package in (ns, torch_cluster):
        assert_equal(package.neighbor_sampler(ints(start), ints(rowptr), size, seed), expected)


@pytest.mark.parametrize(("size", "count"), [(2, 2), (0.5, 3)])
def test_each_repeat_of_a_node_draws_uniformly(size, count):
    drawn = ns.neighbor_sampler(torch.zeros(20_000, dtype=torch.long), ints([3, 8]), size)
    outcomes = map(tuple, drawn.view(-1, count).tolist())
    assert_fits(outcomes, uniform(itertools.combinations(range(3, 8), count)))


@pytest.mark.parametrize("size", [0.6, 0.7, 1, 7, 50, 600])
def test_compat_draws_the_first_of_randperm(backend, rng, size):
    rowptr = np.cumsum([3, 2, 0, 1, 5, 10, 11, 64, 700]).tolist()
    start = rng.permutation(np.arange(16) % 8).tolist()
    state = torch.get_rng_state()
    expected, after = list(twin_torch_cluster_sampler(start, rowptr, size)), torch.get_rng_state()
    torch.set_rng_state(state)
    drawn = torch_cluster.neighbor_sampler(ints(start), ints(rowptr), size)
    assert torch.get_rng_state().equal(after)
    counts = [own if isinstance(own, int) else len(own) for own in expected]
    for node, edges, own in zip(start, drawn.split(counts), expected):
        if isinstance(own, int):
            assert len({*edges.tolist()} & {*range(*rowptr[node : node + 2])}) == own
        else:
            assert_equal(edges, own)


@pytest.mark.parametrize(("degree", "count"), [(4, 3), (5, 3), (9, 2)])
def test_compat_shuffles_uniformly(degree, count):
    start = torch.zeros(20_000, dtype=torch.long)
    drawn = torch_cluster.neighbor_sampler(start, ints([3, 3 + degree]), count)
    outcomes = map(tuple, drawn.view(-1, count).tolist())
    assert_fits(outcomes, uniform(itertools.permutations(range(3, 3 + degree), count)))


@pytest.mark.parametrize("start", [[0], [0, 1]], ids=["alone", "beside a permuted node"])
def test_compat_draws_from_a_hub_anew_and_repeatably(backend, start):
    """Nothing could be kept for each of its edges."""

    def two_draws():
        torch.manual_seed(5)
        arguments = ints(start), ints([0, 2**40, 2**40 + 2]), 9
        return [torch_cluster.neighbor_sampler(*arguments)[:9].tolist() for _ in range(2)]

    first, second = two_draws()
    assert len({*first, *second}) == 18 and max(first) > 2**32
    assert two_draws() == [first, second]


def test_compat_leaves_the_generator_alone_where_there_is_no_choice(backend):
    state, rowptr = torch.get_rng_state(), ints([0, 0, 1])
    drawn = [torch_cluster.neighbor_sampler(ints(x), rowptr, 2) for x in ([], [0], [1, 0, 1])]
    assert_equal(drawn, [[], [], [0, 0]])
    assert torch.get_rng_state().equal(state)


def test_compat_scripts_and_compiles():
    draw, arguments = torch_cluster.neighbor_sampler, (ints([0, 1]), ints([0, 9, 99]), 8)
    compiled, results = torch.compile(draw, fullgraph=True, backend="aot_eager"), []
    for way in (draw, torch.jit.script(draw), compiled):
        torch.manual_seed(1)
        with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
            results.append(way(*arguments).tolist())
    assert results[0] == results[1] == results[2]


# All three


def test_no_edges_and_no_starts(backend):
    none, one = ints([]), ints([1])
    assert_equal([ns.graclus_cluster(none, none, None, n) for n in (None, 2)], [[], [0, 1]])
    assert_equal(ns.random_walk(none, none, one, 2, 2, 2), [[1, 1, 1]])
    assert_equal(ns.random_walk(one, one, one, 0, return_edge_indices=True), [[[1]], [[]]])
    assert ns.random_walk(one, one, none, 2).shape == (0, 3)
    assert_equal([ns.neighbor_sampler(x, ints([0, 2, 2]), 2) for x in (none, one)], [[], []])


def in_csr(rowptr, col, start=0):
    return random_walk_in_csr(ints(rowptr), ints(col), ints([start]), 3, 1.0, 2.0)


ERRORS = [
    (lambda x: ns.graclus_cluster(x, x[:1]), ValueError, "col has length 1, but row has length 2"),
    (lambda x: ns.graclus_cluster(x, -x), IndexError, r"col\[1\] is -1"),
    (lambda x: ns.graclus_cluster(x, x, None, 1), IndexError, r"row\[1\] is 1"),
    (lambda x: ns.graclus_cluster(x, x, x[:1]), ValueError, "weight has length 1, .* 2 edges"),
    (lambda x: ns.graclus_cluster(x, x, (-x).sqrt()), ValueError, r"weight\[1\] is nan"),
    (lambda x: ns.random_walk(-x, x, x, 1), IndexError, r"row\[1\] is -1"),
    (lambda x: ns.random_walk(x, -x, x, 1, q=2), IndexError, r"col\[1\] is -1"),
    (lambda x: ns.random_walk(x, x, -x, 1), IndexError, r"start\[1\] is -1"),
    (lambda x: ns.random_walk(x, x, 2 * x, 1, num_nodes=2), IndexError, r"start\[1\] is 2"),
    (lambda x: ns.random_walk(x, x, x, -1), ValueError, "walk_length must not be negative"),
    (lambda x: ns.random_walk(x, x, x, 1, p=0), ValueError, "p must be positive, but is 0"),
    (lambda x: ns.random_walk(x, x, x, 1, q=math.nan), ValueError, "q must be positive, .* nan"),
    (lambda _: in_csr([0, 1, 2], [1, 0], start=2), IndexError, r"start\[0\] is 2"),
    (lambda _: in_csr([0, 1, 2], [1, 5]), IndexError, r"col\[1\] is 5"),
    (lambda _: in_csr([0, 1, 3], [1, 0]), ValueError, "rowptr must ascend .* from 1 to 3"),
    (lambda x: ns.neighbor_sampler(x, x, 2), IndexError, r"start\[1\] is 1"),
    (lambda x: ns.neighbor_sampler(x[:1], 1 - x, 2), ValueError, "rowptr must .* from 1 to 0"),
    (lambda x: torch_cluster.neighbor_sampler(x[:1] - 1, x, 2), IndexError, r"start\[0\] is -1"),
    (lambda x: torch_cluster.neighbor_sampler(x[:1], -x, 2), ValueError, "rowptr .* 0 to -1"),
    (lambda x: ns.neighbor_sampler(x, x[:0], 2), ValueError, "rowptr must not be empty"),
    (lambda x: ns.neighbor_sampler(x[:1], x, 0), ValueError, "size must be positive, but is 0"),
]


@pytest.mark.parametrize(("call", "kind", "words"), ERRORS, ids=[words for *_, words in ERRORS])
def test_errors_name_the_argument_and_the_value(backend, call, kind, words):
    with pytest.raises(kind, match=words):
        call(ints([0, 1]))
