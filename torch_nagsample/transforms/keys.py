"""Transforms that remove, join and narrow attributes."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._selection._index import as_index, as_selector
from ..data._attributes import add_keys_to, present_keys, tensor_of, without
from ..data.data import Data
from . import _check
from .base import OnEachLevel, Transform

Keys = str | Sequence[str] | None


def _for_keys(keys: Any, make: Callable[[Keys], Transform]) -> Transform | list[Transform]:
    """A list of lists has the keys of each level."""
    if _check.is_list(keys) and any(map(_check.is_list, keys)):
        return [make(own) for own in keys]
    return make(keys)


class RemoveKeys(Transform):
    """Removes attributes. With `strict`, a missing one is an error.

    >>> list(T.RemoveKeys(["rgb"])(ns.example_scene(100)).keys())
    ['pos', 'y']
    """

    def __init__(self, keys: Keys = None, strict: bool = False) -> None:
        self.keys = _check.keys("keys", keys)
        self.strict = _check.flag("strict", strict)

    def _process(self, data: Data) -> Data:
        return without(data, present_keys(data, self.keys, self.strict))


class NAGRemoveKeys(OnEachLevel):
    """`RemoveKeys` on levels of a NAG.

    >>> nag = ns.NAG.from_partitions(ns.Data(pos=torch.eye(3)), [[0, 0, 1]])
    >>> ["pos" in level for level in T.NAGRemoveKeys("1+", "pos")(nag)]
    [True, False]
    """

    def __init__(
        self, level: int | str = "all", keys: Keys | Sequence[Keys] = None, strict: bool = False
    ) -> None:
        super().__init__(level, _for_keys(keys, lambda own: RemoveKeys(own, strict)))


class AddKeysTo(Transform):
    """Appends attributes, in the order given, as columns of `to`.

    With `strict`, a missing one is an error; unequal counts of rows always are.

    >>> data = ns.Data(pos=torch.zeros(1, 3), height=torch.ones(1), heat=torch.tensor([20.0]))
    >>> T.AddKeysTo(["heat", "height"])(data).x
    tensor([[20.,  1.]])
    """

    def __init__(
        self, keys: Keys = None, to: str = "x", strict: bool = True, delete_after: bool = True
    ) -> None:
        self.keys = _check.keys("keys", keys)
        self.to = _check.key("to", to)
        self.strict = _check.flag("strict", strict)
        self.delete_after = _check.flag("delete_after", delete_after)

    def _process(self, data: Data) -> Data:
        out = copy.copy(data)
        add_keys_to(out, self.keys, self.to, self.strict, self.delete_after)
        return out


class NAGAddKeysTo(OnEachLevel):
    """`AddKeysTo` on levels of a NAG.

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
        super().__init__(
            level, _for_keys(keys, lambda own: AddKeysTo(own, to, strict, delete_after))
        )


class SelectColumns(Transform):
    """Keeps the columns `idx` of an attribute. Does nothing without `idx` or the attribute.

    >>> T.SelectColumns("x", [2, 0])(ns.Data(x=torch.tensor([[1.0, 2, 3]]))).x
    tensor([[3., 1.]])
    """

    def __init__(self, key: str | None = None, idx: Any = None) -> None:
        self.key = _check.key("key", key)
        self.idx = idx if idx is None or isinstance(idx, slice) else as_selector(idx)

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


class NAGSelectColumns(OnEachLevel):
    """`SelectColumns` on levels of a NAG.

    >>> nag = ns.NAG([ns.Data(x=torch.ones(2, 3))])
    >>> T.NAGSelectColumns(0, "x", [0, 1])(nag)[0].x.shape
    torch.Size([2, 2])
    """

    def __init__(self, level: int | str = "all", key: str | None = None, idx: Any = None) -> None:
        super().__init__(level, SelectColumns(key, idx))
