"""Turning levels into a Selection, and back."""

import copy
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._selection._index import as_index
from .._selection._level import Level, Table, empty_table
from .._selection._references import moved_attributes
from .._selection._selection import Selection
from ._items import Grouped, regroup
from ._store import Kind, Store
from .csr import Cluster, ragged_value


def table_of(data: Store, kind: Kind) -> Table:
    table = empty_table()
    kinds = data._kinds
    for key, value in data._values.items():
        if kinds[key] != kind:
            continue
        if isinstance(value, Tensor):
            table.dense[key] = value
        else:
            table.ragged[key] = value._tensors()
    return table


def values_of(table: Table) -> dict[str, Any]:
    """The table's remaining rows, as tensors, Clusters and InstanceData."""
    values: dict[str, Any] = table.gather_dense().copy()
    for key in table.ragged:
        values[key] = ragged_value(table.gather_ragged(key))
    return values


def _open_level(data: Store, is_lowest: bool, is_highest: bool) -> Level:
    data._check_lengths()
    if not is_lowest and "sub" in data and not isinstance(data.sub, Cluster):
        raise TypeError(
            f"sub must be a Cluster above the lowest level, not {type(data.sub).__name__}"
        )
    level = Level(data.num_nodes, data.device, table_of(data, "node"), table_of(data, "edge"))
    level.take_links(is_lowest, is_highest)
    level.references = data._references("node")
    level.take_tuples(data._tuples(), data._values)
    if isinstance(data, Grouped):
        level.remove("batch")
        level.ptr, level.object_shifts = data.ptr.long(), dict(data._object_shifts)
    return level


class LazyLevels:
    """A selection in progress, and the levels that it started from, which it never changes."""

    def __init__(self, sources: Sequence[Store], start: int) -> None:
        self.sources = sources
        last = len(sources) - 1
        levels = [_open_level(data, i == 0, i == last) for i, data in enumerate(sources)]
        self.selection = Selection(levels, start)

    def close_level(self, position: int) -> Any:
        """Gathers the remaining rows of one level's attributes into a new container."""
        self.selection.settle()
        source, level = self.sources[position], self.selection.levels[position]
        moved = moved_attributes(level)
        values = values_of(moved)
        sub = source.sub
        if "sub" in level.links and all(map(operator.is_, moved.ragged["sub"], sub._tensors())):
            values["sub"] = sub

        data = copy.copy(source)
        for key, kind in source._kinds.items():
            if kind != "global" and key not in values:
                data._remove(key)
        old = source._values
        for key, value in values.items():
            if value is old.get(key) and key not in level.roles:
                continue
            is_edge = key == "edge_index" or key in level.edges.dense or key in level.edges.ragged
            kind = "edge" if is_edge else "global" if key in level.tuple_values else "node"
            data._put(key, value, kind, level.roles.get(key))
        if source._num_nodes is not None or data.num_nodes != level.size:
            data.num_nodes = level.size
        has_same_items = level.ptr is old.get("ptr") and self.selection.origins is None
        if has_same_items and getattr(source.batch, "dtype", None) == torch.long:
            data._put("batch", old["batch"], "node")
        elif level.is_batch():
            return regroup(data, level.ptr, self.selection.origins, level.object_shifts)
        return data

    def close(self) -> list[Any]:
        return [self.close_level(position) for position in range(len(self.sources))]


def select_levels(levels: Sequence[Store], start: int, i_level: int, idx: Any) -> list[Any]:
    lazy = LazyLevels(levels, start)
    position = lazy.selection.position(i_level, "i_level")
    level = lazy.selection.level(position)
    lazy.selection.select(position, as_index(idx, level.size, level.device), ascending=False)
    return lazy.close()
