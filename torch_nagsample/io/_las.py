"""LAS and LAZ files."""

from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ._columns import Columns
from ._fields import Fields
from ._files import require

_CHUNK_BYTES = 1 << 26
_WKT_RECORD = 2112
_DEGREES_PER_SCAN_ANGLE = 0.006


def _describe(header: Any) -> dict[str, Any]:
    """What a file written from this cloud needs of the header, as plain values."""
    records = [*header.vlrs, *(header.evlrs or [])]
    return {
        "version": str(header.version),
        "point_format": header.point_format.id,
        "scales": header.scales.tolist(),
        "offsets": header.offsets.tolist(),
        "is_wkt": bool(header.global_encoding.wkt),
        "gps_time_type": int(header.global_encoding.gps_time_type),
        "unsigned_fields": {
            field.name: field.dtype.base.name
            for field in header.point_format.extra_dimensions
            if field.dtype.base.kind == "u" and field.scales is None
        },
        "crs_records": [
            [record.user_id, record.record_id, bytes(record.record_data_bytes()).hex()]
            for record in records
            if record.user_id in ("LASF_Projection", "liblas")
        ],
    }


def _check_counts(path: Path) -> None:
    """laspy loops over as many records as the header claims."""
    with path.open("rb") as file:
        start = file.read(247)
    if start[:4] != b"LASF":
        return
    claimed = int.from_bytes(start[100:104], "little")
    if start[25:26] >= b"\4":
        claimed += int.from_bytes(start[243:247], "little")
    if max(claimed * 54, int.from_bytes(start[96:100], "little")) > path.stat().st_size:
        raise ValueError("it is too short for the records that its header claims")


def read(path: Path) -> Fields:
    laspy = require("laspy", "files")
    _check_counts(path)
    with laspy.open(path) as reader:
        header = reader.header
        # In chunks, so that a header that claims a huge count cannot allocate it.
        step = max(_CHUNK_BYTES // header.point_format.size, 1)
        chunks = [chunk.array for chunk in reader.chunk_iterator(step)]
    records = np.concatenate([np.empty(0, header.point_format.dtype()), *chunks])
    if len(records) != header.point_count:
        raise ValueError(
            f"it is cut short: {len(records)} of {header.point_count} points are there"
        )
    points = laspy.ScaleAwarePointRecord(
        records, header.point_format, header.scales, header.offsets
    )

    def column(name: str) -> np.ndarray:
        return np.asarray(points[name])

    names = [name for name in header.point_format.dimension_names if name not in ("X", "Y", "Z")]
    return Fields(
        pos=np.stack([column(axis) for axis in "xyz"], axis=1),
        tolerance=np.abs(header.scales) / 4,
        columns={name: partial(column, name) for name in names},
        extras={"las_header": _describe(header)},
    )


def _fit_scale(pos: np.ndarray) -> dict[str, Any]:
    """For a cloud that no LAS file gave a scale: the finest power of ten that spans it."""
    low, high = (pos.min(0), pos.max(0)) if len(pos) else (np.zeros(3), np.zeros(3))
    offsets = np.floor(low).astype(np.float64)
    scale = 10.0 ** np.ceil(np.log10(max(float((high - offsets).max()), 1) / 2**31 * 1.001))
    return {"scales": [scale] * 3, "offsets": offsets.tolist()}


def _new_header(laspy: Any, cloud: Columns) -> Any:
    source = cloud.las_header if isinstance(cloud.las_header, dict) else _fit_scale(cloud.pos)
    version, layout = source.get("version", "1.4"), laspy.PointFormat(source.get("point_format", 6))
    lacks_colours = cloud.rgb is not None and "red" not in layout.dimension_names
    many_classes = cloud.labels is not None and layout.id < 6 and cloud.labels.max(initial=0) > 31
    if lacks_colours or many_classes:
        version, layout = "1.4", laspy.PointFormat(6 if cloud.rgb is None else 7)
    header = laspy.LasHeader(version=max(version, "1.1"), point_format=layout)
    header.scales, header.offsets = np.array(source["scales"]), np.array(source["offsets"])
    has_wkt = any(record_id == _WKT_RECORD for _, record_id, _ in source.get("crs_records", []))
    header.global_encoding.wkt = source.get("is_wkt", True) or (layout.id >= 6 and has_wkt)
    header.global_encoding.gps_time_type = laspy.header.GpsTimeType(source.get("gps_time_type", 0))
    for user_id, record_id, content in source.get("crs_records", []):
        header.vlrs.append(laspy.VLR(user_id, record_id, record_data=bytes.fromhex(content)))
    return header


def _check_fit(name: str, values: np.ndarray, field: Any) -> None:
    if field.kind.name == "FloatingPoint":
        return
    if len(
        stray := values[(values != np.rint(values)) | (values < field.min) | (values > field.max)]
    ):
        raise ValueError(
            f"{name!r} holds {stray[0]}, but the LAS field {field.name!r} takes integers from "
            f"{field.min} to {field.max}; rename it, or use PLY"
        )


def _field_type(name: str, values: np.ndarray, source: Any) -> np.dtype:
    """Reading widens unsigned fields. They go back into their own type while they fit it."""
    unsigned = source.get("unsigned_fields", {}) if isinstance(source, dict) else {}
    if name in unsigned and values.dtype.kind == "i":
        limit = np.iinfo(unsigned[name]).max
        if 0 <= values.min(initial=0) <= values.max(initial=0) <= limit:
            return np.dtype(unsigned[name])
    return values.dtype


def write(file: BinaryIO, cloud: Columns, suffix: str) -> None:
    laspy = require("laspy", "files")
    if not np.isfinite(cloud.pos).all():
        raise ValueError("pos must be finite in a LAS file")
    header = _new_header(laspy, cloud)
    layout, columns = header.point_format, dict(cloud.others)
    standard = set(layout.dimension_names)
    if "scan_angle" in standard and "scan_angle_rank" in columns:
        columns.setdefault(
            "scan_angle",
            np.rint(columns["scan_angle_rank"] / _DEGREES_PER_SCAN_ANGLE).astype(np.int16),
        )
    for name, column in columns.items():
        if name in ("X", "Y", "Z") or len(name.encode()) > 32:
            raise ValueError(
                f"{name!r} cannot name a LAS field, which has up to 32 bytes and is no axis"
            )
        if name in standard:
            _check_fit(name, column, layout.dimension_by_name(name))
    header.add_extra_dims(
        [
            laspy.ExtraBytesParams(name, _field_type(name, columns[name], cloud.las_header))
            for name in columns
            if name not in standard
        ]
    )
    if cloud.labels is not None:
        _check_fit("y", cloud.labels, layout.dimension_by_name("classification"))
        columns["classification"] = cloud.labels.astype(np.uint8)
    if cloud.rgb is not None:
        columns |= dict(zip(("red", "green", "blue"), cloud.rgb.T.astype(np.uint16) * 257))
    steps = np.rint((cloud.pos - header.offsets) / header.scales)
    if np.abs(steps).max(initial=0) >= 2**31:
        raise ValueError(
            "pos has moved beyond the scale and offsets in las_header; remove that attribute"
        )
    points = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(steps), header=header))
    for name, column in (dict(zip("XYZ", steps.T.astype(np.int32))) | columns).items():
        is_bits = name in standard and layout.dimension_by_name(name).kind.name == "BitField"
        points[name] = column.astype(np.uint8) if is_bits else column
    points.write(file, do_compress=suffix == ".laz")
