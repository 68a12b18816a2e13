"""What plugs into PyTorch Geometric, which is imported only once one of its objects is used."""

import importlib
from typing import Any

from ._layers import accelerate
from ._releases import require_pyg

__all__ = ["LinkNeighborLoader", "NeighborLoader", "NeighborSampler", "accelerate"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require_pyg(2, 3, f"torch_nagsample.pyg.{name}")
    return getattr(importlib.import_module("._neighbor_loading", __name__), name)
