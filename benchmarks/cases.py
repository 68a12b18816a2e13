"""The cases. Each gives contenders that return a tensor on which they must agree."""

import functools
import importlib
import importlib.util
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

import torch_nagsample as ns
from torch_nagsample import transforms as T

from . import array_peers, baseline, workloads
from .workloads import CLASSES, SHAPES, VOXEL

Work = Callable[[], Any]


class Size(NamedTuple):
    """Of the input that the contenders get, which may be far less than the case was asked for."""

    amount: int
    unit: str

    @classmethod
    def points(cls, of_each_point: Tensor) -> "Size":
        return cls(len(of_each_point), "points")

    @classmethod
    def edges(cls, ends: Tensor) -> "Size":
        return cls(ends.shape[-1], "edges")

    @classmethod
    def rows(cls, table: Tensor) -> "Size":
        return cls(len(table), f"rows by {table.shape[1]:,}")

    def __str__(self) -> str:
        return f"{self.amount:,} {self.unit}"


@dataclass(frozen=True)
class Contest:
    ours: Work
    baseline: Work | None  # In stock PyTorch, where that can do the job.
    peers: dict[str, Work]
    bytes_moved: int  # The inputs that must be read and the results that must be written.
    tolerance: float = 1e-4  # Relative. It is wide where the result is the size of a random sample.
    _: KW_ONLY
    size: Size | None = None  # A contest needs one to get a row on the page.
    # For the page, where a peer's work is not quite ours. "{results}" stands for what each gave.
    note: str = ""
    # Makes of each result the tensor on which they must agree, off the clock.
    digest: Callable[[Any], Tensor] = torch.as_tensor


class Budget(NamedTuple):
    """The most that `ours` may cost a GPU on a scan of 200,000, as the PTX emulator counts it."""

    launches: int
    waits: int
    bytes_per_element: float  # Of global memory.
    serial: int  # The instructions of each launch's longest thread, added up.


class Case(NamedTuple):
    build: Callable[[int, str, str], Contest]  # From a size, a shape and a device.
    shapes: tuple[str, ...]
    budget: Budget | None


Cases = dict[str, Case]
CASES: Cases = {}


def case(*shapes: str, budget: Budget | None = None, into: Cases = CASES) -> Callable[[Any], Any]:
    def enter(build: Callable[[int, str, str], Contest]) -> Any:
        into[build.__name__] = Case(build, shapes or ("scan",), budget)
        return build

    return enter


def peers(device: str, **makers: Callable[[Any], Any]) -> dict[str, Work]:
    """Those of the packages, by name, that are installed. Peers are timed on the CPU alone."""
    found = [name for name in makers if device == "cpu" and importlib.util.find_spec(name)]
    return {name: functools.partial(makers[name], importlib.import_module(name)) for name in found}


def needing(package: str, works: dict[str, Work]) -> dict[str, Work]:
    """For peers that can be installed without a package that they call."""
    return works if importlib.util.find_spec(package) else {}


def voxel_ids(n: int, shape: str, device: str) -> Tensor:
    return ns.voxelize(workloads.cloud(n, shape, device).pos, VOXEL)[0]


def nag_bytes(nag: ns.NAG) -> int:
    return sum(tensor.nbytes for level in nag for tensor in level.to_tensors().values())


@case(*SHAPES, budget=Budget(launches=4, waits=1, bytes_per_element=98, serial=1400))
def grid_cluster(n: int, shape: str, device: str) -> Contest:
    pos, size = workloads.cloud(n, shape, device).pos, torch.full((3,), VOXEL, device=device)
    others = peers(device, torch_cluster=lambda peer: peer.grid_cluster(pos, size))
    return Contest(
        lambda: ns.grid_cluster(pos, size),
        lambda: baseline.grid_cluster(pos, size),
        others,
        20 * n,
        size=Size.points(pos),
    )


@case(*SHAPES, budget=Budget(launches=11, waits=2, bytes_per_element=72, serial=1600))
def consecutive_cluster(n: int, shape: str, device: str) -> Contest:
    ids = ns.voxel_grid(workloads.cloud(n, shape, device).pos, VOXEL)
    others = peers(
        device,
        torch_geometric=lambda peer: peer.nn.pool.consecutive.consecutive_cluster(ids)[0],
        pandas=lambda peer: peer.factorize(ids.numpy(), sort=True)[0],
        fastremap=lambda peer: peer.unique(ids.numpy(), return_inverse=True)[1].astype(
            int, copy=False
        ),
        numpy=lambda peer: peer.unique(ids.numpy(), return_inverse=True)[1],
    )

    def stock() -> tuple[Tensor, Tensor]:
        distinct, inverse = ids.unique(return_inverse=True)
        positions = torch.arange(len(ids), device=device)
        return inverse, torch.empty_like(distinct).scatter_(0, inverse, positions)

    return Contest(
        lambda: ns.consecutive_cluster(ids)[0],
        lambda: stock()[0],
        others,
        18 * n,
        size=Size.points(ids),
        note="pandas, fastremap and NumPy do not pick a point of each cluster.",
    )


@case(*SHAPES, budget=Budget(launches=18, waits=1, bytes_per_element=150, serial=8200))
def aggregate_mean(n: int, shape: str, device: str) -> Contest:
    rgb, index = workloads.cloud(n, shape, device).rgb, voxel_ids(n, shape, device)
    others = peers(device, torch_scatter=lambda peer: peer.scatter_mean(rgb, index, 0))
    # The others add in float32, which is far off in a huge group.
    return Contest(
        lambda: ns.aggregate(rgb, index),
        lambda: baseline.reduce(rgb, index, "mean"),
        others,
        23 * n,
        0.01,
        size=Size.points(rgb),
    )


@case(*SHAPES, budget=Budget(launches=12, waits=1, bytes_per_element=117, serial=1400))
def aggregate_max(n: int, shape: str, device: str) -> Contest:
    rgb, index = workloads.cloud(n, shape, device).rgb, voxel_ids(n, shape, device)
    others = peers(device, torch_scatter=lambda peer: peer.scatter_max(rgb, index, 0)[0])
    return Contest(
        lambda: ns.aggregate(rgb, index, "max"),
        lambda: baseline.reduce(rgb, index, "max"),
        others,
        23 * n,
        size=Size.points(rgb),
    )


@case(*SHAPES, budget=Budget(launches=15, waits=1, bytes_per_element=139, serial=6100))
def group_by(n: int, shape: str, device: str) -> Contest:
    index = voxel_ids(n, shape, device)
    groups = int(index.max()) + 1
    return Contest(
        lambda: ns.group_by(index)[1],
        lambda: baseline.group_by(index)[1],
        peers(device, scipy=lambda _: array_peers.counting_sort(index, groups)),
        18 * n,
        size=Size.points(index),
    )


@case(*SHAPES, budget=Budget(launches=4, waits=1, bytes_per_element=188, serial=1100))
def histogram(n: int, shape: str, device: str) -> Contest:
    y, index = workloads.cloud(n, shape, device).y, voxel_ids(n, shape, device)
    others = peers(
        device,
        torch_scatter=lambda peer: peer.scatter_add(
            torch.nn.functional.one_hot(y, CLASSES), index, 0
        ),
    )

    def stock() -> Tensor:
        cells = (int(index.max()) + 1) * CLASSES
        return (index * CLASSES + y).bincount(minlength=cells).view(-1, CLASSES)

    moved = 16 * n + 8 * CLASSES * int(index.max())
    return Contest(
        lambda: ns.histogram(y, index, CLASSES), stock, others, moved, size=Size.points(y)
    )


@case(*SHAPES, budget=Budget(launches=24, waits=2, bytes_per_element=361, serial=11_000))
def instance_overlaps(n: int, shape: str, device: str) -> Contest:
    """A room has a few objects, and an outdoor scan has more as it grows."""
    y, index = workloads.cloud(n, shape, device).y, voxel_ids(n, shape, device)
    obj, ones = y + index // 8 if shape == "outdoor" else y, torch.ones_like(y)
    return Contest(
        lambda: ns.instance_overlaps(index, obj, ones, y)[2],
        lambda: (index * (obj.max() + 1) + obj).unique(return_counts=True)[1],
        {},
        54 * n,
        size=Size.points(y),
        note="PyTorch only counts the pairs.",
    )


@case(*SHAPES, budget=Budget(launches=28, waits=3, bytes_per_element=324, serial=13_000))
def grid_sampling(n: int, shape: str, device: str) -> Contest:
    cloud = workloads.cloud(n, shape, device)
    data, transform, others = ns.Data(pos=cloud.pos, rgb=cloud.rgb), T.GridSampling3D(VOXEL), {}
    if peers(device, open3d=id):
        import open3d

        legacy = open3d.geometry.PointCloud(
            open3d.utility.Vector3dVector(cloud.pos.double().numpy())
        )
        legacy.colors = open3d.utility.Vector3dVector(cloud.rgb.double().numpy())
        # Open3D centres its first voxel on the lowest corner, so a point there aligns the grids.
        legacy.points[0] = ((cloud.pos.amin(0) / VOXEL).round().double() - 1).numpy() * VOXEL
        others["open3d"] = lambda: len(legacy.voxel_down_sample(VOXEL).points) - 1
    return Contest(
        lambda: transform(data).num_nodes,
        lambda: len(baseline.grid_sample(cloud.pos, cloud.rgb, VOXEL)[0]),
        others,
        30 * n,
        0.002,
        size=Size.points(cloud.pos),
    )


@case(*SHAPES, budget=Budget(launches=24, waits=2, bytes_per_element=130, serial=12_000))
def sparse_sample(n: int, shape: str, device: str) -> Contest:
    index = voxel_ids(n, shape, device) // (1 if shape == "singletons" else 12)
    return Contest(
        lambda: len(ns.sparse_sample(index, 128, 32)[0]),
        lambda: len(baseline.sparse_sample(index, 128, 32)),
        {},
        15 * n,
        size=Size.points(index),
    )


@case(budget=Budget(launches=12, waits=0, bytes_per_element=78, serial=2200))
def random_subset(n: int, shape: str, device: str) -> Contest:
    return Contest(
        lambda: len(ns.random_subset(n, n // 2, device=device)),
        lambda: len(torch.randperm(n, device=device)[: n // 2]),
        {},
        4 * n,
        size=Size(n, "indices"),
    )


@case(budget=Budget(launches=14, waits=1, bytes_per_element=192, serial=6100))
def weighted_sample(n: int, shape: str, device: str) -> Contest:
    """The contenders agree on the weight that they draw."""
    weights, rng = torch.rand(n, device=device) + 0.1, np.random.default_rng(0)
    return Contest(
        lambda: ns.weighted_sample(weights, n // 2),
        lambda: weights.multinomial(n // 2),
        peers(device, numpy=lambda _: array_peers.weighted_sample(weights, n // 2, rng)),
        8 * n,
        3 / n**0.5,
        size=Size(len(weights), "weights"),
        note="Ours alone gives the indices in ascending order.",
        digest=lambda idx: weights[idx].sum(),
    )


@case("scan", "shuffled", budget=Budget(launches=14, waits=1, bytes_per_element=268, serial=19_000))
def radius_nodes(n: int, shape: str, device: str) -> Contest:
    pos, seeds = workloads.cloud(n, shape, device).pos, torch.arange(4, device=device) * (n // 4)
    others = peers(
        device,
        torch_cluster=lambda peer: peer.radius(pos, pos[seeds], 2.0, max_num_neighbors=n).shape[1],
        numpy=lambda _: sum(map(len, array_peers.balls(pos.numpy(), pos[seeds].numpy(), 2.0))),
    )
    return Contest(
        lambda: len(ns.radius_nodes(pos, seeds, 2.0)[0]),
        lambda: sum(len(baseline.ball(pos, seed, 2)) for seed in seeds),
        others,
        12 * n,
        size=Size.points(pos),
        note="Ours gains from the tidy order of this floor. Expect less on a real scan.",
    )


def selection(n: int, shape: str, device: str, pick: Callable[[Tensor], Tensor]) -> Contest:
    nag = workloads.scene(n, shape, device)
    levels, nodes = [level.to_tensors() for level in nag], pick(nag[1].pos)
    moved = 2 * nag_bytes(nag.select(1, nodes))
    return Contest(
        lambda: nag.select(1, nodes)[0].pos,
        lambda: baseline.select(levels, 1, nodes)[0]["pos"],
        {},
        moved,
        size=Size.points(nag[0].pos),
    )


@case("scan", "shuffled", budget=Budget(launches=40, waits=4, bytes_per_element=744, serial=15_000))
def select_most(n: int, shape: str, device: str) -> Contest:
    return selection(
        n, shape, device, lambda pos: torch.randperm(len(pos), device=device)[: len(pos) * 9 // 10]
    )


@case("scan", "shuffled", budget=Budget(launches=40, waits=4, bytes_per_element=525, serial=14_000))
def select_ball(n: int, shape: str, device: str) -> Contest:
    return selection(n, shape, device, lambda pos: ns.radius_nodes(pos, len(pos) // 2, 7.0)[0])


def training_chain() -> T.Compose:
    return T.Compose(
        [
            T.SampleSubNodes(1, 0, 128, 32),
            T.SampleRadiusSubgraphs(7, k=4, disjoint=True),
            T.SampleSegments(0.1, by_size=True, proportional=False),
            T.NAGRestrictSize("1+", 50_000),
        ]
    )


def chain(n: int, shape: str, device: str, run: Callable[[ns.NAG], ns.NAG]) -> Contest:
    nag = workloads.scene(n, shape, device)
    levels = [level.to_tensors() for level in nag]
    return Contest(
        lambda: run(nag)[0].num_nodes,
        lambda: len(baseline.training_chain(levels)[0]["pos"]),
        {},
        2 * nag_bytes(run(nag)),
        0.6,
        size=Size.points(nag[0].pos),
    )


@case(
    "scan",
    "shuffled",
    budget=Budget(launches=250, waits=20, bytes_per_element=4165, serial=170_000),
)
def chain_stepwise(n: int, shape: str, device: str) -> Contest:
    thin, crop, drop, cap = training_chain().transforms
    return chain(n, shape, device, lambda nag: cap(drop(crop(thin(nag)))))


@case(
    "scan",
    "shuffled",
    budget=Budget(launches=250, waits=15, bytes_per_element=1691, serial=160_000),
)
def chain_composed(n: int, shape: str, device: str) -> Contest:
    return chain(n, shape, device, training_chain())


@case()
def loader_8_batches(n: int, shape: str, device: str) -> Contest:
    """A worker for each thread runs the chain, and sends its batches to this process."""
    nag, compose = workloads.scene(n, shape, "cpu"), training_chain()
    levels = [level.to_tensors() for level in nag]

    def epoch(item: Any, sample: Callable[[Any], Any]) -> Work:
        @functools.cache
        def loader(workers: int) -> DataLoader:
            options = {"multiprocessing_context": "fork", "persistent_workers": True}
            return DataLoader([item] * 8, None, collate_fn=sample, num_workers=workers, **options)

        return lambda: sum(len(batch[0]["pos"]) for batch in loader(torch.get_num_threads()))

    return Contest(
        epoch(nag, compose),
        epoch(levels, baseline.training_chain),
        {},
        32 * nag_bytes(compose(nag)),
        0.5,
        size=Size.points(nag[0].pos),
    )


@case(budget=Budget(launches=31, waits=2, bytes_per_element=158, serial=6100))
def k_hop(n: int, shape: str, device: str) -> Contest:
    edges, nodes = workloads.graph(n, device)
    seeds = edges[1, :4].clone()
    others = peers(
        device,
        torch_geometric=lambda peer: peer.utils.k_hop_subgraph(seeds, 2, edges, num_nodes=nodes)[1],
    )

    def stock() -> tuple[Tensor, Tensor]:
        reached = torch.zeros(nodes, dtype=torch.bool, device=device)
        reached[seeds] = True
        for _ in range(2):
            reached[edges[0, reached[edges[1]]]] = True
        return reached.nonzero()[:, 0], edges[:, reached[edges[0]] & reached[edges[1]]]

    return Contest(
        lambda: ns.k_hop_subgraph(seeds, 2, edges, num_nodes=nodes)[1],
        lambda: stock()[1],
        others,
        17 * n,
        size=Size.edges(edges),
    )


@case(budget=Budget(launches=18, waits=1, bytes_per_element=196, serial=6800))
def to_csc(n: int, shape: str, device: str) -> Contest:
    edges, nodes = workloads.graph(n, device)
    return Contest(
        lambda: ns.to_csc(edges, nodes)[1],
        lambda: edges[0, baseline.group_by(edges[1], nodes)[1]],
        peers(
            device,
            scipy=lambda _: edges[0].numpy().take(array_peers.counting_sort(edges[1], nodes)),
        ),
        32 * n,
        size=Size.edges(edges),
    )


def neighbors(n: int, device: str, weighted: bool) -> Contest:
    edges, nodes = workloads.graph(n, device)
    colptr, row, _ = ns.to_csc(edges, nodes)
    seeds, fanouts = ns.random_subset(nodes, 1024, 0, device), [15, 10, 5]
    weights = torch.rand(n, device=device) + 0.01 if weighted else None

    def ours() -> int:
        return len(ns.neighbor_sample(colptr, row, seeds, fanouts, weights).edge_id)

    others = peers(
        device,
        pyg_lib=lambda peer: len(
            peer.sampler.neighbor_sample(
                colptr, row, seeds, fanouts, edge_weight=weights, csc=True
            )[0]
        ),
    )
    return Contest(
        ours,
        lambda: len(baseline.neighbor_sample(colptr, row, seeds, fanouts, weights)),
        others,
        32 * ours(),
        0.1,
        size=Size.edges(edges),
    )


@case(budget=Budget(launches=70, waits=4, bytes_per_element=169, serial=22_000))
def neighbor_sample(n: int, shape: str, device: str) -> Contest:
    return neighbors(n, device, weighted=False)


@case(budget=Budget(launches=100, waits=10, bytes_per_element=572, serial=43_000))
def neighbor_weighted(n: int, shape: str, device: str) -> Contest:
    return neighbors(n, device, weighted=True)


@case(budget=Budget(launches=16, waits=2, bytes_per_element=311, serial=2700))
def exclude_edges(n: int, shape: str, device: str) -> Contest:
    edges = workloads.graph(n, device)[0]
    excluded, subgraph = edges[:, ::100].contiguous(), ns.SampledSubgraph(tuple(edges))

    def stock() -> Tensor:
        both = torch.cat([edges, excluded], dim=1)
        source, target = (ends.unique(return_inverse=True)[1] for ends in both)
        pairs, count = source * both.shape[1] + target, edges.shape[1]
        return edges[:, (~torch.isin(pairs[:count], pairs[count:])).nonzero()[:, 0]][0]

    return Contest(
        lambda: ns.exclude_edges(subgraph, tuple(excluded)).node_pairs[0],
        stock,
        peers(device, pandas=lambda peer: array_peers.exclude_edges(peer, edges, excluded)[0]),
        32 * n,
        size=Size.edges(edges),
    )
