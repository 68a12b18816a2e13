"""Reading NAG files in Superpoint Transformer's two layouts."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from torch import Tensor

from .._errors import naming
from ..data import _ragged
from ..data._index import check_indices, holds_integers
from ..data.batch import as_batch_if_marked
from ..data.csr import Cluster, InstanceData
from ..data.data import Data, Kind, assemble, kind_by_name, rows_of
from ..data.nag import NAG, wrap_levels
from ._files import reading, require, to_tensor

_BOOKKEEPING = ("_not_indexable_", "_num_graphs", "_slice_dict", "_inc_dict")
_COLOURS = ("rgb", "mean_rgb")
# No general-purpose compressor shrinks data much more than a thousand times.
_LARGEST_EXPANSION = 2000


def _child(group: Any, name: str) -> Any:
    h5py = require("h5py", "files")
    link = group.get(name, getlink=True)
    if link is None:
        raise ValueError(f"{group.name} lacks {name!r}")
    if not isinstance(link, h5py.HardLink):
        raise ValueError(f"{group.name}/{name} is a link, which could lead to another file")
    return group[name]


def _array(group: Any, name: str) -> Any:
    dataset = _child(group, name)
    if not hasattr(dataset, "dtype"):
        raise ValueError(f"{dataset.name} is a group, where an array belongs")
    if dataset.is_virtual or dataset.external:
        raise ValueError(f"{dataset.name} is stored in another file")
    stored = min(dataset.id.get_storage_size(), dataset.file.id.get_filesize())
    if dataset.nbytes > stored * (_LARGEST_EXPANSION if dataset.compression else 1):
        raise ValueError(f"{dataset.name} claims {dataset.nbytes} bytes, but {stored} are stored")
    return dataset[()]


def _tensor(group: Any, name: str, widen: bool = True) -> Tensor:
    array = _array(group, name)
    if getattr(array, "dtype", None) is None or array.dtype.kind not in "biufc":
        raise ValueError(f"{group.name}/{name} does not hold numbers")
    tensor = to_tensor(array)
    return tensor.long() if widen and holds_integers(tensor) else tensor


def _dense(group: Any) -> Tensor:
    """A matrix that is stored as sparse rows."""
    pointers, columns, values, shape = (
        _tensor(group, name) for name in ("pointers", "columns", "values", "shape")
    )
    rows, width = shape.tolist()
    if rows != len(pointers) - 1 or len(columns) != len(values) or width < 0:
        raise ValueError(f"{group.name} has parts that do not fit its shape {[rows, width]}")
    if rows * width > max(2**24, _LARGEST_EXPANSION * group.file.id.get_filesize() // 8):
        raise ValueError(f"{group.name} claims the shape {[rows, width]}, which it cannot back")
    with naming(group.name):
        check_indices(columns, width, "columns")
        dense = values.new_zeros(rows, width)
        dense[_ragged.owners(pointers, len(columns)), columns] = values
    return dense


def _cluster(group: Any) -> Cluster:
    points = "value_0" if "value_0" in group else "points"
    return Cluster(_tensor(group, "pointers"), _tensor(group, points))


def _instances(group: Any) -> InstanceData:
    prefix = "value_" if "value_0" in group else ""
    return InstanceData(*(_tensor(group, n) for n in ["pointers", *(prefix + i for i in "012")]))


_FOLDERS = {"_csr_": _dense, "_cluster_": _cluster, "_instance_data_": _instances}


def _read_level(group: Any, keys: Sequence[str] | None) -> Data:
    def is_wanted(key: str) -> bool:
        return keys is None or key in keys or (is_batch and key in ("batch", "ptr"))

    is_batch = "_num_graphs" in group
    values: dict[str, Any] = {}
    for name in group:
        if name in _FOLDERS:
            folder = _child(group, name)
            values |= {key: _FOLDERS[name](_child(folder, key)) for key in folder if is_wanted(key)}
        elif name not in _BOOKKEEPING and is_wanted(name):
            values[name] = _tensor(group, name, widen=name not in _COLOURS)

    listed = _array(group, "_not_indexable_") if "_not_indexable_" in group else []
    not_nodes = {name.decode() for name in listed}
    kinds: dict[str, Kind] = {
        key: "global"
        for key, value in values.items()
        if key in not_nodes and isinstance(value, Tensor) and kind_by_name(key) is None
    }
    data = assemble(values, kinds)
    if not data._keys_of("node"):
        data.num_nodes = _count_nodes(group)
    if data._keys_of("edge") and data.edge_index is None and "edge_index" in group:
        data.edge_index = _tensor(group, "edge_index")
    if not is_batch:
        return data
    # Superpoint Transformer concatenates the items' globals, where we stack them.
    items = len(data.ptr) - 1
    for key in data._keys_of("global"):
        if key != "ptr" and items and (rows := rows_of(data[key])) and rows % items == 0:
            data.set(key, data[key].unflatten(0, (items, -1)), "global")
    return as_batch_if_marked(data)


def _count_nodes(group: Any) -> int | None:
    """Of a level whose node attributes were not asked for."""
    names = [name for name in ("pos", "x", "super_index") if name in group]
    return _child(group, names[0]).shape[0] if names else None


@contextmanager
def _opened(path: str | PathLike[str], what: str) -> Iterator[Any]:
    h5py = require("h5py", "files")
    with reading(Path(path), what), h5py.File(path, "r") as file:
        yield file


def _level_groups(file: Any) -> dict[int, str]:
    found = (re.fullmatch(r"(?:level|partition)_([0-9]+)", name) for name in file)
    return {int(match[1]): match[0] for match in found if match}


def _as_list(keys: Sequence[str] | None) -> Sequence[str] | None:
    return [keys] if isinstance(keys, str) else keys


def load_data(path: str | PathLike[str], keys: Sequence[str] | None) -> Data:
    with _opened(path, "a Data") as file:
        if _level_groups(file):
            raise ValueError("it holds the levels of a NAG; use NAG.load")
        data = _read_level(file, _as_list(keys))
        data.validate()
        return data


def load_nag(
    path: str | PathLike[str],
    low: int | None,
    high: int | None,
    keys: Sequence[str] | None,
    keys_low: Sequence[str] | None,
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
        levels = [
            _read_level(_child(file, names[i]), _as_list(wanted[i])) for i in range(low, high + 1)
        ]
        nag = wrap_levels(levels, low)
        nag._validate(needs_links=keys is None and keys_low is None)
        return nag
