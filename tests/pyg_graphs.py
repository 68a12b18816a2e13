"""PyG graphs for the tests of loaders, and their batches as plain values."""

import torch
from checks import listed
from torch_geometric.data import Data, HeteroData

BUYS, SOLD = ("user", "buys", "item"), ("item", "rev_buys", "user")
KNOWS = "user", "knows", "user"


def graph(nodes=60, edges=300):
    """`born` is a time of nodes, and `made` one of edges."""
    ends = torch.randint(nodes, (2, edges))
    data = Data(torch.rand(nodes, 4), ends, torch.rand(edges, 2), torch.arange(nodes), name="g")
    data.born, data.made = torch.randint(20, (nodes,)), torch.randint(20, (edges,))
    return data


def shop():
    """With the times of `graph`, but for the edges `KNOWS`."""
    data = HeteroData()
    for kind, count in {"item": 20, "user": 45}.items():
        data[kind].x, data[kind].born = torch.rand(count, 3), torch.randint(20, (count,))
    data["tag"].num_nodes = 7
    bought = torch.stack([torch.randint(45, (200,)), torch.randint(20, (200,))])
    for kind, ends in {
        BUYS: bought,
        KNOWS: torch.randint(45, (2, 90)),
        SOLD: bought.flip(0),
    }.items():
        data[kind].edge_index, data[kind].edge_attr = ends, torch.rand(ends.shape[1], 2)
    data[BUYS].made = data[SOLD].made = torch.randint(20, (200,))
    return data


def contents(loader):
    """Every attribute of every batch, after the same start."""
    torch.manual_seed(1)
    return [
        {(store._key, key): listed(value) for store in batch.stores for key, value in store.items()}
        for batch in loader
    ]
