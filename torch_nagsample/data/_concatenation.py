"""Putting items side by side in a batch, and taking them apart again."""

import copy
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from .._errors import naming
from ..ops.group import group_by
from ..ops.select import gather_rows
from . import _ragged
from .batch import Batch, _Item, make_batch, object_ids, stack
from .csr import _CSR, Cluster, ragged_value
from .data import Data, Kind


def cut_links(levels: Sequence[Data], low: int, ptrs: Mapping[int, Tensor]) -> list[Data]:
    """Of a batch's levels from `low`, takes back the shifts of the links to those left out.
    `ptrs` has the `ptr` of every level that the batch had."""
    levels = list(levels)
    for end in (0, -1):
        levels[end] = copy.copy(levels[end])
    lowest, highest = levels[0], levels[-1]
    below_ptr, above_ptr = ptrs.get(low - 1), ptrs.get(low + len(levels))
    if below_ptr is not None and isinstance(lowest.sub, Cluster):
        sub = lowest.sub
        items = _ragged.owners(sub.pointers[lowest.ptr], sub.num_items)
        lowest.sub = Cluster(sub.pointers, sub.points.long() - below_ptr[items])
    if above_ptr is not None and highest.super_index is not None:
        highest.super_index = highest.super_index.long() - above_ptr[highest.batch.long()]
    return levels


def _common_kinds(items: Sequence[Data]) -> dict[str, Kind]:
    kinds: dict[str, Kind] = {}
    for i, item in enumerate(items):
        with naming(f"item {i}"):
            item._check_lengths()
        if "batch" in item or "ptr" in item:
            raise ValueError(f"item {i} has 'batch' or 'ptr', which the batch needs for itself")
        for key, kind in item._kinds.items():
            if kinds.setdefault(key, kind) != kind:
                raise ValueError(
                    f"{key!r} is a {kind} attribute in item {i}, but {kinds[key]} before"
                )
    for key, kind in kinds.items():
        for i, item in enumerate(items):
            if key not in item and (kind == "node" or (kind == "edge" and item.has_edges)):
                raise ValueError(f"item {i} lacks the {kind} attribute {key!r}, which others have")
    return kinds


def _join_rows(key: str, values: list[Tensor]) -> Tensor:
    """Refuses what torch.cat would convert, since the items could not be given back."""
    layouts = [f"{v.dtype} rows of shape {list(v.shape[1:])} on {v.device}" for v in values]
    if other := next((layout for layout in layouts if layout != layouts[0]), None):
        raise ValueError(f"{key!r} has {layouts[0]} in one item, but {other} in another")
    return torch.cat(values)


def _shifted_part(key: str, value: Any, has_below: bool, has_above: bool) -> Tensor | None:
    """The tensor of an attribute that a batch shifts, and so holds as int64."""
    if key == "edge_index" or (key == "super_index" and has_above):
        return value
    return value._tensors()[1] if key == "sub" and has_below else object_ids(key, value)


def starts_of(items: Sequence[Data]) -> list[int]:
    return list(itertools.accumulate((item.num_nodes for item in items), initial=0))


def concatenate(items: Sequence[Data], below: list[int] | None, above: list[int] | None) -> Batch:
    """`below` and `above` are where the items begin in the levels that the links lead to."""
    if not items:
        raise ValueError("a batch needs at least one item")
    kinds, starts = _common_kinds(items), starts_of(items)
    data, object_shifts = Data(), {}
    index_types: list[dict[str, torch.dtype]] = [{} for _ in items]
    for key, kind in kinds.items():
        if kind == "global":
            data.set(key, stack([item._values.get(key) for item in items]), kind)
            continue
        present = [i for i, item in enumerate(items) if key in item]
        values = [items[i][key] for i in present]
        classes = {Tensor if isinstance(value, Tensor) else type(value) for value in values}
        if len(classes) > 1 or (key == "sub" and below and Cluster not in classes):
            raise TypeError(f"{key!r} must be of one class in all items, and links a Cluster")
        parts = [_shifted_part(key, value, bool(below), bool(above)) for value in values]
        indices = [part for part in parts if part is not None]
        for i, part in zip(present, indices):
            index_types[i][key] = part.dtype

        if object_ids(key, values[0]) is not None:
            ends = [part.long().max() + 1 if len(part) else part.new_zeros(()) for part in indices]
            object_shifts[key] = _ragged.pointers_of(torch.stack([end.long() for end in ends]))[:-1]
            shifts: Any = object_shifts[key]
        else:
            link_starts = {"super_index": above, "sub": below}.get(key) or starts
            shifts = [link_starts[i] for i in present]
        columns = [values] if Tensor in classes else list(zip(*(v._tensors()[1:] for v in values)))
        joined = [
            _ragged.join_shifted(indices, shifts)
            if indices and c == 0
            else _join_rows(key, [*column])
            for c, column in enumerate(columns)
        ]
        if Tensor in classes:
            data.set(key, joined[0], kind)
        else:
            pointers = _ragged.pointers_of(torch.cat([value.sizes for value in values]))
            data.set(key, ragged_value([pointers, *joined]), kind)

    if data.num_nodes != starts[-1]:
        data.num_nodes = starts[-1]
    records = [
        _Item(frozenset(kinds.keys() - item._kinds.keys()), types, item._num_nodes is not None)
        for item, types in zip(items, index_types)
    ]
    ptr = torch.tensor(starts, device=items[0].device)
    return make_batch(data, ptr, records, frozenset(data._keys_of("global")), object_shifts)


def _slice(value: Tensor | _CSR, begin: int, end: int) -> Any:
    if isinstance(value, Tensor):
        return value[begin:end]
    pointers = value.pointers[begin : end + 1]
    first, last = int(pointers[0]), int(pointers[-1])
    return ragged_value([pointers - first, *(part[first:last] for part in value._tensors()[1:])])


def _edges_by_item(batch: Batch) -> tuple[dict[str, Any], list[int]]:
    edges = {key: batch[key] for key in batch._keys_of("edge")}
    if not batch.has_edges:
        return edges, [0] * (batch.num_graphs + 1)
    items = gather_rows([batch.batch], batch.edge_index[0])[0]
    pointers, order = group_by(items, batch.num_graphs)
    for key, value in edges.items():
        if key == "edge_index":
            edges[key] = value[:, order]
        else:
            edges[key] = (
                value.select(order) if isinstance(value, _CSR) else gather_rows([value], order)[0]
            )
    return edges, pointers.tolist()


def separate(batch: Batch, below: list[int] | None, above: list[int] | None) -> list[Data]:
    """The reverse of `concatenate`."""
    batch._check_lengths()
    starts = batch.ptr.tolist()
    edges, edge_starts = _edges_by_item(batch)
    items = []
    for i, record in enumerate(batch._items):
        item = Data()
        for key, value in batch.items():
            kind = batch.kind(key)
            if key in ("batch", "ptr"):
                continue
            if kind == "global":
                item.set(key, value[i] if batch._has_entry_per_item(key) else value, kind)
                continue
            begin, end = (starts if kind == "node" else edge_starts)[i : i + 2]
            if key in record.absent and begin == end:
                continue
            value = edges.get(key, value)
            value = value[:, begin:end] if key == "edge_index" else _slice(value, begin, end)
            if (part := _shifted_part(key, value, bool(below), bool(above))) is not None:
                if object_ids(key, value) is not None:
                    shift = batch._object_shifts[key][i] if key in batch._object_shifts else 0
                else:
                    shift = ({"super_index": above, "sub": below}.get(key) or starts)[i]
                dtype = (
                    record.index_types.get(key, torch.long)
                    if part.dtype == torch.long
                    else part.dtype
                )
                part = part.long() - shift
                # A selection may have renumbered nodes beyond what the item's own type holds.
                part = part.to(dtype) if torch.equal(part.to(dtype).long(), part) else part
                is_csr = isinstance(value, _CSR)
                value = type(value)(value.pointers, part, *value._tensors()[2:]) if is_csr else part
            item.set(key, value, kind)
        if record.counted or item.num_nodes != starts[i + 1] - starts[i]:
            item.num_nodes = starts[i + 1] - starts[i]
        items.append(item)
    return items
