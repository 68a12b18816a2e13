"""Cases on one large cloud, where the benchmark's have batch items small enough for stock PyTorch.

The sizes in the docstrings are those at the default `--size`.
"""

from torch import Tensor

import torch_nagsample as ns
from benchmarks import model, preprocessing, search
from benchmarks.cases import Contest, Size


def _town(points: int, device: str) -> Tensor:
    return ns.example_scene(max(points, 2000)).pos.to(device)


def whole_knn(size: int, shape: str, device: str) -> Contest:
    """45 neighbours of each of a million points."""
    pos = _town(size // 4, device)
    return Contest(
        lambda: ns.nearest_neighbors(pos, 45)[1][:, -1].sum(),
        None,
        {},
        pos.nbytes,
        size=Size.points(pos),
    )


def whole_radius(size: int, shape: str, device: str) -> Contest:
    """Up to 32 neighbours of each of a million points."""
    pos = _town(size // 4, device)
    return Contest(
        lambda: ns.radius_graph(pos, 1.0).shape[1], None, {}, pos.nbytes, size=Size.points(pos)
    )


def few_queries(size: int, shape: str, device: str) -> Contest:
    """16 neighbours of 8 queries among a million points."""
    pos = _town(size // 4, device)
    queries = pos[:8] + 0.1
    return Contest(
        lambda: ns.nearest_neighbors(pos, 16, queries)[1].sqrt().sum(),
        lambda: search.distances(queries, pos).topk(16, largest=False).values.sum(),
        {},
        pos.nbytes,
        size=Size.points(pos),
    )


def whole_fps(size: int, shape: str, device: str) -> Contest:
    """A sixteenth of 100,000 points."""
    pos = _town(size // 40, device)
    count = len(pos) // 16
    return Contest(
        lambda: len(ns.fps(pos, count=count, random_start=False)),
        lambda: search.stock_fps(pos[None], count).numel(),
        {},
        pos.nbytes,
        size=Size.points(pos),
    )


def whole_partition(size: int, shape: str, device: str) -> Contest:
    """A town of a million points. The benchmark's has a fiftieth of its size."""
    return preprocessing.partition(50 * size // 4, shape, device)


def whole_preprocessing(size: int, shape: str, device: str) -> Contest:
    """The same town, from points to superpoints and their graphs."""
    return preprocessing.preprocessing(50 * size // 4, shape, device)


def training_step(size: int, shape: str, device: str) -> Contest:
    """Superpoint Transformer's network, forward and backward, on 400,000 points."""
    return model.training_step(max(size // 10, 1000), shape, device)


WHOLE_CLOUDS = {
    case.__name__: case
    for case in (
        whole_knn,
        whole_radius,
        few_queries,
        whole_fps,
        whole_partition,
        whole_preprocessing,
        training_step,
    )
}
