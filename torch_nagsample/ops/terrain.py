"""Names that have moved to `geometry`. Delete this file once nothing imports it."""

from .geometry import terrain

__all__ = ["terrain"]
