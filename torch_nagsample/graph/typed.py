"""Sampling a graph whose nodes and edges have types, and perhaps times."""

import itertools
import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._errors import naming
from .._selection._index import holds_integers
from ..ops._arguments import as_nodes, as_seed
from ..ops.graph import sample_typed_neighbors, to_csc
from ..ops.select import gather_rows

EdgeType = tuple[str, str, str]


class TypedSample(NamedTuple):
    """The subgraph that `TypedGraph.sample` drew. Each field is a dict, by node type or edge type.

    Attributes:
        nodes: `[nodes]` of int64, the seeds and then each hop's new nodes, by first appearance.
        src: `[edges]` of int64, each edge's source, as a position in the `nodes` of its type.
        dst: The same for each edge's target. It ascends.
        edge_id: `[edges]` of int64, each edge's position in the graph's `edge_index`.
        batch: `[nodes]` of int64, the seed that each node was reached from. Seeds are counted
            through all types, in the order given. It is None unless the sample is disjoint.
        nodes_per_hop: A list with the count of seeds, and then of each hop's new nodes.
        edges_per_hop: A list with the count of each hop's edges. It is None for an induced sample.

    >>> buys = "user", "buys", "item"
    >>> graph = ns.TypedGraph({buys: torch.tensor([[0, 2], [1, 1]])}, {"user": 3, "item": 2})
    >>> graph.sample({"item": [1]}, [5]).nodes_per_hop
    {'item': [1, 0], 'user': [0, 2]}
    """

    nodes: dict[str, Tensor]
    src: dict[EdgeType, Tensor]
    dst: dict[EdgeType, Tensor]
    edge_id: dict[EdgeType, Tensor]
    batch: dict[str, Tensor] | None
    nodes_per_hop: dict[str, list[int]]
    edges_per_hop: dict[EdgeType, list[int]] | None


class _Edges(NamedTuple):
    """The edges of one type, sorted by target and then by time."""

    colptr: Tensor
    row: Tensor
    edge_id: Tensor
    weight: Tensor | None
    time: Tensor | None


def check_column(name: str, values: Any, count: int, unit: str) -> None:
    """Refuses anything but a tensor with one number for each of `count` units."""
    if not isinstance(values, Tensor):
        raise TypeError(f"{name} must be a tensor, not {type(values).__name__}")
    if values.shape != (count,):
        raise ValueError(f"{name} has the shape {list(values.shape)}, but there are {count} {unit}")


def check_times(name: str, times: Any, count: int, unit: str) -> None:
    """`check_column` for times, which are integers."""
    check_column(name, times, count, unit)
    if not holds_integers(times):
        raise TypeError(f"{name} must hold integers, such as seconds, not {times.dtype}")


def _check_keys(name: str, given: Any, known: Mapping[Any, Any]) -> None:
    if not isinstance(given, Mapping):
        raise TypeError(f"{name} must be a dict by type, not {type(given).__name__}")
    for kind in given:
        if kind not in known:
            raise ValueError(f"{name} has the type {kind!r}, but the graph only {list(known)}")


def _check_reverses(edge_index: Mapping[EdgeType, Tensor], timed: Mapping[EdgeType, Any]) -> None:
    """Through a reversed copy without times, a sample would see all the later edges."""
    for kind, other in itertools.product(timed, edge_index):
        if other in timed or other[::2] != kind[::-2] or not edge_index[kind].numel():
            continue
        edges = edge_index[kind]
        if edges.flip(0).equal(edge_index[other].to(edges)):
            raise ValueError(
                f"the edges {other} are those of {kind} reversed, but have no times, so samples "
                "would hold the future; give them the same times"
            )


def _narrow(values: Tensor) -> Tensor:
    """The graph is read at random, so half its size spares many cache misses."""
    narrow = values.int()
    return narrow if narrow.long().equal(values) else values


def _by_target(edge_index: Tensor, counts: list[int]) -> tuple[Tensor, Tensor, Tensor]:
    """`to_csc` for `counts` sources and targets."""
    colptr, row, order = to_csc(edge_index, max(counts))
    for side, count in enumerate(counts):
        if count < max(counts) and len(row) and (last := int(edge_index[side].max())) >= count:
            raise IndexError(f"edge_index[{side}] holds {last}, which is outside [0, {count})")
    return colptr[: counts[1] + 1].clone(), row, order


def _sort_edges(
    edge_index: Tensor,
    counts: list[int],
    weight: Tensor | None,
    time: Tensor | None,
    source_time: Tensor | None,
) -> _Edges:
    colptr, row, order = _by_target(edge_index, counts)
    if time is not None:
        check_times("edge_time", time, len(row), "edges")
        time = time.to(row)[order]
    if source_time is not None:
        time = source_time[row] if time is None else time.maximum(source_time[row])
    if time is not None:
        # Both sorts are stable, so of two edges with one time the later in edge_index is the later.
        by_time = time.argsort(stable=True)
        moved = by_time[_by_target(edge_index[:, order[by_time]], counts)[2]]
        row, order, time = gather_rows([row, order, _narrow(time)], moved)
    if weight is not None:
        check_column("edge_weight", weight, len(row), "edges")
        weight = weight.detach().to(row.device)
        if len(bad := (~(weight.isfinite() & (weight >= 0))).nonzero()):
            raise ValueError(
                f"edge_weight[{int(bad[0])}] is {weight[bad[0]].item():g}, but a weight must be "
                "finite and not negative"
            )
        weight = weight[order]
    return _Edges(colptr, _narrow(row), _narrow(order), weight, time)


class TypedGraph:
    """A graph with types of nodes and edges, sorted once so that `sample` can draw from it often.

    An edge type is `(source type, relation, target type)`. The optional dicts may leave types out:
    edges without weights are drawn uniformly, and what has no time exists at all times. So
    the reversed copy of a type with times must have times too.

    Args:
        edge_index: For each edge type, `[2, edges]` of integers, the sources and the targets.
        num_nodes: For each node type, its count of nodes.
        edge_weight: By edge type, `[edges]`. Edges are drawn in proportion to their weights, and
            one of weight 0 is in no sample.
        node_time: By node type, `[nodes]` of integers, the time from which each node exists.
        edge_time: By edge type, `[edges]` of integers, the time from which each edge exists.

    >>> buys = "user", "buys", "item"
    >>> edges, times = torch.tensor([[0, 1, 2], [1, 1, 1]]), torch.tensor([30, 10, 20])
    >>> graph = ns.TypedGraph({buys: edges}, {"user": 3, "item": 2}, edge_time={buys: times})
    >>> graph.sample({"item": [1]}, [5], seed_time={"item": torch.tensor([25])}).nodes
    {'item': tensor([1]), 'user': tensor([1, 2])}
    """

    def __init__(
        self,
        edge_index: Mapping[EdgeType, Tensor],
        num_nodes: Mapping[str, int],
        edge_weight: Mapping[EdgeType, Tensor] | None = None,
        node_time: Mapping[str, Tensor] | None = None,
        edge_time: Mapping[EdgeType, Tensor] | None = None,
    ) -> None:
        edge_weight = {} if edge_weight is None else edge_weight
        node_time = {} if node_time is None else node_time
        edge_time = {} if edge_time is None else edge_time
        _check_keys("edge_index", edge_index, edge_index)
        _check_keys("num_nodes", num_nodes, num_nodes)
        _check_keys("edge_weight", edge_weight, edge_index)
        _check_keys("node_time", node_time, num_nodes)
        _check_keys("edge_time", edge_time, edge_index)
        if not edge_index:
            raise ValueError("edge_index has no edge type")
        for kind, edges in edge_index.items():
            if not isinstance(kind, tuple) or len(kind) != 3:
                raise TypeError(f"an edge type must be (source, relation, target), not {kind!r}")
            if not isinstance(edges, Tensor):
                raise TypeError(f"edge_index[{kind}] must be a tensor, not {type(edges).__name__}")
            if lacking := [end for end in kind[::2] if num_nodes.get(end) is None]:
                raise ValueError(f"num_nodes is not known for the node type {lacking[0]!r}")
        self.device = next(iter(edge_index.values())).device
        self.num_nodes = {kind: int(count or 0) for kind, count in num_nodes.items()}
        self.edge_types = list(edge_index)
        self.is_temporal = bool(node_time or edge_time)
        for name, times in node_time.items():
            check_times(f"node_time[{name!r}]", times, self.num_nodes[name], "nodes")
        self.node_time = {name: t.to(self.device, torch.long) for name, t in node_time.items()}
        self._edges = []
        for kind, edges in edge_index.items():
            counts = [self.num_nodes[end] for end in kind[::2]]
            columns = edge_weight.get(kind), edge_time.get(kind), self.node_time.get(kind[0])
            with naming(f"the edges {kind}"):
                self._edges.append(_sort_edges(edges.to(self.device), counts, *columns))
        _check_reverses(edge_index, edge_time)

    def _flat_fanouts(self, fanouts: Any) -> list[int]:
        if not isinstance(fanouts, Mapping):
            fanouts = dict.fromkeys(self.edge_types, fanouts)
        _check_keys("fanouts", fanouts, dict.fromkeys(self.edge_types))
        if lacking := [kind for kind in self.edge_types if kind not in fanouts]:
            raise ValueError(f"fanouts lacks the edge type {lacking[0]}")
        try:
            rows = [list(map(operator.index, fanouts[kind])) for kind in self.edge_types]
        except TypeError:
            raise TypeError("fanouts must be a list of integers, or a dict of such lists") from None
        if len(hops := sorted(set(map(len, rows)))) > 1:
            raise ValueError(f"fanouts must have one count of hops for all edge types, not {hops}")
        return [count for row in rows for count in row]

    def _times_of(self, seeds: dict[str, Tensor], given: Mapping[str, Tensor]) -> Tensor:
        _check_keys("seed_time", given, seeds)
        parts = [torch.empty(0, dtype=torch.long, device=self.device)]
        for kind, nodes in seeds.items():
            if kind in given:
                check_times(f"seed_time[{kind!r}]", given[kind], len(nodes), "seeds")
                parts.append(given[kind].to(parts[0]))
            elif kind in self.node_time:
                with naming(f"seeds[{kind!r}]"):
                    parts += gather_rows([self.node_time[kind]], nodes)
            else:
                raise ValueError(f"seed_time is needed, as the nodes {kind!r} have no times")
        return torch.cat(parts)

    def sample(
        self,
        seeds: Mapping[str, Tensor | list[int]],
        fanouts: Sequence[int] | Mapping[EdgeType, Sequence[int]],
        seed_time: Mapping[str, Tensor] | None = None,
        temporal_strategy: str = "uniform",
        disjoint: bool = False,
        induced: bool = False,
        replace: bool = False,
        seed: int | None = None,
    ) -> TypedSample:
        """Samples the neighbours of some seed nodes, then the neighbours of those, and so on.

        Each node draws among its incoming edges of each type once, in the hop after it appears. In
        a graph with times the sample is always disjoint, and no edge or neighbour in it is later
        than its seed.

        Args:
            seeds: By node type, the nodes to start from. A repeated one keeps its row. It has the
                same neighbours each time, unless the sample is disjoint.
            fanouts: For each hop, how many edges of each type a node draws, or -1 for all. It is
                one list, or a dict with a list for each edge type.
            seed_time: By node type, `[seeds]` of integers. By default a seed has its `node_time`.
            temporal_strategy: "uniform" draws among all the edges that are early enough. "last"
                takes the latest, as many as the fan-out. Weights and `replace` act among those.
            disjoint: Gives each seed a subgraph of its own, with its own copies of nodes.
            induced: Gives all the edges among the sampled nodes, and not only those drawn.
            replace: Whether an edge may be drawn again, so that each node makes all its draws.
            seed: An integer that fixes the draw. By default one is drawn from PyTorch's CPU
                generator.

        Returns:
            A `TypedSample`.
        """
        _check_keys("seeds", seeds, self.num_nodes)
        if temporal_strategy not in ("uniform", "last"):
            raise ValueError(
                f"temporal_strategy must be 'uniform' or 'last', not {temporal_strategy!r}"
            )
        is_last = temporal_strategy == "last"
        if not self.is_temporal and (is_last or seed_time is not None):
            name = "temporal_strategy='last'" if is_last else "seed_time"
            raise ValueError(f"{name} needs a graph with times")
        starts = {
            kind: torch.atleast_1d(as_nodes(nodes, "seeds", self.device))
            for kind, nodes in seeds.items()
        }
        times = None
        if self.is_temporal:
            times = self._times_of(starts, {} if seed_time is None else seed_time)
        # The kernel counts seeds in the order of the types, so those with seeds come first.
        node_types, edge_types = list({**starts, **self.num_nodes}), self.edge_types
        none = torch.empty(0, dtype=torch.long, device=self.device)
        disjoint = bool(disjoint) or self.is_temporal
        nodes, trees, src, dst, edge_id, node_counts, edge_counts = sample_typed_neighbors(
            *map(list, zip(*self._edges)),
            [node_types.index(end) for kind in edge_types for end in kind[::2]],
            [self.num_nodes[kind] for kind in node_types],
            [starts.get(kind, none) for kind in node_types],
            times,
            self._flat_fanouts(fanouts),
            bool(replace),
            disjoint,
            is_last,
            bool(induced),
            as_seed(seed),
        )
        hops = len(edge_counts) // len(edge_types)
        nodes_per_hop = node_counts.view(len(node_types), hops + 1).tolist()
        edges_per_hop = edge_counts.view(len(edge_types), hops).tolist()
        return TypedSample(
            dict(zip(node_types, nodes)),
            dict(zip(edge_types, src)),
            dict(zip(edge_types, dst)),
            dict(zip(edge_types, edge_id)),
            dict(zip(node_types, trees)) if disjoint else None,
            dict(zip(node_types, nodes_per_hop)),
            None if induced else dict(zip(edge_types, edges_per_hop)),
        )
