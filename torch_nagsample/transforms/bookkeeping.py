"""Transforms that record node numbers and sizes before later steps change them."""

import torch

from .._selection._selection import Selection
from ..data.nag import NAG
from . import _check
from ._check import LEGACY, Setting
from ._clouds import numbers_in_item
from .base import NODES, Effects, IndexSampler


class SaveNodeIndex(IndexSampler):
    """Stores each node's present number, so that it can be traced after sampling.

    Args:
        key: The attribute to store it in. The default is "node_id".
        legacy: Whether to count through a whole batch, as Superpoint Transformer does.
            Otherwise each item counts from 0.

    Returns:
        A call gives the `Data` with `key`, as `[nodes]` of int64.

    >>> T.SaveNodeIndex()(ns.Data(pos=torch.eye(3))).select([2, 0]).node_id
    tensor([2, 0])
    """

    key = Setting(lambda name, key: "node_id" if key is None else _check.key(name, key))
    legacy = LEGACY

    def __init__(self, key: str | None = None, *, legacy: bool = False) -> None:
        self.key, self.legacy = key, legacy

    def _sample(self, selection: Selection) -> None:
        for position in range(len(selection.levels)):
            level = selection.level(position)
            if self.legacy or (items := level.batch()) is None:
                level.put(self.key, torch.arange(level.size, device=level.device), "record")
            else:
                level.put(self.key, numbers_in_item(items), "record")


class NAGSaveNodeIndex(SaveNodeIndex):
    """Applies `SaveNodeIndex` to every level of a NAG.

    Args:
        key, legacy: As for `SaveNodeIndex`.

    Returns:
        A call gives the NAG with `key` on each level, as `[nodes]` of int64.

    >>> nag = ns.NAG.from_partitions(ns.Data(pos=torch.eye(3)), [[0, 0, 1]])
    >>> T.NAGSaveNodeIndex()(nag).select(1, [1])[0].node_id
    tensor([2])
    """

    _IN_TYPE = NAG


class NodeSize(IndexSampler):
    """Counts how many nodes of a lower level each node holds.

    Args:
        low: The level whose nodes are counted. Pass -1 for the raw points that level 0 lists
            in its `sub`.

    Returns:
        A call gives the NAG with `node_size` on each level above `low`, as `[nodes]` of int64.

    >>> nag = ns.NAG.from_partitions(ns.Data(pos=torch.eye(3)), [[0, 0, 1]])
    >>> T.NodeSize()(nag)[1].node_size
    tensor([2, 1])
    """

    low = Setting(_check.integer, -1)
    _IN_TYPE = NAG
    _EFFECTS = Effects(writes=NODES, puts_off="gather")

    def __init__(self, low: int = 0) -> None:
        self.low = low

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
