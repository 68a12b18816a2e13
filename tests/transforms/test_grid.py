import inputs
import pytest
import torch
from checks import assert_equal, assert_fits, assert_same, uniform
from inputs import ints, t

import torch_nagsample as ns
from torch_nagsample.transforms import GridSampling3D, QuantizePointCoordinates


def one_voxel(transform=None, **attributes):
    count = len(next(iter(attributes.values())))
    return (transform or GridSampling3D(1))(ns.Data(pos=torch.zeros(count, 3), **attributes))


@pytest.mark.parametrize(
    ("key", "values", "expected"),
    [
        ("flag", [True, True, True, False], True),
        ("normal", [[0, 0, 1.0], [0, 0, -1]], [0, 0, -1]),
        ("normal", [[0, 0, 1.0], [0, 0, 0.5]], [0, 0, 1]),
        ("y", [-1, 2, 2], 2),
        ("y", [[1], [2], [2]], [2]),
        ("y", [[3, 0], [0, 2], [0, 2]], [3, 4]),
        ("super_index", [0, 2**50, 2**50], 2**50),
        ("node_id", [4, 9, 5], 5),
        ("hedge", [1.0, 2.0], 1.5),
    ],
)
def test_what_an_attribute_becomes(backend, key, values, expected):
    assert_equal(one_voxel(**{key: t(values)})[key], [expected])


def test_globals_pass_through(backend):
    given = {"pos_offset": t([10.0, 20, 30]), "scale": t(2.0), "name": "room"}
    result = one_voxel(x=torch.ones(3), **given)
    assert all(result[key] is value for key, value in given.items())
    assert_equal(result.grid_size, [1])


def test_a_size_for_each_axis(backend):
    pos = t([[0.0, 0, 0], [0, 1.5, 3], [1.5, 0, 0]])
    result = GridSampling3D([1, 2, 4], rounding="floor")(ns.Data(pos=pos))
    assert_equal([result.pos, result.grid_size], [[[0, 0.75, 1.5], [1.5, 0, 0]], [1, 2, 4]])


def test_gradients_reach_the_points(backend):
    pos, x = t([[0.0, 0, 0], [0.25, 0, 0], [3, 0, 0]]), t([1.0, 2, 3])
    data = ns.Data(pos=pos.requires_grad_(), x=x.requires_grad_())
    result = GridSampling3D(1, reduce={"x": "sum"})(data)
    (result.pos.sum() + result.x.sum()).backward()
    assert_equal([pos.grad[:, 0], x.grad], [[0.5, 0.5, 1], [1, 1, 1]])
    assert not result.grid_size.requires_grad


def test_key_order_makes_no_difference(backend):
    y, obj, transform = (
        ints([1, 1, 0]),
        ints([7, 7, 3]),
        GridSampling3D(1, hist_key="y", hist_size=2),
    )
    result = one_voxel(transform, y=y, obj=obj)
    assert_same(result, one_voxel(transform, obj=obj, y=y))
    assert_equal([result.y, *result.obj._tensors()], [[[1, 2]], [0, 2], [3, 7], [1, 2], [0, 1]])


def test_voxels_of_voxels_still_name_the_raw_points(backend, rng):
    data = ns.Data(
        pos=t(rng.random((300, 3))),
        sub=torch.arange(300),
        obj=t(rng.integers(4, size=300)),
        y=t(rng.integers(3, size=300)),
    )
    fine, coarse = (
        GridSampling3D(size, hist_key="y", hist_size=3, rounding="floor") for size in (0.25, 0.5)
    )
    twice, once = coarse(fine(data)), coarse(data)
    assert_equal(
        [twice.sub.to_super_index(), twice.y, twice.obj.count],
        [once.sub.to_super_index(), once.y, once.obj.count],
    )


def test_mode_last_draws_one_member_for_all_attributes(backend):
    ids = torch.arange(16_000)
    data = ns.Data(pos=(ids // 4)[:, None].float(), a=ids, y=ids, sub=ids, top=ids)
    result = GridSampling3D(1, mode="last", hist_key="y", hist_size=2, reduce={"top": "max"})(data)
    assert isinstance(result, ns.Data) and torch.equal(result.a, result.y)
    assert torch.equal(result.sub.points, ids) and torch.equal(result.top, ids[3::4])
    assert_fits((result.a % 4).tolist(), uniform(range(4)))


def test_coords(backend):
    data = ns.Data(pos=t([[-2.0, 5], [1, 7]]))
    assert GridSampling3D(1, True)(data).coords.dtype == torch.int32
    assert_equal(GridSampling3D([1, 2], True)(data).coords, [[-2, 2], [1, 4]])
    assert_equal(
        GridSampling3D(1, True, allow_negative_coords=False)(data).coords, [[0, 0], [3, 2]]
    )
    with pytest.raises(ValueError, match="int32"):
        GridSampling3D(1e-9, True)(ns.Data(pos=data.pos.double()))


def test_no_points(backend):
    data = ns.Data(
        pos=torch.zeros(0, 3), y=ints([]), obj=ints([]), sub=ints([]), normal=torch.zeros(0, 3)
    )
    result = GridSampling3D(1, True, hist_key="y", hist_size=4, allow_negative_coords=False)(data)
    result.validate()
    assert (result.y.shape, result.coords.shape) == ((0, 4), (0, 3))


def test_a_batch_is_sampled_item_by_item(backend, rng):
    items = [inputs.nag(rng, (n,), with_instances=True)[0] for n in (50, 1, 80)]
    transform = GridSampling3D(4, hist_key="y", hist_size=4, chunk_size=7)
    assert_same(transform(ns.collate(items)).to_data_list(), transform(items))


def test_inplace(backend):
    data = ns.Data(pos=torch.zeros(2, 3))
    assert GridSampling3D(1, inplace=True)(data) is data and data.num_nodes == 1


@pytest.mark.parametrize(
    ("attributes", "kind", "words"),
    [
        ({"edge_index": [[0], [1]]}, ValueError, "edges"),
        ({"is_val": [0.5, 1.0]}, TypeError, "'is_val' holds floats"),
        ({"label": [0, 3]}, ValueError, r"labels\[1\] is 3"),
        ({"label": [[0, 3], [1, 1]]}, ValueError, "'label' has 2 bins"),
    ],
)
def test_bad_input(backend, attributes, kind, words):
    with pytest.raises(kind, match=words):
        one_voxel(
            GridSampling3D(1, hist_key="label", hist_size=3),
            **{k: t(v) for k, v in attributes.items()},
        )


def test_quantize_point_coordinates(backend):
    scene = ns.NAG.from_partitions(ns.Data(pos=t([[3.0], [-1], [3.1], [0]])), [[0, 1, 2, 2]])
    result = QuantizePointCoordinates(1)(scene)
    result.validate()
    assert_equal([result.num_points, result[0].coords], [[3, 2], [[0], [4], [1]]])
    assert_same(QuantizePointCoordinates(0)(scene), scene)


def test_neighbors_are_dropped(backend):
    assert "neighbor_index" not in one_voxel(neighbor_index=ints([[1], [0]]))
