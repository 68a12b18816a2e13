"""Typed, temporal and link sampling, beside PyG's loaders on pyg-lib."""

import functools
from typing import Any

import torch
from torch import Tensor

import torch_nagsample as ns

from . import workloads
from .cases import Budget, Contest, Size, case, peers

FANOUTS, FEATURES = [15, 10, 5], 64
BUYS, SOLD = ("user", "buys", "item"), ("item", "sold_to", "user")
KNOWS = "user", "knows", "user"


def shop(n: int, device: str) -> tuple[dict[Any, Tensor], dict[str, int]]:
    """The power-law graph, with a fifth of its nodes as items. Edges between items are dropped."""
    edges, nodes = workloads.graph(n, device)
    counts = {"user": nodes - nodes // 5, "item": nodes // 5}
    is_item = edges >= counts["user"]
    local = edges - counts["user"] * is_item
    source, target = is_item
    masks = {BUYS: ~source & target, SOLD: source & ~target, KNOWS: ~source & ~target}
    return {kind: local[:, mask] for kind, mask in masks.items()}, counts


@case(budget=Budget(launches=95, waits=3, bytes_per_element=530, serial=50_000))
def typed_sample(n: int, shape: str, device: str) -> Contest:
    """Two hops from 1,024 users, along three types of edges with times."""
    edges, counts = shop(n, device)
    times = {kind: torch.randint(1000, x.shape[1:], device=device) for kind, x in edges.items()}
    graph = ns.TypedGraph(edges, counts, edge_time=times)
    seeds = ns.random_subset(counts["user"], 1024, 0, device)
    limits = torch.randint(500, 1000, seeds.shape, device=device)

    def ours() -> int:
        return sum(
            map(len, graph.sample({"user": seeds}, FANOUTS[:2], {"user": limits}).src.values())
        )

    @functools.cache
    def pygs_sampler() -> Any:
        from torch_geometric.data import HeteroData
        from torch_geometric.sampler import NeighborSampler, NodeSamplerInput

        data = HeteroData({kind: {"num_nodes": count} for kind, count in counts.items()})
        for kind, ends in edges.items():
            data[kind].edge_index, data[kind].time = ends, times[kind]
        sampler = NeighborSampler(data, FANOUTS[:2], time_attr="time")
        return functools.partial(
            sampler.sample_from_nodes, NodeSamplerInput(None, seeds, limits, "user")
        )

    others = peers(device, pyg_lib=lambda _: sum(map(len, pygs_sampler()().row.values())))
    return Contest(
        ours, None, others, 48 * ours(), 0.1, size=Size(sum(map(len, times.values())), "edges")
    )


def epochs(name: str, data: Any, *arguments: Any, **options: Any) -> Contest:
    """An epoch of our loader of that name, and of PyG's."""
    import torch_geometric.loader

    loader = functools.cache(lambda side: getattr(side, name)(data, *arguments, **options))

    def epoch(side: Any) -> int:
        return sum(batch.num_nodes for batch in loader(side))

    others = peers("cpu", pyg_lib=lambda _: epoch(torch_geometric.loader))
    return Contest(
        lambda: epoch(ns.pyg),
        None,
        others,
        700 * epoch(ns.pyg),
        0.1,
        size=Size(data.num_edges, "edges"),
    )


def plain_graph(n: int, seeds: int = 4096) -> tuple[Any, Tensor]:
    from torch_geometric.data import Data

    edges, nodes = workloads.graph(n, "cpu")
    return Data(torch.rand(nodes, FEATURES), edges), ns.random_subset(nodes, seeds, 0)


def in_worker(n: int) -> Contest:
    """Twelve batches, since the first three mostly pay for the worker's start."""
    data, seeds = plain_graph(n, 12 * 1024)
    return epochs("NeighborLoader", data, FANOUTS, seeds, batch_size=1024, num_workers=1)


def typed(n: int) -> Contest:
    from torch_geometric.data import HeteroData

    edges, counts = shop(n, "cpu")
    data = HeteroData({kind: {"x": torch.rand(count, FEATURES)} for kind, count in counts.items()})
    for kind, ends in edges.items():
        data[kind].edge_index = ends
    seeds = "user", ns.random_subset(counts["user"], 4096, 0)
    return epochs("NeighborLoader", data, FANOUTS, seeds, batch_size=1024)


def temporal(n: int) -> Contest:
    data, seeds = plain_graph(n)
    data.time = torch.randint(10**6, (data.num_nodes,))
    return epochs("NeighborLoader", data, FANOUTS, seeds, time_attr="time", batch_size=1024)


def links(n: int) -> Contest:
    """A batch of 256 links with as many negatives has 1,024 ends."""
    data = plain_graph(n)[0]
    options = {"neg_sampling": "binary", "batch_size": 256}
    return epochs("LinkNeighborLoader", data, FANOUTS, data.edge_index[:, :1024], **options)
