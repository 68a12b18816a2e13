"""From a Data to the named columns of a point-cloud file."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data._roles import full_scale, is_frame
from ..data._survey import HEADER, frame_of
from ..data.data import Data
from ._codes import LABEL_CODES, to_classes, to_codes
from ._colors import RAW_COLORS, as_colours
from ._provenance import PROVENANCE


@dataclass
class Columns:
    pos: np.ndarray  # [N, 3]: float32 only where that is exact.
    rgb: np.ndarray | None
    raw_rgb: np.ndarray | None
    labels: np.ndarray | None  # The file's codes.
    label_field: str | None  # Where they were read from, if the user chose it.
    arrays: dict[str, np.ndarray]  # The other attributes.
    las_header: dict[str, Any]  # Empty if there is none.


def misfits(values: np.ndarray, dtype: np.dtype, bits: int | None = None) -> np.ndarray:
    """The values that a field of this type, or of so many unsigned bits, cannot hold."""
    if dtype.kind == "f":
        with np.errstate(over="ignore", invalid="ignore"):
            cast = values.astype(dtype)
            if values.dtype.kind == "f":
                return values[np.isinf(cast) & np.isfinite(values)]
            return values[cast.astype(values.dtype) != values]
    low, high = (0, 2**bits - 1) if bits else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if values.dtype.kind == "f":
        return values[(values != np.rint(values)) | (values < low) | (values >= float(high + 1))]
    if not values.size or low <= int(values.min()) <= int(values.max()) <= high:
        return values.reshape(-1)[:0]
    return np.array([values.min() if int(values.min()) < low else values.max()])


def check_fit(
    key: str, values: np.ndarray, field: str, dtype: np.dtype, bits: int | None = None
) -> None:
    if len(stray := misfits(values, dtype, bits)):
        takes = f"holds {dtype.name}"
        if dtype.kind != "f":
            low, high = (0, 2**bits - 1) if bits else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            takes = f"takes integers from {low} to {high}"
        raise ValueError(
            f"{key!r} holds {stray[0]}, but the field {field!r} {takes}; use another field"
        )


def spread(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A field for each column."""
    fields: dict[str, np.ndarray] = {}
    for key, array in arrays.items():
        width = int(np.prod(array.shape[1:]))
        names = [key] if width == 1 and key != "x" else [f"{key}_{i}" for i in range(width)]
        if key == "normal" and width == 3:
            names = ["nx", "ny", "nz"]
        for name, column in zip(names, array.reshape(len(array), width).T):
            if name in fields or name in ("x", "y", "z"):
                raise ValueError(f"two attributes would become the field {name!r}; rename {key!r}")
            fields[name] = column
    return fields


def to_array(tensor: Tensor) -> np.ndarray:
    if tensor.is_complex():
        raise TypeError("point-cloud files hold no complex numbers")
    plain = {torch.bool: torch.uint8, torch.float16: torch.float32, torch.bfloat16: torch.float32}
    return tensor.to(plain.get(tensor.dtype, tensor.dtype)).numpy(force=True)


def _coordinates(data: Data) -> np.ndarray:
    if data.pos is None or data.pos.shape[1:] != (3,):
        raise ValueError(
            f"pos must have the shape [N, 3], not {data.pos is not None and list(data.pos.shape)}"
        )
    pos = to_array(data.pos)
    if "pos_offset" not in data:
        return pos if pos.dtype == np.float32 else pos.astype(np.float64)
    offset = np.asarray(torch.as_tensor(data.pos_offset, dtype=torch.float64).cpu())
    if offset.ndim == 2 and data.batch is not None:
        offset = offset[to_array(data.batch)]
    exact = pos + offset
    return (
        exact.astype(np.float32)
        if pos.dtype == np.float32
        and np.array_equal(exact.astype(np.float32), exact, equal_nan=True)
        else exact
    )


def _las_header(data: Data) -> dict[str, Any]:
    """Of a batch, what its items' headers share."""
    header = data._values.get(HEADER)
    headers = header if isinstance(header, list) and header else [header]
    first, *others = [own if isinstance(own, dict) else {} for own in headers]

    def differ(*keys: str) -> bool:
        return any(other.get(key) != first.get(key) for other in others for key in keys)

    if all(other == first for other in others):
        return first
    if differ("crs_records"):
        warnings.warn("the items' LAS headers differ, so no scale or CRS is kept", stacklevel=5)
        return {}
    unlike = ["scales", "offsets"] if differ("scales", "offsets") else []
    return {key: value for key, value in frame_of(first).items() if key not in unlike}


def _arrays(data: Data) -> dict[str, np.ndarray]:
    """Whatever has a row for each point. The rest is named in a warning."""
    arrays, left_out = {}, []
    for key, value in data.items():
        if key in ("pos", "ptr", HEADER, LABEL_CODES, PROVENANCE) or is_frame(key):
            continue
        is_numbers = isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
        if is_numbers and value.shape[:1] == (data.num_nodes,):
            arrays[key] = to_array(torch.from_numpy(value.astype(value.dtype.newbyteorder("="))))
        elif data.kind(key) == "node" and isinstance(value, Tensor):
            arrays[key] = to_array(value)
        else:
            left_out.append(key)
    if left_out:
        warnings.warn(
            f"a point-cloud file has no place for {left_out}, as a field is one number for each of "
            f"its {data.num_nodes} points; save() keeps them",
            stacklevel=5,
        )
    return arrays


def _as_codes(labels: np.ndarray, arrays: dict[str, np.ndarray], origin: dict) -> np.ndarray:
    """A point keeps the code that it was read with, unless its class has changed."""
    codes, is_class = to_codes(labels, origin["remap"])
    if origin["key"] != "y" and origin["key"] in arrays:
        own = arrays.pop(origin["key"])
        return np.where(is_class & (to_classes(own, origin["remap"]) != labels), codes, own)
    return np.where(is_class, codes, -1)


def to_columns(data: Data) -> Columns:
    if not isinstance(data, Data):
        raise TypeError(
            f"data must be a Data, such as one level of a NAG, not {type(data).__name__}"
        )
    data._check_lengths()
    pos, arrays, header = _coordinates(data), _arrays(data), _las_header(data)
    rgb = as_colours(arrays.pop("rgb")) if np.shape(arrays.get("rgb", ()))[1:] == (3,) else None
    raw_rgb = arrays.pop(RAW_COLORS, None) if rgb is not None else None
    if header and "nir" in arrays and arrays["nir"].dtype.kind == "f":
        is_unit = full_scale(torch.from_numpy(arrays["nir"]), "color") == 1
        white = 2 ** header.get("color_bits", 16) - 1
        arrays["nir"] = np.rint(arrays["nir"].clip(0, 1) * white if is_unit else arrays["nir"])

    labels = arrays.pop("y", None)
    if labels is not None and labels.ndim > 1 and labels.shape[1:] != (1,):
        arrays["y"], labels = labels, labels.argmax(1) if labels.ndim == 2 else None
    origin = data._values.get(LABEL_CODES)
    origin = (origin[0] if isinstance(origin, list) else origin) or {}
    if labels is not None:
        labels = labels.reshape(-1)
        labels = _as_codes(labels, arrays, origin) if origin.get("remap") else labels
    return Columns(pos, rgb, raw_rgb, labels, origin.get("field"), arrays, header)
