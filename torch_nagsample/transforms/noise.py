"""Transforms that disturb attributes. Their draws are the same on every device."""

import copy
from collections.abc import Sequence
from typing import ClassVar

import torch

from .._errors import naming
from ..data._attributes import present_keys, tensor_of
from ..data.data import Data
from ..data.nag import NAG, wrap_levels
from ..ops.group import aggregate
from ..ops.sample import add_noise
from . import _check
from .base import LevelWise, OnEachLevel, Transform


class _Dropout(Transform):
    _DIMENSION: ClassVar[int]

    def __init__(
        self,
        p: float = 0.5,
        key: str | Sequence[str] | None = None,
        inplace: bool = False,
        to_mean: bool = False,
    ) -> None:
        self.p = _check.number("p", p, 0, 1)
        self.key = _check.keys("key", key, required=True)
        self.inplace = _check.flag("inplace", inplace)
        self.to_mean = _check.flag("to_mean", to_mean)

    def _process(self, data: Data) -> Data:
        out = data if self.inplace else copy.copy(data)
        for key in present_keys(data, self.key, strict=False) if self.p > 0 else []:
            given = tensor_of(data, key)
            values = given[:, None] if given.dim() == 1 else given
            shape = [1] * values.dim()
            shape[self._DIMENSION] = count = values.shape[self._DIMENSION]
            bits = torch.ops.nagsample._random_bits(count, None, values.device)
            dropped = (bits & (2**53 - 1) < int(self.p * 2**53)).view(shape)
            filler = values.new_zeros(())
            if self.to_mean:
                everyone = torch.zeros(len(values), dtype=torch.long, device=values.device)
                filler = aggregate(values, everyone, "mean", 1)
            result = torch.where(dropped, filler, values).reshape(given.shape)
            out.set(key, given.copy_(result) if self.inplace else result, data.kind(key))
        return out


class DropoutColumns(_Dropout):
    """Sets each column, with probability `p`, to 0 or to its mean. Nothing is rescaled.

    >>> T.DropoutColumns(p=1, key="x")(ns.Data(x=torch.ones(1, 3))).x
    tensor([[0., 0., 0.]])
    """

    _DIMENSION = 1


class DropoutRows(_Dropout):
    """Sets each row, with probability `p`, to 0 or to the columns' means. Nothing is rescaled.

    >>> T.DropoutRows(p=1, key="x", to_mean=True)(ns.Data(x=torch.tensor([[1.0], [3]]))).x.tolist()
    [[2.0], [2.0]]
    """

    _DIMENSION = 0


class _NAGDropout(OnEachLevel):
    _ON_DATA: ClassVar[type[_Dropout]]

    def __init__(
        self,
        level: int | str = "all",
        p: float | Sequence[float] = 0.5,
        key: str | Sequence[str] | None = None,
        inplace: bool = False,
        to_mean: bool = False,
    ) -> None:
        def make(_: str, chance: float) -> _Dropout:
            return self._ON_DATA(chance, key, inplace, to_mean)

        super().__init__(level, _check.each(make, "p", p), listed="p")


class NAGDropoutColumns(_NAGDropout):
    """`DropoutColumns` on levels of a NAG.

    >>> nag = ns.NAG([ns.Data(x=torch.ones(2, 3))])
    >>> T.NAGDropoutColumns("all", p=1, key="x")(nag)[0].x.sum()
    tensor(0.)
    """

    _ON_DATA = DropoutColumns


class NAGDropoutRows(_NAGDropout):
    """`DropoutRows` on levels of a NAG.

    >>> nag = ns.NAG([ns.Data(x=torch.ones(2, 3))])
    >>> T.NAGDropoutRows("all", p=1, key="x")(nag)[0].x.sum()
    tensor(0.)
    """

    _ON_DATA = DropoutRows


class NAGJitterKey(LevelWise):
    """Adds normal noise on every level, truncated (not clipped) to `±trunc` where that is positive.

    `sigma` and `trunc` may be lists with an entry for each level; a `sigma` of 0 or less skips it.

    The noise has float32's precision, and reaches 5.4 `sigma` at most.

    >>> nag = ns.NAG([ns.Data(x=torch.ones(2, 3))])
    >>> (T.NAGJitterKey("x", sigma=0.01, trunc=0.02)(nag)[0].x - 1).abs().max() < 0.021
    tensor(True)
    """

    def __init__(
        self,
        key: str | Sequence[str] | None = None,
        sigma: float | Sequence[float] = 0.01,
        trunc: float | Sequence[float] = 0.05,
        strict: bool = False,
    ) -> None:
        super().__init__("all")
        self.key = _check.keys("key", key, required=True)
        self.sigma = _check.each(_check.number, "sigma", sigma)
        self.trunc = _check.each(_check.number, "trunc", trunc)
        self.strict = _check.flag("strict", strict)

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
