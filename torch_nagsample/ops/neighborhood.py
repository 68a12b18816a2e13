"""The nodes near some seeds, by edges or by distance."""

from typing import Any

import torch
from torch import Tensor

from ._arguments import as_nodes, expect
from ._fake import fake, indices, unknown_length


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
    """
    if not torch.jit.is_scripting():
        expect(Tensor, edge_index=edge_index)
        expect(int, num_hops=num_hops, num_nodes=num_nodes)
        expect(str, flow=flow)
    seeds = as_nodes(node_idx, "node_idx", edge_index.device)
    return torch.ops.nagsample.k_hop_subgraph(
        seeds, num_hops, edge_index, relabel_nodes, num_nodes, flow, directed
    )


def radius_nodes(
    pos: Tensor,
    seeds: Tensor | int | list[int],
    r: float | int,
    batch: Tensor | None = None,
    k_max: int | None = None,
    cylindrical: bool = False,
) -> tuple[Tensor, Tensor]:
    """`(idx, pointers)`: for each seed, the nodes of its batch item nearer than `r`, ascending.

    `k_max` keeps the nearest, the lower index on a tie. `cylindrical` ignores z.
    """
    if not torch.jit.is_scripting():
        expect(Tensor, pos=pos, batch=batch)
        expect(float, r=r)
        expect(int, k_max=k_max)
    centres = as_nodes(seeds, "seeds", pos.device)
    radius = float(r) if isinstance(r, int) else r
    return torch.ops.nagsample.radius_nodes(pos, centres, radius, batch, k_max, cylindrical)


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


@fake("radius_nodes")
def _fake_radius_nodes(pos: Tensor, seeds: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
    return indices(pos, unknown_length()), indices(pos, seeds.numel() + 1)
