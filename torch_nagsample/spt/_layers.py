"""SPT's layers on the fused operators.

Each function takes the place of a method, and gets that method as `stock` for the cases that it
does not serve. The modules and their parameters stay SPT's.
"""

import importlib
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from torch import Tensor, nn

from .._torch_private import has_hooks
from ..ops.attention import graph_attention, sort_edges
from ..ops.group import aggregate, group_by
from ..ops.segment import graph_mlp, graph_norm, unit_sphere

Stock = Callable[..., Any]


@dataclass
class ForwardPass:
    """What the layers share during one call of the network."""

    # The MLP whose result only a max pool reads, so that the two can run as one.
    pooled_mlp: nn.Module | None = None
    prepared: dict[Any, tuple[Tensor, Any]] = field(default_factory=dict)


current_pass: ContextVar[ForwardPass | None] = ContextVar("current_pass", default=None)


def _once(index: Tensor, purpose: Any, prepare: Callable[[], Any]) -> Any:
    """Prepares something from an index once in a pass, however many layers ask for it."""
    prepared, key = (current_pass.get() or ForwardPass()).prepared, (id(index), purpose)
    if key not in prepared:
        prepared[key] = index, prepare()  # Holding the index keeps its id from being reused.
    return prepared[key][1]


def _items(batch: Tensor | None) -> Any:
    return None if batch is None else _once(batch, "items", lambda: group_by(batch))


def is_plain(module: Any, kind: type | None) -> bool:
    """Whether it is safe to compute what the module would, without calling it."""
    is_of_kind = type(module) is kind
    return is_of_kind and "forward" not in vars(module) and not has_hooks(module)


def _graph_norm_class() -> Any:
    return importlib.import_module("torch_geometric.nn").GraphNorm


def normalize(stock: Stock, norm: Any, x: Tensor, norm_index: Tensor | None) -> Any:
    if not is_plain(norm, _graph_norm_class()):
        return stock(norm, x, norm_index)
    return graph_norm(x, _items(norm_index), norm.weight, norm.bias, norm.mean_scale, norm.eps)


def can_fuse_mlp(mlp: Any) -> bool:
    """Whether it only repeats a linear map, a GraphNorm and a leaky ReLU, with equal settings."""
    modules, kinds = list(mlp.mlp), [nn.Linear, _graph_norm_class(), nn.LeakyReLU]
    return (
        len(modules) % 3 == 0
        and all(is_plain(module, kinds[i % 3]) for i, module in enumerate(modules))
        and all(linear.bias is None for linear in modules[::3])
        and len({(n.eps, a.negative_slope) for n, a in zip(modules[1::3], modules[2::3])}) == 1
    )


class _PendingMlp(NamedTuple):
    mlp: Any
    x: Tensor
    batch: Tensor | None

    def run(self, pool_index: Tensor | None = None, num_groups: int | None = None) -> Tensor:
        modules = list(self.mlp.mlp)
        layers = [
            (linear.weight, norm.weight, norm.bias, norm.mean_scale)
            for linear, norm in zip(modules[::3], modules[1::3])
        ]
        slope, eps = modules[2].negative_slope, modules[1].eps
        return graph_mlp(self.x, _items(self.batch), layers, slope, pool_index, num_groups, eps)


def run_mlp(stock: Stock, mlp: Any, x: Tensor, batch: Tensor | None = None) -> Any:
    if not can_fuse_mlp(mlp):
        return stock(mlp, x, batch)
    pending, this_pass = _PendingMlp(mlp, x, batch), current_pass.get()
    return pending if this_pass and this_pass.pooled_mlp is mlp else pending.run()


def max_pool(
    kind: type,
    stock: Stock,
    pool: Any,
    x_child: Any,
    x_parent: Tensor | None,
    index: Tensor,
    edge_attr: Tensor | None = None,
    num_pool: int | None = None,
) -> Any:
    if isinstance(x_child, _PendingMlp):
        return x_child.run(index, num_pool)
    if not is_plain(pool, kind):
        return stock(pool, x_child, x_parent, index, edge_attr, num_pool)
    return aggregate(x_child, index, "max", num_pool)


def to_unit_sphere(
    stock: Stock,
    norm: Any,
    pos: Tensor,
    idx: Tensor | None,
    w: Tensor | None = None,
    num_super: int | None = None,
) -> Any:
    if pos.requires_grad:
        return stock(norm, pos, idx, w, num_super)
    pos, diameter = unit_sphere(pos, idx, w, None if idx is None else num_super)
    return pos, (diameter + 1).log() if norm.log_diameter else diameter


def can_fuse_attention(block: Any) -> bool:
    encoders = block.q_rpe, block.k_rpe, block.v_rpe
    return (
        (block.attn_drop is None or not block.attn_drop.training)
        and block.q_delta_rpe is None
        and block.k_delta_rpe is None
        and all(encoder is None or is_plain(encoder, nn.Linear) for encoder in encoders)
        # SPT's own scales depend only on the node that asks.
        and getattr(block.qk_scale, "__qualname__", "") == "build_qk_scale_func.<locals>.f"
    )


def _scale_of_nodes(block: Any, edge_index: Tensor, nodes: int) -> Any:
    """SPT gives a number, or a scale for each edge."""
    of_edges = block.qk_scale

    def prepare() -> Any:
        scale = of_edges(edge_index[0])
        if not isinstance(scale, Tensor):
            return float(scale)
        return scale.new_zeros(nodes).scatter_(0, edge_index[0].long(), scale.flatten())

    formula = of_edges.__code__, *(cell.cell_contents for cell in of_edges.__closure__ or ())
    return _once(edge_index, formula, prepare)


def _encoders(block: Any) -> list[Any]:
    """The weights and biases that encode an edge for the query, the key and the value."""

    def weights(linear: Any, negated: bool = False) -> tuple[Tensor, Tensor | None] | None:
        if linear is None:
            return None
        weight, bias = -linear.weight if negated else linear.weight, linear.bias
        if not block.heads_share_rpe:
            return weight, bias
        heads = block.num_heads
        return weight.repeat(heads, 1), None if bias is None else bias.repeat(heads)

    of_query = block.k_rpe if block.q_rpe is None and block.qk_share_rpe else block.q_rpe
    return [weights(of_query, block.q_on_minus_rpe), weights(block.k_rpe), weights(block.v_rpe)]


def attend(
    stock: Stock, block: Any, x: Tensor, edge_index: Tensor, edge_attr: Tensor | None = None
) -> Any:
    if not can_fuse_attention(block):
        return stock(block, x, edge_index, edge_attr)
    nodes, heads = len(x), block.num_heads
    qkv = block.qkv(x if block.in_proj is None else block.in_proj(x))
    widths = [heads * block.qk_dim, heads * block.qk_dim, block.dim]
    q, k, v = (part.unflatten(1, (heads, -1)) for part in qkv.split(widths, 1))
    edges = _once(edge_index, "edges", lambda: sort_edges(edge_index, nodes))
    scale = _scale_of_nodes(block, edge_index, nodes)
    encoders = [] if edge_attr is None else _encoders(block)
    x = graph_attention(q, k, v, edges, scale, edge_attr, *encoders).flatten(1)
    for module in block.out_proj, block.out_drop:
        x = x if module is None else module(x)
    return x
