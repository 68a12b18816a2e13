"""Selecting nodes across the levels of a NAG, and gathering their rows."""

from typing import Any

import torch
from torch import Tensor

from .._torch_private import is_known_when_traced
from ._arguments import check_types
from ._fake import fake, indices, unknown_length


@check_types
def gather_rows(tensors: list[Tensor], idx: Tensor) -> list[Tensor]:
    """Computes `[tensor[idx] for tensor in tensors]` in one call, with a repeatable gradient.

    Args:
        tensors: Tensors of the shape `[n, ...]`, all with the same `n` and each of any type.
        idx: `[m]` of integers in `[0, n)`. They may repeat.

    Returns:
        `[m, ...]` for each tensor.

    >>> heat, is_wet = torch.tensor([1.5, 2.5]), torch.tensor([True, False])
    >>> ns.gather_rows([heat, is_wet], torch.tensor([1, 1]))
    [tensor([2.5000, 2.5000]), tensor([False, False])]
    """
    return torch.ops.nagsample.gather_rows(tensors, idx)


def interpolate_rows(x: Tensor, index: Tensor, squares: Tensor) -> Tensor:
    """Gives each target the mean of some rows, weighted by inverse squared distance.

    Args:
        x: `[n, ...]` of real numbers. The gradient reaches only this argument.
        index: `[m, k]` of integers, each target's rows of `x`. Negative ones are left out.
        squares: `[m, k]` of float32 or float64, their squared distances.

    Returns:
        `[m, ...]`, in the type of `x` if that holds floats, and otherwise in that of `squares`.

    >>> x, index = torch.tensor([4.0, 8.0]), torch.tensor([[0, 1], [1, -1]])
    >>> ns.ops.select.interpolate_rows(x, index, torch.tensor([[1.0, 3.0], [2.0, -1.0]]))
    tensor([5., 8.])
    """
    return torch.ops.nagsample._interpolate_rows(x, index, squares)[0]


@fake("_interpolate_rows")
def _fake_interpolate_rows(x: Tensor, index: Tensor, squares: Tensor) -> tuple[Tensor, Tensor]:
    like = x if x.is_floating_point() else squares
    return like.new_empty(index.shape[0], *x.shape[1:]), like.new_empty(index.shape)


def gather_tables(tensors: list[Tensor], idx: Tensor, trusted: bool) -> list[Tensor]:
    """`gather_rows` for indices that may be trusted.

    Args:
        tensors, idx: As for `gather_rows`.
        trusted: Whether the indices came from an operator, so that a GPU need not wait for their
            check.

    Returns:
        `[m, ...]` for each tensor.

    >>> ns.ops.select.gather_tables([torch.tensor([5, 6])], torch.tensor([1, 1]), True)
    [tensor([6, 6])]
    """
    return torch.ops.nagsample._gather_rows(tensors, idx, trusted)


@fake("gather_rows")
@fake("_gather_rows")
def _fake_gather_rows(tensors: list[Tensor], idx: Tensor, trusted: bool = False) -> list[Tensor]:
    return [tensor.new_empty((idx.shape[0], *tensor.shape[1:])) for tensor in tensors]


def gather_segments(pointers: Tensor, num_values: int, idx: Tensor) -> tuple[Tensor, Tensor]:
    """Picks segments of CSR data.

    Args:
        pointers: `[segments + 1]` of integers, ascending.
        num_values: The count of the values that they point into.
        idx: `[m]` of integers, the segments to pick.

    Returns:
        `(pointers, positions)`, both int64: the `[m + 1]` new pointers, and the old position of
        each value that is picked.

    >>> ns.ops.select.gather_segments(torch.tensor([0, 1, 3]), 3, torch.tensor([1, 0]))
    (tensor([0, 2, 3]), tensor([1, 2, 0]))
    """
    return torch.ops.nagsample._gather_segments(pointers, num_values, idx)


@fake("_gather_segments")
def _fake_gather_segments(pointers: Tensor, num_values: int, idx: Tensor) -> tuple[Tensor, Tensor]:
    return indices(idx, idx.shape[0] + 1), indices(idx, unknown_length())


def segment_owners(pointers: Tensor, num_values: int, trusted: bool) -> Tensor:
    """Finds the segment that each value of CSR data is in.

    Args:
        pointers: `[segments + 1]` of integers, ascending from 0 to `num_values`.
        num_values: The count of values.
        trusted: Whether the pointers came from an operator, so that a GPU need not wait for their
            check.

    Returns:
        `[num_values]` of int64.

    >>> ns.ops.select.segment_owners(torch.tensor([0, 1, 3]), 3, False)
    tensor([0, 1, 1])
    """
    return torch.ops.nagsample._segment_owners(pointers, num_values, trusted)


@fake("_segment_owners")
def _fake_segment_owners(pointers: Tensor, num_values: int, trusted: bool) -> Tensor:
    return indices(pointers, num_values)


@check_types
def nag_select(
    i_level: int,
    idx: Tensor,
    num_nodes: list[int],
    super_index: list[Tensor],
    sub_pointers: list[Tensor],
    sub_points: list[Tensor],
    edge_index: list[Tensor],
) -> tuple[list[Tensor], list[Tensor], list[Tensor], list[Tensor], list[Tensor], list[Tensor]]:
    """Selects nodes of one level of a NAG with their descendants and ancestors, and renumbers
    links.

    This is the index work of `NAG.select`. Each list has an entry for each level, lowest first. A
    link that a level does not have is an empty tensor.

    Args:
        i_level: The position in the lists of the level that `idx` selects from.
        idx: `[m]` of distinct integers, the nodes to keep, in their new order.
        num_nodes: Each level's count of nodes.
        super_index: `[nodes]` of integers, each node's parent.
        sub_pointers: `[nodes + 1]` of integers, the CSR pointers of each node's children.
        sub_points: `[children]` of integers, the children that those point into.
        edge_index: `[2, edges]` of integers, the edges within the level.

    Returns:
        `(node_idx, edge_idx, super_index, sub_pointers, sub_points, edge_index)`, each a list with
        an int64 tensor for each level. The first two have the old positions of the nodes and edges
        that stay, and the others are the new links.

    >>> none = torch.empty(0, dtype=torch.long)
    >>> parents = [torch.tensor([0, 1, 1]), none]
    >>> pointers, points = [none, torch.tensor([0, 1, 3])], [none, torch.arange(3)]
    >>> ns.nag_select(1, torch.tensor([1]), [3, 2], parents, pointers, points, [none, none])[0]
    [tensor([1, 2]), tensor([1])]
    """
    return torch.ops.nagsample.nag_select(
        i_level, idx, num_nodes, super_index, sub_pointers, sub_points, edge_index
    )


@fake("nag_select")
def _fake_nag_select(
    i_level: int,
    idx: Tensor,
    num_nodes: list[int],
    super_index: list[Tensor],
    sub_pointers: list[Tensor],
    sub_points: list[Tensor],
    edge_index: list[Tensor],
) -> tuple[list[Tensor], ...]:
    def absent(link: Tensor) -> bool:
        return is_known_when_traced(link.numel() == 0)

    levels = []
    for i in range(len(num_nodes)):
        nodes = idx.shape[0] if i == i_level else unknown_length()
        edges = 0 if absent(edge_index[i]) else unknown_length()
        has_sub = not absent(sub_pointers[i])
        levels.append(
            (
                indices(idx, nodes),
                indices(idx, edges),
                indices(idx, 0 if absent(super_index[i]) else nodes),
                indices(idx, nodes + 1 if has_sub else 0),
                indices(idx, unknown_length() if has_sub else 0),
                indices(idx, 2, edges),
            )
        )
    return tuple(list(column) for column in zip(*levels))


def nag_select_each(
    i_level: int,
    idx: list[Tensor],
    num_nodes: list[int],
    super_index: list[Tensor],
    sub_pointers: list[Tensor],
    sub_points: list[Tensor],
    edge_index: list[Tensor],
) -> tuple[list[Tensor], list[Tensor], list[Tensor], list[Tensor], list[Tensor], list[Tensor]]:
    """`nag_select` for several selections, for which a GPU then waits only once.

    Args:
        i_level, num_nodes, super_index, sub_pointers, sub_points, edge_index: As for `nag_select`.
        idx: The nodes of each selection.

    Returns:
        The six lists of `nag_select`. Each has the levels of the first selection, then those of the
        second, and so on.

    >>> none, idx = [torch.empty(0, dtype=torch.long)], [torch.tensor([2]), torch.tensor([1, 0])]
    >>> ns.ops.select.nag_select_each(0, idx, [3], none, none, none, none)[0]
    [tensor([2]), tensor([1, 0])]
    """
    return torch.ops.nagsample._nag_select_each(
        i_level, idx, num_nodes, super_index, sub_pointers, sub_points, edge_index
    )


@fake("_nag_select_each")
def _fake_nag_select_each(i_level: int, idx: list[Tensor], *links: Any) -> tuple[list[Tensor], ...]:
    selections = [_fake_nag_select(i_level, nodes, *links) for nodes in idx]
    return tuple([link for levels in column for link in levels] for column in zip(*selections))
