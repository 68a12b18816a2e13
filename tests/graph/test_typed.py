"""Sampling graphs with types and times."""

import itertools
import math

import backends
import pytest
import torch
import twins
from checks import assert_equal, assert_fits, successive_draws, uniform
from inputs import ints, t
from ops.test_graph import pick_edges
from torch.utils._pytree import tree_map_only

import torch_nagsample as ns

BUYS, SOLD = ("user", "buys", "item"), ("item", "sold", "user")
KNOWS, TAGS = ("user", "knows", "user"), ("tag", "marks", "item")


def plain(value):
    return tree_map_only(torch.Tensor, torch.Tensor.tolist, value)


def twin_sample(graph, seeds, fanouts, seed_time, last, disjoint, induced, replace, seed):
    """A node of the sample is a pair (tree, id)."""
    edge_index, num_nodes, weights, node_time, edge_time = graph
    bits, trees = max(num_nodes.values()).bit_length(), itertools.count()
    nodes = {k: [(next(trees) if disjoint else 0, v) for v in own] for k, own in seeds.items()}
    limits = [time for kind in seeds for time in seed_time.get(kind, [])]
    nodes |= {kind: [] for kind in num_nodes if kind not in nodes}
    nodes_per_hop = {kind: [len(own)] for kind, own in nodes.items()}
    edges, edges_per_hop = {kind: [] for kind in edge_index}, {kind: [] for kind in edge_index}

    def drawn(kind, tree, node, fanout):
        sources, targets = edge_index[kind]
        own = [e for e, target in enumerate(targets) if target == node]
        if kind in edge_time or kind[0] in node_time:
            times = dict.fromkeys(own, -math.inf)
            for e in own if kind in edge_time else []:
                times[e] = edge_time[kind][e]
            for e in own if kind[0] in node_time else []:
                times[e] = max(times[e], node_time[kind[0]][sources[e]])
            own = sorted((e for e in own if times[e] <= limits[tree]), key=times.get)
            own = own[max(len(own) - fanout, 0) :] if last and fanout != -1 else own
        stream = seed ^ twins.draw(list(edge_index).index(kind), -1)
        shares = [weights[kind][e] if kind in weights else 1 for e in own]
        picks = pick_edges(tree << bits | node, shares, fanout, replace, kind in weights, stream)
        return [((tree, sources[own[i]]), own[i]) for i in picks]

    for hop in range(len(fanouts[BUYS])):
        known = {kind: len(own) for kind, own in nodes.items()}
        for kind, found in edges.items():
            sources, targets, before = nodes[kind[0]], nodes[kind[2]], len(found)
            for dst in range(known[kind[2]] - nodes_per_hop[kind[2]][-1], known[kind[2]]):
                for source, edge in drawn(kind, *targets[dst], fanouts[kind][hop]):
                    sources += [source] * (source not in sources)
                    found.append((sources.index(source), dst, edge))
            edges_per_hop[kind].append(len(found) - before)
        for kind, own in nodes.items():
            nodes_per_hop[kind].append(len(own) - known[kind])
    for kind in edges if induced else []:
        edges[kind] = [
            (nodes[kind[0]].index(source), dst, edge)
            for dst, target in enumerate(nodes[kind[2]])
            for source, edge in drawn(kind, *target, -1)
            if source in nodes[kind[0]]
        ]
    return ns.TypedSample(
        {kind: [node for _, node in own] for kind, own in nodes.items()},
        *({kind: [edge[i] for edge in own] for kind, own in edges.items()} for i in range(3)),
        {kind: [tree for tree, _ in own] for kind, own in nodes.items()} if disjoint else None,
        nodes_per_hop,
        None if induced else edges_per_hop,
    )


def shop(rng, times, weighted):
    """The arguments of a `TypedGraph`. Few nodes get a table of numbers, and many a hash table."""
    counts = {"tag": 4, "item": int(rng.choice([9, 3000])), "user": 25, "unused": 0}
    edges = {
        kind: t(rng.random((2, 120)) ** 6 * [[counts[kind[0]]], [counts[kind[2]]]]).long()
        for kind in (BUYS, KNOWS, SOLD, TAGS)
    }
    weights = {kind: t(rng.random(120) * (rng.random(120) < 0.8)) for kind in (BUYS, SOLD)}
    scale = int(rng.choice([1, 2**40]))
    node_time = {kind: t(rng.integers(-5, 5, counts[kind]) * scale) for kind in ("user", "item")}
    edge_time = {kind: t(rng.integers(-5, 5, 120) * scale) for kind in (BUYS, KNOWS)}
    chosen = [(weights, weighted), (node_time, "node" in times), (edge_time, "edge" in times)]
    return [edges, counts, *(own if is_given else {} for own, is_given in chosen)], scale


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("times", ["", "node", "edge", "node edge"])
def test_a_sample_equals_its_twin(backend, rng, times, weighted):
    graph, scale = shop(rng, times, weighted)
    built, seeds = ns.TypedGraph(*graph), {"user": [0, 3, 0, 1], "item": [1, 0]}
    limits = {kind: t(rng.integers(-2, 6, len(own)) * scale) for kind, own in seeds.items()}
    fanouts = {BUYS: [3, 2], KNOWS: [2, 0], SOLD: [-1, 2], TAGS: [1, 1]}
    for varied, induced, replace in itertools.product([False, True], repeat=3):
        last, disjoint = varied and bool(times), varied or bool(times)
        strategy, given = "last" if last else "uniform", limits if times else None
        sample = built.sample(seeds, fanouts, given, strategy, varied, induced, replace, 5)
        rules = plain(limits), last, disjoint, induced, replace, 5
        assert plain(sample) == twin_sample(plain(graph), seeds, fanouts, *rules)


def test_one_type_gives_the_bits_of_neighbor_sample(backend):
    edges, seeds = torch.randint(200, (2, 3000)), ints([5, 9, 2])
    colptr, row, order = ns.to_csc(edges, 200)
    plainly = ns.neighbor_sample(colptr, row, seeds, [4, 3], seed=1)
    typed = ns.TypedGraph({KNOWS: edges}, {"user": 200}).sample({"user": seeds}, [4, 3], seed=1)
    assert_equal(
        [typed.nodes["user"], typed.src[KNOWS], typed.dst[KNOWS], typed.edge_id[KNOWS]],
        [*plainly[:3], order[plainly.edge_id]],
    )


def test_samples_without_seeds_hops_or_edges(backend):
    graph = ns.TypedGraph(
        {BUYS: ints([[0, 1], [0, 0]]), SOLD: ints([[], []])}, {"user": 2, "item": 1}
    )
    assert graph.sample({}, [2], disjoint=True).nodes_per_hop == {"user": [0, 0], "item": [0, 0]}
    assert graph.sample({"user": 1}, [2]).edges_per_hop == {BUYS: [0], SOLD: [0]}
    among = graph.sample({"user": [1], "item": [0]}, [], induced=True)
    assert plain(among.edge_id) == {BUYS: [1], SOLD: []}


def star(times=None, weights=None, kinds=(BUYS,)):
    """Six users have bought one item."""
    edges = dict.fromkeys(kinds, ints([list(range(6)), [0] * 6]))
    return ns.TypedGraph(
        edges,
        {"user": 6, "item": 1},
        weights and {BUYS: t(weights)},
        None,
        times and {BUYS: t(times)},
    )


def draws_of_many_trees(graph, fanout, limit=None, copies=20_000, **options):
    seeds, times = ({"item": torch.full((copies,), value)} for value in (0, limit or 0))
    sample = graph.sample(seeds, [fanout], limit and times, disjoint=True, seed=0, **options)
    picks = torch.cat(
        [ids.view(copies, fanout).sort().values for ids in sample.edge_id.values()], 1
    )
    return map(tuple, picks.tolist())


def test_trees_and_edge_types_draw_independently(backend):
    both = star(kinds=[BUYS, ("user", "rates", "item")])
    assert_fits(draws_of_many_trees(both, 1), uniform(itertools.product(range(6), repeat=2)))


def test_draws_among_the_edges_that_are_early_enough(backend):
    times, early = [9, 1, 5, 6, 2, 5], [1, 2, 4, 5]
    assert_fits(draws_of_many_trees(star(times), 2, 5), uniform(itertools.combinations(early, 2)))
    weighted = draws_of_many_trees(star(times, [9, 1, 2, 9, 0, 5]), 2, 5)
    assert_fits(weighted, successive_draws([0, 1, 2, 0, 0, 5], 2))
    latest = draws_of_many_trees(star(times), 2, 5, temporal_strategy="last", replace=True)
    assert_fits(latest, {(2, 2): 0.25, (2, 5): 0.5, (5, 5): 0.25})


def test_a_gpu_waits_once_for_each_hop_whatever_the_types(rng):
    graph = ns.TypedGraph(*shop(rng, "edge", False)[0])
    with backends.on_host(), backends.WaitCounter() as waits:
        graph.sample({"user": ints([0])}, [2, 2, 2], {"user": ints([0])})
    # One more for the seeds, and two for the counts as lists.
    assert waits.count == 3 + 1 + 2


def test_edges_are_excluded_from_a_typed_sample(backend):
    sample = star().sample({"item": [0]}, [-1])
    kept = ns.exclude_edges(ns.SampledSubgraph.from_sample(sample), {BUYS: ints([[4, 1], [0, 0]])})
    assert_equal(kept.reverse_edge_ids[BUYS], [0, 2, 3, 5])
    with pytest.raises(TypeError, match="result must be a sample .* dict"):
        ns.SampledSubgraph.from_sample({})


@pytest.mark.parametrize(
    ("change", "kind", "words"),
    [
        ({"edge_index": {}}, ValueError, "no edge type"),
        ({"edge_index": {"buys": None}}, TypeError, "source, relation, target"),
        ({"num_nodes": {"user": 3}}, ValueError, "num_nodes .* 'item'"),
        ({"num_nodes": {"user": 3, "item": 1}}, IndexError, r"buys.*edge_index\[1\] holds 1"),
        ({"num_nodes": {"user": 2, "item": 9}}, IndexError, r"buys.*edge_index\[0\] holds 2"),
        ({"edge_weight": {SOLD: [1, 1]}}, ValueError, "edge_weight has the type .*sold"),
        ({"edge_weight": {BUYS: [1, math.nan]}}, ValueError, r"buys.*edge_weight\[1\] is nan"),
        ({"edge_time": {BUYS: [1]}}, ValueError, r"edge_time has the shape \[1\].* 2 edges"),
        ({"node_time": {"item": [0.5, 1]}}, TypeError, "node_time.*integers"),
    ],
)
def test_a_bad_graph(change, kind, words):
    arguments = {
        "edge_index": {BUYS: [[2, 0], [1, 1]]},
        "num_nodes": {"user": 3, "item": 2},
    } | change
    for name, given in arguments.items():
        arguments[name] = {key: t(x) if isinstance(x, list) else x for key, x in given.items()}
    with pytest.raises(kind, match=words):
        ns.TypedGraph(**arguments)


@pytest.mark.parametrize(
    ("change", "kind", "words"),
    [
        ({"seeds": [0]}, TypeError, "seeds must be a dict"),
        ({"seeds": {"shop": [0]}}, ValueError, "seeds has the type 'shop'"),
        ({"seeds": {"item": [1]}}, IndexError, r"seeds\[0\] is 1, which is outside \[0, 1\)"),
        ({"seeds": {"item": [0, 0]}}, ValueError, "seed_time.* 2 seeds"),
        ({"seed_time": None}, ValueError, "seed_time is needed"),
        ({"fanouts": [-2]}, ValueError, "fanouts .* -2"),
        ({"fanouts": [1.5]}, TypeError, "fanouts must be"),
        ({"fanouts": {}}, ValueError, "fanouts lacks .*buys"),
        ({"temporal_strategy": "first"}, ValueError, "temporal_strategy .* 'first'"),
    ],
)
def test_a_bad_request(backend, change, kind, words):
    arguments = {"seeds": {"item": [0]}, "fanouts": [2], "seed_time": {"item": ints([3])}}
    with pytest.raises(kind, match=words):
        star(list(range(6))).sample(**arguments | change)


def test_times_are_refused_for_a_graph_without_them():
    with pytest.raises(ValueError, match="seed_time needs a graph with times"):
        star().sample({"item": [0]}, [2], {"item": ints([3])})
