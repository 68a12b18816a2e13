"""Pairs, walks, subsets of edges and k-hop subgraphs, beside torch_cluster and pyg-lib."""

from typing import Any

import torch
from torch import Tensor

import torch_nagsample as ns
from torch_nagsample.ops.graph import random_walk_in_csr

from . import workloads
from .cases import Budget, Contest, Size, case, peers

STEPS = 20


def undirected(n: int, device: str) -> tuple[Tensor, Tensor, Tensor]:
    """`(row, col, rowptr)` of n edges that come in both directions, sorted as PyG sorts them."""
    edges, nodes = workloads.graph(n, device)
    row, col = torch.cat([edges[:, ::2], edges[:, ::2].flip(0)], 1)
    order = (row * nodes + col).argsort()
    return row[order], col[order], ns.group_by(row, nodes)[0]


@case(budget=Budget(launches=215, waits=16, bytes_per_element=3200, serial=55_000))
def graclus_cluster(n: int, shape: str, device: str) -> Contest:
    row, col, rowptr = undirected(n, device)
    arguments = row, col, ((row + 1) * (col + 1) % 1009).float(), len(rowptr) - 1
    nodes = torch.arange(len(rowptr) - 1, device=device)

    def clusters(package: Any) -> Tensor:
        return (package.graclus_cluster(*arguments) == nodes).sum()

    return Contest(
        lambda: clusters(ns),
        None,
        peers(device, torch_cluster=clusters),
        20 * n + nodes.nbytes,
        0.1,
        size=Size.edges(col),
    )


@case(budget=Budget(launches=2, waits=1, bytes_per_element=140, serial=3400))
def random_walk(n: int, shape: str, device: str) -> Contest:
    """n uniform steps on a graph in CSR form, as PyG's Node2Vec asks for them."""
    _, col, rowptr = undirected(n, device)
    start = rowptr.diff().nonzero()[:, 0]
    arguments = rowptr, col, start, STEPS, 1.0, 1.0

    def stock() -> int:
        path = [start]
        for _ in range(STEPS):
            first, degree = rowptr[path[-1]], rowptr[path[-1] + 1] - rowptr[path[-1]]
            path.append(col[first + (torch.rand(len(start), device=device) * degree).long()])
        return torch.stack(path, 1).numel()

    others = peers(
        device,
        pyg_lib=lambda _: torch.ops.pyg.random_walk(*arguments).numel(),
        torch_cluster=lambda _: torch.ops.torch_cluster.random_walk(*arguments)[0].numel(),
    )
    return Contest(
        lambda: random_walk_in_csr(*arguments).numel(), stock, others, 32 * n, size=Size.edges(col)
    )


@case(budget=Budget(launches=30, waits=3, bytes_per_element=820, serial=38_000))
def biased_walk(n: int, shape: str, device: str) -> Contest:
    """n steps with p = 0.5 and q = 2, from a list of edges."""
    row, col, rowptr = undirected(n, device)
    start = torch.arange(len(rowptr) - 1, device=device)

    def walk(package: Any) -> int:
        return package.random_walk(row, col, start, STEPS, 0.5, 2.0, num_nodes=len(start)).numel()

    return Contest(
        lambda: walk(ns), None, peers(device, torch_cluster=walk), 48 * n, size=Size.edges(col)
    )


@case(budget=Budget(launches=10, waits=1, bytes_per_element=52, serial=5900))
def neighbor_sampler(n: int, shape: str, device: str) -> Contest:
    rowptr = undirected(n, device)[2]
    start = torch.randperm(len(rowptr) - 1, device=device)

    def draw(package: Any) -> int:
        return len(package.neighbor_sampler(start, rowptr, 10))

    return Contest(
        lambda: draw(ns),
        None,
        peers(device, torch_cluster=draw),
        104 * len(start),
        size=Size(int(rowptr[-1]), "edges"),
    )


@case(budget=Budget(launches=116, waits=28, bytes_per_element=390, serial=36_000))
def k_hop_csc(n: int, shape: str, device: str) -> Contest:
    """The subgraphs within two hops of four nodes, one by one, in a sorted graph."""
    colptr, row, _ = ns.to_csc(*workloads.graph(n, device))
    seeds = torch.arange(4, device=device).split(1)

    def sources_of(nodes: Tensor) -> Tensor:
        degrees = colptr[nodes + 1] - colptr[nodes]
        shifts = (colptr[nodes + 1] - degrees.cumsum(0)).repeat_interleave(degrees)
        return row[shifts + torch.arange(len(shifts), device=device)]

    def stock(nodes: Tensor) -> int:
        for _ in range(2):
            nodes = torch.cat([nodes, sources_of(nodes)]).unique()
        labels = torch.full_like(colptr, -1)
        labels[nodes] = torch.arange(len(nodes), device=device)
        sources = labels[sources_of(nodes)]
        return len(sources[sources >= 0])

    def by_pyg_lib(peer: Any) -> int:
        samples = (peer.sampler.neighbor_sample(colptr, row, x, [-1, -1], csc=True) for x in seeds)
        return sum(len(peer.sampler.subgraph(colptr, row, sample[2])[1]) for sample in samples)

    def subgraphs() -> list[tuple[Tensor, Tensor, Tensor, Tensor]]:
        return [ns.k_hop_csc(colptr, row, seed, 2, relabel_nodes=True) for seed in seeds]

    return Contest(
        lambda: sum(len(edge_id) for *_, edge_id in subgraphs()),
        lambda: sum(map(stock, seeds)),
        peers(device, pyg_lib=by_pyg_lib),
        sum(sources_of(nodes).nbytes + 3 * edge_id.nbytes for nodes, *_, edge_id in subgraphs()),
        size=Size.edges(row),
    )
