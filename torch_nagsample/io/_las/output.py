"""Writing a header, records and points that are already encoded."""

import struct
import warnings
from collections.abc import Iterable
from typing import Any, BinaryIO

import numpy as np

from ..._optional import require
from . import compression
from .records import WAVEFORMS, Record

# Places in the header that laspy would fill with values of its own.
IDENTITY = slice(4, 94)  # Ids, the encoding, the version, who made the file and when.
RECORD_COUNT, LEGACY_COUNTS, WAVEFORM_START, EXTENDED_RECORDS = 100, 107, 227, 235
_ENCODING_AND_VERSION = slice(6, 8), slice(24, 26)


def point_layout(point_format: int, extra_bytes: int) -> Any:
    """laspy's point format, with all the extra bytes as one field."""
    laspy = require("laspy", "files")
    layout = laspy.PointFormat(point_format)
    if extra_bytes:
        layout.add_extra_dimension(laspy.ExtraBytesParams("ExtraBytes", f"{extra_bytes:d}u1"))
    return layout


def _version(wanted: str, point_format: int) -> str:
    """The LAS version to write: the source's, if it has this point format."""
    dims = require("laspy", "files").point.dims
    wanted = "1.1" if wanted == "1.0" else wanted
    is_valid = point_format in dims.VERSION_TO_POINT_FMT.get(wanted, ())
    return wanted if is_valid else dims.preferred_file_version_for_point_format(point_format)


def _new_header(described: dict[str, Any], layout: Any, records: list[Record]) -> Any:
    laspy, own = require("laspy", "files"), described.get("file", {})
    header = laspy.LasHeader(version=_version(described["version"], layout.id), point_format=layout)
    header.vlrs.clear()
    header.scales, header.offsets = np.array(described["scales"]), np.array(described["offsets"])
    header.generating_software = "torch_nagsample"
    encoding = header.global_encoding
    encoding.value = own.get("global_encoding", 0) & ~0b10001
    encoding.value |= (described["gps_time_type"] or 0) | described["is_wkt"] << 4
    header.gps_time_offset = own.get("gps_time_offset", 0)
    if str(header.version) == described["version"]:
        header.extra_header_bytes = bytes.fromhex(own.get("after_header", ""))
    before = b"".join(record.raw for record in records if not record.is_extended)
    header.extra_vlr_bytes = before + bytes.fromhex(own.get("before_points", ""))
    return header


def _warn_of_losses(header: Any, own: dict[str, Any]) -> None:
    for index in own.get("indexes", []):
        warnings.warn(f"the source's {index} index is not written; build it again", stacklevel=6)
    if header.global_encoding.waveform_data_packets_external:
        warnings.warn("the waveforms are in the source's .wdp file; copy it too", stacklevel=6)


def write_file(
    file: BinaryIO,
    described: dict[str, Any],
    layout: Any,
    records: list[Record],
    chunks: Iterable[np.ndarray],
    suffix: str,
) -> None:
    """Writes a file under the `las_header` in `described`, with `layout` and `records` in place of
    that header's own."""
    laspy, own = require("laspy", "files"), described.get("file", {})
    header, is_compressed = _new_header(described, layout, records), suffix == ".laz"
    _warn_of_losses(header, own)
    with laspy.LasWriter(file, header, is_compressed, compression.backend(), False) as writer:
        for chunk in chunks:
            if is_compressed:
                compression.check_is_lossless(chunk, layout)
            writer.write_points(laspy.PackedPointRecord(chunk.view(layout.dtype()), layout))

    extended = [record for record in records if record.is_extended]
    patches = {RECORD_COUNT: struct.pack("<I", len(records) - len(extended) + is_compressed)}
    first = file.seek(0, 2)
    for record in extended:
        if record.kind == tuple(own.get("waveforms") or WAVEFORMS):
            patches[WAVEFORM_START] = struct.pack("<Q", file.tell())
        file.write(record.raw)
    if extended and header.version.minor >= 4:
        patches[EXTENDED_RECORDS] = struct.pack("<QI", first, len(extended))
    counts = [writer.header.point_count, *writer.header.number_of_points_by_return[:5]]
    if own.get("has_legacy_counts") and layout.id < 6 and counts[0] < 2**32:
        patches[LEGACY_COUNTS] = struct.pack("<6I", *counts)
    if "identity" in own:
        encoding, version = _ENCODING_AND_VERSION
        patches[IDENTITY.start] = bytes.fromhex(own["identity"])
        patches[encoding.start] = struct.pack("<H", header.global_encoding.value)
        if (described["version"], str(header.version)) != ("1.0", "1.1"):
            patches[version.start] = bytes(header.version)
    for place, content in patches.items():
        file.seek(place)
        file.write(content)
