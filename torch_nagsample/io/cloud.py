"""Point-cloud files, by their suffix."""

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._errors import naming
from ..data.data import Data
from . import _las, _ply
from ._codes import as_pairs
from ._columns import to_array, to_columns
from ._fields import Reading, find_field
from ._files import reading, writing
from ._table import NewValues, Table

_FORMATS: dict[str, Any] = {".las": _las, ".laz": _las, ".ply": _ply}


def is_cloud_file(path: Path) -> bool:
    return path.suffix.lower() in _FORMATS


def _format_of(path: Path) -> Any:
    if not is_cloud_file(path):
        raise ValueError(f"{path} must end in one of {', '.join(_FORMATS)}, not {path.suffix!r}")
    return _FORMATS[path.suffix.lower()]


def _is_named_copc(path: Path) -> bool:
    return [suffix.lower() for suffix in path.suffixes[-2:]] == [".copc", ".laz"]


def _without_copc(path: Path) -> Path:
    return path.with_suffix("").with_suffix(path.suffix) if _is_named_copc(path) else path


def _check_name(path: Path) -> None:
    if _is_named_copc(path):
        raise ValueError(
            f"{path} would claim a COPC index, which is not written; name it "
            f"{_without_copc(path).name}"
        )


@contextmanager
def _opened(path: Path) -> Iterator[Table]:
    """Opens a cloud file. Any error in the block is raised with the file's name."""
    reader = _format_of(path)
    with reading(path, f"a {path.suffix[1:].upper()} point cloud"):
        yield reader.File(path)


def _recipe_of(path: Path) -> dict[str, Any] | None:
    """What a command noted of how it made the file."""
    with reading(path, "a point cloud"):
        return json.loads(_format_of(path).recipe(path) or "null")


def read_cloud(
    path: str | PathLike[str],
    keys: Sequence[str] | None = None,
    *,
    label: str | None = None,
    remap: Mapping[int, int] | None = None,
) -> Data:
    """Reads the points of a LAS, LAZ or PLY file.

    Args:
        path: The file. Its suffix tells the format.
        keys: The attributes to read besides `pos`, by default all.
        label: The field that becomes `y`, by default the classification.
        remap: The class of each of that field's codes. Any other code becomes -1.

    Returns:
        A `Data` in which `pos + pos_offset` is the file's coordinate. `pos` is `[N, 3]`, and
        float32 unless that would lose precision. `rgb` is uint8 `[N, 3]`, `y` is `[N]`, and other
        fields keep their names.

    >>> ns.write_cloud("town.laz", ns.example_scene(1000))
    >>> cloud = ns.read_cloud("town.laz", keys=["rgb"], remap={2: 0, 3: 0, 4: 1})
    >>> cloud.y.unique()
    tensor([-1,  0,  1])
    """
    pairs = as_pairs(remap)
    with _opened(Path(path)) as table:
        return Reading(table, [keys] if isinstance(keys, str) else keys, label, pairs).read()


def _write(path: Path, data: Data, recipe: str | None) -> None:
    writer = _format_of(path)
    _check_name(path)
    # Encoded in memory first, so that a full disk is one plain error from the system.
    image = io.BytesIO()
    with naming(f"cannot write {path}"):
        writer.write(image, to_columns(data), path.suffix.lower(), recipe)
    with writing(path) as file:
        file.write(image.getbuffer())


def write_cloud(path: str | PathLike[str], data: Data) -> None:
    """Writes a cloud to a LAS, LAZ or PLY file, which appears whole or not at all.

    An attribute with several columns becomes a field for each. A cloud from a LAS file keeps that
    file's header, records and fields. A warning names whatever the format has no place for.

    Args:
        path: The file. Its suffix tells the format.
        data: The points, with `pos` `[N, 3]`. The file gets `pos + pos_offset` and the node
            attributes.

    >>> ns.write_cloud("pair.las", ns.Data(pos=torch.eye(3), heat=torch.tensor([1.5, 2, 3])))
    >>> ns.read_cloud("pair.las").heat
    tensor([1.5000, 2.0000, 3.0000])
    """
    _write(Path(path), data, None)


def _check_copy(source: Path, destination: Path) -> None:
    if _format_of(source) is not _format_of(destination):
        raise ValueError(f"{destination} cannot be a copy of {source}, as its format is another")
    _check_name(destination)


def _copy_with_field(source: Path, destination: Path, field: str, new: NewValues) -> None:
    _check_copy(source, destination)
    with _opened(source) as table:
        name = find_field(table, field) or field
    with naming(f"cannot label {source}"), writing(destination) as file:
        if name.lower() in ("", "x", "y", "z"):
            raise ValueError(f"field must name a field that is no axis, not {field!r}")
        if new.values.shape != (table.count,):
            raise ValueError(
                f"it has {table.count} points, but the labels are {list(new.values.shape)}"
            )
        table.copy_with_field(file, destination.suffix.lower(), name, new)


def write_labels(
    source: str | PathLike[str],
    destination: str | PathLike[str],
    labels: Tensor | np.ndarray | Sequence[float],
    field: str = "classification",
) -> None:
    """Copies a LAS, LAZ or PLY file with one field changed or added, and nothing else.

    A LAS or LAZ file is never held in memory whole.

    Args:
        source: The file to copy.
        destination: The copy, in the same format. LAS and LAZ count as one.
        labels: A number for each point, `[N]`, in the file's order. A NaN leaves its point as it
            was, and a number that the field cannot hold is an error.
        field: The field to change, or to add if the file lacks it.

    >>> ns.write_cloud("scan.laz", ns.Data(pos=torch.eye(3)))
    >>> ns.write_labels("scan.laz", "labelled.laz", torch.tensor([2, 6, 6]))
    >>> ns.read_cloud("labelled.laz").y
    tensor([2, 6, 6])
    """
    if not isinstance(labels, Tensor):
        labels = torch.from_numpy(np.array(labels))
    values = to_array(labels)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    is_set = values == values
    new = NewValues(values, None if is_set.all() else is_set)
    _copy_with_field(Path(source), Path(destination), field, new)
