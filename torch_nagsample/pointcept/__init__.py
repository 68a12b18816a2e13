"""Runs an unchanged Pointcept on this library's kernels."""

from ._accelerating import accelerate

__all__ = ["accelerate"]
