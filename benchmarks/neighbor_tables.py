"""What is made of a table of neighbours: graphs of points and segments, and interpolations."""

from typing import Any

import torch
from torch import Tensor

import torch_nagsample as ns
from torch_nagsample import transforms as T
from torch_nagsample.ops.graph import lift_edges
from torch_nagsample.ops.select import interpolate_rows

from . import baseline
from .cases import Budget, Contest, Size, case, peers
from .preprocessing import town

K = 10


@case(budget=Budget(launches=44, waits=4, bytes_per_element=98, serial=28_000))
def trimmed_graph(n: int, shape: str, device: str) -> Contest:
    """`AdjacencyGraph`, `ConnectIsolated` and `to_trimmed`. The contenders give the weights."""
    data = town(n, device, 2)
    index, squares = data.neighbor_index[:, :K], data.neighbor_distance[:, :K]
    steps, count = T.Compose([T.AdjacencyGraph(K, 1), T.ConnectIsolated(1)]), data.num_nodes

    def directed() -> tuple[Tensor, Tensor]:
        sources = torch.arange(count, device=device).repeat_interleave(K)
        return torch.stack([sources, index.flatten()]), 1 / (1 + squares / squares.mean()).flatten()

    def stock() -> Tensor:
        edges, weights = directed()
        keys = edges[0].minimum(edges[1]) * count + edges[0].maximum(edges[1])
        return baseline.reduce(weights[:, None], keys.unique(return_inverse=True)[1], "mean")[:, 0]

    def by_pyg(package: Any) -> Tensor:
        edges, weights = directed()
        ordered = torch.stack([edges[0].minimum(edges[1]), edges[0].maximum(edges[1])])
        return package.utils.coalesce(ordered, weights, count, "mean")[1]

    return Contest(
        lambda: steps(data).to_trimmed().edge_attr,
        stock,
        peers(device, torch_geometric=by_pyg),
        24 * index.numel(),
        size=Size(index.numel(), "edges"),
        note="The peers do not look for isolated points.",
    )


@case(budget=Budget(launches=3, waits=1, bytes_per_element=23, serial=1500))
def interpolation(n: int, shape: str, device: str) -> Contest:
    """What `knn_interpolate` does after its search, for 3 neighbours and 32 features."""
    pos = town(n, device).pos
    index, squares = ns.nearest_neighbors(pos[::4], 3, pos)
    x = torch.rand(len(pos[::4]), 32, device=device)

    def stock() -> Tensor:
        weights = 1 / squares.clamp(min=1e-16)
        shares = weights / weights.sum(1, keepdim=True)
        return torch.nn.functional.embedding_bag(index, x, mode="sum", per_sample_weights=shares)

    return Contest(
        lambda: interpolate_rows(x, index, squares),
        stock,
        {},
        196 * len(pos),
        size=Size.points(pos),
        note="PyTorch's `embedding_bag` adds in float32, and ours in float64.",
    )


@case(budget=Budget(launches=3, waits=1, bytes_per_element=18, serial=1500))
def lifted_edges(n: int, shape: str, device: str) -> Contest:
    """The edges between the segments of a partition, from those between its points."""
    data = T.AdjacencyGraph(K)(town(n, device, 2))
    edges, parents = data.edge_index, ns.voxelize(data.pos, 2.0)[0]

    def stock() -> Tensor:
        lifted = parents[edges]
        return lifted[:, lifted[0] != lifted[1]]

    return Contest(
        lambda: lift_edges(edges, parents)[0],
        stock,
        {},
        24 * edges.shape[1],
        size=Size.edges(edges),
    )
