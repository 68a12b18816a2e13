"""Sorting a survey's records by tile, through files, so that memory follows the tile."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import torch

from ..io._fields import BANDS, Reading
from ..io._files import naming_output
from ..io._provenance import Fingerprint
from ..io.cloud import _opened
from ..ops.voxel import voxelize
from ..transforms import SampleMetricTiling
from ..transforms._terrain import BLOCK, MARGIN, lowest_in_cells
from ._conversion import Conversion, largest_label, withheld_in
from ._ground import Block, LowPoints

# A worker's share of a large file. It is a whole number of LAZ chunks.
_PART_POINTS = 10_000_000
_MOST_TILES, _ALWAYS_ALLOWED_TILES, _LEAST_POINTS_IN_A_TILE = 100_000, 1000, 20

Cell = tuple[int, int]


class TooManyTiles(ValueError):
    """The tiles are too small for the survey. Unlike a fault of one file, this ends the run."""


class Run(NamedTuple):
    """Records of one tile that lie together in a file, followed by their ids and `core`."""

    path: Path
    offset: int
    points: int
    has_core: bool

    def records(self, dtype: np.dtype) -> np.ndarray:
        return np.fromfile(self.path, dtype, self.points, offset=self.offset)

    def ids_and_core(self, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
        with self.path.open("rb") as file:
            file.seek(self.offset + self.points * dtype.itemsize)
            return np.fromfile(file, np.int64, self.points), np.fromfile(file, bool, self.points)


@dataclasses.dataclass
class Spilled:
    """What was sorted to disk of one file, or of a part of it."""

    fingerprint: Fingerprint
    runs: dict[Cell, list[Run]] = dataclasses.field(default_factory=lambda: defaultdict(list))
    lows: dict[Block, list[LowPoints]] = dataclasses.field(
        default_factory=lambda: defaultdict(list)
    )
    brightest: dict[str, float] = dataclasses.field(default_factory=dict)
    largest_label: int = 0
    withheld: int = 0

    def extend(self, later: "Spilled") -> None:
        self.fingerprint.extend(later.fingerprint)
        for cell, runs in later.runs.items():
            self.runs[cell] += runs
        for block, lows in later.lows.items():
            self.lows[block] += lows
        for key, value in later.brightest.items():
            self.brighten(key, value)
        self.largest_label = max(self.largest_label, later.largest_label)
        self.withheld += later.withheld

    def brighten(self, key: str, value: float) -> None:
        self.brightest[key] = max(self.brightest.get(key, 0), value)


def parts_of(reading: Reading) -> Iterator[tuple[int, int]]:
    count = reading.table.count
    step = _PART_POINTS if reading.table.can_seek else max(count, 1)
    return ((start, min(start + step, count)) for start in range(0, count, step))


@dataclasses.dataclass(frozen=True)
class Spilling:
    conversion: Conversion
    tiling: SampleMetricTiling
    points: int  # The count in the whole survey.

    def check_count(self, tiles: int) -> None:
        most = max(self.points // _LEAST_POINTS_IN_A_TILE, _ALWAYS_ALLOWED_TILES)
        if tiles > min(most, _MOST_TILES):
            raise TooManyTiles(
                f"--tile {self.tiling.size:g} gives more than {min(most, _MOST_TILES):,} tiles, "
                f"which is the limit for {self.points:,} points; choose larger ones"
            )

    def spill(
        self, source: Path, part: tuple[int, int], metres: list[float], path: Path
    ) -> Spilled:
        """Sorts a part of a file by tile, into `path`. `metres` has each axis's unit."""
        spilled = Spilled(Fingerprint(part[0]))
        cells: set[tuple[int, ...]] = set()
        with naming_output(path.parent.parent), path.open("wb") as file:
            for reading, records in _chunks(self.conversion, source, part):
                table, first = reading.table, spilled.fingerprint.next_id
                pos, kept = table.positions(records), np.flatnonzero(~withheld_in(table, records))
                spilled.fingerprint.add(table.as_declared(pos))
                spilled.withheld += len(records) - len(kept)
                self._note_ranges(spilled, reading, records)
                points = torch.from_numpy(pos if len(kept) == len(pos) else pos.take(kept, 0))
                xy = points[:, :2].contiguous()
                cells.update(self._core_cells(xy))
                self.check_count(len(cells))
                whole = records.view(f"V{records.itemsize}")
                for cell, rows, is_core in self.tiling._tiles(xy):
                    own, core = kept[rows.numpy()], is_core.numpy()
                    spilled.runs[cell].append(Run(path, file.tell(), len(own), bool(core.any())))
                    file.writelines([whole.take(own).data, (own + first).data, core.data])
                if self.conversion.ground == "terrain":
                    _spill_lowest(spilled, points * points.new_tensor(metres), file, path)
        return spilled

    def _core_cells(self, xy: torch.Tensor) -> Iterator[tuple[int, ...]]:
        """The tiles whose squares hold these points. It lets too many tiles be refused before the
        points are copied to them."""
        cells = self.tiling._cells(xy)
        if len(xy) and xy.abs().nan_to_num_(0, 0).max() >= 2**52 * self.tiling.size:
            self.check_count(_MOST_TILES + 1)
        cells = voxelize(cells, 1.0)[1]
        self.check_count(len(cells))
        return map(tuple, cells.tolist())

    def _note_ranges(self, spilled: Spilled, reading: Reading, records: np.ndarray) -> None:
        if self.conversion.lacks_largest and "y" in reading.fields:
            largest = largest_label(reading.labels(records))
            spilled.largest_label = max(spilled.largest_label, largest)
        for key in BANDS:
            for name in reading.fields.get(key, []):
                spilled.brighten(key, float(reading.table.column(records, name).max()))


def _spill_lowest(spilled: Spilled, pos: torch.Tensor, file: BinaryIO, path: Path) -> None:
    """Writes each cell's lowest point to every block of the terrain that it influences."""
    pos = pos[lowest_in_cells(pos)]
    for block, rows, _ in SampleMetricTiling(BLOCK, MARGIN + 1)._tiles(pos[:, :2]):
        spilled.lows[block].append(LowPoints(path, file.tell(), len(rows)))
        file.write(pos[rows].numpy().data)


def _chunks(
    conversion: Conversion, source: Path, part: tuple[int, int]
) -> Iterator[tuple[Reading, np.ndarray]]:
    """Reads a part in chunks. Only errors in here blame the source, and not those of writing."""
    with _opened(source) as table:
        reading = conversion.reading(table)
        for records in reading.chunks(*part):
            yield reading, records
