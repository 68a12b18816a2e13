"""The layers of Superpoint Transformer, on the fused operators."""

import itertools
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..ops.attention import SortedEdges, graph_attention
from ..ops.group import aggregate
from ..ops.segment import graph_mlp, graph_norm

SLOPE = 0.01
# The widths of a head's queries and keys, and of the encoded features of an edge or a segment.
KEY_WIDTH, ENCODED_WIDTH = 4, 32
_EPS = 1e-5

Items = tuple[Tensor, Tensor] | None  # What `group_by` gives for a batch's items.


def linear(inputs: int, outputs: int, bias: bool = True) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias)
    nn.init.xavier_uniform_(layer.weight, nn.init.calculate_gain("leaky_relu"))
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


class Norm(nn.Module):
    """`graph_norm`. One that stores statistics uses those in evaluation mode."""

    mean: Tensor
    variance: Tensor

    def __init__(self, width: int, stores: bool) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))
        self.mean_scale = nn.Parameter(torch.ones(width))
        self.stores, self.is_calibrating = stores, False
        if stores:
            self.register_buffer("mean", torch.zeros(width))
            self.register_buffer("variance", torch.ones(width))

    @property
    def is_fixed(self) -> bool:
        return self.stores and not self.training

    def forward(self, x: Tensor, items: Items) -> Tensor:
        if not self.is_fixed:
            return graph_norm(x, items, self.weight, self.bias, self.mean_scale, _EPS)
        if self.is_calibrating:
            self.variance[:], self.mean[:] = torch.var_mean(x, 0, correction=0)
        centre = self.mean_scale * self.mean
        gain = self.weight * (self.variance + (self.mean - centre).square() + _EPS).rsqrt()
        return torch.addcmul(self.bias - gain * centre, x, gain)


class MLP(nn.Module):
    """Linear maps, each with a norm and a leaky ReLU. A max-pool may follow."""

    def __init__(self, widths: list[int], stores: bool) -> None:
        super().__init__()
        self.linears = nn.ModuleList(linear(*pair, False) for pair in itertools.pairwise(widths))
        self.norms = nn.ModuleList(Norm(width, stores) for width in widths[1:])

    def forward(
        self, x: Tensor, items: Items, parents: Tensor | None = None, count: int | None = None
    ) -> Tensor:
        pairs: list = list(zip(self.linears, self.norms))
        if not self.norms[0].is_fixed:
            layers = [(own.weight, norm.weight, norm.bias, norm.mean_scale) for own, norm in pairs]
            return graph_mlp(x, items, layers, SLOPE, parents, count, _EPS)
        for own, norm in pairs:
            x = functional.leaky_relu_(norm(own(x), items), SLOPE)
        return x if parents is None else aggregate(x, parents, "max", count)


class Graph(NamedTuple):
    """What all the layers on one level share."""

    items: Items
    places: Tensor  # Each node's parent's diameter, and its place in that parent.
    features: list[Tensor]  # The segments' own, encoded, if the model has any.
    edges: SortedEdges
    edge_features: Tensor
    scale: Tensor


class Attention(nn.Module):
    """A residual block of self-attention, in which edges change the queries, keys and values."""

    def __init__(self, width: int, heads: int, stores: bool) -> None:
        super().__init__()
        self.heads, self.widths = heads, [heads * KEY_WIDTH, heads * KEY_WIDTH, width]
        self.norm = Norm(width, stores)
        self.qkv = linear(width, sum(self.widths))
        self.q_rpe, self.k_rpe, self.v_rpe = (linear(ENCODED_WIDTH, own) for own in self.widths)
        self.out_proj = linear(width, width)

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        parts = self.qkv(self.norm(x, graph.items)).split(self.widths, 1)
        q, k, v = (part.unflatten(1, (self.heads, -1)) for part in parts)
        encoders = [(own.weight, own.bias) for own in (self.q_rpe, self.k_rpe, self.v_rpe)]
        found = graph_attention(q, k, v, graph.edges, graph.scale, graph.edge_features, *encoders)
        return x + self.out_proj(found.flatten(1))


class Stage(nn.Module):
    """An MLP on a level's joined inputs, and then blocks of attention."""

    def __init__(self, inputs: int, width: int, heads: int, blocks: int, stores: bool) -> None:
        super().__init__()
        self.in_mlp = MLP([inputs, width, width], stores)
        self.blocks = nn.ModuleList(Attention(width, heads, stores) for _ in range(blocks))

    def forward(self, inputs: list[Tensor], graph: Graph) -> Tensor:
        x = self.in_mlp(torch.cat([graph.places, *inputs], 1), graph.items)
        for block in self.blocks:
            x = block(x, graph)
        return x
