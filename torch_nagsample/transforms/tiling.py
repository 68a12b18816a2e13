"""Transforms that cut a cloud into tiles. Each item of a batch is tiled on its own."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from .._selection._level import Level
from .._selection._selection import Selection
from ..data._pyg import is_pyg, through
from ..data.data import Data
from ..ops.group import aggregate, group_by
from ..ops.voxel import voxelize
from . import _check
from .base import IndexSampler, Pending


class _Tiling(IndexSampler):
    _tile: int
    _tiles: int

    def _assign(self, pos: Tensor, wanted: int | None) -> Tensor:
        """Each point's tile. Only `wanted` need be right, where it is given."""
        raise NotImplementedError

    def _tiles_of(self, level: Level, wanted: int | None) -> Tensor:
        pos, batch = level.get("pos"), level.batch()
        if pos is None or pos.dim() != 2 or pos.shape[1] < 2:
            raise ValueError(f"{type(self).__name__} needs a pos with x and y columns")
        pos = pos.detach().double()
        if len(bad := (~pos.isfinite()).any(1).nonzero()):
            raise ValueError(f"pos must be finite, but row {int(bad[0])} is not")
        tiles = torch.zeros(level.size, dtype=torch.long, device=level.device)
        for nodes in _members(tiles if batch is None else batch, None):
            if len(nodes):
                tiles[nodes] = self._assign(pos[nodes], wanted)
        return tiles

    def _sample(self, selection: Selection) -> None:
        tiles = self._tiles_of(selection.level(0), self._tile)
        selection.select(0, (tiles == self._tile).nonzero()[:, 0], ascending=True)

    def split(self, data: Data) -> list[Data]:
        """All the tiles. Every point is in exactly one.

        >>> cloud = ns.Data(pos=torch.tensor([[0.0, 0, 0], [9, 0, 0], [9, 9, 0]]))
        >>> [tile.num_nodes for tile in T.SampleXYTiling(tiling=2).split(cloud)]
        [1, 0, 1, 1]
        """
        if is_pyg(data):
            return through(self.split, data)
        if not isinstance(data, Data):
            raise TypeError(f"split takes a Data, not {type(data).__name__}")
        tiles = self._tiles_of(Pending(data).selection.level(0), None)
        return [data.select(nodes) for nodes in _members(tiles, self._tiles)]


def _members(index: Tensor, groups: int | None) -> Iterator[Tensor]:
    pointers, order = group_by(index, groups)
    return iter(order.split(pointers.diff().tolist()))


class SampleXYTiling(_Tiling):
    """Tile (x, y) of an even grid over the XY bounds; the upper border belongs to the last tile.

    `tiling` is one count or a pair. `split` lists the tiles by x, then y.

    >>> cloud = ns.Data(pos=torch.tensor([[0.0, 0, 0], [9, 0, 0], [9, 9, 0]]))
    >>> T.SampleXYTiling(x=1, y=0, tiling=2)(cloud).pos
    tensor([[9., 0., 0.]])
    """

    def __init__(self, x: int = 0, y: int = 0, tiling: int | tuple[int, int] = 2) -> None:
        counts = _check.each(_check.integer, "tiling", tiling, 1)
        self.tiling = tuple(counts) if isinstance(counts, list) else (counts, counts)
        if len(self.tiling) != 2:
            raise ValueError(f"tiling must be one count or a pair, not {tiling}")
        self.x = _check.integer("x", x, 0, self.tiling[0] - 1)
        self.y = _check.integer("y", y, 0, self.tiling[1] - 1)
        self._tile, self._tiles = x * self.tiling[1] + y, math.prod(self.tiling)

    def _assign(self, pos: Tensor, wanted: int | None) -> Tensor:
        offsets, counts = pos[:, :2] - pos[:, :2].amin(0), pos.new_tensor(self.tiling)
        extent = offsets.amax(0)
        cells = torch.minimum(offsets * counts / torch.where(extent > 0, extent, 1), counts - 1)
        return cells[:, 0].long() * self.tiling[1] + cells[:, 1].long()


def _mean_row(rows: Tensor) -> Tensor:
    return aggregate(rows, torch.zeros_like(rows[:, 0], dtype=torch.long), "mean", 1)[0]


def _main_axis(pos: Tensor) -> tuple[float, float]:
    """The first principal XY axis, pointing to +x. Voxels keep dense spots from swaying it."""
    size = float((pos.amax(0) - pos.amin(0)).max()) / 100
    if size == 0:
        return 1.0, 0.0
    voxels, cells = voxelize(pos, size)
    xy = aggregate(pos[:, :2], voxels, "mean", len(cells))
    x, y = (xy - _mean_row(xy)).unbind(1)
    xx, xy_, yy = _mean_row(torch.stack([x * x, x * y, y * y], dim=1)).tolist()
    # The eigenvector in closed form, from whichever row of the matrix does not cancel.
    half_gap = (xx - yy) / 2
    root = math.sqrt(half_gap * half_gap + xy_ * xy_)
    if half_gap >= 0:
        return (half_gap + root, xy_) if root else (1.0, 0.0)
    return (xy_, root - half_gap) if xy_ >= 0 else (-xy_, half_gap - root)


class SampleRecursiveMainXYAxisTiling(_Tiling):
    """Halves the cloud `steps` times, each time across its main XY axis.

    The bits of `x`, highest first, choose the lower (0) or the upper half.

    >>> T.SampleRecursiveMainXYAxisTiling(x=3, steps=2)(ns.example_scene(1000)).num_nodes
    250
    """

    def __init__(self, x: int = 0, steps: int = 2) -> None:
        self.steps = _check.integer("steps", steps, 0, 62)
        self.x = _check.integer("x", x, 0, 2**steps - 1)
        self._tile, self._tiles = x, 2**steps

    def _assign(self, pos: Tensor, wanted: int | None) -> Tensor:
        tiles = torch.full_like(pos[:, 0], -1, dtype=torch.long)

        def halve(nodes: Tensor, tile: int, steps: int) -> None:
            if not len(nodes) or (wanted is not None and wanted >> steps != tile):
                return
            if steps == 0:
                tiles[nodes] = tile
                return
            points = pos[nodes]
            along_x, along_y = _main_axis(points)
            # Adding 0 turns -0 into 0, which sorts the same on every device.
            order = (points[:, 0] * along_x + points[:, 1] * along_y + 0.0).argsort(stable=True)
            is_upper = torch.ones_like(nodes, dtype=torch.bool)
            is_upper[order[: len(nodes) // 2]] = False
            halve(nodes[~is_upper], 2 * tile, steps - 1)
            halve(nodes[is_upper], 2 * tile + 1, steps - 1)

        halve(torch.arange(len(pos), device=pos.device), 0, self.steps)
        return tiles
