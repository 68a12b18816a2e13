"""Reducing a cloud's attributes to one row for each voxel. Scriptable, for `torch_nagsample.nn`."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..data import _ragged
from ..data._level import Table, empty_table
from ..ops.group import aggregate, group_by, histogram, instance_overlaps
from ..ops.sample import sparse_sample
from ..ops.select import gather_rows
from ..ops.voxel import voxelize


def as_coords(cells: Tensor, allow_negative: bool) -> Tensor:
    everyone = torch.zeros_like(cells[:, 0])
    if not allow_negative:
        cells = cells - aggregate(cells, everyone, "min", 1)
    # A negative cell counts as its complement, which is as far from fitting.
    reach: int = aggregate(torch.maximum(cells, ~cells), everyone, "max", 1).max().tolist()  # type: ignore[assignment]
    if not torch.jit.is_scripting() and torch.compiler.is_compiling():
        torch._check(reach <= 2147483647)
    elif reach > 2147483647:
        raise ValueError(
            f"the cells reach {reach}, which coords (int32) cannot hold; "
            "subtract an offset from pos, or use a larger size"
        )
    return cells.to(torch.int32)


def _is_histogram(labels: Tensor) -> bool:
    return labels.dim() == 2 and labels.size(1) > 1


class Voxels:
    """The voxel of each point, and the ways to reduce an attribute over them."""

    def __init__(self, pos: Tensor, size: list[float], batch: Tensor | None, rounding: str) -> None:
        inverse, cells = voxelize(pos, size, batch, rounding)
        self.inverse = inverse
        self.cells = cells

    def reduce(self, values: Tensor, reduction: str) -> Tensor:
        return aggregate(values, self.inverse, reduction, self.cells.size(0))

    def members(self, sub: list[Tensor]) -> list[Tensor]:
        """From `[ids]` or `[pointers, ids]`."""
        pointers, order = group_by(self.inverse, self.cells.size(0))
        if len(sub) == 1:
            return [pointers] + gather_rows([sub[0].reshape(-1)], order)
        packed = _ragged.select(sub, order)
        return [packed[0].index_select(0, pointers), packed[1]]

    def instances(self, obj: Tensor, y: Tensor | None) -> list[Tensor]:
        if y is None:
            labels = torch.zeros_like(self.inverse)
        else:
            labels = y.long().argmax(1) if _is_histogram(y) else y.long()
        ones = torch.ones_like(self.inverse)
        pointers, ids, count, last = instance_overlaps(
            self.inverse, obj, ones, labels, self.cells.size(0)
        )
        return [pointers, ids, count, last]

    def count_labels(self, key: str, labels: Tensor, bins: int, out_of_range: str) -> Tensor:
        if not _is_histogram(labels):
            return histogram(labels, self.inverse, bins, self.cells.size(0), out_of_range)
        if labels.size(1) != bins:
            raise ValueError(f"'{key}' has {labels.size(1)} bins, but its hist_size is {bins}")
        return self.reduce(labels, "sum")

    def by_name(self, key: str, values: Tensor) -> Tensor:
        if key in ["y", "super_index", "is_val"]:
            if _is_histogram(values):
                return self.reduce(values, "sum").argmax(1)
            if values.is_floating_point():
                raise TypeError(
                    f"'{key}' holds floats, which cannot vote; cast it to integers, "
                    "or name another reduction for it in `reduce`"
                )
            return self.reduce(values, "vote")
        if values.dtype == torch.bool:
            return self.reduce(values, "vote")
        if key in ["batch", "node_id"]:
            return self.reduce(values, "last")
        if key == "normal" and values.is_floating_point():
            mean, last = self.reduce(values, "mean"), self.reduce(values, "last")
            return torch.ops.nagsample._unit_rows(mean, last)
        return self.reduce(values, "mean")


class GridSettings(NamedTuple):
    size: list[float]
    rounding: str
    mode: str
    bins: dict[str, int]
    out_of_range: str
    reductions: dict[str, str]
    quantize_coords: bool
    allow_negative_coords: bool


def sample_grid(points: Table, settings: GridSettings) -> Table:
    size, rounding, mode, bins, out_of_range, reductions, quantize, allow_negative = settings
    if "pos" not in points.dense:
        raise ValueError("GridSampling3D needs pos")
    voxels = Voxels(points.dense["pos"], size, points.dense.get("batch"), rounding)
    out, drawn = empty_table(), empty_table()
    for key, values in points.dense.items():
        if key in ["neighbor_index", "neighbor_distance"]:
            continue
        elif key in reductions:
            out.dense[key] = voxels.reduce(values, reductions[key])
        elif key == "sub":
            out.ragged[key] = voxels.members([values])
        elif key in ["obj", "obj_pred"]:
            out.ragged[key] = voxels.instances(values, points.dense.get("y"))
        elif mode == "last":
            drawn.dense[key] = values
        elif key in bins:
            out.dense[key] = voxels.count_labels(key, values, bins[key], out_of_range)
        else:
            out.dense[key] = voxels.by_name(key, values)
    for key, ragged in points.ragged.items():
        if len(ragged) == 2:
            out.ragged[key] = voxels.members(ragged)
        else:
            out.ragged[key] = _ragged.merge_instances(ragged, voxels.inverse, voxels.cells.size(0))
    if mode == "last":
        drawn.idx = sparse_sample(voxels.inverse, 1, 1)[0]
        out.dense.update(drawn.gather_dense())
    if quantize:
        out.dense["coords"] = as_coords(voxels.cells, allow_negative)
    return out
