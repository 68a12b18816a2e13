"""Putting items side by side in a batch, and taking them apart again."""

import copy
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from .._errors import naming
from .._selection import _ragged
from .._selection._references import anchors, shifted
from .._selection._roles import public_role
from ..ops.group import group_by
from ..ops.memory import concatenated
from ..ops.select import gather_rows
from ._alike import made_alike
from ._items import Grouped, _Item, make_batch, object_ids, stack
from ._store import Kind, Store, default_role
from .csr import _CSR, Cluster, ragged_value


def cut_links(levels: Sequence[Store], low: int, ptrs: Mapping[int, Tensor]) -> list[Any]:
    """Undoes the shifts of the links that lead out of a slice of a batch's levels.

    `levels` is the slice, which starts at level `low`. `ptrs` has the `ptr` of every level of the
    whole batch.
    """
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


def _common_kinds(items: Sequence[Store]) -> dict[str, Kind]:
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


def _common_roles(items: Sequence[Store]) -> dict[str, str]:
    """The stated roles. One item's holds for the items that state none."""
    roles: dict[str, str] = {}
    for i, item in enumerate(items):
        for key, role in item._roles.items():
            if public_role(roles.setdefault(key, role)) != public_role(role):
                raise ValueError(
                    f"{key!r} has the role {public_role(role)!r} in item {i}, "
                    f"but {public_role(roles[key])!r} before"
                )
    return roles


def _listed_keys(items: Sequence[Store], roles: Mapping[str, str]) -> set[str]:
    """The lists of tuples and what describes them, which are joined and not stacked."""
    keys: set[str] = set()
    lists = [item._tuples() for item in items]
    for tuples in {
        key for own in lists for key in own if roles.get(key, "reference") == "reference"
    }:
        described = [set(own[tuples]) for own in lists if tuples in own]
        keys |= {tuples} | set.intersection(*described)
    return keys


def _join_references(key: str, values: list[Tensor], starts: list[int], dim: int) -> Tensor:
    parts = [shifted(value, torch.tensor(start)) for value, start in zip(values, starts)]
    return _join_rows(key, [part.movedim(dim, 0) for part in parts]).movedim(0, dim).contiguous()


def _join_rows(key: str, values: list[Tensor]) -> Tensor:
    """Concatenates rows. Types must match, as converted items could not be given back."""
    layouts = [(value.dtype, list(value.shape[1:]), value.device) for value in values]
    if other := next((layout for layout in layouts if layout != layouts[0]), None):
        one, another = ("{} rows of shape {} on {}".format(*each) for each in (layouts[0], other))
        raise ValueError(f"{key!r} has {one} in one item, but {another} in another")
    return concatenated(values)


def _shifted_part(key: str, value: Any, has_below: bool, has_above: bool) -> Tensor | None:
    """The tensor of an attribute that a batch shifts, and so holds as int64."""
    if key == "edge_index" or (key == "super_index" and has_above):
        return value
    return value._tensors()[1] if key == "sub" and has_below else object_ids(key, value)


def starts_of(items: Sequence[Store]) -> list[int]:
    return list(itertools.accumulate((item.num_nodes for item in items), initial=0))


def concatenate(items: Sequence[Store], below: list[int] | None, above: list[int] | None) -> Any:
    """Makes a batch of one level's items. `below` and `above` are where the items begin in the
    neighbouring levels, which shifts `sub` and `super_index`, or None without such a level."""
    if not items:
        raise ValueError("a batch needs at least one item")
    items = made_alike(items)
    kinds, starts = _common_kinds(items), starts_of(items)
    data, object_shifts, roles = items[0]._new_data(), {}, _common_roles(items)
    data._roles.update(roles)
    listed = _listed_keys(items, roles)
    index_types: list[dict[str, torch.dtype]] = [{} for _ in items]
    for key, kind in kinds.items():
        if kind == "global" and key not in listed:
            entries = stack([item._values.get(key) for item in items])
            # Stacking adds a dimension, which must not turn plain numbers into a reference.
            is_taken = default_role(key, entries) == "reference"
            data._put(key, entries, kind, roles.get(key) or ("category" if is_taken else None))
            continue
        present = [i for i, item in enumerate(items) if key in item]
        values = [items[i][key] for i in present]
        if kind != "edge" and (roles.get(key) or default_role(key, values[0])) == "reference":
            for i, value in zip(present, values):
                index_types[i][key] = value.dtype
            dim = 0 if kind == "node" else -1
            data._put(key, _join_references(key, values, [starts[i] for i in present], dim), kind)
            continue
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
            data._put(key, joined[0], kind)
        else:
            pointers = _ragged.pointers_of(torch.cat([value.sizes for value in values]))
            data._put(key, ragged_value([pointers, *joined]), kind)

    if data.num_nodes != starts[-1]:
        data.num_nodes = starts[-1]
    records = [
        _Item(frozenset(kinds.keys() - item._kinds.keys()), types, item._num_nodes is not None)
        for item, types in zip(items, index_types)
    ]
    ptr = torch.tensor(starts, device=items[0].device)
    return make_batch(
        data, ptr, records, frozenset(data._keys_of("global")) - listed, object_shifts
    )


def _slice(value: Tensor | _CSR, begin: int, end: int) -> Any:
    if isinstance(value, Tensor):
        return value[begin:end]
    pointers = value.pointers[begin : end + 1]
    first, last = int(pointers[0]), int(pointers[-1])
    return ragged_value([pointers - first, *(part[first:last] for part in value._tensors()[1:])])


def _rows(value: Tensor | _CSR, order: Tensor) -> Any:
    return value.select(order) if isinstance(value, _CSR) else gather_rows([value], order)[0]


def rows_by_item(batch: Grouped) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The attributes of nodes, edges and tuples, grouped by item, and where each item's begin."""
    values = {key: batch[key] for key in batch._keys_of("node")}
    bounds = dict.fromkeys(values, batch.ptr)
    lists, edge_keys = batch._tuples(), batch._keys_of("edge")
    if "edge_index" in batch:
        lists["edge_index"] = [key for key in edge_keys if key != "edge_index"]
    else:
        values |= {key: batch[key] for key in edge_keys}
        bounds |= dict.fromkeys(edge_keys, batch.ptr * 0)
    for tuples, described in lists.items():
        if tuples == "edge_index":
            nodes = batch.edge_index[0]
        else:
            # A tuple of padding alone goes with the one before it.
            nodes = anchors(batch[tuples])
            places = torch.arange(len(nodes), device=nodes.device)
            nodes = nodes[(places * (nodes >= 0)).cummax(0)[0]].clamp(min=0)
        pointers, order = group_by(gather_rows([batch.batch], nodes)[0], batch.num_graphs)
        values[tuples] = batch[tuples][..., order]
        values |= {key: _rows(batch[key], order) for key in described}
        bounds |= dict.fromkeys([tuples, *described], pointers)
    return values, bounds


def _in_own_type(part: Tensor, in_batch: torch.dtype, recorded: torch.dtype | None) -> Tensor:
    dtype = recorded if recorded and in_batch == torch.long else in_batch
    # A selection may have renumbered nodes beyond what the item's own type holds.
    return part.to(dtype) if torch.equal(part.to(dtype).long(), part) else part


def separate(batch: Grouped, below: list[int] | None, above: list[int] | None) -> list[Any]:
    """The reverse of `concatenate`."""
    batch._check_lengths()
    starts = batch.ptr.tolist()
    grouped, pointers = rows_by_item(batch)
    listed = {id(ends): ends for ends in pointers.values()}
    bounds = {number: ends.tolist() for number, ends in listed.items()}
    references = {*batch._references("node"), *batch._references("global")}
    items = []
    for i, record in enumerate(batch._items):
        item = batch._new_data()
        for key, value in batch.items():
            kind, role = batch.kind(key), batch._roles.get(key)
            if key in ("batch", "ptr"):
                continue
            if key not in grouped:
                value = value[i] if batch._has_entry_per_item(key) else value
                if value is not None:
                    item._put(key, value, kind, role)
                continue
            begin, end = bounds[id(pointers[key])][i : i + 2]
            if key in record.absent and begin == end:
                continue
            by_column = key == "edge_index" or (kind == "global" and key in references)
            value = grouped[key][..., begin:end] if by_column else _slice(grouped[key], begin, end)
            if key in references:
                numbers = shifted(value, torch.tensor(-starts[i]))
                value = _in_own_type(numbers, value.dtype, record.index_types.get(key))
            elif (part := _shifted_part(key, value, bool(below), bool(above))) is not None:
                if object_ids(key, value) is not None:
                    shift = batch._object_shifts[key][i] if key in batch._object_shifts else 0
                else:
                    shift = ({"super_index": above, "sub": below}.get(key) or starts)[i]
                part = _in_own_type(part.long() - shift, part.dtype, record.index_types.get(key))
                is_csr = isinstance(value, _CSR)
                value = type(value)(value.pointers, part, *value._tensors()[2:]) if is_csr else part
            item._put(key, value, kind, role)
        if record.counted or item.num_nodes != starts[i + 1] - starts[i]:
            item.num_nodes = starts[i + 1] - starts[i]
        items.append(item)
    return items
