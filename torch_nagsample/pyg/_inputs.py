"""Checking a loader's arguments, where PyG's base classes would misread or drop them."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.sampler import NegativeSampling

from .._selection._index import as_selector, check_indices
from ._stores import edge_stores


def _nodes_among(count: int, given: Any) -> Tensor | None:
    if given is None:
        return None
    nodes = as_selector(given, "input_nodes")
    if nodes.dtype == torch.bool:
        if len(nodes) != count:
            raise ValueError(
                f"input_nodes is a mask of length {len(nodes)}, but there are {count} nodes"
            )
    else:
        check_indices(nodes, count, "input_nodes")
    return nodes


def checked_nodes(data: Any, given: Any) -> Any:
    """`input_nodes` with its seeds as a tensor. PyG reads any other mask as the nodes 0 and 1."""
    if not isinstance(data, HeteroData):
        return _nodes_among(data.num_nodes, given)
    is_pair = isinstance(given, (tuple, list)) and len(given) == 2
    kind, nodes = given if is_pair else (given, None)
    if not isinstance(kind, str) or kind not in data.node_types:
        raise ValueError(f"input_nodes must name one of the node types {data.node_types}")
    return kind, _nodes_among(data[kind].num_nodes, nodes)


def _split_links(data: HeteroData, given: Any) -> tuple[Any, Any]:
    """Links that are given may be of a new type. As in PyG, a type may be named by its two ends."""
    if isinstance(given, (tuple, list)) and given:
        kind, links = (given, None) if isinstance(given[0], str) else given
        if links is not None and len(kind) == 3 and set(kind[::2]) <= set(data.node_types):
            return kind, links
        for own in edge_stores(data):
            if tuple(kind) in (own, own[::2], own[1:2]):
                return own, links
    raise ValueError(f"edge_label_index must name one of the edge types {data.edge_types}")


def check_links(data: Any, links: Any) -> None:
    """Checks `edge_label_index`, of which PyG reads two rows whatever its shape."""
    ends = [data, data]
    if isinstance(data, HeteroData):
        kind, links = _split_links(data, links)
        ends = [data[end] for end in kind[::2]]
    if links is None:
        return
    check_tensors(edge_label_index=links)
    if links.dim() != 2 or len(links) != 2:
        raise ValueError(f"edge_label_index must have the shape [2, L], not {list(links.shape)}")
    for side, end in enumerate(ends):
        check_indices(links[side], end.num_nodes, f"edge_label_index[{side}]")


def check_tensors(**optional: Any) -> None:
    for name, value in optional.items():
        if value is not None and not isinstance(value, Tensor):
            raise TypeError(f"{name} must be a tensor, not {type(value).__name__}")


def check_ratio(neg_sampling: Any, ratio: float | None) -> None:
    """With a ratio, PyG puts plain binary negatives in the place of `neg_sampling`."""
    if neg_sampling is None or not ratio:
        return
    rule = NegativeSampling.cast(neg_sampling)
    has_weights = any(isinstance(value, Tensor) for value in vars(rule).values())
    if rule.is_triplet() or has_weights or rule.amount not in (1, ratio):
        raise ValueError("neg_sampling_ratio would replace neg_sampling; give that an amount")
