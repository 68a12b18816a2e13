"""Paddle's k-hop sampler."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..ops.graph import neighbor_sample
from ..ops.group import consecutive_cluster
from ..ops.select import gather_rows


def _flat(name: str, tensor: Tensor) -> Tensor:
    found = tensor.dtype if isinstance(tensor, Tensor) else type(tensor).__name__
    if found not in (torch.int32, torch.int64):
        raise TypeError(f"{name} must be a tensor of int32 or int64, not {found}")
    if tensor.dim() not in (1, 2) or tensor.shape[1:].numel() != 1:
        raise ValueError(f"{name} must have the shape [n] or [n, 1], not {list(tensor.shape)}")
    return tensor.reshape(-1)


def _narrowed(name: str, values: Tensor, dtype: torch.dtype) -> Tensor:
    narrow = values.to(dtype)
    if values.dtype != dtype and len(lost := values[narrow != values]):
        raise ValueError(f"{name} holds {int(lost[0])}, which does not fit row's type {dtype}")
    return narrow


def graph_khop_sampler(
    row: Tensor,
    colptr: Tensor,
    input_nodes: Tensor,
    sample_sizes: Sequence[int],
    sorted_eids: Tensor | None = None,
    return_eids: bool = False,
    name: str | None = None,
    *,
    seed: int | None = None,
) -> tuple[Tensor, ...]:
    """Samples the neighbours of some nodes over several hops, as Paddle's function does.

    The tensors are int32 or int64, and each may also have the shape `[n, 1]`.

    Args:
        row: `[edges]`, the sources of the edges, sorted by target.
        colptr: `[nodes + 1]`, where each target's edges start in `row`.
        input_nodes: `[seeds]`, the nodes to start from.
        sample_sizes: For each hop, how many edges each node draws, or -1 for all.
        sorted_eids: `[edges]`, the ids of the edges in the order of `row`.
        return_eids: Whether to return the ids of the drawn edges, which needs `sorted_eids`.
        name: Ignored. It is there for Paddle's callers.
        seed: An integer that fixes the draw. By default one is drawn from PyTorch's CPU generator.

    Returns:
        `(edge_src, edge_dst, sample_index, reindex_nodes)`, and with `return_eids` also
        `edge_eids`, all of the type of `row`. `sample_index` has the nodes reached, starting with
        the distinct seeds. `edge_src` and `edge_dst` are `[drawn, 1]` positions in it, and
        `reindex_nodes` has the `[seeds]` positions of `input_nodes`.

    >>> colptr, row, _ = ns.to_csc(torch.tensor([[1, 2, 3], [0, 0, 1]]))
    >>> ns.graph_khop_sampler(row, colptr, torch.tensor([0]), sample_sizes=[2, 2])[2]
    tensor([0, 1, 2, 3])
    """
    row, seeds = _flat("row", row), _flat("input_nodes", input_nodes)
    if return_eids:
        if sorted_eids is None:
            raise ValueError("return_eids is True, but sorted_eids is None")
        sorted_eids = _flat("sorted_eids", sorted_eids)
        if len(sorted_eids) != len(row):
            raise ValueError(f"sorted_eids has length {len(sorted_eids)}, but row has {len(row)}")
    sample = neighbor_sample(_flat("colptr", colptr), row, seeds, sample_sizes, seed=seed)  # type: ignore[arg-type]
    ranks, distinct = consecutive_cluster(seeds)
    by_rank = consecutive_cluster(sample.nodes[: len(distinct)])[1]
    results = [
        sample.src[:, None].to(row.dtype),
        sample.dst[:, None].to(row.dtype),
        _narrowed("input_nodes", sample.nodes, row.dtype),
        by_rank[ranks].to(row.dtype),
    ]
    if return_eids and sorted_eids is not None:
        ids = gather_rows([sorted_eids], sample.edge_id)[0]
        results.append(_narrowed("sorted_eids", ids, row.dtype))
    return tuple(results)
