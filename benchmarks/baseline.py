"""Work that several baselines share, from stock PyTorch operators, on any device.

A level is a dict of tensors, as `Data.to_tensors()` gives it.
"""

import torch
from torch import Tensor

Level = dict[str, Tensor]


def pointers_of(sizes: Tensor) -> Tensor:
    return torch.nn.functional.pad(sizes.cumsum(0), (1, 0))


def expand(starts: Tensor, sizes: Tensor) -> Tensor:
    """The ranges of these starts and sizes, one after the other."""
    jumps = torch.repeat_interleave(starts - pointers_of(sizes)[:-1], sizes)
    return jumps + torch.arange(len(jumps), device=jumps.device)


def grid_cluster(pos: Tensor, size: Tensor) -> Tensor:
    cells = ((pos - pos.amin(0)) / size).long()
    counts = cells.amax(0) + 1
    return cells[:, 0] + counts[0] * (cells[:, 1] + counts[1] * cells[:, 2])


def reduce(src: Tensor, index: Tensor, how: str) -> Tensor:
    out = src.new_zeros(int(index.max()) + 1, src.shape[1])
    spread = index[:, None].expand_as(src)
    if how == "max":
        return out.scatter_reduce_(0, spread, src, "amax", include_self=False)
    out.scatter_add_(0, spread, src)
    return out if how == "sum" else out.div_(index.bincount().clamp(min=1)[:, None])


def group_by(index: Tensor, groups: int = 0) -> tuple[Tensor, Tensor]:
    return pointers_of(index.bincount(minlength=groups)), index.argsort(stable=True)


def voxelize(pos: Tensor, size: float) -> Tensor:
    return grid_cluster((pos / size).round(), pos.new_ones(3)).unique(return_inverse=True)[1]


def grid_sample(pos: Tensor, rgb: Tensor, size: float) -> tuple[Tensor, Tensor]:
    index = voxelize(pos, size)
    return reduce(pos, index, "mean"), reduce(rgb, index, "mean")


def sparse_sample(index: Tensor, n_max: int, n_min: int) -> Tensor:
    sizes = index.bincount()
    counts = (n_max * torch.tanh(sizes / n_max)).long().clamp(min=n_min).minimum(sizes)
    shuffle = torch.randperm(len(index), device=index.device)
    return shuffle[index[shuffle].argsort()][expand(pointers_of(sizes)[:-1], counts)]


def ball(pos: Tensor, seed: Tensor, r: float) -> Tensor:
    return ((pos - pos[seed]).norm(dim=1) < r).nonzero()[:, 0]


def neighbor_sample(
    colptr: Tensor, row: Tensor, seeds: Tensor, fanouts: list[int], weights: Tensor | None
) -> Tensor:
    """The sampled edges, by a race among all the edges of each frontier."""
    known = frontier = seeds.unique()
    picked = []
    for fanout in fanouts:
        degrees = colptr[frontier + 1] - colptr[frontier]
        edges = expand(colptr[frontier], degrees)
        times = torch.empty(len(edges), device=row.device).exponential_()
        order = (times if weights is None else times / weights[edges]).argsort()
        order = order[torch.repeat_interleave(degrees)[order].argsort(stable=True)]
        picked.append(edges[order[expand(pointers_of(degrees)[:-1], degrees.clamp(max=fanout))]])
        found = row[picked[-1]].unique()
        frontier = found[~torch.isin(found, known)]
        known = torch.cat([known, frontier])
    return torch.cat(picked)


def _keep(level: Level, nodes: Tensor) -> Level:
    out = {key: rows[nodes] for key, rows in level.items() if not key.startswith(("edge_", "sub_"))}
    if "edge_index" in level:
        names = nodes.new_full((len(level["pos"]),), -1)
        names[nodes] = torch.arange(len(nodes), device=nodes.device)
        ends = names[level["edge_index"]]
        kept = (ends.amin(0) >= 0).nonzero()[:, 0]
        out["edge_index"], out["edge_attr"] = ends[:, kept], level["edge_attr"][kept]
    return out


def select(levels: list[Level], chosen: int, nodes: Tensor) -> list[Level]:
    out = {chosen: _keep(levels[chosen], nodes)}
    for i in range(chosen, 0, -1):
        starts = levels[i]["sub_pointers"][nodes]
        sizes = levels[i]["sub_pointers"][nodes + 1] - starts
        nodes, children = levels[i]["sub_points"][expand(starts, sizes)].unique(return_inverse=True)
        out[i].update(sub_pointers=pointers_of(sizes), sub_points=children)
        out[i - 1] = _keep(levels[i - 1], nodes)
        out[i - 1]["super_index"][children] = torch.repeat_interleave(sizes)
    for i in range(chosen + 1, len(levels)):
        nodes, out[i - 1]["super_index"] = out[i - 1]["super_index"].unique(return_inverse=True)
        out[i] = _keep(levels[i], nodes)
        out[i]["sub_pointers"], out[i]["sub_points"] = group_by(out[i - 1]["super_index"])
    return [out[i] for i in range(len(levels))]


def concatenate(scenes: list[list[Level]]) -> list[Level]:
    sizes = torch.tensor([[len(level["pos"]) for level in scene] for scene in scenes])
    starts = (sizes.cumsum(0) - sizes).tolist()
    out = []
    for i, first in enumerate(scenes[0]):
        level = {"batch": torch.repeat_interleave(sizes[:, i].to(first["pos"].device))}
        for key in first:
            parts = [scene[i][key] for scene in scenes]
            step = {"sub_points": -1, "edge_index": 0, "super_index": 1}.get(key)
            if key == "sub_pointers":
                level[key] = pointers_of(torch.cat([part.diff() for part in parts]))
            elif step is None:
                level[key] = torch.cat(parts)
            else:
                level[key] = torch.cat(
                    [part + own[i + step] for part, own in zip(parts, starts)], -1
                )
        out.append(level)
    return out


def training_chain(levels: list[Level]) -> list[Level]:
    levels = select(levels, 0, sparse_sample(levels[0]["super_index"], 128, 32))
    pos = levels[1]["pos"]
    seeds = torch.randperm(len(pos), device=pos.device)[:4]
    levels = concatenate([select(levels, 1, ball(pos, seed, 7)) for seed in seeds])
    for i in range(len(levels) - 1, 0, -1):
        sizes = levels[1]["sub_pointers"].diff()
        for j in range(1, i):
            sizes = sizes.new_zeros(len(levels[j + 1]["pos"])).index_add_(
                0, levels[j]["super_index"], sizes
            )
        term = sizes**0.333
        levels = select(levels, i, (1 + term / term.sum()).multinomial(len(term) - len(term) // 10))
    return levels
