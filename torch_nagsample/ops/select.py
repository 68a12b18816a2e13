"""Selecting nodes across the levels of a NAG, and moving their rows."""

from typing import Any

import torch
from torch import Tensor

from .._torch_private import is_known_when_traced
from ._arguments import expect
from ._fake import fake, indices, pointer_count, unknown_length


def gather_rows(tensors: list[Tensor], idx: Tensor) -> list[Tensor]:
    """`[tensor[idx] for tensor in tensors]` in one call, for any types, of one length.

    >>> heat, is_wet = torch.tensor([1.5, 2.5]), torch.tensor([True, False])
    >>> ns.gather_rows([heat, is_wet], torch.tensor([1, 1]))
    [tensor([2.5000, 2.5000]), tensor([False, False])]
    """
    if not torch.jit.is_scripting():
        expect(Tensor, idx=idx)
        _expect_tensor_lists(tensors=tensors)
    return torch.ops.nagsample.gather_rows(tensors, idx)


def nag_select(
    i_level: int,
    idx: Tensor,
    num_nodes: list[int],
    super_index: list[Tensor],
    sub_pointers: list[Tensor],
    sub_points: list[Tensor],
    edge_index: list[Tensor],
) -> tuple[list[Tensor], list[Tensor], list[Tensor], list[Tensor], list[Tensor], list[Tensor]]:
    """The index work of `NAG.select`, for all levels in one call.

    The lists have an entry for each level, lowest first; an absent link is an empty tensor. Gives
    `(node_idx, edge_idx, super_index, sub_pointers, sub_points, edge_index)` as such lists.

    >>> none = torch.empty(0, dtype=torch.long)
    >>> parents = [torch.tensor([0, 1, 1]), none]
    >>> pointers, points = [none, torch.tensor([0, 1, 3])], [none, torch.arange(3)]
    >>> ns.nag_select(1, torch.tensor([1]), [3, 2], parents, pointers, points, [none, none])[0]
    [tensor([1, 2]), tensor([1])]
    """
    if not torch.jit.is_scripting():
        expect(int, i_level=i_level)
        expect(Tensor, idx=idx)
        _expect_tensor_lists(
            super_index=super_index,
            sub_pointers=sub_pointers,
            sub_points=sub_points,
            edge_index=edge_index,
        )
    return torch.ops.nagsample.nag_select(
        i_level, idx, num_nodes, super_index, sub_pointers, sub_points, edge_index
    )


def _expect_tensor_lists(**lists: list[Tensor]) -> None:
    for name, values in lists.items():
        if not isinstance(values, (list, tuple)):
            raise TypeError(f"{name} must be a list of tensors, not {type(values).__name__}")
        for value in values:
            if not isinstance(value, Tensor):
                raise TypeError(f"{name} must hold tensors, not {type(value).__name__}")


@fake("gather_rows")
@fake("_gather_rows")
def _fake_gather_rows(tensors: list[Tensor], idx: Tensor, trusted: bool = False) -> list[Tensor]:
    return [tensor.new_empty((idx.shape[0], *tensor.shape[1:])) for tensor in tensors]


@fake("_gather_segments")
def _fake_gather_segments(pointers: Tensor, num_values: int, idx: Tensor) -> tuple[Tensor, Tensor]:
    return indices(idx, idx.shape[0] + 1), indices(idx, unknown_length())


@fake("_segment_owners")
def _fake_segment_owners(pointers: Tensor, num_values: int, trusted: bool) -> Tensor:
    return indices(pointers, num_values)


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


@fake("_nag_select_each")
def _fake_nag_select_each(i_level: int, idx: list[Tensor], *links: Any) -> tuple[list[Tensor], ...]:
    selections = [_fake_nag_select(i_level, nodes, *links) for nodes in idx]
    return tuple([link for levels in column for link in levels] for column in zip(*selections))


# The forms of the group operators that spare a selection on a GPU its waits.


@fake("_consecutive_below")
def _fake_consecutive_below(src: Tensor, limit: int) -> tuple[Tensor, Tensor]:
    return indices(src, src.shape[0]), indices(src, unknown_length())


@fake("_group_by")
def _fake_group_by(index: Tensor, num_groups: int | None, trusted: bool) -> tuple[Tensor, Tensor]:
    return indices(index, pointer_count(num_groups)), indices(index, index.shape[0])


@fake("_aggregate_each")
def _fake_aggregate_each(
    values: list[Tensor], index: Tensor, reductions: list[str], num_groups: int, trusted: bool
) -> list[Tensor]:
    return [
        torch.ops.nagsample.aggregate(src, index, reduction, num_groups)
        for src, reduction in zip(values, reductions)
    ]
