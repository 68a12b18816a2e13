"""Gathering the attributes of a sample into a batch, and sending that from a worker."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import get_worker_info
from torch_geometric.data import Data, HeteroData
from torch_geometric.loader.utils import index_select

from ..data._transfer import gather_for_sending, reduce_for_sending
from ..ops.memory import concatenated
from ._stores import edge_stores, node_stores, of_type


def _rows(data: Any, store: Any, key: str, index: Tensor) -> Any:
    value = store[key]
    if isinstance(value, (list, tuple)):
        return [value[row] for row in index.tolist()]
    dim, index = data.__cat_dim__(key, value, store), index.to(getattr(value, "device", "cpu"))
    if type(value) is Tensor and value.layout == torch.strided and dim % value.dim() == 0:
        return gather_for_sending(value, index)
    return index_select(value, index, dim)


def _indices(field: Any, kind: Any) -> Tensor:
    """A sampler may leave out a type that it did not reach."""
    found = of_type(field, kind)
    return torch.empty(0, dtype=torch.long, device="cpu") if found is None else found


def _fill_nodes(data: Any, store: Any, into: Any, out: Any, kind: str) -> None:
    nodes = _indices(out.node, kind)
    for key in store:
        if key == "num_nodes":
            into.num_nodes = len(nodes)
        elif store.is_node_attr(key):
            into[key] = _rows(data, store, key, nodes)
    if "n_id" not in into:
        into.n_id = nodes
    if out.batch is not None:
        into.batch = of_type(out.batch, kind)
    into.num_sampled_nodes = of_type(out.num_sampled_nodes, kind)


def _fill_edges(data: Any, store: Any, into: Any, out: Any, kind: Any, order: Any) -> None:
    ends = [_indices(out.row, kind), _indices(out.col, kind)]
    is_reached = of_type(out.row, kind) is not None
    ids = of_type(out.edge, kind) if is_reached else ends[0]
    if ids is not None and order is not None:
        ids = order[ids.long()]
    for key in store:
        if key == "edge_index":
            into.edge_index = concatenated(ends).view(2, -1).to(store.edge_index.device)
        elif key == "num_edges":
            into[key] = len(ends[0])
        elif store.is_edge_attr(key):
            into[key] = None if ids is None else _rows(data, store, key, ids)
    if "e_id" not in into:
        into.e_id = ids
    into.num_sampled_edges = of_type(out.num_sampled_edges, kind)
    if (row := of_type(getattr(out, "orig_row", None), kind)) is not None:
        into._orig_edge_index = torch.stack([row, of_type(out.orig_col, kind)])


def gather_batch(data: Any, out: Any, edge_permutation: Any) -> Any:
    """The subgraph of `data` that a sampler's output names, with all that PyG's loaders give it but
    the seeds' own attributes. Large results are in pooled or shared memory."""
    batch = copy.copy(data)
    for (kind, store), into in zip(node_stores(data).items(), node_stores(batch).values()):
        _fill_nodes(data, store, into, out, kind)
    for (link, store), into in zip(edge_stores(data).items(), edge_stores(batch).values()):
        _fill_edges(data, store, into, out, link, of_type(edge_permutation, link))
    return batch


def _refill(batch: Any, tensors: list[dict[str, Any]]) -> Any:
    for store, own in zip(batch.stores, tensors):
        store.update(own)
    return batch


class _Outgoing:
    """A batch on its way from a worker. It is unpickled as the batch itself."""

    def __init__(self, batch: Any, data: Any) -> None:
        self.batch, self.data = batch, data

    def __reduce__(self) -> tuple[Any, ...]:
        # PyTorch shares a tensor of the whole graph once, which beats a copy for each batch.
        of_graph = {id(value) for store in self.data.stores for value in store.values()}
        hollow = copy.copy(self.batch)
        tensors = [
            {key: x for key, x in store.items() if type(x) is Tensor and id(x) not in of_graph}
            for store in hollow.stores
        ]
        # A placeholder keeps each key in its place.
        _refill(hollow, [dict.fromkeys(own, 0) for own in tensors])
        return reduce_for_sending(tensors, lambda packed: (_refill, (hollow, packed)))


def _collate_and_send(collate: Callable[[Any], Any], data: Any, dataset: Any, index: Any) -> Any:
    batch, worker = collate(index), get_worker_info()
    # A loader may also run inside the worker of another one.
    is_sent = worker is not None and worker.dataset is dataset
    return _Outgoing(batch, data) if is_sent and isinstance(batch, (Data, HeteroData)) else batch


def is_loaders_own(collate: Any) -> bool:
    return getattr(collate, "func", None) is _collate_and_send


def send_batches_fast(loader: Any) -> None:
    """Makes a loader's workers send PyG's batches in the way of our own containers."""
    collate = loader.collate_fn
    loader.collate_fn = functools.partial(_collate_and_send, collate, loader.data, loader.dataset)
