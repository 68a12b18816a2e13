"""The layers of a network, forward and backward."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

import torch_nagsample as ns

from . import compiling, plain_layers, workloads
from .cases import Budget, Contest, Size, case, peers

# Compiling takes many seconds for each size.
LEAST_SIZE_TO_COMPILE = 1_000_000


def training_contest(
    n: int,
    size: Size,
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
        compiled = compiling.compiled(plain)
        others[compiling.PEER] = lambda: step(compiled)
    moved = 2 * sum(tensor.nbytes for tensor in [*inputs, gradient])
    return Contest(
        lambda: step(ours),
        lambda: step(plain),
        others,
        moved,
        0.002,
        size=size,
        note=compiling.NOTE,
    )


@case(budget=Budget(launches=45, waits=1, bytes_per_element=2150, serial=260_000))
def graph_attention(n: int, shape: str, device: str) -> Contest:
    """With the widths of Superpoint Transformer for S3DIS, and with the sort of the edges."""
    edge_index, nodes = workloads.graph(n // 10, device)
    i = edge_index[0]
    heads, channels, features, scale = 16, 4, 32, 0.25
    q, k, v = torch.randn(3, nodes, heads, channels, device=device)
    edge_attr = torch.randn(len(i), features, device=device)
    weights = list(torch.randn(3, heads * channels, features, device=device) / features**0.5)
    biases = list(torch.randn(3, heads * channels, device=device))
    encoders = list(zip(weights, biases))
    scales = torch.full((nodes,), scale, device=device)
    arguments = q, k, v, plain_layers.sort_edges(edge_index, nodes), scales, edge_attr, *encoders

    def plain() -> Tensor:
        return plain_layers.graph_attention(*arguments)

    def by_pyg(peer: Any) -> Tensor:
        scores, values = plain_layers.scores_and_values(*arguments)
        shares = peer.utils.softmax(scores, i, num_nodes=nodes)
        return peer.utils.scatter(shares[..., None] * values, i, dim_size=nodes)

    def ours() -> Tensor:
        return ns.graph_attention(q, k, v, edge_index, scale, edge_attr, *encoders)

    inputs = [q, k, v, edge_attr, *weights, *biases]
    return training_contest(n, Size.edges(edge_index), device, ours, plain, by_pyg, inputs)


ITEMS, SLOPE, EPS = 4, 0.01, 1e-5


@functools.cache
def pyg_module(peer: Any, width: int) -> Any:
    return peer.nn.GraphNorm(width)


def pyg_norm(peer: Any, x: Tensor, items: plain_layers.Groups, *norm: Any) -> Tensor:
    parameters = dict(zip(("weight", "bias", "mean_scale"), norm))
    return torch.func.functional_call(pyg_module(peer, x.shape[1]), parameters, (x, *items))


def shuffled_groups(rows: int, device: str) -> tuple[Tensor, int]:
    """Each row's group, with about 32 rows in each, and the count of groups."""
    groups = max(rows // 32, ITEMS)
    return torch.randperm(rows, device=device) % groups, groups


@case(budget=Budget(launches=20, waits=1, bytes_per_element=410, serial=13_500))
def graph_norm(n: int, shape: str, device: str) -> Contest:
    """On 64 columns, with a leaky ReLU, and with the sort of the shuffled rows."""
    x = torch.randn(n // 10, 64, device=device)
    batch = shuffled_groups(len(x), device)[0] % ITEMS
    weight, bias, scale = torch.rand(3, 64, device=device) + 0.5
    arguments = x, (batch, ITEMS), weight, bias, scale, EPS
    return training_contest(
        n,
        Size.rows(x),
        device,
        lambda: ns.graph_norm(x, batch, weight, bias, scale, negative_slope=SLOPE),
        lambda: leaky_relu(plain_layers.graph_norm(*arguments), SLOPE),
        lambda peer: leaky_relu(pyg_norm(peer, *arguments), SLOPE),
        [x, weight, bias, scale],
    )


@case(budget=Budget(launches=79, waits=2, bytes_per_element=3250, serial=173_000))
def graph_mlp(n: int, shape: str, device: str) -> Contest:
    """Superpoint Transformer's three layers on the points, and their pool."""
    x = torch.randn(n // 10, 12, device=device)
    index, groups = shuffled_groups(len(x), device)
    batch, layers = index % ITEMS, []
    for inputs, outputs in itertools.pairwise([12, 32, 64, 128]):
        weight, bias, scale = torch.rand(3, outputs, device=device) + 0.5
        layers.append((torch.randn(outputs, inputs, device=device), weight, bias, scale))

    def plain() -> Tensor:
        return plain_layers.graph_mlp(x, (batch, ITEMS), layers, SLOPE, index, groups, EPS)

    def by_pyg(peer: Any) -> Tensor:
        normalize = functools.partial(pyg_norm, peer)
        rows = plain_layers.graph_mlp(x, (batch, ITEMS), layers, SLOPE, None, 0, EPS, normalize)
        return peer.nn.global_max_pool(rows, index, groups)

    def ours() -> Tensor:
        return ns.graph_mlp(x, batch, layers, SLOPE, index, groups)

    inputs = list(itertools.chain(*layers))
    return training_contest(n, Size.rows(x), device, ours, plain, by_pyg, inputs)


@case(budget=Budget(launches=18, waits=1, bytes_per_element=46, serial=10_600))
def unit_sphere(n: int, shape: str, device: str) -> Contest:
    """It has no backward pass."""
    pos = torch.rand(n // 10, 3, device=device)
    index, groups = shuffled_groups(len(pos), device)

    def fit(reduce: Callable[[str], Tensor]) -> Tensor:
        diameters = (reduce("max") - reduce("min")).amax(1, keepdim=True)
        centres = reduce("mean").index_select(0, index)
        return (pos - centres) / (diameters + 0.01).index_select(0, index)

    def reduce(how: str) -> Tensor:
        zeros, cells = pos.new_zeros(groups, 3), index[:, None].expand_as(pos)
        name = how if how == "mean" else f"a{how}"
        return zeros.scatter_reduce(0, cells, pos, name, include_self=False)

    def by_pyg(peer: Any) -> Tensor:
        return fit(lambda how: peer.utils.scatter(pos, index, 0, groups, how))[:1000].norm()

    def plain() -> Tensor:
        return fit(reduce)

    others = peers(device, torch_geometric=by_pyg)
    if device == "cpu" and n >= LEAST_SIZE_TO_COMPILE:
        compiled = compiling.compiled(plain)
        others[compiling.PEER] = lambda: compiled()[:1000].norm()
    return Contest(
        lambda: ns.unit_sphere(pos, index, None, groups)[0][:1000].norm(),
        lambda: plain()[:1000].norm(),
        others,
        2 * pos.nbytes + index.nbytes,
        size=Size.points(pos),
        note=compiling.NOTE,
    )
