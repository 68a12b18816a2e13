"""The real packages, where they are installed."""

import inspect
import itertools

import inputs
import numpy as np
import pytest
import torch
from checks import assert_equal, assert_fits, uniform
from inputs import t
from ops import test_graph_draws as draws
from torch.utils._pytree import tree_leaves

import torch_nagsample as ns
from torch_nagsample.compat import torch_cluster, torch_scatter
from torch_nagsample.pyg._operators import OPERATORS


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.long])
def test_torch_cluster(rng, dtype):
    peer = pytest.importorskip("torch_cluster")
    from torch_geometric.nn import voxel_grid

    pos, size = t(rng.normal(size=(500, 3)) * 20).to(dtype), t([1.3, 2, 5.7]).to(dtype)
    batch, start, end = t(rng.integers(1, 4, 500)), pos.amin(0) - 3, pos.amax(0) + 9
    for bounds in ((None, None), (start, None), (start, end)):
        assert_equal(ns.grid_cluster(pos, size, *bounds), peer.grid_cluster(pos, size, *bounds))
        assert_equal(
            ns.voxel_grid(pos, size, batch, *bounds), voxel_grid(pos, size, batch, *bounds)
        )


@pytest.mark.parametrize("how", ["sum", "mean", "min", "max"])
def test_torch_scatter(rng, how):
    peer, index = pytest.importorskip("torch_scatter"), inputs.index(rng, 500)
    for src in (t(rng.normal(size=(500, 3))), t(rng.integers(-99, 99, 500))):
        torch.testing.assert_close(
            ns.aggregate(src, index, how), peer.scatter(src, index, 0, reduce=how)
        )


@pytest.mark.parametrize("name", torch_scatter.__all__)
@pytest.mark.parametrize("lines", [(), (4,)])
def test_each_function_of_torch_scatter(rng, name, lines):
    """Its arguments, results, positions and gradients. Every group has two members or more."""
    peer = pytest.importorskip("torch_scatter")
    ours, theirs = getattr(torch_scatter, name), getattr(peer, name)
    assert defaults_of(ours) == defaults_of(theirs)
    ends = np.sort(rng.integers(21, size=(*lines, 6))) + 2 * np.arange(6)
    ends[..., 0], ends[..., -1] = 0, 30
    index = t((np.arange(30)[:, None] >= ends[..., None, 1:]).sum(-1))
    src = t(rng.normal(size=(*lines, 5 if "gather" in name else 30, 9)), requires_grad=True)
    arguments = [t(ends) if "csr" in name else index]
    if "scatter" in name:
        arguments = [index[..., rng.permutation(30)], len(lines)]
    results = [tree_leaves(function(src, *arguments)) for function in (ours, theirs)]
    torch.testing.assert_close(*results)
    weights = torch.rand_like(results[0][0])
    torch.testing.assert_close(*(torch.autograd.grad(own[0], src, weights) for own in results))


def defaults_of(function):
    return [(x.name, x.default) for x in inspect.signature(function).parameters.values()]


@pytest.mark.parametrize("flow", ["source_to_target", "target_to_source"])
@pytest.mark.parametrize("flag", [False, True])
def test_pyg(rng, flow, flag):
    from torch_geometric.nn.pool.consecutive import consecutive_cluster
    from torch_geometric.utils import k_hop_subgraph

    edges = t(rng.integers(90, size=(2, 200)))
    assert_equal(ns.consecutive_cluster(edges[0]), consecutive_cluster(edges[0]))
    arguments = t([7, 3, 7]), 2, edges, flag, 90, flow, not flag
    assert_equal(ns.k_hop_subgraph(*arguments), k_hop_subgraph(*arguments))


def as_set(pairs):
    return set(map(tuple, pairs.T.tolist()))


@pytest.mark.parametrize("axes", [3, 16])
@pytest.mark.parametrize("is_batch", [False, True])
def test_the_searches_of_torch_cluster(rng, axes, is_batch):
    peer = pytest.importorskip("torch_cluster")
    from torch_geometric.nn import knn_interpolate

    x, y, r = t(rng.random((400, axes))), t(rng.random((90, axes))), 0.3 if axes == 3 else 1.2
    batches = [torch.arange(len(own)) * 3 // len(own) if is_batch else None for own in (x, y)]
    assert_equal(ns.knn(x, y, 7, *batches), peer.knn(x, y, 7, *batches))
    assert_equal(ns.nearest(x, y, *batches), peer.nearest(x, y, *batches))
    assert as_set(ns.radius(x, y, r, *batches, 400)) == as_set(peer.radius(x, y, r, *batches, 400))
    for loop, flow in [(False, "source_to_target"), (True, "target_to_source")]:
        arguments = x, 5, batches[0], loop, flow
        assert_equal(ns.knn_graph(*arguments), peer.knn_graph(*arguments))
        arguments = x, r, batches[0], loop, 400, flow
        assert as_set(ns.radius_graph(*arguments)) == as_set(peer.radius_graph(*arguments))
    for ratio in (None, 0.1, 0.3):
        assert_equal(ns.fps(x, batches[0], ratio, False), peer.fps(x, batches[0], ratio, False))
    arguments = x.sin(), x, y, *batches
    torch.testing.assert_close(ns.knn_interpolate(*arguments), knn_interpolate(*arguments))


def test_compat_has_torch_clusters_names_and_arguments():
    peer = pytest.importorskip("torch_cluster")
    assert {*torch_cluster.__all__, "__version__"} == set(peer.__all__)
    for name in torch_cluster.__all__:
        ours, theirs = (
            list(inspect.signature(getattr(x, name)).parameters) for x in (torch_cluster, peer)
        )
        assert ours[: len(theirs)] == theirs


@pytest.mark.parametrize("is_batch", [False, True])
def test_pygs_operators_read_pointers_as_torch_clusters_do(rng, is_batch):
    """pyg-lib took these over from torch_cluster, but conda-forge's pyg-lib is older than that."""
    pytest.importorskip("torch_cluster")
    ours, peer = {name: entry[0] for name, entry in OPERATORS.items()}, torch.ops.torch_cluster
    x, y = t(rng.random((400, 3))), t(rng.random((90, 3)))
    ptrs = (t([0, 150, 150, 400]), t([0, 50, 50, 90])) if is_batch else (None, None)
    assert_equal(ours["knn"](x, y, *ptrs, 7, False, 1), peer.knn(x, y, *ptrs, 7, False, 1))
    arguments = x, y, *ptrs, 0.3, 400, 1
    assert as_set(ours["radius"](*arguments)) == as_set(peer.radius(*arguments))
    ptr = t([0, 150, 400] if is_batch else [0, 400])
    assert_equal(ours["fps"](x, ptr, 0.25, False), peer.fps(x, ptr, t(0.25).double(), False))


def one_way_streets(rng):
    """Sorted edges, of which no node has two. Some have none."""
    row = t(rng.permutation(60)[:50]).sort().values
    return row, t(rng.integers(60, size=50))


def test_walks_without_a_choice_are_torch_clusters(rng):
    peer = pytest.importorskip("torch_cluster")
    for p, q in [(1, 1), (0.5, 2)]:
        arguments = *one_way_streets(rng), torch.arange(63), 9, p, q, True, None, True
        assert_equal(ns.random_walk(*arguments), peer.random_walk(*arguments))


def test_walks_are_pyg_libs(rng):
    pytest.importorskip("pyg_lib")
    walk, peer = OPERATORS["random_walk"][0], torch.ops.pyg.random_walk
    row, col = one_way_streets(rng)
    arguments = ns.group_by(row, 60)[0], col, torch.arange(60), 9, 1.0, 1.0
    assert_equal(walk(*arguments), peer(*arguments))
    row, col = t(sorted(draws.KITE)).T.contiguous()
    arguments = ns.group_by(row)[0], col, torch.zeros(20_000, dtype=torch.long), 3, 1.0, 1.0
    for function in (walk, peer):
        walks = function(*arguments).tolist()
        assert_fits(map(tuple, walks), draws.chances_of_walks(draws.KITE, 3, 1, 1))


@pytest.mark.parametrize(("p", "q"), [(1, 1), (0.5, 2)])
def test_torch_clusters_walks_have_the_chances_that_ours_are_held_to(p, q):
    """Only where p <= 1 <= q. Elsewhere its steps do not have node2vec's weights."""
    peer, start = pytest.importorskip("torch_cluster"), torch.zeros(20_000, dtype=torch.long)
    walks = peer.random_walk(*t(draws.KITE).T, start, 3, p, q).tolist()
    assert_fits(map(tuple, walks), draws.chances_of_walks(draws.KITE, 3, p, q))


@pytest.mark.parametrize("weights", [None, draws.KITE_WEIGHTS])
def test_torch_clusters_pairs_have_the_chances_that_ours_are_held_to(weights):
    outcomes = draws.pairs_of_many_kites(
        pytest.importorskip("torch_cluster").graclus_cluster, weights
    )
    assert_fits(outcomes, draws.chances_of_pairs(draws.KITE, weights))


def test_pairs_without_a_choice_are_torch_clusters(rng):
    peer, nodes = pytest.importorskip("torch_cluster"), t(rng.permutation(200))
    edges = torch.cat([nodes.view(2, -1), t(rng.integers(200, size=(2, 600)))], 1)
    weight = t(rng.random(700)) + (torch.arange(700) < 100)
    arguments = *torch.cat([edges, edges.flip(0)], 1), weight.repeat(2), 203
    assert_equal(ns.graclus_cluster(*arguments), peer.graclus_cluster(*arguments))


@pytest.mark.parametrize("size", [0.1, 0.3, 1.0, 2, 7.9, 100])
def test_neighbor_sampler_draws_as_many_edges_as_torch_clusters(rng, size):
    peer, start = pytest.importorskip("torch_cluster"), t(rng.integers(40, size=70))
    rowptr = torch.arange(41).cumsum(0)
    ours, theirs = (x.neighbor_sampler(start, rowptr, size) for x in (ns, peer))
    assert_equal(*(torch.bucketize(edges, rowptr, right=True) for edges in (ours, theirs)))


@pytest.mark.parametrize("size", [0.6, 0.7, 1.0, 7, 100])
def test_compat_neighbor_sampler_repeats_torch_clusters_draws(rng, size):
    """For each node that keeps 70% of its edges, call after call, and in what is drawn later."""
    peer, rowptr = pytest.importorskip("torch_cluster"), torch.arange(41).cumsum(0)
    start = t(rng.permutation(np.arange(80) % 40))

    def repeatable_draws(package):
        torch.manual_seed(3)
        edges = torch.cat([package.neighbor_sampler(start, rowptr, size) for _ in range(2)])
        nodes = torch.bucketize(edges, rowptr, right=True) - 1
        is_permuted = nodes.bincount() // 4 >= 0.7 * rowptr.diff().double()
        return nodes, edges[is_permuted[nodes]], torch.rand(3)

    assert_equal(repeatable_draws(torch_cluster), repeatable_draws(peer))


def test_torch_clusters_neighbor_sampler_is_uniform_too():
    peer, start = pytest.importorskip("torch_cluster"), torch.zeros(20_000, dtype=torch.long)
    drawn = peer.neighbor_sampler(start, t([0, 5]), 2).view(-1, 2).sort().values
    assert_fits(map(tuple, drawn.tolist()), uniform(itertools.combinations(range(5), 2)))
