"""What `voxelize` and `build` make of the points of one file or tile."""

import dataclasses
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from ..data._attributes import without
from ..data.data import Data
from ..data.nag import NAG
from ..io._codes import Pairs, as_pairs
from ..io._colors import RAW_COLORS
from ..io._fields import Reading, find_field
from ..io._files import require
from ..io._table import Table
from ..ops.group import aggregate
from ..transforms import GridSampling3D, _presets

_LEVELS_IN_VOXELS = (4, 12, 36)
_MOST_CLASSES = 256


def withheld_in(table: Table, records: np.ndarray) -> np.ndarray:
    field = find_field(table, "withheld")
    return np.zeros(len(records), bool) if field is None else table.column(records, field) > 0


def tell_of_withheld(path: object, count: int) -> None:
    if count:
        warnings.warn(f"{path}: {count:,} withheld points are left out", stacklevel=1)


def largest_label(reading: Reading, records: np.ndarray) -> int:
    """Or 0 where there are none."""
    labels = reading.column(records, "y") if "y" in reading.fields else np.zeros(0)
    return int(np.nan_to_num(labels, posinf=0).max(initial=0))


def _with_bar(steps: list[Any]) -> Iterator[Any]:
    for step in (
        bar := require("tqdm", "files").tqdm(steps, unit="step", disable=None, leave=False)
    ):
        bar.set_description(type(step).__name__)
        yield step


def _grids(voxels: Data, sizes: Sequence[float]) -> NAG:
    """Plain labels stay plain on every level, as histograms would differ in width between files."""
    labels = voxels.y
    if labels is None or labels.dim() > 1 or labels.is_floating_point():
        return NAG.from_grid(voxels, sizes, absolute=True)
    nag = NAG.from_grid(without(voxels, ["y"]), sizes, absolute=True)
    for i in nag.level_range:
        nag[i].y = aggregate(labels, nag.get_super_index(i), "vote", nag[i].num_nodes)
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

    @staticmethod
    def of(options: Namespace) -> "Conversion":
        shared = options.keys, options.label, as_pairs(options.remap), options.classes
        if options.command == "voxelize":
            return Conversion(options.size, *shared)
        size, levels = options.size or _presets.PRESETS[options.preset]["voxel"], None
        if options.preset is None:
            levels = options.levels or [size * factor for factor in _LEVELS_IN_VOXELS]
            if levels != sorted(set(levels)):
                raise ValueError(f"--levels must grow, but are {levels}")
        largest = max(options.remap.values()) if options.remap and options.preset else None
        return Conversion(size, *shared, levels, options.preset, options.layout, largest)

    @property
    def makes_nags(self) -> bool:
        return self.levels is not None or self.preset is not None

    @property
    def lacks_largest(self) -> bool:
        has_labels = self.keys is None or "y" in self.keys or self.label is not None
        return bool(self.preset) and has_labels and not self.classes and self.largest is None

    def reading(self, table: Table) -> Reading:
        reading = Reading(table, self.keys, self.label, self.remap, also=["withheld"])
        if self.makes_nags and self.keys is None:
            reading.fields.pop(RAW_COLORS, None)
        for key in ("core", "sub"):  # These lead back to the file's points.
            if self.makes_nags and key in reading.fields:
                reading.fields[f"{key}_"] = reading.fields.pop(key)
        if self.classes and "y" not in reading.fields:
            raise ValueError("--classes is given, but there are no labels, or --keys leaves y out")
        return reading

    def _warn_of_last_bin(self, cloud: Data, is_for_a_cloud_file: bool) -> None:
        """Where the other labels would pass for a class."""
        if not self.classes or cloud.y is None:
            return
        last = self.classes - 1
        is_class = (is_for_a_cloud_file and not self.remap) or (cloud.y == last).any()
        if is_class and ((cloud.y < 0) | (cloud.y > last)).any():
            warnings.warn(
                f"with --classes {self.classes}, labels outside 0 to {last} count as {last}; it "
                "needs a bin more than the classes",
                stacklevel=1,
            )

    def voxels(self, cloud: Data, is_for_a_cloud_file: bool = False) -> Data:
        self._warn_of_last_bin(cloud, is_for_a_cloud_file)
        if self.preset:
            is_few = self.largest is not None and self.largest < _MOST_CLASSES
            counted = max(self.largest or 0, 0) + 1 if is_few else None
            classes = self.classes - 1 if self.classes else counted
            return _presets.voxel_step(cloud, self.size, classes, absolute=True)(cloud)
        return GridSampling3D(
            self.size,
            hist_key="y" if self.classes else None,
            hist_size=self.classes,
            hist_out_of_range="last",
            reduce={"y": "mean"} if cloud.y is not None and cloud.y.is_floating_point() else {},
            absolute=True,
        )(cloud)

    def hierarchy(self, voxels: Data, shows_steps: bool = False) -> NAG:
        """`pos` is float32 in every file, so that any can be batched."""
        reach = float(voxels.pos.abs().max()) if voxels.num_nodes else 0
        if reach * torch.finfo(torch.float32).eps > self.size / 10:
            warnings.warn(
                f"float32 moves points {reach:.3g} from their origin by a part of a voxel that "
                "matters; use --tile",
                stacklevel=1,
            )
        voxels.pos = voxels.pos.float()
        if self.preset is None:
            return _grids(voxels, self.levels or [])
        # Segments are described by random samples, and a file must give the same on every run.
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            progress = _with_bar if shows_steps else None
            return _presets.with_every_level(voxels, self.preset, progress)
