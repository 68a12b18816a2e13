"""Walking, sampling and filtering the edges of a large graph."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ._arguments import as_nodes, as_seed, expect
from ._fake import fake, fake_random, indices, pointer_count, unknown_length


class NeighborSample(NamedTuple):
    """The result of `neighbor_sample`, in int64 tensors.

    `nodes` holds the distinct seeds, then each hop's new nodes by first appearance. `src` (the
    neighbour) and `dst` (the expanded node) index it, and `edge_id` is a position in `row`. Edges
    are ordered by `dst`, then `edge_id`. `nodes_per_hop` starts with the count of seeds.

    >>> colptr, row, _ = ns.to_csc(torch.tensor([[1, 2, 3], [0, 0, 1]]))
    >>> sample = ns.neighbor_sample(colptr, row, seeds=[0], fanouts=[2, 2])
    >>> sample.nodes_per_hop.tolist(), sample.edges_per_hop.tolist()
    ([1, 2, 1], [2, 1])
    """

    nodes: Tensor
    src: Tensor
    dst: Tensor
    edge_id: Tensor
    nodes_per_hop: Tensor
    edges_per_hop: Tensor


def to_csc(edge_index: Tensor, num_nodes: int | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """`(colptr, row, perm)`: the edges by target, in their old order within each target.

    >>> ns.to_csc(torch.tensor([[0, 1, 2], [1, 0, 0]]))
    (tensor([0, 2, 3, 3]), tensor([1, 2, 0]), tensor([1, 2, 0]))
    """
    if not torch.jit.is_scripting():
        expect(Tensor, edge_index=edge_index)
        expect(int, num_nodes=num_nodes)
    return torch.ops.nagsample.to_csc(edge_index, num_nodes)


def neighbor_sample(
    colptr: Tensor,
    row: Tensor,
    seeds: Tensor | int | list[int],
    fanouts: list[int],
    edge_weight: Tensor | None = None,
    node_weight: Tensor | None = None,
    edge_mask: Tensor | None = None,
    replace: bool = False,
    max_nodes: int | None = None,
    seed: int | None = None,
) -> NeighborSample:
    """Expands each node once, by `fanouts[hop]` of its incoming edges, or all of them for -1.

    An edge is eligible if `edge_mask` keeps it and its weight (`edge_weight`, times `node_weight`
    of its source) is above zero. Once there are `max_nodes` nodes, edges to others are dropped.

    A node is expanded in the hop after it appears. Its edges are distinct, or with `replace` there
    are exactly `fanouts[hop]` draws. Only the entries that are read are checked, and int32 graphs
    are read in place.

    >>> colptr, row, _ = ns.to_csc(torch.tensor([[1, 2, 3], [0, 0, 1]]))
    >>> ns.neighbor_sample(colptr, row, seeds=[0], fanouts=[2, 2]).nodes
    tensor([0, 1, 2, 3])
    """
    if not torch.jit.is_scripting():
        expect(Tensor, colptr=colptr, row=row, edge_mask=edge_mask)
        expect(Tensor, edge_weight=edge_weight, node_weight=node_weight)
        expect(int, max_nodes=max_nodes)
        fanouts = _as_counts(fanouts)
    starts = as_nodes(seeds, "seeds", colptr.device)
    nodes, src, dst, edge_id, nodes_per_hop, edges_per_hop = torch.ops.nagsample.neighbor_sample(
        colptr,
        row,
        starts.reshape(1) if starts.dim() == 0 else starts,
        fanouts,
        edge_weight,
        node_weight,
        edge_mask,
        replace,
        max_nodes,
        as_seed(seed),
    )
    return NeighborSample(nodes, src, dst, edge_id, nodes_per_hop, edges_per_hop)


def _as_counts(fanouts: Any) -> list[int]:
    counts = fanouts.tolist() if hasattr(fanouts, "tolist") else fanouts
    if not hasattr(counts, "__len__") or isinstance(counts, str):
        raise TypeError(f"fanouts must be a list with a count for each hop, not {fanouts!r}")
    for count in counts:
        expect(int, fanouts=count)
    return list(counts)


def edges_to_keep(src: Tensor, dst: Tensor, excluded_src: Tensor, excluded_dst: Tensor) -> Tensor:
    """The positions, ascending, of the edges whose pair of ends is not among the excluded pairs.

    >>> src, dst = torch.tensor([[0, 1, 2], [1, 2, 0]])
    >>> ns.edges_to_keep(src, dst, torch.tensor([1]), torch.tensor([2]))
    tensor([0, 2])
    """
    if not torch.jit.is_scripting():
        expect(Tensor, src=src, dst=dst, excluded_src=excluded_src, excluded_dst=excluded_dst)
    return torch.ops.nagsample.edges_to_keep(src, dst, excluded_src, excluded_dst)


def k_hop_subgraph(
    node_idx: Tensor | int | list[int],
    num_hops: int,
    edge_index: Tensor,
    relabel_nodes: bool = False,
    num_nodes: int | None = None,
    flow: str = "source_to_target",
    directed: bool = False,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """`(nodes, edge_index, mapping, edge_mask)`, as PyG's function of this name gives them.

    `flow="both"` follows edges both ways. With `directed`, only edges that were followed stay.

    >>> path = torch.tensor([[0, 1, 2], [1, 2, 3]])
    >>> nodes, edges, _, _ = ns.k_hop_subgraph(3, num_hops=2, edge_index=path)
    >>> nodes.tolist(), edges.tolist()
    ([1, 2, 3], [[1, 2], [2, 3]])
    """
    if not torch.jit.is_scripting():
        expect(Tensor, edge_index=edge_index)
        expect(int, num_hops=num_hops, num_nodes=num_nodes)
        expect(str, flow=flow)
    seeds = as_nodes(node_idx, "node_idx", edge_index.device)
    return torch.ops.nagsample.k_hop_subgraph(
        seeds, num_hops, edge_index, relabel_nodes, num_nodes, flow, directed
    )


@fake("k_hop_subgraph")
def _fake_k_hop_subgraph(
    node_idx: Tensor, num_hops: int, edge_index: Tensor, *_: Any, **__: Any
) -> tuple[Tensor, ...]:
    return (
        indices(edge_index, unknown_length()),
        indices(edge_index, 2, unknown_length()),
        indices(edge_index, node_idx.numel()),
        edge_index.new_empty(edge_index.shape[1], dtype=torch.bool),
    )


@fake("to_csc")
def _fake_to_csc(edge_index: Tensor, num_nodes: int | None = None) -> tuple[Tensor, ...]:
    lengths = pointer_count(num_nodes), edge_index.shape[1], edge_index.shape[1]
    return tuple(indices(edge_index, length) for length in lengths)


@fake_random("neighbor_sample")
def _fake_neighbor_sample(
    colptr: Tensor, row: Tensor, seeds: Tensor, fanouts: list[int], *_: Any, **__: Any
) -> tuple[Tensor, ...]:
    nodes, edges = unknown_length(), unknown_length()
    lengths = nodes, edges, edges, edges, len(fanouts) + 1, len(fanouts)
    return tuple(indices(colptr, length) for length in lengths)


@fake("edges_to_keep")
def _fake_edges_to_keep(src: Tensor, *_: Any) -> Tensor:
    return indices(src, unknown_length())
