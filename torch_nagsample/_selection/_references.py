"""Renumbering references, the attributes that name a level's own nodes, after a selection.

A node attribute names nodes in each row, and gets -1 for one that is gone. A global one lists
tuples of nodes along its last dimension, as `face` does, and keeps the tuples that lose no node.
"""

import torch
from torch import Tensor

from ..ops.select import gather_rows
from . import _ragged
from ._level import Level, Table, empty_table


def widened(numbers: Tensor) -> Tensor:
    """Node numbers in a type that has room for -1, and for the nodes of overlapping crops."""
    return numbers if numbers.dtype == torch.int32 else numbers.long()


def shifted(numbers: Tensor, shifts: Tensor) -> Tensor:
    """Adds a shift for each row, or one for all, to node numbers. Negative padding stays."""
    numbers = numbers.long()
    shifts = shifts.reshape([-1] + [1] * (numbers.dim() - 1))
    return torch.where(numbers < 0, numbers, numbers + shifts)


def anchors(tuples: Tensor) -> Tensor:
    """A node of each tuple, or -1 if it has none."""
    tuples = tuples.long()
    return tuples if tuples.dim() == 1 else tuples.flatten(0, -2).amax(0)


class Renumbering:
    """The new number of each old node. Overlapping crops hold a node more than once, so the number
    depends on the batch item too."""

    def __init__(self, level: Level, kept: Tensor) -> None:
        self.count = max(level.ptr.size(0) - 1, 1)
        self.items = torch.zeros_like(kept)
        if level.is_batch():
            self.items = _ragged.owners(level.ptr, level.size, trusted=True)
        keys, names = torch.sort(kept * self.count + self.items)
        # A last entry for searches that find nothing.
        self.keys = torch.cat([keys, keys.new_full([1], 1 << 62)])
        self.names = torch.cat([names, names.new_full([1], -1)])

    def find(self, old: Tensor, items: Tensor) -> Tensor:
        wanted = (old.long() * self.count + items).contiguous()
        at = torch.searchsorted(self.keys[:-1], wanted)
        names = self.names.take(at).to(widened(old).dtype)
        return names.masked_fill(self.keys.take(at) != wanted, -1)

    def rows(self, old: Tensor) -> Tensor:
        return self.find(old, self.items.view([-1] + [1] * (old.dim() - 1)))

    def tuples(self, old: Tensor) -> tuple[Tensor, Tensor]:
        """The tuples that stay, renumbered and grouped by item, and the old position of each."""
        lowest = anchors(old) * self.count
        first = torch.searchsorted(self.keys[:-1], lowest)
        copies = _ragged.pointers_of(
            torch.searchsorted(self.keys[:-1], lowest + self.count) - first
        )
        columns = _ragged.owners(copies, int(copies[-1]), trusted=True)
        at = torch.arange(columns.size(0), device=old.device) + (first - copies[:-1])[columns]
        items, order = torch.sort(self.keys[at] % self.count, stable=True)
        columns = columns[order]
        given = widened(old).index_select(-1, columns)
        new = self.find(given, items)
        is_lost = (new < 0) & (given >= 0)
        intact = (anchors(is_lost) == 0).nonzero()[:, 0]
        return new.index_select(-1, intact), columns[intact]


def check_range(key: str, numbers: Tensor, nodes: int) -> None:
    if numbers.numel() > 0 and int(numbers.long().max()) >= nodes:
        raise IndexError(
            f"'{key}' is a reference to nodes and holds {int(numbers.long().max())}, but there are "
            f"{nodes} nodes; if it names something else, state the role 'category' for it, or on a "
            "PyG graph give it a name without 'index'"
        )


def _renumber(level: Level, values: dict[str, Tensor]) -> None:
    """`values` has the level's moved node attributes, and its tuples with what describes them."""
    first = level.tables[0]
    kept = first.idx
    if kept is None or (len(level.references) == 0 and len(level.tuples) == 0):
        return
    renumbering = Renumbering(level, kept)
    for key in level.references:
        if key in first.dense:
            check_range(key, values[key], first.source_rows)
            values[key] = renumbering.rows(values[key])
    for key, described in level.tuples.items():
        check_range(key, values[key], first.source_rows)
        tuples, columns = renumbering.tuples(values[key])
        values[key] = tuples
        for name in described:
            values[name] = gather_rows([values[name]], columns)[0]


def moved_attributes(level: Level) -> Table:
    """All that a selection leaves of a level: its attributes, links and tuples, renumbered."""
    out = empty_table()
    out.dense.update(level.tuple_values)
    for table in level.tables + [level.edges]:
        out.dense.update(table.gather_dense())
        for key in table.ragged:
            out.ragged[key] = table.gather_ragged(key)
    if "edge_index" in level.links:
        out.dense["edge_index"] = level.edge_index
    if "super_index" in level.links:
        out.dense["super_index"] = level.super_index
    if "sub" in level.links:
        out.ragged["sub"] = [level.sub_pointers, level.sub_points]
    _renumber(level, out.dense)
    return out
