"""A stand-in with as much of Superpoint Transformer's interface as the bridge touches."""

from . import data, transforms, utils

__all__ = ["data", "transforms", "utils"]
__version__ = "3.0.0"
