"""Renumbering, listing and reducing groups."""

from typing import Any

import torch
from torch import Tensor

from ._arguments import check_types
from ._fake import fake, given_or_unknown, indices, pointer_count, unknown_length


@check_types
def consecutive_cluster(src: Tensor) -> tuple[Tensor, Tensor]:
    """Renumbers integers from 0 without gaps, in ascending order, as PyG's function does.

    Args:
        src: `[n]` of integers, with any values.

    Returns:
        `(inverse, perm)`, both int64. `inverse` is `[n]`, each value's rank among the distinct
        values. `perm` is `[distinct values]`, the last position of each in `src`.

    >>> ns.consecutive_cluster(torch.tensor([40, 7, 40]))
    (tensor([1, 0, 1]), tensor([1, 2]))
    """
    return torch.ops.nagsample.consecutive_cluster(src)


def consecutive_below(src: Tensor, limit: int) -> tuple[Tensor, Tensor]:
    """`consecutive_cluster` for values in a known range, which spares a GPU one wait.

    Args:
        src: `[n]` of integers in `[0, limit)`.
        limit: The end of that range.

    Returns:
        `(inverse, perm)`, as from `consecutive_cluster`.

    >>> ns.ops.group.consecutive_below(torch.tensor([40, 7, 40]), 50)
    (tensor([1, 0, 1]), tensor([1, 2]))
    """
    return torch.ops.nagsample._consecutive_below(src, limit)


@fake("consecutive_cluster")
@fake("_consecutive_below")
def _fake_consecutive_cluster(src: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return indices(src, src.shape[0]), indices(src, unknown_length())


@check_types
def group_by(index: Tensor, num_groups: int | None = None) -> tuple[Tensor, Tensor]:
    """Lists the members of each group, in CSR form.

    Args:
        index: `[n]` of integers, each element's group.
        num_groups: The count of groups. By default it is `index.max() + 1`.

    Returns:
        `(pointers, order)`, int64 of the shapes `[groups + 1]` and `[n]`. Group `g` has the
        elements `order[pointers[g]:pointers[g + 1]]`, ascending.

    >>> ns.group_by(torch.tensor([1, 0, 1]))
    (tensor([0, 1, 3]), tensor([1, 0, 2]))
    """
    return torch.ops.nagsample.group_by(index, num_groups)


def list_groups(index: Tensor, num_groups: int | None, trusted: bool) -> tuple[Tensor, Tensor]:
    """`group_by` for an index that may be trusted.

    Args:
        index, num_groups: As for `group_by`.
        trusted: Whether the indices came from an operator, so that a GPU need not wait for their
            check.

    Returns:
        `(pointers, order)`, as from `group_by`.

    >>> ns.ops.group.list_groups(torch.tensor([1, 0, 1]), 2, True)
    (tensor([0, 1, 3]), tensor([1, 0, 2]))
    """
    return torch.ops.nagsample._group_by(index, num_groups, trusted)


@fake("group_by")
@fake("_group_by")
def _fake_group_by(index: Tensor, num_groups: int | None = None, *_: Any) -> tuple[Tensor, Tensor]:
    return indices(index, pointer_count(num_groups)), indices(index, index.shape[0])


@check_types
def sort_codes(codes: Tensor) -> tuple[Tensor, Tensor]:
    """Sorts each row of integers, and inverts its order. Equal values stay in their order.

    Args:
        codes: `[rows, n]` or `[n]` of integers, such as those of `curve_codes`.

    Returns:
        `(order, inverse)`, both int64 and shaped like `codes`. `order` is the stable argsort of
        each row, and `inverse` holds each element's place in it.

    >>> ns.sort_codes(torch.tensor([40, 7, 40, 3]))
    (tensor([3, 1, 0, 2]), tensor([2, 1, 3, 0]))
    """
    return torch.ops.nagsample.sort_codes(codes)


@fake("sort_codes")
def _fake_sort_codes(codes: Tensor) -> tuple[Tensor, Tensor]:
    return indices(codes, *codes.shape), indices(codes, *codes.shape)


@check_types
def aggregate(
    src: Tensor, index: Tensor, reduce: str = "mean", num_groups: int | None = None
) -> Tensor:
    """Reduces the rows of each group to one row.

    A mean keeps the type of `src`, and rounds integers down. A vote takes integers or booleans, and
    gives the commonest value, the smallest on a tie. NaN wins `"min"` and `"max"`, whose gradient
    goes to the first member that holds the value.

    Floats are summed in float64 and in a fixed order: the members in runs of 256, and then the
    runs' sums by the same rule. Integers are summed exactly.

    Args:
        src: `[n, ...]`, the values.
        index: `[n]` of integers, each row's group.
        reduce: `"sum"`, `"mean"`, `"min"`, `"max"`, `"first"`, `"last"` or `"vote"`.
        num_groups: The count of groups. By default it is `index.max() + 1`.

    Returns:
        `[groups, ...]` of the type of `src`, but int64 for a sum of integers or booleans. An empty
        group gets 0.

    Raises:
        ValueError: A sum of integers does not fit int64.

    >>> ns.aggregate(torch.tensor([1.0, 2, 7]), torch.tensor([0, 0, 1]), "mean")
    tensor([1.5000, 7.0000])
    """
    return torch.ops.nagsample.aggregate(src, index, reduce, num_groups)


@fake("aggregate")
def _fake_aggregate(
    src: Tensor, index: Tensor, reduce: str = "mean", num_groups: int | None = None
) -> Tensor:
    dtype = torch.long if reduce == "sum" and not src.is_floating_point() else src.dtype
    return src.new_empty((given_or_unknown(num_groups), *src.shape[1:]), dtype=dtype)


def aggregate_each(
    values: list[Tensor], index: Tensor, reductions: list[str], num_groups: int, trusted: bool
) -> list[Tensor]:
    """`aggregate` for several tensors that share an index, which a GPU then sorts only once.

    Args:
        values: Tensors of the shape `[n, ...]`.
        index, num_groups: As for `aggregate`.
        reductions: The `reduce` of `aggregate` for each value.
        trusted: Whether the index came from an operator and no integer sum can overflow, so that a
            GPU need not wait for those checks.

    Returns:
        `[groups, ...]` for each value.

    >>> x, index = torch.tensor([1, 2, 7]), torch.tensor([0, 0, 1])
    >>> ns.ops.group.aggregate_each([x, x], index, ["sum", "min"], 2, False)
    [tensor([3, 7]), tensor([1, 7])]
    """
    return torch.ops.nagsample._aggregate_each(values, index, reductions, num_groups, trusted)


@fake("_aggregate_each")
def _fake_aggregate_each(
    values: list[Tensor], index: Tensor, reductions: list[str], num_groups: int, trusted: bool
) -> list[Tensor]:
    return [
        _fake_aggregate(src, index, reduction, num_groups)
        for src, reduction in zip(values, reductions)
    ]


def first_holders(src: Tensor, index: Tensor, extremes: Tensor) -> Tensor:
    """Finds the row that each group's minimum or maximum came from.

    Args:
        src, index: As for `aggregate`.
        extremes: `[groups, ...]`, what `aggregate` gave for `"min"` or `"max"`.

    Returns:
        int64 shaped like `extremes`: the first row that holds each value, or `len(src)` for an
        empty group.

    >>> x, index = torch.tensor([2.0, 1, 7]), torch.tensor([0, 0, 1])
    >>> ns.ops.group.first_holders(x, index, ns.aggregate(x, index, "min"))
    tensor([1, 2])
    """
    return torch.ops.nagsample._first_holders(src, index, extremes)


@fake("_first_holders")
def _fake_first_holders(src: Tensor, index: Tensor, extremes: Tensor) -> Tensor:
    return indices(src, *extremes.shape)


@check_types
def histogram(
    labels: Tensor,
    index: Tensor,
    num_bins: int,
    num_groups: int | None = None,
    out_of_range: str = "error",
) -> Tensor:
    """Counts how often each label occurs in each group.

    Args:
        labels: `[n]` or `[n, 1]` of integers or booleans.
        index: `[n]` of integers, each label's group.
        num_bins: The count of bins, which are for the labels 0 to `num_bins - 1`.
        num_groups: The count of groups. By default it is `index.max() + 1`.
        out_of_range: What to do with any other label. `"error"` raises ValueError, `"ignore"` drops
            it, and `"last"` counts it in the last bin.

    Returns:
        `[groups, num_bins]` of int64.

    >>> ns.histogram(torch.tensor([2, 2, 0]), index=torch.tensor([0, 0, 1]), num_bins=3).tolist()
    [[0, 0, 2], [1, 0, 0]]
    """
    return torch.ops.nagsample.histogram(labels, index, num_bins, num_groups, out_of_range)


@fake("histogram")
def _fake_histogram(
    labels: Tensor, index: Tensor, num_bins: int, num_groups: int | None = None, *_: Any
) -> Tensor:
    return indices(index, given_or_unknown(num_groups), num_bins)


@check_types
def instance_overlaps(
    index: Tensor, obj: Tensor, count: Tensor, y: Tensor, num_groups: int | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Lists the objects that each group overlaps, with the size of each overlap.

    Args:
        index: `[n]` of integers, each element's group.
        obj: `[n]` of integers, each element's object.
        count: `[n]` of integers, how many points each element stands for.
        y: `[n]` of integers, each element's label.
        num_groups: The count of groups. By default it is `index.max() + 1`.

    Returns:
        `(pointers, obj, count, y)`, all int64, in CSR form. `pointers` is `[groups + 1]`. The
        others have an entry for each distinct object of each group, ascending: the object, the sum
        of its counts, and the label of its last element.

    >>> index, obj = torch.tensor([0, 0, 0, 1]), torch.tensor([8, 7, 8, 8])
    >>> pointers, obj, count, y = ns.instance_overlaps(index, obj, torch.ones_like(obj), y=obj % 2)
    >>> pointers.tolist(), obj.tolist(), count.tolist()
    ([0, 2, 3], [7, 8, 8], [1, 2, 1])
    """
    return torch.ops.nagsample.instance_overlaps(index, obj, count, y, num_groups)


@fake("instance_overlaps")
def _fake_instance_overlaps(
    index: Tensor, obj: Tensor, count: Tensor, y: Tensor, num_groups: int | None = None
) -> tuple[Tensor, ...]:
    pointers, pairs = indices(index, pointer_count(num_groups)), unknown_length()
    return pointers, indices(index, pairs), indices(index, pairs), indices(index, pairs)


def unit_rows(src: Tensor, fallback: Tensor) -> Tensor:
    """Scales rows to length 1, with the same bits on every device and no gradient.

    Args:
        src: `[n, columns]` of floats.
        fallback: Like `src`. Its row is taken where that of `src` is all zeros.

    Returns:
        A tensor like `src`.

    >>> ns.ops.group.unit_rows(torch.tensor([[0.0, 5], [0, 0]]), torch.ones(2, 2)).tolist()
    [[0.0, 1.0], [1.0, 1.0]]
    """
    return torch.ops.nagsample._unit_rows(src, fallback)


@fake("_unit_rows")
def _fake_unit_rows(src: Tensor, fallback: Tensor) -> Tensor:
    return src.new_empty(src.shape)
