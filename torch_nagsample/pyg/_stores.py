"""Treating PyG's `Data` as a `HeteroData` with one type of nodes and one of edges."""

from typing import Any

from torch_geometric.data import Data, HeteroData

from ..graph.typed import EdgeType

NODE = "node"
EDGE = NODE, "to", NODE


def check_graph(data: Any) -> None:
    if not isinstance(data, (Data, HeteroData)):
        raise TypeError(
            f"data must be a PyG Data or HeteroData, not this {type(data).__name__}; "
            "a FeatureStore with a GraphStore is not supported"
        )
    for store in data.edge_stores:
        if "adj_t" in store or ("adj" in store and "edge_index" not in store):
            raise ValueError("adj_t and adj are not supported; give data's edges as edge_index")
    if not edge_stores(data):
        raise ValueError("data has no edge_index")


def node_stores(data: Any) -> dict[str, Any]:
    kinds = data.node_types if isinstance(data, HeteroData) else [NODE]
    return dict(zip(kinds, data.node_stores))


def edge_stores(data: Any) -> dict[EdgeType, Any]:
    kinds = data.edge_types if isinstance(data, HeteroData) else [EDGE]
    return {kind: store for kind, store in zip(kinds, data.edge_stores) if "edge_index" in store}


def store_of(data: Any, kind: Any) -> Any:
    return data[kind] if isinstance(data, HeteroData) else data.stores[0]


def of_type(field: Any, kind: Any) -> Any:
    """One type's part of a field of PyG's `SamplerOutput` or `HeteroSamplerOutput`."""
    return field.get(kind) if isinstance(field, dict) else field
