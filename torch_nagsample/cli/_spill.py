"""Sorting a survey's records by tile, through files, so that memory follows the tile."""

import dataclasses
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from ..io._fields import Reading
from ..io._provenance import Fingerprint
from ..io.cloud import _opened
from ..transforms import SampleMetricTiling
from ._conversion import Conversion, largest_label, withheld_in

# A worker's share of a large file. It is a whole number of LAZ chunks.
_PART_POINTS = 10_000_000

Cell = tuple[int, int]


class Run(NamedTuple):
    """Records of one tile that lie together in a file, followed by their ids and `core`."""

    path: Path
    offset: int
    points: int
    has_core: bool
    checksum: int

    def records(self, dtype: np.dtype) -> np.ndarray:
        return np.fromfile(self.path, dtype, self.points, offset=self.offset)

    def ids_and_core(self, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
        with self.path.open("rb") as file:
            file.seek(self.offset + self.points * dtype.itemsize)
            return np.fromfile(file, np.int64, self.points), np.fromfile(file, bool, self.points)


@dataclasses.dataclass
class Spilled:
    """A file, or a part of it."""

    fingerprint: Fingerprint
    runs: dict[Cell, list[Run]] = dataclasses.field(default_factory=lambda: defaultdict(list))
    brightest: float = 0
    largest_label: int = 0
    withheld: int = 0

    def extend(self, later: "Spilled") -> None:
        self.fingerprint.extend(later.fingerprint)
        for cell, runs in later.runs.items():
            self.runs[cell] += runs
        self.brightest = max(self.brightest, later.brightest)
        self.largest_label = max(self.largest_label, later.largest_label)
        self.withheld += later.withheld


def parts_of(reading: Reading) -> Iterator[tuple[int, int]]:
    count = reading.table.count
    step = _PART_POINTS if reading.table.can_seek else max(count, 1)
    return ((start, min(start + step, count)) for start in range(0, count, step))


def spill(
    conversion: Conversion,
    tiling: SampleMetricTiling,
    source: Path,
    part: tuple[int, int],
    path: Path,
) -> Spilled:
    spilled = Spilled(Fingerprint(part[0]))
    with path.open("wb") as file:
        for reading, records in _chunks(conversion, source, part):
            table, first = reading.table, spilled.fingerprint.next_id
            pos, kept = table.positions(records), np.flatnonzero(~withheld_in(table, records))
            spilled.fingerprint.add(pos)
            spilled.withheld += len(records) - len(kept)
            spilled.largest_label = max(spilled.largest_label, largest_label(reading, records))
            colours = (table.column(records, name).max() for name in reading.fields.get("rgb", []))
            spilled.brightest = max([spilled.brightest, *map(float, colours)])
            xy, whole = (
                torch.from_numpy(pos[:, :2].take(kept, 0)),
                records.view(f"V{records.itemsize}"),
            )
            for cell, points, is_core in tiling._tiles(xy):
                own, core = kept[points.numpy()], is_core.numpy()
                content = b"".join([whole.take(own).data, (own + first).data, core.data])
                run = Run(path, file.tell(), len(own), bool(core.any()), zlib.crc32(content))
                spilled.runs[cell].append(run)
                file.write(content)
    return spilled


def _chunks(
    conversion: Conversion, source: Path, part: tuple[int, int]
) -> Iterator[tuple[Reading, np.ndarray]]:
    """Apart from the writing, whose errors are not the source's."""
    with _opened(source) as table:
        reading = conversion.reading(table)
        for records in reading.chunks(*part):
            yield reading, records
