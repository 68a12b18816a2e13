"""Transforms that centre, rotate, scale or flip a scene.

One random draw serves all levels and batch items.
"""

import copy
import functools
import math
import statistics
from array import array
from collections.abc import Sequence
from typing import Any

import torch

from .._errors import naming
from ..data.data import Data
from ..data.nag import NAG, wrap_levels
from ..ops.geometry import FLIP, ROTATE, SCALE, Move, move_vectors
from ..ops.group import aggregate
from ..ops.sample import draw_uniforms
from . import _check
from ._check import LEGACY, PROBABILITY, Setting
from ._clouds import items_of, mean_of_all
from .base import Transform


def _keys_by_role(nag: NAG, levels: Sequence[Data]) -> dict[str, list[tuple[Data, str]]]:
    found: dict[str, list[tuple[Data, str]]] = {"position": [], "direction": []}
    for i, level in zip(nag.level_range, levels):
        if level.pos is None:
            raise ValueError(f"level {i} has no pos")
        for key in level._values:
            found.get(level._role(key), []).append((level, key))
    return found


class CenterPosition(Transform):
    """Subtracts the lowest level's mean `pos` from all positions. `pos_offset` does not change.

    Args:
        legacy: Whether a batch has one centre, as in Superpoint Transformer. Otherwise each item
            has its own.

    Returns:
        A call gives the NAG with new values of each attribute whose role is "position".

    >>> T.CenterPosition()(ns.Data(pos=torch.tensor([[0.0, 1, 1], [4, 1, 1]]))).pos.tolist()
    [[-2.0, 0.0, 0.0], [2.0, 0.0, 0.0]]
    """

    legacy = LEGACY
    _IN_TYPE = NAG

    def __init__(self, *, legacy: bool = False) -> None:
        self.legacy = legacy

    def _process(self, nag: NAG) -> NAG:
        levels = [copy.copy(level) for level in nag]
        places, pos = _keys_by_role(nag, levels)["position"], levels[0].pos
        if not pos.is_floating_point():
            raise TypeError(f"pos must hold floats, not {pos.dtype}")
        is_one = self.legacy or any(level.batch is None for level in levels)
        count = getattr(nag, "num_graphs", None)
        centres = mean_of_all(pos) if is_one else aggregate(pos, levels[0].batch, "mean", count)
        if not bool(centres.isfinite().all()):
            raise ValueError(f"pos must be finite, but its mean is {mean_of_all(pos)[0].tolist()}")
        for level, key in places:
            values, items = level[key], None if is_one else items_of(level, key)
            own = centres if items is None else centres.index_select(0, items)
            own = own.view(len(own), *[1] * (values.dim() - centres.dim()), *own.shape[1:])
            level._values[key] = values - own.to(values.dtype)
        return wrap_levels(levels, nag.start_i_level)


class RandomMove(Transform):
    """A random linear map of positions, directions and the offsets in `edge_attr`."""

    _IN_TYPE = NAG

    def _draw(self, device: torch.device) -> Move | None:
        raise NotImplementedError

    def _process(self, nag: NAG) -> NAG:
        move = self._draw(nag.device)
        return _moved(nag, [move] if move else [])

    def _merged_with(self, following: Transform) -> Transform | None:
        return _Moves([self])._merged_with(following)


def _check_vectors(key: str, values: Any, role: str) -> None:
    if not values.is_floating_point():
        raise TypeError(f"the {role} {key} must hold floats, not {values.dtype}")
    if values.shape[1:] != (3,):
        raise ValueError(f"the {role} {key} must have the shape [n, 3], not {list(values.shape)}")


def _moved(nag: NAG, moves: list[Move]) -> NAG:
    levels = [copy.copy(level) for level in nag]
    if moves:
        found = _keys_by_role(nag, levels)
        for role, own in found.items():
            for level, key in own:
                _check_vectors(key, level._values[key], role)
        edges = [(level, "edge_attr") for level in levels if "edge_attr" in level]
        places = found["position"], found["direction"], edges
        arrays: list[Any] = [[level._values[key] for level, key in kind] for kind in places]
        moved = move_vectors(arrays[0], arrays[1], arrays[2], moves)
        for (level, key), rows in zip(places[0] + places[1] + places[2], moved):
            level._values[key] = rows
    return wrap_levels(levels, nag.start_i_level)


class _Moves(Transform):
    """Consecutive moves, which take one pass over a NAG's attributes."""

    def __init__(self, steps: list[RandomMove]) -> None:
        self._steps = steps

    def _merged_with(self, following: Transform) -> Transform | None:
        return _Moves([*self._steps, following]) if isinstance(following, RandomMove) else None

    def __call__(self, data: Any) -> Any:
        if not isinstance(data, NAG):
            return functools.reduce(lambda moved, step: step(moved), self._steps, data)
        drawn = [(step, move) for step in self._steps if (move := step._draw(data.device))]
        with naming(type(drawn[0][0]).__name__ if drawn else ""):
            return _moved(data, [move for _, move in drawn])


def _finite(name: str, value: Any) -> float:
    return abs(_check.number(name, value, -1e30, 1e30))


def _rotation(axis: Sequence[float], angle: float) -> Sequence[float]:
    """Rodrigues' rotation matrix, for row vectors.

    It is rounded to float32, which hides the last bits of sin and cos, where C libraries differ.
    """
    x, y, z = (part / math.hypot(*axis) for part in axis)
    cos, sin = math.cos(angle), math.sin(angle)
    cross = [0, z, -y, -z, 0, x, y, -x, 0]
    outer = [a * b for a in (x, y, z) for b in (x, y, z)]
    return array(
        "f", [cos * (i % 4 == 0) + sin * cross[i] + (1 - cos) * outer[i] for i in range(9)]
    )


class RandomTiltAndRotate(RandomMove):
    """Rotates a scene about a random axis near z. Normals that then point down are negated.

    Args:
        phi: About the most that the axis leans from z, in degrees. The lean along x and along y
            is normal, with a standard deviation of `phi / 3`.
        theta: The largest angle of rotation, either way, in degrees.
        legacy: Whether to do as Superpoint Transformer does. It takes `radians(phi) / 3` for the
            variance, which leans much further, and does nothing at all for `phi=0`.

    Returns:
        A call gives the NAG with its positions, its directions and the offsets in its
        `[edges, 7]` `edge_attr` moved. Shapes and types stay.

    >>> about_z = T.RandomTiltAndRotate(phi=0, theta=180)
    >>> about_z(ns.Data(pos=torch.ones(1, 3))).pos[:, 2].round(decimals=3)
    tensor([1.])
    """

    phi = theta = Setting(_finite)
    legacy = LEGACY

    def __init__(self, phi: float = 5, theta: float = 180, *, legacy: bool = False) -> None:
        self.phi, self.theta, self.legacy = phi, theta, legacy

    def _draw(self, device: torch.device) -> Move | None:
        if self.legacy and self.phi == 0:
            return None
        spread = math.radians(self.phi) / 3
        deviation = math.sqrt(spread) if self.legacy else spread
        *leans, turn = draw_uniforms(3, device)
        lean = [deviation * statistics.NormalDist().inv_cdf(share or 0.5) for share in leans]
        return Move(ROTATE, _rotation([*lean, 1], math.radians(self.theta) * (2 * turn - 1)))


class RandomAnisotropicScale(RandomMove):
    """Scales each axis of a scene by its own random factor.

    Args:
        delta: The factors are uniform in `1 ± delta`. It is one number, or one for each axis.
        legacy: Whether to do as Superpoint Transformer does. There the axes share one draw,
            normals are scaled like offsets, and the last four columns of `edge_attr` grow by the
            norm of the three factors, which is 1.73 even for `delta=0`.

    Returns:
        A call gives the NAG with its positions, its directions and the offsets in its
        `[edges, 7]` `edge_attr` moved. Shapes and types stay.

    >>> scale = T.RandomAnisotropicScale([0.2, 0.2, 0])
    >>> scale(ns.Data(pos=torch.ones(1, 3))).pos[:, 2]  # Heights stay.
    tensor([1.])
    """

    delta = Setting(_check.several, 3, _finite)
    legacy = LEGACY

    def __init__(self, delta: float | Sequence[float] = 0.2, *, legacy: bool = False) -> None:
        self.delta, self.legacy = delta, legacy

    def _draw(self, device: torch.device) -> Move:
        shares = draw_uniforms(1, device) * 3 if self.legacy else draw_uniforms(3, device)
        x, y, z = (1 + (2 * share - 1) * delta for share, delta in zip(shares, self.delta))
        norm = math.sqrt(x * x + y * y + z * z)
        if self.legacy:
            return Move(SCALE, [x, y, z, x, y, z, norm, norm])
        growth, sign = norm / math.sqrt(3), math.copysign(1, x * y * z)
        # Normals scale by the inverse. The cofactors give the same direction with no division.
        cofactors = [sign * y * z, sign * x * z, sign * x * y]
        return Move(SCALE, [x, y, z, *cofactors, growth, math.sqrt(growth)])


class RandomAxisFlip(RandomMove):
    """Mirrors a scene along one axis at random. Normals that then point down are negated.

    Args:
        axis: 0, 1 or 2, for x, y or z.
        p: The probability of the flip.

    Returns:
        A call gives the NAG with its positions, its directions and the offsets in its
        `[edges, 7]` `edge_attr` moved. Shapes and types stay.

    >>> T.RandomAxisFlip(axis=1, p=1)(ns.Data(pos=torch.ones(1, 3))).pos
    tensor([[ 1., -1.,  1.]])
    """

    axis = Setting(_check.integer, -3, 2)
    p = PROBABILITY

    def __init__(self, axis: int = 0, p: float = 0.5) -> None:
        self.axis, self.p = axis, p

    def _draw(self, device: torch.device) -> Move | None:
        signs = [-1 if axis == self.axis % 3 else 1 for axis in range(3)]
        return Move(FLIP, signs) if draw_uniforms(1, device)[0] < self.p else None
