"""Turning a batch of links into seeds, with negative links beside them."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..graph.typed import EdgeType, TypedGraph, check_column
from ..ops.group import consecutive_cluster


class Negatives:
    """Draws the ends of negative links."""

    def __init__(self, graph: TypedGraph) -> None:
        self._graph = graph
        self._by_time: dict[str, Any] = {}

    def check(self, rule: Any, kind: EdgeType) -> None:
        """Checks the weights of PyG's `NegativeSampling`, for links of one type."""
        for end, node_type in zip(("src", "dst"), kind[::2]):
            name, weights = f"neg_sampling.{end}_weight", getattr(rule, f"{end}_weight")
            if weights is not None:
                check_column(name, weights, self._graph.num_nodes[node_type], "nodes")
                least, most = weights.aminmax()
                if not (least >= 0 and 0 < most < math.inf):
                    raise ValueError(f"{name} must be finite, not negative, and not all 0")

    def draw(self, rule: Any, end: str, kind: str, count: int, times: Tensor | None) -> Tensor:
        """`count` nodes of one type, for the `end` "src" or "dst" of PyG's `NegativeSampling`."""
        if times is None or kind not in self._graph.node_time:
            return rule.sample(count, end, self._graph.num_nodes[kind])
        if kind not in self._by_time:
            self._by_time[kind] = self._graph.node_time[kind].cpu().sort(stable=True)
        ascending, order = self._by_time[kind]
        # Where no node is early enough, the link's own end is not either, and the earliest serves.
        last = (torch.searchsorted(ascending, times.long(), right=True) - 1).clamp(min=0)
        unit = torch.rand(count, dtype=torch.float64, device="cpu")
        weights = getattr(rule, f"{end}_weight")
        if weights is None:
            return order[(unit * (last + 1)).long()]
        running = weights.cpu()[order].cumsum(0, dtype=torch.float64)
        return order[torch.searchsorted(running, unit * running[last], right=True).minimum(last)]


class LinkSeeds(NamedTuple):
    seeds: dict[str, Tensor]
    times: dict[str, Tensor] | None
    owners: Tensor | None  # The link that each seed belongs to, in a disjoint sample.
    metadata: tuple[Any, ...]  # As PyG's `LinkLoader` takes it.


def _number(mentions: Tensor, disjoint: bool) -> tuple[Tensor, Tensor]:
    """The seeds for some mentions of nodes, and each mention's position among them."""
    if disjoint:
        return mentions, torch.arange(len(mentions), device=mentions.device)
    positions, last = consecutive_cluster(mentions)
    return mentions[last], positions


def seeds_of_links(
    links: Any, kind: EdgeType, rule: Any, negatives: Negatives, disjoint: bool
) -> LinkSeeds:
    """For PyG's `EdgeSamplerInput` and `NegativeSampling`, in the order that PyG gives them."""
    count, label = len(links.row), links.label
    kinds, ends = {"src": kind[0], "dst": kind[2]}, {"src": links.row, "dst": links.col}
    times = dict.fromkeys(ends, links.time)
    is_triplet = rule is not None and rule.is_triplet()
    if rule is not None:
        extra = math.ceil(count * rule.amount)
        # Negative i stands beside the link i % count, and has its time.
        own = None if links.time is None else links.time.repeat(math.ceil(rule.amount))[:extra]
        for end in ["dst"] if is_triplet else ["src", "dst"]:
            drawn = negatives.draw(rule, end, kinds[end], extra, own)
            ends[end] = torch.cat([ends[end], drawn.to(ends[end])])
            times[end] = None if own is None else torch.cat([links.time, own])
        label = torch.ones(count, device=links.row.device) if label is None else label
        label = torch.cat([label, label.new_zeros(extra, *label.shape[1:])])

    seeds, seed_times = {}, {}
    local: dict[str, Tensor] = {}
    for node_type in dict.fromkeys(kinds.values()):
        sides = [end for end in ends if kinds[end] == node_type]
        seeds[node_type], positions = _number(torch.cat([ends[end] for end in sides]), disjoint)
        local.update(zip(sides, positions.split([len(ends[end]) for end in sides])))
        if links.time is not None:
            seed_times[node_type] = torch.cat([times[end] for end in sides])

    found: tuple[Any, ...]
    if is_triplet:
        others = local["dst"][count:]
        others = others.view(-1, count).T if disjoint else others.view(count, -1)
        found = local["src"], local["dst"][:count], others.squeeze(1)
    else:
        found = torch.stack([local["src"], local["dst"]]), label
    owners = None
    if disjoint:
        # Each end is counted from 0, as its seeds need not be a multiple of the links.
        owners = torch.cat([torch.arange(len(x), device=x.device) for x in ends.values()]) % count
    return LinkSeeds(seeds, seed_times or None, owners, (links.input_id, *found, times["src"]))
