"""Maps of rows, shapes, segments and the terrain. tests/transforms checks the other operators."""

import colorsys
import itertools
import math

import backends
import numpy as np
import pytest
import terrain_twin
import torch
from checks import assert_equal
from inputs import FLOAT_TYPES, ints, mostly_thorough, t
from landscapes import scan
from torch.testing import assert_close

import torch_nagsample as ns
from torch_nagsample.ops import geometry


def calls(given):
    n, pos, weights, edges = given.n, given.pos, given.weights, given.edges
    offsets, ends = torch.cat([pos, -pos, weights[:, None]], 1), [pos, pos.flip(1), *[weights] * 4]
    axes, pairs = pos.T.contiguous(), (given.pointers, edges // 4)
    features = [*range(12)], "legacy", given.index, 0, False
    return {
        "_move_vectors": ([pos], [pos], [offsets], [0, 1], given.rng.random(18).tolist()),
        "_edge_features": (edges, offsets, ends, ends, [n, n], *features),
        "_stretch_colors": (pos, 0.5),
        "_column_bounds": (pos,),
        "_map_affine": (pos, [0.5, 1.0, 0.0] * 3, [0.1, -0.5, 0.0], 0.2, 1.0),
        "_exact_positions": (pos, pos[:9].T.double() + 1, given.below(3, n)),
        "_turn_hue": (pos, 0.3),
        "displace": (pos, pos[:24].view(2, 3, 4, 3), t([0.1, 0, 0]), t([0.8, 0.5, 0.3])),
        "_join_columns": ([pos, weights],),
        "_describe_shapes": (pos, given.below(n, n, 6), None, True, 3, 2, 4),
        "_log_or_power": (pos.double(), 0.5),
        "_count_on_planes": (axes, pos[:9], 0.2),
        "_segment_anchors": (axes, *pairs, pos[::4], 3),
        "_subedge_offsets": (pos.T, *pairs, edges, 0.5, 3, 0.5, True, True, True, False),
        "terrain": (pos * t([n**0.5 / 4, n**0.5 / 4, 4]), 0.2, 2.0, 50.0),
    }


# Twins


def principal_axes(points):
    """The largest first, with a vector in each row."""
    values, vectors = np.linalg.eigh(np.cov(points.T, bias=True))
    return values[::-1].clip(0), vectors.T[::-1]


def entropy(points):
    values = principal_axes(points)[0]
    shares = values / (values.sum() + 1e-3)
    return -shares @ np.log(shares + 1e-3)


def twin_shape(points, k_min, k_step, k_min_search):
    least = max(k_min, k_min_search) if k_step > 0 else k_min
    if len(points) < least:
        return [0] * 11
    if k_step > 0:
        sizes = [least, *(m for m in range(least, len(points)) if m % k_step == 0), len(points)]
        points = min((points[:m] for m in sizes), key=entropy)
    values, vectors = principal_axes(points)
    (s1, s2, s3), u = np.sqrt(values), values @ np.abs(vectors)
    shares = np.array([s1 - s2, s2 - s3, s3]) / (s1 + 1e-3)
    extents = s1, np.sqrt(s1 * s2 + 1e-6), np.cbrt(s1 * s2 * s3 + 1e-9)
    normal = vectors[2] * np.sign(vectors[2, 2])
    return [*shares, u[2] / np.linalg.norm(u), s3 / (s1 + s2 + s3 + 1e-3), *extents, *normal]


def twin_anchors(source, target, cycles):
    p = source.mean(0)
    for _ in range(cycles):
        j = np.square(target - p).sum(1).argmin()
        i = np.square(source - target[j]).sum(1).argmin()
        p = source[i]
    return i, j


def frame(vector):
    a = vector / np.linalg.norm(vector)
    b = np.array([a[1] - a[2], a[2] - a[0], a[0] - a[1]])
    b /= np.linalg.norm(b)
    return np.stack([a, b, np.cross(a, b)])


def twin_offsets(
    source, target, p, q, se_ratio, se_min, margin, halfspace, bbox, flip, shared_axis
):
    basis = frame(target[q] - source[p])
    seen = [(source - source[p]) @ basis.T, (target - target[q]) @ basis.T]
    depths = [-seen[0][:, 0], seen[1][:, 0]]
    kept = [np.flatnonzero((depth >= -margin) | (not halfspace)) for depth in depths]
    if bbox:
        s, t = (own[ids, 1:] for own, ids in zip(seen, kept))
        low = np.minimum(np.maximum(s.min(0), t.min(0)), -margin)
        high = np.maximum(np.minimum(s.max(0), t.max(0)), margin)
        kept = [ids[((own >= low) & (own <= high)).all(1)] for own, ids in zip((s, t), kept)]
    count = min(min(len(ids), max(se_min, int(len(ids) * se_ratio))) for ids in kept)
    kept = [ids[depth[ids].argsort()[:count]] for ids, depth in zip(kept, depths)]
    s, t = (own[ids] for own, ids in zip(seen, kept))
    along_s, along_t = (principal_axes(own)[1][0] for own in (s, t))
    along_s, along_t = (axis if 2 * axis[2] >= axis[0] else -axis for axis in (along_s, along_t))
    toward = t[(t @ along_t).argmin()] - s.mean(0)
    if shared_axis:
        along_t = along_s
    elif flip and along_s @ along_t * np.linalg.norm(toward) <= along_s @ toward:
        along_t = -along_t
    gaps = target[kept[1][(t @ along_t).argsort()]] - source[kept[0][(s @ along_s).argsort()]]
    spread = (gaps @ frame(gaps.mean(0)).T).std(0, ddof=count > 1).clip(max=2)
    return [*gaps.mean(0), *spread, np.sqrt(np.linalg.norm(gaps, axis=1).mean())]


# Tests


def assert_near(actual, expected, tolerance=1e-4):
    np.testing.assert_allclose(actual.cpu().numpy(), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("search", [(5, -1, 0), (4, 3, 7)], ids=["whole", "least entropy"])
def test_shapes_equal_their_twin(backend, rng, search):
    pos = rng.normal(size=(60, 3)) * [3, 1, 0.2] @ np.linalg.qr(rng.normal(size=(3, 3)))[0] + 5e6
    rows = np.stack([rng.permutation(np.delete(np.arange(60), i))[:14] for i in range(60)])
    rows[rng.random(rows.shape) < rng.random((60, 1))] = -1
    sets = [[i, *row[row >= 0]] for i, row in enumerate(rows)]
    expected = [twin_shape(pos[own], *search) for own in sets]
    found = geometry.describe_shapes(t(pos), t(rows), None, True, *search)
    assert_near(torch.cat(list(found.values()), 1), expected)
    pointers = t(np.cumsum([0, *map(len, sets)]))
    found = geometry.describe_shapes(t(pos), t(np.concatenate(sets)), pointers, False, *search)
    assert_near(torch.cat(list(found.values()), 1), expected)


def test_logarithms_and_powers(backend, rng):
    values = 10 ** rng.uniform(-9, 9, 200)
    assert_near(geometry.log(t(values)), np.log(values), 1e-13)
    for exponent in (1 / 3, 2.4):
        assert_near(geometry.power(t(values), exponent) / t(values**exponent), 1, 1e-13)


def test_counts_on_planes(backend, rng):
    axes, planes = rng.integers(9, size=(3, 2500)), rng.integers(-1, 2, (7, 3))
    expected = (abs(planes[:, :2] @ axes[:2] + planes[:, 2:] - axes[2]) <= 1).sum(1)
    assert_equal(geometry.count_on_planes(t(axes).float(), t(planes).float(), 1), t(expected))


@pytest.mark.parametrize("flags", ["1110", "0010", "0100", "1001"])
def test_anchors_and_offsets_equal_their_twins(backend, rng, flags):
    parts = [rng.random((size, 3)) * [4, 2, 1] + rng.random(3) * 4 for size in (1, 9, 70, 400)]
    parts = [part.astype(np.float32).astype(np.float64) for part in parts]
    pointers = np.cumsum([0, *map(len, parts)])
    edges = np.array([[0, 1, 1, 2, 3], [1, 2, 3, 3, 2]])
    given = t(np.concatenate(parts).T).float(), t(pointers), t(edges)
    anchors = geometry.segment_anchors(*given, t(np.stack([p.mean(0) for p in parts])).float(), 3)
    ends = [twin_anchors(parts[a], parts[b], 3) for a, b in edges.T]
    assert_equal(anchors, t(np.transpose(ends) + pointers[edges]))

    names = "halfspace_filter", "bbox_filter", "target_pc_flip", "source_pc_sort"
    rules = {"se_ratio": 0.25, "se_min": 5, "margin": 0.4} | {
        n: f == "1" for n, f in zip(names, flags)
    }
    expected = [
        twin_offsets(parts[a], parts[b], *pq, *rules.values()) for (a, b), pq in zip(edges.T, ends)
    ]
    assert_near(geometry.subedge_offsets(*given, anchors, **rules), expected)


def test_an_edge_to_an_empty_segment_is_an_error(backend):
    with pytest.raises(ValueError, match="edge 1 joins a segment that is missing or has no points"):
        geometry.segment_anchors(
            torch.rand(3, 4), ints([0, 2, 4, 4]), ints([[0, 1], [1, 2]]), torch.rand(3, 3), 1
        )


# The terrain. Its long twin is in terrain_twin.py, and tests/transforms/test_ground.py compares it
# with the true ground.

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
def test_terrain_equals_its_twin(backend, name):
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
def test_errors_of_terrain(backend, pos, options, words):
    with pytest.raises(ValueError, match=words):
        ns.terrain(t(pos), **options)


# Maps of rows


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("columns", [1, 3, 20])
def test_column_bounds(backend, rng, dtype, columns):
    pos = t(rng.normal(size=(rng.integers(1, 500), columns))).to(dtype)
    assert_equal(geometry.column_bounds(pos), [pos.amin(0), pos.amax(0)])
    assert not geometry.column_bounds(pos * 0).signbit().any()
    pos[-1, -1] = math.inf
    with pytest.raises(ValueError, match=f"row {len(pos) - 1} holds inf"):
        geometry.column_bounds(pos)


@pytest.mark.parametrize("dtype", FLOAT_TYPES)
def test_map_affine_equals_its_twin(backend, rng, dtype):
    rows, shift = t(rng.normal(size=(101, 3))).to(dtype), rng.normal(size=3)
    for linear in (rng.normal(size=(3, 3)), np.diag(rng.normal(size=3))):
        expected = (rows.double() @ t(linear).T + t(shift)).clamp(-1, 2).to(dtype)
        found = geometry.map_affine(rows, linear.ravel().tolist(), shift.tolist(), -1.0, 2.0)
        assert_close(found, expected)


def test_exact_positions_undo_the_rounding_of_points_that_stayed(backend, rng):
    steps, origins = t([[0.01] * 3, [0.001, 0.001, 0.025]]).double(), t(rng.normal(0, 1e6, (2, 3)))
    offsets, batch = origins.round() + 20, t(rng.integers(2, size=300))
    exact = t(rng.integers(-9999, 9999, (300, 3))) * steps[batch] + origins[batch]
    pos = (exact - offsets[batch]).float()
    pos[::3, 1] += 4e-4
    expected = exact.clone()
    expected[::3, 1] = (pos + offsets[batch])[::3, 1]
    grids = torch.cat([offsets, steps, origins], 1)
    assert_equal(geometry.exact_positions(pos, grids, batch), expected)
    assert_equal(geometry.exact_positions(pos[batch == 1], grids[1:], None), expected[batch == 1])
    with pytest.raises(IndexError, match="batch"):
        geometry.exact_positions(pos, grids, batch + 1)


def test_a_diagonal_map_keeps_nan_in_its_column(backend):
    rows = t([[math.nan, 1, math.inf]] * 9)
    found = geometry.map_affine(rows, np.eye(3).ravel().tolist(), [1.0] * 3, 0.0, 9.0)
    assert_close(found, t([[math.nan, 2, 9]] * 9), equal_nan=True)


@pytest.mark.parametrize("dtype", FLOAT_TYPES)
def test_turn_hue_equals_colorsys(backend, rng, dtype):
    """Few levels give greys, and colours with two equal channels."""
    colors, turn = rng.integers(6, size=(150, 3)) * 51.0, rng.uniform(-2, 2)
    hsv = [colorsys.rgb_to_hsv(*color) for color in colors]
    expected = [colorsys.hsv_to_rgb((h + turn) % 1, s, v) for h, s, v in hsv]
    found = geometry.turn_hue(t(colors).to(dtype), turn)
    assert_close(found, t(np.array(expected)).to(dtype))


def twin_displace(point, field, origin, step):
    """Each node weighs by a tent that reaches to its neighbours."""
    place = (point - origin) / step
    if not ((place >= 0) & (place <= np.array(field.shape[:3]) - 1)).all():
        return point
    nodes = np.array(list(itertools.product(*map(range, field.shape[:3]))))
    return point + (1 - abs(nodes - place)).clip(0).prod(1) @ field.reshape(-1, 3)


@pytest.mark.parametrize("field_type", [torch.float32, torch.float64])
@pytest.mark.parametrize("dtype", FLOAT_TYPES)
def test_displace_equals_its_twin(backend, rng, dtype, field_type):
    """Points lie inside and outside the lattice, and on its nodes and borders."""
    nodes, origin, step = rng.integers(2, 5, size=3), np.array([-1, 0.5, 2]), np.array([0.5, 1, 2])
    field = t(rng.normal(size=(*nodes, 3))).to(field_type)
    places = rng.uniform(-0.3, nodes - 0.7, size=(150, 3))
    places[:40], places[40], places[41, 0] = places[:40].round(), nodes - 1, np.nan
    pos = t(origin + step * places).to(dtype)
    vectors = field.double().cpu().numpy()
    moved = [twin_displace(point, vectors, origin, step) for point in pos.double().cpu().numpy()]
    found = ns.displace(pos, field, origin.tolist(), step.tolist())
    assert_close(found, t(np.array(moved)).to(dtype), equal_nan=True)


def test_displace_keeps_the_precision_of_map_coordinates(backend):
    field = torch.zeros(2, 2, 2, 3)
    field[1] = 1
    pos = t([[6e6 + 0.001, 6e6, 6e6]], dtype=torch.float64)
    assert_close(ns.displace(pos, field, 6e6, 1) - pos, torch.full_like(pos, 0.001))


@pytest.mark.parametrize(
    ("pos", "field", "origin", "step", "words"),
    [
        ((5, 2), (2, 2, 2, 3), 0, 1, r"pos must have 3 columns.* \[5, 2\]"),
        ((5, 3), (2, 2, 3), 0, 1, r"field must have the shape .* \[2, 2, 3\]"),
        ((5, 3), (2, 1, 2, 3), 0, 1, "at least 2 nodes"),
        ((5, 3), (2, 2, 2, 3), [0, 0], 1, "origin has 2 values"),
        ((5, 3), (2, 2, 2, 3), math.nan, 1, "origin must be finite"),
        ((5, 3), (2, 2, 2, 3), 0, [1, 0, 1], "step must be positive"),
    ],
)
def test_displace_refuses(backend, pos, field, origin, step, words):
    with pytest.raises(ValueError, match=words):
        ns.displace(torch.zeros(pos), torch.zeros(field), origin, step)
