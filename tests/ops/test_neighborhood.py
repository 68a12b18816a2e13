import pytest
import torch
import twins
from checks import assert_equal
from inputs import FLOAT_TYPES, ints, length, t

import torch_nagsample as ns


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
            result, twins.k_hop_subgraph(seeds, hops, list(zip(*edges)), relabel, flow, directed)
        )


def test_seeds_alone(backend):
    assert_equal(ns.k_hop_subgraph([4, 2], 2, ints([[], []])), [[2, 4], [[], []], [1, 0], []])
    assert_equal(ns.k_hop_subgraph(9, 2, ints([[0], [1]])), [[9], [[], []], [0], [False]])


def test_a_walk_ends_when_nothing_is_new(backend):
    path = torch.stack([torch.arange(1, 40), torch.arange(39)])
    assert_equal(ns.k_hop_subgraph(0, 2**62, path)[0], list(range(40)))


@pytest.mark.parametrize("cylindrical", [False, True])
def test_radius_nodes_equals_its_twin(backend, rng, cylindrical):
    n = length(rng)
    # A lattice has many equal distances, and sorted rows let whole boxes be skipped.
    pos = t(rng.integers(0, 9, (n, int(rng.choice([2, 3, 3]))))).to(FLOAT_TYPES[rng.integers(4)])
    pos = pos[pos[:, 0].argsort()] if rng.random() < 0.5 else pos
    seeds = rng.integers(n, size=4).tolist()
    batch = rng.integers(2, size=n).tolist() if rng.random() < 0.5 else None
    for r, k_max in [(2.0, None), (3.5, 7), (0.0, None), (float("inf"), 1), (2.0, 0)]:
        result = ns.radius_nodes(pos, seeds, r, batch and ints(batch), k_max, cylindrical)
        assert_equal(result, twins.radius_nodes(pos.tolist(), seeds, r, batch, k_max, cylindrical))


def test_a_seed_is_in_its_ball_however_small(backend):
    assert_equal(ns.radius_nodes(t([[0.0], [1.0]]), [1], 1e-200), [[1], [0, 1]])
