"""What `voxelize` and `build` make of the points of one file or tile."""

import dataclasses
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from .._optional import require
from ..data._attributes import without
from ..data._crs import frame_in
from ..data._survey import (
    HEADER,
    LABEL_CODES,
    RAW_COLORS,
    aggregate_valid,
    check_is_projected,
    header_of,
    in_metres,
    no_data_masks,
)
from ..data.data import Data
from ..data.nag import NAG
from ..io._codes import Pairs
from ..io._fields import Reading, find_field, label_field
from ..io._table import Table
from ..transforms import GridSampling3D, Transform, _presets
from ._memory import check_room

_MOST_CLASSES = 256
# A cell of this many degrees is about 100 m wide, so a larger size was meant in metres.
_MOST_DEGREES = 0.001
# Less than any preset needs for a voxel.
_LEAST_BYTES_FOR_SUPERPOINTS = 400


def withheld_in(table: Table, records: np.ndarray) -> np.ndarray:
    field = find_field(table, "withheld")
    return np.zeros(len(records), bool) if field is None else table.column(records, field) > 0


def tell_of_withheld(path: object, count: int) -> None:
    if count:
        warnings.warn(f"{path}: {count:,} withheld points are left out", stacklevel=1)


def largest_label(labels: np.ndarray) -> int:
    """The largest label, or 0 if there are none, or if they are measures with fractions."""
    if labels.dtype.kind == "f" and (np.abs(labels - np.rint(labels)) > 0).any():
        return 0
    largest = int(np.nan_to_num(labels, posinf=0).max(initial=0))
    if largest >= _MOST_CLASSES:
        raise ValueError(
            f"it holds the label {largest}, and histograms have at most {_MOST_CLASSES} bins; "
            "choose the classes with --remap, or leave y out of --keys"
        )
    return largest


def last_bin_of(classes: int | None, largest: int | None) -> int:
    """The bin for other labels: the last of `classes`, or else the one after the largest label."""
    return classes - 1 if classes else max(largest or 0, 0) + 1


def _with_bar(steps: list[Any]) -> Iterator[Any]:
    for step in (
        bar := require("tqdm", "files").tqdm(steps, unit="step", disable=None, leave=False)
    ):
        bar.set_description(type(step).__name__)
        yield step


def _grids(voxels: Data, sizes: Sequence[float]) -> NAG:
    """Builds nested grids. Plain labels stay plain on every level, as histograms would differ in
    width between files."""
    labels = voxels.y
    if labels is None or labels.dim() > 1 or labels.is_floating_point():
        return NAG.from_grid(voxels, sizes, absolute=True)
    nag = NAG.from_grid(without(voxels, ["y"]), sizes, absolute=True)
    is_void = no_data_masks(voxels).get("y")
    for i in nag.level_range:
        nag[i].y = aggregate_valid(
            labels, nag.get_super_index(i), "vote", nag[i].num_nodes, is_void
        )
    return nag


@dataclasses.dataclass(frozen=True)
class Conversion:
    size: float
    keys: list[str] | None
    label: str | None
    remap: Pairs | None
    classes: int | None
    levels: list[float] | None = None
    preset: str | None = None
    layout: str = "v3"
    # The largest label in all the files, which makes their histograms equally wide.
    largest: int | None = None

    @property
    def makes_nags(self) -> bool:
        return self.levels is not None or self.preset is not None

    @property
    def settings(self) -> dict[str, Any]:
        """The preset's settings, or none without a preset."""
        return _presets.PRESETS[self.preset] if self.preset else {}

    @property
    def ground(self) -> str | None:
        return self.settings.get("ground_model")

    @property
    def lacks_largest(self) -> bool:
        has_labels = self.keys is None or "y" in self.keys or self.label is not None
        return bool(self.preset) and has_labels and not self.classes and self.largest is None

    def options(self) -> dict[str, Any]:
        return dataclasses.asdict(self) | {"edition": self.preset and _presets.EDITION}

    def check_units(self, header: Mapping[str, Any]) -> None:
        unit = frame_in(header).unit
        if self.preset or (unit and unit.metres is None and self.size > _MOST_DEGREES):
            check_is_projected(header)

    def reading(self, table: Table) -> Reading:
        """Plans how a file is read. It may lack a field that is asked for, as long as
        `check_fields` finds another file that has it."""
        has_labels = (
            find_field(table, self.label) if self.label else label_field(table, None)
        ) is not None
        chosen = (self.label, self.remap) if has_labels else (None, None)
        reading = Reading(table, None, *chosen, also=["withheld"])
        if not has_labels and "y" in reading.fields:  # Its classification is not what was chosen.
            reading.fields[str(reading.label)] = reading.fields.pop("y")
        if self.keys is not None:
            keys = self.keys + ["y"] * bool(self.label or self.remap)
            reading.fields = {key: own for key, own in reading.fields.items() if key in keys}
        if self.makes_nags and self.keys is None:
            reading.fields.pop(RAW_COLORS, None)
        for key in ("core", "sub"):  # These lead back to the file's points.
            if self.makes_nags and key in reading.fields:
                reading.fields[f"{key}_"] = reading.fields.pop(key)
        return reading

    def check_fields(self, readings: Sequence[Reading]) -> None:
        found = {"pos", "pos_offset", HEADER}.union(*(reading.fields for reading in readings))
        found |= {key.removesuffix("_") for key in found & {"core_", "sub_"}}
        table = readings[0].table
        if self.label and "y" not in found:
            raise ValueError(f"there is no field {self.label!r}, only {', '.join(table.names)}")
        if missing := [key for key in self.keys or [] if key not in found]:
            known = ", ".join(dataclasses.replace(self, keys=None).reading(table).fields)
            raise ValueError(f"there is no {missing[0]!r} for --keys, only {known}")
        for name in ("remap", "classes"):
            if getattr(self, name) and "y" not in found:
                raise ValueError(f"--{name} is given, but there are no labels, or --keys has no y")

    def _last_bin_holds(self, cloud: Data) -> str | None:
        """What the last bin of the histograms counts: "other" if some labels lie outside the bins,
        or else "class" if some equal its number. `label` needs this to read a prediction of that
        bin."""
        if cloud.y is None or not (self.classes or self.largest is not None):
            return None
        last = last_bin_of(self.classes, self.largest)
        has_own = bool((cloud.y == last).any())
        if not ((cloud.y < 0) | (cloud.y > last)).any():
            return "class" if has_own else None
        if self.remap and any(new == last for _, new in self.remap):
            raise ValueError(
                f"with --classes {self.classes}, the codes that --remap does not list would count "
                f"as class {last}; give --classes {last + 2}"
            )
        if has_own:
            warnings.warn(
                f"with --classes {self.classes}, the label {last} is counted with the labels "
                "outside the classes; if it is a class, give a bin more",
                stacklevel=1,
            )
        return "other"

    def voxels(self, cloud: Data) -> tuple[Data, str | None]:
        """The cloud's voxels, in metres under a preset, and what their last bin holds."""
        last_bin, step = self._last_bin_holds(cloud), self._voxel_step(cloud)
        voxels = step(in_metres(cloud) if self.preset else cloud)
        if last_bin == "other" and voxels.y.dim() == 2:
            _presets.mark_last_bin(voxels)
        return voxels, last_bin

    def _voxel_step(self, cloud: Data) -> Transform:
        if self.preset:
            classes = last_bin_of(self.classes, self.largest)
            return _presets.voxel_step(cloud, self.size, classes, absolute=True)
        return GridSampling3D(
            self.size,
            hist_key="y" if self.classes and cloud.y is not None else None,
            hist_size=self.classes,
            hist_out_of_range="last",
            reduce={"y": "mean"} if cloud.y is not None and cloud.y.is_floating_point() else {},
            absolute=True,
        )

    def for_a_cloud_file(self, cloud: Data) -> Data:
        """Voxels for a LAS or PLY file. It keeps its source's scale, and a voxel outside the
        classes keeps its commonest code."""
        if "extent" in header_of(cloud):
            del cloud[HEADER]["extent"]
        if self.classes and cloud.y is not None and not self.remap:
            cloud.set("y_", cloud.y, "node", "category")
            if void := header_of(cloud).get("no_data", {}).get("y"):
                cloud[HEADER]["no_data"]["y_"] = void
            kept = [[code, code] for code in range(self.classes - 1)]
            origin = cloud._values.get(LABEL_CODES, {}) | {"key": "y_", "remap": kept}
            cloud.set(LABEL_CODES, origin, "global")
        return cloud

    def hierarchy(
        self, voxels: Data, shows_steps: bool = False, ground: Transform | None = None
    ) -> NAG:
        """Builds the NAG. Its `pos` is float32, unless that would move a point by a tenth of a
        voxel."""
        reach = float(voxels.pos.abs().max()) if voxels.num_nodes else 0
        if reach * torch.finfo(torch.float32).eps <= self.size / 10:
            voxels.pos = voxels.pos.float()
        if self.preset is None:
            return _grids(voxels, self.levels or [])
        check_room(voxels.num_nodes, _LEAST_BYTES_FOR_SUPERPOINTS)
        # Segments are described by random samples, and a file must give the same on every run.
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            progress = _with_bar if shows_steps else None
            return _presets.with_every_level(voxels, self.preset, self.settings, progress, ground)
