"""The defaults give right results, and Superpoint Transformer's quirks only where asked for."""

import math

import laspy
import numpy as np
import pytest
import torch
from checks import assert_equal, assert_same
from inputs import ints, t
from torch.testing import assert_close

import torch_nagsample as ns
from torch_nagsample import transforms as T

MAP_CORNER = torch.tensor([484_000, 6_632_000, 100], dtype=torch.float64)


def one_edge():
    return ns.Data(pos=torch.eye(3), edge_index=ints([[0], [1]]), edge_attr=torch.ones(1, 7))


def test_scales():
    assert_close(T.RandomAnisotropicScale(0)(one_edge()).edge_attr, torch.ones(1, 7))
    assert T.RandomAnisotropicScale(0.2)(one_edge()).pos.diag().unique().numel() == 3


def test_a_tilt_stays_near_phi():
    """An axis that leans by `phi` tilts z by twice that at most."""
    ups = torch.stack([T.RandomTiltAndRotate(phi=5)(one_edge()).pos[2, 2] for _ in range(200)])
    assert 1 < ups.clamp(max=1).acos().rad2deg().quantile(0.95) < 10


def test_a_reversed_edge_has_its_own_source():
    nag = ns.NAG.from_partitions(ns.Data(pos=torch.eye(3)[:2]), [[0, 1]])
    nag[1].normal, nag[1].edge_index = torch.eye(3)[:2], ints([[0], [1]])
    nag[1].edge_attr = torch.eye(7)[:1]
    assert_equal(T.OnTheFlyHorizontalEdgeFeatures("angle_source")(nag)[1].edge_attr, [[1], [0]])


@pytest.mark.parametrize(
    "step",
    [
        T.SampleSegments(0.5, by_size=True),
        T.SampleRadiusSubgraphs(0.1, k=500, by_size=True),
        T.SampleKHopSubgraphs(0, k=500, by_size=True),
    ],
)
def test_by_size_favours_large_segments(step):
    parents = torch.arange(1000).repeat_interleave(ints([1] * 500 + [200] * 500))
    nag = ns.NAG.from_partitions(ns.Data(pos=parents[:, None] * torch.ones(3)), [parents])
    assert (step(nag).get_sub_size(1) > 1).float().mean() > 0.7


@pytest.mark.parametrize("k_max", [1, 100])
def test_large_segments_that_touch_are_linked(backend, k_max):
    """Two squares of 10 m share a side. Each has a speck that is nearer to its centre."""
    square = torch.cartesian_prod(torch.arange(21.0), torch.arange(21.0), torch.zeros(1)) / 2
    pos = torch.cat([square, square + t([10.5, 0, 0]), t([[5, 5, 0.5], [15.5, 5, 0.5]])])
    nag = ns.NAG.from_partitions(ns.Data(pos=pos), [ints([0] * 441 + [1] * 441 + [2, 3])])
    out = T.RadiusHorizontalGraph(k_max=k_max, gap=1)(nag)[1]
    assert_equal(out.edge_index, [[0, 0, 1], [1, 2, 3]])
    assert out.edge_attr[0, 0] >= 0.5 and out.edge_attr[0, 1:3].abs().max() < 0.5
    assert_equal(T.OnTheFlyInstanceGraph(k_max=k_max)(nag)[1].obj_edge_index, out.edge_index)
    spts = T.RadiusHorizontalGraph(k_max=k_max, gap=1, legacy=True)(nag)[1]
    assert_equal(spts.edge_index, [[0, 1], [2, 3]])


def test_a_preset_links_all_segments_that_touch_and_none_beyond_the_gap():
    cloud, gaps = ns.example_scene(4000), [2, 4, 6]
    nag = ns.NAG.from_cloud(cloud, "aerial", graph_gap=gaps, graph_k_min=0)
    distances = torch.cdist(nag[0].pos.double(), nag[0].pos.double())
    pairs = ns.knn_graph(nag[0].pos, 10)
    for i, gap in enumerate(gaps, 1):
        parents, linked = nag.get_super_index(i), set(map(tuple, nag[i].edge_index.T.tolist()))

        def between(points, parents=parents):
            return {(min(a, b), max(a, b)) for a, b in parents[points].T.tolist() if a != b}

        touching = between(pairs[:, distances[pairs[0], pairs[1]] < gap - 1e-4])
        assert touching and touching <= linked <= between((distances < gap + 1e-4).nonzero().T)
    spts = ns.NAG.from_cloud(cloud, "aerial", graph_gap=gaps, graph_k_min=0, graph_legacy=True)
    assert spts[2].num_edges < nag[2].num_edges


def test_a_mask_names_raw_points_by_their_ids():
    sub = ns.Cluster(ints([0, 3]), ints([2, 0, 1]))
    nag = ns.NAG([ns.Data(pos=torch.zeros(1, 3), sub=sub)])
    assert_equal(T.SampleSubNodes(0, -1, mask=[0])(nag)[0].sub.points, [0])
    assert_equal(T.SampleSubNodes(0, -1, mask=[0], order="position")(nag)[0].sub.points, [2])


def test_a_configuration_means_what_it_means_in_spt():
    entries = [
        {"transform": "RandomTiltAndRotate"},
        {"transform": "RandomTiltAndRotate", "params": {"legacy": False}},
        {"transform": "SampleSegments"},
    ]
    spts, ours, drop = T.Compose.from_config(entries).transforms
    assert spts.legacy and not ours.legacy and not drop.proportional


def on_the_map(data):
    return data.pos.double() + data.pos_offset


def test_cast_keeps_map_coordinates(backend):
    cloud = ns.Data(pos=torch.rand(90, 3).double() * 50 + MAP_CORNER.to(t(0).device))
    cloud.set("sensor", cloud.pos + 1, role="position")
    out = T.Cast()(cloud)
    assert out.pos.dtype == torch.float32 and out.pos_offset[2] == 0
    assert_close(on_the_map(out), cloud.pos, atol=1e-5, rtol=0)
    assert_close(out.sensor, out.pos + 1)
    cloud.pos_offset = t([1.0, 2, 3]).double()
    nag = ns.NAG.from_grid(cloud, [20])
    for level, given in zip(T.Compose([T.NAGCast(), T.NAGRestrictSize()])(nag), nag):
        assert_close(on_the_map(level), on_the_map(given), atol=1e-5, rtol=0)
        assert_equal(level.pos_offset, out.pos_offset + cloud.pos_offset)


def test_cast_gives_each_item_an_origin_only_where_it_needs_one():
    near = ns.Data(pos=torch.rand(9, 3).double() * 90)
    assert_same(T.Cast()(near), ns.Data(pos=near.pos.float()))
    items = [ns.Data(pos=near.pos + shift * MAP_CORNER) for shift in (0, 1, -2)]
    for out, given in zip(T.Cast()(ns.collate(items)).to_data_list(), items):
        assert_equal(out.pos, T.Cast()(given).pos)
        assert_close(on_the_map(out), given.pos, atol=1e-5, rtol=0)


def test_cast_keeps_a_no_data_value_that_float32_cannot_hold(tmp_path):
    lowest = np.finfo(np.float64).min
    header = laspy.LasHeader(point_format=6, version="1.4")
    header.add_extra_dim(laspy.ExtraBytesParams("depth", "f8", no_data=[lowest]))
    las = laspy.LasData(header)
    las.xyz, las.depth = np.zeros((3, 3)), [2, lowest, 4]
    las.write(tmp_path / "in.las")
    cloud = ns.read_cloud(tmp_path / "in.las")
    out = T.Cast()(cloud)
    assert out.depth.dtype == torch.float32 and math.isnan(out.depth[1])
    assert_equal(T.GridSampling3D(1)(out).depth, [3])
    ns.write_cloud(tmp_path / "out.las", out)
    assert_equal(T.GridSampling3D(1)(ns.read_cloud(tmp_path / "out.las")).depth, [3])
    cloud.depth[0] = 1e300
    with pytest.raises(ValueError, match="'depth' holds 1e.300"):
        T.Cast()(cloud)


def test_withheld_points_share_no_voxel_with_valid_ones(backend):
    cloud = ns.Data(pos=t([[0.0] * 3] * 2 + [[0.25] * 3] * 3), y=ints([2, 2, 7, 7, 7]))
    cloud.withheld = cloud.y == 7
    voxels = T.GridSampling3D(1)(ns.collate([cloud, cloud]))
    assert_equal([voxels.pos[:, 0], voxels.y], [[0, 0.25] * 2, [2, 7] * 2])
    assert_equal([voxels.withheld, voxels.ptr], [[False, True] * 2, [0, 2, 4]])
    scripted = torch.jit.script(ns.nn.GridSampling3D(1.0))
    assert_equal(scripted(cloud.to_tensors())["y"], [2, 7])
    cloud.withheld = ints([0, 0, -1, -1, -1])
    assert T.GridSampling3D(1)(cloud).num_nodes == 1


def test_no_cast_loses_a_time(backend, tmp_path):
    times = torch.tensor([3e8 + 0.001, 3e8 + 0.002, 3e8 + 40, math.nan], dtype=torch.float64)
    cloud = ns.Data(pos=torch.zeros(4, 3), gps_time=times, area=times * torch.arange(4))
    out = T.Cast()(cloud)
    assert out.equal(ns.Data(pos=cloud.pos, gps_time=times, area=cloud.area.float()))
    cloud.save(tmp_path / "cloud.h5", fp_dtype=torch.float32)
    assert ns.Data.load(tmp_path / "cloud.h5").equal(out)
    cloud.stamp = times
    with pytest.raises(ValueError, match="would move 'stamp' by up to 8"):
        T.Cast()(cloud)
    cloud.set("stamp", times, role="record")
    assert_equal(T.Cast()(cloud).stamp[:3], times[:3])


def test_an_item_without_an_offset_has_a_zero_offset(tmp_path):
    local = ns.Data(pos=torch.rand(50, 3).double() * 9)
    far = ns.Data(pos=local.pos + t([484_000, 6_632_000, 0]))
    batch = ns.collate([T.Cast()(far), T.Cast()(local)])
    assert_close(
        batch.pos + batch.pos_offset[batch.batch],
        torch.cat([far.pos, local.pos]),
        atol=1e-5,
        rtol=0,
    )
    assert T.GroundElevation()(batch).elevation.isfinite().all()
    assert T.GridSampling3D(1, absolute=True)(batch).num_graphs == 2
    ns.write_cloud(tmp_path / "both.ply", batch)


@pytest.mark.parametrize("given", [torch.float32, torch.float64])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_cast_to_half_precision_subtracts_an_origin(given, dtype):
    pos = (t([[0, 0, 0], [8, 16, 2], [40, 3, 5]]) + t([484_000, 6_632_000, 100])).to(given)
    cloud = T.Cast(dtype)(ns.Data(pos=pos))
    assert cloud.pos.dtype == dtype
    assert_equal(cloud.pos + cloud.pos_offset, pos.double())


@pytest.mark.parametrize(
    ("step", "name", "setting"),
    [
        (T.GridSampling3D(1), "bins", "hist_size"),
        (T.GroundElevation(), "kwargs", "slope"),
        (T.NAGColorDrop(), "transform", "p"),
        (T.RandomAxisFlip(), "prob", "p"),
        (T.Compose([]), "steps", "transforms"),
    ],
)
def test_an_unknown_setting_is_refused_except_on_a_subclass(step, name, setting):
    with pytest.raises(AttributeError, match=f"no setting '{name}'.*'{setting}'"):
        setattr(step, name, 1)
    own = object.__new__(type("Own", (type(step),), {}))
    setattr(own, name, 1)
    assert getattr(own, name) == 1


@pytest.mark.parametrize("step", [T.SampleSubNodes(), T.SegmentFeatures(strict=False)])
def test_an_assigned_quota_is_checked(step):
    with pytest.raises(ValueError, match="n_min must be"):
        step.n_min = -7
    step.n_min = 99
    with pytest.raises(ValueError, match="n_min"):
        step(ns.NAG.from_grid(ns.example_scene(100), [8]))


def turned(cloud):
    cloud.set("w", torch.zeros(cloud.num_nodes), role="direction")
    return T.RandomTiltAndRotate()(cloud)


def unpooled_twice(cloud):
    nag = ns.NAG.from_grid(T.GridSampling3D(1)(T.SaveNodeIndex("sub")(cloud)), [8])
    return ns.collate([nag, nag]).unpool(torch.zeros(2 * nag[1].num_nodes), 1, -1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: d.set("w", np.full(100, "oak")), "'w' must be a tensor or an array of numbers"),
        (lambda d: ns.knn_interpolate(d.pos, d.pos, d.pos, k=0), "k must be at least 1"),
        (lambda d: ns.NAG.from_grid(d, 2), "sizes must be a list"),
        (ns.collate, "a list, not one Data"),
        (lambda d: ns.collate(ns.NAG([d])), "a list, not one NAG"),
        (lambda d: ns.nn.TrainingChain()(ns.NAG([d])), "not Data; Data.to_tensors"),
        (lambda d: ns.nn.GridSampling3D(1)(d), "not Data; Data.to_tensors"),
        (lambda d: ns.NAG.from_cloud(d, knn=9, voxel=-1), "^voxel=-1: "),
        (lambda d: ns.NAG.from_cloud(d, graph_legacy="no"), "^graph_legacy='no': "),
        (turned, r"direction w must have the shape \[n, 3\]"),
        (lambda d: ns.voxelize(d.pos, None), "size must be .* a number"),
        (unpooled_twice, "call get_super_index with order='position'"),
    ],
)
def test_an_error_names_its_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(ns.example_scene(100))
