"""What lets SPT's own code search for neighbours without FRNN, and without a GPU."""

import contextlib
import importlib.util
import sys
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from ..ops.search import nearest_neighbors


def frnn_grid_points(queries: Tensor, points: Tensor, *, K: Any, r: Any) -> tuple[Any, ...]:
    """As SPT calls it: on one cloud, for squared distances and indices that are padded with -1."""
    index, squares = nearest_neighbors(points[0].detach(), int(K), queries[0].detach(), float(r))
    return squares[None], index[None], None, None


def stand_in() -> None:
    """Before `import src`, which fails without FRNN."""
    if not (torch.cuda.is_available() and importlib.util.find_spec("frnn")):
        module: Any = SimpleNamespace(frnn=SimpleNamespace(frnn_grid_points=frnn_grid_points))
        sys.modules.setdefault("src.dependencies.FRNN", module)


@contextlib.contextmanager
def staying_on_the_cpu() -> Iterator[None]:
    """SPT's preprocessing calls `.cuda()` wherever its data is."""
    with contextlib.ExitStack() as stack:
        if not torch.cuda.is_available():
            stack.enter_context(mock.patch.object(Tensor, "cuda", lambda self, *_, **__: self))
            stack.enter_context(mock.patch.object(torch.cuda, "synchronize", lambda *_: None))
        yield
