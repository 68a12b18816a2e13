"""Names that have moved to `geometry`. Delete this file once nothing imports it."""

from .geometry import (
    SCALARS,
    count_on_planes,
    describe_shapes,
    log,
    power,
    segment_anchors,
    subedge_offsets,
)

__all__ = [
    "SCALARS",
    "count_on_planes",
    "describe_shapes",
    "log",
    "power",
    "segment_anchors",
    "subedge_offsets",
]
