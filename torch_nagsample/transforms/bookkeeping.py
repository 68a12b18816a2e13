"""Transforms that note down, on the way, what later steps would lose."""

import torch

from .._selection._selection import Selection
from ..data.nag import NAG
from . import _check
from .base import IndexSampler


class SaveNodeIndex(IndexSampler):
    """Stores each node's present number under `key`, by default "node_id".

    >>> T.SaveNodeIndex()(ns.Data(pos=torch.eye(3))).select([2, 0]).node_id
    tensor([2, 0])
    """

    def __init__(self, key: str | None = None) -> None:
        self.key = "node_id" if key is None else _check.key("key", key)

    def _sample(self, selection: Selection) -> None:
        for position in range(len(selection.levels)):
            level = selection.level(position)
            level.put(self.key, torch.arange(level.size, device=level.device), "record")


class NAGSaveNodeIndex(SaveNodeIndex):
    """`SaveNodeIndex` on every level.

    >>> nag = ns.NAG.from_partitions(ns.Data(pos=torch.eye(3)), [[0, 0, 1]])
    >>> T.NAGSaveNodeIndex()(nag).select(1, [1])[0].node_id
    tensor([2])
    """

    _IN_TYPE = NAG


class NodeSize(IndexSampler):
    """Stores as `node_size`, on each level above `low`, how many nodes of `low` each node holds.

    >>> nag = ns.NAG.from_partitions(ns.Data(pos=torch.eye(3)), [[0, 0, 1]])
    >>> T.NodeSize()(nag)[1].node_size
    tensor([2, 1])
    """

    _IN_TYPE = NAG
    _drops_rows = False

    def __init__(self, low: int = 0) -> None:
        self.low = _check.integer("low", low, -1)

    def _sample(self, selection: Selection) -> None:
        if self.low >= selection.start + len(selection.levels):
            raise IndexError(f"low is {self.low}, which is above the NAG's top level")
        top, bottom = selection.span(-1, self.low)
        if top == bottom:
            return
        sizes = selection.sub_sizes(bottom + 1, bottom)
        for position in range(bottom + 1, top + 1):
            selection.level(position).put("node_size", sizes)
            sizes = selection.sum_up(sizes, min(position + 1, top), position)
