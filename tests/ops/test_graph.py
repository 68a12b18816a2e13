"""Walking, sampling and filtering the edges of a graph."""

import itertools
import math

import backends
import numpy as np
import pytest
import torch
import twins
from checks import assert_equal, assert_fits, successive_draws, uniform
from inputs import ints, t

import torch_nagsample as ns


def calls(given):
    n, below = given.n, given.below
    graph, seeds = (given.pointers, below(n // 4)), below(n // 4, 3)
    # Two types of nodes, with edges both ways. Times ascend among the four edges of each node.
    typed = [graph[0]] * 2, [graph[1], below(n // 4)], [below(n)] * 2, [None, given.weights]
    typed += [torch.arange(n) % 4, None], [0, 1, 1, 0], [n // 4] * 2, [seeds, seeds[:2]]
    typed += ints([1, 2, 3, 2, 0]), [2, 3, -1, 2], False, True, False, False, 7
    return {
        "_sample_typed_neighbors": typed,
        "k_hop_subgraph": (below(n, 3), 2, given.edges, True),
        "k_hop_csc": (*graph, seeds, 2, True),
        "to_csc": (given.edges,),
        "_lift_edges": (given.edges, below(9, n)),
        "neighbor_sample": (*graph, seeds, [2, 3], given.weights, None, None, False, None, 7),
        "edges_to_keep": (*below(n // 4, 2, n), *below(n // 4, 2, n // 2)),
        "_table_edges": (given.edges.view(-1, 4) - n // 10, 3, given.pos[: n // 2]),
        "_weigh_edges": (given.weights, None, 0.1),
        "_linked_nodes": (given.edges, n),
        "_rank_edges": (given.edges // 8, n),
        "graclus_cluster": (*below(n // 8, 2, n // 2), given.weights[::2], None, 7),
        "random_walk": (
            *below(n // 8, 2, n // 4),
            below(n // 8, 9),
            4,
            0.5,
            2.0,
            True,
            None,
            True,
            7,
        ),
        "_random_walk_in_csr": (*graph, seeds, 4, 2.0, 1.0, 7),
        "neighbor_sampler": (below(n // 4, n // 4), given.pointers, 2, 7),
        "_torch_cluster_sampler": (seeds, given.pointers, 3, 7),
    }


# Twins


def twin_k_hop_subgraph(seeds, hops, edges, relabel, flow, directed):
    def steps(edge):
        return [edge[::-1]] * (flow != "target_to_source") + [edge] * (flow != "source_to_target")

    reached, expanded = set(seeds), set()
    for _ in range(hops):
        expanded = set(reached)
        reached |= {b for edge in edges for a, b in steps(edge) if a in expanded}
    mask = [
        any(a in expanded for a, _ in steps(edge)) if directed else set(edge) <= reached
        for edge in edges
    ]
    nodes = sorted(reached)
    kept = [edge for edge, keep in zip(edges, mask) if keep]
    ends = [
        [nodes.index(edge[side]) if relabel else edge[side] for edge in kept] for side in (0, 1)
    ]
    return nodes, ends, [nodes.index(seed) for seed in seeds], mask


def pick_edges(node, weights, fanout, replace, weighted, seed):
    """Offsets among one node's edges, whose weights are 0 where they are not eligible."""
    eligible = [i for i, weight in enumerate(weights) if weight > 0]
    if fanout == -1 or not eligible:
        return eligible
    if not replace and weighted:
        return twins.race(seed, node, weights, fanout)
    if not replace:
        return [
            eligible[rank]
            for rank in twins.subset(seed, node, len(eligible), min(fanout, len(eligible)))
        ]
    scale = 2 ** (62 - len(eligible).bit_length())
    ends = list(
        itertools.accumulate(
            max(int(weights[i] / max(weights) * scale), 1) if weighted else 1 for i in eligible
        )
    )
    draws = sorted(twins.below(twins.stream_of(seed, node), i, ends[-1]) for i in range(fanout))
    return [eligible[sum(end <= drawn for end in ends)] for drawn in draws]


def twin_neighbor_sample(colptr, row, seeds, fanouts, weights, weighted, replace, max_nodes, seed):
    nodes, edges = list(dict.fromkeys(seeds)), []
    nodes_per_hop, edges_per_hop = [len(nodes)], []
    for fanout in fanouts:
        known, before = len(nodes), len(edges)
        for dst in range(known - nodes_per_hop[-1], known):
            first, stop = colptr[nodes[dst]], colptr[nodes[dst] + 1]
            for offset in pick_edges(
                nodes[dst], weights[first:stop], fanout, replace, weighted, seed
            ):
                source = row[first + offset]
                if source not in nodes and len(nodes) < max_nodes:
                    nodes.append(source)
                if source in nodes:
                    edges.append((nodes.index(source), dst, first + offset))
        nodes_per_hop.append(len(nodes) - known)
        edges_per_hop.append(len(edges) - before)
    return (
        nodes,
        *([edge[column] for edge in edges] for column in range(3)),
        nodes_per_hop,
        edges_per_hop,
    )


# Tests


GRAPHS = ["graph_cora_directed.npz", "graph_wiki_crocodile_raw.npz"]


def test_to_csc(backend, rng):
    edges = rng.integers(30, size=(2, 200)) + np.array([[5], [0]])
    pointers, perm = twins.csr(twins.members(edges[1].tolist(), edges.max() + 1))
    assert_equal(ns.to_csc(t(edges)), [pointers, edges[0, perm].tolist(), perm])


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("given", ["", "mask", "edge", "node", "mask edge node"])
def test_neighbor_sample_equals_its_twin(backend, rng, replace, given):
    nodes, count = int(rng.choice([6, 80, 5000])), 900
    ends = (rng.random((2, count)) ** 4 * nodes).astype(np.int64)
    colptr, row, _ = ns.to_csc(t(ends), nodes)
    mask = t(rng.random(count) < 0.7) if "mask" in given else None
    by_edge = t(rng.random(count) * (rng.random(count) < 0.8)).float() if "edge" in given else None
    by_node = t(rng.integers(4, size=nodes)) if "node" in given else None
    weights = torch.ones(count, dtype=torch.float64)
    for factor in (mask, by_edge, None if by_node is None else by_node[row]):
        weights = weights if factor is None else weights * factor
    seeds, weighted = (
        [0, *rng.integers(nodes, size=5).tolist(), 0],
        by_edge is not None or by_node is not None,
    )
    for fanouts, cap in [
        ([3, 2, 2], None),
        ([40, -1], None),
        ([5, 5], 9),
        ([0, 1], None),
        ([], None),
    ]:
        result = ns.neighbor_sample(
            colptr.int(), row.int(), seeds, fanouts, by_edge, by_node, mask, replace, cap, 3
        )
        lists = colptr.tolist(), row.tolist(), seeds, fanouts, weights.tolist()
        assert_equal(result, twin_neighbor_sample(*lists, weighted, replace, cap or math.inf, 3))


def picks_of_many_alike(degree, fanout, weights=None, copies=20_000, **options):
    """Each node draws from a stream of its own, so one call gives many trials."""
    colptr, row = torch.arange(copies + 1) * degree, torch.zeros(copies * degree, dtype=torch.long)
    edge_weight = None if weights is None else t(weights, dtype=torch.float32).repeat(copies)
    result = ns.neighbor_sample(
        colptr, row, torch.arange(copies), [fanout], edge_weight, seed=0, **options
    )
    return map(tuple, (result.edge_id % degree).view(copies, fanout).tolist())


def test_uniform_picks(backend):
    assert_fits(picks_of_many_alike(6, 2), uniform(itertools.combinations(range(6), 2)))
    assert_fits(picks_of_many_alike(2, 2, replace=True), {(0, 0): 0.25, (0, 1): 0.5, (1, 1): 0.25})


def test_weighted_picks(backend):
    assert_fits(picks_of_many_alike(5, 2, [1, 0, 2, 3, 6]), successive_draws([1, 0, 2, 3, 6], 2))
    for replace in (False, True):
        assert_fits(picks_of_many_alike(2, 1, [99, 1], replace=replace), {(0,): 0.99, (1,): 0.01})


def test_all_of_1000_equal_weights_are_reachable(backend):
    picks = itertools.chain.from_iterable(picks_of_many_alike(1000, 50, [1] * 1000, copies=400))
    assert len(set(picks)) == 1000


@pytest.mark.unchecked
def test_one_draw_from_a_hub_is_unbiased(backend):
    colptr, row = ints([0, 43691]), torch.zeros(43691, dtype=torch.uint8)
    draws = [
        ns.neighbor_sample(colptr, row, [0], [1], seed=seed).edge_id.item() for seed in range(1500)
    ]
    assert 0.45 < np.mean(np.array(draws) < 43691 / 2) < 0.55


def star():
    return ints([0, 3, 3, 3, 3]), ints([1, 2, 3])


def test_small_cases(backend):
    assert_equal(
        ns.neighbor_sample(ints([0, 0, 0]), ints([]), [1], [2]), [[1], [], [], [], [1, 0], [0]]
    )
    assert_equal(
        ns.neighbor_sample(*star(), [0, 0], [-1])[:3], [[0, 1, 2, 3], [1, 2, 3], [0, 0, 0]]
    )
    for seed in range(9):
        masked = ns.neighbor_sample(*star(), [0], [2], edge_mask=t([True, False, True]), seed=seed)
        assert_equal(masked.edge_id, [0, 2])


@pytest.mark.parametrize(
    ("change", "kind", "words"),
    [
        ({"seeds": [-1]}, IndexError, r"seeds\[0\] is -1"),
        ({"seeds": [4]}, IndexError, r"seeds\[0\] is 4"),
        ({"seeds": [0, 1, 0], "max_nodes": 1}, ValueError, "2 distinct.*max_nodes is 1"),
        ({"colptr": [0, 4, 4, 4, 4]}, ValueError, "colptr .* from 0 to 4"),
        ({"colptr": [2, 1, 3, 3, 3]}, ValueError, "colptr .* from 2 to 1"),
        ({"colptr": [-9, 3, 3, 3, 3]}, ValueError, "colptr .* from -9"),
        ({"row": [1, 4, 3]}, IndexError, r"row\[1\] is 4"),
        ({"row": [1, -1, 3]}, IndexError, r"row\[1\] is -1"),
        ({"row": [1, 2**40, 3], "node_weight": [1.0] * 4}, IndexError, r"row\[1\]"),
        ({"edge_weight": [1, -1.0, 1]}, ValueError, r"edge_weight\[1\] is -1"),
        ({"node_weight": [1, 1, math.nan, 1]}, ValueError, r"node_weight\[2\] is nan"),
        ({"edge_weight": [1.0]}, ValueError, "edge_weight has length 1.*3 edges"),
        ({"edge_mask": [1, 0, 1]}, TypeError, "edge_mask .* int64"),
        ({"fanouts": (-2,)}, ValueError, "fanouts .* -2"),
    ],
)
def test_bad_input(backend, change, kind, words):
    arguments = {"colptr": star()[0], "row": star()[1], "seeds": [0], "fanouts": [3]}
    arguments |= {
        key: t(value) if isinstance(value, list) else value for key, value in change.items()
    }
    with pytest.raises(kind, match=words):
        ns.neighbor_sample(**arguments)


def test_only_what_is_read_is_checked(backend):
    result = ns.neighbor_sample(ints([0, 1, -7]), ints([1, 99]), [0], [1], t([1.0, math.nan]))
    assert_equal(result.nodes, [0, 1])


def test_memory_follows_the_sample_and_int32_is_read_in_place():
    nodes = 3_000_000
    colptr, row = (
        torch.arange(nodes + 1, dtype=torch.int32) * 2,
        torch.randint(nodes, (2 * nodes,), dtype=torch.int32),
    )
    with torch.profiler.profile(profile_memory=True) as profile, backends.measured() as hooks:
        assert len(ns.neighbor_sample(colptr, row, list(range(16)), [2, 2]).src) == 96
        assert hooks.peak_scratch < 20_000
    assert max(event.cpu_memory_usage for event in profile.events()) < 20_000


@pytest.mark.parametrize("name", GRAPHS)
def test_real_graphs(backend, real, name):
    from torch_geometric.utils import k_hop_subgraph

    graph = np.load(real / name)
    edge_index, nodes = t(graph["edge_index"]), int(graph["num_nodes"])
    colptr, row, perm = ns.to_csc(edge_index, nodes)
    seeds = torch.cat([colptr.diff().topk(3).indices, torch.arange(0, nodes, 97)])
    sample = ns.neighbor_sample(colptr, row, seeds, [10, 5])
    assert torch.equal(
        edge_index[:, perm[sample.edge_id]].long(),
        sample.nodes[torch.stack([sample.src, sample.dst])],
    )
    assert len(sample.edge_id.unique()) == len(sample.edge_id)
    fanouts = ints([10, 5, 0]).repeat_interleave(sample.nodes_per_hop)
    assert torch.equal(
        sample.dst.bincount(minlength=len(fanouts)), colptr.diff()[sample.nodes].minimum(fanouts)
    )
    reached = k_hop_subgraph(seeds, 2, edge_index.long(), num_nodes=nodes)[0]
    assert torch.equal(
        ns.neighbor_sample(colptr, row, seeds, [-1, -1]).nodes.sort().values, reached
    )


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", GRAPHS)
def test_inclusion_frequencies_on_real_graphs(backend, real, name, weighted):
    graph = np.load(real / name)
    colptr, row, _ = ns.to_csc(t(graph["edge_index"]), int(graph["num_nodes"]))
    node_weight = 1.0 + torch.arange(len(colptr) - 1) % 3 if weighted else None
    weights = node_weight[row].double() if weighted else torch.ones(len(row), dtype=torch.float64)
    seeds = ((colptr.diff() > 2) & (colptr.diff() < 200)).nonzero()[:400, 0]
    trials, counts = 150, torch.zeros(len(row))
    for seed in range(trials):
        counts[
            ns.neighbor_sample(colptr, row, seeds, [2], None, node_weight, seed=seed).edge_id
        ] += 1
    scores = []
    for node in seeds.tolist():
        own = slice(colptr[node], colptr[node + 1])
        first = weights[own] / weights[own].sum()
        odds = first / (1 - first)
        chance = first * (1 + odds.sum() - odds)
        scores.append((counts[own] - trials * chance) / (trials * chance * (1 - chance)).sqrt())
    assert 0.9 < torch.cat(scores).square().mean() < 1.1


@pytest.mark.parametrize("scale", [1, 1e-310, 1e305])
def test_weighted_picks_equal_their_twin_at_any_scale(backend, rng, scale):
    degrees = rng.integers(0, 200, 40)
    weights = np.ceil(10 ** rng.uniform(0, 3, degrees.sum())) * (rng.random(degrees.sum()) < 0.9)
    colptr, row = np.concatenate([[0], degrees.cumsum()]), ints([0] * len(weights))
    for fanout in (1, 5, 30):
        picked = ns.neighbor_sample(
            t(colptr), row, list(range(40)), [fanout], t(weights * scale), seed=2
        ).edge_id
        own = np.split(weights, colptr[1:-1])
        assert_equal(
            picked, [colptr[v] + i for v in range(40) for i in twins.race(2, v, own[v], fanout)]
        )


@pytest.mark.parametrize("flow", ["source_to_target", "target_to_source", "both"])
@pytest.mark.parametrize("stride", [1, 2**50], ids=["dense", "sparse"])
def test_k_hop_subgraph_equals_its_twin(backend, rng, flow, stride):
    nodes = int(rng.integers(2, 200))
    edges = (rng.integers(nodes, size=(2, int(rng.integers(1, 3 * nodes)))) * stride).tolist()
    seeds, hops = (
        (rng.integers(nodes + 2, size=3) * stride).tolist(),
        int(rng.choice([0, 1, 2, 3, 20])),
    )
    for relabel, directed in [(False, False), (True, False), (False, True), (True, True)]:
        result = ns.k_hop_subgraph(seeds, hops, ints(edges), relabel, None, flow, directed)
        assert_equal(
            result, twin_k_hop_subgraph(seeds, hops, list(zip(*edges)), relabel, flow, directed)
        )


def test_seeds_alone(backend):
    assert_equal(ns.k_hop_subgraph([4, 2], 2, ints([[], []])), [[2, 4], [[], []], [1, 0], []])
    assert_equal(ns.k_hop_subgraph(9, 2, ints([[0], [1]])), [[9], [[], []], [0], [False]])


def test_a_walk_ends_when_nothing_is_new(backend):
    path = torch.stack([torch.arange(1, 40), torch.arange(39)])
    assert_equal(ns.k_hop_subgraph(0, 2**62, path)[0], list(range(40)))
    assert_equal(ns.k_hop_csc(*ns.to_csc(path)[:2], 0, 2**62)[0], list(range(40)))


@pytest.mark.parametrize("dtype", [torch.int32, torch.long])
@pytest.mark.parametrize("stride", [1, 4096], ids=["dense", "sparse"])
def test_k_hop_csc_equals_the_twin(backend, rng, dtype, stride):
    """The first nodes are hubs. Sparse ids share their low bits, by which the CPU filters them."""
    nodes = int(rng.integers(30, 60))
    edges = (rng.random((2, 400)) ** [[5], [9]] * nodes).astype(int) * stride
    colptr, row, order = ns.to_csc(t(edges), nodes * stride)
    listed = [tuple(edge) for edge in edges.T[order.tolist()].tolist()]
    seeds = [*(rng.integers(nodes, size=2) * stride).tolist(), 0, 0]
    for starts, hops, relabel in itertools.product([seeds[:1], seeds], [0, 1, 3], [False, True]):
        *expected, mask = twin_k_hop_subgraph(
            starts, hops, listed, relabel, "source_to_target", False
        )
        found = ns.k_hop_csc(colptr.to(dtype), row.to(dtype), starts, hops, relabel)
        assert_equal(found, [*expected, np.flatnonzero(mask).tolist()])


def test_k_hop_csc_checks_only_what_it_reaches(backend):
    colptr, row = ints([0, 1, 2, 4, 5, 99]), ints([1, 0, 7, -1, 2])
    assert_equal(ns.k_hop_csc(colptr, row, 0, 5), [[0, 1], [[1, 0], [0, 1]], [0], [0, 1]])
    for hops in (0, 1):
        with pytest.raises(IndexError, match=r"row\[2\] is 7"):
            ns.k_hop_csc(colptr, row, 2, hops)
        with pytest.raises(ValueError, match=r"colptr must ascend .* segment 4 runs from 5 to 99"):
            ns.k_hop_csc(colptr, row, [2, 4], hops)
    with pytest.raises(IndexError, match=r"row\[0\] is -1"):
        ns.k_hop_csc(ints([0, 1]), ints([-1]), 0, 0)
    with pytest.raises(IndexError, match=r"seeds\[1\] is 5"):
        ns.k_hop_csc(colptr, row, [0, 5], 1)
    with pytest.raises(ValueError, match="hops must not be negative"):
        ns.k_hop_csc(colptr, row, 0, -1)


@pytest.mark.unchecked
def test_k_hop_csc_takes_no_memory_for_the_rest_of_the_graph(backend):
    def scratch(nodes):
        graph = ns.to_csc(ints([[1, nodes - 1, 0], [0, 1, nodes - 1]]), nodes)[:2]
        with backends.measured() as hooks:
            assert len(ns.k_hop_csc(*graph, 0, 2, True)[0]) == 3
            return hooks.peak_scratch

    assert 0 < scratch(1_000_000) < scratch(10_000) + 1000


def test_edges_to_keep(backend, rng):
    ids = [-(2**63), -1, 0, 1, 2, 3, 2**32, 2**63 - 1, *range(10, 30)]
    edges, excluded = (
        rng.choice(ids, (2, 700)).tolist(),
        rng.choice(ids, (2, int(rng.choice([0, 1, 300])))).tolist(),
    )
    banned = set(zip(*excluded))
    assert_equal(
        ns.edges_to_keep(*map(ints, edges + excluded)),
        [e for e, pair in enumerate(zip(*edges)) if pair not in banned],
    )


def test_lift_edges(backend, rng):
    parents = rng.integers(-1, 2, size=40)
    edges = rng.integers(40, size=(2, int(rng.choice([0, 64, 700]))))
    kept = [e for e, (a, b) in enumerate(edges.T) if parents[a] != parents[b]]
    lifted, idx = ns.ops.graph.lift_edges(t(edges), t(parents))
    assert_equal(idx, kept)
    assert_equal(lifted, t(parents[edges[:, kept]]))
    with pytest.raises(IndexError, match=r"edge_index\[0\]\[1\] is 40"):
        ns.ops.graph.lift_edges(ints([[0, 40], [-1, 0]]), t(parents))
