"""Point-cloud files, by their suffix."""

import io
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from .._errors import naming
from ..data.data import Data
from . import _las, _ply
from ._columns import to_columns
from ._fields import to_data
from ._files import reading, writing

_FORMATS: dict[str, Any] = {".las": _las, ".laz": _las, ".ply": _ply}


def is_cloud_file(path: Path) -> bool:
    return path.suffix.lower() in _FORMATS


def _format_of(path: Path) -> Any:
    if not is_cloud_file(path):
        raise ValueError(f"{path} must end in one of {', '.join(_FORMATS)}, not {path.suffix!r}")
    return _FORMATS[path.suffix.lower()]


def read_cloud(path: str | PathLike[str], keys: Sequence[str] | None = None) -> Data:
    """The points of a LAS, LAZ or PLY file: all attributes, or `pos` and those in `keys`.

    `pos + pos_offset` is the file's coordinate. `pos` is float32 unless that would lose precision.
    `rgb` is uint8, `y` is the classification or label, and other fields keep their names. Unsigned
    ones of 16 bits become int32, and wider ones int64.
    """
    path = Path(path)
    reader = _format_of(path)
    with reading(path, f"a {path.suffix[1:].upper()} point cloud"):
        return to_data(reader.read(path), [keys] if isinstance(keys, str) else keys)


def write_cloud(path: str | PathLike[str], data: Data) -> None:
    """Writes `pos + pos_offset` and the node attributes to a LAS, LAZ or PLY file, atomically.

    An attribute with several columns becomes a field for each. A cloud from a LAS file keeps its
    scale, point format and CRS. Lists and edges have no place in these formats, and give a warning.
    """
    path = Path(path)
    writer = _format_of(path)
    # Encoded in memory first, so that a full disk is one plain error from the system.
    image = io.BytesIO()
    with naming(f"cannot write {path}"):
        writer.write(image, to_columns(data), path.suffix.lower())
    with writing(path) as file:
        file.write(image.getbuffer())
