"""Our versions of Pointcept's data steps, against plain NumPy and against a checkout of it.

The checkout is the folder that POINTCEPT names.
"""

import copy
import importlib
import os
import random
import sys
import types
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
from checks import assert_fits, uniform
from numpy.testing import assert_allclose, assert_array_equal

from torch_nagsample.pointcept import _steps
from torch_nagsample.pointcept._versions import is_as_released


class Stock:
    """Takes the place of any of Pointcept's classes."""

    def __init__(self, **options):
        vars(self).update(options)

    def __call__(self, data):
        return "stock"


def step(name, **options):
    return type(name, (_steps.OURS[name], Stock), {})(**options)


def grid_sample(**options):
    returns = ["return_inverse", "return_grid_coord", "return_min_coord", "return_displacement"]
    usual = {"mode": "train", "project_displacement": False} | dict.fromkeys(returns, True)
    return step("GridSample", **usual | options)


def cloud(rng, count=600, dtype=np.float32):
    """`instance` holds each point's number. Centimetres put points on the borders of cells."""
    return {
        "coord": rng.uniform(-1, 1, (count, 3)).round(2).astype(dtype),
        "color": rng.integers(20, 200, (count, 3)).astype(dtype),
        "normal": rng.normal(size=(count, 3)).astype(dtype),
        "segment": rng.integers(9, size=count).astype(np.int32),
        "instance": np.arange(count),
    }


def seeded(function, data, seed=0):
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)
    return function(copy.deepcopy(data))


def assert_cells_match(sample, data, size):
    cells = np.floor(data["coord"] / np.array(size)).astype(int)
    ids, corner = sample["instance"], cells.min(0)
    for key in data.keys() & set(sample["index_valid_keys"]):
        assert_array_equal(sample[key], data[key][ids])
    assert sample["index_valid_keys"][-2:] == ["grid_coord", "displacement"]
    assert_array_equal(sample["grid_coord"], cells[ids] - corner)
    assert_array_equal(sample["grid_coord"][sample["inverse"]], cells - corner)
    assert_allclose(sample["min_coord"], [corner * size])
    assert_allclose(sample["displacement"], sample["coord"] / size - cells[ids] - 0.5, atol=1e-5)
    return np.unique(cells, axis=0, return_counts=True)[1]


@pytest.mark.parametrize("size", [0.3, [0.2, 0.5, 0.3], 1])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_grid_sample_keeps_a_point_of_each_cell(rng, dtype, size):
    data = cloud(rng, dtype=dtype)
    sample = seeded(grid_sample(grid_size=size), data)
    assert len(sample["coord"]) == len(assert_cells_match(sample, data, size))


def test_grid_sample_draws_uniformly_from_numpys_generator():
    data = {"coord": np.arange(6000.0).repeat(4)[:, None] + np.full(3, 0.5)}
    data["instance"] = np.tile(np.arange(4), 6000)
    first, again, other = (seeded(grid_sample(grid_size=1), data, s)["instance"] for s in (0, 0, 1))
    assert_fits(first.tolist(), uniform(range(4)))
    assert (first == again).all() and (first != other).any()


def test_fragments_take_the_members_of_each_cell_in_turn(rng):
    data = cloud(rng, 150)
    fragments = seeded(grid_sample(grid_size=0.5, mode="test"), data)
    for fragment in fragments:
        sizes = assert_cells_match(fragment, data, 0.5)
        assert_array_equal(fragment["index"], fragment["instance"])
    assert len(fragments) == sizes.max()
    for cell, picks in enumerate(np.stack([fragment["index"] for fragment in fragments], 1)):
        members = np.flatnonzero(fragment["inverse"] == cell)
        assert_array_equal(picks, np.resize(members, len(picks)))
    for key in ("grid_coord", "inverse"):
        assert not np.shares_memory(fragments[0][key], fragments[1][key])


def test_a_displacement_is_projected_on_the_kept_points_normal(rng):
    data = cloud(rng)
    plain, projected = (
        seeded(grid_sample(grid_size=0.3, project_displacement=on), data) for on in (False, True)
    )
    expected = (plain["displacement"] * plain["normal"]).sum(1, keepdims=True)
    assert_allclose(projected["displacement"], expected)


def test_labelled_points_stay(rng):
    data = cloud(rng) | {"sampled_index": np.array([599, 5, 77, 5])}
    sample = seeded(grid_sample(grid_size=1), data)
    assert_cells_match(sample, data, 1)
    dropout = step("RandomDropout", dropout_ratio=0.99, dropout_application_ratio=1)
    for kept in (sample, seeded(dropout, data)):
        assert kept["instance"][kept["sampled_index"]].tolist() == [5, 77, 599]
        assert len(kept["instance"]) == len(set(kept["instance"])) < 20


def test_a_selection_cuts_the_listed_keys_whatever_they_hold(rng):
    data = cloud(rng)
    frozen = np.broadcast_to(np.arange(600.0)[:, None], (600, 2))
    data |= {"text": np.arange(600).astype(str), "tensor": torch.arange(600), "frozen": frozen}
    data |= {"swapped": np.arange(600, dtype=">i4"), "reversed": np.arange(600)[::-1]}
    listed = [key for key in data if key != "color"]
    dropout = step("RandomDropout", dropout_ratio=0.2, dropout_application_ratio=1)
    kept = dropout(data | {"index_valid_keys": listed})
    assert len(set(kept["instance"])) == 480 and len(kept["color"]) == 600
    for key in listed:
        assert_array_equal(kept[key], data[key][kept["instance"]])


def test_bad_data_is_an_error_that_names_its_key(rng):
    data = cloud(rng)
    with pytest.raises(ValueError, match=r"segment has the shape \(7,\), but coord has 600 rows"):
        grid_sample(grid_size=1)(data | {"segment": np.zeros(7)})
    data["coord"][3, 1] = data["color"][4, 0] = np.nan
    with pytest.raises(ValueError, match="coord must be finite, but row 3"):
        grid_sample(grid_size=1)(data)
    with pytest.raises(ValueError, match="color must be finite, but row 4"):
        step("ChromaticAutoContrast", p=1)(data)


def test_unknown_options_and_data_stay_pointcepts(rng):
    data, crop = cloud(rng), {"point_max": 9, "sample_rate": None}
    assert step("SphereCrop", mode="given", **crop)(data) == "stock"
    assert step("Collect", keys=("coord", "offset"))(data) == "stock"
    assert step("ChromaticJitter", std=0.1)(data | {"color": np.zeros((600, 3), int)}) == "stock"
    for other in ({}, {"coord": np.zeros((0, 3))}, {"coord": np.zeros((9, 4))}):
        assert step("CenterShift")(other) == "stock"


def test_crops_and_views_are_the_nearest_points(rng):
    data = cloud(rng, dtype=np.float64)
    order = np.square(data["coord"] - data["coord"][300]).sum(1).argsort(kind="stable")
    crop = step("SphereCrop", mode="center", point_max=None, sample_rate=0.25)
    assert_array_equal(seeded(crop, data)["instance"], np.sort(order[:150]))
    views = step("MultiViewGenerator", max_size=400, view_keys=["coord"], static_view_keys=["name"])
    view = views.get_view(data | {"name": "room"}, data["coord"][300], (0.5, 0.5))
    assert view.keys() == {"index", "coord", "name"}
    assert_array_equal(view["coord"], data["coord"][np.sort(order[:200])])


def test_moves_equal_numpy_and_leave_their_input_alone(rng):
    data = cloud(rng)
    coord, normal = data["coord"].copy(), data["normal"]
    low, high = coord.min(0), coord.max(0)
    middle = (low + high) / 2

    def moved(name, key="coord", **options):
        return step(name, **options)(dict(data))[key]

    assert_array_equal(moved("CenterShift", apply_z=True), coord - [*middle[:2], low[2]])
    assert_array_equal(moved("PositiveShift"), coord - low)
    assert_allclose(moved("RandomShift", shift=[(2, 2), (3, 3), (4, 4)]), coord + [2, 3, 4], 1e-6)
    assert_array_equal(moved("RandomScale", scale=[2, 2], anisotropic=False), coord * 2)
    assert_array_equal(moved("RandomFlip", "normal", p=1), normal * [-1, -1, 1])
    for axis, columns, signs in [("x", [0, 2, 1], [1, -1, 1]), ("y", [2, 1, 0], [1, 1, -1])]:
        turn = {"angle": [0.5], "axis": axis, "center": None, "p": 1}
        expected = (coord - middle)[:, columns] * signs + middle
        assert_allclose(moved("RandomRotateTargetAngle", **turn), expected, atol=1e-6)
    assert_array_equal(data["coord"], coord)


def test_an_elastic_distortion_moves_a_node_by_its_blurred_noise():
    coord = np.array([[0.0, 0, 0], [1, 2, 0.5], [0.5, 1, 0.5]])
    found = seeded(lambda x: step("ElasticDistortion").elastic_distortion(x, 0.5, 3), coord)
    noise = seeded(lambda _: np.random.randn(5, 7, 4, 3), None)
    blurs = [(np.eye(n, k=-1) + np.eye(n) + np.eye(n, k=1)) / 3 for n in noise.shape[:3]]
    field = np.einsum("ai,bj,ck,ijkv->abcv", *(blur @ blur for blur in blurs), noise)
    assert_allclose(found - coord, 3 * field[tuple((2 * coord.T + 1).astype(int))], atol=1e-6)


def test_noise_is_clipped_and_not_truncated():
    data = {"coord": np.zeros((20_000, 3), np.float32), "color": np.full((20_000, 3), 229.5)}
    coord = seeded(step("RandomJitter", sigma=2, clip=2), data)["coord"]
    color = seeded(step("ChromaticJitter", p=1, std=0.1), data)["color"]
    assert abs(coord).max() == 2 and color.max() == 255
    assert_allclose([(coord == 2).mean(), (color == 255).mean()], 0.1587, atol=0.006)


def test_colours_equal_numpy(rng):
    color = cloud(rng)["color"]
    color[:, 2] = 60
    stretched = (color - color.min(0)) * 255 / np.maximum(np.ptp(color, axis=0), 1)
    contrast = step("ChromaticAutoContrast", p=1, blend_factor=0.25)
    assert_allclose(contrast({"color": color})["color"], 0.75 * color + 0.25 * stretched, 1e-6)
    jitter, grey = step("RandomColorJitter"), color @ [[0.2989], [0.587], [0.114]]
    for name, other in {"brightness": 0, "contrast": grey.mean(), "saturation": grey}.items():
        expected = (1.5 * color - 0.5 * other).clip(0, 255)
        assert_allclose(getattr(jitter, f"adjust_{name}")(color, 1.5), expected, atol=1e-3)
    assert_allclose(jitter.adjust_hue(color, 1 / 3), color[:, [2, 0, 1]], atol=1e-4)


def test_collect_joins_features_and_counts_rows():
    data = {"coord": torch.ones(5, 3), "strength": torch.arange(5)[:, None], "name": "room"}
    features = {"feat_keys": ("strength", "coord")}
    item = step("Collect", keys="name", offset_keys={"offset": "coord"}, kwargs=features)(data)
    assert list(item) == ["name", "offset", "feat"] and item["offset"].tolist() == [5]
    assert item["feat"].tolist() == [[i, 1, 1, 1] for i in range(5)]


@pytest.fixture
def pointcept(monkeypatch):
    """The module of Pointcept's steps, without the package around it, which imports every model."""
    if "POINTCEPT" not in os.environ:
        pytest.skip("POINTCEPT does not name a checkout of Pointcept")
    pytest.importorskip("scipy")
    monkeypatch.syspath_prepend(os.environ["POINTCEPT"])
    package = types.ModuleType("pointcept.datasets")
    package.__path__ = [f"{os.environ['POINTCEPT']}/pointcept/datasets"]
    monkeypatch.setitem(sys.modules, package.__name__, package)
    monkeypatch.setitem(sys.modules, "torchvision", MagicMock())
    return importlib.import_module(_steps.TRANSFORMS_MODULE)


def test_the_checkouts_steps_are_known(pointcept):
    assert [name for name in _steps.OURS if not is_as_released(getattr(pointcept, name))] == []
    assert not is_as_released(pointcept.ShufflePoint)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("CenterShift", {"apply_z": False}),
        ("PositiveShift", {}),
        ("RandomShift", {}),
        ("RandomScale", {"anisotropic": True}),
        ("RandomFlip", {}),
        ("RandomRotate", {"axis": "y"}),
        ("RandomRotateTargetAngle", {"center": [1, 2, 3]}),
        ("ElasticDistortion", {}),
        ("ChromaticAutoContrast", {"p": 0.7}),
        ("ChromaticTranslation", {"ratio": 0.5}),
        ("RandomColorJitter", {"brightness": 0.4, "contrast": 0.4, "saturation": 0.2, "hue": 0.5}),
        ("SphereCrop", {"point_max": 200}),
    ],
)
def test_a_step_without_draws_for_each_point_gives_pointcepts_result(pointcept, rng, name, options):
    data = cloud(rng)
    data["coord"] += rng.uniform(0, 0.01, (600, 3))  # Ties would leave a crop open.
    for seed in range(4):
        results = []
        for kind in (getattr(pointcept, name), _steps.subclass(name)):
            result = seeded(kind(**options), data, seed)
            rows = np.hstack([result["coord"], result["normal"], result["color"] / 255])
            results.append((rows[result["instance"].argsort()], np.random.rand(), random.random()))
        assert_allclose(results[1][0], results[0][0], atol=1e-5)
        assert results[1][1:] == results[0][1:]
