"""Bringing the clouds of several files to one meaning, before they meet in a batch or a tile."""

import copy
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from .._selection._index import holds_integers
from ._attributes import AnyStore
from ._crs import Frame, frame_in, name_of, same_length, share_a_plane
from ._store import Store
from ._survey import (
    GROUND_MODEL,
    HEADER,
    RAW_COLORS,
    frame_of,
    header_of,
    metres_in_a_unit,
    no_data_masks,
    rescaled,
    unused_integer,
    with_header,
)

Header = Mapping[str, Any]
# What a header says of the kind of its GPS times.
TIME_KEYS = "gps_time_type", "gps_time_offset"


def _frames(headers: Mapping[Any, Header]) -> dict[Frame, Any]:
    """Each stated frame, with the name of the first cloud that has it."""
    frames: dict[Frame, Any] = {}
    for name, header in headers.items():
        if header.get("crs_records"):
            frames.setdefault(frame_in(header), name)
    return frames


def check_one_plane(headers: Mapping[Any, Header], why: str) -> None:
    """Refuses clouds whose horizontal CRSs differ. The keys of `headers` name them in the error."""
    for (a, first), (b, second) in itertools.combinations(_frames(headers).items(), 2):
        if share_a_plane(a, b) is False:
            a_name, b_name = (name_of(f) if f.plane else f"a CRS in {f.unit}" for f in (a, b))
            raise ValueError(f"{first} is in {a_name}, but {second} in {b_name}; {why}")


def check_one_datum(headers: Mapping[Any, Header]) -> None:
    """Refuses clouds in one plane whose heights have different datums, which we cannot convert."""
    for (a, first), (b, second) in itertools.combinations(_frames(headers).items(), 2):
        if a.datum and b.datum and a.datum != b.datum and share_a_plane(a, b) is not False:
            raise ValueError(
                f"the heights of {first} are above {a.datum}, but those of {second} above "
                f"{b.datum}; bring them to one vertical datum"
            )


def _in_one_unit(clouds: list[AnyStore]) -> list[AnyStore]:
    """Converts an axis to metres where clouds in one plane have different units for it."""
    headers = [header_of(cloud) for cloud in clouds]
    stated = [header for header in headers if header.get("crs_records")]
    # The usual case needs no CRS to be parsed.
    if len({str([own["crs_records"], own.get("pos_factors")]) for own in stated}) < 2:
        return clouds
    check_one_datum({f"item {i}": header for i, header in enumerate(headers)})

    def converted(cloud: AnyStore, header: Header) -> AnyStore:
        if not header.get("crs_records"):
            return cloud
        near = [
            own for own in stated if share_a_plane(frame_in(header), frame_in(own)) is not False
        ]
        others = zip(*map(metres_in_a_unit, near))
        factors = [
            1.0 if all(same_length(unit, other) for other in units) else unit
            for unit, units in zip(metres_in_a_unit(header), others)
        ]
        return rescaled(cloud, factors)

    return list(map(converted, clouds, headers))


def _in_16_bits(clouds: list[AnyStore]) -> list[AnyStore]:
    """Widens 8-bit colour bands where other clouds have 16 bits. `rgb` always has 8."""
    wide = {key for cloud in clouds for key, role in cloud._roles.items() if role == "color16"}
    depths = {header_of(cloud).get("color_bits") for cloud in clouds}
    if not wide and not {8, 16} <= depths:
        return clouds

    def widened(cloud: AnyStore) -> AnyStore:
        keys = [key for key in wide if key in cloud and cloud._role(key) == "color"]
        if 16 in depths and header_of(cloud).get("color_bits") == 8:
            cloud = with_header(cloud, color_bits=16)
            keys += [RAW_COLORS] * (RAW_COLORS in cloud)
        cloud = copy.copy(cloud) if keys else cloud
        for key in keys:
            if holds_integers(cloud[key]):
                role = "color16" if key in wide else None
                cloud._put(key, cloud[key].int() * 257, "node", role)
        return cloud

    return list(map(widened, clouds))


def _exact_type(columns: list[Tensor]) -> torch.dtype | None:
    """A type that holds the values of all these columns exactly, if there is one."""
    types = {column.dtype for column in columns}
    signed = {torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64}
    if types <= signed:
        return next(
            dtype
            for dtype in (torch.int16, torch.int32, torch.int64)
            if all(torch.promote_types(own, dtype) == dtype for own in types)
        )
    if not types <= signed | {torch.float32, torch.float64}:
        return None
    is_exact = all(torch.equal(c.double().long(), c) for c in columns if c.dtype == torch.int64)
    return torch.float64 if is_exact else None


def _in_one_type(clouds: list[AnyStore]) -> list[AnyStore]:
    for key in clouds[0]._keys_of("node"):
        columns = [cloud._values.get(key) for cloud in clouds]
        if len({getattr(column, "dtype", None) for column in columns}) == 1:
            continue
        # A colour's type tells its scale.
        is_plain = clouds[0].role(key) not in ("color", "reference")
        tensors = [column for column in columns if isinstance(column, Tensor)]
        if is_plain and len(tensors) == len(clouds) and (dtype := _exact_type(tensors)):
            clouds = [copy.copy(cloud) for cloud in clouds]
            for cloud in clouds:
                cloud._values[key] = cloud[key].to(dtype)
    return clouds


def with_fields(cloud: AnyStore, models: Mapping[str, Tensor]) -> AnyStore:
    """Adds the fields of `models` that the cloud lacks, filled with no-data. Each gets the type and
    width of its model."""
    no_data, cloud = dict(header_of(cloud).get("no_data", {})), copy.copy(cloud)
    if not (lacking := {key: model for key, model in models.items() if key not in cloud}):
        return cloud
    for key, model in lacking.items():
        if key in ("rgb", RAW_COLORS, "nir"):
            void, dtype = 0.0, model.dtype  # Black is how LAS says that there is no colour.
        elif model.is_floating_point():
            void, dtype = math.nan, model.dtype
        else:
            void, dtype = -1, _exact_type([model]) or torch.int64
        shape = cloud.num_nodes, *model.shape[1:]
        cloud._put(key, torch.full(shape, void, dtype=dtype, device=cloud.device), "node")
        no_data[key] = [None if math.isnan(void) else int(void)] * math.prod(shape[1:])
    return with_header(cloud, no_data=no_data)


def time_key(header: Header) -> str:
    """The attribute name for this header's kind of GPS time, for when it meets another kind."""
    offset = header.get("gps_time_offset")
    kind = {0: "week", 1: "standard"}.get(header.get("gps_time_type", -1), "unstated")
    return f"gps_{kind}_time" + (f"_{offset}" if offset else "")


def with_times_apart(clouds: list[AnyStore]) -> list[AnyStore]:
    """Gives each kind of GPS time its own attribute. Seconds of a week lack their week, so they
    cannot be converted to standard time."""
    timed = [cloud for cloud in clouds if "gps_time" in cloud]
    keys = {time_key(header_of(cloud)) for cloud in timed}
    if len(keys) < 2:
        return clouds

    def moved(cloud: AnyStore) -> AnyStore:
        times, cloud = cloud._values.get("gps_time"), copy.copy(cloud)
        if times is not None:
            cloud._remove("gps_time")
            cloud._put(time_key(header_of(cloud)), times, "node")
        cloud = with_fields(cloud, dict.fromkeys(sorted(keys), timed[0]["gps_time"]))
        cloud._roles.update(dict.fromkeys(keys, "record"))
        return cloud

    return list(map(moved, clouds))


def _check_one_ground(clouds: Sequence[Store]) -> None:
    models = [c._values.get(GROUND_MODEL) for c in clouds if "elevation" in c]
    if None in models and (stated := next(filter(None, models), None)):
        raise ValueError(
            f"some items have their elevation from the {stated} model, and others from another, "
            "such as the one plane of version 0.2; build those again"
        )


def _with_offsets(clouds: list[AnyStore]) -> list[AnyStore]:
    """Gives all clouds offsets that can be stacked. One without an offset has a zero offset."""
    offsets = [cloud._values.get("pos_offset") for cloud in clouds]
    if len({getattr(offset, "dtype", type(offset)) for offset in offsets}) == 1:
        return clouds
    model = torch.as_tensor(next(offset for offset in offsets if offset is not None))
    clouds = [copy.copy(cloud) for cloud in clouds]
    for cloud, offset in zip(clouds, offsets):
        own = torch.zeros_like(model) if offset is None else offset
        cloud._put("pos_offset", torch.as_tensor(own, dtype=torch.float64), "global")
    return clouds


def made_alike(items: Sequence[AnyStore]) -> list[AnyStore]:
    """Clouds from files, with one unit, colour depth and type for each field where that is exact.

    Each keeps its own header, and so its own no-data values.
    """
    clouds = list(items)
    _check_one_ground(clouds)
    if not any(HEADER in cloud or "pos_offset" in cloud for cloud in clouds):
        return clouds
    return _in_one_type(with_times_apart(_in_16_bits(_in_one_unit(_with_offsets(clouds)))))


def _encoding(note: Mapping[str, Any]) -> list[Any]:
    """How an extra field is stored: its names, type, no-data value, scale and offset."""
    descriptor = bytes.fromhex(note["descriptor"])
    flags = descriptor[3] & 0b11001 if descriptor[2] else descriptor[3]
    parts = descriptor[2], flags, descriptor[40:64], descriptor[112:160]
    return [note["name"], note["key"], note["column"], *parts]


def under_one_header(
    cloud: AnyStore, masks: Mapping[str, Tensor], headers: list[Header]
) -> AnyStore:
    """Replaces the `headers` of the clouds that `cloud` was joined from with one. `masks` mark the
    rows that hold no-data, as `no_data_masks` gives them."""
    cloud, no_data = copy.copy(cloud), {}
    for key, is_void in masks.items():
        stated = [header.get("no_data", {}).get(key) for header in headers]
        no_data[key] = next(filter(None, stated))
        if stated.count(no_data[key]) < len(stated) and cloud.role(key) != "color":
            values = cloud[key]
            if holds_integers(values):
                values = values.to(torch.int64 if values.itemsize > 2 else torch.int32)
            void = math.nan if values.is_floating_point() else unused_integer(values, is_void)
            rows = is_void.view(-1, *[1] * (values.dim() - 1))
            cloud._values[key] = values.masked_fill(rows, void)
            no_data[key] = [None if math.isnan(void) else void] * len(no_data[key])

    of_las = [header for header in headers if header.keys() - {"no_data"}]
    merged: dict[str, Any] = {}
    if of_las:
        # The one that says the most of its CRS speaks for all.
        merged = frame_of(max(of_las, key=lambda own: len(str(own.get("crs_records")))))
        encodings = [list(map(_encoding, own.get("extra_fields", []))) for own in of_las]
        merged["extra_fields"] = [
            note
            for note in merged.get("extra_fields", [])
            if all(_encoding(note) in own for own in encodings)
        ]
        merged.pop("extent", None)
        grids = {str([own.get(key) for key in ("scales", "offsets")]) for own in headers}
        if len(grids) > 1:
            merged = {key: own for key, own in merged.items() if key not in ("scales", "offsets")}
    cloud._remove(HEADER)
    return with_header(cloud, **merged | {"no_data": no_data}) if merged or no_data else cloud


def joined(clouds: Sequence[AnyStore]) -> AnyStore:
    """One cloud of the points of several that were made alike, from the first one's origin."""
    first, keys = clouds[0], clouds[0]._keys_of("node")
    for key in keys:
        if len(forms := {f"{c[key].dtype} {list(c[key].shape[1:])}" for c in clouds}) > 1:
            raise ValueError(f"the files have {key!r} as {' and as '.join(sorted(forms))}")
    whole = copy.copy(first)
    if len(clouds) > 1:
        for key in keys:
            parts = [cloud[key] for cloud in clouds]
            if key == "pos":
                parts = [c.pos + (c.pos_offset - first.pos_offset) for c in clouds]
            whole._values[key] = torch.cat(parts)
    for cloud in clouds:
        whole._roles.update(cloud._roles)
    own = [no_data_masks(cloud) for cloud in clouds]
    masks = {
        key: torch.cat(
            [m.get(key, torch.zeros(c.num_nodes, dtype=torch.bool)) for m, c in zip(own, clouds)]
        )
        for key in keys
        if any(key in masks for masks in own)
    }
    return under_one_header(whole, masks, [header_of(cloud) for cloud in clouds])
