"""One terrain for a whole survey. A tile alone cannot tell a large roof from the ground."""

import functools
import pickle
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from ..data._survey import absolute_positions
from ..data.data import Data
from ..io._files import naming_output
from ..transforms import Transform
from ..transforms._terrain import Block, block_terrain, ground_under, lowest_in_cells
from ..transforms.ground import with_elevation

# Lowest points are thinned again once there are this many, as a shuffled file gives each cell many.
_MOST_POINTS = 4_000_000


class LowPoints(NamedTuple):
    """Rows of x, y and z in metres that lie together in a file."""

    path: Path
    offset: int
    points: int

    def read(self) -> torch.Tensor:
        rows = np.fromfile(self.path, np.float64, 3 * self.points, offset=self.offset)
        return torch.from_numpy(rows).view(-1, 3)


def _path(work: Path, block: Block) -> Path:
    return work / "terrain_{}_{}".format(*block)


def save_terrain(work: Path, block: Block, runs: list[LowPoints]) -> None:
    parts, count = [], 0
    for run in runs:
        parts.append(run.read())
        if (count := count + run.points) > _MOST_POINTS:
            pos = torch.cat(parts)
            parts, count = [pos[lowest_in_cells(pos)]], 0
    terrain = block_terrain(torch.cat(parts), block)
    with naming_output(work.parent):
        _path(work, block).write_bytes(pickle.dumps(terrain))


class SavedGround(Transform):
    """`GroundElevation`, on the terrain that `save_terrain` left in a folder."""

    def __init__(self, work: Path, scale: float) -> None:
        self.work, self.scale = work, scale

    def _process(self, data: Data) -> Data:
        terrain_of = functools.cache(
            lambda block: pickle.loads(_path(self.work, block).read_bytes())
        )
        ground = ground_under(absolute_positions(data), terrain_of) - data.pos_offset[2]
        return with_elevation(data, ground, self.scale, "terrain")
