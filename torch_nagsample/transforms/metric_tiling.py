"""Tiles of a given size, on the lattice that all the files of a survey share."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from .._errors import naming
from .._selection import _ragged
from ..data._pyg import is_pyg, through
from ..data._survey import absolute_positions, in_cells
from ..data.data import Batch, Data
from ..ops.group import group_by
from ..ops.sample import random_subset
from ..ops.voxel import voxelize
from . import _check
from ._check import Setting
from .base import Transform

_BLOCK_POINTS = 1 << 20

_Cell = tuple[int, int]


def _length(name: str, value: Any, check: Any, *limits: float) -> float:
    if not math.isfinite(length := check(name, value, *limits)):
        raise ValueError(f"{name} must be finite, not {value}")
    return length


class SampleMetricTiling(Transform):
    """Keeps one random square tile of a given size. `split` gives all tiles.

    The squares lie on a lattice in `pos + pos_offset`, so all files of a survey share them.

    Args:
        size: The side of a square, in the units of `pos`.
        overlap: How far a tile reaches beyond its square on each side.

    Returns:
        A call gives the `Data` of one tile, or one tile of each batch item. Its `core`, as
        `[points]` of booleans, marks the points of the square itself. Its `sub` has the points'
        numbers in the cloud, unless the cloud has a `sub` already.

    >>> cloud = ns.example_scene(60_000)
    >>> tiles = T.SampleMetricTiling(25, overlap=2).split(cloud)
    >>> sum(int(tile.core.sum()) for tile in tiles)
    60000
    """

    size = Setting(_length, _check.positive)
    overlap = Setting(_length, _check.number, 0)

    def __init__(self, size: float, overlap: float = 0) -> None:
        self.size, self.overlap = size, overlap

    def _cells(self, xy: Tensor, shift: float = 0) -> Tensor:
        return in_cells(xy + shift, [self.size]).floor_()

    def _tiles(self, xy: Tensor) -> Iterator[tuple[_Cell, Tensor, Tensor]]:
        """For each cell that these map coordinates reach: the cell, its points and their `core`."""
        if not xy.sum().isfinite():
            raise ValueError(f"pos must be finite, but holds {float(xy[~xy.isfinite()][0])}")
        own = cells = self._cells(xy)
        points = torch.arange(len(xy), device=xy.device)
        core = torch.ones_like(points, dtype=torch.bool)
        if self.overlap:
            low = self._cells(xy, -self.overlap)
            columns, rows = (self._cells(xy, self.overlap) - low).long().add_(1).unbind(1)
            starts = _ragged.pointers_of(columns * rows)
            points = _ragged.owners(starts, int(starts[-1]))
            ranks, columns = torch.arange(len(points), device=xy.device), columns[points]
            ranks -= starts[points]
            cells = low[points] + torch.stack([ranks % columns, ranks // columns], 1)
            core = (cells == own[points]).all(1)
        tiles, cells = voxelize(cells, 1.0)
        pointers, order = group_by(tiles, len(cells))
        sizes = pointers.diff().tolist()
        return zip(map(tuple, cells.tolist()), points[order].split(sizes), core[order].split(sizes))

    def _members(self, data: Data) -> list[tuple[Tensor, Tensor]]:
        """The points and the `core` of each tile whose square holds a point."""
        if data.pos is None or data.pos.dim() != 2 or data.pos.shape[1] < 2:
            raise ValueError("there must be a pos with x and y columns")
        parts: dict[_Cell, list[tuple[Tensor, Tensor]]] = defaultdict(list)
        # In blocks, as the work on a point takes ten times its own memory.
        for first in range(0, len(data.pos), _BLOCK_POINTS):
            xy = absolute_positions(data, slice(first, first + _BLOCK_POINTS))[:, :2]
            for (x, y), points, core in self._tiles(xy):
                parts[y, x].append((points + first, core))
        tiles = (tuple(map(torch.cat, zip(*parts.pop(cell)))) for cell in sorted(parts))
        return [(points, core) for points, core in tiles if core.any()]

    @staticmethod
    def _tile(data: Data, points: Tensor, core: Tensor) -> Data:
        tile = data.select(points)
        tile.set("core", core, "node")
        if "sub" not in tile:
            tile.set("sub", points, "node")
        return tile

    def _process(self, data: Data) -> Data:
        if isinstance(data, Batch):
            return Batch.from_data_list([self._process(item) for item in data.to_data_list()])
        if not (members := self._members(data)):
            raise ValueError("the cloud has no points")
        return self._tile(data, *members[int(random_subset(len(members), 1))])

    def split(self, data: Data) -> list[Data]:
        """Cuts a cloud into all its tiles.

        Args:
            data: A `Data` or a PyG `Data`, with `pos` as `[points, 2 or more]`. A batch gives the
                tiles of each item in turn, each as a batch of one.

        Returns:
            A list of the tiles whose square holds a point, ordered by y and then x. Every point is
            in the core of exactly one.

        >>> cloud = ns.Data(pos=torch.tensor([[1.0, 1, 0], [9, 1, 0], [11, 1, 0]]))
        >>> [tile.core.tolist() for tile in T.SampleMetricTiling(10, overlap=2).split(cloud)]
        [[True, True, False], [False, True]]
        """
        if is_pyg(data):
            return through(self.split, data)
        if not isinstance(data, Data):
            raise TypeError(f"split takes a Data, not {type(data).__name__}")
        if isinstance(data, Batch):
            tiles = [tile for item in data.to_data_list() for tile in self.split(item)]
            return [Batch.from_data_list([tile]) for tile in tiles]
        with naming("SampleMetricTiling"):
            return [self._tile(data, *part) for part in self._members(data)]
