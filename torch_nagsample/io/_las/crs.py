"""The coordinate reference system, which LAS has as GeoTIFF keys or as WKT."""

from contextlib import suppress
from typing import Any

from .._files import require
from .records import Record, new_record, replaced

_WKT, _GEOTIFF = 2112, (34735, 34736, 34737)
# GeoTIFF's keys. A value beyond the EPSG codes means that further keys define it.
_MODEL, _GEOGRAPHIC, _PROJECTED, _UNIT, _VERTICAL, _VERTICAL_UNIT = (
    1024, 2048, 3072, 3076, 4096, 4099,
)  # fmt: skip
_EPSG_CODES = range(1024, 32767)

# `[user id, record id, content in hex]` of each record, as in `las_header["crs_records"]`.
Plain = list[list]


def to_plain(records: list[Record]) -> Plain:
    return [[*record.kind, record.content.hex()] for record in records if record.is_crs]


def with_crs(records: list[Record], plain: Plain) -> list[Record]:
    if to_plain(records) == plain:
        return records
    new = [new_record((user, number), bytes.fromhex(content)) for user, number, content in plain]
    return replaced(records, [record for record in records if record.is_crs], new)


def _content(plain: Plain, number: int) -> bytes:
    found = (content for *kind, content in plain if kind == ["LASF_Projection", number])
    return bytes.fromhex(next(found, ""))


def _wkt(plain: Plain) -> str:
    return _content(plain, _WKT).rstrip(b"\0").decode(errors="replace")


def _from_keys(plain: Plain, needs_heights: bool) -> Any:
    """None unless EPSG codes say it. laspy would take a custom projection for its datum."""
    if len(content := _content(plain, _GEOTIFF[0])) < 8:
        return None
    pyproj = require("pyproj", "files")
    directory = require("laspy", "files").vlrs.known.GeoKeyDirectoryVlr()
    directory.parse_record_data(content)
    keys = {key.id: key.value_offset for key in directory.geo_keys if not key.tiff_tag_location}
    is_projected = _PROJECTED in keys or keys.get(_MODEL) == 1

    def part(key: int, unit: int | None) -> Any:
        with suppress(pyproj.exceptions.CRSError):
            crs = pyproj.CRS.from_epsg(keys[key]) if keys.get(key) in _EPSG_CODES else None
            if crs and (unit not in keys or str(keys[unit]) == crs.axis_info[0].unit_code):
                return crs
        return None

    plane = part(_PROJECTED, _UNIT) if is_projected else part(_GEOGRAPHIC, None)
    if plane is None or not keys.get(_VERTICAL):
        return plane
    # GeoTIFF 1.0 has codes of its own for heights, which EPSG gives to other things.
    if (heights := part(_VERTICAL, _VERTICAL_UNIT)) is None or not heights.is_vertical:
        return None if needs_heights else plane
    return pyproj.crs.CompoundCRS(f"{plane.name} + {heights.name}", [plane, heights])


def parsed(plain: Plain, is_wkt: bool, needs_heights: bool = False) -> Any:
    """A `pyproj.CRS`, or None where there is none or it is not understood."""
    pyproj, wkt = require("pyproj", "files"), _wkt(plain)
    try:
        by_keys = None if wkt and is_wkt else _from_keys(plain, needs_heights)
        return pyproj.CRS.from_wkt(wkt) if by_keys is None and wkt else by_keys
    except pyproj.exceptions.CRSError:
        return None


def unbound(crs: Any) -> Any:
    """Without the shift to WGS 84 that some writers add."""
    return crs.source_crs if crs.is_bound else crs


def share_a_plane(first: Any, second: Any) -> bool:
    first, second = (unbound(unbound(crs).to_2d()) for crs in (first, second))
    return first.equals(second, ignore_axis_order=True)


def as_wkt(plain: Plain) -> Plain | None:
    """The form that point formats from 6 need, or None if the keys cannot be put in it."""
    others = [record for record in plain if record[1] not in _GEOTIFF]
    if _wkt(plain) or others == plain:
        return plain
    if (crs := parsed(plain, False, needs_heights=True)) is None:
        return None
    text = crs.to_wkt("WKT1_GDAL").encode() + b"\0"
    return [["LASF_Projection", _WKT, text.hex()], *(r for r in others if r[1] != _WKT)]
