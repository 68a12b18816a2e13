"""Writing NAG files in Superpoint Transformer's two layouts."""

import io
import json
import re
import warnings
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._errors import naming
from .._optional import require
from .._selection import _ragged
from .._selection._roles import full_scale, keeps_its_type, public_role
from ..data._bridging import pyg_layout
from ..data._types import FLOAT_TYPES, cast_colors, cast_floats, narrowest_type
from ..data._upgrades import stored_role
from ..data.csr import _CSR, Cluster
from ..data.data import Batch, Data
from ..data.nag import NAG
from . import _hdf5_notes as notes
from ._files import writing
from ._hdf5_read import fits_sparse


class Options(NamedTuple):
    layout: str
    fp_dtype: torch.dtype | None
    pos_dtype: torch.dtype | None
    y_to_csr: bool
    rgb_to_byte: bool


def _put(group: Any, name: str, tensor: Tensor) -> None:
    if not (tensor.is_floating_point() or tensor.is_complex()):
        tensor = tensor.long().to(narrowest_type(tensor))
    elif tensor.dtype == torch.bfloat16:
        tensor = tensor.float()
    group.create_dataset(name, data=tensor.numpy(force=True))


def _put_sparse(group: Any, matrix: Tensor) -> None:
    present = matrix != 0
    _put(group, "pointers", _ragged.pointers_of(present.sum(1)))
    _put(group, "columns", present.nonzero()[:, 1])
    _put(group, "values", matrix[present] if matrix.is_floating_point() else matrix.long()[present])
    group.create_dataset("shape", data=np.array(matrix.shape, np.int64))


def _put_ragged(level: Any, name: str, value: _CSR, layout: str) -> Any:
    is_cluster = isinstance(value, Cluster)
    group = level.create_group(f"{'_cluster_' if is_cluster else '_instance_data_'}/{name}")
    pointers, *values = value._tensors()
    _put(group, "pointers", pointers)
    for i, tensor in enumerate(values):
        _put(group, f"value_{i}" if layout == "v3" else "points" if is_cluster else str(i), tensor)
    if layout == "v3":
        _put(group, "is_index_value", torch.arange(len(values)) == 0)
    return group


def _lowered(key: str, tensor: Tensor, role: str, options: Options) -> Tensor:
    if options.rgb_to_byte and public_role(role) == "color":
        return cast_colors(key, tensor, role, torch.uint8)
    dtype = options.pos_dtype if role == "position" else options.fp_dtype
    if dtype is None or keeps_its_type(key) or not tensor.is_floating_point():
        return tensor
    return cast_floats(key, tensor, dtype, role)


def _dataset_name(data: Data, key: str) -> str:
    """Escapes a key. HDF5 gives "/" and "." a meaning, and the layouts a leading "_" or "edge_"."""
    special = r"[/%\0]|^[_.]" + ("|(?<=^edge)_" if data.kind(key) == "node" else "")
    return re.sub(special, lambda match: f"%{ord(match[0]):02X}", key) or "%"


def _warn_if_misread(key: str, value: Tensor) -> None:
    is_unit = key == "rgb" and value.is_floating_point() and full_scale(value, "color") == 1
    if is_unit and bool((value > 1).any()):
        warnings.warn(
            "rgb exceeds 1, so Superpoint Transformer will divide it by 255; clamp it, or pass "
            "rgb_to_byte=True",
            stacklevel=2,
        )


def _put_attribute(group: Any, data: Data, key: str, options: Options) -> dict[str, Any]:
    """Writes an attribute, and returns the note that restores it exactly."""
    value, name = data[key], _dataset_name(data, key)
    note: dict[str, Any] = {"key": key, "kind": data.kind(key)}
    if key in data._roles:
        note["role"] = data._roles[key]
    elif isinstance(value, Tensor) and data._role(key) != stored_role(
        key, value, data.num_nodes, notes.VERSION
    ):
        # Without a role, the format would give it another.
        note |= {"role": data._role(key), "is_default": True}
    if isinstance(value, _CSR):
        stored = _put_ragged(group, name, value, options.layout)
        if isinstance(data, Batch) and data.kind(key) == "node":
            _put(stored, "__sizes__", data.ptr.diff())
        return note | {"name": name, "types": [notes.type_name(t.dtype) for t in value._tensors()]}
    if not isinstance(value, Tensor):
        return note | {"value": notes.encode(value)}
    if value.layout != torch.strided:
        raise TypeError(f"a {value.layout} tensor cannot be saved")
    value = _lowered(key, value, data._role(key), options)
    _warn_if_misread(key, value)
    if (
        key == "y"
        and options.y_to_csr
        and value.dim() == 2
        and fits_sparse(len(value), value.shape[1], file_bytes=len(value))
    ):
        _put_sparse(group.create_group("_csr_/y"), value)
    elif isinstance(data, Batch) and data._has_entry_per_item(key) and value.dim() > 1:
        _put(group, name, value.flatten(0, 1))
    else:
        _put(group, name, torch.atleast_1d(value))
    return note | {
        "name": name,
        "types": [notes.type_name(value.dtype)],
        "shape": list(value.shape),
    }


def _put_batch(group: Any, batch: Batch, parent_ptr: Tensor | None) -> dict[str, Any]:
    """Writes PyG's records of a batch, and returns our own note of its items."""
    group.create_dataset("_num_graphs", data=np.array([batch.num_graphs], np.int64))
    for key, part in pyg_layout(batch, parent_ptr).items():
        name = _dataset_name(batch, key)
        if not isinstance(batch[key], list):
            _put(group, f"_slice_dict/{name}", part.slices)
        if isinstance(batch[key], Tensor) and part.shifts is not None:
            _put(group, f"_inc_dict/{name}", part.shifts)
    return {
        "items": [
            [
                sorted(item.absent),
                {key: notes.type_name(dtype) for key, dtype in item.index_types.items()},
                item.counted,
            ]
            for item in batch._items
        ],
        "per_item": sorted(batch._per_item),
        "object_shifts": {key: shifts.tolist() for key, shifts in batch._object_shifts.items()},
    }


def _put_level(group: Any, data: Data, options: Options, parent_ptr: Tensor | None = None) -> None:
    attributes = []
    for key in data.keys():  # noqa: SIM118
        with naming(f"cannot save {key!r}"):
            attributes.append(_put_attribute(group, data, key, options))
    others = [
        note["name"]
        for note in attributes
        if "name" in note and (note["kind"] != "node" or "shape" not in note)
    ]
    group.create_dataset("_not_indexable_", data=others)
    level = {"attributes": attributes, "num_nodes": data._num_nodes}
    if isinstance(data, Batch):
        level["batch"] = _put_batch(group, data, parent_ptr)  # type: ignore[assignment]
    group.attrs[notes.NOTES_ATTRIBUTE] = json.dumps(level)


def _save(path: str | PathLike[str], options: Options, fill: Callable[[Any], None]) -> None:
    if options.layout not in ("v2", "v3"):
        raise ValueError(f"layout must be 'v2' or 'v3', not {options.layout!r}")
    for name, dtype in (("fp_dtype", options.fp_dtype), ("pos_dtype", options.pos_dtype)):
        if dtype not in (None, *FLOAT_TYPES):
            raise ValueError(f"{name} must be a floating-point type or None, not {dtype!r}")
    # Built in memory, as HDF5 does not survive a full disk gracefully.
    image = io.BytesIO()
    with require("h5py", "files").File(image, "w") as file:
        file.attrs[notes.VERSION_ATTRIBUTE] = notes.VERSION
        fill(file)
    with writing(Path(path)) as file:
        file.write(image.getbuffer())


def save_data(data: Data, path: str | PathLike[str], *settings: Any) -> None:
    options = Options(*settings)
    data.validate()
    _save(path, options, lambda file: _put_level(file, data.cpu(), options))


def save_nag(nag: NAG, path: str | PathLike[str], *settings: Any) -> None:
    options = Options(*settings)
    nag._validate(needs_links=False)
    if options.layout == "v2" and nag.start_i_level:
        raise ValueError(
            f"layout 'v2' starts at level 0, but the NAG at {nag.start_i_level}; use 'v3'"
        )

    def fill(file: Any) -> None:
        if options.layout == "v3":
            file.attrs["start_i_level"] = nag.start_i_level
        for i in nag.level_range:
            group = file.create_group(f"{'level' if options.layout == 'v3' else 'partition'}_{i}")
            above = nag[i + 1] if i < nag.end_i_level else None
            with naming(f"level {i}"):
                _put_level(
                    group,
                    nag[i].cpu(),
                    options,
                    above.ptr.cpu() if isinstance(above, Batch) else None,
                )

    _save(path, options, fill)
