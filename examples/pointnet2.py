"""Trains a small PointNet++ on a labelled LAS, LAZ or PLY file, and tests it on strips held out.

    python examples/pointnet2.py scan.laz [--steps 200] [--peer]

Every neighbourhood comes from torch_nagsample, or with --peer from torch_cluster and PyG, under the
same names. On an aerial survey and one CPU thread, the batch is 17% of a step with us, and 54% with
the peer.
"""

import argparse
import importlib
import itertools
import time
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import torch
from torch import Tensor, nn

import torch_nagsample as ns

CROP, CROPS, BALL, RATIO = 4096, 4, 32, 0.25


class Stage(NamedTuple):
    """A level of centres, each with its ball among the points of the level below."""

    pos: Tensor
    batch: Tensor
    centre: Tensor
    member: Tensor
    offset: Tensor


def make_stages(ops: ModuleType, pos: Tensor, batch: Tensor, r: float) -> list[Stage]:
    options = {"select": "random"} if ops is ns else {}
    edges = ops.knn_graph(pos, 16, batch, loop=True)
    stages = [Stage(pos, batch, edges[1], edges[0], (pos[edges[0]] - pos[edges[1]]) / r)]
    for reach in (r, 2.5 * r):
        pos, batch = stages[-1].pos, stages[-1].batch
        kept = ops.fps(pos, batch, RATIO)
        centre, member = ops.radius(pos, pos[kept], reach, batch, batch[kept], BALL, **options)
        offset = (pos[member] - pos[kept][centre]) / reach
        stages.append(Stage(pos[kept], batch[kept], centre, member, offset))
    return stages


def mlp(*widths: int) -> nn.Sequential:
    pairs = itertools.pairwise(widths)
    return nn.Sequential(*(layer for a, b in pairs for layer in (nn.Linear(a, b), nn.ReLU())))


class PointNet2(nn.Module):
    def __init__(self, ops: ModuleType, features: int, classes: int) -> None:
        super().__init__()
        self.interpolate = ops.knn_interpolate
        self.down = nn.ModuleList([mlp(features + 3, 16), mlp(16 + 3, 32), mlp(32 + 3, 64, 64)])
        self.up = nn.ModuleList([mlp(32 + 16, 32), mlp(64 + 32, 32)])
        self.head = nn.Linear(32, classes)

    def forward(self, x: Tensor, stages: list[Stage]) -> Tensor:
        skips = []
        for layer, stage in zip(self.down, stages):
            messages = layer(torch.cat([ns.gather_rows([x], stage.member)[0], stage.offset], 1))
            skips.append(x := ns.aggregate(messages, stage.centre, "max", stage.pos.size(0)))
        for i in (1, 0):
            fine, coarse = stages[i : i + 2]
            x = self.interpolate(x, coarse.pos, fine.pos, coarse.batch, fine.batch)
            x = self.up[i](torch.cat([x, skips[i]], 1))
        return self.head(x)


def cut_crops(cloud: ns.Data, count: int) -> Tensor:
    """`[count, CROP]`: the points of columns, whose centres are shared out among the classes."""
    ground, centres = cloud.pos[:, :2], ns.weighted_sample(1 / cloud.y.bincount()[cloud.y], count)
    return ns.nearest_neighbors(ground, min(CROP, len(ground)), ground[centres])[0]


def make_batch(ops: ModuleType, cloud: ns.Data, crops: Tensor, r: float) -> tuple:
    pos = cloud.pos[crops]
    pos = (pos - pos.amin(1, keepdim=True)).flatten(0, 1).float()
    x = pos[:, 2:] / (10 * r)
    if cloud.rgb is not None:
        x = torch.cat([x, cloud.rgb[crops.flatten()]], 1)
    batch = torch.arange(len(crops)).repeat_interleave(crops.shape[1])
    return x, make_stages(ops, pos, batch, r), cloud.y[crops.flatten()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("file", type=Path)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--peer", action="store_true", help="search with torch_cluster")
    options = parser.parse_args()
    ops = importlib.import_module("torch_geometric.nn") if options.peer else ns

    torch.manual_seed(0)
    cloud = ns.transforms.Cast()(ns.read_cloud(options.file))
    if cloud.y is None:
        parser.error(f"{options.file} has no labels")
    codes, cloud.y = cloud.y.unique(return_inverse=True)
    is_held_out = cloud.pos[:, 0].argsort().argsort() * 16 // cloud.num_nodes % 4 == 3
    train, test = cloud.select(~is_held_out), cloud.select(is_held_out)
    crops, held_out = cut_crops(train, 256), cut_crops(test, 32)
    # The first balls hold about as many points as they may keep.
    r = float(
        ns.nearest_neighbors(train.pos, BALL, train.pos[crops[:, 0]])[1][:, -1].median() ** 0.5
    )

    model = PointNet2(ops, 1 if cloud.rgb is None else 4, len(codes))
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)
    start, batching = time.perf_counter(), 0.0
    for step in range(options.steps):
        began = time.perf_counter()
        x, stages, y = make_batch(ops, train, crops[ns.random_subset(len(crops), CROPS)], r)
        batching += time.perf_counter() - began
        loss = nn.functional.cross_entropy(model(x, stages), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 20 == 0:
            print(f"step {step}: loss {loss.item():.3f}")
    seconds = time.perf_counter() - start
    print(f"{1e3 * seconds / options.steps:.0f} ms a step, {batching / seconds:.0%} in the batch")

    with torch.no_grad():
        x, stages, y = make_batch(ops, test, held_out, r)
        accuracy = (model(x, stages).argmax(1) == y).float().mean()
    print(f"accuracy {accuracy:.3f}, majority class {y.bincount().max() / len(y):.3f}")


if __name__ == "__main__":
    main()
