"""MXNet's samplers of a CSR graph."""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

from .._errors import naming
from .._selection import _ragged
from ..ops._arguments import as_seed, expect
from ..ops.graph import neighbor_sample
from ..ops.group import consecutive_cluster, group_by
from ..ops.select import gather_rows


def _padded(values: Tensor, length: int) -> Tensor:
    return torch.cat([values, values.new_full((length - len(values),), -1)])


def _sample_one(
    csr: Tensor, probability: Tensor | None, fanouts: list[int], room: int, seeds: Tensor, seed: int
) -> list[Tensor]:
    sample = neighbor_sample(
        csr.crow_indices(),
        csr.col_indices(),
        seeds,
        fanouts,
        None,
        probability,
        None,
        False,
        room,
        seed,
    )
    count = len(sample.nodes)
    ranks, order = consecutive_cluster(sample.nodes)
    vertices = sample.nodes[order]
    by_column = group_by(ranks[sample.src], count)[1]
    pointers, by_row = group_by(ranks[sample.dst[by_column]], room)
    columns, ids = gather_rows([csr.col_indices(), csr.values()], sample.edge_id[by_column[by_row]])
    layers = _ragged.owners(_ragged.pointers_of(sample.nodes_per_hop), count)[order]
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
    if not isinstance(csr, Tensor) or csr.layout != torch.sparse_csr:
        raise TypeError(
            f"csr must be a torch.sparse_csr tensor, not {getattr(csr, 'layout', type(csr))}"
        )
    if csr.dim() != 2 or csr.shape[0] != csr.shape[1]:
        raise ValueError(f"csr must be square, but has the shape {list(csr.shape)}")
    expect(int, num_hops=num_hops, num_neighbor=num_neighbor, max_num_vertices=max_num_vertices)
    for name, value, least in (
        ("num_hops", num_hops, 0),
        ("num_neighbor", num_neighbor, -1),
        ("max_num_vertices", max_num_vertices, 0),
    ):
        if value < least:
            raise ValueError(f"{name} must be at least {least}, not {value}")
    draws = torch.ops.nagsample._random_bits(len(seed_arrays), as_seed(seed), torch.device("cpu"))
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


def csr_neighbor_uniform_sample(
    csr: Tensor,
    *seed_arrays: Tensor,
    num_hops: int = 1,
    num_neighbor: int = 2,
    max_num_vertices: int = 100,
    seed: int | None = None,
) -> list[Tensor]:
    """A subgraph for each seed array, along the rows of a square CSR tensor of edge ids.

    Gives all the vertex arrays (ascending ids, then -1, with the count last), then all the graphs
    (CSR, a row for each vertex), then all the layer arrays (each vertex's hop, then -1).

    >>> csr = torch.tensor([[0, 1, 0], [0, 0, 2], [3, 0, 0]]).to_sparse_csr()
    >>> ns.csr_neighbor_uniform_sample(csr, torch.tensor([0]), max_num_vertices=3)[0]
    tensor([ 0,  1, -1,  2])
    """
    return _sample_all(csr, None, seed_arrays, num_hops, num_neighbor, max_num_vertices, seed)


def csr_neighbor_non_uniform_sample(
    csr: Tensor,
    probability: Tensor,
    *seed_arrays: Tensor,
    num_hops: int = 1,
    num_neighbor: int = 2,
    max_num_vertices: int = 100,
    seed: int | None = None,
) -> list[Tensor]:
    """`csr_neighbor_uniform_sample`, with neighbours weighed by `probability`.

    The vertices' probabilities, padded with -1, come between the graphs and the layers.

    >>> csr = torch.tensor([[0, 1, 2], [0, 0, 3], [4, 0, 0]]).to_sparse_csr()
    >>> weights, seeds = torch.tensor([1.0, 0, 1]), torch.tensor([0])
    >>> ns.csr_neighbor_non_uniform_sample(csr, weights, seeds, max_num_vertices=3)[0]
    tensor([ 0,  2, -1,  2])
    """
    if not isinstance(probability, Tensor) or not probability.is_floating_point():
        found = getattr(probability, "dtype", type(probability).__name__)
        raise TypeError(f"probability must be a tensor of floats, not {found}")
    return _sample_all(
        csr, probability, seed_arrays, num_hops, num_neighbor, max_num_vertices, seed
    )
