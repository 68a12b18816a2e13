"""From a Data to the named columns of a point-cloud file."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._selection._roles import full_scale, is_frame
from ..data._alike import check_one_datum, check_one_plane, time_key, under_one_header
from ..data._crs import same_length
from ..data._survey import (
    GROUND_MODEL,
    HEADER,
    LABEL_CODES,
    RAW_COLORS,
    header_of,
    headers_of,
    metres_in_a_unit,
    no_data_masks,
)
from ..data.data import Data
from ._codes import best_classes, to_classes, to_codes
from ._colors import as_colours
from ._provenance import PROVENANCE

_SAMPLE = 4096  # Points that tell where most of a cloud lies.


@dataclass
class Columns:
    pos: np.ndarray  # [N, 3]: float32 only where that is exact.
    rgb: np.ndarray | None
    raw_rgb: np.ndarray | None
    labels: np.ndarray | None  # The file's codes.
    label_field: str | None  # Where they were read from, if the user chose it.
    arrays: dict[str, np.ndarray]  # The other attributes.
    las_header: dict[str, Any]  # Empty if there is none.
    no_data: dict[str, np.ndarray]  # By attribute, the rows that have no value. Labels are "y".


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


def bulk_of(
    pos: np.ndarray, scaled: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> tuple[np.ndarray, float]:
    """The median of the points, and how far from it most of them reach along any axis."""
    pos = scaled(pos[:: len(pos) // _SAMPLE + 1])
    pos = np.where(np.isfinite(pos), pos, 0)
    middle = np.quantile(pos, 0.5, axis=0, method="higher")
    return middle, float(np.quantile(np.abs(pos - middle).max(1), 0.75, method="lower"))


def spread(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Splits arrays with several columns into a named field for each column."""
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
    pos, offset = to_array(data.pos), data._values.get("pos_offset", 0)
    offset = np.asarray(torch.as_tensor(offset, dtype=torch.float64).cpu())
    if offset.ndim == 2 and data.batch is not None:
        offset = offset[to_array(data.batch)]
    exact = np.add(pos, offset, dtype=np.float64)
    if factors := header_of(data).get("pos_factors"):
        exact /= factors
    return (
        exact.astype(np.float32)
        if pos.dtype == np.float32
        and np.array_equal(exact.astype(np.float32), exact, equal_nan=True)
        else exact
    )


def _as_one_file(data: Data) -> Data:
    """A batch gets one header, if its items' headers say the same of their points."""
    headers = headers_of(data)
    if all(header == headers[0] for header in headers):
        return data
    named = {f"item {i}": header for i, header in enumerate(headers)}
    check_one_plane(named, "a file has one CRS")
    check_one_datum(named)
    placed = [metres_in_a_unit(header) for header in headers if header.get("crs_records")]
    if not all(all(map(same_length, own, placed[0])) for own in placed):
        raise ValueError("the items have several units, but a file has one")
    if len(times := sorted({key for key in map(time_key, headers) if key in data})) > 1:
        raise ValueError(
            f"a file has one kind of GPS time, but the items have {' and '.join(times)}; remove one"
        )
    return under_one_header(data, no_data_masks(data), list(headers))


def _arrays(data: Data) -> dict[str, np.ndarray]:
    """The attributes that have a row for each point. A warning names the others."""
    arrays, left_out = {}, []
    for key, value in data.items():
        if key in ("pos", "ptr", HEADER, LABEL_CODES, GROUND_MODEL, PROVENANCE) or is_frame(key):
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


def _origin_of_labels(data: Data) -> dict[str, Any]:
    origin = data._values.get(LABEL_CODES)
    first, *others = [own or {} for own in (origin if isinstance(origin, list) else [origin])]
    if any(own.get("remap") != first.get("remap") for own in others):
        raise ValueError("the items' labels were remapped differently, so a class has no one code")
    return first


def _as_codes(labels: np.ndarray, arrays: dict[str, np.ndarray], origin: dict) -> np.ndarray:
    """Maps classes to the file's codes. A point whose class is unchanged keeps its own code."""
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
    data = _as_one_file(data)
    pos, arrays, header = _coordinates(data), _arrays(data), header_of(data)
    no_data = {key: mask.numpy(force=True) for key, mask in no_data_masks(data).items()}
    rgb = as_colours(arrays.pop("rgb")) if np.shape(arrays.get("rgb", ()))[1:] == (3,) else None
    raw_rgb = arrays.pop(RAW_COLORS, None) if rgb is not None else None
    if header and "nir" in arrays and arrays["nir"].dtype.kind == "f":
        is_unit = full_scale(torch.from_numpy(arrays["nir"]), "color") == 1
        white = 2 ** header.get("color_bits", 16) - 1
        arrays["nir"] = np.rint(arrays["nir"].clip(0, 1) * white if is_unit else arrays["nir"])

    labels, origin = arrays.pop("y", None), _origin_of_labels(data)
    if labels is not None and labels.ndim > 1 and labels.shape[1:] != (1,):
        no_data.pop("y", None)
        arrays["y"], labels = labels, best_classes(labels) if labels.ndim == 2 else None
    if labels is not None:
        labels = labels.reshape(-1)
        if origin.get("other") is not None:
            labels = np.where(
                labels == origin["other"], -1, labels.astype(np.result_type(labels, "i1"))
            )
        has_codes = bool(origin.get("remap")) and origin["key"] != "y" and origin["key"] in arrays
        if origin.get("remap"):
            labels = _as_codes(labels, arrays, origin)
        if has_codes and origin["key"] in no_data:
            no_data["y"] = no_data[origin["key"]] & (to_classes(labels, origin["remap"]) < 0)
        elif not has_codes and (
            origin.get("remap") or "y" in arrays or header.get("no_data", {}).get("y") == [-1]
        ):
            no_data["y"] = labels == -1
    return Columns(pos, rgb, raw_rgb, labels, origin.get("field"), arrays, header, no_data)
