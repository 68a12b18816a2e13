"""Levels as the flat dicts of `Data.to_tensors()`. Scriptable."""

import torch
from torch import Tensor

from .._selection._level import Table, empty_table
from .._selection._ragged import flat_names, ragged_parts
from .._selection._roles import (
    counting_order,
    default_role,
    describes,
    lists_tuples,
    may_name_other_things,
    named_kind,
)


def _owners(names: list[str]) -> dict[str, str]:
    """The attribute that each tensor belongs to."""
    owners: dict[str, str] = {}
    for name in names:
        owners[name] = name
    for key, parts in ragged_parts(names).items():
        for name in flat_names(key, parts):
            owners[name] = key
    return owners


def find_kinds(tensors: dict[str, Tensor]) -> dict[str, str]:
    """The kind of each tensor's attribute, by the rules of `Data`."""
    owners = _owners(list(tensors.keys()))
    rows: dict[str, int] = {}
    for name, key in owners.items():
        if named_kind(key) in ["node", ""] and tensors[name].dim() > 0:
            if name == key:
                rows[key] = tensors[name].size(0)
            elif name == key + "_pointers":
                rows[key] = tensors[name].size(0) - 1
    order = counting_order(list(rows.keys()))
    kinds: dict[str, str] = {}
    for name, key in owners.items():
        kind = named_kind(key)
        if kind == "":
            kind = "node" if key in rows and rows[key] == rows[order[0]] else "global"
        kinds[name] = "global" if lists_tuples(name, tensors[name]) else kind
    for described in find_tuples(tensors, kinds).values():
        for name in described:
            kinds[name] = "global"
    return kinds


def find_references(tensors: dict[str, Tensor], kinds: dict[str, str], kind: str) -> list[str]:
    """By their names and types."""
    found: list[str] = []
    for name, tensor in tensors.items():
        if kinds[name] == kind and default_role(name, tensor) == "reference":
            found.append(name)
    return found


def find_tuples(tensors: dict[str, Tensor], kinds: dict[str, str]) -> dict[str, list[str]]:
    """The globals that list tuples of nodes, each with those that have a row for each tuple."""
    lists = find_references(tensors, kinds, "global")
    found: dict[str, list[str]] = {}
    for tuples in lists:
        found[tuples] = torch.jit.annotate(list[str], [])
    for name, tensor in tensors.items():
        closest = ""
        for tuples in lists:
            is_named = describes(name, tuples) and default_role(name, tensor) != "reference"
            is_closer = is_named and len(tuples) > len(closest) and tensor.dim() > 0
            if is_closer and tensor.size(0) == tensors[tuples].size(-1):
                closest = tuples
        if closest != "":
            found[closest].append(name)
    return found


def false_references(tensors: dict[str, Tensor], nodes: int) -> dict[str, str]:
    """The roles of those that are named like references, but whose values name no nodes."""
    roles: dict[str, str] = {}
    for name, tensor in tensors.items():
        if default_role(name, tensor) == "reference" and may_name_other_things(name, tensor, nodes):
            roles[name] = "category"
    return roles


def table_of(tensors: dict[str, Tensor], kinds: dict[str, str], kind: str) -> Table:
    table = empty_table()
    for name, tensor in tensors.items():
        if kinds[name] == kind:
            table.dense[name] = tensor
    for key, parts in ragged_parts(list(table.dense.keys())).items():
        table.ragged[key] = [table.dense.pop(name).long() for name in flat_names(key, parts)]
    return table


def count_rows(table: Table) -> int:
    """The one length of all the table's attributes."""
    rows: dict[str, int] = {}
    for key, tensor in table.dense.items():
        rows[key] = tensor.size(0) if tensor.dim() > 0 else -1
    for key, ragged in table.ragged.items():
        rows[key] = ragged[0].size(0) - 1
    order = counting_order(list(rows.keys()))
    for key in order:
        if rows[key] != rows[order[0]]:
            raise ValueError(f"'{key}' has {rows[key]} rows, but '{order[0]}' {rows[order[0]]}")
    return rows[order[0]] if len(order) > 0 else 0


def add_rows(table: Table, out: dict[str, Tensor]) -> None:
    """Moves the table's rows."""
    out.update(table.gather_dense())
    for key in table.ragged:
        ragged = table.gather_ragged(key)
        for name, tensor in zip(flat_names(key, len(ragged)), ragged):
            out[name] = tensor
