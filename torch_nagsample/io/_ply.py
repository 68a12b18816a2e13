"""PLY files."""

import copy
import re
import warnings
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote, unquote, unquote_to_bytes

import numpy as np

from .._optional import require
from ._buffers import blocks
from ._colors import as_stored
from ._columns import Columns, check_fit, misfits, spread
from ._ply_header import PLAIN_BYTES, fits_float32, last_digits, parse, read_header
from ._table import NewValues, Table

_RECIPE = "torch_nagsample "
# A colour in one integer, as PCL packs it, has blue in the lowest byte.
_PACKED_COLOURS, _SHIFTS = ("rgb", "rgba", "argb"), {"red": 16, "green": 8, "blue": 0, "alpha": 24}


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


def _recipe_in(ply: Any) -> str | None:
    own = (line for line in ply.comments if line.startswith(_RECIPE))
    return next((unquote(line.removeprefix(_RECIPE)) for line in own), None)


def recipe(path: Path) -> str | None:
    """The recipe in the file's header. Only the header is read unless it has one, as opening an
    ASCII file parses all of it."""
    with path.open("rb") as file:
        return _recipe_in(read_header(file)) and _recipe_in(File(path)._ply)


class File(Table):
    def __init__(self, path: Path) -> None:
        self.path, self._ply = path, parse(path)
        self._element = _points(self._ply)
        rows, self._axes = self._element.data, _axes(self._element)
        plain = [name for name in rows.dtype.names if rows.dtype[name].kind != "O"]
        self._stored = {unquote(name, errors="backslashreplace"): name for name in plain}
        self.names = [name for name in self._stored if name not in self._axes]
        self.count, self.can_seek = len(rows), isinstance(rows, np.memmap)
        types = {name: rows.dtype[name] for name in plain}
        self._declared = {own.name: np.dtype(own.val_dtype) for own in self._element.properties}
        if self._ply.text:
            types |= self._types_of_text(plain)
        self.dtype = np.dtype(list(types.items()))
        self._packed = None
        if "red" not in map(str.lower, self.names):
            self._unpack_colours()

    def _types_of_text(self, names: list[str]) -> dict[str, np.dtype]:
        """The types of ASCII properties. A float32 with too many digits becomes float64."""
        rows = self._element.data
        narrow = [n for n in names if self._declared[n] == np.float32 and fits_float32(rows[n])]
        if any(self._declared[axis] == np.float32 for axis in set(self._axes) - set(narrow)):
            narrow = [name for name in narrow if name not in self._axes]
            steps = np.concatenate(
                [last_digits(rows[axis][rows[axis] != 0]) for axis in self._axes]
            )
            self.tolerance = float(steps.min(initial=1)) / 4
        return dict.fromkeys(narrow, np.dtype(np.float32))

    def _unpack_colours(self) -> None:
        for name in self.names:
            dtype = self.dtype[self._stored[name]]
            if name.lower() in _PACKED_COLOURS and dtype.itemsize == 4:
                self._packed, values = self._stored[name], self._element.data[self._stored[name]]
                # PCL declares it a float, and means its bits. Others mean the number.
                self._is_in_bits = dtype.kind == "f" and len(misfits(values, np.dtype("u4"))) > 0
                self.names.remove(name)
                self.names += [
                    band for band in list(_SHIFTS)[: len(name)] if band not in self.names
                ]
                return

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

    def as_declared(self, positions: np.ndarray) -> np.ndarray:
        axes = [own.astype(self._declared[axis]) for own, axis in zip(positions.T, self._axes)]
        return self.scaled(np.stack(axes, axis=1))

    def column(self, records: np.ndarray, name: str) -> np.ndarray:
        if name not in self._stored:
            packed = records[self._packed]
            packed = packed.astype("f4").view("u4") if self._is_in_bits else packed.astype(np.int64)
            return (packed >> _SHIFTS[name]).astype(np.uint8)
        return records[self._stored[name]]

    def decoder(self) -> Table:
        twin = copy.copy(self)
        twin._ply = twin._element = None
        return twin

    def copy_with_field(self, file: BinaryIO, suffix: str, name: str, new: NewValues) -> None:
        plyfile, element = require("plyfile", "files"), self._element
        rows, stored = element.data, self._stored.get(name, quote(name, PLAIN_BYTES))
        layout = [(own, rows.dtype[own]) for own in rows.dtype.names]
        values = new.values
        if name in self._stored:
            chosen = new.chosen(slice(None), rows[stored])
            check_fit("labels", values[chosen], name, self._declared[stored])
        elif name in self.names:
            raise ValueError(f"the field {name!r} is a part of a packed colour")
        else:
            values = _in_a_ply_type("labels", values)
            layout.append((stored, values.dtype))
            chosen = slice(None)
        changed = np.empty(len(rows), layout)
        changed[list(rows.dtype.names)] = rows
        changed[stored][chosen] = values[chosen]
        element.data = changed
        if name not in self._stored:
            element.properties += (plyfile.PlyProperty(stored, values.dtype.str[1:]),)
        self._ply.comments = [line for line in self._ply.comments if not line.startswith(_RECIPE)]
        file.write(unquote_to_bytes(self._ply.header + "\n"))
        for each in self._ply:
            if self._ply.text:
                _write_text(file, each)
            else:
                each._write(file, False, self._ply.byte_order)


def _write_text(file: BinaryIO, element: Any) -> None:
    """Writes ASCII rows with the fewest digits that give each number back. plyfile would round them
    to float32."""

    def words(value: Any) -> str:
        if isinstance(value, np.ndarray):
            return " ".join(map(words, [len(value), *value.tolist()]))
        return repr(value).removesuffix(".0")

    for rows in blocks(len(element.data)):
        lines = (" ".join(map(words, row)) + "\n" for row in element.data[rows].tolist())
        file.write("".join(lines).encode())


def _in_a_ply_type(name: str, column: np.ndarray) -> np.ndarray:
    """Converts a column to a type that PLY has. It has no 64-bit integers."""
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
    lost += ["the other records of the LAS header"] if "version" in header and not lost else []
    if cloud.rgb is not None and cloud.raw_rgb is not None and header.get("color_bits", 16) == 16:
        stored = as_stored(cloud.rgb, cloud.raw_rgb, 16)
        is_widened = (stored % 257 == 0).all() or (stored % 256 == 0).all()
        lost += [] if is_widened else ["the low 8 bits of the colours"]
    if lost:
        warnings.warn(f"a PLY file has no place for {' or '.join(lost)}", stacklevel=5)


def write(file: BinaryIO, cloud: Columns, suffix: str, recipe: str | None) -> None:
    plyfile = require("plyfile", "files")
    _warn_of_losses(cloud)
    # PLY states no no-data value, but NaN is understood as one.
    nans = {
        key: np.where(cloud.no_data[key].reshape(-1, *[1] * (values.ndim - 1)), np.nan, values)
        for key, values in cloud.arrays.items()
        if key in cloud.no_data and key not in ("nir", "y") and cloud.no_data[key].any()
    }
    columns, others = dict(zip("xyz", cloud.pos.T)), spread(cloud.arrays | nans)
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
    comments = [_RECIPE + quote(recipe, PLAIN_BYTES)] if recipe else []
    plyfile.PlyData(elements, byte_order="<", comments=comments).write(file)
