"""A LAS or LAZ file to read, or to copy with one field changed."""

import copy
import io
import itertools
import warnings
import zlib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ..._optional import require
from ...data._survey import HEADER
from .._columns import check_fit
from .._table import NewValues, Origins, Table
from . import compression, crs, output
from .extra_bytes import ExtraField, describing, extra_fields, field_in
from .records import HEAD_BYTES, INDEXES, LASZIP, RECIPE, Record, split_records

_COPY_STEP = 500_000
_POINTS_START = 96


def checksum(values: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)


def set_standard(records: np.ndarray, layout: Any, key: str, name: str, values: Any) -> None:
    field = layout.dimension_by_name(name)
    is_bits = field.kind.name == "BitField"
    dtype = np.dtype(np.uint8) if is_bits else field.dtype
    check_fit(key, values, name, dtype, field.num_bits if is_bits else None)
    require("laspy", "files").PackedPointRecord(records, layout)[name] = values.astype(dtype)


def _number(content: bytes, place: int) -> int:
    return int.from_bytes(content[place : place + 4], "little")


class File(Table):
    def __init__(self, path: Path) -> None:
        self.path, self._size = path, path.stat().st_size
        with path.open("rb") as file:
            records = self._read_header(file)
            header, layout = self._header, self._header.point_format
            self.count, self.dtype = header.point_count, layout.dtype()
            self.tolerance = np.abs(header.scales) / 4
            end = self._size
            if extended := self._read_extended_records(file):
                end, records = min(extended), records + list(extended.values())
            self._laszip = next((r.content for r in records if r.kind == LASZIP), None)
            self._check_points(file, end)
        self._indexes = sorted({INDEXES[r.user_id] for r in records if r.is_index})
        self.records = [r for r in records if r.kind != LASZIP and not r.is_index]
        self._standard = list(layout.standard_dimension_names)[3:]
        self._extras: dict[str, tuple[ExtraField, int]] = {}
        place = layout.num_standard_bytes
        for field in extra_fields(records, layout.num_extra_bytes):
            name = field.name
            while not name or name in self._standard or name in self._extras:
                name += "_"
            self._extras[name], place = (field, place), place + field.dtype.itemsize
        self.names = [*self._standard, *self._extras]

    def _warn(self, fault: str) -> None:
        warnings.warn(f"{self.path}: {fault}", stacklevel=6)

    def _read_header(self, file: BinaryIO) -> list[Record]:
        """Reads the header and the records after it. laspy is shown no records, as it would take
        the extra fields from the first alone."""
        self._start = start = file.read(output.WAVEFORM_START)
        claimed = _number(start, output.RECORD_COUNT)
        length = max(_number(start, _POINTS_START), len(start))
        if start[:4] == b"LASF" and max(claimed * HEAD_BYTES[False], length) > self._size:
            raise ValueError("it is too short for the records that its header claims")
        hidden = bytearray(start + file.read(min(length, self._size) - len(start)))
        hidden[output.RECORD_COUNT : output.RECORD_COUNT + 4] = bytes(4)
        self._header = header = require("laspy", "files").LasHeader.read_from(io.BytesIO(hidden))
        if header.version.minor >= 4 and len(hidden) < 375:
            raise ValueError(f"its header is too short for LAS {header.version}")
        if not (np.isfinite([header.scales, header.offsets]).all() and header.scales.all()):
            raise ValueError(f"its scales are {header.scales} and its offsets {header.offsets}")
        header.point_count = header.point_count or _number(start, output.LEGACY_COUNTS)
        records = split_records(header.extra_vlr_bytes, claimed, False)
        if len(records) < claimed:
            self._warn(f"only {len(records)} of its {claimed} records are there")
        self._padding = header.extra_vlr_bytes[sum(len(record.raw) for record in records) :]
        return records

    def _extended_start(self) -> int:
        """Where the extended records begin. LAS 1.3 has one at most, which holds the waveforms."""
        header = self._header
        has_list = header.version.minor >= 4 and header.number_of_evlrs
        return header.start_of_first_evlr if has_list else self._waveform_start()

    def _waveform_start(self) -> int:
        """Where the waveforms begin. LAS 1.4 needs no flag to say that they are inside the file."""
        header, encoding = self._header, self._header.global_encoding
        is_inside = encoding.waveform_data_packets_internal or (
            header.version.minor >= 4
            and header.point_format.has_waveform_packet
            and not encoding.waveform_data_packets_external
        )
        return header.start_of_waveform_data_packet_record if is_inside else 0

    def _records_from(self, file: BinaryIO, start: int, count: int) -> dict[int, Record]:
        """Extended records, by their places in the file."""
        header = self._header
        points = 0 if header.are_points_compressed else self.count * self.dtype.itemsize
        if not (count and header.offset_to_point_data + points <= start < self._size):
            return {}
        file.seek(start)
        records = split_records(file.read(), count, True)
        return dict(
            zip(itertools.accumulate((len(r.raw) for r in records), initial=start), records)
        )

    def _read_extended_records(self, file: BinaryIO) -> dict[int, Record]:
        start, waveforms = self._extended_start(), self._waveform_start()
        claimed = self._header.number_of_evlrs or int(start > 0)
        if claimed * HEAD_BYTES[True] > self._size:
            raise ValueError("it is too short for the extended records that its header claims")
        records = self._records_from(file, start, claimed)
        if len(records) < claimed:
            self._warn(f"only {len(records)} of its {claimed} extended records are there")
        # The header's pointer counts, whatever the record is called and whether it is listed.
        if waveforms not in records:
            records |= self._records_from(file, waveforms, 1)
        self._waveforms = list(records[waveforms].kind) if waveforms in records else None
        return records

    def _check_points(self, file: BinaryIO, end: int) -> None:
        if self._header.are_points_compressed:
            if self._laszip is None:
                raise ValueError("it is compressed, but lacks the record that says how")
            has_points = self.count or end - self._header.offset_to_point_data > 64
            self.can_seek = has_points and compression.check(file, self._header, self._laszip, end)
            return
        there = (end - self._header.offset_to_point_data) // self.dtype.itemsize
        if there < self.count:
            raise ValueError(f"it is cut short: {there} of {self.count} points are there")
        if there and not self.count:
            raise ValueError(f"its header counts no points, but it has room for {there}")
        if there > self.count:
            self._warn(f"its header counts {self.count} points, but it has room for {there}")

    def chunks(
        self,
        step: int,
        names: Collection[str] | None = None,
        start: int = 0,
        stop: int | None = None,
    ) -> Iterator[np.ndarray]:
        header, stop = self._header, self.count if stop is None else stop
        counts = [min(step, stop - first) for first in range(start, stop, step)]
        with self.path.open("rb") as file:
            if not header.are_points_compressed:
                file.seek(header.offset_to_point_data + start * self.dtype.itemsize)
                yield from (np.fromfile(file, self.dtype, count) for count in counts)
            elif counts:
                file.seek(header.offset_to_point_data)
                header.vlrs[:] = [require("laspy", "files").vlrs.known.LasZipVlr(self._laszip)]
                layers = compression.selection(names, self._standard)
                reader = compression.backend(self.can_seek).create_reader(file, header, layers)
                if start:
                    reader.seek(start)
                yield from (np.frombuffer(reader.read_n_points(n), self.dtype) for n in counts)

    def stored_positions(self, records: np.ndarray) -> np.ndarray:
        return field_in(records, 0, np.dtype("3<i4"))

    def scaled(self, stored: np.ndarray) -> np.ndarray:
        pos = np.empty(stored.shape)
        # By axis, as NumPy is slow over rows of three.
        for axis, (scale, offset) in enumerate(zip(self._header.scales, self._header.offsets)):
            pos[:, axis] = stored[:, axis] * scale + offset
        return pos

    def column(self, records: np.ndarray, name: str) -> np.ndarray:
        if name in self._extras:
            field, place = self._extras[name]
            return field.decode(field_in(records, place, field.dtype))
        points = require("laspy", "files").PackedPointRecord(records, self._header.point_format)
        return np.asarray(points[name])

    def no_data_value(self, name: str) -> np.ndarray | None:
        return self._extras[name][0].no_data if name in self._extras else None

    def describe(
        self, origins: Origins, arrays: Mapping[str, np.ndarray], color_bits: int
    ) -> dict[str, Any]:
        header, fields, no_data = self._header, [], {}
        for name, (field, _) in self._extras.items():
            if name not in origins:
                continue
            key, column = origins[name]
            fields.append(
                {
                    "name": name,
                    "key": key,
                    "column": column,
                    "descriptor": field.descriptor.hex(),
                    "is_described": field.is_described,
                    "checksum": checksum(arrays[key]),
                }
            )
            if field.no_data is not None and column is None:
                no_data[key] = [None if x != x else x for x in field.no_data.tolist()]
        own = {
            "identity": self._start[output.IDENTITY].hex(),
            "global_encoding": header.global_encoding.value,
            "gps_time_offset": header.gps_time_offset,
            "has_legacy_counts": _number(self._start, output.LEGACY_COUNTS) > 0,
            "after_header": header.extra_header_bytes.hex(),
            "before_points": self._padding.hex(),
            "records": [record.to_plain() for record in self.records if record.kind != RECIPE],
            "indexes": self._indexes,
            "waveforms": self._waveforms,
        }
        described = {
            "version": str(header.version),
            "point_format": header.point_format.id,
            "scales": header.scales.tolist(),
            "offsets": header.offsets.tolist(),
            "is_wkt": bool(header.global_encoding.wkt),
            "gps_time_type": int(header.global_encoding.gps_time_type),
            "gps_time_offset": header.gps_time_offset,
            "unsigned_fields": {
                name: stored.dtype.name
                for name in self._extras
                if (stored := self.column(np.empty(0, self.dtype), name)).dtype.kind == "u"
            },
            "crs_records": crs.to_plain(self.records),
            "color_bits": color_bits,
            "extra_fields": fields,
            "no_data": no_data,
            "file": own,
        }
        return {HEADER: described}

    def decoder(self) -> Table:
        twin = copy.copy(self)
        twin.records = [record for record in self.records if record.is_crs]
        return twin

    def copy_with_field(self, file: BinaryIO, suffix: str, name: str, new: NewValues) -> None:
        extras, layout = dict(self._extras), self._header.point_format
        values, is_set = new.values, new.is_set
        if name in extras:
            extras[name] = extras[name][0].without_bounds(), extras[name][1]
        elif name not in self.names:
            no_data = None if is_set is None else values[~is_set][:1].tolist() or None
            extras[name] = ExtraField.new(name, values.dtype, no_data=no_data), layout.size
            layout = output.point_layout(layout.id, layout.num_extra_bytes + values.itemsize)

        def changed(records: np.ndarray, first: int) -> np.ndarray:
            rows, out = slice(first, first + len(records)), np.zeros(len(records), layout.dtype())
            whole = np.dtype(f"V{records.itemsize}")
            field_in(out, 0, whole)[:] = records.view(whole)
            chosen = new.chosen(rows, self.column(records, name)) if name in self.names else ...
            part, own = out[chosen], values[rows][chosen]
            if name in extras:
                field, place = extras[name]
                field_in(part, place, field.dtype)[:] = _exactly(field, own)
            else:
                set_standard(part, layout, "labels", name, own)
            out[chosen] = part
            return out

        chunks = map(changed, self.chunks(_COPY_STEP), itertools.count(0, _COPY_STEP))
        records = [record for record in self.records if record.kind != RECIPE]
        if name in extras:
            records = describing(records, [field for field, _ in extras.values()])
        output.write_file(file, self.header(), layout, records, chunks, suffix)


def recipe(path: Path) -> str | None:
    return next((r.content.decode() for r in File(path).records if r.kind == RECIPE), None)


def _exactly(field: ExtraField, labels: np.ndarray) -> np.ndarray:
    """Encodes labels for an extra field. Only floats may be rounded to its scale."""
    if field.dtype.shape:
        raise ValueError(f"the field {field.name!r} has several numbers for each point")
    stored = field.encode(labels)
    if stored is None or not (
        labels.dtype.kind == "f" or np.allclose(field.decode(stored), labels)
    ):
        check_fit("labels", labels, field.name, field.dtype)
        raise ValueError(f"the labels do not fit the scale of the field {field.name!r}")
    return stored
