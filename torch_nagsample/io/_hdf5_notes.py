"""What Superpoint Transformer's layouts cannot hold, kept as JSON in HDF5 attributes."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

# Format 2 adds roles, and a batch's references are shifted in it.
VERSION = 2
VERSION_ATTRIBUTE = "nagsample_format"
NOTES_ATTRIBUTE = "nagsample"


def type_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def type_named(name: str) -> torch.dtype:
    dtype = vars(torch).get(name)
    if not isinstance(dtype, torch.dtype):
        raise ValueError(f"{name!r} is not a type of this version of torch")
    return dtype


def encode(value: Any) -> Any:
    """Plain values stay as they are; all else becomes a dict with one key that names its class."""
    if isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "biufU":
        form = "array" if isinstance(value, np.ndarray) else "scalar"
        return {form: [value.dtype.str, list(value.shape), value.reshape(-1).tolist()]}
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Tensor) and not value.is_complex():
        return {"tensor": [type_name(value.dtype), list(value.shape), value.reshape(-1).tolist()]}
    if type(value) is list:
        return [encode(entry) for entry in value]
    if type(value) is tuple:
        return {"tuple": encode(list(value))}
    if type(value) is dict:
        return {"dict": [encode(list(pair)) for pair in value.items()]}
    raise TypeError(f"a {type(value).__name__} cannot be saved, as nothing is pickled")


def decode(value: Any) -> Any:
    if isinstance(value, list):
        return [decode(entry) for entry in value]
    if not isinstance(value, dict):
        return value
    ((form, content),) = value.items()
    if form in ("tuple", "dict"):
        return {"tuple": tuple, "dict": dict}[form](decode(content))
    dtype, shape, entries = content
    if form == "tensor":
        return torch.tensor(entries, dtype=type_named(dtype), device="cpu").reshape(shape)
    # A string type's width comes from the strings, so that a file cannot claim a huge one.
    if np.dtype(dtype).kind not in "biufU":
        raise ValueError(f"an array has the type {dtype!r}")
    array = np.array(entries, dtype=str if np.dtype(dtype).kind == "U" else dtype).reshape(shape)
    return array if form == "array" else array[()]
