"""Transforms that cut a cloud into tiles. Each item of a batch is tiled on its own."""

import math

import torch
from torch import Tensor

from .._selection._level import Level
from .._selection._selection import Selection
from ..data._pyg import is_pyg, through
from ..data.data import Data
from ..ops.group import aggregate
from ..ops.voxel import voxelize
from . import _check
from ._check import COUNT, Setting
from ._clouds import item_by_item, mean_of_all, rows_by_group
from .base import IndexSampler, Pending


class _Tiling(IndexSampler):
    def _numbering(self) -> tuple[int, int]:
        """The number of the tile that a call gives, checked, and the count of tiles."""
        raise NotImplementedError

    def _assign(self, pos: Tensor, wanted: int | None) -> Tensor:
        """Each point's tile. If `wanted` is given, only that tile has to be right."""
        raise NotImplementedError

    def _tiles_of(self, level: Level, wanted: int | None) -> Tensor:
        pos, batch = level.get("pos"), level.batch()
        if pos is None or pos.dim() != 2 or pos.shape[1] < 2:
            raise ValueError(f"{type(self).__name__} needs a pos with x and y columns")
        pos = pos.detach().double()
        if len(bad := (~pos.isfinite()).any(1).nonzero()):
            raise ValueError(f"pos must be finite, but row {int(bad[0])} is not")
        if level.size == 0:
            return torch.zeros(0, dtype=torch.long, device=level.device)
        return item_by_item(batch, lambda rows: self._assign(pos[rows], wanted))

    def _sample(self, selection: Selection) -> None:
        wanted = self._numbering()[0]
        tiles = self._tiles_of(selection.level(0), wanted)
        selection.select(0, (tiles == wanted).nonzero()[:, 0], ascending=True)

    def split(self, data: Data) -> list[Data]:
        """Cuts a cloud into all its tiles.

        Args:
            data: A `Data` or a PyG `Data`, with `pos` as `[points, 2 or more]`.

        Returns:
            A list of the tiles, empty ones included. Every point is in exactly one.

        >>> cloud = ns.Data(pos=torch.tensor([[0.0, 0, 0], [9, 0, 0], [9, 9, 0]]))
        >>> [tile.num_nodes for tile in T.SampleXYTiling(tiling=2).split(cloud)]
        [1, 0, 1, 1]
        """
        if is_pyg(data):
            return through(self.split, data)
        if not isinstance(data, Data):
            raise TypeError(f"split takes a Data, not {type(data).__name__}")
        tiles = self._tiles_of(Pending(data).selection.level(0), None)
        return [data.select(nodes) for nodes in rows_by_group(tiles, self._numbering()[1])]


class SampleXYTiling(_Tiling):
    """Keeps one tile of an even grid over the cloud's bounds in x and y.

    The upper border belongs to the last tile. `split` gives all tiles, ordered by x and then y.

    Args:
        x, y: The tile's column and row, from 0.
        tiling: The number of tiles along each axis, or a pair for x and y.

    Returns:
        A call gives the `Data` of the tile's points.

    >>> cloud = ns.Data(pos=torch.tensor([[0.0, 0, 0], [9, 0, 0], [9, 9, 0]]))
    >>> T.SampleXYTiling(x=1, y=0, tiling=2)(cloud).pos
    tensor([[9., 0., 0.]])
    """

    x = y = COUNT
    tiling = Setting(lambda name, counts: tuple(_check.several(name, counts, 2, _check.integer, 1)))

    def __init__(self, x: int = 0, y: int = 0, tiling: int | tuple[int, int] = 2) -> None:
        self.x, self.y, self.tiling = x, y, tiling
        self._numbering()

    def _numbering(self) -> tuple[int, int]:
        columns, rows = self.tiling
        x, y = _check.integer("x", self.x, 0, columns - 1), _check.integer("y", self.y, 0, rows - 1)
        return x * rows + y, columns * rows

    def _assign(self, pos: Tensor, wanted: int | None) -> Tensor:
        offsets, counts = pos[:, :2] - pos[:, :2].amin(0), pos.new_tensor(self.tiling)
        extent = offsets.amax(0)
        cells = torch.minimum(offsets * counts / torch.where(extent > 0, extent, 1), counts - 1)
        return cells[:, 0].long() * self.tiling[1] + cells[:, 1].long()


def _main_axis(pos: Tensor) -> tuple[float, float]:
    """The first principal axis in x and y, pointing to +x. Voxels even out the density first."""
    size = float((pos.amax(0) - pos.amin(0)).max()) / 100
    if size == 0:
        return 1.0, 0.0
    voxels, cells = voxelize(pos, size)
    xy = aggregate(pos[:, :2], voxels, "mean", len(cells))
    x, y = (xy - mean_of_all(xy)).unbind(1)
    xx, xy_, yy = mean_of_all(torch.stack([x * x, x * y, y * y], dim=1))[0].tolist()
    # The eigenvector in closed form, from whichever row of the matrix does not cancel.
    half_gap = (xx - yy) / 2
    root = math.sqrt(half_gap * half_gap + xy_ * xy_)
    if half_gap >= 0:
        return (half_gap + root, xy_) if root else (1.0, 0.0)
    return (xy_, root - half_gap) if xy_ >= 0 else (-xy_, half_gap - root)


class SampleRecursiveMainXYAxisTiling(_Tiling):
    """Halves the cloud repeatedly, each time across its main horizontal axis, and keeps one part.

    Args:
        x: The tile, from 0 to `2 ** steps - 1`. Its bits, highest first, choose the lower (0) or
            the upper (1) half.
        steps: How many times to halve.

    Returns:
        A call gives the `Data` of the tile's points.

    >>> T.SampleRecursiveMainXYAxisTiling(x=3, steps=2)(ns.example_scene(1000)).num_nodes
    250
    """

    x = COUNT
    steps = Setting(_check.integer, 0, 62)

    def __init__(self, x: int = 0, steps: int = 2) -> None:
        self.x, self.steps = x, steps
        self._numbering()

    def _numbering(self) -> tuple[int, int]:
        return _check.integer("x", self.x, 0, 2**self.steps - 1), 2**self.steps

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
