"""Finding, removing, joining and reducing attributes."""

import copy
from collections.abc import Sequence
from typing import TypeVar

import torch
from torch import Tensor

from .._selection._index import holds_integers
from ..ops.geometry import join_columns
from ..ops.graph import rank_edges
from ..ops.group import aggregate
from ._items import Grouped
from ._store import Store, kind_by_name

AnyStore = TypeVar("AnyStore", bound=Store)


def _remove(data: Store, keys: Sequence[str]) -> None:
    if isinstance(data, Grouped) and {"batch", "ptr"} & set(keys):
        raise ValueError("a batch cannot do without 'batch' and 'ptr'; to_data_list() splits it")
    count = data.num_nodes
    for key in keys:
        data.set(key, None)
    if data.num_nodes != count:
        data.num_nodes = count


def without(data: AnyStore, keys: Sequence[str]) -> AnyStore:
    """A new Data that lacks these attributes, and still knows how many nodes it has."""
    out = copy.copy(data)
    if keys:
        _remove(out, keys)
    return out


def present_keys(data: Store, keys: Sequence[str], strict: bool) -> list[str]:
    if strict and (missing := [key for key in keys if key not in data]):
        raise ValueError(f"there is no attribute {missing[0]!r}, only {data.keys()}")
    return [key for key in keys if key in data]


def tensor_of(data: Store, key: str) -> Tensor:
    value = data[key]
    if not isinstance(value, Tensor) or value.dim() == 0:
        raise TypeError(f"{key!r} must be a tensor with rows, not {value!r}")
    return value


def _join_columns(parts: list[Tensor]) -> Tensor:
    if all(part.dtype == torch.float32 and not part.requires_grad for part in parts):
        return join_columns(parts)
    columns = [part[:, None] if part.dim() == 1 else part.flatten(1) for part in parts]
    # torch.cat promotes no unsigned type but uint8.
    wide = (torch.uint16, torch.uint32, torch.uint64)
    columns = [part.long() if part.dtype in wide else part for part in columns]
    # Half types hold too few integers.
    if any(holds_integers(part) and part.itemsize > 1 for part in columns):
        columns = [
            part.float() if part.is_floating_point() and part.itemsize < 4 else part
            for part in columns
        ]
    return torch.cat(columns, dim=1)


def add_keys_to(
    data: Store, keys: Sequence[str], to: str, strict: bool, delete_after: bool
) -> None:
    """Does the work of `Data.add_keys_to`, in place. An error leaves `data` as it was."""
    added = present_keys(data, keys, strict)
    if not added:
        return
    keys = [to, *added] if to in data and to not in added else added
    kind = kind_by_name(to) or data.kind(keys[0])
    parts = [tensor_of(data, key) for key in keys]
    rows = {"node": data.num_nodes, "edge": data.num_edges}.get(kind, parts[0].shape[0])
    for key, part in zip(keys, parts):
        if part.shape[0] != rows:
            raise ValueError(f"{key!r} has {len(part)} rows, but {to!r} needs {rows}")
    joined, stated = _join_columns(parts), data._num_nodes
    _remove(data, [key for key in added if delete_after and key != to])
    data.set(to, joined, kind)
    data._num_nodes = stated if kind == "node" else data._num_nodes


def trimmed(data: AnyStore, reduce: str) -> AnyStore:
    if data.edge_index is None:
        raise ValueError("there is no edge_index to trim")
    data._check_lengths()
    out = copy.copy(data)
    out._values["edge_index"], places, last = rank_edges(data.edge_index, data.num_nodes)
    how = "sum" if reduce == "add" else reduce
    for key in data._keys_of("edge"):
        if key != "edge_index":
            out._values[key] = aggregate(tensor_of(data, key), places, how, len(last) + 1)[:-1]
    return out
