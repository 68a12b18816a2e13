import colorsys
import math
import pickle

import pytest
import torch
from checks import assert_equal, assert_same
from inputs import device, ints, t
from torch.testing import assert_close

import torch_nagsample as ns
from torch_nagsample import transforms as T


def line(*xs, **attributes):
    return ns.Data(pos=t([[float(x), 0, 0] for x in xs]), **attributes)


def town(count=3000):
    with torch.device("cpu"):
        cloud = ns.example_scene(count)
    return cloud.to(device())


def test_knn(backend):
    cloud = line(0, 0, 1, 9)
    out = T.KNN(3, r_max=1, self_is_neighbor=True)(cloud)
    assert_equal(out.neighbor_index, [[0, 1, 2], [1, 0, 2], [2, 0, 1], [3, -1, -1]])
    assert_equal(out.neighbor_distance, [[0, 0, 1], [0, 0, 1], [0, 1, 1], [0, -1, -1]])
    rows = T.KNN(40, oversample=True)(cloud).neighbor_index.tolist()
    assert [set(row) for row in rows] == [{1, 2}, {0, 2}, {0, 1}, {-1}]
    assert T.KNN(0)(cloud).keys() == ["pos"]


def test_point_features_of_a_wall_and_of_copies(backend):
    wall = torch.cartesian_prod(torch.zeros(1), torch.arange(3.0), torch.arange(3.0))
    out = T.PointFeatures(k_min=1)(T.KNN(8, 9)(ns.Data(pos=wall)))
    side = math.sqrt(2 / 3)
    assert_close(out.planarity, torch.full((9, 1), side / (side + 1e-3)))
    assert_close(out.verticality, torch.full((9, 1), math.sqrt(2)))
    assert_equal(out.normal.abs(), [[1, 0, 0]] * 9)
    assert_equal(out.density[4], [8 / 2**2])
    assert_equal(T.PointFeatures("density")(T.KNN(1)(line(0, 0))).density, [[0], [0]])


def test_colour_spaces(backend):
    rgb = t([[255, 0, 0], [10, 200, 90], [30, 20, 250], [255, 255, 255]], dtype=torch.uint8)
    out = T.PointFeatures(["hsv", "lab"])(ns.Data(rgb=rgb))
    assert_close(out.hsv[1:3], t([colorsys.rgb_to_hsv(*row) for row in (rgb[1:3] / 255).tolist()]))
    assert_close(out.lab[[0, 3]], t([[0.5323, 0.8011, 0.6722], [1, 0, 0]]), atol=2e-4, rtol=0)
    assert out.rgb is rgb


@pytest.mark.parametrize(
    "options", [{"model": "ransac"}, {"model": "ransac", "xy_grid": 2.0}, {"model": "knn", "k": 1}]
)
def test_elevation_over_a_slope(backend, options):
    xy = torch.cartesian_prod(torch.arange(12.0), torch.arange(12.0)).double()
    ground = torch.cat([xy, 0.125 * xy[:, :1]], 1) + 5e6
    cloud = ns.Data(pos=torch.cat([ground, ground[:50] + t([0, 0, 6])]))
    out = T.GroundElevation(2, scale=3, **options)(cloud)
    assert_close(out.elevation[:, 0], t([0.0] * 144 + [2] * 50))


def test_ground_without_a_plane_and_no_ground(backend):
    cloud = ns.Data(pos=t([[0.0, 0, 0], [0, 0, 1], [0, 0, 5]]), verticality=torch.ones(3, 1))
    assert_equal(
        T.GroundElevation(model="ransac", scale=1)(cloud).elevation, [[-0.5], [0.5], [4.5]]
    )
    with pytest.raises(ValueError, match="GroundElevation: none of the 3 points passes"):
        T.GroundElevation(verticality_threshold=0.5, model="ransac")(cloud)


def test_room_position(backend):
    room = ns.Data(pos=t([[2.0, 7, 1], [6, 7, 4]]), elevation=t([[3.0], [1.5]]))
    assert_equal(T.RoomPosition()(room).pos_room, [[0, 0, 0.25], [1, 0, 1]])
    assert_equal(T.RoomPosition(elevation=True)(room).pos_room[:, 2], [1, 0.5])


def test_adjacency_and_isolated_nodes(backend):
    graph = T.AdjacencyGraph(1, w=1)(T.KNN(2, 2)(line(0, 1, 3, 7)))
    assert_equal(graph.edge_index, [[0, 1, 2], [1, 0, 1]])
    assert_close(graph.edge_attr, t([2 / 3, 2 / 3, 1 / 3]))
    linked = T.ConnectIsolated(2)(graph)
    assert_equal(linked.edge_index[:, 3:], [[3, 3], [2, 1]])
    assert_close(linked.edge_attr[3:], 1 - t([16.0, 36]) / 3)
    assert_equal(T.AdjacencyGraph(1, w=1)(T.KNN(1)(line(0, 0))).edge_attr, [0.5, 0.5])
    assert_equal(
        T.ConnectIsolated(5)(line(0, 0, 4, batch=ints([0, 0, 1]))).edge_index, [[0, 1], [1, 0]]
    )


@pytest.mark.parametrize("is_batched", [False, True])
def test_the_weights_of_edges_have_a_gradient_for_the_distances(backend, is_batched):
    batch = ints([0, 0, 0, 1, 1, 1]) if is_batched else None
    cloud, link = T.KNN(3, 2.5)(line(0, 1, 3, 7, 9, 9.5, batch=batch)), T.AdjacencyGraph(2, w=0.3)
    expected = link(cloud).edge_attr
    squares = cloud.neighbor_distance.requires_grad_()
    weights = link(cloud).edge_attr
    (gradient,) = torch.autograd.grad(weights.sum(), squares)
    assert_equal(weights, expected)
    assert_equal(gradient != 0, cloud.neighbor_index >= 0)


def two_levels():
    edges = ints([[0, 1, 2, 3, 3], [1, 2, 3, 4, 2]])
    cloud = line(0, 1, 2, 10, 12, edge_index=edges, edge_attr=t([1.0, 1, 0.25, 1, 0.75]))
    cloud.y, cloud.rgb = t([[1, 0], [1, 0], [0, 1], [0, 2], [0, 1]]), cloud.pos.flip(1) / 12
    return T.SuperpointPartition([5, 500, 9], cutoff=1)(cloud)


def test_the_partition_builds_levels_until_one_node_is_left(backend):
    nag = two_levels()
    nag.validate()
    assert nag.num_points == [5, 2, 1]
    assert_equal(
        [nag[1].pos[:, 0], nag[1].node_size, nag[1].y], [[1, 11], [3, 2], [[2, 1], [0, 3]]]
    )
    assert_equal(
        [nag[1].edge_index, nag[1].edge_attr, nag[2].pos], [[[0], [1]], [0.5], [[5, 0, 0]]]
    )
    step = T.Compose.from_config([{"transform": "CutPursuitPartition"}]).transforms[0]
    assert type(step) is T.SuperpointPartition


def test_the_oracle(backend):
    nag = two_levels()
    assert nag.oracle(1) == pytest.approx((500 / 6, 50 * (2 / 3 + 3 / 4)))
    assert [scores.miou for scores in nag.oracle().values()] == pytest.approx(
        [100, 70.83333, 100 / 3]
    )
    assert nag.oracle(2, num_classes=1) == (100, 100)


def test_segment_features(backend):
    nag = two_levels()
    nag[0].normal = t([[1.0, 0, 0], [-1, 0, 0], [1, 0, 0], [0, 0, 1], [0, 0, 1]])
    out = T.SegmentFeatures(mean_keys=["rgb", "normal"], std_keys="rgb")(nag)
    assert_close(out[1].log_size[:, 0], t([2.0, 1.5]).log() / 10)
    assert_close(out[1].mean_rgb[:, 2], t([1.0, 11]) / 12)
    assert_close(out[1].std_rgb[:, 2], t([1.0, math.sqrt(2)]) / 12)
    assert_close(out[1].mean_normal, t([[1.0, 0, 0], [0, 0, 1]]), atol=1e-3, rtol=0)
    assert_equal(out[1].linearity, [[0], [0]])
    assert_close(out[2].log_length, t([[math.sqrt(24.8)]]).log1p())
    with pytest.raises(ValueError, match="no attribute 'hsv'"):
        T.SegmentFeatures()(nag)


def test_the_horizontal_graph(backend):
    cloud = line(0, 1, 2, 3, 4, 5, 30, 31)
    nag = ns.NAG.from_partitions(cloud, [ints([0, 0, 1, 1, 2, 2, 3, 3]), ints([0] * 4)])
    out = T.RadiusHorizontalGraph(gap=3, se_min=1)(nag)
    assert_equal(out[1].edge_index, [[0, 0, 1, 2], [1, 2, 2, 3]])
    assert_equal(out[1].edge_attr[:, 0], [1, 3, 1, 25])
    out = T.RadiusHorizontalGraph(gap=[3, 1, 7], se_min=1, legacy=True)(nag)
    assert_equal(out[1].edge_index, [[0, 1, 2], [1, 2, 3]])
    assert_equal(out[1].edge_attr, [[1, 0, 0, 0, 0, 0, 1]] * 2 + [[25, 0, 0, 0, 0, 0, 5]])
    assert (out[2].edge_index.shape, out[2].edge_attr.shape) == ((2, 0), (0, 7))


@pytest.mark.parametrize("mode", ["available", "radius", "radius-centroid"])
def test_the_instance_graph(backend, mode):
    objects = ints([7, 7, 7, 3, 3, 3])
    cloud = line(
        *range(6), obj=ns.InstanceData(torch.arange(7), objects, ints([1] * 6), objects % 2)
    )
    cloud.edge_index = torch.stack([torch.arange(1, 6), torch.arange(5)])
    nag = ns.NAG.from_partitions(cloud, [torch.arange(6) // 2])
    out = T.OnTheFlyInstanceGraph(adjacency_mode=mode, radius=2, centroid_level=0)(nag)[1]
    assert_equal([out.obj_edge_index, out.obj_edge_affinity], [[[0, 1], [1, 2]], [0.25, 0.75]])
    assert_equal(out.obj_pos[:, 0], [1, 4, 4])
    centroids, ids = nag[1].obj.estimate_centroid(nag[1].pos, "overlap")
    assert_close((centroids[:, 0], ids), (t([11.5, 3.5]) / 3, ints([3, 7])))
    assert_equal(nag[1].obj.instance_graph(out.obj_edge_index, smooth_affinity=False)[1], [0, 1])


def test_a_town_becomes_superpoints_that_train(backend):
    cloud = town()
    before, steps = pickle.dumps(cloud), []
    nag = ns.NAG.from_cloud(cloud, "aerial", progress=lambda all_: steps.extend(all_) or all_)
    nag.validate()
    assert_same(cloud, pickle.loads(before))
    assert len(nag) == 4 and len(steps) > 9 and nag[0].y.sum() == cloud.num_nodes
    assert nag.get_sub_size(1).min() >= 10 and "edge_index" not in nag[0]
    assert nag.oracle(1).miou > nag.oracle(3).miou
    assert T.OnTheFlyHorizontalEdgeFeatures()(nag)[1].edge_attr.isfinite().all()


def test_superpoints_beat_a_grid_of_as_many_cells():
    nag = ns.NAG.from_cloud(town(40_000), "aerial", pcp_regularization=0.1)
    grids = (ns.NAG.from_grid(nag[0], [size / 2]) for size in range(60, 1, -1))
    grid = next(grid for grid in grids if grid[1].num_nodes >= nag[1].num_nodes)
    assert len(nag) == 2 and nag.oracle(1).miou > grid.oracle(1).miou


CLOUDS = {
    "one point": lambda: torch.ones(1, 3),
    "two points": lambda: t([[0.0, 0, 0], [0, 0, 50]]),
    "all equal": lambda: torch.ones(300, 3),
    "a sheet": lambda: torch.rand(500, 3) * t([9, 9, 0]),
    "a pole": lambda: torch.rand(200, 3) * t([0, 0, 30]),
    "sparse": lambda: torch.rand(60, 3) * 1e4,
    "far": lambda: torch.rand(300, 3).double() * 5 + 5e6,
}


@pytest.mark.parametrize("preset", ["indoor", "aerial"])
@pytest.mark.parametrize("name", CLOUDS)
def test_odd_clouds_work_to_the_end(backend, name, preset):
    nag = ns.NAG.from_cloud(ns.Data(pos=CLOUDS[name]()), preset)
    nag.validate()
    assert all(v.isfinite().all() for level in nag for v in level.to_tensors().values())


def test_a_batch_keeps_its_items_apart():
    nag = ns.NAG.from_cloud(ns.collate([town(1500), town(1500)]), "aerial")
    nag.validate()
    assert [item[0].y.sum() for item in nag.to_nag_list()] == [1500, 1500]


@pytest.mark.parametrize(
    ("cloud", "options", "words"),
    [
        (ns.Data(pos=torch.zeros(0, 3)), {}, "no points"),
        (ns.Data(pos=torch.zeros(4, 2)), {}, r"pos must have the shape \[points, 3\]"),
        (ns.Data(pos=t([[0, 0, 0], [0, math.nan, 0]])), {}, "row 1"),
        (ns.Data(pos=torch.zeros(1, 3), y=t([999])), {}, "label 999"),
        (ns.Data(pos=torch.zeros(1, 3)), {"preset": "street"}, "'indoor', 'aerial', not 'street'"),
        (ns.Data(pos=torch.zeros(1, 3)), {"voxels": 1}, "no setting 'voxels'; try voxel"),
    ],
)
def test_errors_name_the_cause(cloud, options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        ns.NAG.from_cloud(cloud, **options)
