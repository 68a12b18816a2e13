"""Names that have moved to `neighbors`. Delete this file once nothing imports it."""

from .neighbors import nearest_neighbors

__all__ = ["nearest_neighbors"]
