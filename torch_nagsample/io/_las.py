"""LAS and LAZ files."""

from functools import partial
from pathlib import Path

import numpy as np

from ._fields import Fields
from ._files import require

_CHUNK_BYTES = 1 << 26


def read(path: Path) -> Fields:
    laspy = require("laspy", "files")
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
    )
