"""The index work of Pointcept's models, and the stand-in for pointops, against plain PyTorch."""

import sys
import types

import pytest
import torch
from checks import assert_equal
from inputs import ints, t
from torch.testing import assert_close

import torch_nagsample as ns
from torch_nagsample.pointcept import _models, _pointops

ORDERS = ["z", "z-trans", "hilbert", "hilbert-trans"]


class Point(dict):
    __getattr__ = dict.__getitem__
    serialization = _models.serialization

    def sparsify(self):
        self["is_sparse"] = True


@pytest.fixture
def point(backend, rng, monkeypatch):
    """Two items, in which cells repeat."""
    monkeypatch.setitem(sys.modules, _models.STRUCTURE_MODULE, types.SimpleNamespace(Point=Point))
    feat = t(rng.normal(size=(300, 4)), requires_grad=True)
    coord = t(rng.random((300, 3)))
    return Point(coord=coord, grid_size=0.11, feat=feat, batch=torch.arange(300) // 200, name="a")


def assert_serialized(point, depth):
    expected = ns.curve_codes(point.grid_coord, depth, ORDERS, point.batch)
    assert point.serialized_depth == depth
    assert sorted(point.serialized_code.tolist()) == sorted(expected.tolist())
    assert_equal(point.serialized_order, point.serialized_code.argsort(stable=True))
    assert_equal(point.serialized_inverse, point.serialized_order.argsort())


def test_serialization_shuffles_its_orders_with_one_draw(point):
    torch.manual_seed(1)
    point.serialization(ORDERS, shuffle_orders=True)
    torch.manual_seed(1)
    for codes, nth in zip(point.serialized_code, torch.randperm(4)):
        assert_equal(codes, _models.encode(point.grid_coord, point.batch, 4, ORDERS[nth]))
    assert_equal(point.grid_coord, ((point.coord - point.coord.amin(0)) / 0.11).int())
    assert_serialized(point, 4)
    with pytest.raises(ValueError, match=r"cells must be in \[0, 4\)"):
        point.serialization(depth=2)


@pytest.mark.parametrize("reduce", ["max", "mean"])
@pytest.mark.parametrize("forward", [_models.serialized_pooling, _models.grid_pooling])
def test_pooling_gives_plain_pytorchs_rows_and_gradient(point, forward, reduce):
    point.serialization(ORDERS)
    settings = {"stride": 2, "reduce": reduce, "shuffle_orders": True, "traceable": True}
    layer = types.SimpleNamespace(proj=torch.sin, norm=None, act=lambda x: x, **settings)
    pooled = forward(layer, point)

    parents = torch.cat([point.batch[:, None], point.grid_coord // 2], 1)
    by_curve = forward is _models.serialized_pooling
    keys = point.serialized_code[0] >> 3 if by_curve else parents
    cluster = keys.unique(dim=0, return_inverse=True)[1]
    members = cluster == torch.arange(int(cluster.max()) + 1)[:, None]
    how = torch.amax if reduce == "max" else torch.mean
    feat = torch.stack([how(point.feat[own].sin(), 0) for own in members])
    assert_equal(pooled.pooling_inverse, cluster)
    assert_equal(torch.cat([pooled.batch[:, None], pooled.grid_coord], 1)[cluster], parents)
    assert_close(pooled.feat, feat)
    assert_close(pooled.coord, members.double() @ point.coord / members.sum(1, keepdim=True))
    assert_close(*(torch.autograd.grad(x.square().sum(), point.feat) for x in (pooled.feat, feat)))
    assert_serialized(pooled, 3)
    assert pooled.is_sparse and pooled.pooling_parent is point
    if not by_curve:
        assert (pooled.grid_size, pooled.name) == (0.22, "a")
        assert_equal(pooled.idx_ptr.diff(), members.sum(1))


def test_pointops_searches_groups_and_interpolates_within_items(backend):
    """The second item has too few points, and the third has none."""
    xyz, new_xyz = torch.rand(42, 3), torch.rand(15, 3)
    feat = torch.rand(42, 4, requires_grad=True)
    offset, new_offset = t([40, 42, 42]).int(), t([10, 15, 15]).int()
    table = (new_xyz[:, None] - xyz).norm(dim=2)
    table[:10, 40:] = table[10:, :40] = 1e5
    distances, idx = table.topk(3, largest=False)
    idx = idx.masked_fill(distances == 1e5, -1).int()
    assert_close(_pointops.knn_query(3, xyz, offset, new_xyz, new_offset), (idx, distances))
    assert_equal(_pointops.knn_query(1, xyz, offset)[0].flatten(), list(range(42)))

    rows = torch.cat([xyz[idx] - new_xyz[:, None], feat[idx]], 2) * (idx >= 0)[..., None]
    found = _pointops.knn_query_and_group(feat, xyz, offset, new_xyz, new_offset, None, 3, True)
    assert_close(found, (rows, idx))
    assert_close(_pointops.grouping(idx, feat, xyz), rows[..., 3:])

    weights = 1 / (distances[..., None] + 1e-8)
    expected = (rows[..., 3:] * weights).sum(1) / weights.sum(1)
    mixed = _pointops.interpolation(xyz, new_xyz, feat, offset, new_offset)
    assert_close(mixed, expected)
    assert_close(*(torch.autograd.grad(x.square().sum(), feat) for x in (mixed, expected)))


def test_pointops_samples_a_count_for_each_item(backend):
    xyz, offset = torch.arange(20.0)[:, None].expand(20, 3), ints([9, 12, 20])
    picks = _pointops.farthest_point_sampling(xyz, offset, ints([3, 3, 5]))
    assert picks.dtype == torch.int32 and picks.tolist() == [0, 8, 4, 12, 19]
    with pytest.raises(ValueError, match=r"asks for \[3, 4, 1\] points.* have \[9, 3, 8\]"):
        _pointops.farthest_point_sampling(xyz, offset, ints([3, 7, 8]))
    with pytest.raises(ValueError, match=r"offset must ascend to the 20 points, but is \[9, 12\]"):
        _pointops.knn_query(1, xyz, offset[:2])
