"""Mini-batches for link prediction: sample around some edges, then hide them from the sample.

python examples/link_prediction.py
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.data import DataLoader

import torch_nagsample as ns


class LinkBatch(NamedTuple):
    targets: Tensor  # [2, B]: the edges to predict, as original node ids.
    subgraph: ns.SampledSubgraph  # What a model may pass messages over.


class LinkSampler:
    """A `collate_fn` that turns positions in `edge_index` into a `LinkBatch`."""

    def __init__(self, edge_index: Tensor, num_nodes: int, fanouts: list[int]) -> None:
        self.edge_index = edge_index
        self.colptr, self.row, _ = ns.to_csc(edge_index, num_nodes)
        self.fanouts = fanouts

    def __call__(self, positions: list[int]) -> LinkBatch:
        targets = self.edge_index[:, positions]
        sample = ns.neighbor_sample(self.colptr, self.row, targets.reshape(-1), self.fanouts)
        # The reverse of an edge would give the answer away too.
        hidden = torch.cat([targets, targets.flip(0)], dim=1)
        subgraph = ns.exclude_edges(ns.SampledSubgraph.from_sample(sample), (hidden[0], hidden[1]))
        return LinkBatch(targets, subgraph)


def main() -> None:
    torch.manual_seed(0)
    one_way = torch.randint(5_000, (2, 20_000))
    edge_index = torch.cat([one_way, one_way.flip(0)], dim=1)
    sampler = LinkSampler(edge_index, 5_000, fanouts=[10, 5])
    loader = DataLoader(range(20_000), 4096, shuffle=True, collate_fn=sampler, num_workers=2)
    for targets, subgraph in loader:
        nodes, edges = len(subgraph.reverse_row_node_ids), len(subgraph.reverse_edge_ids)
        print(f"{targets.shape[1]} edges to predict, from {nodes} nodes and {edges} other edges")


if __name__ == "__main__":
    main()
