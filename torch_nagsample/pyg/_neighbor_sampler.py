"""`TypedGraph` behind PyG's interface for samplers."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.sampler import BaseSampler, HeteroSamplerOutput, NumNeighbors, SamplerOutput

from .._errors import naming
from ..graph.typed import TypedGraph, check_times
from ..ops.select import gather_rows
from ._links import Negatives, seeds_of_links
from ._releases import require_pyg
from ._stores import EDGE, NODE, check_graph, edge_stores, node_stores


def _graph_of(data: Any, time_attr: str | None, weight_attr: str | None, cpu: bool) -> TypedGraph:
    nodes, edges = node_stores(data), edge_stores(data)
    node_time = {
        kind: store[time_attr]
        for kind, store in nodes.items()
        if time_attr in store and (isinstance(data, HeteroData) or store.is_node_attr(time_attr))
    }
    edge_time = {kind: store[time_attr] for kind, store in edges.items() if time_attr in store}
    if node_time and isinstance(data, Data):
        edge_time = {}  # Its nodes and edges share one store.
    weights = {kind: store[weight_attr] for kind, store in edges.items() if weight_attr in store}
    if time_attr is not None and not (node_time or edge_time):
        raise ValueError(f"time_attr is {time_attr!r}, which data's nodes and edges lack")
    if weight_attr is not None and not weights:
        raise ValueError(f"weight_attr is {weight_attr!r}, which data's edges lack")
    for name, times in node_time.items():
        check_times(f"time_attr {time_attr!r}", times, nodes[name].num_nodes, "nodes")
    for kind, times in edge_time.items():
        check_times(f"time_attr {time_attr!r}", times, edges[kind].num_edges, "edges")
    return TypedGraph(
        {kind: x.edge_index.cpu() if cpu else x.edge_index for kind, x in edges.items()},
        {kind: store.num_nodes for kind, store in nodes.items()},
        weights,
        node_time,
        edge_time,
    )


class NeighborSampler(BaseSampler):
    """Samples neighbourhoods for PyG's `NodeLoader` and `LinkLoader`, under the arguments of PyG's
    class.

    Links may have binary or triplet negatives. A repeated seed keeps its row, and has the same
    neighbours each time unless the sample is disjoint.

    Args:
        data: A PyG `Data` or `HeteroData`, with `edge_index` `[2, E]`.
        num_neighbors: How many neighbours to draw for each node in each hop. -1 takes them all. It
            is a list, a dict with a list for each edge type, or PyG's `NumNeighbors`.
        subgraph_type: "directional" keeps the edges that were drawn, and "bidirectional" adds their
            reverses. "induced" keeps all the edges among the sampled nodes.
        replace: Draws with replacement.
        disjoint: Gives each seed a subgraph of its own. `batch` then has each node's seed.
        temporal_strategy: "uniform" draws among all the neighbours that are early enough, and
            "last" takes the latest.
        time_attr: The name of an integer attribute `[N]` of nodes or `[E]` of edges. Samples are
            then disjoint, and no edge or neighbour in them is later than its seed.
        weight_attr: The name of an edge attribute `[E]`. Edges are drawn in proportion to it.
        is_sorted: Accepted as in PyG. The edges are sorted either way.
        share_memory: Keeps the sorted edges on the CPU, where workers can read them. Otherwise they
            stay on the device of `edge_index`.
        directed: False is PyG's older way to ask for "induced".
        sample_direction: Only "forward" is supported. Any other value is an error.

    >>> from torch_geometric.data import Data
    >>> from torch_geometric.loader import LinkLoader
    >>> from torch_nagsample.pyg import NeighborSampler
    >>> graph = Data(x=torch.rand(4, 8), edge_index=torch.tensor([[1, 2, 3], [0, 0, 1]]))
    >>> loader = LinkLoader(graph, NeighborSampler(graph, [2, 2]), batch_size=2)
    >>> next(iter(loader)).edge_label_index.shape
    torch.Size([2, 2])
    """

    def __init__(
        self,
        data: Data | HeteroData,
        num_neighbors: Any,
        subgraph_type: Any = "directional",
        replace: bool = False,
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        time_attr: str | None = None,
        weight_attr: str | None = None,
        is_sorted: bool = False,
        share_memory: bool = False,
        directed: bool = True,
        sample_direction: str = "forward",
    ) -> None:
        check_graph(data)
        subgraph_type = getattr(subgraph_type, "value", subgraph_type)
        if not directed:
            if subgraph_type not in ("directional", "induced"):
                raise ValueError(f"directed=False means 'induced', and not {subgraph_type!r}")
            subgraph_type = "induced"
        if subgraph_type not in ("directional", "bidirectional", "induced"):
            raise ValueError(
                "subgraph_type must be 'directional', 'bidirectional' or 'induced', "
                f"not {subgraph_type!r}"
            )
        if subgraph_type == "bidirectional":
            require_pyg(2, 4, "subgraph_type='bidirectional'")
        if sample_direction != "forward":
            raise ValueError(f"sample_direction={sample_direction!r} is not supported; use PyG's")
        if temporal_strategy != "uniform" and time_attr is None:
            raise ValueError(f"temporal_strategy={temporal_strategy!r} needs time_attr")
        self._graph = _graph_of(data, time_attr, weight_attr, share_memory)
        self._negatives = Negatives(self._graph)
        self.is_hetero, self.is_temporal = isinstance(data, HeteroData), self._graph.is_temporal
        self.num_nodes = self._graph.num_nodes if self.is_hetero else self._graph.num_nodes[NODE]
        self.num_neighbors, self.subgraph_type, self.replace = num_neighbors, subgraph_type, replace
        self.disjoint, self.temporal_strategy = disjoint or self.is_temporal, temporal_strategy
        self.time_attr, self.weight_attr, self.directed = time_attr, weight_attr, directed
        # Samples without seeds check the settings here, and not later in a worker.
        self._graph.sample({}, [], None, temporal_strategy, seed=0)
        fanouts = self._fanouts()
        with naming("num_neighbors"):
            self._graph.sample({}, fanouts, replace=replace, seed=0)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_colptr" not in state:
            self.__dict__.update(state)
            return
        # Before 0.5, a sampler held its graph in CSC form.
        places, weights = state["_order"].argsort(), state["_weights"]
        targets = torch.repeat_interleave(state["_colptr"].diff())
        edges = torch.stack([state["_row"].long(), targets])[:, places]
        data = Data(edge_index=edges, num_nodes=state["num_nodes"])
        data.weight = None if weights is None else weights[places]
        settings = {key: state[key] for key in ("num_neighbors", "subgraph_type", "replace")}
        name = None if weights is None else "weight"
        NeighborSampler.__init__(self, data, **settings, weight_attr=name)

    def _fanouts(self) -> Any:
        given = self.num_neighbors
        parts = (given.values, given.default) if isinstance(given, NumNeighbors) else (given, None)
        if not isinstance(parts[0], dict):
            return parts[0]
        if not self.is_hetero:
            raise ValueError("num_neighbors has edge types, but data is not a HeteroData")
        return NumNeighbors(*parts).get_values(self._graph.edge_types)

    def _check_times(self, name: str, times: Tensor | None, count: int, needed: bool) -> None:
        if times is not None:
            if not self.is_temporal:
                raise ValueError(f"{name} needs time_attr")
            check_times(name, times, count, "seeds")
        elif self.is_temporal and needed:
            raise ValueError(f"time_attr needs {name}, as the seeds have no times of their own")

    def _check_nodes(self, index: Any) -> None:
        has_times = (index.input_type or NODE) in self._graph.node_time
        self._check_times("input_time", index.time, len(index.node), not has_times)

    def _check_links(self, index: Any, neg_sampling: Any) -> None:
        self._check_times("edge_label_time", index.time, len(index.row), True)
        if neg_sampling is not None:
            require_pyg(2, 6, "neg_sampling")
            self._negatives.check(neg_sampling, index.input_type or EDGE)

    def _sample(self, seeds: dict[str, Tensor], times: Any, owners: Tensor | None = None) -> Any:
        """`owners` has the batch item of each seed's tree. By default each tree is an item."""
        sample = self._graph.sample(
            {kind: nodes.to(self._graph.device) for kind, nodes in seeds.items()},
            self._fanouts(),
            times,
            self.temporal_strategy,
            self.disjoint,
            self.subgraph_type == "induced",
            self.replace,
        )
        if owners is not None and sample.batch:
            for kind, trees in sample.batch.items():
                sample.batch[kind] = gather_rows([owners.to(trees.device)], trees)[0]
        if self.is_hetero:
            out = HeteroSamplerOutput(*sample)
        else:
            out = SamplerOutput(*(x if x is None else next(iter(x.values())) for x in sample))
        return out.to_bidirectional() if self.subgraph_type == "bidirectional" else out

    def sample_from_nodes(self, index: Any, **_: Any) -> SamplerOutput | HeteroSamplerOutput:
        """Samples the neighbourhood of some nodes. `NodeLoader` calls this for each batch.

        Args:
            index: PyG's `NodeSamplerInput`, whose `node` has the seeds `[B]`.
            **_: Ignored. Some of PyG's loaders pass further keywords.

        Returns:
            PyG's `SamplerOutput` or `HeteroSamplerOutput`, whose first nodes are the seeds.
        """
        self._check_nodes(index)
        kind = index.input_type or NODE
        out = self._sample({kind: index.node}, None if index.time is None else {kind: index.time})
        out.metadata = index.input_id, index.time
        return out

    def sample_from_edges(
        self, index: Any, neg_sampling: Any = None
    ) -> SamplerOutput | HeteroSamplerOutput:
        """Samples the neighbourhood of some links. `LinkLoader` calls this for each batch.

        Args:
            index: PyG's `EdgeSamplerInput`, whose `row` and `col` have the links' ends `[B]`.
            neg_sampling: PyG's `NegativeSampling`, or None for no negative links.

        Returns:
            PyG's `SamplerOutput` or `HeteroSamplerOutput`, whose `metadata` has the links in the
            sample's numbering.
        """
        self._check_links(index, neg_sampling)
        kind = index.input_type or EDGE
        links = seeds_of_links(index, kind, neg_sampling, self._negatives, self.disjoint)
        out = self._sample(links.seeds, links.times, links.owners)
        out.metadata = links.metadata
        return out
