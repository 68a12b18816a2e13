"""From the fields of a point-cloud file to a Data."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from .._selection._roles import default_role, letters, pulse_codes
from ..data._survey import GROUND_MODEL, HEADER, LABEL_CODES, RAW_COLORS, unused_integer
from ..data.data import Data, assemble
from ._buffers import Buffer, blocks
from ._codes import Pairs, to_classes
from ._colors import as_colours
from ._columns import bulk_of
from ._files import to_tensor
from ._provenance import PROVENANCE
from ._table import Table

_JOINED = {
    "rgb": [
        ("red", "green", "blue"),
        ("r", "g", "b"),
        ("diffuse_red", "diffuse_green", "diffuse_blue"),
    ],
    "normal": [
        ("nx", "ny", "nz"),
        ("normal_x", "normal_y", "normal_z"),
        ("normalx", "normaly", "normalz"),
    ],
}
# The attributes whose depth shows only in their largest value.
BANDS = ("rgb", "nir")
_LABEL_NAMES = ["classification", "label", "class"]
_RESERVED = ["pos", "pos_offset", "num_nodes", "edge_index", "x", "rgb", "ptr", "grid_size"]
_RESERVED += [HEADER, LABEL_CODES, GROUND_MODEL, PROVENANCE]
# The fields that are categories even as floats, which is how CloudCompare stores every field.
_CODES = [*_LABEL_NAMES, *pulse_codes(), "semantic", "segment", "instance", "cluster", "treeid"]
# Stands for no label while integer labels are read.
_NO_LABEL = np.iinfo(np.int64).min
# LAZ files are compressed in chunks of this many points, which threads decode side by side.
_LEAST_STEP, _MOST_STEPS = 50_000, 16


def bare_names(table: Table) -> dict[str, str]:
    """The fields, by their names without CloudCompare's prefix."""
    bare = {name: name.removeprefix("scalar_") for name in table.names}
    return {name if own in bare or not own else own: name for name, own in bare.items()}


def find_field(table: Table, wanted: str) -> str | None:
    """By its name, or else by that name without a prefix or in another letter case."""
    names = bare_names(table)
    by_lower = {bare.lower(): name for bare, name in reversed(names.items())}
    return wanted if wanted in table.names else names.get(wanted) or by_lower.get(wanted.lower())


def label_field(table: Table, label: str | None) -> str | None:
    if label is not None:
        if (field := find_field(table, label)) is None:
            raise ValueError(f"it has no field {label!r}, only {', '.join(table.names)}")
        return field
    return next(filter(None, (find_field(table, name) for name in _LABEL_NAMES)), None)


class Reading:
    """Which fields of a file become which attributes."""

    def __init__(
        self,
        table: Table,
        keys: Sequence[str] | None = None,
        label: str | None = None,
        remap: Pairs | None = None,
        also: Sequence[str] = (),
    ) -> None:
        """`also` names fields that the chunks must hold too, though they become no attribute."""
        self.table, self.remap = table, remap
        self._also = {field for name in also if (field := find_field(table, name))}
        self.label = label_field(table, label)
        self._is_chosen = label is not None or remap is not None
        if remap and self.label is None:
            raise ValueError(f"it has no labels to remap, only {', '.join(table.names)}")
        self.fields = self._attributes()
        if keys is not None:
            known = ["pos", "pos_offset", *self.fields, *table.describe({}, {}, 16)]
            if missing := [key for key in keys if key not in known]:
                raise ValueError(f"it has no {missing[0]!r}, only {', '.join(known)}")
            keys = [*keys, *["y"] * self._is_chosen]
            self.fields = {key: names for key, names in self.fields.items() if key in keys}
        rivals = [find_field(table, name) for name in ("label", "class")]
        if label is None and "y" in self.fields and all(rivals) and self.label in rivals:
            warnings.warn(
                f"{table.path} has the fields 'label' and 'class', and y is {self.label!r}; "
                "choose with label= or --label",
                stacklevel=3,
            )

    def _attributes(self) -> dict[str, list[str]]:
        names, fields = bare_names(self.table), {}
        by_lower = {bare.lower(): name for bare, name in reversed(names.items())}
        for key, spellings in _JOINED.items():
            if parts := next((own for own in spellings if set(own) <= by_lower.keys()), None):
                fields[key] = [by_lower[part] for part in parts]
        used = {name for own in fields.values() for name in own}
        if self.label is not None:
            fields["y"] = [self.label]
            # Remapping loses codes, so their field stays beside y.
            used |= set() if self.remap else {self.label}
        if "rgb" in fields:
            red = self.table.column(np.empty(0, self.table.dtype), fields["rgb"][0])
            if red.dtype.name == "uint16" or self.table.header():
                fields[RAW_COLORS] = fields["rgb"]
        for key, name in names.items():
            # A field keeps its name unless that would displace an attribute or change its meaning.
            while key in fields or key in _RESERVED:
                key += "_"
            if name not in used:
                fields[key] = [name]
        return fields

    def column(self, records: np.ndarray, key: str) -> np.ndarray:
        """An attribute's rows in these records, before conversions that need the whole file."""
        parts = [self.table.column(records, name) for name in self.fields[key]]
        column = parts[0] if len(parts) == 1 else np.stack(parts, axis=1)
        if key == "y":
            if self.remap:
                return to_classes(column, self.remap)
            is_float, is_void = column.dtype.kind == "f", self._lacks_label(records)
            column = column if is_float else column.astype(np.int64)
            void = np.array(np.nan if is_float else _NO_LABEL, column.dtype)
            return column if is_void is None else np.where(is_void, void, column)
        # torch can hardly compute with unsigned types beyond 8 bits.
        if key != "rgb" and column.dtype.kind == "u" and column.itemsize in (2, 4):
            return column.astype(f"i{2 * column.itemsize}")
        return column

    def _lacks_label(self, records: np.ndarray) -> np.ndarray | None:
        name = self.fields["y"][0]
        void = self.table.no_data_value(name)
        return None if void is None else self.table.column(records, name) == void

    def labels(self, records: np.ndarray) -> np.ndarray:
        """The rows of `y`, with -1 for no label."""
        labels = self.column(records, "y")
        return np.where(_is_no_label(labels), -1, labels)

    def chunks(
        self, start: int = 0, stop: int | None = None, step: int = _MOST_STEPS * _LEAST_STEP
    ) -> Iterator[np.ndarray]:
        return self.table.chunks(step, self._also.union(*self.fields.values()), start, stop)

    def small_chunks(self) -> Iterator[np.ndarray]:
        """Chunks that are small beside the result, so they add little to the peak of memory."""
        table, none = self.table, np.empty(0, self.table.dtype)
        row_bytes = 12 + sum(self.column(none, key).itemsize for key in self.fields)
        steps = table.count * row_bytes // (16 * table.dtype.itemsize * _LEAST_STEP)
        return self.chunks(step=min(max(steps, 1), _MOST_STEPS) * _LEAST_STEP)

    def read(
        self,
        chunks: Iterable[np.ndarray] | None = None,
        count: int | None = None,
        brightest: Mapping[str, float] | None = None,
        exact: bool = False,
    ) -> Data:
        """Reads the whole file, or the `count` records in `chunks`. For such a part, `brightest`
        has the file's largest value of each colour band. With `exact`, `pos` is float64."""
        table, none = self.table, np.empty(0, self.table.dtype)
        count, row = table.count if count is None else count, 0
        pos = Buffer(count, table.stored_positions(none))
        buffers = {key: Buffer(count, self.column(none, key)) for key in self.fields}
        for records in self.small_chunks() if chunks is None else chunks:
            for part in map(records.__getitem__, blocks(len(records))):
                rows, row = slice(row, row + len(part)), row + len(part)
                pos.array[rows] = table.stored_positions(part)
                for key, buffer in buffers.items():
                    buffer.array[rows] = self.column(part, key)
        if row != count:
            raise ValueError(f"it is cut short: {row} of {count} points are there")

        if brightest is None:
            brightest = {key: buffers[key].array.max(initial=0) for key in BANDS if key in buffers}
        if "rgb" in buffers:
            buffers["rgb"].convert(np.uint8, lambda rgb: as_colours(rgb, brightest["rgb"]))
        no_data = {"y": self._settle_labels(buffers["y"])} if "y" in buffers else {}
        offset, extent = _split_offset(table, pos, exact)
        arrays = {"pos": pos.array} | {key: own.array for key, own in buffers.items()}
        for key in [key for key in buffers if arrays[key].dtype == np.uint64]:
            arrays[key] = _signed(arrays[key], table.no_data_value(self.fields[key][0]))
        cloud = self._assemble(arrays, offset, brightest)
        _complete_header(cloud, arrays, no_data, extent)
        return cloud

    def _settle_labels(self, labels: Buffer) -> list[int | None] | None:
        """Converts the labels to int64, unless they have fractions. Points without a label get a
        no-data value, usually -1, which is returned if there is one."""
        is_stated = self._lacks_label(np.empty(0, self.table.dtype)) is not None
        if self.remap:
            return [-1] if is_stated else None
        is_float = labels.array.dtype.kind == "f"
        if not (is_float or is_stated) or (is_float and not _holds_integers(labels.array)):
            return None
        is_void = _is_no_label(labels.array)
        void = unused_integer(labels.array, is_void) if is_stated else -1
        labels.convert(np.int64, lambda y: np.where(_is_no_label(y), void, y))
        return [void] if is_stated or is_void.any() else None

    def _assemble(
        self, arrays: dict[str, np.ndarray], offset: np.ndarray, brightest: Mapping[str, float]
    ) -> Data:
        nodes, roles = {key: to_tensor(array) for key, array in arrays.items()}, {}
        origins: dict[str, tuple[str, int | None]] = {}
        bits = 8 if 0 < (brightest.get("rgb") or brightest.get("nir", 0)) <= 255 else 16
        for key, names in self.fields.items():
            width = self.table.column(np.empty(0, self.table.dtype), names[0]).itemsize
            # A band that is black has the depth of the others.
            is_narrow = key == "rgb" or (brightest.get(key) or 2**bits - 1) <= 255
            if role := _stated_role(key, nodes[key], 1 if is_narrow else width):
                roles[key] = role
            if key != RAW_COLORS:
                origins |= {n: (key, i if len(names) > 1 else None) for i, n in enumerate(names)}
        whole: dict[str, Any] = {"pos_offset": to_tensor(offset)}
        whole |= self.table.describe(origins, arrays, bits)
        if self._is_chosen:
            kept = origins.get(str(self.label), ["y"])[0]
            whole[LABEL_CODES] = {"field": self.label, "key": kept, "remap": self.remap}
        kinds: Any = {key: "node" if key in nodes else "global" for key in nodes | whole}
        return assemble(nodes | whole, kinds, roles)


def _stated_role(key: str, values: Tensor, bytes_in_file: int) -> str | None:
    """A field's role, or None to leave it to the default. A file's integers never name points."""
    role = default_role(key, values)
    if values.is_floating_point():
        return "category" if letters(key) in _CODES else None
    if role == "color" and bytes_in_file == 2:
        return "color16"
    return "category" if role in ("category", "reference") and key != "y" else None


def _complete_header(
    cloud: Data, arrays: Mapping[str, np.ndarray], labels: Mapping[str, Any], extent: list[float]
) -> None:
    """Adds the extent and the no-data values to the header. `labels` has that of `y`."""
    header = cloud._values.get(HEADER, {})
    no_data = {key: row for key, row in header.get("no_data", {}).items() if key != "y"}
    no_data |= {key: row for key, row in labels.items() if row}
    for key, array in arrays.items():
        if array.dtype == np.int64 and key in no_data:
            no_data[key] = [void - 2**64 * (void >= 2**63) for void in no_data[key]]
        if key != "pos" and array.dtype.kind == "f" and np.isnan(array.min(initial=0)):
            no_data.setdefault(key, [None] * int(np.prod(array.shape[1:])))
    if header or no_data:
        cloud._put(
            HEADER, header | {"no_data": no_data} | ({"extent": extent} if header else {}), "global"
        )


def _is_no_label(labels: np.ndarray) -> np.ndarray:
    return np.isnan(labels) if labels.dtype.kind == "f" else labels == _NO_LABEL


def _holds_integers(labels: np.ndarray) -> bool:
    """Whether these floats are all integers or NaN, which is how CloudCompare stores labels."""
    parts = map(labels.__getitem__, blocks(len(labels)))
    return not any(
        ((np.abs(part) >= 2.0**63) | (np.abs(part - np.rint(part)) > 0)).any() for part in parts
    )


def _signed(column: np.ndarray, void: np.ndarray | None) -> np.ndarray:
    """Views uint64 as int64 if every value fits. A no-data value that does not becomes negative."""
    is_value = True if void is None else column != void
    return column.view(np.int64) if column.max(initial=0, where=is_value) < 2**63 else column


@np.errstate(over="ignore", invalid="ignore")
def _split_offset(table: Table, pos: Buffer, exact: bool) -> tuple[np.ndarray, list[float]]:
    """Makes `pos` relative to an offset, and gives that and the cloud's extent. The offset is in
    whole units, and is 0 on an axis that spans 0."""

    def parts() -> Iterator[np.ndarray]:
        return (table.scaled(pos.array[rows]) for rows in blocks(len(pos.array)))

    low, high = np.full(3, np.inf), np.full(3, -np.inf)
    for part in parts():
        axes = np.where(np.isfinite(part), part, np.nan).T.copy()
        low, high = np.fmin(low, np.fmin.reduce(axes, 1)), np.fmax(high, np.fmax.reduce(axes, 1))
    nearest = np.where(low > 0, low, np.minimum(high, 0))
    offset = np.where(low <= high, nearest, 0)
    if len(pos.array):
        # A point far from the others, as at the origin, must not draw the offset away from them.
        middle, spread = bulk_of(pos.array, table.scaled)
        offset = np.where(np.abs(middle - offset) > 1000 + 100 * spread, middle, offset)
    offset = np.trunc(offset)

    def loses(part: np.ndarray) -> bool:
        rounded = (part - offset).astype(np.float32)
        return bool((np.abs(rounded + offset - part) > table.tolerance).any())

    is_roomy = (np.maximum(high - offset, offset - low) * 2.0**-23 < table.tolerance).all()
    needs_float64 = exact or (not is_roomy and any(map(loses, parts())))
    pos.convert(
        np.float64 if needs_float64 else np.float32, lambda part: table.scaled(part) - offset
    )
    return offset, np.maximum(high - low, 0).tolist()
