"""Another import path of `Batch`, which pickles of format 1 name."""

from ._items import _Item
from .data import Batch

__all__ = ["Batch", "_Item"]
