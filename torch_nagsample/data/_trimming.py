"""Making a graph's edges undirected and distinct."""

import copy

from ..ops.group import aggregate
from ._attributes import AnyStore, tensor_of
from ._edge_lists import rank_edges


def trimmed(data: AnyStore, reduce: str) -> AnyStore:
    if data.edge_index is None:
        raise ValueError("there is no edge_index to trim")
    data._check_lengths()
    out = copy.copy(data)
    out._values["edge_index"], places, last = rank_edges(data.edge_index, data.num_nodes)
    how = "sum" if reduce == "add" else reduce
    for key in data._keys_of("edge"):
        if key != "edge_index":
            out._values[key] = aggregate(tensor_of(data, key), places, how, len(last) + 1)[:-1]
    return out
