"""Reducing a cloud's attributes to one row for each voxel. Scriptable, for `torch_nagsample.nn`."""

from typing import NamedTuple

import torch
from torch import Tensor

from .._selection import _ragged
from .._selection._level import Table, empty_table
from .._selection._references import check_range, widened
from .._selection._roles import (
    default_role,
    describes_a_return,
    gathers,
    holds_labels,
    is_histogram,
    is_neighborhood,
    letters,
    pulse_codes,
)
from .._torch_private import assert_when_run
from ..data._survey import aggregate_valid, in_cells
from ..ops.group import aggregate, group_by, histogram, instance_overlaps, unit_rows
from ..ops.sample import sparse_sample
from ..ops.select import gather_rows
from ..ops.voxel import reduce_voxels


def as_coords(cells: Tensor, allow_negative: bool, batch: Tensor | None) -> Tensor:
    """The cells as int32. Unless they may be negative, those of each batch item start at 0."""
    everyone = torch.zeros_like(cells[:, 0])
    if not allow_negative:
        if batch is None:
            cells = cells - aggregate(cells, everyone, "min", 1)
        else:
            cells = cells - aggregate(cells, batch, "min").index_select(0, batch.long())
    # A negative cell fits int32 exactly if its bitwise complement does.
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
    """The voxel of each point, and the ways to reduce an attribute over them. `is_void` marks the
    points at which that attribute holds no-data."""

    def __init__(self, inverse: Tensor, cells: Tensor, is_void: Tensor | None) -> None:
        self.inverse = inverse
        self.cells = cells
        self.is_void = is_void

    def reduce(self, values: Tensor, reduction: str) -> Tensor:
        return aggregate_valid(values, self.inverse, reduction, self.cells.size(0), self.is_void)

    def members(self, sub: list[Tensor]) -> list[Tensor]:
        """Each voxel's raw points as `[pointers, ids]`. `sub` is that or `[ids]`, by point."""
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
        count, is_void = self.cells.size(0), self.is_void
        if is_histogram(labels):
            if labels.size(1) != bins:
                raise ValueError(f"'{key}' has {labels.size(1)} bins, but its hist_size is {bins}")
            return self.reduce(labels, "sum")
        if is_void is None:
            return histogram(labels, self.inverse, bins, count, out_of_range)
        valid = gather_rows([labels, self.inverse], (~is_void).nonzero()[:, 0])
        counts = histogram(valid[0].long(), valid[1], bins, count, out_of_range)
        if out_of_range == "last":  # A voxel with no valid label counts in the bin for others.
            voids = aggregate(is_void.long(), self.inverse, "sum", count)
            counts[:, -1] += voids * (counts.sum(1) == 0)
        return counts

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

    def typical_members(self, codes: list[Tensor], voids: list[Tensor]) -> Tensor:
        """Picks one representative point for each voxel.

        Each mask in `voids` rules out the points that it marks, unless it marks all that are left.
        Then each of `codes` keeps the points with its commonest value. The last point left wins.
        """
        group, count = self.inverse, self.cells.size(0)
        for is_void in voids:
            has_only_void = aggregate(is_void.long(), group, "min", count + 1)
            group = torch.where(
                is_void.long() == has_only_void.index_select(0, group), group, count
            )
        for values in codes:
            winners = aggregate(values, group, "vote", count + 1)
            group = group.masked_fill(values != gather_rows([winners], group)[0], count)
        ids = torch.arange(group.size(0), device=group.device)
        return aggregate(ids, group, "last", count + 1)[:count]

    def directions(self, normals: Tensor) -> Tensor:
        mean, last = self.reduce(normals, "mean"), self.reduce(normals, "last")
        units, is_void = unit_rows(mean, last), self.is_void
        if is_void is None:
            return units
        has_only_void = aggregate(is_void.long(), self.inverse, "min", units.size(0)) == 1
        return torch.where(has_only_void.unsqueeze(1), last, units)

    def by_rule(self, key: str, values: Tensor, rule: str) -> Tensor:
        if rule == "LABEL":
            return self.vote(key, values)
        if rule == "FLOAT_VOTE":
            return self.vote_among_floats(values)
        return self.directions(values) if rule == "DIRECTION" else self.reduce(values, rule)


class GridSettings(NamedTuple):
    size: list[float]
    rounding: str
    mode: str
    bins: dict[str, int]
    out_of_range: str
    reductions: dict[str, str]
    quantize_coords: bool
    allow_negative_coords: bool
    legacy: bool


def _rule(key: str, values: Tensor, role: str, settings: GridSettings) -> str:
    """How to reduce an attribute: a reduction of `aggregate`, or a rule of our own in capitals."""
    if is_neighborhood(key):
        return "FORGET"
    if key in settings.reductions:
        return settings.reductions[key]
    if gathers(key) != "":
        return gathers(key).upper()
    if settings.mode == "last":
        return "DRAW"
    if key in settings.bins:
        return "COUNT"
    if role == "category":
        return "FLOAT_VOTE" if values.is_floating_point() else "vote"
    if role == "direction" and values.is_floating_point():
        return "DIRECTION"
    rules = {"label": "LABEL", "record": "last", "reference": "last", "count": "sum"}
    return rules.get(role, "mean")


def _of_one_pulse(
    dense: dict[str, Tensor], rules: dict[str, str]
) -> tuple[list[str], list[Tensor]]:
    """The LAS fields that describe a laser pulse, and the codes by which to pick a point for them.

    A voxel takes all these fields from one point, since separate votes would mix several pulses.
    Both lists are empty if the cloud has no LAS codes.
    """
    names: dict[str, str] = {}
    keys: list[str] = []
    for key, rule in rules.items():
        if rule in ["vote", "FLOAT_VOTE"] and dense[key].dim() == 1:
            names[letters(key)] = key
        elif rule == "last" and describes_a_return(key):
            keys.append(key)
    codes: list[Tensor] = []
    flags: list[Tensor] = []
    for name in pulse_codes():
        if name in names:
            keys.append(names[name])
            values = dense[names[name]]
            if name in pulse_codes()[:2]:
                codes.append(values.long())
            else:
                flags = [values.long() if len(flags) == 0 else values.long().add(flags[0], alpha=4)]
    if len(codes + flags) == 0:
        return keys[:0], codes
    is_plain = rules.get("y", "") in ["LABEL", "COUNT"] and dense["y"].dim() == 1
    return keys, ([dense["y"].long()] if is_plain else codes[:0]) + codes + flags


def _is_compiling() -> bool:
    if not torch.jit.is_scripting():  # TorchScript skips the call only under this plain test.
        return torch.compiler.is_compiling()
    return False


def _naming_voxels(key: str, numbers: Tensor, inverse: Tensor) -> Tensor:
    """Turns numbers of points into those of their voxels. Negative padding stays."""
    numbers = widened(numbers)
    if not _is_compiling():
        check_range(key, numbers, inverse.size(0))
    voxels = gather_rows([inverse], numbers.clamp(min=0).flatten())[0].view(numbers.shape)
    return torch.where(numbers < 0, numbers, voxels.to(numbers.dtype))


def _kept_apart(dense: dict[str, Tensor]) -> Tensor | None:
    """Groups of points that must not share a voxel: batch items, and the withheld points in each.

    LAS marks a point as withheld to say that it is invalid, so it must not move a valid voxel.
    """
    batch = dense.get("batch")
    if "withheld" not in dense or dense["withheld"].dim() != 1:
        return batch
    is_withheld = dense["withheld"] == 1  # Other values are no-data, from files without the flag.
    if not _is_compiling() and not bool(is_withheld.any()):
        return batch
    return is_withheld.long() if batch is None else 2 * batch.long() + is_withheld.long()


def sample_grid(
    points: Table,
    stated: dict[str, str],
    tuples: dict[str, Tensor],
    settings: GridSettings,
    absolute: Tensor | None,
    no_data: dict[str, Tensor],
) -> tuple[Table, dict[str, Tensor]]:
    """Reduces the points' attributes to voxels.

    Args:
        points: The node attributes, with `pos`.
        stated: The roles that were stated, by attribute.
        tuples: The globals that list tuples of points, as `face` does.
        settings: The transform's settings.
        absolute: If given, the `[points, 3]` map coordinates that decide the cells.
        no_data: For some attributes, a `[points]` mask of the rows that have no value.

    Returns:
        The voxels' attributes, and the new globals: `grid_size` and the renumbered tuples.
    """
    dense = points.dense
    if "pos" not in dense:
        raise ValueError("GridSampling3D needs pos")
    rules: dict[str, str] = {}
    references: list[str] = []
    for key, values in dense.items():
        role = default_role(key, values)
        is_one_label = settings.legacy or (role == "category" and not is_histogram(values))
        role = stated.get(key, "label" if holds_labels(key) and is_one_label else role)
        rules[key] = _rule(key, values, role, settings)
        if role == "reference" and key not in settings.reductions:
            references.append(key)
    pulse, codes = _of_one_pulse(dense, rules)
    plain: list[str] = []
    for key in dense:
        if key in pulse and key not in settings.reductions:
            rules[key] = "MEMBER"
        elif rules[key].islower() and key not in no_data:
            plain.append(key)
    pos, size = dense["pos"], settings.size
    if absolute is not None:
        if len(size) not in [1, absolute.size(-1)]:
            raise ValueError(f"size has {len(size)} entries, but pos {absolute.size(-1)} columns")
        pos, size = in_cells(absolute, size), [1.0]
    results = reduce_voxels(
        pos,
        size,
        _kept_apart(dense),
        settings.rounding,
        [dense[key] for key in plain],
        [rules[key] for key in plain],
    )
    voxels, grid_size, reduced = Voxels(results[0], results[1], None), results[2], results[3:]
    if absolute is not None:
        grid_size = torch.tensor(settings.size, dtype=torch.float32, device=pos.device)
    voids: list[Tensor] = []
    for key in ["y"] + pulse:
        if key in no_data:
            voids.append(no_data[key])
    members = voxels.typical_members(codes, voids) if len(pulse) > 0 else voxels.inverse
    out = empty_table()
    drawn: list[str] = []
    for key, rule in rules.items():
        if key in plain:
            out.dense[key] = reduced[plain.index(key)]
        elif rule == "MEMBER":
            out.dense[key] = gather_rows([dense[key]], members)[0]
        elif rule == "MEMBERS":
            out.ragged[key] = voxels.members([dense[key]])
        elif rule == "INSTANCES":
            out.ragged[key] = voxels.instances(dense[key], dense.get("y"))
        elif rule == "DRAW":
            drawn.append(key)
        elif rule != "FORGET":
            valid = Voxels(voxels.inverse, voxels.cells, no_data.get(key))
            if rule == "COUNT":
                bins = settings.bins[key]
                out.dense[key] = valid.count_labels(key, dense[key], bins, settings.out_of_range)
            else:
                out.dense[key] = valid.by_rule(key, dense[key], rule)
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
        batch = voxels.reduce(dense["batch"], "last") if "batch" in dense else None
        out.dense["coords"] = as_coords(voxels.cells, settings.allow_negative_coords, batch)
    for key in references:
        if key in out.dense:
            out.dense[key] = _naming_voxels(key, out.dense[key], voxels.inverse)
    shared = {key: _naming_voxels(key, numbers, voxels.inverse) for key, numbers in tuples.items()}
    shared["grid_size"] = grid_size
    return out, shared
