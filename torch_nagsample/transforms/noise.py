"""Transforms that add noise to attributes, or drop parts of them."""

import copy
from collections.abc import Sequence
from typing import Any, ClassVar

import torch

from .._errors import naming
from ..data._attributes import present_keys, tensor_of
from ..data.data import Data
from ..data.nag import NAG, wrap_levels
from ..ops.sample import add_noise, random_bits
from . import _check
from ._check import FLAG, LEGACY, NUMBER, PROBABILITY, Setting
from ._clouds import items_of, mean_of_item
from .base import LevelWise, OnEachLevel, Transform

_REQUIRED_KEYS = Setting(_check.keys, None)


class _Dropout(Transform):
    _DIMENSION: ClassVar[int]
    p: Any = PROBABILITY
    key = _REQUIRED_KEYS
    inplace = to_mean = FLAG
    legacy = LEGACY

    def __init__(
        self,
        p: float = 0.5,
        key: str | Sequence[str] | None = None,
        inplace: bool = False,
        to_mean: bool = False,
        *,
        legacy: bool = False,
    ) -> None:
        self.p, self.key, self.inplace = p, key, inplace
        self.to_mean, self.legacy = to_mean, legacy

    def _process(self, data: Data) -> Data:
        out = data if self.inplace else copy.copy(data)
        for key in present_keys(data, self.key, strict=False) if self.p > 0 else []:
            given = tensor_of(data, key)
            values = given[:, None] if given.dim() == 1 else given
            shape = [1] * values.dim()
            shape[self._DIMENSION] = count = values.shape[self._DIMENSION]
            bits = random_bits(count, None, values.device)
            dropped = (bits & (2**53 - 1) < int(self.p * 2**53)).view(shape)
            filler = values.new_zeros(())
            if self.to_mean:
                filler = mean_of_item(values, None if self.legacy else items_of(data, key))
            result = torch.where(dropped, filler, values).reshape(given.shape)
            out.set(key, given.copy_(result) if self.inplace else result, data.kind(key))
        return out


class DropoutColumns(_Dropout):
    """Sets random columns of attributes to 0. The other columns are not rescaled.

    Args:
        p: The probability for each column. The items of a batch share the draws.
        key: The name of a `[rows, columns]` or `[rows]` attribute, or a list of names. Missing
            ones are skipped.
        inplace: Whether to write into the input's tensors.
        to_mean: Whether to fill in the column's mean in place of 0.
        legacy: Whether that mean is over a whole batch, as in Superpoint Transformer. Otherwise
            each item has its own.

    Returns:
        A call gives the `Data` with new values in the same shapes.

    >>> T.DropoutColumns(p=1, key="x")(ns.Data(x=torch.ones(1, 3))).x
    tensor([[0., 0., 0.]])
    """

    _DIMENSION = 1


class DropoutRows(_Dropout):
    """Sets random rows of attributes to 0. The other rows are not rescaled.

    Args:
        p: The probability for each row.
        key, inplace, to_mean, legacy: As for `DropoutColumns`.

    Returns:
        A call gives the `Data` with new values in the same shapes.

    >>> T.DropoutRows(p=1, key="x", to_mean=True)(ns.Data(x=torch.tensor([[1.0], [3]]))).x.tolist()
    [[2.0], [2.0]]
    """

    _DIMENSION = 0


class _NAGDropout(OnEachLevel, _Dropout):
    p: Any = PROBABILITY.or_list()

    def __init__(
        self,
        level: int | str = "all",
        p: float | Sequence[float] = 0.5,
        key: str | Sequence[str] | None = None,
        inplace: bool = False,
        to_mean: bool = False,
        *,
        legacy: bool = False,
    ) -> None:
        self.level, self.p, self.key, self.inplace = level, p, key, inplace
        self.to_mean, self.legacy = to_mean, legacy

    def _listed_by_level(self) -> dict[str, list[Any]]:
        return {"p": self.p} if isinstance(self.p, list) else {}


class NAGDropoutColumns(_NAGDropout):
    """Applies `DropoutColumns` to levels of a NAG.

    Args:
        level: The levels to change: a number, "all", "i+" or "i-".
        p: One probability, or a list with one for each of those levels.
        key, inplace, to_mean, legacy: As for `DropoutColumns`.

    Returns:
        A call gives the NAG with new values in the same shapes.

    >>> nag = ns.NAG([ns.Data(x=torch.ones(2, 3))])
    >>> T.NAGDropoutColumns("all", p=1, key="x")(nag)[0].x.sum()
    tensor(0.)
    """

    _DIMENSION = 1


class NAGDropoutRows(_NAGDropout):
    """Applies `DropoutRows` to levels of a NAG.

    Args:
        level: The levels to change: a number, "all", "i+" or "i-".
        p: One probability, or a list with one for each of those levels.
        key, inplace, to_mean, legacy: As for `DropoutColumns`.

    Returns:
        A call gives the NAG with new values in the same shapes.

    >>> nag = ns.NAG([ns.Data(x=torch.ones(2, 3))])
    >>> T.NAGDropoutRows("all", p=1, key="x")(nag)[0].x.sum()
    tensor(0.)
    """

    _DIMENSION = 0


class NAGJitterKey(LevelWise):
    """Adds normal noise to attributes on every level of a NAG.

    The noise has float32's precision, and reaches 5.4 `sigma` at most.

    Args:
        key: The name of an attribute of floats, or a list of names.
        sigma: The standard deviation, or a list with one for each level. A level with 0 or less
            gets no noise.
        trunc: If positive, the distribution is truncated (not clipped) to `±trunc`. It may be a
            list too.
        strict: Whether a missing attribute is an error.

    Returns:
        A call gives the NAG with new values in the same shapes and types.

    >>> nag = ns.NAG([ns.Data(x=torch.ones(2, 3))])
    >>> (T.NAGJitterKey("x", sigma=0.01, trunc=0.02)(nag)[0].x - 1).abs().max() < 0.021
    tensor(True)
    """

    key = _REQUIRED_KEYS
    sigma = trunc = NUMBER.or_list()
    strict = FLAG

    def __init__(
        self,
        key: str | Sequence[str] | None = None,
        sigma: float | Sequence[float] = 0.01,
        trunc: float | Sequence[float] = 0.05,
        strict: bool = False,
    ) -> None:
        self.level, self.key, self.sigma, self.trunc, self.strict = "all", key, sigma, trunc, strict

    def _process(self, nag: NAG) -> NAG:
        levels = [copy.copy(level) for level in nag]
        for i, sigma, trunc in self._each_level(
            nag.level_range, sigma=self.sigma, trunc=self.trunc
        ):
            with naming(f"level {nag.start_i_level + i}"):
                for key in present_keys(levels[i], self.key, self.strict) if sigma > 0 else []:
                    values = tensor_of(levels[i], key)
                    if not values.is_floating_point():
                        raise TypeError(f"{key!r} must hold floats for noise, not {values.dtype}")
                    levels[i]._values[key] = add_noise(values, sigma, trunc)
        return wrap_levels(levels, nag.start_i_level)
