"""Between PyG's containers and ours."""

import copy
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from . import _pyg_batches
from ._items import as_batch_if_marked, from_pyg_layout
from ._store import Kind, default_role, kind_by_name, rows_of
from .data import Batch, Data, assemble


def is_pyg(value: Any) -> bool:
    module = sys.modules.get("torch_geometric.data")
    return module is not None and isinstance(value, module.Data)


def _kind_in_pyg(graph: Any, key: str, value: Any, bounds: dict[str, Tensor]) -> Kind | None:
    """Where PyG's rules settle it otherwise than ours would."""
    rows, named = rows_of(value), kind_by_name(key)
    if key == "y":  # PyG keeps the label of a whole graph in y too.
        return None if rows == graph.num_nodes else "global"
    if rows is None or key == "edge_index" or named in ("node", "global"):
        return None
    fits_edges = "edge_index" in graph and rows == graph.edge_index.shape[-1]
    if named == "edge":
        return None if fits_edges else "global"
    if key in bounds and not torch.equal(bounds[key], graph.ptr.cpu()):
        fits_edges = fits_edges and torch.equal(bounds[key], bounds.get("edge_index", bounds[key]))
    elif rows == graph.num_nodes and not (fits_edges and "edge" in key):
        return None
    return "edge" if fits_edges and default_role(key, value) != "reference" else "global"


def _from_values(graph: Any, values: dict[str, Any], roles: dict[str, str]) -> Data:
    bounds = _pyg_batches.bounds_of(graph)
    kinds = {key: _kind_in_pyg(graph, key, value, bounds) for key, value in values.items()}
    data = assemble(values, {key: kind for key, kind in kinds.items() if kind}, roles)
    # An attribute that describes a list of tuples may have as many rows as there are edges.
    data._settle_references([], data._keys_of("edge"))
    return from_pyg_layout(data, bounds) if bounds else as_batch_if_marked(data)


def from_pyg(graph: Any) -> Data:
    return _from_values(graph, graph.to_dict(), {})


def to_pyg(data: Data) -> Any:
    from torch_geometric.data import Data as PygData

    counted = {} if data._num_nodes is None else {"num_nodes": data._num_nodes}
    return PygData.from_dict({**data._values, **counted})


def _like(graph: Any, data: Data, is_split: bool, restore: dict[str, Callable[..., Any]]) -> Any:
    """`data` in the class of `graph`, which it was made from."""
    out = _pyg_batches.empty_batch(graph) if is_split else copy.copy(graph)
    values = dict(data.items())
    if isinstance(data, Batch):
        values = _pyg_batches.collated(data, graph, out)
    for key in out.to_dict().keys() - values.keys():
        del out[key]
    for key, value in values.items():
        out[key] = restore[key](value) if key in restore else value
    if data._num_nodes is not None:
        out.num_nodes = data._num_nodes
    return out


def through(function: Callable[[Data], Any], graph: Any) -> Any:
    """Applies a function of our Data, and gives the Data that it makes in the graph's own class."""
    values, roles = graph.to_dict(), {}
    restore: dict[str, Callable[..., Any]] = {}
    counts = (graph.num_nodes, graph.edge_index.shape[-1] if "edge_index" in graph else None)
    for key, value in values.items():
        if not isinstance(value, np.ndarray) or value.ndim == 0 or len(value) not in counts:
            continue
        if value.dtype.kind in "bif":
            values[key], restore[key] = torch.from_numpy(value.copy()), Tensor.numpy
        else:  # Text and objects follow their row numbers.
            values[key], roles[key] = torch.arange(len(value)), "record"
            restore[key] = lambda rows, array=value: array[rows.numpy()]
    data = _from_values(graph, values, roles)

    def back(result: Any) -> Any:
        if isinstance(result, list):
            return [back(entry) for entry in result]
        if not isinstance(result, Data):
            return result
        is_split = isinstance(result, Batch) and not isinstance(data, Batch)
        return _like(graph, result, is_split, restore)

    return back(function(data))
