"""Making PyG's layers find our operators where they look for pyg-lib's."""

import functools
import importlib
import multiprocessing
import pkgutil
import sys
import warnings
from multiprocessing.reduction import ForkingPickler
from types import SimpleNamespace
from typing import Any

import torch

from .._bridge.imports import after_import
from ._operators import OPERATORS
from ._releases import require_pyg

# What PyG's layers check in `torch_geometric.typing` before they call an operator.
_FLAGS = ["KNN", "RADIUS", "FPS", "NEAREST", "GRID_CLUSTER", "GRACLUS"]


def accelerate() -> None:
    """Lets PyG's layers, transforms and `Node2Vec` run without pyg-lib, on this package's kernels.

    It defines `knn`, `radius`, `fps`, `nearest`, `grid_cluster`, `graclus_cluster` and
    `random_walk` in `torch.ops.pyg`. Those that an installed pyg-lib defines stay its own, and a
    warning names them. Call it before the layers are made. It holds in the processes that
    `multiprocessing` starts afterwards, such as a loader's workers, and a second call does nothing.

    Raises:
        ImportError: PyG is older than 2.8.

    >>> from torch_geometric.nn import knn_graph
    >>> ns.pyg.accelerate()
    >>> knn_graph(torch.tensor([[0.0], [1.0], [3.0]]), k=1).tolist()
    [[1, 0, 1], [0, 1, 2]]
    """
    _install()
    # A process hands its `_config` to its children, pickled if they are spawned. They unpickle it
    # before their target and its arguments. multiprocessing has no public hook for this.
    config = multiprocessing.current_process()._config  # type: ignore[attr-defined]
    config[__name__] = _AcceleratesWhenUnpickled()


class _AcceleratesWhenUnpickled:
    def __getstate__(self) -> bool:
        return True

    def __setstate__(self, state: bool) -> None:
        if "torch_geometric" in sys.modules:
            _install()
        else:  # Importing PyG takes seconds, and this child may have no use for it.
            after_import("torch_geometric", _install)


@functools.cache
def _install() -> torch.library.Library:
    """The operators last as long as the library, which the cache keeps."""
    require_pyg(2, 8, "accelerate()")  # The layers of earlier releases import torch_cluster.
    pyg: Any = importlib.import_module("torch_geometric")  # It loads pyg-lib, if that is there.
    library = torch.library.Library("pyg", "FRAGMENT")
    taken = [name for name in OPERATORS if hasattr(torch.ops.pyg, name)]
    if taken:
        warnings.warn(f"these operators stay pyg-lib's own: {', '.join(taken)}", stacklevel=3)
    for name, (function, arguments) in OPERATORS.items():
        if name not in taken:
            # Without this analysis, TorchScript would merge two equal calls into one draw.
            library.define(f"{name}({arguments}) -> Tensor", alias_analysis="CONSERVATIVE")
            library.impl(name, function, "CompositeImplicitAutograd")
    for flag in _FLAGS:
        setattr(pyg.typing, f"WITH_{flag}", True)

    # The walks have no flag of their own. WITH_PYG_LIB would also send PyG's loaders to samplers
    # that are not there, so only the two modules that walk are told that it is true.
    pyg.nn.models.node2vec.WITH_PYG_LIB = True
    pyg.utils.dropout.torch_geometric = SimpleNamespace(typing=SimpleNamespace(WITH_PYG_LIB=True))

    # Node2Vec holds an operator, which torch cannot pickle. A spawned worker finds it by name.
    ForkingPickler.register(
        type(torch.ops.pyg.random_walk), lambda op: (pkgutil.resolve_name, (f"torch:ops.{op}",))
    )
    return library
