"""`neighbor_sample` behind PyG's interfaces for samplers and loaders."""

import copy
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.loader import NodeLoader
from torch_geometric.sampler import BaseSampler, SamplerOutput

from .._selection import _ragged
from ..ops.graph import NeighborSample, neighbor_sample, to_csc
from ..ops.group import consecutive_cluster, group_by
from ..ops.select import gather_rows


def _refuse(**is_asked_for: bool) -> None:
    for name, is_given in is_asked_for.items():
        if is_given:
            raise ValueError(f"torch_nagsample's sampler does not support this {name}; use PyG's")


def _with_repeats(sample: NeighborSample, seeds: Tensor) -> NeighborSample:
    """PyG's users take the first rows for the seeds, so a repeated one needs a row each time."""
    distinct = int(sample.nodes_per_hop[0])
    ranks = consecutive_cluster(seeds)[0]
    originals = sample.nodes[:distinct].argsort()[ranks]
    extra, places = len(seeds) - distinct, torch.arange(len(sample.nodes), device=seeds.device)
    pointers, members = group_by(originals, distinct)
    renumbered = torch.cat([members[pointers[:-1]], places[distinct:] + extra])

    first_hop = int(sample.edges_per_hop[:1].sum())
    pointers, copies = _ragged.select([*group_by(sample.dst[:first_hop], distinct)], originals)
    edges = torch.cat([copies, torch.arange(first_hop, len(sample.dst), device=seeds.device)])
    dst = torch.cat([_ragged.owners(pointers, len(copies)), renumbered[sample.dst[first_hop:]]])
    sample.nodes_per_hop[0], sample.edges_per_hop[:1] = len(seeds), len(copies)
    return sample._replace(
        nodes=torch.cat([seeds, sample.nodes[distinct:]]),
        src=renumbered[sample.src[edges]],
        dst=dst,
        edge_id=sample.edge_id[edges],
    )


class NeighborSampler(BaseSampler):
    """Samples neighbourhoods for PyG's `NodeLoader` and `LinkLoader`, under the arguments of PyG's
    class.

    Links may have binary or triplet negatives. A repeated seed keeps its row, and has the same
    neighbours each time.

    Args:
        data: A homogeneous PyG `Data` with `edge_index` `[2, E]`.
        num_neighbors: How many neighbours to draw for each node in each hop. -1 takes them all.
        subgraph_type: "directional" keeps the edges that were drawn, and "bidirectional" adds their
            reverses.
        replace: Draws with replacement.
        weight_attr: The name of an edge attribute `[E]`. Edges are drawn in proportion to it.
        is_sorted, share_memory: Accepted as in PyG, and without effect.
        disjoint, temporal_strategy, time_attr, directed, sample_direction: Only their defaults are
            supported. Any other value is an error.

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
        data: Data,
        num_neighbors: list[int],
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
        if not isinstance(data, Data) or data.edge_index is None:
            kind = type(data).__name__
            raise TypeError(f"data must be a homogeneous PyG Data with edge_index, not this {kind}")
        self.subgraph_type = getattr(subgraph_type, "value", subgraph_type)
        _refuse(
            num_neighbors=isinstance(num_neighbors, dict),
            subgraph_type=self.subgraph_type not in ("directional", "bidirectional"),
            disjoint=disjoint,
            temporal_strategy=temporal_strategy != "uniform",
            time_attr=time_attr is not None,
            directed=not directed,
            sample_direction=sample_direction != "forward",
        )
        if weight_attr is not None and weight_attr not in data:
            raise ValueError(f"weight_attr is {weight_attr!r}, which data lacks")
        self.num_nodes, self.num_neighbors, self.replace = data.num_nodes, num_neighbors, replace
        self._colptr, row, order = to_csc(data.edge_index, self.num_nodes)
        self._weights = None if weight_attr is None else data[weight_attr].detach()[order]
        # Both are read at random, so half their size spares many cache misses.
        self._row = row.int() if self.num_nodes < 2**31 else row
        self._order = order.int() if len(order) < 2**31 else order

    def _sample(self, seeds: Tensor) -> SamplerOutput:
        seeds = seeds.to(self._colptr)
        sample = neighbor_sample(
            self._colptr, self._row, seeds, self.num_neighbors, self._weights, replace=self.replace
        )
        if sample.nodes_per_hop[0] != len(seeds):
            sample = _with_repeats(sample, seeds)
        out = SamplerOutput(
            sample.nodes,
            sample.src,
            sample.dst,
            gather_rows([self._order], sample.edge_id)[0].long(),
            num_sampled_nodes=sample.nodes_per_hop.tolist(),
            num_sampled_edges=sample.edges_per_hop.tolist(),
        )
        return out.to_bidirectional() if self.subgraph_type == "bidirectional" else out

    def sample_from_nodes(self, index: Any, **_: Any) -> SamplerOutput:
        """Samples the neighbourhood of some nodes. `NodeLoader` calls this for each batch.

        Args:
            index: PyG's `NodeSamplerInput`, whose `node` has the seeds `[B]`.
            **_: Ignored. Some of PyG's loaders pass further keywords.

        Returns:
            PyG's `SamplerOutput`, whose first nodes are the seeds.
        """
        _refuse(input_time=index.time is not None)
        out = self._sample(index.node)
        out.metadata = index.input_id, None
        return out

    def sample_from_edges(self, index: Any, neg_sampling: Any = None) -> SamplerOutput:
        """Samples the neighbourhood of some links. `LinkLoader` calls this for each batch.

        Args:
            index: PyG's `EdgeSamplerInput`, whose `row` and `col` have the links' ends `[B]`.
            neg_sampling: PyG's `NegativeSampling`, or None for no negative links.

        Returns:
            PyG's `SamplerOutput`, whose `metadata` has the links in the sample's numbering.
        """
        _refuse(edge_label_time=index.time is not None)
        ends, label, count = {"src": index.row, "dst": index.col}, index.label, len(index.row)
        is_triplet = neg_sampling is not None and neg_sampling.is_triplet()
        if neg_sampling is not None:
            negatives = math.ceil(count * neg_sampling.amount)
            for end in ["dst"] if is_triplet else ["src", "dst"]:
                drawn = neg_sampling.sample(negatives, end, self.num_nodes)
                ends[end] = torch.cat([ends[end], drawn.to(ends[end])])
            label = torch.ones(count) if label is None else label
            label = torch.cat([label, label.new_zeros(negatives, *label.shape[1:])])
        mentions = torch.cat(list(ends.values()))
        local, last = consecutive_cluster(mentions)
        out = self._sample(mentions[last])
        if is_triplet:
            others = local[2 * count :].view(count, -1).squeeze(1)
            out.metadata = index.input_id, local[:count], local[count : 2 * count], others, None
        else:
            out.metadata = index.input_id, local.view(2, -1), label, None
        return out


class NeighborLoader(NodeLoader):
    """PyG's `NeighborLoader` on `NeighborSampler`, which needs neither pyg-lib nor torch_sparse.

    Each batch is a PyG `Data` whose first `batch_size` nodes are the seeds. Its `n_id` and `e_id`
    give the nodes' and edges' numbers in `data`.

    Args:
        data: A homogeneous PyG `Data` with `edge_index` `[2, E]`.
        num_neighbors: How many neighbours to draw for each node in each hop. -1 takes them all.
        input_nodes: The seeds, as indices or a boolean mask `[N]`. By default all nodes.
        input_time: Only None is supported.
        replace, subgraph_type, weight_attr, is_sorted: As for `NeighborSampler`.
        disjoint, temporal_strategy, time_attr, directed: Only their defaults are supported.
        transform: A function that each batch goes through.
        transform_sampler_output: A function that each `SamplerOutput` goes through, before its
            attributes are gathered.
        filter_per_worker: Gathers attributes in the workers, and not in the main process. By
            default PyG decides.
        neighbor_sampler: A sampler to use instead of a new `NeighborSampler`.
        **kwargs: The arguments of `torch.utils.data.DataLoader`, such as `batch_size`.

    >>> from torch_geometric.data import Data
    >>> from torch_nagsample.pyg import NeighborLoader
    >>> graph = Data(x=torch.rand(4, 8), edge_index=torch.tensor([[1, 2, 3], [0, 0, 1]]))
    >>> next(iter(NeighborLoader(graph, num_neighbors=[2, 2], batch_size=1))).n_id
    tensor([0, 1, 2, 3])
    """

    def __init__(
        self,
        data: Data,
        num_neighbors: list[int],
        input_nodes: Tensor | None = None,
        input_time: Tensor | None = None,
        replace: bool = False,
        subgraph_type: Any = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        time_attr: str | None = None,
        weight_attr: str | None = None,
        transform: Callable[[Data], Any] | None = None,
        transform_sampler_output: Callable[[SamplerOutput], SamplerOutput] | None = None,
        is_sorted: bool = False,
        filter_per_worker: bool | None = None,
        neighbor_sampler: BaseSampler | None = None,
        directed: bool = True,
        **kwargs: Any,
    ) -> None:
        _refuse(input_time=input_time is not None)
        settings = subgraph_type, replace, disjoint, temporal_strategy, time_attr, weight_attr
        super().__init__(
            data,
            neighbor_sampler or NeighborSampler(data, num_neighbors, *settings, directed=directed),
            input_nodes,
            transform=transform,
            transform_sampler_output=transform_sampler_output,
            filter_per_worker=filter_per_worker,
            **kwargs,
        )

    def _bulk(self) -> list[str]:
        """The node attributes that we gather ourselves, into pooled memory. In a worker there are
        none, as PyG gathers straight into shared memory there."""
        if torch.utils.data.get_worker_info() is not None:
            return []
        return [
            key
            for key, value in self.data
            if type(value) is Tensor
            and value.layout == torch.strided
            and key != "n_id"
            and self.data.is_node_attr(key)
            and self.data.__cat_dim__(key, value) == 0
        ]

    def filter_fn(self, out: SamplerOutput) -> Any:
        """Gathers the attributes of a sample. The loader calls this for each batch.

        Args:
            out: What the sampler drew.

        Returns:
            The batch, as a PyG `Data`.
        """
        if self.transform_sampler_output:
            out = self.transform_sampler_output(out)
        bulk, rest = self._bulk(), copy.copy(self)
        rest.data, rest.transform, rest.transform_sampler_output = copy.copy(self.data), None, None
        rest.data.num_nodes = self.data.num_nodes
        for key in bulk:
            del rest.data[key]
        batch = NodeLoader.filter_fn(rest, out)
        for key in bulk:
            batch[key] = gather_rows([self.data[key]], out.node.to(self.data[key].device))[0]
        if "num_nodes" not in self.data:
            del batch.num_nodes
        return self.transform(batch) if self.transform else batch
