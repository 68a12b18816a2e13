"""Transforms of colours. Each attribute and level has its own draws, which batch items share."""

import copy
from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor

from .._errors import naming
from .._selection._roles import color_keys
from ..data._attributes import present_keys, tensor_of
from ..data.data import Data
from ..ops.geometry import stretch_colors
from ..ops.sample import draw_uniforms
from . import _check
from .base import OnEachLevel, Transform

_MEAN = (0.5136457, 0.49523646, 0.44921124)
_STD = (0.18308958, 0.18415008, 0.19252081)


class _ColorTransform(Transform):
    """Takes `rgb` and `mean_rgb`, or the three columns of `x` from `x_idx`, if present."""

    _TAKES_ANY: ClassVar[bool] = False

    def __init__(self, x_idx: int | None) -> None:
        self.x_idx = None if x_idx is None else _check.integer("x_idx", x_idx, 0)

    def _recolor(self, colors: Tensor) -> Tensor:
        raise NotImplementedError

    def _checked(self, colors: Tensor) -> Tensor:
        if self._TAKES_ANY:
            return colors
        if not colors.is_floating_point():
            raise TypeError(f"it must hold floats, not {colors.dtype}; put a Cast first")
        if colors.shape[1:] != (3,):
            raise ValueError(f"it must have 3 columns, but has the shape {list(colors.shape)}")
        return colors

    def _in_columns(self, x: Tensor, first: int) -> Tensor:
        if x.dim() != 2 or x.shape[1] < first + 3:
            raise IndexError(f"x_idx is {first}, but the shape is {list(x.shape)}")
        colors = self._checked(x[:, first : first + 3])
        new = self._recolor(colors)
        return x if new is colors else x.slice_scatter(new, 1, first, first + 3)

    def _process(self, data: Data) -> Data:
        out = copy.copy(data)
        keys = color_keys(self._TAKES_ANY) if self.x_idx is None else ["x"]
        for key in present_keys(data, keys, strict=False):
            values = tensor_of(data, key)
            with naming(repr(key)):
                if self.x_idx is None:
                    out._values[key] = self._recolor(self._checked(values))
                else:
                    out._values[key] = self._in_columns(values, self.x_idx)
        return out


class ColorAutoContrast(_ColorTransform):
    """With probability `p`, blends each channel with itself stretched to fill [0, 1].

    `blend` is the share of the stretched colours, and by default uniform.

    A constant channel stays.

    >>> data = ns.Data(rgb=torch.tensor([[0.25, 0.25, 0.5], [0.75, 0.5, 0.5]]))
    >>> T.ColorAutoContrast(p=1, blend=1)(data).rgb.tolist()
    [[0.0, 0.0, 0.5], [1.0, 1.0, 0.5]]
    """

    def __init__(
        self, p: float = 0.2, blend: float | None = None, x_idx: int | None = None
    ) -> None:
        super().__init__(x_idx)
        self.p = _check.number("p", p, 0, 1)
        self.blend = None if blend is None else _check.number("blend", blend, 0, 1)

    def _recolor(self, colors: Tensor) -> Tensor:
        chance, blend = draw_uniforms(2, colors.device)
        if chance >= self.p:
            return colors
        return stretch_colors(colors, blend if self.blend is None else self.blend)


class ColorDrop(_ColorTransform):
    """With probability `p`, sets the colours to 0. It also takes integers, `lab` and `hsv`.

    >>> T.ColorDrop(p=1)(ns.Data(rgb=torch.ones(1, 3))).rgb
    tensor([[0., 0., 0.]])
    """

    _TAKES_ANY = True

    def __init__(self, p: float = 0.2, x_idx: int | None = None) -> None:
        super().__init__(x_idx)
        self.p = _check.number("p", p, 0, 1)

    def _recolor(self, colors: Tensor) -> Tensor:
        return torch.zeros_like(colors) if draw_uniforms(1, colors.device)[0] < self.p else colors


class ColorNormalize(_ColorTransform):
    """`(colors - mean) / std`, by channel. The defaults are those of S3DIS.

    >>> T.ColorNormalize(mean=[0.5] * 3, std=[0.25] * 3)(ns.Data(rgb=torch.ones(1, 3))).rgb
    tensor([[2., 2., 2.]])
    """

    def __init__(
        self, mean: Sequence[float] = _MEAN, std: Sequence[float] = _STD, x_idx: int | None = None
    ) -> None:
        super().__init__(x_idx)
        for name, values in ("mean", mean), ("std", std):
            if not _check.is_list(values) or len(values) != 3:
                raise ValueError(f"{name} must be a list of three numbers, not {values!r}")
        self.mean = [_check.number("mean", value) for value in mean]
        self.std = [_check.positive("std", value) for value in std]

    def _recolor(self, colors: Tensor) -> Tensor:
        # Tensors, as CUDA multiplies by the reciprocal of a plain number.
        settings = torch.tensor([self.mean, self.std], dtype=colors.dtype, device="cpu")
        mean, std = settings.to(colors.device, non_blocking=True)
        return (colors - mean) / std


class NAGColorAutoContrast(OnEachLevel):
    """`ColorAutoContrast` on levels of a NAG.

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
    ) -> None:
        super().__init__(level, ColorAutoContrast(p, blend, x_idx))


class NAGColorDrop(OnEachLevel):
    """`ColorDrop` on levels of a NAG.

    >>> T.NAGColorDrop(p=1, level=0)(ns.NAG([ns.Data(rgb=torch.ones(1, 3))]))[0].rgb
    tensor([[0., 0., 0.]])
    """

    def __init__(
        self, p: float = 0.2, x_idx: int | None = None, *, level: int | str = "all"
    ) -> None:
        super().__init__(level, ColorDrop(p, x_idx))


class NAGColorNormalize(OnEachLevel):
    """`ColorNormalize` on levels of a NAG.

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
        super().__init__(level, ColorNormalize(mean, std, x_idx))
