"""The records of the coordinate reference system, which LAS has as GeoTIFF keys or as WKT."""

from ..._optional import require
from ...data._crs import GEOTIFF_RECORDS, WKT_RECORD, frame_in, states_heights, wkt_of
from .records import Record, new_record, replaced

# `[user id, record id, content in hex]` of each record, as in `las_header["crs_records"]`.
Plain = list[list]


def to_plain(records: list[Record]) -> Plain:
    return [[*record.kind, record.content.hex()] for record in records if record.is_crs]


def with_crs(records: list[Record], plain: Plain) -> list[Record]:
    if to_plain(records) == plain:
        return records
    new = [new_record((user, number), bytes.fromhex(content)) for user, number, content in plain]
    return replaced(records, [record for record in records if record.is_crs], new)


def as_wkt(plain: Plain) -> Plain | None:
    """The form that point formats from 6 need, or None if the keys cannot be put in it whole."""
    others = [record for record in plain if record[1] not in GEOTIFF_RECORDS]
    if wkt_of(plain) or others == plain:
        return plain
    frame = frame_in({"crs_records": plain, "is_wkt": False})
    if frame.plane is None or (frame.heights is None and states_heights(plain)):
        return None
    crs = frame.plane
    if frame.heights is not None:
        name = f"{crs.name} + {frame.heights.name}"
        crs = require("pyproj", "files").crs.CompoundCRS(name, [crs, frame.heights])
    text = crs.to_wkt("WKT1_GDAL").encode() + b"\0"
    return [["LASF_Projection", WKT_RECORD, text.hex()], *(r for r in others if r[1] != WKT_RECORD)]
