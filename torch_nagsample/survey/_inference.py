"""Classifying a survey's points in tiles. Their answers are saved, so a stopped run goes on."""

import dataclasses
import math
import warnings
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from .._errors import naming
from ..data._survey import check_is_projected, metres_in_a_unit
from ..data.data import Data
from ..data.nag import NAG
from ..io._fields import Reading
from ..io._table import Table
from ..io.cloud import _opened
from ..ops.voxel import voxelize
from ..transforms import SampleMetricTiling, Transform
from ._conversion import Conversion, withheld_in
from ._features import fields_of, spelled
from ._inputs import checksum_of
from ._model import Design, Model

PREDICTION, CONFIDENCE = "prediction", "confidence"
_POINTS_IN_A_TILE = 250_000
# A tile's side is a whole number of cells, each this many times the preset's `ground_scale`.
_CELL, _LEAST_CELLS, _MOST_CELLS = 0.8, 3, 64
_OVERLAP = 1 / 16
# A file may be this many times as dense or as sparse as the NAGs that the model learned from. One
# that has few cells fills them only in part, so its density is not known.
_MOST_DENSITY_RATIO, _LEAST_CELLS_FOR_A_DENSITY = 4, 8


def _reading(table: Table, fields: Collection[str]) -> Reading:
    """Reads those of the fields that the file has, and never its labels."""
    reading = Reading(table, [], also=["withheld"])
    known = reading._attributes()
    reading.fields = {own: known[key] for own in fields if (key := spelled(own, known))}
    return reading


@dataclasses.dataclass(frozen=True)
class Inference(Conversion):
    """Builds a tile's superpoints by a model's recipe, and keeps only the model's answers."""

    model: str = ""  # Its file, which each worker reads.
    model_settings: dict[str, Any] = dataclasses.field(default_factory=dict)

    @staticmethod
    def of(design: Design, path: Path) -> "Inference":
        fields = [field for name in design.features for field in fields_of(name)]
        options = design.settings["voxel"], fields, design.label, design.remap, None
        return Inference(
            *options, preset=design.preset, model=str(path), model_settings=design.settings
        )

    @property
    def settings(self) -> dict[str, Any]:
        return self.model_settings

    @property
    def lacks_largest(self) -> bool:
        return False

    def options(self) -> dict[str, Any]:
        """Without the model's path, which a run that goes on may spell otherwise."""
        return super().options() | {"model": None}

    def reading(self, table: Table) -> Reading:
        return _reading(table, self.keys or [])

    def check_fields(self, readings: Sequence[Reading]) -> None:
        """`inspect` has checked each file."""

    def hierarchy(
        self, voxels: Data, shows_steps: bool = False, ground: Transform | None = None
    ) -> NAG:
        nag = super().hierarchy(voxels, shows_steps, ground)
        answers = zip((PREDICTION, CONFIDENCE), Model.load(Path(self.model)).classify(nag))
        return NAG([Data(sub=nag[0].sub, core=nag[0].core, **dict(answers))])


class Inspection(NamedTuple):
    checksum: int
    crs: str  # Empty if the file states none.
    metres: float  # The length of its unit on the map.
    crowding: float  # The count of points in the average point's cell, or 0 if there are none.
    cells: int


def _cell(inference: Inference) -> float:
    return _CELL * inference.settings["ground_scale"]


def inspect(inference: Inference, source: Path) -> Inspection:
    """Finds how dense a file is, and refuses one that lacks a feature of the model."""
    counts: Counter[tuple[int, ...]] = Counter()
    with _opened(source) as table:
        header, reading = table.header(), inference.reading(table)
    with naming(str(source)):
        check_is_projected(header)
    metres, blank = metres_in_a_unit(header)[0], set(reading.fields)
    with _opened(source) as table:
        for records in inference.reading(table).chunks():
            blank = {key for key in blank if not np.nan_to_num(reading.column(records, key)).any()}
            xy = table.positions(records)[~withheld_in(table, records), :2]
            owners, cells = voxelize(torch.from_numpy(xy), _cell(inference) / metres)
            counts.update(dict(zip(map(tuple, cells.tolist()), owners.bincount().tolist())))
    lacking = [key for key in inference.keys or [] if key in blank or key not in reading.fields]
    if counts and lacking:
        raise ValueError(
            f"{source}: it has no {lacking[0]}{', or only zeros' * (lacking[0] in blank)}, and the "
            "model needs that; train one on NAGs that were built with --keys that leave it out"
        )
    crowding = sum(count**2 for count in counts.values()) / max(counts.total(), 1)
    crs = str(header.get("crs_records") or "")
    return Inspection(checksum_of(source), crs, metres, crowding, len(counts))


def tell_of_other_densities(
    inference: Inference, usual: Sequence[float], files: Mapping[Path, Inspection]
) -> None:
    """Shapes are of a count of neighbours, so they look different at another density, and a model
    can miss a whole class there."""
    full = inference.size**-2  # More points than voxels change nothing.
    least, most = (min(own, full) for own in usual)
    densities = {
        path: own.crowding / _cell(inference) ** 2
        for path, own in files.items()
        if own.cells >= _LEAST_CELLS_FOR_A_DENSITY
    }
    if unusual := [
        path
        for path, own in densities.items()
        if not least / _MOST_DENSITY_RATIO <= min(own, full) <= most * _MOST_DENSITY_RATIO
    ]:
        density = densities[unusual[0]]
        others = f", as may those of {len(unusual) - 1} more files" if unusual[1:] else ""
        warnings.warn(
            f"{unusual[0]} has about {density:.1f} points a square metre, but the model learned "
            f"from about {usual[density > least]:.1f}, so its labels may be poor{others}; "
            "train on scans of its density",
            stacklevel=1,
        )


def sites(
    inference: Inference, files: Mapping[Path, Inspection]
) -> list[tuple[list[Path], SampleMetricTiling]]:
    """The files that are tiled together, with their tiles. Those without a CRS stand alone, since
    scans of different places may each start at the origin."""
    by_crs: dict[str | Path, list[Path]] = {}
    for path, own in files.items():
        if own.crowding:
            by_crs.setdefault(own.crs or path, []).append(path)
    found = []
    for paths in by_crs.values():
        cells = round(math.sqrt(_POINTS_IN_A_TILE / max(files[path].crowding for path in paths)))
        metres = min(max(cells, _LEAST_CELLS), _MOST_CELLS) * _cell(inference)
        side = metres / files[paths[0]].metres
        found.append((paths, SampleMetricTiling(side, side * _OVERLAP)))
    return found
