"""Cut-pursuit's interface on our solver, and the helper from grid_graph that prepares its graph.

A graph is a "forward star": the edges' targets sorted by source, and pointers to each source's.
"""

import time
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...ops.group import aggregate, consecutive_cluster, group_by
from ...ops.partition import partition


def _integers(array: np.ndarray) -> Tensor:
    return torch.from_numpy(array.astype(np.int64))


def _floats(values: Any, count: int) -> Tensor:
    """`values` is an array, one number for all, or None for ones."""
    return torch.as_tensor(1 if values is None else values, dtype=torch.float64).expand(count)


def edge_list_to_forward_star(count: int, edges: np.ndarray) -> tuple[np.ndarray, ...]:
    """The pointers and targets of `[E, 2]` edges among `count` nodes, and each edge's new place."""
    pointers, order = group_by(_integers(edges[:, 0]), count)
    places = torch.empty_like(order).index_copy_(0, order, torch.arange(len(order)))
    return pointers.numpy(), edges[order.numpy(), 1], places.numpy()


def _graph_of_segments(ends: Tensor, weights: Tensor, count: int) -> tuple[Tensor, ...]:
    """A forward star with summed weights. `ends` has the segments at both ends of each edge."""
    is_cut = ends[0] != ends[1]
    ends, weights = ends[:, is_cut], weights[is_cut]
    # SPT asserts that the graph has edges, so cut-pursuit gives a lone segment a light loop.
    lone = (ends.flatten().bincount(minlength=count) == 0).nonzero()[:, 0]
    keys = torch.cat([ends.amin(0) * count + ends.amax(0), lone * count + lone])
    weights = torch.cat([weights, weights.new_full(lone.shape, torch.finfo(torch.float32).eps)])
    links, examples = consecutive_cluster(keys)
    pointers, _ = group_by(keys[examples] // count, count)
    return pointers, keys[examples] % count, aggregate(weights, links, "sum")


def cp_d0_dist(
    loss: float,
    Y: np.ndarray,
    first_edge: np.ndarray,
    adj_vertices: np.ndarray,
    edge_weights: np.ndarray | float | None = None,
    vert_weights: np.ndarray | None = None,
    coor_weights: np.ndarray | None = None,
    min_comp_weight: float = 0,
    **settings_of_cut_pursuit: Any,
) -> tuple[Any, ...]:
    """Cuts a graph whose nodes have the features `Y`, of `[D, nodes]`.

    The first `loss` rows are under the squared loss, each with its weight in `coor_weights`. Any
    others are probabilities under a Kullback-Leibler loss, with the one weight that follows. A
    `loss` below 1 is their smoothing.

    Returns each node's segment, the segments' means as `[D, segments]`, a list of their members,
    their graph with its weights, and the seconds that had passed at the start and at the end.
    """
    start = time.perf_counter()
    rows, squared = torch.from_numpy(Y).T, int(loss)
    has_probabilities = squared < len(Y)
    scales = _floats(coor_weights, squared + has_probabilities)
    x = torch.cat([rows[:, :squared] * scales[:squared].sqrt(), rows[:, squared:]], 1)
    sources = torch.repeat_interleave(_integers(first_edge).diff())
    edges = torch.stack([sources, _integers(adj_vertices)])
    weights = _floats(edge_weights, len(sources)).clamp(min=0)
    sizes = _floats(vert_weights, len(rows))
    divergence: dict[str, Any] = {}
    if has_probabilities:
        smoothing = 0.0 if squared else float(loss)
        divergence = {
            "kl_start": squared,
            "kl_weight": scales[-1].item(),
            "kl_smoothing": smoothing,
        }
    segments = partition(x, edges, 1, weights, sizes, float(min_comp_weight), **divergence)

    totals = aggregate(sizes, segments, "sum")
    means = aggregate(rows * sizes[:, None], segments, "sum") / totals[:, None]
    pointers, members = group_by(segments)
    *star, link_weights = _graph_of_segments(segments[edges], weights, len(totals))
    return (
        segments.numpy(),
        means.to(rows.dtype).numpy().T,
        np.split(members.numpy(), pointers[1:-1].numpy()),
        (*(part.numpy() for part in star), link_weights.to(rows.dtype).numpy()),
        np.array([0, time.perf_counter() - start]),
    )
