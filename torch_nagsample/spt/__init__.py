"""Runs an unchanged Superpoint Transformer (SPT) on this library's kernels."""

from ._lists import accelerate

__all__ = ["accelerate"]
