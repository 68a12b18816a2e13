"""From a Data to the named columns of a point-cloud file."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data.data import Data
from ._fields import as_colours


@dataclass
class Columns:
    pos: np.ndarray  # [N, 3]: float32 only where that is exact.
    rgb: np.ndarray | None
    labels: np.ndarray | None
    others: dict[str, np.ndarray]
    las_header: Any


def _to_array(tensor: Tensor) -> np.ndarray:
    if tensor.is_complex():
        raise TypeError("point-cloud files hold no complex numbers")
    plain = {torch.bool: torch.uint8, torch.float16: torch.float32, torch.bfloat16: torch.float32}
    return tensor.to(plain.get(tensor.dtype, tensor.dtype)).numpy(force=True)


def _coordinates(data: Data) -> np.ndarray:
    if data.pos is None or data.pos.shape[1:] != (3,):
        raise ValueError(
            f"pos must have the shape [N, 3], not {data.pos is not None and list(data.pos.shape)}"
        )
    pos = _to_array(data.pos)
    if "pos_offset" not in data:
        return pos if pos.dtype == np.float32 else pos.astype(np.float64)
    offset = np.asarray(torch.as_tensor(data.pos_offset, dtype=torch.float64).cpu())
    if offset.ndim == 2 and data.batch is not None:
        offset = offset[_to_array(data.batch)]
    exact = pos + offset
    return (
        exact.astype(np.float32)
        if pos.dtype == np.float32
        and np.array_equal(exact.astype(np.float32), exact, equal_nan=True)
        else exact
    )


def _las_header(data: Data) -> Any:
    """A batch has one for each item."""
    header = data._values.get("las_header")
    if not isinstance(header, list) or not header:
        return header
    if all(other == header[0] for other in header):
        return header[0]
    warnings.warn("the items' LAS headers differ, so no scale or CRS is kept", stacklevel=4)
    return None


def to_columns(data: Data) -> Columns:
    if not isinstance(data, Data):
        raise TypeError(
            f"data must be a Data, such as one level of a NAG, not {type(data).__name__}"
        )
    data._check_lengths()
    pos = _coordinates(data)
    nodes = {key: data[key] for key in data._keys_of("node") if key != "pos"}
    arrays = {key: _to_array(value) for key, value in nodes.items() if isinstance(value, Tensor)}
    if left_out := [key for key in nodes if key not in arrays] + data._keys_of("edge"):
        warnings.warn(
            f"a point-cloud file has no place for {left_out}; save() keeps them", stacklevel=3
        )

    rgb = as_colours(arrays.pop("rgb")) if np.shape(arrays.get("rgb", ()))[1:] == (3,) else None
    labels = arrays.pop("y", None)
    if labels is not None and labels.ndim > 1 and labels.shape[1:] != (1,):
        arrays["y"], labels = labels, labels.argmax(1) if labels.ndim == 2 else None
    others: dict[str, np.ndarray] = {}
    for key, array in arrays.items():
        width = int(np.prod(array.shape[1:]))
        names = [key] if width == 1 and key != "x" else [f"{key}_{i}" for i in range(width)]
        if key == "normal" and width == 3:
            names = ["nx", "ny", "nz"]
        for name, column in zip(names, array.reshape(len(array), width).T):
            if name in others or name in ("x", "y", "z"):
                raise ValueError(f"two attributes would become the field {name!r}; rename {key!r}")
            others[name] = column
    if labels is not None and "classification" in map(str.lower, others):
        raise ValueError("y and 'classification' would both be read back as y; rename one")
    return Columns(
        pos,
        rgb,
        None if labels is None else labels.reshape(-1),
        others,
        _las_header(data),
    )
