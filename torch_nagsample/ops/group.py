"""Renumbering, listing and reducing groups."""

from typing import Any

import torch
from torch import Tensor

from ._arguments import expect
from ._fake import fake, given_or_unknown, indices, pointer_count, unknown_length


def consecutive_cluster(src: Tensor) -> tuple[Tensor, Tensor]:
    """`(inverse, perm)`: each value's rank among the distinct values, and their last positions.

    >>> ns.consecutive_cluster(torch.tensor([40, 7, 40]))
    (tensor([1, 0, 1]), tensor([1, 2]))
    """
    if not torch.jit.is_scripting():
        expect(Tensor, src=src)
    return torch.ops.nagsample.consecutive_cluster(src)


def group_by(index: Tensor, num_groups: int | None = None) -> tuple[Tensor, Tensor]:
    """`(pointers, order)`: group g holds `order[pointers[g]:pointers[g + 1]]`, ascending.

    >>> ns.group_by(torch.tensor([1, 0, 1]))
    (tensor([0, 1, 3]), tensor([1, 0, 2]))
    """
    if not torch.jit.is_scripting():
        expect(Tensor, index=index)
        expect(int, num_groups=num_groups)
    return torch.ops.nagsample.group_by(index, num_groups)


def aggregate(
    src: Tensor, index: Tensor, reduce: str = "mean", num_groups: int | None = None
) -> Tensor:
    """One row for each group: "sum", "mean", "min", "max", "first", "last" or "vote".

    Empty groups give 0. A mean keeps the type of `src` and rounds integers down; a sum of integers
    is int64. A vote gives the commonest value, the smallest on a tie.

    NaN wins "min" and "max", whose gradient goes to the first member that holds the value. Float
    sums accumulate in float64: members in ascending order in runs of 256, then the runs' sums by
    the same rule.

    >>> ns.aggregate(torch.tensor([1.0, 2, 7]), torch.tensor([0, 0, 1]), "mean")
    tensor([1.5000, 7.0000])
    """
    if not torch.jit.is_scripting():
        expect(Tensor, src=src, index=index)
        expect(str, reduce=reduce)
        expect(int, num_groups=num_groups)
    return torch.ops.nagsample.aggregate(src, index, reduce, num_groups)


def histogram(
    labels: Tensor,
    index: Tensor,
    num_bins: int,
    num_groups: int | None = None,
    out_of_range: str = "error",
) -> Tensor:
    """Each group's count of each label, as int64 `[groups, num_bins]`.

    A label outside the bins is an "error", or else "ignore" drops it and "last" counts it in the
    last bin.

    >>> ns.histogram(torch.tensor([2, 2, 0]), index=torch.tensor([0, 0, 1]), num_bins=3).tolist()
    [[0, 0, 2], [1, 0, 0]]
    """
    if not torch.jit.is_scripting():
        expect(Tensor, labels=labels, index=index)
        expect(int, num_bins=num_bins, num_groups=num_groups)
        expect(str, out_of_range=out_of_range)
    return torch.ops.nagsample.histogram(labels, index, num_bins, num_groups, out_of_range)


def instance_overlaps(
    index: Tensor, obj: Tensor, count: Tensor, y: Tensor, num_groups: int | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """`(pointers, obj, count, y)`: each group's distinct objects, ascending, with their summed
    counts and the label of the pair's last element.

    >>> index, obj = torch.tensor([0, 0, 0, 1]), torch.tensor([8, 7, 8, 8])
    >>> pointers, obj, count, y = ns.instance_overlaps(index, obj, torch.ones_like(obj), y=obj % 2)
    >>> pointers.tolist(), obj.tolist(), count.tolist()
    ([0, 2, 3], [7, 8, 8], [1, 2, 1])
    """
    if not torch.jit.is_scripting():
        expect(Tensor, index=index, obj=obj, count=count, y=y)
        expect(int, num_groups=num_groups)
    return torch.ops.nagsample.instance_overlaps(index, obj, count, y, num_groups)


@fake("consecutive_cluster")
def _fake_consecutive_cluster(src: Tensor) -> tuple[Tensor, Tensor]:
    return indices(src, src.shape[0]), indices(src, unknown_length())


@fake("group_by")
def _fake_group_by(index: Tensor, num_groups: int | None = None) -> tuple[Tensor, Tensor]:
    return indices(index, pointer_count(num_groups)), indices(index, index.shape[0])


@fake("aggregate")
def _fake_aggregate(
    src: Tensor, index: Tensor, reduce: str = "mean", num_groups: int | None = None
) -> Tensor:
    dtype = torch.long if reduce == "sum" and not src.is_floating_point() else src.dtype
    return src.new_empty((given_or_unknown(num_groups), *src.shape[1:]), dtype=dtype)


@fake("histogram")
def _fake_histogram(
    labels: Tensor, index: Tensor, num_bins: int, num_groups: int | None = None, *_: Any
) -> Tensor:
    return indices(index, given_or_unknown(num_groups), num_bins)


@fake("instance_overlaps")
def _fake_instance_overlaps(
    index: Tensor, obj: Tensor, count: Tensor, y: Tensor, num_groups: int | None = None
) -> tuple[Tensor, ...]:
    pointers, pairs = indices(index, pointer_count(num_groups)), unknown_length()
    return pointers, indices(index, pairs), indices(index, pairs), indices(index, pairs)


@fake("_first_holders")
def _fake_first_holders(src: Tensor, index: Tensor, extremes: Tensor) -> Tensor:
    return indices(src, *extremes.shape)


@fake("_unit_rows")
def _fake_unit_rows(src: Tensor, fallback: Tensor) -> Tensor:
    return src.new_empty(src.shape)
