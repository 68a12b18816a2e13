"""Numbering grid cells and voxels, row by row and along curves."""

import math
import time
import warnings

import numpy as np
import pytest
import torch
import twins
from checks import assert_equal
from inputs import ints, length, t

import torch_nagsample as ns


def calls(given):
    pos, size, batch = given.pos, t([0.2, 0.2, 0.2]), given.batch
    return {
        "grid_cluster": (pos, size),
        "voxel_grid": (pos, size, batch),
        "voxelize": (pos, size, batch),
        "curve_codes": (given.below(100, given.n, 3), 7, ["z", "hilbert-trans"], batch),
        "_reduce_voxels": (pos, [0.2], batch, "floor", [pos, given.weights], ["mean", "max"]),
    }


# Twins


def twin_voxelize(pos, size, batch, rounding):
    """`pos` is an array, since its type decides the division."""
    cells = (np.rint if rounding == "nearest" else np.floor)(pos / np.asarray(size, pos.dtype))
    keys = [(item, *map(int, cell[::-1])) for item, cell in zip(batch or [0] * len(pos), cells)]
    return twins.ranks(keys), [list(key[:0:-1]) for key in sorted(set(keys))]


def twin_grid_cluster(pos, size, start, end):
    start, end = (pos.min(0) if start is None else start), (pos.max(0) if end is None else end)
    counts = [int(cells) + 1 for cells in (end - start) / size]
    strides = [math.prod(counts[:d]) for d in range(len(counts))]
    return [
        sum(int(c) * s for c, s in zip(cell, strides)) for cell in (pos - start) / size
    ], math.prod(counts)


# Tests


def cloud(rng):
    shape = length(rng), int(rng.choice([1, 2, 3, 3, 3, 5]))
    pos = rng.normal(rng.normal() * 9, rng.choice([0.2, 3, 400]), shape)
    return pos.astype(rng.choice([np.float32, np.float64]))


def line(xs, dtype=torch.float32):
    return torch.nn.functional.pad(t(xs, dtype=dtype)[:, None], (0, 2))


@pytest.mark.parametrize("rounding", ["nearest", "floor"])
def test_voxelize_equals_its_twin(backend, rng, rounding):
    for _ in range(4):
        pos = cloud(rng)
        size = (rng.random(pos.shape[1]) + 0.1).tolist() if rng.random() < 0.5 else 0.25
        batch = rng.integers(2, 5, len(pos)).tolist() if rng.random() < 0.5 else None
        result = ns.voxelize(t(pos), size, batch and ints(batch), rounding)
        assert_equal(result, twin_voxelize(pos, size, batch, rounding))


def test_voxelize_a_sparse_scan(backend, rng):
    x, y = np.meshgrid(np.arange(50.0), np.arange(40.0))
    pos = np.stack([x, y, y * 9], axis=-1).reshape(-1, 3) + rng.normal(size=(2000, 3)) - 20
    assert_equal(ns.voxelize(t(pos), 1), twin_voxelize(pos, 1, None, "nearest"))


def test_voxelize_beyond_64_bits(backend, rng):
    pos = rng.integers(-2, 3, (300, 3)) * 2.0**50 + rng.integers(0, 2, (300, 3))
    batch = (rng.integers(0, 3, 300) * 2**61).tolist()
    assert_equal(ns.voxelize(t(pos), 1, ints(batch)), twin_voxelize(pos, 1, batch, "nearest"))


@pytest.mark.parametrize("bounded", [False, True])
def test_grid_cluster_and_voxel_grid_equal_their_twin(backend, rng, bounded):
    pos = cloud(rng)[:, :3]
    size = (rng.random(pos.shape[1]) + 0.1).astype(pos.dtype)
    start, end = (pos.min(0) - 2, pos.max(0) + 1) if bounded else (None, None)
    bounds = (t(start), t(end)) if bounded else (None, None)
    ids, cells = twin_grid_cluster(pos, size, start, end)
    assert_equal(ns.grid_cluster(t(pos), t(size), *bounds), ids)
    batch = rng.integers(1, 4, len(pos))
    items = batch - (0 if bounded else batch.min())
    assert_equal(
        ns.voxel_grid(t(pos), size.tolist(), t(batch), *bounds), (ids + items * cells).tolist()
    )


def test_grid_cluster_of_flat_and_integer_positions(backend):
    assert_equal(ns.grid_cluster(t([2, 6]), t([5])), [0, 0])
    assert_equal(ns.grid_cluster(t([2, 6]), t([5]), t([0])), [0, 1])
    assert_equal(
        ns.grid_cluster(t([[0, 0], [11, 9], [2, 8], [2, 2], [8, 3]]), t([5, 5])), [0, 5, 3, 0, 1]
    )
    assert_equal(ns.grid_cluster(t([0, 1, 2]), t([0.1])), [0, 10, 20])
    assert_equal(ns.grid_cluster(t([0, 2**60, 2**60 + 1]), t([1])), [0, 2**60, 2**60 + 1])
    assert_equal(ns.grid_cluster(t([0, 1]), t([1]), t([-0.5])), [0, 1])


def test_ties_go_to_even(backend):
    assert_equal(
        ns.voxelize(t([-1.5, -0.5, 0.5, 1.5, 2.5]), 1.0), [[0, 1, 1, 2, 2], [[-2], [0], [2]]]
    )


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("row", [3, 700])
def test_a_non_finite_coordinate_names_its_row(backend, bad, row):
    pos = line(range(1000))
    pos[row, 1] = bad
    for call in (lambda: ns.voxelize(pos, 1.0), lambda: ns.grid_cluster(pos, torch.ones(3))):
        with pytest.raises(ValueError, match=f"row {row} "):
            call()


@pytest.mark.parametrize("size", [0.0, -1.0, np.nan, 1e-60])
def test_a_size_must_be_positive(backend, size):
    with pytest.raises(ValueError, match="size must be positive"):
        ns.voxelize(line([0, 1]), size)


@pytest.mark.filterwarnings("error")
def test_far_coordinates_are_exact_in_float64(backend):
    assert len(ns.voxelize(line(5e6 + np.arange(100) * 0.05, torch.float64), 0.05)[1]) == 100
    corners = t([[0, 0, 0], [0, 0, 1], [2**32 - 1, 2**32 - 1, 0]], dtype=torch.float64)
    assert_equal(ns.voxelize(corners, 1)[0], [0, 2, 1])


@pytest.mark.parametrize(
    ("xs", "dtype", "size", "voxels"),
    [
        (5e6 + np.arange(100) * 0.05, torch.float32, 0.05, 11),
        ([*np.arange(10) * 0.1, -3e7], torch.float32, 0.1, 11),
        ([700, 800, 900], torch.float16, 0.01, 3),
    ],
)
def test_coarse_floats_warn(backend, xs, dtype, size, voxels):
    with pytest.warns(UserWarning, match="coarser than the voxel"):
        assert len(ns.voxelize(line(xs, dtype), size)[1]) == voxels


def test_batch_items_never_share_a_voxel(backend):
    pos, batch = torch.zeros(2, 3, dtype=torch.bfloat16), ints([256, 257])
    assert_equal(ns.voxelize(pos, 1.0, batch)[0], [0, 1])
    assert_equal(ns.voxel_grid(pos, 1.0, batch), [0, 1])


def test_grid_cluster_points_to_voxelize(backend):
    with pytest.raises(ValueError, match="pos holds 5 .*outside.*voxelize"):
        ns.grid_cluster(t([[5.0, 0], [0, 1]]), torch.ones(2), torch.zeros(2), torch.full((2,), 4.0))
    with pytest.raises(ValueError, match="int64.*voxelize"):
        ns.grid_cluster(t([[0.0] * 3, [1e7] * 3]), torch.ones(3))


def test_positions_may_require_grad(backend):
    assert_equal(ns.voxelize(line([0, 2]).requires_grad_(), 1.0)[0], [0, 1])


def test_ctrl_c_during_a_warning_reaches_the_caller():
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with warnings.catch_warnings(), pytest.raises(KeyboardInterrupt):
        warnings.simplefilter("always")
        warnings.showwarning = interrupt
        ns.voxelize(torch.full((2, 3), 7e6), 0.01)
        time.sleep(1)


def test_a_voxels_integer_sum_that_overflows_is_an_error(backend):
    times = ints([2**62, 2**62])
    with pytest.raises(ValueError, match="overflows int64"):
        ns.ops.voxel.reduce_voxels(torch.zeros(2, 3), [1.0], None, "floor", [times], ["sum"])


def test_a_warning_names_the_callers_file():
    with pytest.warns(UserWarning, match="coarser than the voxel") as caught:
        ns.voxelize(torch.full((2, 3), 7e6), 0.01)
    assert [warning.filename for warning in caught] == [__file__]


# Space-filling curves

ORDERS = ["z", "z-trans", "hilbert", "hilbert-trans"]


def twin_curve_code(cell, depth, order):
    axes = [cell[1], cell[0], cell[2]] if order.endswith("trans") else list(cell)
    is_hilbert = order.startswith("hilbert")
    for bit in range(depth - 1, 0, -1) if is_hilbert else []:
        lower = (1 << bit) - 1
        for axis in range(3):
            if axes[axis] >> bit & 1:
                axes[0] ^= lower
            else:
                differing = (axes[0] ^ axes[axis]) & lower
                axes[0] ^= differing
                axes[axis] ^= differing
    code = 0
    for bit in reversed(range(depth)):
        for value in axes:
            code = 2 * code + ((value >> bit ^ code * is_hilbert) & 1)
    return code


@pytest.mark.parametrize("depth", [1, 2, 8, 9, 16])
def test_curve_codes_equal_their_twin(backend, rng, depth):
    cells, batch = rng.integers(1 << depth, size=(270, 3)), rng.integers(1 << 15, size=270)
    cells[0], batch[0] = (1 << depth) - 1, (1 << 63 - 3 * depth) - 1
    codes = np.array([[twin_curve_code(c, depth, o) for c in cells.tolist()] for o in ORDERS])
    assert_equal(ns.curve_codes(t(cells), depth, ORDERS), codes.tolist())
    assert_equal(ns.curve_codes(t(cells), depth, ORDERS, t(batch)), t(codes | batch << 3 * depth))


@pytest.mark.parametrize("order", ["hilbert", "hilbert-trans"])
def test_a_hilbert_curve_steps_to_a_neighbour_through_every_cell(backend, order):
    cells = torch.cartesian_prod(*[torch.arange(8)] * 3)
    codes, path = ns.curve_codes(cells, 3, [order])[0].sort()
    assert_equal(codes, list(range(512)))
    assert (cells[path].diff(dim=0).abs().sum(1) == 1).all()


def test_curve_codes_are_those_of_pointcept(backend):
    """What `encode` of Pointcept 1.7.0 gives. Trained weights depend on them."""
    cells = ints([[1, 2, 3], [65535, 0, 40000], [12345, 54321, 7]])
    expected = [
        [29, 196105599338788, 81778325022799],
        [43, 115684177421458, 159845798077519],
        [36, 246035208919917, 131843991757817],
        [20, 86469195258733, 277684514595567],
    ]
    assert_equal(ns.curve_codes(cells, 16, ORDERS), expected)


@pytest.mark.parametrize(
    ("arguments", "kind", "words"),
    [
        (
            ([[0, 0, 0], [0, 4, 9]], 2, ["z"]),
            ValueError,
            r"\[0, 4\) for a depth of 2.* row 1 holds 4",
        ),
        (([[0, 0, -1]], 16, ["hilbert"]), ValueError, "row 0 holds -1"),
        (([[0, 0]], 2, ["z"]), ValueError, r"cells must have the shape .* \[1, 2\]"),
        (([[0.0, 0, 0]], 2, ["z"]), TypeError, "cells must hold integers"),
        (([[0, 0, 0]], 17, ["z"]), ValueError, "depth must be from 1 to 16, but is 17"),
        (([[0, 0, 0]], 0, ["z"]), ValueError, "depth .* 0"),
        (([[0, 0, 0]], 2, []), ValueError, "1 to 16 orders, not 0"),
        (([[0, 0, 0]], 2, ["peano"]), ValueError, "'hilbert-trans', not 'peano'"),
        (([[0, 0, 0]], 2, "z"), TypeError, "orders must be of type list"),
        (([[0, 0, 0]], 16, ["z"], [1 << 15]), IndexError, r"batch\[0\] is 32768"),
        (([[0, 0, 0]], 2, ["z"], [0, 0]), ValueError, "batch has length 2"),
    ],
)
def test_curve_codes_refuse(backend, arguments, kind, words):
    cells, depth, orders, *batch = arguments
    with pytest.raises(kind, match=words):
        ns.curve_codes(t(cells), depth, orders, *map(t, batch))


def test_curve_codes_of_no_cells(backend):
    assert ns.curve_codes(ints([]).view(0, 3), 4, ORDERS, ints([])).shape == (4, 0)
