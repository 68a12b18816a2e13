import itertools

import inputs
import numpy as np
import pytest
import torch
from checks import assert_equal, assert_fits, assert_same, uniform
from inputs import any_nag, ints, t

import torch_nagsample as ns
from torch_nagsample import transforms as T
from torch_nagsample.transforms._seeds import _spread, node_weights


@pytest.fixture
def scene(backend):
    return inputs.nag(np.random.default_rng(0), with_instances=True)


def segments(*xs, **attributes):
    """A NAG with one point in each segment, at these x."""
    points = ns.Data(pos=t(xs, dtype=torch.float32)[:, None] * t([1.0, 0, 0]), **attributes)
    return ns.NAG.from_partitions(points, [torch.arange(len(xs))])


@pytest.mark.unchecked
def test_shuffle_is_uniform(backend):
    batch = T.Shuffle()(ns.collate([ns.Data(x=torch.arange(3))] * 5000))
    assert_fits(map(tuple, batch.x.view(-1, 3).tolist()), uniform(itertools.permutations(range(3))))


@pytest.mark.parametrize(("high", "low", "n_min"), [(1, 0, 2), (1, 0, 0), (2, 0, 1), (2, 1, 1)])
def test_sample_sub_nodes_is_select_of_get_sampling(backend, rng, high, low, n_min):
    scene = any_nag(rng, sizes=(400, 50, 12, 4))
    for given in (scene, ns.collate([scene, scene])):
        torch.manual_seed(1)
        expected = given.select(low, given.get_sampling(high, low, 4, n_min))
        torch.manual_seed(1)
        assert_same(T.SampleSubNodes(high, low, 4, n_min)(given), expected)


def test_sample_sub_nodes_with_a_mask_or_one_level(scene):
    assert sorted(T.SampleSubNodes(mask=[0, 1])(scene)[0].uid.tolist()) == [0, 1]
    assert_same(T.SampleSubNodes(1, 1)(scene), scene)


def test_sample_sub_nodes_below_the_nag(scene):
    result = T.SampleSubNodes(0, -1, 1, 1)(scene)
    assert result.num_points == scene.num_points
    assert_equal(scene[0].sub.to_super_index()[result[0].sub.points], list(range(400)))
    result = T.SampleSubNodes(1, -1, 2, 2)(scene)
    result.validate()
    assert_equal(result.get_sub_size(1, -1), [2] * 50)
    assert_equal(
        scene[0].sub.to_super_index()[result[0].sub.points],
        result[0].uid.repeat_interleave(result[0].sub.sizes),
    )


def test_sample_segments_counts(scene):
    assert T.SampleSegments([0.5, 0, 0])(scene).num_points[1] == 25
    assert T.SampleSegments([0, 0, 0.74], by_size=True, by_class=True)(scene).num_points[3] == 2
    with pytest.raises(ValueError, match=r"ratio has 2 entries.*\[1, 2, 3\]"):
        T.SampleSegments([0.1, 0.1])(scene)


def test_weights(scene):
    def term(values):
        return values / values.sum()

    def weights(nag, i, *flags):
        return node_weights(nag._selection(), i - nag.start_i_level, *flags)

    by_size = term(scene.get_sub_size(2).double() ** 0.333)
    by_class = term(((scene[2].y > 0) / (scene[2].y.sum(0).double().sqrt() + 1)).amax(1))
    torch.testing.assert_close(weights(scene, 2, True, True, False), 1 + by_size + by_class)
    torch.testing.assert_close(weights(scene[1:], 2, True, True, True), by_size * by_class)
    scene[1].node_size = torch.full((50,), 7)
    torch.testing.assert_close(
        weights(scene, 2, True, False, True), term((7.0 * scene[2].sub.sizes.double()) ** 0.333)
    )
    scene[2].y = torch.zeros_like(scene[2].y)
    assert_equal(weights(scene, 2, False, True, True), [1] * 12)


@pytest.mark.parametrize(("k", "expected"), [(3, 3), (4, 4), (5, 4)])
def test_seeds_are_distinct(backend, k, expected):
    scene = segments(0, 10, 20, 30)
    for transform in (
        T.SampleRadiusSubgraphs(k=k, by_size=True),
        T.SampleKHopSubgraphs(k=k, i_level=-1),
    ):
        assert transform(scene).num_points == [expected] * 2


def test_seeds_are_spread_over_a_batch(backend):
    batch = ns.collate([segments(0), segments(0, 10, 20, 30)])
    assert_equal(T.SampleRadiusSubgraphs(k=4)(batch)[1].ptr, [0, 1, 4])


def test_the_remainder_goes_to_any_item():
    assert_fits((_spread(1, [1, 3, 1]).index(1) for _ in range(30_000)), uniform(range(3)))
    batch = ns.collate([segments(0), segments(0, 9, 18), segments(0)])
    assert {T.SampleRadiusSubgraphs()(batch)[1].batch.item() for _ in range(40)} == {0, 1, 2}


def test_a_ball_stays_in_its_item(backend):
    batch = ns.collate([segments(0, 1), segments(0, 1)])
    assert T.SampleRadiusSubgraphs(use_batch=False)(batch).num_points == [2, 2]


@pytest.mark.parametrize("by", ["radius", "hops"])
def test_disjoint_subgraphs_are_the_selections_side_by_side(backend, rng, by):
    items = [inputs.nag(rng, (60, n, 2), with_instances=True) for n in (5, 4)]
    expected = []
    for item in items:
        for seed in range(item[1].num_nodes):
            balls = ns.radius_nodes(item[1].pos, seed, 6.0)
            walks = ns.k_hop_subgraph(seed, 1, item[1].edge_index, flow="both")
            expected.append(item.select(1, (balls if by == "radius" else walks)[0]))
    transform = (T.SampleRadiusSubgraphs if by == "radius" else T.SampleKHopSubgraphs)(
        6 if by == "radius" else 1, k=9, disjoint=True
    )
    result = transform(ns.collate(items))
    assert_same(result, ns.collate(expected))
    assert_same(result.to_nag_list(), expected)
    assert_same(transform(items[0]), ns.collate(expected[:5]))


def test_subgraph_samplers_that_do_nothing(scene):
    for transform in (
        T.SampleRadiusSubgraphs(r=0),
        T.SampleRadiusSubgraphs(i_level=None),
        T.SampleKHopSubgraphs(None),
        T.SampleKHopSubgraphs(k=0),
    ):
        assert_same(transform(scene), scene)
    with pytest.raises(IndexError, match="i_level is 4"):
        T.SampleKHopSubgraphs(i_level=4)(scene)
    empty = T.SampleRadiusSubgraphs(disjoint=True)(scene.select(1, []))
    empty.validate()
    assert empty.to_nag_list() == []


class Evens(T.BaseSampleSubgraphs):
    def neighborhood(self, data, seed):
        return data.uid % 2 == 0


def test_a_users_own_subgraph_sampler(scene):
    result = Evens(i_level=3, k=4, disjoint=True)(scene)
    assert_equal(result[3].uid % 10, [0, 2, 0, 1, 2, 0, 2, 0, 2, 3])


def test_sample_edges(scene):
    scene[1].edge_id = torch.arange(150)
    result = T.SampleEdges(n_min=[2, -1, 1], n_max=[2, 9, 1])(scene)
    sources = result[1].edge_index[0]
    assert_equal(sources, torch.repeat_interleave(scene[1].edge_index[0].bincount().clamp(max=2)))
    assert torch.equal(result[1].edge_index, scene[1].edge_index[:, result[1].edge_id])
    assert torch.equal(result[1].edge_attr, scene[1].edge_attr[result[1].edge_id])
    assert_same(result[2], scene[2])


def test_restrict_size(scene):
    result = T.RestrictSize(30, 5)(scene[1])
    assert isinstance(result, ns.Data) and (result.num_nodes, result.num_edges) == (30, 5)
    assert (result.uid.diff() > 0).all()
    result = T.NAGRestrictSize("1-", [100, 7])(scene)
    result.validate()
    assert result.num_points[0] <= 100 and result.num_points[1] == 7
    assert_same(T.NAGRestrictSize("all", -1, 0)(scene), scene)


@pytest.mark.unchecked
def test_more_than_2_to_the_24_edges(backend):
    data = ns.Data(num_nodes=1, edge_index=torch.zeros(2, 2**24 + 1, dtype=torch.long))
    assert T.RestrictSize(num_edges=5)(data).num_edges == 5


def test_bookkeeping(scene):
    result = T.NodeSize(1)(T.NAGSaveNodeIndex()(scene))
    assert all(level.node_id.tolist() == list(range(level.num_nodes)) for level in result)
    assert "node_size" not in result[1]
    assert_equal([result[i].node_size for i in (2, 3)], [scene.get_sub_size(i, 1) for i in (2, 3)])
    assert_equal(T.SaveNodeIndex("sub")(ns.Data(pos=torch.zeros(2, 3))).sub, [0, 1])


def test_select_by_key(scene):
    scene[2].keep = scene[2].uid % 4 == 0
    result = T.NAGSelectByKey("keep", 2)(scene)
    assert_equal(result[2].uid, [2000, 2004, 2008])
    assert "keep" not in result[2] and "keep" in scene[2]
    assert (
        T.NAGSelectByKey("keep", 2, negation=True, delete_after=False)(scene)[2].keep.tolist()
        == [False] * 9
    )
    for key in ("uid", "missing"):
        assert_same(T.NAGSelectByKey(key, strict=False)(scene), scene)
        with pytest.raises(ValueError, match=f"'{key}' must be a mask"):
            T.NAGSelectByKey(key)(scene)


def cloud(points):
    return ns.Data(
        pos=t([[x, y, 0] for x, y in points], dtype=torch.float32).view(-1, 3),
        uid=torch.arange(len(points)),
    )


def test_xy_tiles_hold_every_point_once(backend):
    lattice = cloud(list(itertools.product(range(3), repeat=2)))
    tiles = T.SampleXYTiling().split(lattice)
    assert_equal([tile.uid for tile in tiles], [[0], [1, 2], [3, 6], [4, 5, 7, 8]])
    assert_same(tiles, [T.SampleXYTiling(x, y)(lattice) for x in (0, 1) for y in (0, 1)])
    line = cloud([(x, 5) for x in range(4)])
    assert_equal(
        [tile.uid for tile in T.SampleXYTiling(tiling=(2, 3)).split(line)],
        [[0, 1], [], [], [2, 3], [], []],
    )
    assert T.SampleXYTiling()(cloud([])).num_nodes == 0


@pytest.mark.parametrize("xs", [[0, 1, 2, 3], [0, 0, 0, 1], [2, 2, 2, 2]])
def test_recursive_tiling_halves(backend, xs):
    tiles = T.SampleRecursiveMainXYAxisTiling(steps=1).split(cloud([(x, 0) for x in xs]))
    assert_equal([tile.uid for tile in tiles], [[0, 1], [2, 3]])


@pytest.mark.parametrize("direction", [(1, 0.2), (0.2, -1), (0.2, 1), (1, -1)])
def test_recursive_tiling_cuts_across_the_main_axis(backend, direction):
    data = cloud([(direction[0] * s, direction[1] * s) for s in range(9)])
    tiles = T.SampleRecursiveMainXYAxisTiling(steps=2).split(data)
    assert_equal([tile.uid for tile in tiles], [[0, 1], [2, 3], [4, 5], [6, 7, 8]])
    assert_same(tiles, [T.SampleRecursiveMainXYAxisTiling(x, 2)(data) for x in range(4)])


def test_each_item_of_a_batch_is_tiled_on_its_own(backend):
    batch = ns.collate([cloud([(0, 0), (1, 1)]), cloud([(50, 50), (51, 51)])])
    assert_equal(T.SampleXYTiling(1, 1)(batch).ptr, ints([0, 1, 2]))


class Low(T.Sampler):
    i_level = 1

    def choose(self, data):
        return data.pos[:, 2] < 6


def test_a_sampler_of_ones_own(backend, rng):
    nag = inputs.any_nag(rng)
    expected = nag.select(1, nag[1].pos[:, 2] < 6)
    assert_same(Low()(nag), expected)
    assert_same(T.Compose([Low(), T.NodeSize()])(nag), T.NodeSize()(expected))


def test_disjoint_hops_are_those_of_each_seed(backend, rng):
    edges = t(rng.integers(80, size=(2, 70)))
    graph = ns.Data(uid=torch.arange(80), edge_index=edges)
    items = T.SampleKHopSubgraphs(2, 0, k=80, disjoint=True)(graph).to_data_list()
    expected = [ns.k_hop_subgraph(t([i]), 2, edges, False, 80, "both")[0] for i in range(80)]
    assert sorted(item.uid.tolist() for item in items) == sorted(e.tolist() for e in expected)
