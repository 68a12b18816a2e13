"""Transforms of colours. Each attribute and level has its own draws, which batch items share."""

import copy
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor

from .._errors import naming
from .._selection._roles import color_keys
from ..data._attributes import present_keys, tensor_of
from ..data.data import Data
from ..ops.geometry import stretch_colors
from ..ops.sample import draw_uniforms
from . import _check
from ._check import COUNT, LEGACY, PROBABILITY, Setting
from ._clouds import item_by_item, items_of
from .base import OnEachLevel, Transform

_MEAN = (0.5136457, 0.49523646, 0.44921124)
_STD = (0.18308958, 0.18415008, 0.19252081)


class _ColorTransform(Transform):
    """Changes `rgb` and `mean_rgb`, or the three columns of `x` from `x_idx`, where present."""

    # Whether it also takes integers, and colours in other spaces.
    _TAKES_ANY: ClassVar[bool] = False
    x_idx = COUNT.or_none()

    def _recolor(self, colors: Tensor, data: Data, key: str) -> Tensor:
        """New values for `colors`, which are from this attribute of `data`."""
        raise NotImplementedError

    def _checked(self, colors: Tensor) -> Tensor:
        if self._TAKES_ANY:
            return colors
        if not colors.is_floating_point():
            raise TypeError(f"it must hold floats, not {colors.dtype}; put a Cast first")
        if colors.shape[1:] != (3,):
            raise ValueError(f"it must have 3 columns, but has the shape {list(colors.shape)}")
        return colors

    def _in_columns(self, data: Data, first: int) -> Tensor:
        x = data.x
        if x.dim() != 2 or x.shape[1] < first + 3:
            raise IndexError(f"x_idx is {first}, but the shape is {list(x.shape)}")
        colors = self._checked(x[:, first : first + 3])
        new = self._recolor(colors, data, "x")
        return x if new is colors else x.slice_scatter(new, 1, first, first + 3)

    def _process(self, data: Data) -> Data:
        out = copy.copy(data)
        keys = color_keys(self._TAKES_ANY) if self.x_idx is None else ["x"]
        for key in present_keys(data, keys, strict=False):
            values = tensor_of(data, key)
            with naming(repr(key)):
                if self.x_idx is None:
                    out._values[key] = self._recolor(self._checked(values), data, key)
                else:
                    out._values[key] = self._in_columns(data, self.x_idx)
        return out


class ColorAutoContrast(_ColorTransform):
    """Raises the contrast at random, by blending each channel with itself stretched to [0, 1].

    A constant channel stays as it is.

    Args:
        p: The probability of a change.
        blend: The share of the stretched colours, from 0 to 1. By default it is drawn uniformly.
        x_idx: If given, the colours are the three columns of `x` from this one.
        legacy: Whether to stretch a whole batch as one, as Superpoint Transformer does.
            Otherwise each item is stretched by its own range.

    Returns:
        A call gives the `Data` with new `rgb` and `mean_rgb`, which must be `[nodes, 3]` floats.

    >>> data = ns.Data(rgb=torch.tensor([[0.25, 0.25, 0.5], [0.75, 0.5, 0.5]]))
    >>> T.ColorAutoContrast(p=1, blend=1)(data).rgb.tolist()
    [[0.0, 0.0, 0.5], [1.0, 1.0, 0.5]]
    """

    p = PROBABILITY
    blend = PROBABILITY.or_none()
    legacy = LEGACY

    def __init__(
        self,
        p: float = 0.2,
        blend: float | None = None,
        x_idx: int | None = None,
        *,
        legacy: bool = False,
    ) -> None:
        self.p, self.blend, self.x_idx, self.legacy = p, blend, x_idx, legacy

    def _recolor(self, colors: Tensor, data: Data, key: str) -> Tensor:
        chance, blend = draw_uniforms(2, colors.device)
        if chance >= self.p:
            return colors
        blend = blend if self.blend is None else self.blend
        items = None if self.legacy else items_of(data, key)
        return item_by_item(items, lambda rows: stretch_colors(colors[rows], blend))


class ColorDrop(_ColorTransform):
    """Sets all colours to 0 at random.

    Args:
        p: The probability of that, for each attribute.
        x_idx: If given, the colours are the three columns of `x` from this one.

    Returns:
        A call gives the `Data` with new `rgb`, `lab`, `hsv` and their `mean_` forms, in the
        shapes and types that they had.

    >>> T.ColorDrop(p=1)(ns.Data(rgb=torch.ones(1, 3))).rgb
    tensor([[0., 0., 0.]])
    """

    p = PROBABILITY
    _TAKES_ANY = True

    def __init__(self, p: float = 0.2, x_idx: int | None = None) -> None:
        self.p, self.x_idx = p, x_idx

    def _recolor(self, colors: Tensor, data: Data, key: str) -> Tensor:
        return torch.zeros_like(colors) if draw_uniforms(1, colors.device)[0] < self.p else colors


def _by_channel(name: str, values: Any, check: Any) -> list[float]:
    if not _check.is_list(values) or len(values) != 3:
        raise ValueError(f"{name} must be a list of three numbers, not {values!r}")
    return [check(name, value) for value in values]


class ColorNormalize(_ColorTransform):
    """Standardises each colour channel, as `(colors - mean) / std`.

    Args:
        mean, std: Three numbers each. The defaults are those of the S3DIS dataset.
        x_idx: If given, the colours are the three columns of `x` from this one.

    Returns:
        A call gives the `Data` with new `rgb` and `mean_rgb`, which must be `[nodes, 3]` floats.

    >>> T.ColorNormalize(mean=[0.5] * 3, std=[0.25] * 3)(ns.Data(rgb=torch.ones(1, 3))).rgb
    tensor([[2., 2., 2.]])
    """

    mean = Setting(_by_channel, _check.number)
    std = Setting(_by_channel, _check.positive)

    def __init__(
        self, mean: Sequence[float] = _MEAN, std: Sequence[float] = _STD, x_idx: int | None = None
    ) -> None:
        self.mean, self.std, self.x_idx = mean, std, x_idx

    def _recolor(self, colors: Tensor, data: Data, key: str) -> Tensor:
        # Tensors, as CUDA multiplies by the reciprocal of a plain number.
        settings = torch.tensor([self.mean, self.std], dtype=colors.dtype, device="cpu")
        mean, std = settings.to(colors.device, non_blocking=True)
        return (colors - mean) / std


class NAGColorAutoContrast(OnEachLevel, ColorAutoContrast):
    """Applies `ColorAutoContrast` to levels of a NAG.

    Args:
        p, blend, x_idx, legacy: As for `ColorAutoContrast`.
        level: The levels to change: a number, "all", "i+" or "i-".

    Returns:
        A call gives the NAG with new colours on those levels.

    >>> nag = ns.NAG([ns.Data(rgb=torch.tensor([[0.25] * 3, [0.75] * 3]))])
    >>> T.NAGColorAutoContrast(p=1, blend=0.5)(nag)[0].rgb[:, 0]
    tensor([0.1250, 0.8750])
    """

    def __init__(
        self,
        p: float = 0.2,
        blend: float | None = None,
        x_idx: int | None = None,
        *,
        level: int | str = "all",
        legacy: bool = False,
    ) -> None:
        self.level = level
        super().__init__(p, blend, x_idx, legacy=legacy)


class NAGColorDrop(OnEachLevel, ColorDrop):
    """Applies `ColorDrop` to levels of a NAG.

    Args:
        p, x_idx: As for `ColorDrop`.
        level: The levels to change: a number, "all", "i+" or "i-".

    Returns:
        A call gives the NAG with new colours on those levels.

    >>> T.NAGColorDrop(p=1, level=0)(ns.NAG([ns.Data(rgb=torch.ones(1, 3))]))[0].rgb
    tensor([[0., 0., 0.]])
    """

    def __init__(
        self, p: float = 0.2, x_idx: int | None = None, *, level: int | str = "all"
    ) -> None:
        self.level = level
        super().__init__(p, x_idx)


class NAGColorNormalize(OnEachLevel, ColorNormalize):
    """Applies `ColorNormalize` to levels of a NAG.

    Args:
        mean, std, x_idx: As for `ColorNormalize`.
        level: The levels to change: a number, "all", "i+" or "i-".

    Returns:
        A call gives the NAG with new colours on those levels.

    >>> nag = ns.NAG([ns.Data(rgb=torch.ones(1, 3))])
    >>> T.NAGColorNormalize(mean=[0.5] * 3, std=[0.25] * 3)(nag)[0].rgb
    tensor([[2., 2., 2.]])
    """

    def __init__(
        self,
        mean: Sequence[float] = _MEAN,
        std: Sequence[float] = _STD,
        x_idx: int | None = None,
        *,
        level: int | str = "all",
    ) -> None:
        self.level = level
        super().__init__(mean, std, x_idx)
