"""DGL GraphBolt's sampled subgraph, and the exclusion of edges from it."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from torch import Tensor

from .._errors import naming
from .._selection._index import holds_integers
from ..ops.graph import NeighborSample, edges_to_keep
from ..ops.select import gather_rows
from .typed import EdgeType, TypedSample

Pair = tuple[Tensor, Tensor]

_NODE_MAPS = ("reverse_row_node_ids", "reverse_column_node_ids")


def _check_ids(name: str, ids: Any) -> None:
    if not isinstance(ids, Tensor) or not holds_integers(ids):
        found = ids.dtype if isinstance(ids, Tensor) else type(ids).__name__
        raise TypeError(f"{name} must be a tensor of integers, not {found}")
    if ids.dim() != 1:
        raise ValueError(f"{name} must be 1-D, but has the shape {list(ids.shape)}")


def _check_pair(name: str, pair: Any) -> None:
    if not isinstance(pair, (tuple, list, Tensor)):
        raise TypeError(f"{name} must be a pair (rows, columns), not {type(pair).__name__}")
    if len(pair) != 2:
        raise ValueError(f"{name} must be a pair (rows, columns), but has {len(pair)} entries")
    for side in (0, 1):
        _check_ids(f"{name}[{side}]", pair[side])
    if len(pair[0]) != len(pair[1]):
        raise ValueError(f"{name} has {len(pair[0])} rows, but {len(pair[1])} columns")


def _check_edge_ids(name: str, ids: Any, pair: Any) -> None:
    _check_ids(name, ids)
    if len(ids) != len(pair[0]):
        raise ValueError(f"{name} has length {len(ids)}, but there are {len(pair[0])} edges")


@dataclasses.dataclass(eq=False)
class SampledSubgraph:
    """A sampled subgraph, as in DGL's GraphBolt.

    In a heterogeneous subgraph every field is a dict. The node ids are keyed by node type, and the
    others by edge type, which is `(source type, relation, target type)`.

    Args:
        node_pairs: The edges, as a pair `(rows, columns)` of `[edges]` integer tensors.
        reverse_column_node_ids: 1-D integers, the original id of each node that `columns` can name.
            Without them, `columns` holds original ids.
        reverse_row_node_ids: The same for `rows`.
        reverse_edge_ids: `[edges]` of integers, each edge's original id.

    >>> pairs = torch.tensor([0, 1]), torch.tensor([1, 0])
    >>> ns.SampledSubgraph(pairs, reverse_edge_ids=torch.tensor([5, 9])).node_pairs
    (tensor([0, 1]), tensor([1, 0]))
    """

    node_pairs: Pair | Mapping[EdgeType, Pair]
    reverse_column_node_ids: Tensor | Mapping[str, Tensor] | None = None
    reverse_row_node_ids: Tensor | Mapping[str, Tensor] | None = None
    reverse_edge_ids: Tensor | Mapping[EdgeType, Tensor] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.node_pairs, Mapping):
            self._check_typed(self.node_pairs)
            return
        _check_pair("node_pairs", self.node_pairs)
        for name in _NODE_MAPS:
            if getattr(self, name) is not None:
                _check_ids(name, getattr(self, name))
        if self.reverse_edge_ids is not None:
            _check_edge_ids("reverse_edge_ids", self.reverse_edge_ids, self.node_pairs)

    def _by_type(self, name: str) -> Mapping[Any, Tensor]:
        field = getattr(self, name)
        if field is not None and not isinstance(field, Mapping):
            raise TypeError(f"{name} must be a dict, as node_pairs is, not {type(field).__name__}")
        return field or {}

    def _check_typed(self, pairs: Mapping[EdgeType, Pair]) -> None:
        for kind, pair in pairs.items():
            if not isinstance(kind, tuple) or [type(part) for part in kind] != [str] * 3:
                raise TypeError(
                    f"a key of node_pairs must be (source, relation, target), not {kind!r}"
                )
            _check_pair(f"node_pairs[{kind}]", pair)
        for name in _NODE_MAPS:
            for node_type, ids in self._by_type(name).items():
                if not isinstance(node_type, str):
                    raise TypeError(f"a key of {name} must be a node type, not {node_type!r}")
                _check_ids(f"{name}[{node_type!r}]", ids)
        for kind, ids in self._by_type("reverse_edge_ids").items():
            if kind not in pairs:
                raise ValueError(f"reverse_edge_ids has the type {kind!r}, which node_pairs lacks")
            _check_edge_ids(f"reverse_edge_ids[{kind}]", ids, pairs[kind])

    @staticmethod
    def from_sample(result: Any) -> "SampledSubgraph":
        """Converts a result of `neighbor_sample` or `TypedGraph.sample`, or a loader's batch.

        Args:
            result: A `NeighborSample`, a `TypedSample`, or a PyG `Data` or `HeteroData` with the
                `n_id` that loaders give it.

        Returns:
            A subgraph with the sample's edge ids. It is heterogeneous if the sample has types.

        >>> colptr, row, _ = ns.to_csc(torch.tensor([[1, 2, 3], [0, 0, 1]]))
        >>> sample = ns.neighbor_sample(colptr, row, seeds=[1], fanouts=[5])
        >>> ns.SampledSubgraph.from_sample(sample).reverse_edge_ids
        tensor([2])
        """
        if isinstance(result, NeighborSample):
            pair = result.src, result.dst
            return SampledSubgraph(pair, result.nodes, result.nodes, result.edge_id)
        if isinstance(result, TypedSample):
            pairs = {kind: (src, result.dst[kind]) for kind, src in result.src.items()}
            return SampledSubgraph(pairs, result.nodes, result.nodes, result.edge_id)
        if not hasattr(result, "node_stores") or any("n_id" not in x for x in result.node_stores):
            raise TypeError(
                f"result must be a sample or a loader's batch, not this {type(result).__name__}"
            )
        if not hasattr(result, "edge_types"):
            ids = getattr(result, "e_id", None)
            return SampledSubgraph(tuple(result.edge_index), result.n_id, result.n_id, ids)
        nodes = {kind: result[kind].n_id for kind in result.node_types}
        stores = {kind: result[kind] for kind in result.edge_types if "edge_index" in result[kind]}
        pairs = {kind: tuple(store.edge_index) for kind, store in stores.items()}
        ids = {kind: store.e_id for kind, store in stores.items() if "e_id" in store}
        return SampledSubgraph(pairs, nodes, nodes, ids)


def _without(pair: Any, maps: list[Any], ids: Any, excluded: Any) -> tuple[Pair, Tensor | None]:
    """The edges of one type that are not excluded, and their ids."""
    ends = []
    for name, local, original in zip(_NODE_MAPS, pair, maps):
        with naming(f"node_pairs does not fit {name}"):
            ends.append(local if original is None else gather_rows([original], local)[0])
    kept = edges_to_keep(ends[0], ends[1], excluded[0], excluded[1])
    rows, columns, *kept_ids = gather_rows([*pair, *([] if ids is None else [ids])], kept)
    return (rows, columns), (kept_ids[0] if kept_ids else None)


def exclude_edges(
    subgraph: SampledSubgraph, edges: Pair | Mapping[EdgeType, Pair]
) -> SampledSubgraph:
    """Removes edges from a sampled subgraph, such as those that a model is to predict.

    Args:
        subgraph: A `SampledSubgraph`.
        edges: The edges to remove, as a pair `(rows, columns)` of 1-D tensors of original node ids.
            For a heterogeneous subgraph it is a dict of such pairs by edge type, and a type that it
            does not name keeps all its edges.

    Returns:
        A new `SampledSubgraph`, with the same nodes and the other edges in their order.

    >>> subgraph = ns.SampledSubgraph((torch.tensor([0, 1]), torch.tensor([1, 2])))
    >>> ns.exclude_edges(subgraph, (torch.tensor([0]), torch.tensor([1]))).node_pairs
    (tensor([1]), tensor([2]))
    """
    if not isinstance(subgraph, SampledSubgraph):
        raise TypeError(f"subgraph must be a SampledSubgraph, not {type(subgraph).__name__}")
    if not isinstance(subgraph.node_pairs, Mapping):
        _check_pair("edges", edges)
        maps = [getattr(subgraph, name) for name in _NODE_MAPS]
        pair, ids = _without(subgraph.node_pairs, maps, subgraph.reverse_edge_ids, edges)
        return dataclasses.replace(subgraph, node_pairs=pair, reverse_edge_ids=ids)

    if not isinstance(edges, Mapping):
        raise TypeError(f"edges must be a dict, as node_pairs is, not {type(edges).__name__}")
    pairs, edge_ids = dict(subgraph.node_pairs), dict(subgraph._by_type("reverse_edge_ids"))
    for kind, excluded in edges.items():
        if kind not in pairs:
            raise ValueError(f"edges has the type {kind!r}, but the subgraph only {list(pairs)}")
        _check_pair(f"edges[{kind}]", excluded)
        maps = [subgraph._by_type(name).get(end) for name, end in zip(_NODE_MAPS, kind[::2])]
        pairs[kind], ids = _without(pairs[kind], maps, edge_ids.get(kind), excluded)
        if ids is not None:
            edge_ids[kind] = ids
    has_ids = subgraph.reverse_edge_ids is not None
    return dataclasses.replace(
        subgraph, node_pairs=pairs, reverse_edge_ids=edge_ids if has_ids else None
    )
