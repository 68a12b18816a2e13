"""The terrain under a cloud of any extent, block by block.

Positions are absolute: `[points, 3]` of float64, in metres. A survey computes each block once, and
all its tiles read it, so they agree exactly.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from ..ops.geometry import terrain
from ..ops.group import aggregate
from ..ops.voxel import voxelize
from ._clouds import rows_by_group

BLOCK = 1024
# More than the diagonal of a 100 m building, so that a block sees all walls of its roofs.
MARGIN = 160

Block = tuple[int, int]
# The operator rounds a point's place in its cell to this many steps along each axis.
_PLACES = 1 << 16
# The largest coordinate that the operator takes.
_FARTHEST = 1e12


class Terrain(NamedTuple):
    """`heights[i, j]` is the ground at `(x + j + 0.5, y + i + 0.5)`, or NaN far from any point."""

    heights: Tensor
    x: int
    y: int


def _check_range(pos: Tensor) -> None:
    if len(pos) and not all(bound.abs() <= _FARTHEST for bound in (pos.amin(), pos.amax())):
        row = int((~(pos.abs() <= _FARTHEST)).nonzero()[0, 0])
        raise ValueError(
            f"pos must be finite and within 1e12, but row {row} is {pos[row].tolist()}"
        )


def _least_in_groups(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """The rows that hold their group's least value, ties included."""
    least = aggregate(values, groups, "min", count)
    return (values == least.index_select(0, groups)).nonzero()[:, 0]


def lowest_in_cells(pos: Tensor) -> Tensor:
    """The row of the lowest point in each square metre. Those points alone decide the terrain."""
    _check_range(pos)
    cells, corners = voxelize(pos[:, :2], 1.0, rounding="floor")
    rows = _least_in_groups(pos[:, 2].contiguous(), cells, len(corners))
    if len(rows) == len(corners):
        return rows
    # Among equally low points the operator takes the least y, and then the least x.
    x, y = ((pos[rows, :2] * _PLACES).floor().long() % _PLACES).unbind(1)
    rows = rows[_least_in_groups(y * _PLACES + x, cells[rows], len(corners))]
    return aggregate(rows, cells[rows], "first", len(corners))


def _whole_terrain(pos: Tensor, options: dict[str, float]) -> Terrain:
    heights, corner = terrain(pos, **options)
    return Terrain(heights, *corner.tolist())


def block_terrain(pos: Tensor, block: Block, **options: float) -> Terrain:
    """The terrain of the block `floor(xy / BLOCK)`, from the points within `MARGIN` of it.

    Farther points are ignored. `options` are those of `terrain`.
    """
    _check_range(pos)
    left, bottom = block[0] * BLOCK, block[1] * BLOCK
    is_near = (pos[:, 0] >= left - MARGIN) & (pos[:, 0] < left + BLOCK + MARGIN)
    is_near &= (pos[:, 1] >= bottom - MARGIN) & (pos[:, 1] < bottom + BLOCK + MARGIN)
    heights, x, y = _whole_terrain(pos[is_near], options)
    # A place at the block's edge lies between a cell of the block and one beyond it.
    columns, rows = (
        slice(max(start - 1, 0), max(start + BLOCK + 1, 0)) for start in (left - x, bottom - y)
    )
    return Terrain(heights[rows, columns].clone(), x + columns.start, y + rows.start)


def _rows_by_block(pos: Tensor) -> Iterator[tuple[Block, Tensor | slice]]:
    owners, blocks = voxelize(pos[:, :2], float(BLOCK), rounding="floor")
    if len(blocks) == 1:
        yield tuple(blocks[0].tolist()), slice(None)
        return
    yield from zip(map(tuple, blocks.tolist()), rows_by_group(owners, len(blocks)))


def _interpolate(model: Terrain, pos: Tensor) -> Tensor:
    """The terrain's height at each point, bilinearly. All are NaN if one is off the raster."""
    rows, columns = model.heights.shape
    x, y = pos[:, 0] - 0.5, pos[:, 1] - 0.5
    j, i = x.floor(), y.floor()
    u, v = x.sub_(j), y.sub_(i)
    j, i = j.sub_(model.x), i.sub_(model.y)
    if min(j.min(), i.min()) < 0 or j.max() > columns - 2 or i.max() > rows - 2:
        return torch.full_like(u, torch.nan)
    cells, heights = i.mul_(columns).add_(j).long(), model.heights.flatten()
    a, b, c, d = (heights[at:].index_select(0, cells) for at in (0, 1, columns, columns + 1))
    # Not lerp, whose fused multiply-add would give other bits on other processors.
    below, above = b.sub_(a).mul_(u).add_(a), d.sub_(c).mul_(u).add_(c)
    return above.sub_(below).mul_(v).add_(below)


def ground_under(pos: Tensor, terrain_of: Callable[[Block], Terrain]) -> Tensor:
    """The ground's height at each point, as `[points]` of float64.

    `terrain_of` is asked once for each block that has points. Its terrain may be on any device.
    """
    _check_range(pos)
    ground = pos.new_empty(len(pos))
    for block, rows in _rows_by_block(pos):
        heights, x, y = terrain_of(block)
        found = _interpolate(Terrain(heights.to(pos.device), x, y), pos[rows])
        if found.sum().isnan():
            raise ValueError(f"the terrain of block {block} was made without some of these points")
        ground[rows] = found
    return ground


def terrain_under(pos: Tensor, **options: float) -> Tensor:
    """The ground's height at each point, from a terrain that is made of these points."""
    _check_range(pos)
    if len(pos) == 0:
        return pos.new_empty(0)
    # If each block would see all points, they would all compute one and the same raster.
    spans = [map(float, pos[:, axis].aminmax()) for axis in (0, 1)]
    if all(
        (high - MARGIN) // BLOCK <= low // BLOCK and high // BLOCK <= (low + MARGIN) // BLOCK
        for low, high in spans
    ):
        return _interpolate(_whole_terrain(pos, options), pos)
    lowest = pos[lowest_in_cells(pos)]
    parts = {block: lowest[rows] for block, rows in _rows_by_block(lowest)}

    def terrain_of(block: Block) -> Terrain:
        around = [(block[0] + i, block[1] + j) for i in (-1, 0, 1) for j in (-1, 0, 1)]
        near = torch.cat([parts[other] for other in around if other in parts])
        return block_terrain(near, block, **options)

    return ground_under(pos, terrain_of)
