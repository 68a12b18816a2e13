"""MXNet's samplers of a CSR graph."""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

from .._errors import naming
from ..ops._arguments import as_seed, check_types
from ..ops.graph import neighbor_sample
from ..ops.group import consecutive_cluster, group_by
from ..ops.sample import random_bits
from ..ops.select import gather_rows, segment_owners


def _padded(values: Tensor, length: int) -> Tensor:
    return torch.cat([values, values.new_full((length - len(values),), -1)])


def _sample_one(
    csr: Tensor, probability: Tensor | None, fanouts: list[int], room: int, seeds: Tensor, seed: int
) -> list[Tensor]:
    colptr, row = csr.crow_indices(), csr.col_indices()
    sample = neighbor_sample(
        colptr, row, seeds, fanouts, node_weight=probability, max_nodes=room, seed=seed
    )
    count = len(sample.nodes)
    ranks, order = consecutive_cluster(sample.nodes)
    vertices = sample.nodes[order]
    # Two stable sorts order the edges by row, and within each row by column.
    by_column = group_by(ranks[sample.src], count)[1]
    pointers, by_row = group_by(ranks[sample.dst[by_column]], room)
    columns, ids = gather_rows([row, csr.values()], sample.edge_id[by_column[by_row]])
    hop_pointers = torch.nn.functional.pad(sample.nodes_per_hop.cumsum(0), (1, 0))
    layers = segment_owners(hop_pointers, count, True)[order]
    return [
        torch.cat([_padded(vertices, room), vertices.new_full((1,), count)]),
        torch.sparse_csr_tensor(
            pointers, columns.long(), ids, (room, csr.shape[1]), check_invariants=False
        ),
        *([] if probability is None else [_padded(probability[vertices], room)]),
        _padded(layers, room),
    ]


def _sample_all(
    csr: Tensor,
    probability: Tensor | None,
    seed_arrays: Sequence[Tensor],
    num_hops: int,
    num_neighbor: int,
    max_num_vertices: int,
    seed: int | None,
) -> list[Tensor]:
    if csr.layout != torch.sparse_csr:
        raise TypeError(f"csr must be a torch.sparse_csr tensor, not {csr.layout}")
    if csr.dim() != 2 or csr.shape[0] != csr.shape[1]:
        raise ValueError(f"csr must be square, but has the shape {list(csr.shape)}")
    for name, value, least in (
        ("num_hops", num_hops, 0),
        ("num_neighbor", num_neighbor, -1),
        ("max_num_vertices", max_num_vertices, 0),
    ):
        if value < least:
            raise ValueError(f"{name} must be at least {least}, not {value}")
    draws = random_bits(len(seed_arrays), as_seed(seed), torch.device("cpu"))
    sample_one = functools.partial(
        _sample_one, csr, probability, [num_neighbor] * num_hops, max_num_vertices
    )

    def sample(position: int) -> list[Tensor]:
        with naming(f"seed array {position}, with max_num_vertices={max_num_vertices}"):
            return sample_one(seed_arrays[position], int(draws[position]))

    # A GPU is parallel within each call, and another thread would not be on the caller's stream.
    threads = min(len(seed_arrays), torch.get_num_threads()) if csr.is_cpu else 1
    if threads > 1:
        with ThreadPoolExecutor(threads) as pool:
            subgraphs = list(pool.map(sample, range(len(seed_arrays))))
    else:
        subgraphs = list(map(sample, range(len(seed_arrays))))
    return [array for kind in zip(*subgraphs) for array in kind]


@check_types
def csr_neighbor_uniform_sample(
    csr: Tensor,
    *seed_arrays: Tensor,
    num_hops: int = 1,
    num_neighbor: int = 2,
    max_num_vertices: int = 100,
    seed: int | None = None,
) -> list[Tensor]:
    """Samples a subgraph around each array of seeds, as MXNet's operator of this name does.

    Args:
        csr: A square `torch.sparse_csr` tensor. Row `v` has the neighbours of vertex `v`, and the
            values are edge ids.
        seed_arrays: For each subgraph, a 1-D tensor of the vertices to start from.
        num_hops: How many edges away from a seed a vertex may be.
        num_neighbor: How many edges each vertex draws, or -1 for all.
        max_num_vertices: The most vertices in a subgraph.
        seed: An integer that fixes the draw. By default one is drawn from PyTorch's CPU generator.

    Returns:
        One list with the vertex arrays of all subgraphs, then their graphs, then their layer
        arrays. A vertex array is `[max_num_vertices + 1]`: ascending ids padded with -1, and last
        their count. A graph is a CSR tensor of `[max_num_vertices, vertices of csr]`, with the
        edges that each vertex drew. A layer array is `[max_num_vertices]`: each vertex's hop,
        padded with -1.

    >>> csr = torch.tensor([[0, 1, 0], [0, 0, 2], [3, 0, 0]]).to_sparse_csr()
    >>> ns.csr_neighbor_uniform_sample(csr, torch.tensor([0]), max_num_vertices=3)[0]
    tensor([ 0,  1, -1,  2])
    """
    return _sample_all(csr, None, seed_arrays, num_hops, num_neighbor, max_num_vertices, seed)


@check_types
def csr_neighbor_non_uniform_sample(
    csr: Tensor,
    probability: Tensor,
    *seed_arrays: Tensor,
    num_hops: int = 1,
    num_neighbor: int = 2,
    max_num_vertices: int = 100,
    seed: int | None = None,
) -> list[Tensor]:
    """Samples subgraphs with weighted neighbours, as MXNet's operator of this name does.

    Args:
        csr, seed_arrays, num_hops, num_neighbor, max_num_vertices, seed: As for
            `csr_neighbor_uniform_sample`.
        probability: `[vertices]` of floats. A neighbour is drawn in proportion to its entry.

    Returns:
        The list of `csr_neighbor_uniform_sample`, with one more array for each subgraph between the
        graphs and the layers: `[max_num_vertices]`, its vertices' probabilities, padded with -1.

    >>> csr = torch.tensor([[0, 1, 2], [0, 0, 3], [4, 0, 0]]).to_sparse_csr()
    >>> weights, seeds = torch.tensor([1.0, 0, 1]), torch.tensor([0])
    >>> ns.csr_neighbor_non_uniform_sample(csr, weights, seeds, max_num_vertices=3)[0]
    tensor([ 0,  2, -1,  2])
    """
    if not probability.is_floating_point():
        raise TypeError(f"probability must be a tensor of floats, not {probability.dtype}")
    return _sample_all(
        csr, probability, seed_arrays, num_hops, num_neighbor, max_num_vertices, seed
    )
