"""Layers of a network that work on segments: the items of a batch, or the groups of a hierarchy."""

from typing import Any

import torch
from torch import Tensor

from ._arguments import as_float, check_types
from ._fake import fake, given_or_unknown, indices, pointer_count

_NORM_FIELDS = 5
_POOL_LAYOUT = 5


def _layout(
    index: Tensor | tuple[Tensor, Tensor] | None, name: str, count: int | None = None
) -> list[Tensor]:
    """Lists the rows by item, unless there is one item or the caller has done that."""
    if index is None:
        return []
    if isinstance(index, Tensor):
        pointers, order = torch.ops.nagsample._list_items(index, name, count)
    else:
        pointers, order = index
    return [pointers, order]


@check_types
def graph_norm(
    x: Tensor,
    batch: Tensor | tuple[Tensor, Tensor] | None,
    weight: Tensor,
    bias: Tensor,
    mean_scale: Tensor,
    eps: float | int = 1e-5,
    negative_slope: float | int = 1.0,
) -> Tensor:
    """PyG's `GraphNorm` and a leaky ReLU in one, which saves only `x`, its grouping and statistics.

    In each item and column, with `o = x - mean_scale * mean(x)`, the result is the leaky ReLU of
    `weight * o / sqrt(mean(o ** 2) + eps) + bias`.

    It computes in float32, or in float64 if `x` is, and totals the statistics in float64. Under
    autocast it returns float32. Gradients reach `x` and the parameters, but there is no second
    derivative.

    Args:
        x: `[n, columns]` of floats.
        batch: `[n]` of integers in any order, each row's item, or None for one item. Items may be
            empty. To sort once for many calls, pass what `group_by(batch)` returns. A GPU then
            never waits, so it checks only the lengths of that pair.
        weight, bias, mean_scale: `[columns]` of floats.
        eps: What is added to the variance.
        negative_slope: The slope of the leaky ReLU below 0. With 1 there is no activation.

    Returns:
        `[n, columns]` of the type of `x`.

    >>> x, batch = torch.tensor([[1.0], [30], [3], [10]]), torch.tensor([0, 1, 0, 1])
    >>> ns.graph_norm(x, batch, torch.ones(1), torch.zeros(1), torch.ones(1), eps=0).T
    tensor([[-1.,  1.,  1., -1.]])
    """
    layout, parameters = _layout(batch, "batch"), [weight, bias, mean_scale]
    return torch.ops.nagsample._graph_mlp(
        x, layout, parameters, as_float(eps), as_float(negative_slope), True
    )[0]


@check_types
def graph_mlp(
    x: Tensor,
    batch: Tensor | tuple[Tensor, Tensor] | None,
    layers: list[tuple[Tensor, Tensor, Tensor, Tensor]],
    negative_slope: float | int = 0.01,
    pool_index: Tensor | None = None,
    num_groups: int | None = None,
    eps: float | int = 1e-5,
) -> Tensor:
    """Layers of a linear map without bias and `graph_norm`, and optionally a max pool after them.

    A layer saves one tensor for the backward pass. The last saves only a row for each group if it
    pools, unless the slope is negative. Types and gradients are as for `graph_norm`.

    Args:
        x: `[n, columns]` of floats.
        batch, eps: As for `graph_norm`.
        layers: For each layer, the `[outputs, inputs]` weight of its linear map, and then the
            `weight`, `bias` and `mean_scale` of its norm.
        negative_slope: That of the leaky ReLU which ends each layer.
        pool_index: `[n]` of integers, each row's group. A group must lie within one item. The pool
            is that of `aggregate` with `"max"`: an empty group gets 0, NaN wins, and the gradient
            goes to the first row that holds the maximum.
        num_groups: The count of groups. By default it is `pool_index.max() + 1`.

    Returns:
        `[n, outputs]` of the type of `x`, or `[groups, outputs]` with `pool_index`.

    >>> x, groups = torch.tensor([[0.0], [2], [0], [2]]), torch.tensor([0, 1, 1, 1])
    >>> layer = torch.tensor([[1.0], [-1]]), torch.ones(2), torch.zeros(2), torch.ones(2)
    >>> ns.graph_mlp(x, None, [layer], 0.5, pool_index=groups, eps=0)
    tensor([[-0.5000,  1.0000],
            [ 1.0000,  1.0000]])
    """
    parameters: list[Tensor] = []
    for linear, weight, bias, mean_scale in layers:
        parameters += [linear, weight, bias, mean_scale]
    layout, slope = _layout(batch, "batch"), as_float(negative_slope)
    if pool_index is None:
        if num_groups is not None:
            raise ValueError("num_groups is given, but pool_index is not")
    else:
        by_group = torch.ops.nagsample._lay_out_pool(x.detach(), layout, pool_index, num_groups)
        layout = by_group if slope >= 0 else layout
    out = torch.ops.nagsample._graph_mlp(x, layout, parameters, as_float(eps), slope, True)[0]
    # The fused pool comes before the activation, which must then be monotone.
    if pool_index is not None and slope < 0:
        return torch.ops.nagsample.aggregate(out, pool_index, "max", num_groups)
    return out


@fake("_list_items")
def _fake_list_items(index: Tensor, name: str, count: int | None) -> tuple[Tensor, Tensor]:
    return indices(index, pointer_count(count)), indices(index, index.shape[0])


def _item_count(layout: list[Tensor]) -> Any:
    return layout[0].shape[0] - 1 if layout else 1


@fake("_lay_out_pool")
def _fake_lay_out_pool(
    x: Tensor, layout: list[Tensor], pool_index: Tensor, num_groups: int | None
) -> list[Tensor]:
    pointers, groups = _item_count(layout) + 2, given_or_unknown(num_groups)
    return [indices(x, size) for size in (pointers, x.shape[0], pointers, groups, groups + 1)]


def _working(x: Tensor, *shape: Any) -> Tensor:
    return x.new_empty(shape, dtype=torch.promote_types(x.dtype, torch.float32))


@fake("_graph_mlp")
def _fake_graph_mlp(
    x: Tensor, layout: list[Tensor], parameters: list[Tensor], *_: Any
) -> list[Tensor]:
    rows, saved = x.shape[0], []
    for at in range(0, len(parameters), 4):
        width = parameters[at].shape[0]
        pools = len(layout) == _POOL_LAYOUT and at + 4 == len(parameters)
        rows = layout[3].shape[0] if pools else rows
        saved.append(_working(x, _item_count(layout), _NORM_FIELDS, width))
        saved += [_working(x, rows, width)] if len(parameters) > 3 else []
        saved += [x.new_empty((rows, width), dtype=torch.int32)] if pools else []
    return [x.new_empty((rows, width)), *saved]


@fake("_graph_mlp_backward")
def _fake_graph_mlp_backward(
    gradient: Tensor,
    x: Tensor,
    layout: list[Tensor],
    parameters: list[Tensor],
    saved: list[Tensor],
    negative_slope: float,
    wants_x: bool,
    trusted: bool,
) -> list[Tensor]:
    shapes = [(x.shape[0] if wants_x else 0, x.shape[1]), *(each.shape for each in parameters)]
    return [_working(x, *shape) for shape in shapes]


@check_types
def unit_sphere(
    pos: Tensor,
    index: Tensor | tuple[Tensor, Tensor] | None,
    weight: Tensor | None = None,
    num_groups: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Centres each group's points and divides them by its diameter, as SPT's `UnitSphereNorm` does.

    The centre is the group's weighted mean, or 0 if its weights add up to 0. The diameter is the
    longest side of its box. There is no gradient.

    Args:
        pos: `[n, axes]` of floats.
        index: `[n]` of integers, each point's group. It may also be None or the result of
            `group_by`, as the `batch` of `graph_norm` may.
        weight: `[n]` of numbers, by default all 1.
        num_groups: The count of groups, if `index` is a tensor. By default it is `index.max() + 1`.

    Returns:
        `(pos - centre) / (diameter + 0.01)` and the diameters, `[groups, 1]`, both of the type of
        `pos`. An empty group has the diameter 0.

    >>> pos, index = torch.tensor([[1.0], [1.99], [7]]), torch.tensor([0, 0, 1])
    >>> [each.T for each in ns.unit_sphere(pos, index)]
    [tensor([[-0.4950,  0.4950,  0.0000]]), tensor([[0.9900, 0.0000]])]
    """
    if num_groups is not None and not isinstance(index, Tensor):
        raise ValueError("num_groups is given, but index is not a tensor")
    layout = _layout(index, "index", num_groups)
    return torch.ops.nagsample._unit_sphere(pos, layout, weight, True)


@fake("_unit_sphere")
def _fake_unit_sphere(pos: Tensor, layout: list[Tensor], *_: Any) -> tuple[Tensor, Tensor]:
    return pos.new_empty(pos.shape), pos.new_empty((_item_count(layout), 1))
