"""Transforms that describe each point: its shape, its colour and its place in the room."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor

from ..data._types import cast_colors
from ..data.data import Data
from ..ops.geometry import SCALARS, describe_shapes, power
from . import _check
from ._check import FLAG, INTEGER, Setting
from ._clouds import dots, item_by_item, needed, positions
from .base import Transform

SHAPE_KEYS = (*SCALARS, "normal")
POINT_KEYS = ("rgb", "hsv", "lab", "density", *SHAPE_KEYS)

_XYZ_OF_RGB = [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]
_WHITE = [0.95047, 1, 1.08883]


def _hsv(rgb: Tensor) -> Tensor:
    (r, g, b), (low, high) = rgb.unbind(1), rgb.aminmax(dim=1)
    chroma = high - low + 1e-10
    hue = (5 + (r - b) / chroma).where(g == low, 1 + (g - r) / chroma)
    hue = (3 + (b - g) / chroma).where(r == low, hue)
    return torch.stack([hue * (1 / 6), chroma / (high + 1e-10), high], 1)


def _lab(rgb: Tensor) -> Tensor:
    rgb = rgb.double()
    linear = power((rgb + 0.055) * (1 / 1.055), 2.4).where(rgb > 0.04045, rgb * (1 / 12.92))
    shares = (dots(linear, rgb.new_tensor(row)) * (1 / w) for row, w in zip(_XYZ_OF_RGB, _WHITE))
    x, y, z = (power(t, 1 / 3).where(t > 0.008856, 7.787 * t + 16 / 116) for t in shares)
    return torch.stack([1.16 * y - 0.16, 5 * (x - y), 2 * (y - z)], 1).float()


def _density(data: Data) -> Tensor:
    counts = (needed(data, "neighbor_index") >= 0).sum(1, keepdim=True)
    farthest = needed(data, "neighbor_distance").float().amax(1, keepdim=True)
    return (counts / farthest.square()).nan_to_num(0.0, 0.0)


class PointFeatures(Transform):
    """Describes each point by its colour and the shape of its neighbourhood from `KNN`.

    Args:
        keys: A feature or a list of them, and by default all: `rgb`, `hsv`, `lab`, `density`,
            `linearity`, `planarity`, `scattering`, `verticality`, `curvature`, `length`,
            `surface`, `volume` and `normal`. Other names are skipped.
        k_min: A point with a smaller neighbourhood gets 0 for its shape.
        k_step: If 1 or more, neighbourhood sizes are tried in steps of this, and each point uses
            the size with the least entropy of eigenvalues.
        k_min_search: The smallest size that is tried then.
        overwrite: Whether to compute features that the cloud has already.
        add_self_as_neighbor: Whether a point belongs to its own neighbourhood.
        chunk_size: Unused. Superpoint Transformer's lists pass it.

    Returns:
        A call gives the `Data` with the features in float32. Colours and `normal` are
        `[points, 3]`, and the others `[points, 1]`.

    >>> wire = ns.Data(pos=torch.arange(9.0)[:, None] * torch.ones(3))
    >>> T.PointFeatures("linearity")(T.KNN(k=6, r_max=20)(wire)).linearity.min() > 0.99
    tensor(True)
    """

    keys = Setting(_check.keys, POINT_KEYS)
    k_min = k_step = k_min_search = INTEGER
    overwrite = add_self_as_neighbor = FLAG

    def __init__(
        self,
        keys: str | Sequence[str] | None = None,
        k_min: int = 5,
        k_step: int = -1,
        k_min_search: int = 25,
        overwrite: bool = True,
        *,
        add_self_as_neighbor: bool = True,
        chunk_size: int | None = None,
    ) -> None:
        self.keys, self.k_min, self.k_step, self.k_min_search = keys, k_min, k_step, k_min_search
        self.overwrite, self.add_self_as_neighbor = overwrite, add_self_as_neighbor

    def _process(self, data: Data) -> Data:
        wanted = [key for key in self.keys if self.overwrite or key == "rgb" or key not in data]
        found = {"density": _density(data)} if "density" in wanted else {}
        if data.rgb is not None and {"rgb", "hsv", "lab"} & set(wanted):
            found["rgb"] = rgb = cast_colors("rgb", data.rgb, data._role("rgb"), torch.float32)
            found |= {
                key: make(rgb) for key, make in (("hsv", _hsv), ("lab", _lab)) if key in wanted
            }
        if set(wanted) & set(SHAPE_KEYS):
            search = self.add_self_as_neighbor, self.k_min, self.k_step, self.k_min_search
            shapes = describe_shapes(positions(data), needed(data, "neighbor_index"), None, *search)
            shapes["verticality"] *= 2  # As Superpoint Transformer's models expect.
            found |= {key: shapes[key].clone() for key in wanted if key in shapes}
        out = copy.copy(data)
        for key in filter(found.__contains__, wanted):
            out.set(key, found[key], "node")
        return out


def _in_room(pos: Tensor) -> Tensor:
    if len(pos) == 0:
        return pos
    pos = torch.cat([pos[:, :2] - pos[:, :2].amin(0), pos[:, 2:]], 1)
    return (pos / pos.amax(0)).where(pos.amax(0) != 0, 0)


class RoomPosition(Transform):
    """Stores where each point lies in its room, which is the cloud or its batch item.

    x and y run from 0 to 1 across the room, and z is divided by its maximum.

    Args:
        elevation: Whether to use the attribute `elevation` in place of z.

    Returns:
        A call gives the `Data` with `pos_room`, as `[points, 3]` of float32.

    >>> T.RoomPosition()(ns.Data(pos=torch.tensor([[2.0, 2, 1], [6, 4, 2]]))).pos_room.tolist()
    [[0.0, 0.0, 0.5], [1.0, 1.0, 1.0]]
    """

    elevation = FLAG

    def __init__(self, elevation: bool = False) -> None:
        self.elevation = elevation

    def _process(self, data: Data) -> Data:
        out, pos = copy.copy(data), positions(data).clone()
        if self.elevation:
            pos[:, 2] = needed(data, "elevation").flatten()
        in_room = item_by_item(data.batch, lambda rows: _in_room(pos[rows]))
        out.set("pos_room", in_room.float(), "node")
        return out
