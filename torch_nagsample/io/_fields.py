"""From the named columns of a point-cloud file to a Data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..data._roles import role_of_field
from ..data._store import default_role, kind_by_name
from ..data.data import Data, assemble
from ._files import to_tensor

_COLOUR_NAMES = [
    ("red", "green", "blue"),
    ("r", "g", "b"),
    ("diffuse_red", "diffuse_green", "diffuse_blue"),
]
_NORMAL_NAMES = [
    ("nx", "ny", "nz"),
    ("normal_x", "normal_y", "normal_z"),
    ("normalx", "normaly", "normalz"),
]
_LABEL_NAMES = [("classification",), ("label",), ("class",)]


@dataclass
class Fields:
    pos: np.ndarray  # [N, 3], as precise as the file.
    tolerance: np.ndarray | float  # How far a coordinate may move and still be the file's.
    columns: dict[str, Callable[[], np.ndarray]]  # Decoded only if they are wanted.
    extras: dict[str, Any] = field(default_factory=dict)


def _split_offset(pos: np.ndarray, tolerance: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """`(pos, pos_offset)`. The offset is in whole units, and is 0 on an axis that spans 0."""
    offset = np.zeros(3)
    for axis, values in enumerate(pos.T):
        finite = values[np.isfinite(values)]
        if len(finite) and not finite.min() <= 0 <= finite.max():
            nearest = finite.min() if finite[0] > 0 else finite.max()
            offset[axis] = np.trunc(nearest)
    relative = pos - offset
    with np.errstate(over="ignore", invalid="ignore"):
        single = relative.astype(np.float32)
        loses = (np.abs(single + offset - pos) > tolerance).any()
    return (relative if loses else single), offset


def as_colours(rgb: np.ndarray) -> np.ndarray:
    largest = rgb.max(initial=0)
    # Noise and interpolation carry floats a little beyond 0 and 1.
    if rgb.dtype.kind == "f" and largest < 2:
        return np.rint(rgb.clip(0, 1) * 255).astype(np.uint8)
    if not 0 <= rgb.min(initial=0) <= largest <= 65535:
        raise ValueError(f"its colours run from {rgb.min()} to {largest}, which is no known scale")
    if largest > 255:
        # Writers widen by 256 or by 257; the high byte undoes both.
        return (rgb.astype(np.uint16) >> 8).astype(np.uint8)
    return np.rint(rgb).astype(np.uint8)


def _as_labels(labels: np.ndarray) -> np.ndarray:
    """CloudCompare stores labels as floats, with NaN for none."""
    labels = labels[:, 0]
    if labels.dtype.kind == "f":
        whole = np.where(np.isnan(labels), -1, labels)
        if not np.isfinite(whole).all() or (whole != np.rint(whole)).any():
            return labels
        labels = whole
    return labels.astype(np.int64)


def _stacked(
    columns: dict[str, Callable[[], np.ndarray]],
    spellings: Sequence[Sequence[str]],
    convert: Callable[[np.ndarray], np.ndarray],
) -> Callable[[], np.ndarray] | None:
    """Takes out the columns that one of the spellings names, in any letter case."""
    by_lower = {name.lower(): name for name in reversed(columns)}
    for names in spellings:
        if all(name in by_lower for name in names):
            parts = [columns.pop(by_lower[name]) for name in names]
            return lambda: convert(np.stack([part() for part in parts], axis=1))
    return None


def _widened(column: np.ndarray) -> np.ndarray:
    """torch can hardly compute with unsigned types beyond 8 bits."""
    if column.dtype.kind != "u" or column.itemsize == 1 or column.max(initial=0) >= 2**63:
        return column
    return column.astype(np.int32 if column.itemsize == 2 else np.int64)


def to_data(fields: Fields, keys: Sequence[str] | None) -> Data:
    columns: dict[str, Callable[[], np.ndarray]] = {}
    for name, column in fields.columns.items():
        bare = name.removeprefix("scalar_")
        columns[name if bare in fields.columns or not bare else bare] = column
    special = {
        "rgb": _stacked(columns, _COLOUR_NAMES, as_colours),
        "normal": _stacked(columns, _NORMAL_NAMES, np.asarray),
        "y": _stacked(columns, _LABEL_NAMES, _as_labels),
    }
    attributes = {key: column for key, column in special.items() if column}
    taken = {"pos", "pos_offset", "num_nodes", "edge_index", "x", *attributes, *fields.extras}
    for name, column in columns.items():
        # A field keeps its name unless that would displace an attribute or change its meaning.
        while name in taken or kind_by_name(name) == "global":
            name += "_"
        taken.add(name)
        attributes[name] = column
    if keys is not None:
        known = ["pos", "pos_offset", *attributes, *fields.extras]
        if missing := [key for key in keys if key not in known]:
            raise ValueError(f"it has no {missing[0]!r}, only {', '.join(known)}")
        attributes = {key: column for key, column in attributes.items() if key in keys}

    pos, offset = _split_offset(fields.pos, fields.tolerance)
    nodes, roles = {"pos": to_tensor(pos)}, {}
    for key, read in attributes.items():
        stored = read()
        nodes[key] = to_tensor(_widened(stored))
        role = role_of_field(key, nodes[key], stored.itemsize)
        if role != default_role(key, nodes[key]):
            roles[key] = role
    whole = {"pos_offset": to_tensor(offset), **fields.extras}
    return assemble(
        nodes | whole, {key: "node" if key in nodes else "global" for key in nodes | whole}, roles
    )
