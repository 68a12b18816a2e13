import inputs
import numpy as np
import pytest
import torch
from checks import assert_equal, assert_same
from inputs import any_nag, ints, t

import torch_nagsample as ns


@pytest.fixture
def scene(backend):
    return inputs.nag(np.random.default_rng(0), with_instances=True)


def test_levels_are_absolute(scene):
    upper = scene[1:]
    assert upper[1] is scene[1] and upper[-1] is scene[3] and upper[:3].num_points == [50, 12]
    assert (upper.start_i_level, upper.end_i_level, upper.num_levels, [*upper.level_range]) == (
        1,
        3,
        3,
        [1, 2, 3],
    )
    assert upper.level_ratios == {"|P_1| / |P_2|": 50 / 12, "|P_2| / |P_3|": 3}
    for missing in (0, 4, -4):
        with pytest.raises(IndexError, match="levels 1 to 3"):
            upper[missing]


def test_selection_is_consistent_and_moves_the_right_rows(backend, rng):
    scene = any_nag(rng, start=int(rng.integers(2)))
    before = scene.clone()
    for i in scene.level_range:
        idx = t(rng.permutation(scene[i].num_nodes)[: rng.integers(scene[i].num_nodes + 1)])
        result = scene.select(i, idx)
        result.validate()
        assert_equal(result[i].uid, scene[i].uid[idx])
        for j in scene.level_range:
            old = result[j].uid % 1000
            assert j == i or (old.diff() > 0).all()
            assert (
                torch.equal(result[j].y, scene[j].y[old])
                and result[j].pos_offset is scene[j].pos_offset
            )
            if j < scene.end_i_level:
                assert_equal(
                    result[j + 1].uid[result[j].super_index] % 1000, scene[j].super_index[old]
                )
            if j > i and "obj" in scene[j]:
                assert result[j].obj.equal(result[j - 1].obj.merge(result[j - 1].super_index))
    assert_same(scene, before)


def test_an_empty_selection(scene):
    empty = scene.select(1, [])
    empty.validate()
    assert empty.num_points == [0] * 4 and empty[1].edge_index.shape == (2, 0)
    assert empty.select(2, []).equal(empty)


def test_links_outlive_a_permutation_and_a_thinning(scene):
    for result in (scene.select(3, [2, 0, 3, 1]), scene.select(0, scene.get_sampling(n_max=2))):
        assert result.num_points[1:] == [50, 12, 4]
        assert all(
            result[i].super_index is not None and result[i + 1].sub is not None for i in range(3)
        )
        result.validate()


def test_links_out_of_the_nag_keep_their_values(backend):
    voxels = ns.Data(
        sub=ns.Cluster(torch.arange(0, 9, 2), torch.arange(8)), super_index=ints([0, 0, 5, 9])
    )
    for result in (voxels.select([2, 3]), ns.NAG([voxels]).select(0, [2, 3])[0]):
        assert_equal([result.sub.points, result.super_index], [[4, 5, 6, 7], [5, 9]])


def test_neighbors_are_dropped_and_gradients_kept(scene):
    scene[0].neighbor_index, scene[0].neighbor_distance = torch.zeros(2, 400, 5)
    scene[0].pos.requires_grad_()
    result = scene.select(1, 0)[0]
    assert "neighbor_index" not in result and "neighbor_distance" not in result
    result.pos.sum().backward()
    assert_equal(scene[0].pos.grad[:, 0], (scene[0].super_index == 0).float())


@pytest.mark.parametrize("missing", ["sub", "super_index"])
def test_links_in_one_direction_are_enough(scene, missing):
    expected = scene.select(2, [5, 1])
    for i in range(3):
        del scene[i + (missing == "sub")][missing]
    result = scene.select(2, [5, 1])
    result.validate()
    assert_equal([level.uid for level in result], [level.uid for level in expected])


def test_below_the_lowest_level(scene):
    upper = scene[1:]
    assert_equal(
        upper.get_super_index(3, order="position"), scene.get_super_index(3)[scene[1].sub.points]
    )
    assert_equal(upper.get_sub_size(2), scene.get_super_index(2).bincount())
    assert_equal(scene.get_sub_size(0, -1), [2] * 400)
    assert_equal(scene.get_super_index(2, 2), list(range(12)))
    with pytest.raises(IndexError, match="low is -1"):
        upper.get_sub_size(2, -1)


def test_get_sampling_has_a_pointer_for_every_segment(backend):
    scene = inputs.nag(np.random.default_rng(0), childless=True)
    idx, pointers = scene.get_sampling(n_max=3, n_min=3, return_pointers=True)
    assert_equal(pointers.diff(), scene.get_sub_size(1).clamp(max=3))
    assert_equal(scene[0].super_index[idx], torch.repeat_interleave(pointers.diff()))


@pytest.mark.parametrize(
    ("spoil", "kind", "words"),
    [
        (
            lambda s: s[0].super_index.fill_(3),
            ValueError,
            "levels 0 and 1: super_index and sub disagree",
        ),
        (lambda s: s[1].super_index.fill_(12), IndexError, "levels 1 and 2: super_index holds 12"),
        (lambda s: s[2].sub.points.fill_(0), ValueError, "levels 1 and 2: .*permutation"),
        (lambda s: s[2].edge_index.fill_(-1), IndexError, "level 2: edge_index holds -1"),
        (
            lambda s: s[1].set("edge_attr", torch.ones(2)),
            ValueError,
            "level 1: .*'edge_attr' has 2 rows",
        ),
        (lambda s: s[3].obj.pointers.mul_(2), ValueError, "level 3: 'obj'"),
    ],
)
def test_validate_finds(scene, spoil, kind, words):
    spoil(scene)
    with pytest.raises(kind, match=words):
        scene.validate()


def test_from_partitions(backend):
    points = ns.Data(
        pos=t([[0.0], [1], [5], [9]]),
        rgb=t([[200], [200], [1], [2]]).byte(),
        y=ints([1, 2, 2, -1]),
        obj=ns.InstanceData(torch.arange(5), ints([4, 4, 4, 6]), ints([1] * 4), ints([0] * 4)),
        edge_index=ints([[0, 1, 0, 3], [1, 2, 2, 2]]),
    )
    scene = ns.NAG.from_partitions(points, [np.array([70, 70, -3, 5]), [1, 0, 1]])
    scene.validate()
    assert "super_index" not in points
    assert_equal(
        [scene[1].pos, scene[2].pos, scene[1].rgb],
        [[[5], [9], [0.5]], [[9], [2]], [[1], [2], [200]]],
    )
    assert_equal([scene[2].y, scene[2].obj.count], [[[0, 0, 0], [0, 1, 2]], [1, 3]])
    assert_equal([scene[1].edge_index, scene[2].edge_index], [[[1, 2], [0, 0]], [[0], [1]]])
    with pytest.raises(ValueError, match=r"partitions\[1\] has 4 labels for 3 nodes"):
        ns.NAG.from_partitions(points, [[0, 0, 1, 2], [0, 0, 0, 0]])


def test_from_grid_links_touching_cells(backend, rng):
    items = [
        ns.Data(pos=t(rng.normal(size=(150, 3)) * [3, 3, 1]), pos_offset=t(rng.random(3)))
        for _ in range(2)
    ]
    items[0].pos[0] = 1e12
    scene = ns.NAG.from_grid(ns.collate(items), [1, 2, 5])
    scene.validate()
    assert_same(scene.to_nag_list()[1], ns.NAG.from_grid(items[1], [1, 2, 5]))
    for i in (1, 2):
        cells = (scene[i].pos / i).floor()
        touches = ((cells[:, None] - cells).abs().amax(2) == 1) & (
            scene[i].batch[:, None] == scene[i].batch
        )
        assert_equal(scene[i].edge_index, touches.triu().nonzero().T)


def test_from_grid_of_nothing_and_of_bad_sizes(backend):
    assert ns.NAG.from_grid(ns.Data(pos=torch.zeros(0, 3)), [1, 2]).num_points == [0, 0, 0]
    with pytest.raises(ValueError, match="positive and growing"):
        ns.NAG.from_grid(ns.Data(pos=torch.zeros(1, 3)), [2, 1])
