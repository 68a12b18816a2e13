"""Helpers on clouds and batches. Their sums have a fixed order, so all devices agree."""

from collections.abc import Callable

import torch
from torch import Tensor

from .._errors import naming
from ..data._attributes import present_keys, tensor_of
from ..data.data import Data
from ..ops.group import aggregate, consecutive_cluster, group_by
from ..ops.memory import zeros_like_of_shape

Rows = Tensor | slice


def needed(data: Data, key: str) -> Tensor:
    present_keys(data, [key], strict=True)
    return tensor_of(data, key)


def positions(data: Data) -> Tensor:
    """`pos` as `[points, 3]` of float32 or float64, checked to be finite."""
    pos = needed(data, "pos").detach()
    if pos.dim() != 2 or pos.shape[1] != 3:
        raise ValueError(f"pos must have the shape [points, 3], not {list(pos.shape)}")
    if pos.dtype != torch.float64:
        pos = pos.float() if pos.is_floating_point() else pos.double()
    if not pos.sum().isfinite() and len(rows := (~pos.isfinite()).nonzero()):
        raise ValueError(f"pos must be finite, but row {int(rows[0, 0])} is not")
    return pos


def mean_of_all(values: Tensor) -> Tensor:
    """The mean of all rows, as `[1, ...]`."""
    index = zeros_like_of_shape(values.new_empty(0, dtype=torch.long), [len(values)])
    return aggregate(values, index, "mean", 1)


def items_of(data: Data, key: str) -> Tensor | None:
    """The batch item of each row of an attribute, or None if its rows belong to no items."""
    if data.batch is None or data.kind(key) == "global":
        return None
    batch = data.batch.long()
    return batch if data.kind(key) == "node" else batch[needed(data, "edge_index")[0].long()]


def mean_of_item(values: Tensor, items: Tensor | None) -> Tensor:
    """For each row, the mean of its batch item's rows. Without items, one row for all."""
    if items is None:
        return mean_of_all(values)
    return aggregate(values, items, "mean").index_select(0, items.long())


def rows_by_group(groups: Tensor, count: int | None = None) -> tuple[Tensor, ...]:
    """The ascending rows of each group."""
    pointers, order = group_by(groups, count)
    return order.split(pointers.diff().tolist())


def item_by_item(items: Tensor | None, compute: Callable[[Rows], Tensor]) -> Tensor:
    """Calls `compute` with the rows of each batch item, and puts its results in those rows."""
    if items is None or len(items) == 0:
        return compute(slice(None))
    ranks, members = consecutive_cluster(items)
    groups, parts = rows_by_group(ranks, len(members)), []
    for item, rows in zip(items[members].tolist(), groups):
        with naming(f"batch item {item}"):
            parts.append(compute(rows))
    joined = torch.cat(parts)
    return torch.empty_like(joined).index_copy_(0, torch.cat(groups), joined)


def numbers_in_item(items: Tensor) -> Tensor:
    """Each row's number among the rows of its batch item."""
    pointers, order = group_by(items)
    numbers = torch.arange(len(items), device=items.device) - pointers[items.long()[order]]
    return torch.empty_like(numbers).index_copy_(0, order, numbers)


def dots(a: Tensor, b: Tensor) -> Tensor:
    """The dot product of each pair of rows."""
    first, *others = (a * b).unbind(1)
    return sum(others, first)


def lengths(vectors: Tensor) -> Tensor:
    return dots(vectors, vectors).sqrt()
