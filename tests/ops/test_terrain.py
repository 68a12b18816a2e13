"""The terrain operator. tests/transforms/test_ground.py holds it to the true ground."""

import backends
import numpy as np
import pytest
import terrain_twin
import torch
from checks import assert_equal
from inputs import mostly_thorough, t
from landscapes import scan
from torch.testing import assert_close

import torch_nagsample as ns

SCENES = {
    "town": {
        "land": "gentle",
        "side": 56,
        "density": 1,
        "buildings": [(-8, 0, 24, 30, 5, 0.3), (-8, 0, 10, 14, 12, 0.3), (22, 20, 20, 24, 6, 0)],
        "noise": 0.02,
        "clusters": [(16, -16, 2.5, 40, 9)],
    },
    "forest": {"land": "hills", "side": 50, "open_share": 0.05, "noise": 0.003},
    "yard": {"land": "sunken yard", "side": 40, "density": 0.7},
    "island": {"land": "ridge", "side": 30, "density": 0.3, "clusters": [(110, 9, 1, 3, 0)]},
}


@pytest.mark.parametrize("name", mostly_thorough(list(SCENES), quick=["town", "forest"]))
def test_against_the_twin(backend, name):
    pos = scan(np.random.default_rng(0), **SCENES[name]).pos + [700_030, -6_000_030, 0]
    heights, corner = ns.terrain(t(pos))
    expected, expected_corner = terrain_twin.terrain(pos)
    assert_equal(corner, expected_corner.tolist())
    assert_close(heights, t(expected), atol=1e-4, rtol=0, equal_nan=True)


def test_neither_the_order_nor_the_type_matters_among_equal_heights(backend, rng):
    pos = t(scan(rng, "slope", 30, 6).pos).float()
    pos[:, 2] = pos[:, 2].round() - 100
    shuffled = pos[t(rng.permutation(len(pos)))].double()
    shuffled[::2, 2] *= torch.where(shuffled[::2, 2] == 0, -1, 1)
    assert backends.same_bits(ns.terrain(pos)[0], ns.terrain(shuffled)[0])


def test_the_raster(backend):
    heights, corner = ns.terrain(t([[-0.5, 7, 3], [99.5, 8, 3]]))
    assert (heights.shape, corner.tolist()) == ((6, 105), [-3, 5])
    assert (heights[:, :19] == 3).all() and (heights[:, -19:] == 3).all()
    assert heights[:, 52].isnan().all()
    heights, corner = ns.terrain(torch.zeros(0, 3))
    assert (heights.shape, heights.dtype, corner.tolist()) == ((0, 0), torch.float64, [0, 0])


@pytest.mark.parametrize(
    ("building", "options"),
    [
        ((0, 0, 44, 44, 4, 0), {"wall_height": 5}),
        ((0, 0, 44, 44, 4, 0), {"max_width": 20}),
        ((0, 0, 14, 14, 2.2, 0), {"slope": 1}),
    ],
)
def test_an_option_makes_ground_of_a_building(backend, building, options):
    pos = t(scan(np.random.default_rng(0), side=64, density=1, buildings=[building]).pos)
    assert ns.terrain(pos)[0][34, 34] == pytest.approx(100, abs=0.2)
    assert ns.terrain(pos, **options)[0][34, 34] == pytest.approx(100 + building[4], abs=0.2)


@pytest.mark.parametrize(
    ("pos", "options", "words"),
    [
        ([[0, 0, 0], [1, 1, np.nan]], {}, "pos must be finite, but row 1 holds nan"),
        ([[0, 0, -1e30]], {}, r"pos holds -1e\+30"),
        ([[0, 0, 0], [9000, 9000, 0]], {}, "9005 by 9005 cells.*GroundElevation"),
        ([[0, 0]], {}, r"pos must have the shape \[points, 3\], not \[1, 2\]"),
        ([[0, 0, 0]], {"slope": -1}, "slope .* -1"),
        ([[0, 0, 0]], {"wall_height": 0}, "wall_height .* 0"),
        ([[0, 0, 0]], {"max_width": np.nan}, "max_width .* nan"),
    ],
)
def test_errors(backend, pos, options, words):
    with pytest.raises(ValueError, match=words):
        ns.terrain(t(pos), **options)
