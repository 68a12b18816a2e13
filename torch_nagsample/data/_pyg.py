"""Conversion between PyG's containers and ours. PyG is imported only once it is needed."""

import copy
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ._bridging import from_pyg_layout, pyg_layout, pyg_roles, ragged_tensors, stated_count
from ._items import as_batch_if_marked
from ._store import Kind, default_role, kind_by_name, rows_of
from .data import Batch, Data, assemble


def is_pyg(value: Any) -> bool:
    module = sys.modules.get("torch_geometric.data")
    return module is not None and isinstance(value, module.Data)


def _bounds_of(graph: Any) -> dict[str, Tensor]:
    """Where the items begin in each attribute that came from them. Empty for all but a Batch."""
    recorded = getattr(graph, "_slice_dict", None) if "ptr" in graph else None
    return {k: v.cpu() for k, v in (recorded or {}).items() if isinstance(v, Tensor)}


def _kind_in_pyg(
    graph: Any, key: str, value: Any, role: str, bounds: dict[str, Tensor]
) -> Kind | None:
    """An attribute's kind by PyG's rules, or None where ours give the same."""
    rows, named = rows_of(value), kind_by_name(key)
    if key == "y":  # PyG keeps the label of a whole graph in y too.
        return None if rows == graph.num_nodes else "global"
    if rows is None or key == "edge_index" or named in ("node", "global"):
        return None
    if role == "reference" and (named == "edge" or rows != graph.num_nodes):
        return "global"
    fits_edges = "edge_index" in graph and rows == graph.edge_index.shape[-1]
    if named == "edge":
        return None if fits_edges else "global"
    if key in bounds and not torch.equal(bounds[key], graph.ptr.cpu()):
        fits_edges = fits_edges and torch.equal(bounds[key], bounds.get("edge_index", bounds[key]))
    elif rows == graph.num_nodes and not (fits_edges and "edge" in key):
        return None
    return "edge" if fits_edges and role != "reference" else "global"


def _from_values(graph: Any, values: dict[str, Any], roles: dict[str, str]) -> Data:
    bounds, roles = _bounds_of(graph), pyg_roles(values) | roles
    kinds = {
        key: _kind_in_pyg(graph, key, value, roles.get(key) or default_role(key, value), bounds)
        for key, value in values.items()
    }
    data = assemble(values, {key: kind for key, kind in kinds.items() if kind}, roles)
    # An attribute that describes a list of tuples may have as many rows as there are edges.
    data._move_to_tuples(data._keys_of("edge"))
    return from_pyg_layout(data, bounds) if bounds else as_batch_if_marked(data)


def from_pyg(graph: Any) -> Data:
    if not is_pyg(graph):
        kind = f"{type(graph).__module__}.{type(graph).__name__}"
        raise TypeError(f"data must be a Data or Batch of torch_geometric, not {kind}")
    return _from_values(graph, graph.to_dict(), {})


def to_pyg(data: Data) -> Any:
    from torch_geometric.data import Data as PygData

    return PygData.from_dict(dict(data.items()) | stated_count(data))


def _empty_batch(item: Any) -> Any:
    from torch_geometric.data import Batch as PygBatch

    batch = PygBatch(_base_cls=type(item))
    batch._slice_dict, batch._inc_dict = {}, {}
    return batch


def _collated(batch: Batch, source: Any, out: Any) -> dict[str, Any]:
    """The attributes that the PyG Batch `out` can deal out to its items, which it records here.
    `source` is the PyG object that `batch` was made from."""
    given = source.to_dict()

    def was_joined(key: str, value: Any) -> bool:
        rank = given[key].dim() if isinstance(given.get(key), Tensor) else 0
        return rank > 0 and (not isinstance(value, Tensor) or value.dim() > rank)

    parts = pyg_layout(batch, None, [key for key, value in batch if not was_joined(key, value)])
    parts = {key: part for key, part in parts.items() if not ragged_tensors(part.value)}
    is_same_items = getattr(source, "_num_graphs", None) == batch.num_graphs
    old_slices, old_shifts = (out._slice_dict, out._inc_dict) if is_same_items else ({}, {})
    kept = [key for key, value in batch if key in old_slices and value is given.get(key)]
    out._slice_dict = {key: old_slices[key] for key in kept}
    out._inc_dict = {key: old_shifts.get(key) for key in kept}
    out._num_graphs, values = batch.num_graphs, {}
    for key, (value, slices, shifts) in parts.items():
        if batch.role(key) != "reference":
            shifts = old_shifts.get(key, shifts)
        elif batch.kind(key) == "node":  # PyG shifts padding too.
            own = batch.ptr[batch.batch.long()].view(-1, *[1] * (value.dim() - 1))
            value = torch.where(value < 0, value + own, value).to(value.dtype)
        values[key], out._slice_dict[key], out._inc_dict[key] = value, slices, shifts
    if stated_count(batch):
        out._store._num_nodes = batch.ptr.diff().tolist()
    return values


def _like(graph: Any, data: Data, is_split: bool, restore: dict[str, Callable[..., Any]]) -> Any:
    """`data` in the class of `graph`, which it was made from."""
    out = _empty_batch(graph) if is_split else copy.copy(graph)
    values = dict(data.items())
    for key in pyg_roles(values).keys() & data._roles.keys() - restore.keys():
        if data.kind(key) == "node" and data.role(key) != "reference":
            raise ValueError(
                f"a PyG graph cannot hold {key!r} as a {data.role(key)}: integers with 'index' in "
                "their name are renumbered and shifted there; choose a name such as "
                f"{key.replace('index', 'id')!r}"
            )
    if isinstance(data, Batch) and getattr(out, "_slice_dict", None) is not None:
        values |= _collated(data, graph, out)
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
