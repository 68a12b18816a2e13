import inputs
import numpy as np
import pytest
import torch
from checks import assert_equal, assert_fits, assert_same
from inputs import ints, t

import torch_nagsample as ns
from torch_nagsample import transforms as T


@pytest.fixture
def scene(backend):
    return inputs.nag(np.random.default_rng(0), with_instances=True)


@pytest.mark.parametrize(
    ("level", "expected"),
    [
        ("all", [1, 2, 3]),
        (2, [2]),
        (-1, [3]),
        ("2+", [2, 3]),
        ("2-", [1, 2]),
        ("0+", [1, 2, 3]),
        ("7+", []),
        ("0-", []),
    ],
)
def test_the_level_argument(scene, level, expected):
    result = T.NAGRemoveKeys(level, "uid")(scene[1:])
    assert [i for i in result.level_range if "uid" not in result[i]] == expected


@pytest.mark.parametrize("level", [0, 4, -4])
def test_a_level_that_the_nag_lacks(scene, level):
    with pytest.raises(IndexError, match=f"level is {level}.*1 to 3"):
        T.NAGRemoveKeys(level, "uid")(scene[1:])


def test_wrapping(scene):
    wrapped = T.DataToNAG(2)(scene[2])
    assert wrapped.start_i_level == 2
    assert_same(T.NAGToData()(wrapped), scene[2])
    with pytest.raises(ValueError, match="has 4"):
        T.NAGToData()(scene)


def test_cast(scene):
    scene[1].flag = scene[1].uid > 0
    level = T.NAGCast("half", "torch.int32", pos_dtype=torch.float64)(scene)[1]
    tensors = level.pos, level.edge_attr, level.rgb, level.y, level.sub.points, level.obj.count
    assert [x.dtype for x in tensors] == [torch.float64, torch.half, torch.half, *[torch.int32] * 3]
    assert level.flag is scene[1].flag and level.pos_offset is scene[1].pos_offset
    assert level.sub.pointers.dtype == torch.long
    level = T.Cast(optimal_int_dtype=True)(scene[1])
    assert (level.y.dtype, level.uid.dtype) == (torch.uint8, torch.int16)
    with pytest.raises(
        ValueError, match="level 0: 'uid' holds 399, which does not fit torch.uint8"
    ):
        T.NAGCast(int_dtype=torch.uint8)(scene)


@pytest.mark.parametrize(
    ("values", "dtype", "as_bytes"),
    [
        ([1, 1, 0], torch.uint8, [1, 1, 0]),
        ([255, 51, 0], torch.long, [255, 51, 0]),
        ([65535, 257, 0], torch.uint16, [255, 1, 0]),
        ([1, 0.2, 0], torch.float32, [255, 51, 0]),
        ([255, 51, 1], torch.float32, [255, 51, 1]),
    ],
)
def test_cast_of_colours(backend, values, dtype, as_bytes):
    data = ns.Data(rgb=t([values], dtype=dtype), mean_rgb=t([values], dtype=dtype))
    torch.testing.assert_close(T.Cast()(data).rgb, t([as_bytes]) / 255)
    torch.testing.assert_close(
        T.Cast(rgb_to_float=False)(data).mean_rgb, t([as_bytes]).byte(), rtol=0, atol=0
    )


def test_remove_keys(scene):
    assert T.RemoveKeys(["pos", "missing"])(ns.Data(pos=torch.zeros(2, 3))).num_nodes == 2
    result = T.NAGRemoveKeys("1-", [["y"], []])(scene)
    assert "y" not in result[0] and "y" in result[1]
    with pytest.raises(ValueError, match="level 0: .*'edge_attr'"):
        T.NAGRemoveKeys(keys="edge_attr", strict=True)(scene)


def test_add_keys_to(backend):
    data = ns.Data(
        x=t([[1.0], [2]]), a=t([3, 4]).to(torch.uint16), b=t([[True], [False]]), other=torch.ones(3)
    )
    result = T.AddKeysTo(["b", "a", "missing"], strict=False)(data)
    assert_equal([result.x, result.keys()], [[[1, 1, 3], [2, 0, 4]], ["x", "other"]])
    result = T.NAGAddKeysTo(keys="b", to="joined", delete_after=False)(data)
    assert result.kind("joined") == "node" and "b" in result
    for keys, words in (("missing", "'missing'"), ("other", "'other' has 3 rows")):
        with pytest.raises(ValueError, match=words):
            T.AddKeysTo(keys)(data)


def test_select_columns(scene):
    assert_equal(T.NAGSelectColumns(1, "y", [3, 0])(scene)[1].y, scene[1].y[:, [3, 0]])
    assert T.SelectColumns("y", 2)(scene[0]).y.shape == (400, 1)
    assert_same(T.SelectColumns("y")(scene[0]), T.SelectColumns("missing", 0)(scene[0]))
    with pytest.raises(IndexError, match="idx holds 4, but 'y' has 4 columns"):
        T.SelectColumns("y", [4])(scene[0])


@pytest.mark.parametrize("by_rows", [False, True])
def test_dropout(backend, by_rows):
    x = torch.rand((20_000, 3) if by_rows else (3, 20_000)) + 1
    kind, dim = (T.NAGDropoutRows, 1) if by_rows else (T.NAGDropoutColumns, 0)
    result = kind(p=0.3, key=["x", "missing"])(ns.Data(x=x)).x
    dropped = (result == 0).all(dim)
    assert (dropped | (result == x).all(dim)).all() and (x > 0).all()
    assert_fits(dropped.tolist(), {True: 0.3, False: 0.7})
    data = ns.Data(x=x.clone())
    kind(p=1, key="x", inplace=True, to_mean=True)(data)
    torch.testing.assert_close(data.x, x.mean(0).expand_as(x))


def test_jitter(scene):
    result = T.NAGJitterKey(["pos", "missing"], [1, 0, 0.01, 1], [0.5, 1, 0, 0])(scene)
    noise = [after.pos - before.pos for after, before in zip(result, scene)]
    assert 0.45 < noise[0].abs().max() <= 0.5 + 1e-6 and (noise[0].abs() > 0.499).sum() < 9
    assert not noise[1].any() and 0.005 < noise[2].std() < 0.02
    for key, kind in (("missing", ValueError), ("uid", TypeError)):
        with pytest.raises(kind, match=f"level 0: .*'{key}'"):
            T.NAGJitterKey(key, strict=True)(scene)


def test_a_pyg_data_comes_back_as_one(backend):
    from torch_geometric.data import Batch, Data

    graph = Data(pos=t([[0.0, 0, 0], [0.1, 0, 0], [5, 5, 0]]), y=ints([1, 1, 2]))
    for transform in (
        T.GridSampling3D(1),
        T.Compose([T.Shuffle(), T.RestrictSize(2)]),
        T.SampleXYTiling(),
    ):
        result = transform(graph)
        assert (
            type(result) is Data and result.num_nodes == len(result.y) == 2 and graph.num_nodes == 3
        )
    assert_equal(T.GridSampling3D(1)(Batch.from_data_list([graph, graph])).ptr, [0, 2, 4])


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: T.GridSampling3D(0), "size .* 0"),
        (lambda: T.GridSampling3D("0.1"), "size .* '0.1'"),
        (lambda: T.GridSampling3D(1, mode="max"), "mode .* 'max'"),
        (lambda: T.GridSampling3D(1, hist_key="y"), "hist_size .* None"),
        (lambda: T.GridSampling3D(1, reduce={"x": "median"}), "reduce.*'median'"),
        (lambda: T.SampleSubNodes(n_max=4), "n_min .* 16"),
        (lambda: T.SampleSubNodes(high=0, low=1), "low .* 1"),
        (lambda: T.SampleSubNodes(mask=[0.5]), "mask .* torch.float64"),
        (lambda: T.SampleSegments([0.1, 1]), "ratio .* 1"),
        (lambda: T.SampleSegments(by_size="no"), "by_size .* 'no'"),
        (lambda: T.SampleEdges(n_min=[1, 9], n_max=4), "n_min .* 9"),
        (lambda: T.SampleRadiusSubgraphs(r=float("nan")), "r .* nan"),
        (lambda: T.SampleKHopSubgraphs(k=1.5), "k .* 1.5"),
        (lambda: T.SampleKHopSubgraphs(10**20), "hops .* 100000"),
        (lambda: T.Cast(int_dtype="qint8"), "int_dtype .* 'qint8'"),
        (lambda: T.SampleXYTiling(x=2), "x .* 2"),
        (lambda: T.SampleRecursiveMainXYAxisTiling(4), "x .* 4"),
        (lambda: T.NAGRestrictSize("1"), "level .* '1'"),
        (lambda: T.NAGRestrictSize(1.0), "level .* 1.0"),
        (lambda: T.NAGCast(fp_dtype="long"), "fp_dtype .* 'long'"),
        (lambda: T.NAGDropoutRows(p=2, key="x"), "p .* 2"),
        (lambda: T.DropoutColumns(), "key .* None"),
        (lambda: T.NAGJitterKey(), "key .* None"),
        (lambda: T.Compose([T.Shuffle]), r"transforms\[0\] .*Shuffle"),
    ],
)
def test_a_wrong_argument_fails_in_the_constructor(make, words):
    with pytest.raises((TypeError, ValueError), match=words):
        make()


def test_half_types_lose_nothing_in_silence(backend):
    with pytest.raises(ValueError, match="'pos' holds -70000"):
        T.Cast(torch.half)(ns.Data(pos=t([[-7e4], [0], [7e4]])))
    assert_equal(T.AddKeysTo(["a", "b"])(ns.Data(a=t([1]).half(), b=ints([70001]))).x, [[1, 70001]])


def test_a_batch_keeps_its_bookkeeping(scene):
    with pytest.raises(ValueError, match="cannot do without"):
        T.NAGRemoveKeys(keys="ptr")(ns.collate([scene]))
