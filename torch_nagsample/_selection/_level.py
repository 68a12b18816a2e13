"""One level of a selection in progress: its links are current, but no attribute has moved."""

import torch
from torch import Tensor

from ..ops.select import gather_tables
from . import _ragged
from ._roles import holds_object_ids, is_neighborhood


class Table:
    """Attributes that have the same rows, and which of those rows are kept (all, if None)."""

    def __init__(
        self, dense: dict[str, Tensor], ragged: dict[str, list[Tensor]], idx: Tensor | None
    ) -> None:
        self.dense = dense
        self.ragged = ragged
        self.idx = idx
        # How many rows a kernel chose `idx` from. A GPU need not check it against that many again.
        self.source_rows = -1

    def keep(self, idx: Tensor, rows: int) -> None:
        """Keeps the rows `idx` of the `rows` that remain. A kernel made `idx`, so it is not
        checked."""
        if self.idx is None:
            self.source_rows = rows
        self.idx = self.rows(idx)

    def gather(self, tensors: list[Tensor]) -> list[Tensor]:
        idx = self.idx
        if idx is None:
            return tensors
        trusted = tensors[0].dim() > 0 and tensors[0].size(0) == self.source_rows
        return gather_tables(tensors, idx, trusted)

    def rows(self, idx: Tensor) -> Tensor:
        """The positions in the stored tensors of the remaining rows `idx`."""
        kept = self.idx
        return idx if kept is None else kept.index_select(0, idx)

    def gather_dense(self) -> dict[str, Tensor]:
        if self.idx is None or len(self.dense) == 0:
            return self.dense
        gathered: dict[str, Tensor] = {}
        for key, value in zip(self.dense.keys(), self.gather(list(self.dense.values()))):
            gathered[key] = value
        return gathered

    def gather_ragged(self, key: str) -> list[Tensor]:
        idx = self.idx
        return self.ragged[key] if idx is None else _ragged.select(self.ragged[key], idx)


def empty_table() -> Table:
    dense: dict[str, Tensor] = {}
    ragged: dict[str, list[Tensor]] = {}
    return Table(dense, ragged, None)


class Level:
    """A level's links, and the tables of its attributes.

    An absent link is an empty tensor, as for `nag_select`. Links that lead out of the NAG are never
    renumbered, so they stay in the tables like any attribute.
    """

    def __init__(self, size: int, device: torch.device, nodes: Table, edges: Table) -> None:
        absent = torch.empty(0, dtype=torch.long, device=device)
        self.size = size
        self.device = device
        # An attribute that a step sets starts a table of its own.
        self.tables = [nodes]
        self.edges = edges
        self.super_index = absent
        self.has_checked_parents = False
        self.sub_pointers = absent
        self.sub_points = absent
        self.edge_index = absent.view(2, 0)
        # In a batch: where each item's nodes begin, and what its object ids were shifted by.
        self.ptr = absent
        self.object_shifts: dict[str, Tensor] = {}
        # What names the level's own nodes: node attributes, and global lists of tuples, each with
        # the attributes that describe its tuples.
        self.references: list[str] = []
        self.tuples: dict[str, list[str]] = {}
        self.tuple_values: dict[str, Tensor] = {}
        # The links that `take_links` found.
        self.links: list[str] = []
        self.neighborhood: list[str] = []
        for key in nodes.dense:
            if is_neighborhood(key):
                self.neighborhood.append(key)
        # The roles of the attributes that a step has set, or "" for the default.
        self.roles: dict[str, str] = {}

    def take_links(self, is_lowest: bool, is_highest: bool) -> None:
        """Moves the links that stay within the NAG out of the attributes."""
        nodes = self.tables[0]
        if "edge_index" in self.edges.dense:
            self.edge_index = self.edges.dense.pop("edge_index")
            self.links.append("edge_index")
        if "super_index" in nodes.dense and not is_highest:
            self.super_index = nodes.dense.pop("super_index")
            self.links.append("super_index")
        if "sub" in nodes.ragged and not is_lowest:
            sub = nodes.ragged.pop("sub")
            self.sub_pointers, self.sub_points = sub[0], sub[1]
            self.links.append("sub")

    def take_tuples(self, tuples: dict[str, list[str]], values: dict[str, Tensor]) -> None:
        """Notes the lists of tuples, each with the attributes that describe its tuples."""
        self.tuples = tuples
        for key, described in tuples.items():
            for name in [key] + described:
                self.tuple_values[name] = values[name]

    def is_batch(self) -> bool:
        return self.ptr.numel() > 0

    def has(self, key: str) -> bool:
        return any([key in table.dense or key in table.ragged for table in self.tables])  # noqa: C419

    def get(self, key: str) -> Tensor | None:
        for table in self.tables:
            if key in table.dense:
                return table.gather([table.dense[key]])[0]
        return None

    def get_ragged(self, key: str) -> list[Tensor] | None:
        for table in self.tables:
            if key in table.ragged:
                return table.gather_ragged(key)
        return None

    def instance_keys(self) -> list[str]:
        keys: list[str] = []
        for table in self.tables:
            for key, ragged in table.ragged.items():
                if len(ragged) == 4:
                    keys.append(key)
        return keys

    def object_keys(self) -> list[str]:
        """The attributes that hold object ids, as InstanceData or as a plain tensor."""
        keys = self.instance_keys()
        for table in self.tables:
            for key, tensor in table.dense.items():
                if holds_object_ids(key, tensor):
                    keys.append(key)
        return keys

    def batch(self) -> Tensor | None:
        """Each node's item, in a batch or in a level that has that attribute."""
        return _ragged.owners(self.ptr, self.size) if self.is_batch() else self.get("batch")

    def remove(self, key: str) -> None:
        for table in self.tables:
            if key in table.dense:
                table.dense.pop(key)
            if key in table.ragged:
                table.ragged.pop(key)

    def forget_neighbors(self) -> None:
        for key in self.neighborhood:
            self.remove(key)

    def add_table(self) -> Table:
        table = empty_table()
        self.tables.append(table)
        return table

    def put(self, key: str, value: Tensor, role: str = "") -> None:
        self.remove(key)
        self.roles[key] = role
        self.add_table().dense[key] = value

    def put_ragged(self, key: str, value: list[Tensor]) -> None:
        self.remove(key)
        self.add_table().ragged[key] = value

    def keep_nodes(self, idx: Tensor) -> None:
        """Keeps the nodes `idx`, which are grouped by item. The caller then replaces the links."""
        for table in self.tables:
            table.keep(idx, self.size)
        self.size = idx.size(0)
        self.has_checked_parents = True
        if self.is_batch():
            self.ptr = torch.searchsorted(idx, self.ptr)

    def keep_edges(self, idx: Tensor, edge_index: Tensor) -> None:
        self.edges.keep(idx, self.edge_index.size(1))
        self.edge_index = edge_index

    def pick_edges(self, idx: Tensor) -> None:
        self.keep_edges(idx, self.edge_index.long().index_select(1, idx))
