"""Which field of a LAS point each attribute goes into."""

import warnings
from typing import Any, BinaryIO

import numpy as np

from ..._optional import require
from .._colors import as_stored
from .._columns import Columns, bulk_of, misfits, spread
from . import crs, output
from .extra_bytes import ExtraField, describing, field_in
from .file import checksum, set_standard
from .records import RECIPE, Record, new_record

_DEGREES_PER_SCAN_ANGLE = 0.006
# The coarsest scale that is chosen for a cloud, as a part of the room that most points take.
_LEAST_DETAIL = 0.01
# The extra field that keeps an intensity with fractions, which LAS's own field cannot hold.
_EXACT_INTENSITY = "exact_intensity"
# By point format, the nearest that has colours, and the nearest that has more than 32 classes.
_WITH_COLOURS = {0: 2, 1: 3, 4: 5, 6: 7, 9: 10}
_WITH_CLASSES = {0: 6, 1: 6, 2: 7, 3: 7, 4: 9, 5: 10}
_NEW_FILE = {"version": "1.4", "point_format": 6, "is_wkt": True, "gps_time_type": 0}


def _fit_scales(low: np.ndarray, high: np.ndarray) -> dict[str, np.ndarray]:
    """For each axis, the finest power of ten that spans the cloud in 32 bits."""
    low, high = np.floor(low).astype(np.float64), high.astype(np.float64)
    offsets = np.floor((low + high) / 2)
    reach = np.maximum(np.maximum(high - offsets, offsets - low), 1)
    return {"scales": 10.0 ** np.ceil(np.log10(reach / 2**31 * 1.001)), "offsets": offsets}


def _rounding(pos: np.ndarray, scales: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """By axis, the largest part of a step that a point would move."""
    steps = (pos - offsets) / scales
    return np.abs(steps - np.rint(steps)).max(0)


def _scales(pos: np.ndarray, header: dict[str, Any]) -> dict[str, list[float]]:
    """The scales and offsets to write: the source's, but finer if the cloud was scaled down."""
    # By axis, as NumPy is slow over rows of three.
    low, high = np.array([(a.min(), a.max()) for a in pos.T]).T if len(pos) else np.zeros((2, 3))
    grid, extent = _fit_scales(low, high), high - low
    if "scales" in header:
        scales, offsets = np.array(header["scales"]), np.array(header["offsets"])
        with np.errstate(all="ignore"):
            shrinking = np.array(header.get("extent", extent)) / extent
        has_shrunk = (shrinking > 2) & (extent > 0)
        if has_shrunk.any():
            # A crop was not scaled: its points are within a quarter of a step of the source's grid.
            has_shrunk &= (_rounding(pos, scales, offsets) > 0.26) | (extent < np.abs(scales))
        finer = np.abs(scales) / 10.0 ** np.ceil(np.log10(np.where(has_shrunk, shrinking, 1)))
        grid["scales"] = np.where(has_shrunk, np.maximum(finer, grid["scales"]), scales)
        grid["offsets"] = np.where(has_shrunk, grid["offsets"], offsets)
    elif len(pos):
        spread, scale = bulk_of(pos)[1], grid["scales"].max()
        is_coarse = 0 < spread * _LEAST_DETAIL < scale and extent.max() > 1000 * spread
        if is_coarse and (_rounding(pos, **grid) * grid["scales"]).max() > spread * _LEAST_DETAIL:
            raise ValueError(
                f"most points lie within {spread:.3g}, but a few are {extent.max():.3g} away, so "
                f"LAS would round them all to a scale of {scale:g}; remove those few"
            )
    return {key: values.tolist() for key, values in grid.items()}


def _described(cloud: Columns, classes: np.ndarray | None) -> dict[str, Any]:
    """The cloud's `las_header`, in a point format that holds it."""
    described: dict[str, Any] = _NEW_FILE | {"crs_records": []} | cloud.las_header
    described |= _scales(cloud.pos, cloud.las_header)
    point_format = described["point_format"]
    if cloud.rgb is not None:
        point_format = _WITH_COLOURS.get(point_format, point_format)
    if point_format < 6 and classes is not None and classes.max(initial=0) > 31:
        point_format = _WITH_CLASSES[point_format]
        if (converted := crs.as_wkt(described["crs_records"])) is None:
            warnings.warn(
                f"classes above 31 need point format {point_format}, whose CRS must be WKT, but "
                "EPSG codes do not define this one; readers may ignore its GeoTIFF keys",
                stacklevel=5,
            )
        else:
            described |= {"crs_records": converted, "is_wkt": True}
    return described | {"point_format": point_format}


def _stated_void(cloud: Columns, key: str) -> list[float] | None:
    row = cloud.las_header.get("no_data", {}).get(key) if key in cloud.no_data else None
    return row and [np.nan if number is None else number for number in row]


def _encoded(
    field: ExtraField, values: np.ndarray, is_void: np.ndarray | None
) -> np.ndarray | None:
    """Encodes values for an extra field, or gives None if they do not fit. The void rows get the
    field's own no-data value, or stay NaN."""
    if is_void is None or field.no_data is None:
        return field.encode(values)
    if (valid := field.encode(values[~is_void])) is None:
        return None
    stored = np.empty(values.shape, valid.dtype)
    stored[~is_void], stored[is_void] = valid, field.stored_no_data
    if stored.dtype.kind == "f":
        np.copyto(stored, values, "unsafe", where=values != values)
    return stored


def _described_extras(cloud: Columns, arrays: dict[str, Any]) -> list[tuple[ExtraField, Any]]:
    """The source's extra fields that are still there. Takes their attributes out of `arrays`."""
    extras, taken = [], set()
    for note in cloud.las_header.get("extra_fields", []):
        field = ExtraField(bytes.fromhex(note["descriptor"]), note["is_described"])
        is_label = note["key"] == "y" or note["name"] == cloud.label_field
        key = "" if is_label and "" in arrays else note["key"]
        whole = cloud.rgb if key == "rgb" else arrays.get(key)
        shape = field.dtype.shape if note["column"] is None else (3,)
        if whole is None or whole.shape[1:] != shape:
            continue
        values = whole if note["column"] is None else whole[:, note["column"]]
        if checksum(whole) != note["checksum"]:
            field = field.without_bounds()
        is_void = cloud.no_data.get(key or "y")
        stored = _encoded(field, values, is_void)
        if stored is None:
            dtype = (
                np.dtype((values.dtype, values.shape[1:])) if field.dtype.shape else values.dtype
            )
            void = _stated_void(cloud, key or "y")
            field, stored = ExtraField.new(field.name, dtype, field.description, void), values
        extras.append((field, stored))
        taken.add(key)
    for key in taken:
        arrays.pop(key, None)
    return extras


def _as_intensity(key: str, values: np.ndarray) -> np.ndarray:
    is_rough = values.dtype.kind == "f" and (values != np.rint(values)).any()
    if not (is_rough and 0 <= values.min() <= values.max() <= 65535):
        return values
    scale = 65535 if values.max() <= 1 else 1
    how = "scaled from 1 to 65535" if scale > 1 else "rounded"
    warnings.warn(
        f"{key!r} is {how}, as a LAS intensity is an integer; the field {_EXACT_INTENSITY!r} has "
        "its own values",
        stacklevel=6,
    )
    return np.rint(values * scale)


def _standard_fields(layout: Any, fields: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Takes LAS's standard fields out of `fields`, also under other programs' spellings, such as
    ReturnNumber or Return_number."""
    names = list(layout.standard_dimension_names)[3:]
    by_letters = {name.replace("_", ""): name for name in names}
    standard = {}
    for key in sorted(fields, key=lambda key: key not in names):
        name = by_letters.get(key.lower().replace("_", "").replace(" ", ""))
        if name is None or name in standard or key.endswith("_"):
            continue
        values = _as_intensity(key, fields[key]) if name == "intensity" else fields[key]
        field = layout.dimension_by_name(name)
        bits = field.num_bits if field.kind.name == "BitField" else None
        if key == name or not len(misfits(values, field.dtype or np.dtype("u1"), bits)):
            standard[name], given = values, fields.pop(key)
            if given is not values:
                if _EXACT_INTENSITY in fields:
                    raise ValueError(f"{key!r} needs the field {_EXACT_INTENSITY!r}; rename that")
                fields[_EXACT_INTENSITY] = given
        else:
            warnings.warn(f"{key!r} does not fit LAS's {name}, and is an extra field", stacklevel=5)
    if "scan_angle" in names and "scan_angle_rank" in fields:
        steps = np.rint(fields["scan_angle_rank"] / _DEGREES_PER_SCAN_ANGLE)
        standard.setdefault("scan_angle", steps)
    return standard


def _field_type(name: str, values: np.ndarray, unsigned: dict[str, str]) -> np.dtype:
    """Reading widens unsigned fields. They go back into their own type while they fit it."""
    is_widened = name in unsigned and values.dtype.kind == "i"
    fits = is_widened and not len(misfits(values, np.dtype(unsigned[name])))
    return np.dtype(unsigned[name]) if fits else values.dtype


def _steps(pos: np.ndarray, described: dict[str, Any]) -> np.ndarray:
    steps = np.rint((pos - np.array(described["offsets"])) / np.array(described["scales"]))
    if not -(2**31) <= steps.min(initial=0) <= steps.max(initial=0) < 2**31:
        raise ValueError(
            "pos has moved beyond the scale and offsets in las_header; remove that attribute"
        )
    return steps


def write(file: BinaryIO, cloud: Columns, suffix: str, recipe: str | None) -> None:
    if not np.isfinite(cloud.pos).all():
        raise ValueError("pos must be finite in a LAS file")
    # The labels go by the empty name until they have a field.
    arrays = cloud.arrays | ({} if cloud.labels is None else {"": cloud.labels})
    extras = _described_extras(cloud, arrays)
    labels, fields = arrays.pop("", None), spread(arrays)
    label_field = cloud.label_field or "classification"
    if labels is not None:
        if label_field.lower() in map(str.lower, fields):
            raise ValueError(f"y and {label_field!r} would both be read back as y; rename one")
        fields[label_field] = labels
    described = _described(cloud, fields.get("classification"))
    layout = require("laspy", "files").PointFormat(described["point_format"])
    keys = {name: "y" if labels is not None and name == label_field else name for name in fields}
    # LAS's own fields have no no-data value but 0.
    for name, key in keys.items():
        if key in cloud.no_data and name in layout.standard_dimension_names:
            fields[name] = np.where(cloud.no_data[key], 0, fields[name])
    standard = _standard_fields(layout, fields)
    if cloud.rgb is not None:
        stored = as_stored(cloud.rgb, cloud.raw_rgb, described.get("color_bits", 16))
        standard |= dict(zip(("red", "green", "blue"), stored.T))
    # LAS counts returns from 1.
    returns = standard.setdefault("return_number", np.ones(len(cloud.pos), np.uint8))
    standard.setdefault("number_of_returns", returns)
    for name, values in fields.items():
        dtype = _field_type(name, values, described.get("unsigned_fields", {}))
        extras.append(
            (ExtraField.new(name, dtype, no_data=_stated_void(cloud, keys.get(name, name))), values)
        )

    place = layout.size
    layout = output.point_layout(layout.id, sum(field.dtype.itemsize for field, _ in extras))
    points = np.zeros(len(cloud.pos), layout.dtype())
    field_in(points, 0, np.dtype("3<i4"))[:] = _steps(cloud.pos, described)
    for name, values in standard.items():
        set_standard(points, layout, keys.get(name, name), name, values)
    for field, values in extras:
        field_in(points, place, field.dtype)[:] = values
        place += field.dtype.itemsize
    records = [Record.from_plain(own) for own in described.get("file", {}).get("records", [])]
    records = describing(crs.with_crs(records, described["crs_records"]), [f for f, _ in extras])
    records += [new_record(RECIPE, recipe.encode())] if recipe else []
    output.write_file(file, described, layout, records, [points], suffix)
