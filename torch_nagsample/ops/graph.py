"""Walking, sampling and filtering the edges of a large graph."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ._arguments import as_nodes, as_seed, check_types
from ._fake import fake, fake_random, indices, pointer_count, unknown_length


class NeighborSample(NamedTuple):
    """The subgraph that `neighbor_sample` drew, in int64 tensors.

    Edges are ordered by `dst`, and then by `edge_id`.

    Attributes:
        nodes: `[nodes]`, the distinct seeds and then each hop's new nodes, by first appearance.
        src: `[edges]`, each edge's neighbour, as a position in `nodes`.
        dst: `[edges]`, the node that each edge was drawn for, as a position in `nodes`.
        edge_id: `[edges]`, each edge's position in `row`.
        nodes_per_hop: `[hops + 1]`, the count of seeds and then of each hop's new nodes.
        edges_per_hop: `[hops]`, the count of each hop's edges.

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


@check_types
def to_csc(edge_index: Tensor, num_nodes: int | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """Sorts a graph's edges by target, into the CSC form that `neighbor_sample` takes.

    Args:
        edge_index: `[2, edges]` of integers, the sources and the targets.
        num_nodes: The count of nodes. By default it is `edge_index.max() + 1`.

    Returns:
        `(colptr, row, perm)`, int64 of the shapes `[nodes + 1]`, `[edges]` and `[edges]`. The edges
        to node `v` come from `row[colptr[v]:colptr[v + 1]]`, in their old order. `perm` has each
        edge's old position.

    >>> ns.to_csc(torch.tensor([[0, 1, 2], [1, 0, 0]]))
    (tensor([0, 2, 3, 3]), tensor([1, 2, 0]), tensor([1, 2, 0]))
    """
    return torch.ops.nagsample.to_csc(edge_index, num_nodes)


@fake("to_csc")
def _fake_to_csc(edge_index: Tensor, num_nodes: int | None = None) -> tuple[Tensor, ...]:
    lengths = pointer_count(num_nodes), edge_index.shape[1], edge_index.shape[1]
    return tuple(indices(edge_index, length) for length in lengths)


@check_types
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
    """Samples the neighbours of some seed nodes, then the neighbours of those, and so on.

    Each node draws among its incoming edges once, in the hop after it appears. An edge can be drawn
    if `edge_mask` keeps it and its weight is above zero. Only the entries of the graph that are
    read are checked, and int32 graphs are not copied.

    Args:
        colptr: `[nodes + 1]` of integers, as from `to_csc`.
        row: `[edges]` of integers, as from `to_csc`.
        seeds: The nodes to start from: a 1-D tensor, a list or one node. Repeats count once.
        fanouts: For each hop, how many edges each node draws, or -1 for all.
        edge_weight: `[edges]`, in the order of `row`. Edges are drawn in proportion to their
            weights.
        node_weight: `[nodes]`, a factor on the weight of each edge that comes from the node.
        edge_mask: `[edges]` of booleans, in the order of `row`.
        replace: Whether an edge may be drawn again, so that each node makes exactly `fanouts[hop]`
            draws.
        max_nodes: Once there are this many nodes, edges from further nodes are dropped.
        seed: An integer that fixes the draw. By default one is drawn from PyTorch's CPU generator.

    Returns:
        A `NeighborSample`.

    >>> colptr, row, _ = ns.to_csc(torch.tensor([[1, 2, 3], [0, 0, 1]]))
    >>> ns.neighbor_sample(colptr, row, seeds=[0], fanouts=[2, 2]).nodes
    tensor([0, 1, 2, 3])
    """
    if not torch.jit.is_scripting():
        fanouts = [int(count) for count in fanouts]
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


@fake_random("neighbor_sample")
def _fake_neighbor_sample(
    colptr: Tensor, row: Tensor, seeds: Tensor, fanouts: list[int], *_: Any, **__: Any
) -> tuple[Tensor, ...]:
    nodes, edges = unknown_length(), unknown_length()
    lengths = nodes, edges, edges, edges, len(fanouts) + 1, len(fanouts)
    return tuple(indices(colptr, length) for length in lengths)


@check_types
def edges_to_keep(src: Tensor, dst: Tensor, excluded_src: Tensor, excluded_dst: Tensor) -> Tensor:
    """Finds the edges that are not among some excluded pairs of nodes.

    Args:
        src, dst: `[edges]` of integers, the two ends of each edge.
        excluded_src, excluded_dst: `[pairs]` of integers, the two ends of each pair. A pair does
            not exclude its reverse.

    Returns:
        `[kept]` of int64, the positions of the edges that stay, ascending.

    >>> src, dst = torch.tensor([[0, 1, 2], [1, 2, 0]])
    >>> ns.edges_to_keep(src, dst, torch.tensor([1]), torch.tensor([2]))
    tensor([0, 2])
    """
    return torch.ops.nagsample.edges_to_keep(src, dst, excluded_src, excluded_dst)


@fake("edges_to_keep")
def _fake_edges_to_keep(src: Tensor, *_: Any) -> Tensor:
    return indices(src, unknown_length())


@check_types
def k_hop_subgraph(
    node_idx: Tensor | int | list[int],
    num_hops: int,
    edge_index: Tensor,
    relabel_nodes: bool = False,
    num_nodes: int | None = None,
    flow: str = "source_to_target",
    directed: bool = False,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Finds the subgraph within some hops of the seed nodes, as PyG's `k_hop_subgraph` does.

    Args:
        node_idx: The seeds: a 1-D tensor, a list or one node.
        num_hops: How many edges away from a seed a node may be.
        edge_index: `[2, edges]` of integers, the sources and the targets.
        relabel_nodes: Whether the result's edges name nodes by their positions in `nodes`.
        num_nodes: The count of nodes, to check the indices against.
        flow: `"source_to_target"` walks from an edge's target back to its source, to the nodes
            whose messages reach the seeds. `"target_to_source"` walks the other way, and `"both"`
            either.
        directed: Whether to keep only the edges that were walked, and not all among the nodes.

    Returns:
        `(nodes, edge_index, mapping, edge_mask)`: the nodes reached, ascending; the `[2, kept]`
        edges; each seed's position in `nodes`; and `[edges]` of booleans, true for those kept.

    >>> path = torch.tensor([[0, 1, 2], [1, 2, 3]])
    >>> nodes, edges, _, _ = ns.k_hop_subgraph(3, num_hops=2, edge_index=path)
    >>> nodes.tolist(), edges.tolist()
    ([1, 2, 3], [[1, 2], [2, 3]])
    """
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
