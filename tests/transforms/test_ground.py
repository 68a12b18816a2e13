"""GroundElevation's terrain and floor, and what all its models share."""

import pickle

import backends
import laspy
import numpy as np
import pytest
import torch
from checks import assert_equal
from inputs import device, t
from landscapes import LANDS, assert_within_limits, scan
from torch.testing import assert_close

import torch_nagsample as ns
from torch_nagsample import transforms as T
from torch_nagsample.transforms import _terrain

MODELS = ["terrain", "floor", "ransac", "knn"]
# Where four blocks meet.
CORNER = np.array([640.0, 6000, 0]) * _terrain.BLOCK
ON_THE_MAP = CORNER + [300.3, 400.7, 0]


def heights(pos, model="terrain", **attributes):
    cloud = ns.Data(pos=torch.as_tensor(pos), **attributes)
    return T.GroundElevation(model=model, scale=1)(cloud).elevation[:, 0].cpu().numpy()


def assert_finds_the_ground(made):
    misses = heights(made.pos + ON_THE_MAP) - (made.pos[:, 2] - made.ground)
    assert_within_limits(misses, made.is_ground, ~made.is_ground & ~made.is_noise)
    return misses


@pytest.mark.parametrize("density", [0.3, 4])
@pytest.mark.parametrize("land", [land for land in LANDS if land != "sunken yard"])
def test_bare_land(rng, land, density):
    made = scan(rng, land, 120, density)
    misses = assert_finds_the_ground(made)
    if land in ("slope", "steep"):
        assert abs(misses).max() < 0.25, "at an edge or a corner"


BUILDINGS = {
    "house": [(0, 0, 10, 10, 4, 0)],
    "wide and low": [(0, 0, 100, 100, 4, 0)],
    "turned": [(0, 0, 100, 100, 4, 0.6)],
    "long": [(0, 0, 200, 40, 6, 0.8)],
    "cut by an edge": [(60, 0, 100, 100, 5, 0)],
    "cut by a corner": [(70, 70, 80, 80, 6, 0)],
    "three storeys": [(0, 0, 100, 100, 5, 0), (0, 0, 50, 50, 32, 0), (0, 0, 20, 20, 50, 0)],
    "streets": [(i * 50, j * 50, 42, 42, 9 + 2 * i - j, 0) for i in (-1, 0, 1) for j in (-1, 0, 1)],
}


@pytest.mark.parametrize(
    ("land", "density"),
    [("flat", 1), ("slope", 2), pytest.param("gentle", 8, marks=pytest.mark.thorough)],
)
@pytest.mark.parametrize("name", BUILDINGS)
def test_buildings(rng, name, land, density):
    assert_finds_the_ground(scan(rng, land, 160, density, BUILDINGS[name]))


HARD_SCANS = {
    "a sparse scan of a hall": {
        "side": 140,
        "density": 0.3,
        "buildings": BUILDINGS["wide and low"],
    },
    "a tile that is mostly roof": {"side": 50, "buildings": [(20, 0, 70, 80, 8, 0)]},
    "forest": {"land": "steep", "density": 10, "open_share": 0.02},
    "sparse forest": {"land": "slope", "density": 1, "open_share": 0.1},
    "forest on hills": {"land": "hills", "density": 10, "open_share": 0.05},
    "forest with noise": {"land": "slope", "density": 10, "open_share": 0.1, "noise": 0.001},
    "some noise": {"land": "hills", "density": 5, "noise": 0.002},
    "noise in a third of the cells": {"land": "steep", "side": 40, "density": 40, "noise": 0.01},
    "noise in a sparse scan": {"land": "steep", "density": 0.3, "noise": 0.02},
    "lake": {"land": "valley", "side": 150, "lake": 60},
}


@pytest.mark.parametrize("name", HARD_SCANS)
def test_hard_scans(rng, name):
    assert_finds_the_ground(scan(rng, **HARD_SCANS[name]))


@pytest.mark.parametrize("place", [(0, 0), (-20, 5), (20, 20), (26, 0)])
@pytest.mark.parametrize("cluster", [(0, 1, 2), (0, 1, 100), (1, 3, 30), (2, 30, 8)])
def test_low_outliers_move_no_ground(rng, place, cluster):
    made = scan(rng, "slope", 40, 4, clusters=[(*place, *cluster)])
    assert abs(assert_finds_the_ground(made)[made.is_ground]).max() < 0.3


def test_the_ground_around_a_sunken_yard_is_no_roof(rng):
    made = scan(rng, "sunken yard", 50)
    at_the_wall = abs(abs(made.pos[:, :2]).max(1) - 8) < 3
    assert abs(heights(made.pos)[~at_the_wall]).max() < 0.3


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        ("ign_lambert93_rgbnir_v14_pf8.laz", 1),
        ("autzen_lambert_ft_rgb8_v12_pf3.laz", 0.3048),
        *((f"ign_town/{x}_{y}.laz", 1) for x in (77050, 77055, 77060) for y in (627755, 627760)),
    ],
)
def test_real_scans(real, name, unit):
    """A point's true height is that above the nearest point that the producer classed as ground."""
    las = laspy.read(real / name)
    pos, is_ground = t(las.xyz * unit), np.asarray(las.classification) == 2
    ground = pos[is_ground]
    truth = pos[:, 2] - ground[ns.nearest(pos[:, :2], ground[:, :2]), 2]
    assert_within_limits(heights(pos) - truth.numpy(), is_ground, ~is_ground)


@pytest.mark.parametrize("model", ["terrain", "floor"])
@pytest.mark.parametrize(
    ("pos", "expected"),
    [
        ([], []),
        ([[3, 4, 5]], [0]),
        ([[0, 0, 1], [0, 0, 7]], [0, 6]),
        ([[0, 0, 2], [9, 0, 2], [0, 9, 2]], [0, 0, 0]),
        ([[i, i, i / 16] for i in range(40)], [0] * 40),
        ([[0.1, 0.1, 0], [0.9, 0.2, 0], [0.5, 0.9, 0], [0.4, 0.4, 3]], [0, 0, 0, 3]),
    ],
    ids=["none", "one", "two", "three", "a line", "one cell"],
)
def test_a_few_points(backend, model, pos, expected):
    assert heights(t(pos).float().view(-1, 3), model).tolist() == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("model", ["terrain", "floor"])
def test_a_point_far_away_changes_nothing(backend, model):
    pos = scan(np.random.default_rng(0), "gentle", 20).pos + ON_THE_MAP
    assert_close(
        heights(np.r_[pos, [[0, 0, 0]]], model)[:-1], heights(pos, model), atol=1e-3, rtol=0
    )


def test_a_long_diagonal_corridor_needs_the_memory_of_one_block(rng):
    along, across = rng.random((2, 12_000)) * [[3000], [4]]
    with backends.measured() as hooks:
        found = heights(np.c_[along + across, along - across, 0.1 * along] + ON_THE_MAP)
        assert hooks.peak_scratch < 100e6
    assert abs(found).max() < 0.1


def test_the_cells_lie_on_the_map(backend):
    pos = (t(scan(np.random.default_rng(0), "hills", 30, open_share=0.5).pos) * 64).round() / 64
    offset = t([650_000.25, 6_000_000.5, 300], dtype=torch.float64)
    assert_close(heights(pos.float(), pos_offset=offset), heights(pos + offset), atol=1e-6, rtol=0)


def test_overlapping_tiles_agree(rng):
    pos = scan(rng, "hills", 200, 4, [(0, 0, 20, 20, 5, 0)], 0.3).pos
    west, east, shared = pos[:, 0] < 50, pos[:, 0] > -50, abs(pos[:, 0]) < 20
    a, b = (heights(pos[tile] + ON_THE_MAP)[shared[tile]] for tile in (west, east))
    assert np.quantile(abs(a - b), 0.99) < 0.01


def test_the_seams_between_blocks_do_not_show():
    hall = (-30, 20, 100, 100, 4, 0.7)
    pos = t(scan(np.random.default_rng(0), "gentle", 360, 1, [hall], 0.5).pos + CORNER)
    raster, corner = ns.terrain(pos)
    asked = []

    def terrain_of(block):
        asked.append(block)
        return _terrain.block_terrain(pos, block)

    by_block = _terrain.ground_under(pos, terrain_of)
    assert sorted(asked) == [(639, 5999), (639, 6000), (640, 5999), (640, 6000)]
    whole = _terrain.ground_under(pos, lambda _: _terrain.Terrain(raster, *corner.tolist()))
    assert_close(by_block, whole, atol=0.02, rtol=0)
    assert backends.same_bits(_terrain.terrain_under(pos), by_block)


@pytest.mark.parametrize("stray", [[], [[-900, 0, 50]]], ids=["one raster", "by block"])
def test_the_lowest_points_of_any_chunks_give_the_same_terrain(backend, stray):
    """Heights in whole decimetres make many ties."""
    pos = np.r_[
        scan(np.random.default_rng(0), "gentle", 24, 8, open_share=0.5).pos,
        np.reshape(stray, (-1, 3)),
    ]
    pos = t(np.c_[pos[:, :2], pos[:, 2].round(1)])
    rows = _terrain.lowest_in_cells(pos)
    assert len(rows) == len(pos[rows, :2].floor().unique(dim=0)) == 24 * 24 + len(stray)
    chunks = pos[torch.randperm(len(pos))].chunk(3)
    for lowest in pos[rows], torch.cat([part[_terrain.lowest_in_cells(part)] for part in chunks]):
        ground = _terrain.ground_under(
            pos, lambda block, own=lowest: _terrain.block_terrain(own, block)
        )
        assert backends.same_bits(ground, _terrain.terrain_under(pos))


def test_a_block_covers_a_cell_around_each_point_and_refuses_other_places():
    model = _terrain.block_terrain(t([[-0.5, 5, 7], [-161, 5, -50]]).double(), (0, 0))
    assert_equal(
        _terrain.ground_under(t([[0.99, 6.99, 0], [0, 4, 0]]).double(), lambda _: model), [7, 7]
    )
    nothing = _terrain.block_terrain(t([[-161.0, 5, 0]]).double(), (0, 0))
    for wrong in model, nothing:
        with pytest.raises(ValueError, match=r"block \(0, 0\) was made without"):
            _terrain.ground_under(t([[50.0, 5, 0]]).double(), lambda _, own=wrong: own)


def room(rng, floor=3000, hidden=0.3, storeys=1, tilt=(0, 0), below=()):
    """8 by 6 m, with tables over a share of the floor, and more points on the ceiling than on it.

    Also gives each point's height.
    """

    def box(count, x=(0, 8), y=(0, 6), z=(0, 2.8)):
        return np.stack([rng.uniform(*span, count) for span in (x, y, z)], 1)

    parts = [box(floor, x=(8 * hidden, 8), z=(0, 0)), box(3000, x=(0, 8 * hidden), z=(0.75, 0.75))]
    parts += [box(12_000, z=(2.8, 2.8)), *(box(1500, x=(x, x)) for x in (0, 8))]
    parts += [box(1500, y=(y, y)) for y in (0, 6)]
    parts = [part + [0, 0, 3.1 * storey] for storey in range(storeys) for part in parts]
    pos = np.concatenate(parts + [box(*spans) for spans in below])
    pos[:, 2] += rng.normal(0, 0.005, len(pos))
    return np.c_[pos[:, :2], pos[:, 2] + pos[:, :2] @ tilt + 40], pos[:, 2]


MIRRORED = (8000, (4, 7), (1, 4), (-2.8, -2.8))
ROOMS = {
    "one reflection": {"below": [(1, (5, 5), (3, 3), (-2, -2))]},
    "a mirrored patch and wall": {"below": [MIRRORED, (3000, (8, 8), (1, 4), (-2.8, 0))]},
    "a shallow patch": {"below": [(5000, (4, 7), (1, 4), (-0.2, -0.2))]},
    "scattered noise": {"below": [(1000, (0, 8), (0, 6), (-3, 0))]},
    "few points on the floor": {"floor": 400},
    "much furniture": {"hidden": 0.55},
    "tilted storeys": {"storeys": 3, "tilt": (0.04, -0.03), "below": [MIRRORED]},
}


@pytest.mark.parametrize("name", ROOMS)
def test_the_floor(rng, name):
    pos, truth = room(rng, **ROOMS[name])
    assert abs(heights(pos, "floor") - truth).max() < 0.05


def test_the_floor_of_a_real_room_is_near_the_plane(real):
    pos = ns.NAG.load(real / "room_v3.h5")[0].pos
    assert abs(heights(pos, "floor") - heights(pos, "ransac")).max() < 0.02


def fields():
    """Two that lie 40 m apart in height, with offsets of their own."""
    pos = t(scan(np.random.default_rng(0), side=12, open_share=0.7).pos).float()
    offsets = t([[0.5, 0, 0], [7e5, 6e6, 9]], dtype=torch.float64)
    return [ns.Data(pos=pos[i:] + t([0, 0, 40 * i]), pos_offset=offsets[i]) for i in (0, 1)]


@pytest.mark.parametrize("model", MODELS)
def test_each_batch_item_gets_what_it_gets_alone(backend, model):
    step, items = T.GroundElevation(model=model, scale=20), fields()
    items.insert(1, ns.Data(pos=items[0].pos[:0], pos_offset=items[0].pos_offset))
    out = step(ns.collate(items))
    assert_equal(out.elevation, torch.cat([step(item).elevation for item in items[::2]]))
    assert 20 * out.elevation.median().abs() < 0.1
    assert out.elevation.device == device()


def test_a_batch_item_without_ground_is_named():
    batch = ns.collate(
        [ns.Data(pos=torch.eye(3), verticality=torch.full((3, 1), i)) for i in (0.0, 1.0)]
    )
    with pytest.raises(ValueError, match="batch item 1: none of the 3 points"):
        T.GroundElevation(verticality_threshold=0.5, model="knn")(batch)


def test_only_the_new_models_leave_their_name():
    terrain, floor, *older = (T.GroundElevation(model=model) for model in MODELS)
    batch = ns.collate(terrain(fields()))
    assert batch.ground_model == ["terrain", "terrain"]
    assert [item.ground_model for item in floor(batch).to_data_list()] == ["floor", "floor"]
    assert not any("ground_model" in step(batch) for step in older)
    assert "ground_model" in batch


def test_the_default_model_and_that_of_spts_lists():
    step = pickle.loads(pickle.dumps(T.GroundElevation(5, scale=20)))
    assert (step.model, step.scale) == ("terrain", 20)
    settings = [{}, {"params": {"model": "terrain"}}, {"lparams": [5, None, None, "knn"]}]
    chain = T.Compose.from_config({"transform": "GroundElevation", **own} for own in settings)
    assert [step.model for step in chain.transforms] == ["ransac", "terrain", "knn"]


def test_options_reach_the_operator():
    cloud = ns.Data(pos=t(scan(np.random.default_rng(0), buildings=[(0, 0, 44, 44, 4, 0)]).pos))
    on_roof = cloud.pos[:, :2].abs().amax(1) < 10
    assert T.GroundElevation(scale=1)(cloud).elevation[on_roof].min() > 3.8
    assert T.GroundElevation(scale=1, wall_height=5)(cloud).elevation[on_roof].max() < 0.2


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"random_state": 1}, "not an option of 'terrain'; it is one of 'ransac'"),
        ({"cell": 1}, "its options are .'slope'"),
        ({"max_width": 200}, "max_width must be from 0 to 160"),
        ({"wall_height": 0}, "wall_height must be positive"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(ValueError, match=words):
        T.GroundElevation(**options)


@pytest.mark.parametrize(("value", "offset"), [(np.nan, 0), (np.inf, 0), (1e20, 0), (0, np.nan)])
def test_positions_that_are_not_finite_or_on_no_map(value, offset):
    with pytest.raises(ValueError, match="GroundElevation: pos must be finite.* row 0"):
        heights(t([[value, 0, 0.0], [1, 1, 1]]), pos_offset=t([offset, 0, 0.0]))
