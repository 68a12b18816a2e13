"""Reducing a cloud's attributes to one row for each voxel. Scriptable, for `torch_nagsample.nn`."""

import warnings
from typing import NamedTuple

import torch
from torch import Tensor

from .._torch_private import assert_when_run
from ..data import _ragged
from ..data._level import Table, empty_table
from ..data._roles import default_role, gathers, holds_labels, is_histogram, is_neighborhood
from ..ops.group import aggregate, group_by, histogram, instance_overlaps
from ..ops.sample import sparse_sample
from ..ops.select import gather_rows


def as_coords(cells: Tensor, allow_negative: bool) -> Tensor:
    everyone = torch.zeros_like(cells[:, 0])
    if not allow_negative:
        cells = cells - aggregate(cells, everyone, "min", 1)
    # A negative cell counts as its complement, which is as far from fitting.
    reach: int = aggregate(torch.maximum(cells, ~cells), everyone, "max", 1).max().tolist()  # type: ignore[assignment]
    if not torch.jit.is_scripting() and torch.compiler.is_compiling():
        assert_when_run(reach <= 2147483647)
    elif reach > 2147483647:
        raise ValueError(
            f"the cells reach {reach}, which coords (int32) cannot hold; "
            "subtract an offset from pos, or use a larger size"
        )
    return cells.to(torch.int32)


class Voxels:
    """The voxel of each point, and the ways to reduce an attribute over them."""

    def __init__(self, inverse: Tensor, cells: Tensor) -> None:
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
            labels = y.long().argmax(1) if is_histogram(y) else y.long()
        ones = torch.ones_like(self.inverse)
        pointers, ids, count, last = instance_overlaps(
            self.inverse, obj, ones, labels, self.cells.size(0)
        )
        return [pointers, ids, count, last]

    def count_labels(self, key: str, labels: Tensor, bins: int, out_of_range: str) -> Tensor:
        if not is_histogram(labels):
            return histogram(labels, self.inverse, bins, self.cells.size(0), out_of_range)
        if labels.size(1) != bins:
            raise ValueError(f"'{key}' has {labels.size(1)} bins, but its hist_size is {bins}")
        return self.reduce(labels, "sum")

    def vote(self, key: str, labels: Tensor) -> Tensor:
        if is_histogram(labels):
            return self.reduce(labels, "sum").argmax(1)
        if labels.is_floating_point():
            raise TypeError(
                f"'{key}' holds floats, which cannot vote; cast it to integers, "
                "or name another reduction for it in `reduce`"
            )
        return self.reduce(labels, "vote")

    def vote_among_floats(self, values: Tensor) -> Tensor:
        distinct, ranks = torch.unique(values, return_inverse=True)
        return distinct[self.reduce(ranks, "vote")]

    def directions(self, normals: Tensor) -> Tensor:
        mean, last = self.reduce(normals, "mean"), self.reduce(normals, "last")
        return torch.ops.nagsample._unit_rows(mean, last)


class GridSettings(NamedTuple):
    size: list[float]
    rounding: str
    mode: str
    bins: dict[str, int]
    out_of_range: str
    reductions: dict[str, str]
    quantize_coords: bool
    allow_negative_coords: bool


def _rule(key: str, values: Tensor, role: str, settings: GridSettings) -> str:
    """A reduction of `aggregate`, or else what is done instead, in capitals."""
    if is_neighborhood(key):
        return "FORGET"
    if key in settings.reductions:
        return settings.reductions[key]
    if gathers(key) != "":
        return gathers(key).upper()
    if role == "reference":
        return "DROP"
    if settings.mode == "last":
        return "DRAW"
    if key in settings.bins:
        return "COUNT"
    if role == "category":
        return "FLOAT_VOTE" if values.is_floating_point() else "vote"
    if role == "direction" and values.is_floating_point():
        return "DIRECTION"
    return {"label": "LABEL", "record": "last", "count": "sum"}.get(role, "mean")


def _warn(dropped: list[str], guessed: list[str]) -> None:
    if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript skips only a plain test)
        if torch.compiler.is_compiling():
            return
    if len(dropped) > 0:
        warnings.warn(
            f"GridSampling3D drops {', '.join(dropped)}, as the points that they name are merged",
            stacklevel=6,
        )
    if len(guessed) > 0:
        warnings.warn(
            f"GridSampling3D averages the integers in {', '.join(guessed)}. Choose with `reduce=`, "
            "or with `data.set(key, value, role=...)`: 'category' votes, and 'measure' averages",
            stacklevel=6,
        )


def sample_grid(
    points: Table, stated: dict[str, str], tuples: list[str], settings: GridSettings
) -> tuple[Table, Tensor]:
    """The voxels' attributes, and `grid_size`. `stated` has the roles that are not left to the
    table, and `tuples` the globals that the caller drops, as they name points."""
    dense = points.dense
    if "pos" not in dense:
        raise ValueError("GridSampling3D needs pos")
    rules: list[tuple[str, str, int]] = []
    plain: list[Tensor] = []
    reductions: list[str] = []
    dropped, guessed = list(tuples), torch.jit.annotate(list[str], [])
    for key, values in dense.items():
        role = stated.get(key, "label" if holds_labels(key) else default_role(key, values))
        rule = _rule(key, values, role, settings)
        if rule == "DROP":
            dropped.append(key)
        elif role == "guess" and rule == "mean" and key not in settings.reductions:
            guessed.append(key)
        rules.append((key, rule, len(plain)))
        if rule.islower():
            plain.append(values)
            reductions.append(rule)
    _warn(dropped, guessed)
    results = torch.ops.nagsample._reduce_voxels(
        dense["pos"], settings.size, dense.get("batch"), settings.rounding, plain, reductions
    )
    voxels, grid_size, reduced = Voxels(results[0], results[1]), results[2], results[3:]
    out = empty_table()
    drawn: list[str] = []
    for key, rule, position in rules:
        if rule.islower():
            out.dense[key] = reduced[position]
        elif rule == "MEMBERS":
            out.ragged[key] = voxels.members([dense[key]])
        elif rule == "INSTANCES":
            out.ragged[key] = voxels.instances(dense[key], dense.get("y"))
        elif rule == "DRAW":
            drawn.append(key)
        elif rule == "COUNT":
            bins = settings.bins[key]
            out.dense[key] = voxels.count_labels(key, dense[key], bins, settings.out_of_range)
        elif rule == "LABEL":
            out.dense[key] = voxels.vote(key, dense[key])
        elif rule == "FLOAT_VOTE":
            out.dense[key] = voxels.vote_among_floats(dense[key])
        elif rule == "DIRECTION":
            out.dense[key] = voxels.directions(dense[key])
    for key, ragged in points.ragged.items():
        if len(ragged) == 2:
            out.ragged[key] = voxels.members(ragged)
        else:
            out.ragged[key] = _ragged.merge_instances(ragged, voxels.inverse, voxels.cells.size(0))
    if settings.mode == "last":
        idx = sparse_sample(voxels.inverse, 1, 1)[0]
        for key, values in zip(drawn, gather_rows([dense[key] for key in drawn], idx)):
            out.dense[key] = values
    if settings.quantize_coords:
        out.dense["coords"] = as_coords(voxels.cells, settings.allow_negative_coords)
    return out, grid_size
