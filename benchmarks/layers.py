"""The layers of a network, forward and backward, on a tenth of the size."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

import torch_nagsample as ns

from . import workloads
from .cases import Budget, Contest, case, peers

# Compiling takes many seconds for each size.
LEAST_SIZE_TO_COMPILE = 1_000_000


def training_contest(
    n: int,
    device: str,
    ours: Callable[[], Tensor],
    plain: Callable[[], Tensor],
    by_pyg: Callable[[Any], Tensor],
    inputs: list[Tensor],
) -> Contest:
    """Each contender gives a layer's result, and is timed with the gradients of `inputs`.

    `plain` is in stock PyTorch, and also runs compiled. `by_pyg` takes the package.
    """
    for tensor in inputs:
        tensor.requires_grad_()
    gradient = torch.randn_like(ours())

    def step(layer: Callable[..., Tensor], *arguments: Any) -> Tensor:
        out = layer(*arguments)
        results = out.detach(), *torch.autograd.grad(out, inputs, gradient)
        return torch.stack([result[:1000].norm() for result in results])

    others = peers(device, torch_geometric=lambda peer: step(by_pyg, peer))
    if device == "cpu" and n >= LEAST_SIZE_TO_COMPILE:
        compiled = torch.compile(plain, dynamic=False)
        others["torch.compile"] = lambda: step(compiled)
    moved = 2 * sum(tensor.nbytes for tensor in [*inputs, gradient])
    return Contest(lambda: step(ours), lambda: step(plain), others, moved, 0.002)


@case(budget=Budget(launches=45, waits=1, bytes_per_element=2150, serial=260_000))
def graph_attention(n: int, shape: str, device: str) -> Contest:
    """With the widths of Superpoint Transformer for S3DIS, and with the sort of the edges."""
    edge_index, nodes = workloads.graph(n // 10, device)
    i, j = edge_index
    heads, channels, features, scale = 16, 4, 32, 0.25
    q, k, v = torch.randn(3, nodes, heads, channels, device=device)
    edge_attr = torch.randn(len(i), features, device=device)
    weights = list(torch.randn(3, heads * channels, features, device=device) / features**0.5)
    biases = list(torch.randn(3, heads * channels, device=device))
    encoders = list(zip(weights, biases))

    def scores_and_values() -> tuple[Tensor, Tensor]:
        rows = (q * scale).index_select(0, i), k.index_select(0, j), v.index_select(0, j)
        queries, keys, values = (
            row + linear(edge_attr, *encoder).view_as(row) for row, encoder in zip(rows, encoders)
        )
        return (queries * keys).sum(2), values

    def plain() -> Tensor:
        scores, values = scores_and_values()
        zeros, index = scores.new_zeros(nodes, heads), i[:, None].expand_as(scores)
        greatest = zeros.scatter_reduce(0, index, scores.detach(), "amax", include_self=False)
        shares = (scores - greatest.index_select(0, i)).exp()
        shares = shares / zeros.index_add(0, i, shares).index_select(0, i)
        return torch.zeros_like(v).index_add(0, i, shares[..., None] * values)

    def by_pyg(peer: Any) -> Tensor:
        scores, values = scores_and_values()
        shares = peer.utils.softmax(scores, i, num_nodes=nodes)
        return peer.utils.scatter(shares[..., None] * values, i, dim_size=nodes)

    def ours() -> Tensor:
        return ns.graph_attention(q, k, v, edge_index, scale, edge_attr, *encoders)

    return training_contest(n, device, ours, plain, by_pyg, [q, k, v, edge_attr, *weights, *biases])
