"""Transforms that remove, join and narrow attributes."""

import copy
from collections.abc import Sequence
from typing import Any

import torch

from .._selection._index import as_index, as_selector
from ..data._attributes import add_keys_to, present_keys, tensor_of, without
from ..data._store import kind_by_name
from ..data.data import Data
from . import _check
from ._check import FLAG, KEY, KEYS, Setting
from .base import NODES, Effects, OnEachLevel, Transform

Keys = str | Sequence[str] | None


def _keys_by_level(name: str, keys: Any) -> Any:
    is_nested = _check.is_list(keys) and any(map(_check.is_list, keys))
    return [_check.keys(name, own) for own in keys] if is_nested else _check.keys(name, keys)


class _KeysOnEachLevel(OnEachLevel):
    """Takes the same keys for all levels, or a list of keys for each."""

    keys = Setting(_keys_by_level)

    def _listed_by_level(self) -> dict[str, list[Any]]:
        return {"keys": self.keys} if list in map(type, self.keys) else {}


class RemoveKeys(Transform):
    """Removes attributes.

    Args:
        keys: A name or a list of names.
        strict: Whether a missing attribute is an error.

    Returns:
        A call gives the `Data` without those attributes.

    >>> list(T.RemoveKeys(["rgb"])(ns.example_scene(100)).keys())
    ['pos', 'y']
    """

    keys = KEYS
    strict = FLAG

    def __init__(self, keys: Keys = None, strict: bool = False) -> None:
        self.keys, self.strict = keys, strict

    def _process(self, data: Data) -> Data:
        return without(data, present_keys(data, self.keys, self.strict))


class NAGRemoveKeys(_KeysOnEachLevel, RemoveKeys):
    """Applies `RemoveKeys` to levels of a NAG.

    Args:
        level: The levels to change: a number, "all", "i+" or "i-".
        keys: A name, a list of names, or a list of names for each of those levels.
        strict: Whether a missing attribute is an error.

    Returns:
        A call gives the NAG without those attributes.

    >>> nag = ns.NAG.from_partitions(ns.Data(pos=torch.eye(3)), [[0, 0, 1]])
    >>> ["pos" in level for level in T.NAGRemoveKeys("1+", "pos")(nag)]
    [True, False]
    """

    def __init__(
        self, level: int | str = "all", keys: Keys | Sequence[Keys] = None, strict: bool = False
    ) -> None:
        self.level, self.keys, self.strict = level, keys, strict


class AddKeysTo(Transform):
    """Appends attributes as columns of another.

    Args:
        keys: A name or a list of names, in the order of their columns. All must have the same
            number of rows. A `[rows]` attribute gives one column.
        to: The attribute to append to. It is created if it is absent.
        strict: Whether a missing attribute is an error.
        delete_after: Whether to remove the attributes that were appended.

    Returns:
        A call gives the `Data` with `to`, as `[rows, columns]`.

    >>> data = ns.Data(pos=torch.zeros(1, 3), height=torch.ones(1), heat=torch.tensor([20.0]))
    >>> T.AddKeysTo(["heat", "height"])(data).x
    tensor([[20.,  1.]])
    """

    keys = KEYS
    to = KEY
    strict = delete_after = FLAG

    def __init__(
        self, keys: Keys = None, to: str = "x", strict: bool = True, delete_after: bool = True
    ) -> None:
        self.keys, self.to, self.strict, self.delete_after = keys, to, strict, delete_after

    def _process(self, data: Data) -> Data:
        out = copy.copy(data)
        add_keys_to(out, self.keys, self.to, self.strict, self.delete_after)
        return out


class NAGAddKeysTo(_KeysOnEachLevel, AddKeysTo):
    """Applies `AddKeysTo` to levels of a NAG.

    Args:
        level: The levels to change: a number, "all", "i+" or "i-".
        keys: A name, a list of names, or a list of names for each of those levels.
        to, strict, delete_after: As for `AddKeysTo`.

    Returns:
        A call gives the NAG with `to` on those levels, as `[rows, columns]`.

    >>> nag = ns.NAG.from_partitions(ns.Data(pos=torch.eye(3)), [[0, 0, 1]])
    >>> T.NAGAddKeysTo(1, "pos", delete_after=False)(nag)[1].x.shape
    torch.Size([2, 3])
    """

    def __init__(
        self,
        level: int | str = "all",
        keys: Keys | Sequence[Keys] = None,
        to: str = "x",
        strict: bool = True,
        delete_after: bool = True,
    ) -> None:
        self.level, self.keys, self.to = level, keys, to
        self.strict, self.delete_after = strict, delete_after

    def _effects(self) -> Effects:
        is_plain = not self._listed_by_level() and kind_by_name(self.to) == "node"
        if is_plain and "edge" not in map(kind_by_name, self.keys):
            return Effects(reads=NODES, writes=NODES)
        return self._EFFECTS


def _columns(_: str, idx: Any) -> Any:
    return idx if idx is None or isinstance(idx, slice) else as_selector(idx)


class SelectColumns(Transform):
    """Keeps some columns of an attribute. It does nothing if the attribute is absent.

    Args:
        key: The attribute's name.
        idx: The columns: an int, a slice, a list, a tensor or a mask. None keeps all.

    Returns:
        A call gives the `Data` with `key` as `[rows, chosen columns]`.

    >>> T.SelectColumns("x", [2, 0])(ns.Data(x=torch.tensor([[1.0, 2, 3]]))).x
    tensor([[3., 1.]])
    """

    key = KEY
    idx = Setting(_columns)

    def __init__(self, key: str | None = None, idx: Any = None) -> None:
        self.key, self.idx = key, idx

    def _process(self, data: Data) -> Data:
        out = copy.copy(data)
        if self.idx is None or self.key not in data:
            return out
        values = tensor_of(data, self.key)
        values = values[:, None] if values.dim() == 1 else values
        width = values.shape[1]
        columns = as_index(self.idx, width, torch.device("cpu"))
        if len(stray := columns[(columns < -width) | (columns >= width)]):
            raise IndexError(f"idx holds {int(stray[0])}, but {self.key!r} has {width} columns")
        out.set(self.key, values[:, columns.to(values.device)], data.kind(self.key))
        return out


class NAGSelectColumns(OnEachLevel, SelectColumns):
    """Applies `SelectColumns` to levels of a NAG.

    Args:
        level: The levels to change: a number, "all", "i+" or "i-".
        key, idx: As for `SelectColumns`.

    Returns:
        A call gives the NAG with `key` as `[rows, chosen columns]` on those levels.

    >>> nag = ns.NAG([ns.Data(x=torch.ones(2, 3))])
    >>> T.NAGSelectColumns(0, "x", [0, 1])(nag)[0].x.shape
    torch.Size([2, 2])
    """

    def __init__(self, level: int | str = "all", key: str | None = None, idx: Any = None) -> None:
        self.level = level
        super().__init__(key, idx)
