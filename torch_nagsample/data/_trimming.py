"""Making a graph's edges undirected and distinct."""

import copy

import torch

from ..ops.group import aggregate, consecutive_cluster
from ._attributes import AnyStore, tensor_of
from ._index import check_indices


def trimmed(data: AnyStore, reduce: str) -> AnyStore:
    if data.edge_index is None:
        raise ValueError("there is no edge_index to trim")
    data._check_lengths()
    count = data.num_nodes
    check_indices(data.edge_index, count, "edge_index")
    low, high = data.edge_index.long().aminmax(dim=0)
    kept = (low != high).nonzero()[:, 0]
    pairs, last = consecutive_cluster((low * count + high)[kept])
    out = copy.copy(data)
    for key in data._keys_of("edge"):
        if key == "edge_index":
            out._values[key] = torch.stack([low, high])[:, kept[last]]
        else:
            how = "sum" if reduce == "add" else reduce
            out._values[key] = aggregate(tensor_of(data, key)[kept], pairs, how, len(last))
    return out
