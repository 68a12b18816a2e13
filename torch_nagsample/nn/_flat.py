"""Levels as the flat dicts of `Data.to_tensors()`. Scriptable."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from .._selection._level import Table, empty_table
from .._selection._ragged import flat_names, ragged_parts
from .._selection._roles import (
    ROLES,
    counting_order,
    default_role,
    lists_tuples,
    match_tuples,
    named_kind,
)
from ..data._upgrades import stored_role


def _checked_roles(roles: Mapping[str, str] | None) -> dict[str, str]:
    """A module's `roles` argument. TorchScript cannot tell the type of an empty dict, so it gets
    an entry for the empty name, which no attribute has."""
    if not isinstance(roles or {}, Mapping):
        raise TypeError(f"roles must map names to roles, not {roles!r}")
    for key, role in (roles or {}).items():
        if role not in ROLES:
            raise ValueError(f"roles[{key!r}] must be one of {ROLES}, not {role!r}")
    return {"": "measure", **(roles or {})}


class ModuleWithRoles(torch.nn.Module):
    """A module that is told the roles of its tensors."""

    def __init__(self, roles: Mapping[str, str] | None) -> None:
        super().__init__()
        self.roles, self._guesses_roles = _checked_roles(roles), False

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"roles": _checked_roles(None), "_guesses_roles": True} | state)

    def _roles_in(self, levels: list[dict[str, Tensor]]) -> dict[str, str]:
        """A module that was pickled before 0.4 goes on guessing them as its release did."""
        if not torch.jit.is_scripting():
            for level in levels:
                if not isinstance(level, Mapping):
                    raise TypeError(
                        f"a level must be a dict of tensors, not {type(level).__name__}; "
                        "Data.to_tensors() gives one"
                    )
            if self._guesses_roles:
                return _guessed_roles(levels) | self.roles
        return self.roles


def _guessed_roles(levels: list[dict[str, Tensor]]) -> dict[str, str]:
    roles = {}
    for level in levels:
        nodes = count_rows(table_of(level, find_kinds(level, {}), "node"))
        for name, tensor in level.items():
            if (role := stored_role(name, tensor, nodes, 2)) != default_role(name, tensor):
                roles[name] = role
    return roles


def _owners(names: list[str]) -> dict[str, str]:
    """The attribute that each tensor belongs to."""
    owners: dict[str, str] = {}
    for name in names:
        owners[name] = name
    for key, parts in ragged_parts(names).items():
        for name in flat_names(key, parts):
            owners[name] = key
    return owners


def find_kinds(tensors: dict[str, Tensor], roles: dict[str, str]) -> dict[str, str]:
    """The kind of each tensor's attribute, by the rules of `Data`."""
    owners = _owners(list(tensors.keys()))
    rows: dict[str, int] = {}
    for name, key in owners.items():
        may_count = tensors[name].dim() > 0 and not lists_tuples(name, tensors[name])
        if named_kind(key) in ["node", ""] and may_count:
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
    for described in find_tuples(tensors, kinds, roles).values():
        for name in described:
            kinds[name] = "global"
    return kinds


def _is_reference(name: str, tensor: Tensor, roles: dict[str, str]) -> bool:
    if roles.get(name, default_role(name, tensor)) != "reference":
        return False
    if tensor.is_floating_point() or tensor.dtype == torch.bool or tensor.dim() == 0:
        raise TypeError(f"the reference '{name}' must hold integers, in at least one dimension")
    return True


def find_references(
    tensors: dict[str, Tensor], kinds: dict[str, str], roles: dict[str, str]
) -> list[str]:
    """The node attributes that name nodes."""
    found: list[str] = []
    for name, tensor in tensors.items():
        if kinds[name] == "node" and _is_reference(name, tensor, roles):
            found.append(name)
    return found


def find_tuples(
    tensors: dict[str, Tensor], kinds: dict[str, str], roles: dict[str, str]
) -> dict[str, list[str]]:
    """The globals that list tuples of nodes, each with the attributes that describe its tuples."""
    lists: dict[str, Tensor] = {}
    others: dict[str, Tensor] = {}
    for name, tensor in tensors.items():
        if not _is_reference(name, tensor, roles):
            others[name] = tensor
        elif kinds[name] == "global":
            lists[name] = tensor
    return match_tuples(lists, others)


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


def tensors_of(table: Table) -> dict[str, Tensor]:
    """The reverse of `table_of`, for a table whose rows have moved already."""
    out = table.dense.copy()
    for key, ragged in table.ragged.items():
        for name, tensor in zip(flat_names(key, len(ragged)), ragged):
            out[name] = tensor
    return out
