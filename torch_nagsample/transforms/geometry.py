"""Transforms that move a scene. One draw serves all its levels and batch items."""

import copy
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
    """Subtracts the lowest level's mean `pos` from every position. `pos_offset` stays.

    >>> T.CenterPosition()(ns.Data(pos=torch.tensor([[0.0, 1, 1], [4, 1, 1]]))).pos.tolist()
    [[-2.0, 0.0, 0.0], [2.0, 0.0, 0.0]]
    """

    _IN_TYPE = NAG

    def _process(self, nag: NAG) -> NAG:
        levels = [copy.copy(level) for level in nag]
        places, pos = _keys_by_role(nag, levels)["position"], levels[0].pos
        if not pos.is_floating_point():
            raise TypeError(f"pos must hold floats, not {pos.dtype}")
        centre = aggregate(pos, pos.new_zeros(len(pos), dtype=torch.long), "mean", 1)
        if not bool(centre.isfinite().all()):
            raise ValueError(f"pos must be finite, but its mean is {centre[0].tolist()}")
        for level, key in places:
            level._values[key] = level[key] - centre.to(level[key].dtype)
        return wrap_levels(levels, nag.start_i_level)


class RandomMove(Transform):
    """Moves positions, directions and the offsets in `edge_attr`, and keeps their types."""

    _IN_TYPE = NAG

    def _draw(self, device: torch.device) -> Move | None:
        raise NotImplementedError

    def _process(self, nag: NAG) -> NAG:
        move = self._draw(nag.device)
        return _moved(nag, [move] if move else [])


def _moved(nag: NAG, moves: list[Move]) -> NAG:
    levels = [copy.copy(level) for level in nag]
    if moves:
        found = _keys_by_role(nag, levels)
        edges = [(level, "edge_attr") for level in levels if "edge_attr" in level]
        places = found["position"], found["direction"], edges
        arrays: list[Any] = [[level._values[key] for level, key in kind] for kind in places]
        moved = move_vectors(arrays[0], arrays[1], arrays[2], moves)
        for (level, key), rows in zip(places[0] + places[1] + places[2], moved):
            level._values[key] = rows
    return wrap_levels(levels, nag.start_i_level)


def apply_moves(steps: Sequence[RandomMove], nag: NAG) -> NAG:
    """What the steps give one by one, in one pass."""
    drawn = [(step, move) for step in steps if (move := step._draw(nag.device))]
    with naming(type(drawn[0][0]).__name__ if drawn else ""):
        return _moved(nag, [move for _, move in drawn])


def _finite(name: str, value: Any) -> float:
    return abs(_check.number(name, value, -1e30, 1e30))


def _rotation(axis: Sequence[float], angle: float) -> Sequence[float]:
    """Rodrigues' matrix, for rows. Rounding hides the last bits, in which C libraries differ."""
    x, y, z = (part / math.hypot(*axis) for part in axis)
    cos, sin = math.cos(angle), math.sin(angle)
    cross = [0, z, -y, -z, 0, x, y, -x, 0]
    outer = [a * b for a in (x, y, z) for b in (x, y, z)]
    return array(
        "f", [cos * (i % 4 == 0) + sin * cross[i] + (1 - cos) * outer[i] for i in range(9)]
    )


class RandomTiltAndRotate(RandomMove):
    """Rotates by up to `theta` degrees about an axis that leans from z by about `phi` at most,
    and turns normals up.

    With `legacy`, as in Superpoint Transformer, `radians(phi) / 3` is the variance of the lean and
    not its deviation, and `phi=0` does nothing at all.

    >>> about_z = T.RandomTiltAndRotate(phi=0, theta=180, legacy=False)
    >>> about_z(ns.Data(pos=torch.ones(1, 3))).pos[:, 2].round(decimals=3)
    tensor([1.])
    """

    def __init__(self, phi: float = 5, theta: float = 180, *, legacy: bool = True) -> None:
        self.phi = _finite("phi", phi)
        self.theta = _finite("theta", theta)
        self.legacy = _check.flag("legacy", legacy)

    def _draw(self, device: torch.device) -> Move | None:
        if self.legacy and self.phi == 0:
            return None
        spread = math.radians(self.phi) / 3
        deviation = math.sqrt(spread) if self.legacy else spread
        *leans, turn = draw_uniforms(3, device)
        lean = [deviation * statistics.NormalDist().inv_cdf(share or 0.5) for share in leans]
        return Move(ROTATE, _rotation([*lean, 1], math.radians(self.theta) * (2 * turn - 1)))


class RandomAnisotropicScale(RandomMove):
    """Scales each axis by a factor within `1 ± delta`, where `delta` is one number or three.

    With `legacy`, as in Superpoint Transformer, the axes share one draw, normals are scaled as
    offsets are, and the last four columns of `edge_attr` grow by the norm of the three factors.

    >>> scale = T.RandomAnisotropicScale([0.2, 0.2, 0], legacy=False)
    >>> scale(ns.Data(pos=torch.ones(1, 3))).pos[:, 2]  # Heights stay.
    tensor([1.])
    """

    def __init__(self, delta: float | Sequence[float] = 0.2, *, legacy: bool = True) -> None:
        deltas = _check.each(_finite, "delta", delta)
        self.delta = deltas if isinstance(deltas, list) else [deltas] * 3
        if len(self.delta) != 3:
            raise ValueError(f"delta must be one number or three, not {delta}")
        self.legacy = _check.flag("legacy", legacy)

    def _draw(self, device: torch.device) -> Move:
        shares = draw_uniforms(1, device) * 3 if self.legacy else draw_uniforms(3, device)
        x, y, z = (1 + (2 * share - 1) * delta for share, delta in zip(shares, self.delta))
        norm = math.sqrt(x * x + y * y + z * z)
        if self.legacy:
            return Move(SCALE, [x, y, z, x, y, z, norm, norm])
        growth, sign = norm / math.sqrt(3), math.copysign(1, x * y * z)
        # The cofactors point where the inverse does, and need no division.
        cofactors = [sign * y * z, sign * x * z, sign * x * y]
        return Move(SCALE, [x, y, z, *cofactors, growth, math.sqrt(growth)])


class RandomAxisFlip(RandomMove):
    """With probability `p`, mirrors one axis and turns normals up.

    >>> T.RandomAxisFlip(axis=1, p=1)(ns.Data(pos=torch.ones(1, 3))).pos
    tensor([[ 1., -1.,  1.]])
    """

    def __init__(self, axis: int = 0, p: float = 0.5) -> None:
        self.axis = _check.integer("axis", axis, -3, 2)
        self.p = _check.number("p", p, 0, 1)

    def _draw(self, device: torch.device) -> Move | None:
        signs = [-1 if axis == self.axis % 3 else 1 for axis in range(3)]
        return Move(FLIP, signs) if draw_uniforms(1, device)[0] < self.p else None
