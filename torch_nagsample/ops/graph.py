"""Walking, sampling and filtering the edges of a large graph."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ._arguments import as_float, as_nodes, as_seed, check_types
from ._fake import fake, fake_random, given_or_unknown, indices, pointer_count, unknown_length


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
    """Sorts a graph's edges by target, into the CSC form of `neighbor_sample` and `k_hop_csc`.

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


def sample_typed_neighbors(*arguments: Any) -> tuple[Any, ...]:
    """The kernel of `neighbor_sample` on lists of types, which `TypedGraph` prepares.

    Args:
        *arguments: Those of the operator. `csrc/ops/graph.cpp` describes them.

    Returns:
        `(nodes, trees, src, dst, edge_id, nodes_per_hop, edges_per_hop)`. The first two have a
        tensor for each node type, and the next three one for each edge type. The counts of all
        types stand one after another.
    """
    return torch.ops.nagsample._sample_typed_neighbors(*arguments)


@fake_random("_sample_typed_neighbors")
def _fake_sample_typed_neighbors(colptr: list[Tensor], *rest: Any) -> tuple[Any, ...]:
    seeds, _, fanouts, _, disjoint = rest[6:11]
    like, hops = colptr[0], len(fanouts) // len(colptr)
    nodes, edges = [unknown_length() for _ in seeds], [unknown_length() for _ in colptr]
    lengths = nodes, nodes if disjoint else [0] * len(seeds), edges, edges, edges
    lists = [[indices(like, length) for length in each] for each in lengths]
    return *lists, indices(like, len(seeds) * (hops + 1)), indices(like, len(fanouts))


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


def table_edges(table: Tensor, k: int, values: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Lists the first `k` columns of a table of neighbours as edges.

    Args:
        table: `[nodes, columns]` of integers. A negative entry is no neighbour.
        k: How many columns to use.
        values: `[nodes, k or more]` of float32, a value for each entry. They get no gradient.

    Returns:
        `(edge_index, edge_values)`. `edge_index` is `[2, edges]` of int64, row by row.
        `edge_values` is `[edges]` of float32, and is empty without `values`.

    >>> edges, values = ns.ops.graph.table_edges(torch.tensor([[1, -1], [0, 1]]), 2, torch.eye(2))
    >>> edges.tolist(), values.tolist()
    ([[0, 1, 1], [1, 0, 1]], [1.0, 0.0, 1.0])
    """
    return torch.ops.nagsample._table_edges(table, k, values)


@fake("_table_edges")
def _fake_table_edges(table: Tensor, k: int, values: Tensor | None) -> tuple[Tensor, Tensor]:
    edges = unknown_length()
    edge_values = table.new_empty(0 if values is None else edges, dtype=torch.float32)
    return indices(table, 2, edges), edge_values


def weigh_edges(squares: Tensor, means: Tensor | None, offset: float) -> Tensor:
    """Computes `1 / (offset + squares / means)`, where 0 / 0 counts as 1. It has no gradient.

    Args:
        squares: `[edges]` of float32, the edges' squared lengths.
        means: `[edges]` of float32, or None for the mean of all squares.
        offset: An edge of length 0 weighs its inverse.

    Returns:
        `[edges]` of float32.

    >>> ns.ops.graph.weigh_edges(torch.tensor([0.0, 0, 6]), None, 1).tolist()
    [1.0, 1.0, 0.25]
    """
    return torch.ops.nagsample._weigh_edges(squares, means, offset)


@fake("_weigh_edges")
def _fake_weigh_edges(squares: Tensor, *_: Any) -> Tensor:
    return squares.new_empty(squares.shape)


def linked_nodes(edge_index: Tensor, num_nodes: int) -> Tensor:
    """Flags the nodes that are an end of some edge.

    Args:
        edge_index: `[2, edges]` of integers.
        num_nodes: The count of nodes.

    Returns:
        `[num_nodes]` of booleans.

    >>> ns.ops.graph.linked_nodes(torch.tensor([[0], [2]]), num_nodes=3)
    tensor([ True, False,  True])
    """
    return torch.ops.nagsample._linked_nodes(edge_index, num_nodes)


@fake("_linked_nodes")
def _fake_linked_nodes(edge_index: Tensor, num_nodes: int) -> Tensor:
    return edge_index.new_empty(num_nodes, dtype=torch.bool)


def rank_edges(edge_index: Tensor, num_nodes: int) -> tuple[Tensor, Tensor, Tensor]:
    """Makes edges undirected and distinct, drops self-loops, and tells where each edge went.

    Args:
        edge_index: `[2, edges]` of integers.
        num_nodes: The count of nodes, at most `2**32`.

    Returns:
        `(trimmed, places, last)`, all int64. `trimmed` is `[2, distinct]`, the sorted edges
        `i < j`. `places` is `[edges]`, each old edge's column there, or `distinct` for a self-loop.
        `last` is `[distinct]`, the last old edge in each place.

    >>> found = ns.ops.graph.rank_edges(torch.tensor([[2, 1, 0], [0, 1, 2]]), num_nodes=3)
    >>> [part.tolist() for part in found]
    [[[0], [2]], [0, 1, 0], [2]]
    """
    return torch.ops.nagsample._rank_edges(edge_index, num_nodes)


@fake("_rank_edges")
def _fake_rank_edges(edge_index: Tensor, num_nodes: int) -> tuple[Tensor, ...]:
    distinct, places = unknown_length(), indices(edge_index, edge_index.shape[1])
    return indices(edge_index, 2, distinct), places, indices(edge_index, distinct)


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

    Each call reads all the edges. For many calls on one graph, use `k_hop_csc`.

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


@check_types
def k_hop_csc(
    colptr: Tensor,
    row: Tensor,
    seeds: Tensor | int | list[int],
    hops: int,
    relabel_nodes: bool = False,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Finds the subgraph within some hops of the seed nodes, in a graph that `to_csc` has sorted.

    It follows incoming edges, and keeps all the edges among the nodes that it reaches, as
    `k_hop_subgraph` does by default. It reads and checks only the edges to those nodes, so the rest
    of the graph costs no time. An int32 graph is not copied.

    Args:
        colptr: `[nodes + 1]` of integers, as from `to_csc`.
        row: `[edges]` of integers, as from `to_csc`.
        seeds: The nodes to start from: a 1-D tensor, a list or one node.
        hops: How many edges away from a seed a node may be.
        relabel_nodes: Whether the result's edges name nodes by their positions in `nodes`.

    Returns:
        `(nodes, edge_index, mapping, edge_id)`, all int64: the nodes reached, ascending; the
        `[2, kept]` edges, in the order of `row`; each seed's position in `nodes`; and `[kept]`,
        each edge's position in `row`.

    >>> colptr, row, _ = ns.to_csc(torch.tensor([[0, 1, 2], [1, 2, 3]]))
    >>> nodes, edges, _, edge_id = ns.k_hop_csc(colptr, row, seeds=3, hops=2)
    >>> nodes.tolist(), edges.tolist(), edge_id.tolist()
    ([1, 2, 3], [[1, 2], [2, 3]], [1, 2])
    """
    starts = as_nodes(seeds, "seeds", colptr.device)
    return torch.ops.nagsample.k_hop_csc(colptr, row, starts, hops, relabel_nodes)


@fake("k_hop_csc")
def _fake_k_hop_csc(
    colptr: Tensor, row: Tensor, seeds: Tensor, *_: Any, **__: Any
) -> tuple[Tensor, ...]:
    nodes, edges = unknown_length(), unknown_length()
    shapes = (nodes,), (2, edges), (seeds.numel(),), (edges,)
    return tuple(indices(colptr, *shape) for shape in shapes)


@check_types
def graclus_cluster(
    row: Tensor,
    col: Tensor,
    weight: Tensor | None = None,
    num_nodes: int | None = None,
    seed: int | None = None,
) -> Tensor:
    """Pairs up neighbouring nodes greedily, as `torch_cluster.graclus_cluster` does.

    Nodes take turns in a random order. One that is still free pairs up along its heaviest edge to
    another free node, and picks at random among equal edges.

    Args:
        row, col: `[edges]` of integers, the sources and the targets, in any order.
        weight: `[edges]`, by default all equal. An edge of negative weight pairs nothing.
        num_nodes: The count of nodes. By default it is the largest in an edge, plus 1.
        seed: An integer that fixes the draw. By default one is drawn from PyTorch's CPU generator.

    Returns:
        `[nodes]` of int64: the lower node of each one's pair, or the node itself if it has none.

    >>> row, col = torch.tensor([[0, 1, 1, 2, 2, 3], [1, 0, 2, 1, 3, 2]])
    >>> ns.graclus_cluster(row, col, weight=torch.tensor([5.0, 5, 1, 1, 5, 5]))
    tensor([0, 0, 2, 2])
    """
    return torch.ops.nagsample.graclus_cluster(row, col, weight, num_nodes, as_seed(seed))


@fake_random("graclus_cluster")
def _fake_graclus_cluster(
    row: Tensor, col: Tensor, weight: Tensor | None = None, num_nodes: int | None = None, *_: Any
) -> Tensor:
    return indices(row, given_or_unknown(num_nodes))


@check_types
def random_walk(
    row: Tensor,
    col: Tensor,
    start: Tensor,
    walk_length: int,
    p: float | int = 1,
    q: float | int = 1,
    coalesced: bool = True,
    num_nodes: int | None = None,
    return_edge_indices: bool = False,
    seed: int | None = None,
) -> Tensor | tuple[Tensor, Tensor]:
    """Makes node2vec's random walks, as `torch_cluster.random_walk` does.

    The first step takes any edge with the same chance. After that, an edge back to the previous
    node has the weight `1 / p`, one to a node that has an edge to the previous node has the weight
    1, and any other has `1 / q`. A walk stays at a node that has no edges.

    Args:
        row, col: `[edges]` of integers, the sources and the targets.
        start: `[walks]` of integers, the first node of each walk.
        walk_length: How many steps each walk takes.
        p, q: Positive numbers. With both at 1, every step is uniform.
        coalesced: Either value takes edges in any order. It is there for torch_cluster's callers.
        num_nodes: The count of nodes, to check the indices against.
        return_edge_indices: Whether to return the edges as well.
        seed: An integer that fixes the draw. By default one is drawn from PyTorch's CPU generator.

    Returns:
        The nodes, `[walks, walk_length + 1]` of int64, or with `return_edge_indices` the pair
        `(nodes, edges)`. `edges` is `[walks, walk_length]`, and has each step's position in `row`
        and `col`, or -1 where the walk stayed.

    >>> row, col = torch.tensor([[1, 0], [2, 1]])
    >>> ns.random_walk(row, col, torch.tensor([0]), walk_length=3, return_edge_indices=True)
    (tensor([[0, 1, 2, 2]]), tensor([[ 1,  0, -1]]))
    """
    nodes, edges = torch.ops.nagsample.random_walk(
        row,
        col,
        start,
        walk_length,
        as_float(p),
        as_float(q),
        coalesced,
        num_nodes,
        return_edge_indices,
        as_seed(seed),
    )
    if return_edge_indices:
        return nodes, edges
    return nodes


@fake_random("random_walk")
def _fake_random_walk(
    row: Tensor,
    col: Tensor,
    start: Tensor,
    walk_length: int,
    p: float = 1,
    q: float = 1,
    coalesced: bool = True,
    num_nodes: int | None = None,
    return_edge_indices: bool = False,
    *_: Any,
) -> tuple[Tensor, Tensor]:
    walks = start.shape[0]
    edges = indices(row, walks if return_edge_indices else 0, walk_length)
    return indices(row, walks, walk_length + 1), edges


def random_walk_in_csr(
    rowptr: Tensor, col: Tensor, start: Tensor, walk_length: int, p: float, q: float
) -> Tensor:
    """`random_walk` on a graph in CSR form, which reads only the entries that the walks reach.

    Unless `q` is 1, each node's part of `col` must ascend. That is not checked.

    >>> rowptr, col = torch.tensor([0, 1, 2]), torch.tensor([1, 0])
    >>> ns.ops.graph.random_walk_in_csr(rowptr, col, torch.tensor([1]), 2, 1.0, 1.0)
    tensor([[1, 0, 1]])
    """
    return torch.ops.nagsample._random_walk_in_csr(rowptr, col, start, walk_length, p, q)


@fake_random("_random_walk_in_csr")
def _fake_random_walk_in_csr(
    rowptr: Tensor, col: Tensor, start: Tensor, walk_length: int, *_: Any
) -> Tensor:
    return indices(rowptr, start.shape[0], walk_length + 1)


@check_types
def neighbor_sampler(
    start: Tensor, rowptr: Tensor, size: float | int, seed: int | None = None
) -> Tensor:
    """Draws some edges of each node uniformly, as `torch_cluster.neighbor_sampler` does.

    For several hops, weights or a subgraph, use `neighbor_sample`.

    Args:
        start: `[starts]` of integers, the nodes. A repeated node draws anew.
        rowptr: `[nodes + 1]` of integers. Node `v` has the edges from `rowptr[v]` up to
            `rowptr[v + 1]`.
        size: Up to and including 1, the share of its edges that each node draws, rounded up. Above
            1, the most edges that it draws, rounded down.
        seed: An integer that fixes the draw. By default one is drawn from PyTorch's CPU generator.

    Returns:
        `[drawn]` of int64, the edges' positions, start by start and ascending for each.

    >>> ns.neighbor_sampler(torch.tensor([1, 0]), torch.tensor([0, 2, 5]), size=3)
    tensor([2, 3, 4, 0, 1])
    """
    return torch.ops.nagsample.neighbor_sampler(start, rowptr, as_float(size), as_seed(seed))


@fake_random("neighbor_sampler")
def _fake_neighbor_sampler(start: Tensor, *_: Any) -> Tensor:
    return indices(start, unknown_length())


def torch_cluster_sampler(
    start: Tensor, rowptr: Tensor, size: float | int, seed: int | None
) -> Tensor:
    """The operator of `compat.torch_cluster.neighbor_sampler`, which describes it."""
    return torch.ops.nagsample._torch_cluster_sampler(start, rowptr, as_float(size), as_seed(seed))


fake_random("_torch_cluster_sampler")(_fake_neighbor_sampler)


def lift_edges(edge_index: Tensor, parents: Tensor) -> tuple[Tensor, Tensor]:
    """Keeps the edges whose ends have different parents, as pairs of those parents.

    Args:
        edge_index: `[2, edges]` of integers.
        parents: `[nodes]` of integers.

    Returns:
        `(lifted, idx)` of int64: the `[2, kept]` pairs, and their `[kept]` ascending positions in
        `edge_index`.

    >>> found = ns.ops.graph.lift_edges(torch.tensor([[0, 2], [1, 1]]), torch.tensor([5, 5, 7]))
    >>> [part.tolist() for part in found]
    [[[7], [5]], [1]]
    """
    return torch.ops.nagsample._lift_edges(edge_index, parents)


@fake("_lift_edges")
def _fake_lift_edges(edge_index: Tensor, parents: Tensor) -> tuple[Tensor, Tensor]:
    kept = unknown_length()
    return indices(edge_index, 2, kept), indices(edge_index, kept)
