"""Giving all tiles the same fields, as any two files may meet in a tile or a batch."""

import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from .._errors import naming
from ..data._alike import (
    TIME_KEYS,
    check_one_datum,
    check_one_plane,
    joined,
    made_alike,
    time_key,
    with_fields,
    with_times_apart,
)
from ..data._crs import frame_in, share_a_plane
from ..data._survey import LABEL_CODES, header_of, with_header
from ..data.data import Data
from ..io._fields import Reading
from ..io.cloud import _opened
from ._conversion import Conversion


def _warn_if_coarse(reading: Reading, size: float) -> None:
    """Warns of float32 coordinates that are coarser than the voxels. The detail was lost when the
    file was written, so there is nothing to mend."""
    table = reading.table
    if table.stored_positions(np.empty(0, table.dtype)).dtype != np.float32 or not table.count:
        return
    pos = np.nan_to_num(table.stored_positions(next(reading.chunks(step=1000))), posinf=0, neginf=0)
    if (step := float(np.spacing(np.median(np.abs(pos), axis=0)).max())) > size / 2:
        warnings.warn(
            f"{table.path} stores its coordinates as float32, in steps of {step:g}, which is too "
            f"coarse for voxels of {size:g}; export it again with doubles, or as LAS",
            stacklevel=1,
        )


def plan_reading(conversion: Conversion, source: Path) -> Reading:
    """A `Reading` of the file that is small enough to send to workers. It only decodes records."""
    with _opened(source) as table:
        reading = conversion.reading(table)
        _warn_if_coarse(reading, conversion.size)
    with naming(str(source)):
        conversion.check_units(table.header())
    reading.table = table.decoder()
    return reading


def common_frame(readings: Mapping[Path, Reading]) -> dict[str, object]:
    """Refuses files that cannot share a tile. Gives the CRS for those that state none."""
    headers = {source: own.table.header() for source, own in readings.items()}
    check_one_plane(headers, "tiles need one CRS")
    check_one_datum(headers)
    stated = {source: header for source, header in headers.items() if header.get("crs_records")}
    if not stated:
        return {}
    # The one that says the most, and the same one whatever the files are called.
    best = max(stated.values(), key=lambda own: (len(text := str(own["crs_records"])), text))
    frames = {source: frame_in(header) for source, header in stated.items()}
    if any(share_a_plane(frame, frame_in(best)) is None for frame in frames.values()):
        unknown = next(source for source, frame in frames.items() if frame.plane is None)
        raise ValueError(
            f"the CRS of {unknown} is not understood, and the other files state theirs otherwise; "
            "tiles need one CRS, so give them all the same, or build them apart"
        )
    return {key: best[key] for key in ("crs_records", "is_wkt")}


class Fields:
    """The fields of all the files. Every tile has them all, with no-data where a file lacks one."""

    def __init__(self, empty_clouds: Mapping[Path, Data], frame: Mapping[str, object]) -> None:
        """The clouds have no points, but each file's fields, types and header."""
        self._frame, self._clouds, kinds = frame, empty_clouds, {}
        timed = [header_of(own) for own in empty_clouds.values() if "gps_time" in own]
        self._times = {time_key(own): {k: own[k] for k in TIME_KEYS if k in own} for own in timed}
        for cloud in map(self._placed, empty_clouds.values()):
            header, keys = header_of(cloud), cloud._keys_of("node")
            stated = [header.get(key) for key in ("crs_records", "color_bits")] + [time_key(header)]
            kinds[str([[(k, cloud[k].dtype, cloud._role(k)) for k in keys], stated])] = cloud
        self._models = [kinds[kind] for kind in sorted(kinds)]
        self._keys = {key for model in self._models for key in model._keys_of("node")}
        self.names = sorted([*self._keys, *self._times])

    def _placed(self, cloud: Data) -> Data:
        """Gives a file without a CRS, or without a kind of GPS time, those of the other files."""
        lacking = {} if header_of(cloud).get("crs_records") else dict(self._frame)
        if "gps_time" not in cloud and len(self._times) == 1:
            (kind,) = self._times.values()
            lacking |= dict.fromkeys(TIME_KEYS) | kind
        return with_header(cloud, **lacking) if lacking else cloud

    def tell_of_gaps(self) -> None:
        gaps = {source: self._keys - set(own.keys()) for source, own in self._clouds.items()}
        if lacking := set().union(*gaps.values()):
            warnings.warn(
                f"only some files have {sorted(lacking)}; the points of the others, such as "
                f"{next(source for source in gaps if gaps[source])}, get no-data there",
                stacklevel=1,
            )
        if len(self._times) > 1:
            warnings.warn(
                f"the files have several kinds of GPS time, so tiles have {sorted(self._times)}",
                stacklevel=1,
            )

    def __getstate__(self) -> dict[str, object]:
        """Each tile's job gets a copy, which must not grow with the count of files."""
        return vars(self) | {"_clouds": {}}

    def join(self, clouds: list[Data]) -> Data:
        """One cloud of the points that several files have in a tile."""
        everyone = with_times_apart([*map(self._placed, clouds), *self._models])
        # The models come first, so that the fields have one order in all the tiles.
        holders = {key: own for own in reversed(everyone) for key in own._keys_of("node")}
        columns = {key: own[key] for key, own in holders.items() if key not in ("sub", "core")}
        alike = made_alike([with_fields(cloud, columns) for cloud in everyone])
        whole = joined(alike[: len(clouds)])
        for key, own in holders.items():
            if key in own._roles:
                whole._roles.setdefault(key, own._roles[key])
        if origin := next((own[LABEL_CODES] for own in everyone if LABEL_CODES in own), None):
            whole.set(LABEL_CODES, origin, "global")
        return whole
