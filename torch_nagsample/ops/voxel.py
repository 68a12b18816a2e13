"""Numbering the grid cells that points fall in, row by row or along space-filling curves."""

import math
from typing import Any

import torch
from torch import Tensor

from ._arguments import check_types, per_axis
from ._fake import fake, indices, unknown_length


@check_types
def grid_cluster(
    pos: Tensor, size: Tensor, start: Tensor | None = None, end: Tensor | None = None
) -> Tensor:
    """Numbers the grid cell that each point is in, as `torch_cluster.grid_cluster` does.

    Args:
        pos: `[points, axes]`, floats or integers.
        size: `[axes]` or one value, the sides of a cell.
        start: `[axes]` or one value, the grid's lowest corner. By default it is the minimum of
            `pos`.
        end: The same for its highest corner, by default the maximum of `pos`.

    Returns:
        `[points]` of int64. Empty cells have ids too, and the first axis counts fastest.

    Raises:
        ValueError: A point is outside `[start, end]`, or the ids overflow int64. `voxelize` takes
            any extent.

    >>> pos = torch.tensor([[0.0, 0], [0.5, 0], [2, 1]])
    >>> ns.grid_cluster(pos, size=torch.tensor([1.0, 1]))
    tensor([0, 0, 5])
    """
    return torch.ops.nagsample.grid_cluster(pos, size, start, end)


@check_types
def voxel_grid(
    pos: Tensor,
    size: Tensor | float | int | list[float] | list[int],
    batch: Tensor | None = None,
    start: Tensor | float | int | list[float] | list[int] | None = None,
    end: Tensor | float | int | list[float] | list[int] | None = None,
) -> Tensor:
    """Numbers the grid cell that each point is in, as PyG's `voxel_grid` does.

    Args:
        pos: `[points, axes]`, floats or integers.
        size: The side of a cell: one number, or one for each axis.
        batch: `[points]` of integers, each point's batch item. Items share no cell.
        start: The grid's lowest corner, given like `size`. By default it is the minimum of `pos`.
        end: The same for its highest corner, by default the maximum of `pos`.

    Returns:
        `[points]` of int64, as from `grid_cluster` with the batch as a last axis.

    >>> ns.voxel_grid(torch.zeros(3, 2), size=1.0, batch=torch.tensor([0, 0, 1]))
    tensor([0, 0, 1])
    """
    low = None if start is None else per_axis(start, "start")
    high = None if end is None else per_axis(end, "end")
    return torch.ops.nagsample.voxel_grid(pos, per_axis(size, "size"), batch, low, high)


@fake("grid_cluster")
@fake("voxel_grid")
def _fake_ids(pos: Tensor, *_: Any, **__: Any) -> Tensor:
    return indices(pos, pos.shape[0])


@check_types
def voxelize(
    pos: Tensor,
    size: Tensor | float | int | list[float] | list[int],
    batch: Tensor | None = None,
    rounding: str = "nearest",
) -> tuple[Tensor, Tensor]:
    """Numbers the occupied voxels without gaps, and finds the voxel of each point.

    A point's cell is `pos / size`, rounded. Voxels are numbered by ascending (batch, z, y, x), for
    any extent. The division is in the type of `pos`, or in float32 for half types. If neighbouring
    values of that type are more than a voxel apart, there is a warning.

    Args:
        pos: `[points, axes]`, floats or integers.
        size: The side of a voxel: one number, or one for each axis.
        batch: `[points]` of integers, each point's batch item. Items share no voxel.
        rounding: `"nearest"` rounds half to even, and `"floor"` rounds down.

    Returns:
        `(inverse, coords)`, both int64. `inverse` is `[points]`, each point's voxel. `coords` is
        `[voxels, axes]`, each voxel's cell.

    >>> pos = torch.tensor([[0.0, 0, 0], [0.1, 0, 0], [2, 0, 0]])
    >>> voxel, cells = ns.voxelize(pos, size=1.0)
    >>> voxel.tolist(), cells.tolist()
    ([0, 0, 1], [[0, 0, 0], [2, 0, 0]])
    """
    return torch.ops.nagsample.voxelize(pos, per_axis(size, "size"), batch, rounding)


@fake("voxelize")
def _fake_voxelize(pos: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
    return indices(pos, pos.shape[0]), indices(pos, unknown_length(), math.prod(pos.shape[1:]))


def reduce_voxels(
    pos: Tensor,
    size: list[float],
    batch: Tensor | None,
    rounding: str,
    values: list[Tensor],
    reductions: list[str],
) -> list[Tensor]:
    """Runs `voxelize` and then `aggregate` on several tensors, in one call from Python.

    Args:
        pos, size, batch, rounding: As for `voxelize`.
        values: Tensors of the shape `[points, ...]`.
        reductions: The `reduce` of `aggregate` for each of them.

    Returns:
        `inverse`, `coords`, `size` as a float32 tensor, and then `[voxels, ...]` for each value.

    >>> pos = torch.tensor([[0.0], [0.5], [2.0]])
    >>> ns.ops.voxel.reduce_voxels(pos, [1.0], None, "floor", [pos], ["mean"])[3].tolist()
    [[0.25], [2.0]]
    """
    return torch.ops.nagsample._reduce_voxels(pos, size, batch, rounding, values, reductions)


@check_types
def curve_codes(
    cells: Tensor, depth: int, orders: list[str], batch: Tensor | None = None
) -> Tensor:
    """Finds each cell's position along space-filling curves, as Point Transformer V3 does.

    Args:
        cells: `[points, 3]` of integers in `[0, 2**depth)`.
        depth: From 1 to 16. The curves fill a cube of `2**depth` cells a side.
        orders: The curves, at most 16. `"z"` interleaves the bits of x, y and z, with x highest.
            `"hilbert"` is Skilling's Hilbert curve. `"z-trans"` and `"hilbert-trans"` swap x and y
            first.
        batch: `[points]` of integers, each cell's batch item. It goes above bit `3 * depth`.

    Returns:
        `[len(orders), points]` of int64. `sort_codes` puts the points in their order.

    Raises:
        ValueError: A cell is outside the cube.

    >>> cells = torch.tensor([[0, 0, 0], [1, 0, 0], [0, 1, 1]])
    >>> ns.curve_codes(cells, depth=1, orders=["z", "hilbert"]).tolist()
    [[0, 4, 3], [0, 7, 2]]
    """
    return torch.ops.nagsample.curve_codes(cells, depth, orders, batch)


@fake("curve_codes")
def _fake_curve_codes(cells: Tensor, depth: int, orders: list[str], *_: Any, **__: Any) -> Tensor:
    return indices(cells, len(orders), cells.shape[0])
