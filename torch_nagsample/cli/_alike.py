"""Any two files of a survey may meet in a tile, and any two tiles in a batch."""

import warnings
from pathlib import Path
from typing import Any

from ..data._survey import HEADER
from ..io._fields import Reading
from ..io._las.crs import share_a_plane


def _check_one_crs(readings: dict[Path, Reading], headers: dict[Path, dict[str, Any]]) -> None:
    stated = {source: own.table.crs() for source, own in readings.items() if own.table.has_crs}
    known = {source: crs for source, crs in stated.items() if crs}
    for source, crs in known.items():
        first = next(iter(known))
        if not share_a_plane(crs, known[first]):
            raise ValueError(
                f"{first} is in {known[first].name}, but {source} in {crs.name}; tiles need one CRS"
            )
    unknown = [source for source in stated if source not in known]
    if unknown and len({str(headers[source]["crs_records"]) for source in stated}) > 1:
        warnings.warn(
            f"the CRS of {unknown[0]} is not understood, and may differ from the other files'",
            stacklevel=1,
        )


def make_alike(readings: dict[Path, Reading]) -> None:
    """Leaves them the attributes that mean the same in all. A file without points has no say."""
    readings = {source: own for source, own in readings.items() if own.table.count}
    headers = {source: own.read([], 0)._values.get(HEADER, {}) for source, own in readings.items()}
    _check_one_crs(readings, headers)
    keys = [set(reading.fields) for reading in readings.values()]
    shared = set.intersection(*keys) if keys else set()
    if uneven := set().union(*keys) - shared:
        warnings.warn(f"only some files have {sorted(uneven)}, so no tile does", stacklevel=1)
    voids = [header.get("no_data", {}) for header in headers.values()]
    if unlike := {key for key in shared for own in voids if own.get(key) != voids[0].get(key)}:
        warnings.warn(
            f"the files' no-data values for {sorted(unlike)} differ, so no tile has these fields",
            stacklevel=1,
        )
    for reading in readings.values():
        reading.fields = {key: own for key, own in reading.fields.items() if key in shared - unlike}
