"""PLY files."""

import io
import math
import re
from functools import partial
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote, unquote

import numpy as np

from ._columns import Columns
from ._fields import Fields
from ._files import require

_PLAIN_BYTES = bytes(range(128)).replace(b"%", b"")


class _QuotedHeader(io.BufferedReader):
    """Comments and field names are in the writer's language, but plyfile takes only ASCII."""

    header_end = math.inf

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        return quote(data, _PLAIN_BYTES).encode() if self.tell() <= self.header_end else data


def read(path: Path) -> Fields:
    plyfile = require("plyfile", "files")
    with _QuotedHeader(io.FileIO(path)) as file:
        # plyfile would allocate what the header claims before it reads a row.
        for element in plyfile.PlyData._parse_header(file):
            if element.count > path.stat().st_size:
                raise ValueError(
                    f"it is too short for the {element.count} {element.name!r} rows that it claims"
                )
        file.header_end = file.tell()
        file.seek(0)
        ply = plyfile.PlyData.read(file, mmap="r")
    if "vertex" not in ply:
        raise ValueError(f"it has no element 'vertex', only {[element.name for element in ply]}")
    vertices = ply["vertex"].data
    # Properties that are lists have no row of fixed length to become.
    names = [name for name in vertices.dtype.names if vertices.dtype[name].kind != "O"]
    axes = [axis if axis in names else axis.upper() for axis in "xyz"]
    if not set(axes) <= set(names):
        raise ValueError(f"its vertices need x, y and z, but have {', '.join(names)}")

    def column(name: str) -> np.ndarray:
        return np.array(vertices[name])

    return Fields(
        pos=np.stack([column(axis).astype(np.float64) for axis in axes], axis=1),
        tolerance=0.0,
        columns={
            unquote(name, errors="backslashreplace"): partial(column, name)
            for name in names
            if name not in axes
        },
    )


def _in_a_ply_type(name: str, column: np.ndarray) -> np.ndarray:
    """PLY has no 64-bit integers."""
    if column.dtype.kind == "f" or column.itemsize < 8:
        return column
    if np.array_equal(column.astype(np.int32), column):
        return column.astype(np.int32)
    if max(int(column.max()), -int(column.min())) > 2**53:
        raise ValueError(f"{name!r} holds integers that no PLY type can; use LAS, or save()")
    return column.astype(np.float64)


def write(file: BinaryIO, cloud: Columns, suffix: str) -> None:
    plyfile = require("plyfile", "files")
    columns = dict(zip("xyz", cloud.pos.T))
    if cloud.rgb is not None:
        columns |= dict(zip(("red", "green", "blue"), cloud.rgb.T))
    if cloud.labels is not None:
        columns["classification" if "label" in cloud.others else "label"] = cloud.labels
    for key, column in cloud.others.items():
        # A header is ASCII words.
        name = re.sub(r"[^!-~]", "_", key)
        if name in columns:
            raise ValueError(f"two attributes would become the field {name!r}; rename {key!r}")
        columns[name] = column
    arrays = [_in_a_ply_type(name, column) for name, column in columns.items()]
    vertices = np.empty(
        len(cloud.pos), [(name, array.dtype) for name, array in zip(columns, arrays)]
    )
    for name, array in zip(columns, arrays):
        vertices[name] = array
    plyfile.PlyData([plyfile.PlyElement.describe(vertices, "vertex")], byte_order="<").write(file)
