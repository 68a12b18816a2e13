"""Stand-ins that let SPT's own code run without FRNN, its neighbour search, or a GPU."""

import contextlib
import importlib.util
import sys
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from ..ops.neighbors import nearest_neighbors


def frnn_grid_points(queries: Tensor, points: Tensor, *, K: Any, r: Any) -> tuple[Any, ...]:
    """FRNN's search as SPT calls it: one cloud, with results that are padded with -1."""
    index, squares = nearest_neighbors(points[0].detach(), int(K), queries[0].detach(), float(r))
    return squares[None], index[None], None, None


def stand_in() -> None:
    """Supplies FRNN where it cannot run. Call it before `import src`, which needs the module."""
    if not (torch.cuda.is_available() and importlib.util.find_spec("frnn")):
        module: Any = SimpleNamespace(frnn=SimpleNamespace(frnn_grid_points=frnn_grid_points))
        sys.modules.setdefault("src.dependencies.FRNN", module)


def _set_cuda_calls(move: Any, synchronize: Any) -> None:
    Tensor.cuda, torch.cuda.synchronize = move, synchronize  # type: ignore[method-assign]


@contextlib.contextmanager
def staying_on_the_cpu() -> Iterator[None]:
    """Without a GPU, makes `.cuda()` do nothing, since SPT's preprocessing always calls it."""
    originals = Tensor.cuda, torch.cuda.synchronize
    if not torch.cuda.is_available():
        _set_cuda_calls(lambda self, *_, **__: self, lambda *_: None)
    try:
        yield
    finally:
        _set_cuda_calls(*originals)
