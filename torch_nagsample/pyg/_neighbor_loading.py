"""PyG's loaders of neighbourhoods, on our sampler and our gather."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.loader import LinkLoader, NodeLoader
from torch_geometric.sampler import BaseSampler

from ._batches import gather_batch, is_loaders_own, send_batches_fast
from ._inputs import check_links, check_ratio, check_tensors, checked_nodes
from ._neighbor_sampler import NeighborSampler
from ._stores import EDGE, check_graph, store_of

# The arguments that a loader hands to its sampler, with their defaults.
_SETTINGS = {
    "subgraph_type": "directional",
    "replace": False,
    "disjoint": False,
    "temporal_strategy": "uniform",
    "time_attr": None,
    "weight_attr": None,
    "directed": True,
}


def _sampler(given: Any, data: Any, options: dict[str, Any], fanouts: Any, *values: Any) -> Any:
    """`values` are in the order of `_SETTINGS`."""
    if options.get("custom_cls") is not None:
        raise ValueError("custom_cls is not supported, as it serves only a FeatureStore")
    # Lightning builds a loader anew from its attributes, and so passes it its own function.
    if options.get("collate_fn") is not None and not is_loaders_own(options["collate_fn"]):
        raise ValueError("collate_fn is not supported, as the loader has its own; use transform")
    settings = dict(zip(_SETTINGS, values, strict=True))
    if given is None:
        has_workers = options.get("num_workers", 0) > 0
        return NeighborSampler(data, fanouts, share_memory=has_workers, **settings)
    for name, value in settings.items():
        served = _SETTINGS[name], getattr(given, name, _SETTINGS[name])
        if getattr(value, "value", value) not in [getattr(x, "value", x) for x in served]:
            raise ValueError(f"{name}={value!r} would be ignored; give it to neighbor_sampler")
    return given


class NeighborLoader(NodeLoader):
    """PyG's `NeighborLoader` on `NeighborSampler`, which needs neither pyg-lib nor torch_sparse.

    Each batch has the class of `data`, and its first `batch_size` nodes are the seeds. Its `n_id`
    and `e_id` give the nodes' and edges' numbers in `data`.

    Args:
        data: A PyG `Data` or `HeteroData`, with `edge_index` `[2, E]`.
        num_neighbors: How many neighbours to draw for each node in each hop. -1 takes them all. It
            is a list, a dict with a list for each edge type, or PyG's `NumNeighbors`.
        input_nodes: The seeds, as indices or a boolean mask `[N]`. By default all nodes. For a
            `HeteroData` it is a node type, or a pair of that and its seeds.
        input_time: An integer for each seed, in place of the time that its node has.
        replace, subgraph_type, disjoint, temporal_strategy: As for `NeighborSampler`.
        time_attr, weight_attr, is_sorted, directed: As for `NeighborSampler`.
        transform: A function that each batch goes through.
        transform_sampler_output: A function that each `SamplerOutput` goes through, before its
            attributes are gathered.
        filter_per_worker: Gathers attributes in the workers, and not in the main process. By
            default PyG decides.
        neighbor_sampler: A sampler to use instead of a new `NeighborSampler`. It brings its own
            `num_neighbors`, and any other setting that it does not share is an error.
        **kwargs: The arguments of `torch.utils.data.DataLoader`, such as `batch_size`.

    >>> from torch_geometric.data import Data
    >>> from torch_nagsample.pyg import NeighborLoader
    >>> graph = Data(x=torch.rand(4, 8), edge_index=torch.tensor([[1, 2, 3], [0, 0, 1]]))
    >>> next(iter(NeighborLoader(graph, num_neighbors=[2, 2], batch_size=1))).n_id
    tensor([0, 1, 2, 3])
    """

    def __init__(
        self,
        data: Data | HeteroData,
        num_neighbors: Any,
        input_nodes: Any = None,
        input_time: Tensor | None = None,
        replace: bool = False,
        subgraph_type: Any = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        time_attr: str | None = None,
        weight_attr: str | None = None,
        transform: Callable[[Any], Any] | None = None,
        transform_sampler_output: Callable[[Any], Any] | None = None,
        is_sorted: bool = False,
        filter_per_worker: bool | None = None,
        neighbor_sampler: BaseSampler | None = None,
        directed: bool = True,
        **kwargs: Any,
    ) -> None:
        check_graph(data)
        check_tensors(input_time=input_time)
        settings = subgraph_type, replace, disjoint, temporal_strategy, time_attr, weight_attr
        super().__init__(
            data,
            _sampler(neighbor_sampler, data, kwargs, num_neighbors, *settings, directed),
            checked_nodes(data, input_nodes),
            input_time,
            transform=transform,
            transform_sampler_output=transform_sampler_output,
            filter_per_worker=filter_per_worker,
            **kwargs,
        )
        if isinstance(self.node_sampler, NeighborSampler):
            self.node_sampler._check_nodes(self.input_data)
        send_batches_fast(self)

    def filter_fn(self, out: Any) -> Any:
        """Gathers the attributes of a sample. The loader calls this for each batch.

        Args:
            out: What the sampler drew.

        Returns:
            The batch, as a PyG `Data` or `HeteroData`.
        """
        if self.transform_sampler_output:
            out = self.transform_sampler_output(out)
        batch = gather_batch(self.data, out, self.node_sampler.edge_permutation)
        seeds = store_of(batch, self.input_data.input_type)
        seeds.input_id, seeds.seed_time = out.metadata[:2]
        seeds.batch_size = len(seeds.input_id)
        return batch if self.transform is None else self.transform(batch)


class LinkNeighborLoader(LinkLoader):
    """PyG's `LinkNeighborLoader` on `NeighborSampler`, without pyg-lib or torch_sparse.

    Each batch is the neighbourhood of some links, which its `edge_label_index` gives in its own
    numbering. With triplets, `src_index`, `dst_pos_index` and `dst_neg_index` do. As in PyG, the
    links themselves may be among the batch's edges, and a negative may by chance be a real edge.

    Args:
        data, num_neighbors: As for `NeighborLoader`.
        edge_label_index: The links `[2, L]`. By default all edges. For a `HeteroData` it is an edge
            type, or a pair of that and its links.
        edge_label: `[L, ...]`, a label for each link. Binary negatives get the label 0, and labels
            that start at 0 are raised by 1.
        edge_label_time: An integer for each link. It goes with `time_attr`.
        neg_sampling: PyG's `NegativeSampling`, or its mode "binary" or "triplet", or a dict of its
            arguments. Where nodes have times, negatives are drawn among those early enough.
        neg_sampling_ratio: A count of binary negatives for each link, in place of `neg_sampling`.
        replace, subgraph_type, disjoint, temporal_strategy: As for `NeighborSampler`.
        time_attr, weight_attr, is_sorted, directed: As for `NeighborSampler`.
        transform, transform_sampler_output: As for `NeighborLoader`.
        filter_per_worker, neighbor_sampler: As for `NeighborLoader`.
        **kwargs: The arguments of `torch.utils.data.DataLoader`, such as `batch_size`.

    >>> from torch_geometric.data import Data
    >>> from torch_nagsample.pyg import LinkNeighborLoader
    >>> graph = Data(x=torch.rand(4, 8), edge_index=torch.tensor([[1, 2, 3], [0, 0, 1]]))
    >>> loader = LinkNeighborLoader(graph, [2, 2], neg_sampling="binary", batch_size=2)
    >>> next(iter(loader)).edge_label
    tensor([1., 1., 0., 0.])
    """

    def __init__(
        self,
        data: Data | HeteroData,
        num_neighbors: Any,
        edge_label_index: Any = None,
        edge_label: Tensor | None = None,
        edge_label_time: Tensor | None = None,
        replace: bool = False,
        subgraph_type: Any = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        neg_sampling: Any = None,
        neg_sampling_ratio: float | None = None,
        time_attr: str | None = None,
        weight_attr: str | None = None,
        transform: Callable[[Any], Any] | None = None,
        transform_sampler_output: Callable[[Any], Any] | None = None,
        is_sorted: bool = False,
        filter_per_worker: bool | None = None,
        neighbor_sampler: BaseSampler | None = None,
        directed: bool = True,
        **kwargs: Any,
    ) -> None:
        check_graph(data)
        check_links(data, edge_label_index)
        check_tensors(edge_label=edge_label, edge_label_time=edge_label_time)
        check_ratio(neg_sampling, neg_sampling_ratio)
        settings = subgraph_type, replace, disjoint, temporal_strategy, time_attr, weight_attr
        super().__init__(
            data,
            _sampler(neighbor_sampler, data, kwargs, num_neighbors, *settings, directed),
            edge_label_index,
            edge_label,
            edge_label_time,
            neg_sampling,
            neg_sampling_ratio,
            transform=transform,
            transform_sampler_output=transform_sampler_output,
            filter_per_worker=filter_per_worker,
            **kwargs,
        )
        if edge_label is not None and len(edge_label) != (links := len(self.input_data.row)):
            raise ValueError(
                f"edge_label has length {len(edge_label)}, but there are {links} links"
            )
        if isinstance(self.link_sampler, NeighborSampler):
            self.link_sampler._check_links(self.input_data, self.neg_sampling)
        send_batches_fast(self)

    def filter_fn(self, out: Any) -> Any:
        """Gathers the attributes of a sample. The loader calls this for each batch.

        Args:
            out: What the sampler drew.

        Returns:
            The batch, as a PyG `Data` or `HeteroData`.
        """
        if self.transform_sampler_output:
            out = self.transform_sampler_output(out)
        batch = gather_batch(self.data, out, self.link_sampler.edge_permutation)
        kind = self.input_data.input_type or EDGE
        links = store_of(batch, kind)
        links.input_id, *found = out.metadata
        if self.neg_sampling is None or self.neg_sampling.is_binary():
            links.edge_label_index, links.edge_label, links.edge_label_time = found[:3]
        else:
            sources, targets = store_of(batch, kind[0]), store_of(batch, kind[2])
            sources.src_index, targets.dst_pos_index, targets.dst_neg_index = found[:3]
            sources.seed_time = targets.seed_time = found[3]
            links.edge_label_index = links.edge_label_time = None
        return batch if self.transform is None else self.transform(batch)
