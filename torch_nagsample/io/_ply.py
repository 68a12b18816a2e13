"""PLY files."""

import copy
import io
import math
import re
import warnings
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote, unquote, unquote_to_bytes

import numpy as np

from ._colors import as_stored
from ._columns import Columns, check_fit, spread
from ._files import require
from ._table import Table

_PLAIN_BYTES = bytes(range(128)).replace(b"%", b"")
_RECIPE = "torch_nagsample "


class _QuotedHeader(io.BufferedReader):
    """Comments and field names are in the writer's language, but plyfile takes only ASCII."""

    header_end = math.inf

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        return quote(data, _PLAIN_BYTES).encode() if self.tell() <= self.header_end else data


def _parse(path: Path) -> Any:
    """Binary rows of one length are mapped, and not read."""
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
        return plyfile.PlyData.read(file, mmap="r")


def _axes(element: Any) -> list[str]:
    # Properties that are lists have no row of fixed length to become.
    names = [name for name, (kind, *_) in (element.data.dtype.fields or {}).items() if kind != "O"]
    axes = [axis if axis in names else axis.upper() for axis in "xyz"]
    return axes if set(axes) <= set(names) else []


def _points(ply: Any) -> Any:
    found = [ply["vertex"]] if "vertex" in ply else list(filter(_axes, ply))
    if len(found) != 1:
        raise ValueError(
            f"it has no element 'vertex', nor one other with x, y and z: {[e.name for e in ply]}"
        )
    if not _axes(found[0]):
        names = ", ".join(found[0].data.dtype.names or ())
        raise ValueError(f"its vertices need x, y and z, but have {names}")
    return found[0]


class File(Table):
    def __init__(self, path: Path) -> None:
        self.path, self._ply = path, _parse(path)
        self._element = _points(self._ply)
        rows, self._axes = self._element.data, _axes(self._element)
        plain = [name for name in rows.dtype.names if rows.dtype[name].kind != "O"]
        self._stored = {unquote(name, errors="backslashreplace"): name for name in plain}
        self.names = [name for name in self._stored if name not in self._axes]
        self.count, self.dtype = len(rows), np.dtype([(name, rows.dtype[name]) for name in plain])
        self.can_seek = isinstance(rows, np.memmap)

    def chunks(
        self,
        step: int,
        names: Collection[str] | None = None,
        start: int = 0,
        stop: int | None = None,
    ) -> Iterator[np.ndarray]:
        rows, stop = self._element.data, self.count if stop is None else stop
        for first in range(start, stop, step):
            count = min(step, stop - first)
            if self.can_seek:  # Mapped pages would stay in memory.
                place = rows.offset + first * self.dtype.itemsize
                yield np.fromfile(self.path, self.dtype, count, offset=place)
            else:
                yield rows[first : first + count][list(self._stored.values())].astype(self.dtype)

    def stored_positions(self, records: np.ndarray) -> np.ndarray:
        return np.stack([records[axis] for axis in self._axes], axis=1)

    def column(self, records: np.ndarray, name: str) -> np.ndarray:
        return records[self._stored[name]]

    def decoder(self) -> Table:
        twin = copy.copy(self)
        twin._ply = twin._element = None
        return twin

    def recipe(self) -> str | None:
        own = (line for line in self._ply.comments if line.startswith(_RECIPE))
        return next((unquote(line.removeprefix(_RECIPE)) for line in own), None)

    def copy_with_field(
        self, file: BinaryIO, suffix: str, name: str, values: np.ndarray, is_set: np.ndarray | None
    ) -> None:
        plyfile, element = require("plyfile", "files"), self._element
        rows, stored = element.data, self._stored.get(name, quote(name, _PLAIN_BYTES))
        layout = [(own, rows.dtype[own]) for own in rows.dtype.names]
        chosen = slice(None) if is_set is None else is_set
        if name in self.names:
            check_fit("labels", values[chosen], name, rows.dtype[stored])
        else:
            values = _in_a_ply_type("labels", values)
            layout.append((stored, values.dtype))
            chosen = slice(None)
        changed = np.empty(len(rows), layout)
        changed[list(rows.dtype.names)] = rows
        changed[stored][chosen] = values[chosen]
        element.data = changed
        if name not in self.names:
            element.properties += (plyfile.PlyProperty(stored, values.dtype.str[1:]),)
        image = io.BytesIO()
        self._ply.write(image)
        end = len(self._ply.header)
        file.write(unquote_to_bytes(bytes(image.getbuffer()[:end])))
        file.write(image.getbuffer()[end:])


def _in_a_ply_type(name: str, column: np.ndarray) -> np.ndarray:
    """PLY has no 64-bit integers."""
    if column.dtype.kind == "f" or column.itemsize < 8:
        return column
    if np.array_equal(column.astype(np.int32), column):
        return column.astype(np.int32)
    if max(int(column.max()), -int(column.min())) > 2**53:
        raise ValueError(f"{name!r} holds integers that no PLY type can; use LAS, or save()")
    return column.astype(np.float64)


def _warn_of_losses(cloud: Columns) -> None:
    header = cloud.las_header
    lost = ["the CRS"] if header.get("crs_records") else []
    lost += ["the other records of the LAS header"] if header and not lost else []
    if cloud.rgb is not None and cloud.raw_rgb is not None and header.get("color_bits", 16) == 16:
        stored = as_stored(cloud.rgb, cloud.raw_rgb, 16)
        is_widened = (stored % 257 == 0).all() or (stored % 256 == 0).all()
        lost += [] if is_widened else ["the low 8 bits of the colours"]
    if lost:
        warnings.warn(f"a PLY file has no place for {' or '.join(lost)}", stacklevel=5)


def write(file: BinaryIO, cloud: Columns, suffix: str, recipe: str | None) -> None:
    plyfile = require("plyfile", "files")
    _warn_of_losses(cloud)
    columns, others = dict(zip("xyz", cloud.pos.T)), spread(cloud.arrays)
    if cloud.rgb is not None:
        columns |= dict(zip(("red", "green", "blue"), cloud.rgb.T))
    if cloud.labels is not None:
        is_taken = "label" in others or "class" in others
        usual = "classification" if is_taken else "label"
        columns[cloud.label_field or usual] = cloud.labels
    for key, column in others.items():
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
    elements = [plyfile.PlyElement.describe(vertices, "vertex")]
    comments = [_RECIPE + quote(recipe, _PLAIN_BYTES)] if recipe else []
    plyfile.PlyData(elements, byte_order="<", comments=comments).write(file)
