"""Reading NAG files in Superpoint Transformer's two layouts."""

import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._errors import naming
from .._optional import require
from .._selection import _ragged
from .._selection._index import check_indices, holds_integers
from .._selection._roles import ROLES, is_color, public_role
from ..data._bridging import from_pyg_layout, pyg_roles
from ..data._concatenation import cut_links
from ..data._items import _Item, check_grouping, make_batch
from ..data._movable import same
from ..data._store import Kind, kind_by_name
from ..data._survey import GROUND_MODEL, HEADER
from ..data._types import cast_colors
from ..data._upgrades import state_guessed_roles, upgrade_batch_references
from ..data.csr import Cluster, InstanceData
from ..data.data import Batch, Data, assemble
from ..data.nag import NAG, wrap_levels
from ..ops.memory import converted, zeros_like_of_shape
from . import _hdf5_notes as notes
from ._files import reading, to_tensor
from ._table import LARGEST_EXPANSION

_BOOKKEEPING = ("_not_indexable_", "_num_graphs", "_slice_dict", "_inc_dict")


def _open(group: Any, name: str) -> Any:
    """h5py's identifier of a member. Making its objects takes longer than reading a small array."""
    h5py, links, encoded = require("h5py", "files"), group.id.links, name.encode()
    if not links.exists(encoded):
        raise ValueError(f"{group.name} lacks {name!r}")
    if links.get_info(encoded).type != h5py.h5l.TYPE_HARD:
        raise ValueError(f"{group.name}/{name} is a link, which could lead to another file")
    return h5py.h5o.open(group.id, encoded)


def _child(group: Any, name: str) -> Any:
    h5py, member = require("h5py", "files"), _open(group, name)
    return h5py.Dataset(member) if isinstance(member, h5py.h5d.DatasetID) else h5py.Group(member)


def _file_bytes(group: Any) -> int:
    return require("h5py", "files").h5i.get_file_id(group.id).get_filesize()


def _check_storage(group: Any, dataset: Any) -> None:
    if dataset.is_virtual or dataset.external:
        raise ValueError(f"{dataset.name} is stored in another file")
    stored = min(dataset.id.get_storage_size(), _file_bytes(group))
    if dataset.nbytes > stored * (LARGEST_EXPANSION if dataset.compression else 1):
        raise ValueError(f"{dataset.name} claims {dataset.nbytes} bytes, but {stored} are stored")


def _array(group: Any, name: str) -> Any:
    h5py, member = require("h5py", "files"), _open(group, name)
    if not isinstance(member, h5py.h5d.DatasetID):
        raise ValueError(f"{group.name}/{name} is a group, where an array belongs")
    shape, dtype = member.shape, member.dtype
    is_small = shape and dtype.kind in "iuf" and math.prod(shape) <= 1 << 20
    # Only an array that lies in one piece in this file has an offset.
    if is_small and member.get_offset() is not None:
        array = np.empty(shape, dtype)
        member.read(h5py.h5s.ALL, h5py.h5s.ALL, array)
        return array
    dataset = h5py.Dataset(member, readonly=True)
    _check_storage(group, dataset)
    return dataset[()]


def _tensor(group: Any, name: str, widen: bool = True) -> Tensor:
    array = _array(group, name)
    if getattr(array, "dtype", None) is None or array.dtype.kind not in "biufc":
        raise ValueError(f"{group.name}/{name} does not hold numbers")
    tensor = to_tensor(array)
    return converted(tensor, torch.long) if widen and holds_integers(tensor) else tensor


def fits_sparse(rows: int, columns: int, file_bytes: int) -> bool:
    """Whether a file of this size may hold such a matrix as sparse rows."""
    return rows * columns <= max(2**24, LARGEST_EXPANSION * file_bytes // 8)


def read_sparse(group: Any, widen: bool) -> Tensor:
    """A matrix that is stored as sparse rows."""
    pointers, columns, values, shape = (
        _tensor(group, name, widen and name == "values")
        for name in ("pointers", "columns", "values", "shape")
    )
    rows, width = shape.tolist()
    if rows != len(pointers) - 1 or len(columns) != len(values) or width < 0:
        raise ValueError(f"{group.name} has parts that do not fit its shape {[rows, width]}")
    if not fits_sparse(rows, width, _file_bytes(group)):
        raise ValueError(f"{group.name} claims the shape {[rows, width]}, which it cannot back")
    with naming(group.name):
        check_indices(columns, width, "columns")
        cells = _ragged.owners(pointers, len(columns)).mul_(width).add_(columns.long())
    dense = zeros_like_of_shape(values, [rows, width])
    dense.view(-1).numpy()[cells.numpy()] = values.numpy()
    return dense


def _cluster(group: Any, widen: bool) -> Cluster:
    points = "value_0" if "value_0" in group else "points"
    return Cluster(_tensor(group, "pointers"), _tensor(group, points, widen))


def _instances(group: Any, widen: bool) -> InstanceData:
    prefix = "value_" if "value_0" in group else ""
    obj, count, y = (_tensor(group, prefix + i, widen) for i in "012")
    return InstanceData(_tensor(group, "pointers"), obj, count, y)


_FOLDERS = {"_csr_": read_sparse, "_cluster_": _cluster, "_instance_data_": _instances}


def _readers(group: Any, widen: bool) -> dict[str, Callable[[], Any]]:
    """For each stored attribute, what reads it."""
    readers: dict[str, Callable[[], Any]] = {}
    for name in group:
        if name in _FOLDERS:
            folder = _child(group, name)
            readers |= {key: partial(_FOLDERS[name], _child(folder, key), widen) for key in folder}
        elif name not in _BOOKKEEPING:
            # A colour's type tells its scale.
            readers[name] = partial(_tensor, group, name, widen and not is_color(name))
    return readers


def _in_type(values: Tensor, dtype: torch.dtype) -> Tensor:
    cast = values.to(dtype)
    return cast if cast is values or same(cast.to(values.dtype), values) else values


def _restored(value: Any, note: dict[str, Any], widen: bool) -> Any:
    """Gives a value the type and shape that it was saved from, unless another program has since
    stored values that do not fit them."""
    types = [notes.type_named(name) for name in note["types"]]
    if not widen:
        own = [value] if isinstance(value, Tensor) else value._tensors()
        types = [
            first if first.is_floating_point or first == torch.bool else part.dtype
            for first, part in zip(types, own)
        ]
    if not isinstance(value, Tensor):
        return type(value)(*(_in_type(*pair) for pair in zip(value._tensors(), types, strict=True)))
    shape = note["shape"]
    is_flattened = list(value.shape) == [math.prod(shape[:2]), *shape[2:]]
    return _in_type(value.reshape(shape) if is_flattened else value, types[0])


def _read_noted(
    level: dict[str, Any],
    readers: dict[str, Callable[[], Any]],
    is_wanted: Callable[[str], bool],
    widen: bool,
) -> tuple[dict[str, Any], dict[str, Kind], dict[str, str]]:
    """Reads the attributes that have our notes, and takes them out of `readers`."""
    values, kinds, roles = {}, {}, {}
    for note in level.get("attributes", []):
        key, read = note["key"], readers.pop(note.get("name"), None)
        # Other tools may have removed a dataset since.
        if is_wanted(key) and (read or "value" in note):
            values[key] = _restored(read(), note, widen) if read else notes.decode(note["value"])
            kinds[key] = note["kind"]
            if "role" in note and not note.get("is_default"):
                if public_role(note["role"]) not in ROLES:
                    raise ValueError(f"{key!r} has the unknown role {note['role']!r}")
                roles[key] = note["role"]
    return values, kinds, roles


def _as_batch(group: Any, version: int, data: Data, record: dict[str, Any] | None) -> Data:
    count = len(data.ptr) - 1
    if record is None:
        recorded = _child(group, "_slice_dict")
        keys = [key for key in recorded if hasattr(_child(recorded, key), "dtype")]
        data._roles.update(pyg_roles(dict(data.items())))
        return from_pyg_layout(data, {key: _tensor(recorded, key) for key in keys})
    items = [
        _Item(
            frozenset(absent), {key: notes.type_named(name) for key, name in types.items()}, counted
        )
        for absent, types, counted in record["items"]
    ]
    shifts = {
        key: torch.tensor(values, dtype=torch.long, device="cpu").reshape(count)
        for key, values in record["object_shifts"].items()
    }
    check_grouping(data)
    batch = make_batch(data, data.ptr, items, frozenset(record["per_item"]), shifts, data.batch)
    if version == 1:
        upgrade_batch_references(batch)
    return batch


def _with_no_data(level: dict[str, Any]) -> set[str]:
    """The attributes that have a no-data value."""
    found = (own.get("value") for own in level.get("attributes", []) if own["key"] == HEADER)
    header = notes.decode(next(found, None))
    headers = header if isinstance(header, list) else [header]
    return {key for own in headers if isinstance(own, dict) for key in own.get("no_data", {})}


def _read_level(
    group: Any, version: int, keys: Sequence[str] | None, widen: bool, rgb_to_float: bool
) -> Data:
    level = json.loads(group.attrs.get(notes.NOTES_ATTRIBUTE, "{}"))
    is_batch, readers = "_num_graphs" in group, _readers(group, widen)
    # What was asked for makes no sense without these.
    needed = ["batch", "ptr"] if is_batch else []
    needed += [GROUND_MODEL] if "elevation" in (keys or []) else []
    needed += [HEADER] if keys and not _with_no_data(level).isdisjoint(keys) else []
    edge_keys = {note["key"] for note in level.get("attributes", []) if note["kind"] == "edge"}
    if any(key in edge_keys or kind_by_name(key) == "edge" for key in keys or []):
        needed.append("edge_index")

    def is_wanted(key: str) -> bool:
        return keys is None or key in keys or key in needed

    values, kinds, roles = _read_noted(level, readers, is_wanted, widen)
    listed = _array(group, "_not_indexable_") if "_not_indexable_" in group else []
    not_nodes = {name.decode() for name in listed}
    for key in filter(is_wanted, readers):
        values[key] = readers[key]()
        if key in not_nodes and isinstance(values[key], Tensor) and kind_by_name(key) is None:
            kinds[key] = "global"
    data = assemble({**values, "num_nodes": level.get("num_nodes")}, kinds, roles)
    unstated = [note["key"] for note in level.get("attributes", []) if "role" not in note]
    state_guessed_roles(data, filter(data.__contains__, unstated), version)
    for key, value in data.items() if rgb_to_float else []:
        if data.role(key) == "color":
            data._values[key] = cast_colors(key, value, data._role(key), torch.float32)
    if keys is not None and not data._keys_of("node") and data._num_nodes is None:
        data.num_nodes = _count_nodes(group)
    return _as_batch(group, version, data, level.get("batch")) if is_batch else data


def _count_nodes(group: Any) -> int | None:
    """The count of nodes of a level, when none of its node attributes was read."""
    names = [name for name in ("pos", "x", "super_index") if name in group]
    return _child(group, names[0]).shape[0] if names else None


def _version_of(file: Any) -> int:
    """0 for a file that Superpoint Transformer wrote."""
    return file.attrs.get(notes.VERSION_ATTRIBUTE, 0)


@contextmanager
def _opened(path: str | PathLike[str], what: str) -> Iterator[Any]:
    h5py = require("h5py", "files")
    with reading(Path(path), what), h5py.File(path, "r") as file:
        if (version := _version_of(file)) > notes.VERSION:
            raise ValueError(
                f"its format {version} is newer than {notes.VERSION}; upgrade torch_nagsample"
            )
        yield file


def _level_groups(file: Any) -> dict[int, str]:
    found = (re.fullmatch(r"(?:level|partition)_([0-9]+)", name) for name in file)
    return {
        int(match[1]): match[0]
        for match in found
        if match and not hasattr(_child(file, match[0]), "dtype")
    }


def _as_list(keys: Sequence[str] | None) -> Sequence[str] | None:
    return [keys] if isinstance(keys, str) else keys


def load_data(
    path: str | PathLike[str],
    keys: Sequence[str] | None,
    widen: bool = True,
    rgb_to_float: bool = False,
) -> Data:
    with _opened(path, "a Data") as file:
        if _level_groups(file):
            raise ValueError("it holds the levels of a NAG; use NAG.load")
        if "_not_indexable_" not in file and "pos" not in file:
            raise ValueError(f"it is neither a Data nor a NAG: it holds {list(file)[:9]}")
        data = _read_level(file, _version_of(file), _as_list(keys), widen, rgb_to_float)
        data.validate()
        return data


def load_nag(
    path: str | PathLike[str],
    low: int | None,
    high: int | None,
    keys: Sequence[str] | None,
    keys_low: Sequence[str] | None,
    widen: bool = True,
    rgb_to_float: bool = False,
) -> NAG:
    with _opened(path, "a NAG") as file:
        names = _level_groups(file)
        if not names:
            raise ValueError("it has no group level_<i> or partition_<i>")
        first, last = min(names), max(names)
        if len(names) != last - first + 1:
            raise ValueError(f"its levels {sorted(names)} are not consecutive")
        low = first if low is None else low
        high = last if high is None else last + 1 + high if high < 0 else high
        if not first <= low <= high <= last:
            raise ValueError(f"it has levels {first} to {last}, not low={low} to high={high}")
        wanted = {i: keys_low if i == low and keys_low is not None else keys for i in names}
        version = _version_of(file)
        levels = [
            _read_level(_child(file, names[i]), version, _as_list(wanted[i]), widen, rgb_to_float)
            for i in range(low, high + 1)
        ]
        if isinstance(levels[0], Batch):
            ptrs = {i: _tensor(_child(file, names[i]), "ptr") for i in names}
            levels = cut_links(levels, low, ptrs)
        nag = wrap_levels(levels, low)
        nag._validate(needs_links=False)
        return nag


def load_either(path: str | PathLike[str]) -> Data | NAG:
    with _opened(path, "HDF5 (a cloud must end in .las, .laz or .ply)") as file:
        is_nag = bool(_level_groups(file))
    return load_nag(path, None, None, None, None) if is_nag else load_data(path, None)
