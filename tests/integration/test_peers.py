"""The real packages, where they are installed."""

import inspect

import inputs
import numpy as np
import pytest
import torch
from checks import assert_equal
from inputs import t
from torch.utils._pytree import tree_leaves

import torch_nagsample as ns
from torch_nagsample.compat import torch_scatter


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
