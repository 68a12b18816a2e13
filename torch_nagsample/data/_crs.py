"""What a LAS file's coordinates mean. It states that in GeoTIFF keys, in WKT, or in both."""

import functools
import math
import re
import struct
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._optional import require

WKT_RECORD, GEOTIFF_RECORDS = 2112, (34735, 34736, 34737)
# GeoTIFF's keys. A value beyond the EPSG codes means that further keys define it.
_MODEL, _GEOGRAPHIC, _PROJECTED, _UNIT, _UNIT_SIZE = 1024, 2048, 3072, 3076, 3077
_VERTICAL, _VERTICAL_DATUM, _VERTICAL_UNIT = 4096, 4098, 4099
_GEOGRAPHIC_MODEL, _GEOCENTRIC_MODEL = 2, 3
_EPSG_CODES = range(1024, 32767)
_ELLIPSOID, _ELLIPSOID_CODES = "the ellipsoid", range(5001, 5034)


class Unit(NamedTuple):
    name: str
    metres: float | None  # None for an angle.

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False)
class Frame:
    """What a file's coordinates mean. A part is None if it is not stated or not understood."""

    is_stated: bool = False
    plane: Any = None  # The `pyproj.CRS` of x and y.
    heights: Any = None  # The `pyproj.CRS` of z.
    unit: Unit | None = None
    height_unit: Unit | None = None
    datum: str | None = None  # The name of the vertical datum.
    # Why x, y and z cannot be taken for east, north and up in metres.
    obstacle: str | None = None

    @property
    def metres(self) -> list[float]:
        """How many metres a unit is on each axis. Heights have the unit of x and y by default."""
        across = (self.unit and self.unit.metres) or 1.0
        return [across, across, (self.height_unit and self.height_unit.metres) or across]


def _pyproj() -> Any:
    return require("pyproj", "files")


def record_content(records: Any, number: int) -> bytes:
    """The bytes of the CRS record with this id. `records` are `[user id, record id, content in
    hex]`, as in `las_header["crs_records"]`."""
    found = (content for *kind, content in records if kind == ["LASF_Projection", number])
    return bytes.fromhex(next(found, ""))


def wkt_of(records: Any) -> str:
    return record_content(records, WKT_RECORD).partition(b"\0")[0].decode(errors="replace")


def geotiff_keys(records: Any) -> dict[int, float]:
    directory, doubles = (record_content(records, number) for number in GEOTIFF_RECORDS[:2])
    entries = struct.iter_unpack("<4H", directory[8 : len(directory) // 8 * 8])
    keys = {}
    for key, location, _, value in entries:
        if location == 0:
            keys[key] = value
        elif location == GEOTIFF_RECORDS[1] and 8 * value + 8 <= len(doubles):
            keys[key] = struct.unpack_from("<d", doubles, 8 * value)[0]
    return keys


def states_heights(records: Any) -> bool:
    return any(map(geotiff_keys(records).get, (_VERTICAL, _VERTICAL_DATUM, _VERTICAL_UNIT)))


def _unbound(crs: Any) -> Any:
    """The CRS without the shift to WGS 84 that some writers add."""
    return crs.source_crs if crs.is_bound else crs


def _unit_of(crs: Any, axis: int = 0) -> Unit:
    info = crs.axis_info[axis]
    is_angle = crs.is_geographic and axis < 2
    return Unit(info.unit_name, None if is_angle else info.unit_conversion_factor)


def _by_code(kind: Any, code: float | None) -> Any:
    with suppress(_pyproj().exceptions.CRSError):
        return kind.from_epsg(int(code)) if code and code in _EPSG_CODES else None
    return None


def _unit_by_code(code: float | None) -> Unit | None:
    units = _pyproj().database.get_units_map("EPSG", "linear").values() if code else []
    return next((Unit(u.name, u.conv_factor) for u in units if u.code == str(code)), None)


def _datum_name(datum: Any) -> str | None:
    """EPSG's name for a datum, as each writer has its own."""
    listed = _by_code(_pyproj().crs.Datum, datum.to_json_dict().get("id", {}).get("code"))
    name = (listed or datum).name.replace("_", " ")
    return None if re.search("unknown|unspecified|unnamed", name, re.IGNORECASE) else name


def same_length(first: float | None, second: float | None) -> bool:
    """Whether two units are one. WKT rounds the US survey foot, which differs from the
    international foot by 2 in a million."""
    return first == second or bool(first and second and math.isclose(first, second, rel_tol=3e-7))


def _in_unit(crs: Any, unit: Unit) -> Any:
    """The same projection, which EPSG has no code for in this unit."""
    described = crs.to_2d().to_json_dict()
    described.pop("id", None)
    described["name"] += f" ({unit.name})"
    for axis in described["coordinate_system"]["axis"]:
        axis["unit"] = {"type": "LinearUnit", "name": unit.name, "conversion_factor": unit.metres}
    return _pyproj().CRS.from_json_dict(described)


def _plane_by_keys(keys: Mapping[int, float]) -> dict[str, Any]:
    """The horizontal CRS from GeoTIFF keys. laspy would take a custom projection for its datum."""
    if keys.get(_MODEL) == _GEOCENTRIC_MODEL:
        return {"obstacle": "are geocentric"}
    is_projected = keys.get(_PROJECTED) or keys.get(_MODEL) == 1
    if not is_projected and (keys.get(_MODEL) == _GEOGRAPHIC_MODEL or _GEOGRAPHIC in keys):
        return {
            "plane": _by_code(_pyproj().CRS, keys.get(_GEOGRAPHIC)),
            "unit": Unit("degree", None),
        }
    plane, unit = _by_code(_pyproj().CRS, keys.get(_PROJECTED)), _unit_by_code(keys.get(_UNIT))
    if unit is None and keys.get(_UNIT_SIZE, 0) > 0:
        unit = Unit(f"{keys[_UNIT_SIZE]:g} metres", keys[_UNIT_SIZE])
    if plane is None or not plane.is_projected:
        return {"unit": unit}
    if unit and not same_length(unit.metres, _unit_of(plane).metres):
        plane = _in_unit(plane, unit)
    return _parts_of(plane)


def _heights_by_keys(keys: Mapping[int, float]) -> dict[str, Any]:
    pyproj, code = _pyproj(), keys.get(_VERTICAL)
    listed, unit = _by_code(pyproj.CRS, code), _unit_by_code(keys.get(_VERTICAL_UNIT))
    if code in _ELLIPSOID_CODES or (
        listed is not None and len(listed.axis_info) == 3 and not listed.is_vertical
    ):
        return {"height_unit": unit, "datum": _ELLIPSOID}
    if listed is not None and listed.is_vertical:
        if unit is None or same_length(unit.metres, _unit_of(listed).metres):
            return _parts_of(listed)
        datum = listed.datum
    else:
        # GeoTIFF 1.0 names heights by the code of their datum.
        datum = _by_code(pyproj.crs.Datum, keys.get(_VERTICAL_DATUM) or code)
    name = _datum_name(datum) if datum is not None and "Vertical" in datum.type_name else None
    found: dict[str, Any] = {"height_unit": unit, "datum": name}
    if unit and (name or not code):
        found["heights"] = pyproj.CRS(
            f'VERT_CS["{name or "unknown"} ({unit.name})",VERT_DATUM["{name or "unknown"}",2005],'
            f'UNIT["{unit.name}",{unit.metres!r}],AXIS["Up",UP]]'
        )
    return found


def _parts_of(crs: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for part in map(_unbound, _unbound(crs).sub_crs_list or [crs]):
        if part.is_vertical:
            found |= {"heights": part, "height_unit": _unit_of(part)}
            found["datum"] = part.datum and _datum_name(part.datum)
        elif part.is_geocentric:
            found |= {"plane": part, "unit": _unit_of(part), "obstacle": "are geocentric"}
        else:
            found |= {"plane": part.to_2d(), "unit": _unit_of(part)}
            if len(part.axis_info) == 3:
                found |= {"height_unit": _unit_of(part, 2), "datum": _ELLIPSOID}
    return found


@functools.lru_cache(256)
def _frame(records: tuple[tuple, ...], prefers_wkt: bool) -> Frame:
    pyproj, wkt, keys = _pyproj(), wkt_of(records), geotiff_keys(records)
    by_wkt: dict[str, Any] = {}
    # PROJ passes over heights that a writer has put inside the projection, or straight after it.
    heights = re.search(r"VERT_?CS\[.*", wkt, re.DOTALL)
    for text in filter(None, [heights and heights[0], wkt]):
        with suppress(pyproj.exceptions.CRSError):
            by_wkt |= _parts_of(pyproj.CRS.from_wkt(text))
    by_keys = _heights_by_keys(keys) | _plane_by_keys(keys)
    # The header says which of the two counts. The other fills its gaps.
    sources = (by_keys, by_wkt) if prefers_wkt else (by_wkt, by_keys)
    found = {name: part for parts in sources for name, part in parts.items() if part is not None}
    text = wkt + record_content(records, GEOTIFF_RECORDS[2]).decode(errors="replace")
    if "unit" in found and found["unit"].metres is None:
        found["obstacle"] = "are in degrees"
    elif "unit" not in found and re.search("f(oo|ee)t|ftus", text, re.IGNORECASE):
        found["obstacle"] = "may be in feet, but their CRS is not understood"
    return Frame(True, **found)


def frame_in(header: Mapping[str, Any]) -> Frame:
    """The frame that a `las_header` states. Equal records give the same object."""
    records = header.get("crs_records")
    return _frame(tuple(map(tuple, records)), header["is_wkt"]) if records else Frame()


def _stated_code(crs: Any) -> int | None:
    stated = crs.to_json_dict().get("id", {})
    return stated.get("code") if stated.get("authority") == "EPSG" else None


def _is_same_plane(first: Any, second: Any) -> bool:
    """Compares CRSs without their order of axes, since x is always east in LAS."""
    if first.equals(second, ignore_axis_order=True):
        return True
    if not same_length(_unit_of(first).metres, _unit_of(second).metres):
        return False
    if _stated_code(first) and _stated_code(first) == _stated_code(second):
        return True
    pyproj = _pyproj()
    with suppress(pyproj.exceptions.CRSError):
        # This dialect has no axes, and one name for each datum.
        first, second = (pyproj.CRS(crs.to_wkt("WKT1_ESRI")) for crs in (first, second))
    return first.equals(second, ignore_axis_order=True)


@functools.lru_cache(1024)
def share_a_plane(first: Frame, second: Frame) -> bool | None:
    """Whether two frames have one horizontal CRS, or None if that cannot be told."""
    if first is second:
        return True
    if first.plane is not None and second.plane is not None:
        return _is_same_plane(first.plane, second.plane)
    if first.unit and second.unit and not same_length(first.unit.metres, second.unit.metres):
        return False
    return None


def name_of(frame: Frame) -> str:
    """A frame's name for people, such as "EPSG:2154 (RGF93 v1 / Lambert-93)"."""
    if frame.plane is None:
        return "stated, but by no known EPSG code or WKT" if frame.is_stated else "none"
    parts = [part for part in (frame.plane, frame.heights) if part is not None]
    codes = [_epsg_code(part) for part in parts]
    code = "EPSG:" + "+".join(str(code) for code in codes if code) if codes[0] else "no EPSG code"
    return f"{code} ({' + '.join(part.name for part in parts)})"


def _epsg_code(crs: Any) -> int | None:
    if code := _stated_code(crs) or crs.to_epsg():
        return code
    alike = (int(match.code) for match in crs.list_authority("EPSG", 25))
    return next((c for c in alike if _is_same_plane(crs, _pyproj().CRS.from_epsg(c))), None)
