"""python -m benchmarks.pointcept FOLDER ROOM: Pointcept's loaders, stock and accelerated.

FOLDER is its checkout, which must run in this environment. ROOM is a NAG of a room with colours,
whose points are made as dense as those of ScanNet and S3DIS.
"""

import argparse
import copy
import importlib
import logging
import random
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

import torch_nagsample as ns
from torch_nagsample._bridge.imports import supply
from torch_nagsample.ops.geometry import describe_shapes
from torch_nagsample.pointcept import accelerate

SCANNET, S3DIS = (f"{name}/semseg-pt-v3m1-0-base.py" for name in ("scannet", "s3dis"))
# Each job's config and stage, copies of the room, points for each of its points, and seeds.
JOBS = {
    "ScanNet training": (SCANNET, "train", 1, 5, 8),
    "S3DIS training": (S3DIS, "train", 2, 12, 5),
    "Sonata pretraining": ("sonata/pretrain-sonata-v1m1-0-base.py", "train", 1, 5, 4),
    "S3DIS validation": (S3DIS, "val", 2, 12, 2),
    "ScanNet test, one view": (SCANNET, "test", 1, 5, 1),
}
ORDERS = "z", "z-trans", "hilbert", "hilbert-trans"


def part(name: str) -> Any:
    return importlib.import_module(f"pointcept.{name}")


def dense_room(room: ns.Data, copies: int, density: int) -> dict[str, np.ndarray]:
    """Rooms side by side, with new points on the tangent planes of the old ones."""
    torch.manual_seed(0)
    normals = describe_shapes(room.pos, ns.nearest_neighbors(room.pos, 10)[0])["normal"]
    rows = torch.arange(len(room.pos)).repeat_interleave(density).repeat(copies)
    steps, normal = (torch.rand(len(rows), 3) - 0.5) * 0.03, normals[rows]
    coord = room.pos[rows] + steps - normal * (steps * normal).sum(1, keepdim=True)
    coord[:, 0] += torch.arange(len(rows)) * copies // len(rows) * np.ptp(room.pos[:, 0].numpy())
    color = room.rgb if room.rgb.dtype == torch.uint8 else (room.rgb * 255).byte()
    labels = torch.zeros(len(rows), dtype=torch.int16)
    arrays = {"coord": coord, "color": color[rows], "normal": normal}
    arrays |= dict.fromkeys(["segment", "segment20", "instance"], labels)
    return {key: value.numpy() for key, value in arrays.items()}


def mean_ms(work: Callable[[], Any], seeds: int) -> float:
    """Seeds decide which steps apply, so a median would hide some. The first call warms up."""
    times = []
    for seed in [0, *range(seeds)]:
        for set_seed in (random.seed, np.random.seed, torch.manual_seed):
            set_seed(seed)
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1e3 * sum(times[1:]) / seeds


def loader_of(config: Path, stage: str, data_root: Path, collects: bool) -> Callable[[], Any]:
    settings = part("utils.config").Config.fromfile(str(config)).data[stage]
    settings = copy.deepcopy(settings.datasets[0] if "datasets" in settings else settings)
    settings.update(type="ScanNetDataset", split="rooms", data_root=str(data_root))
    if stage == "test":
        del settings.test_cfg.aug_transform[1:]
    if not collects:
        (settings.test_cfg.post_transform if stage == "test" else settings.transform).pop()
    dataset = part("datasets").build_dataset(settings)
    return lambda: dataset[0]


def model_work(coord: np.ndarray) -> dict[str, Callable[[], Any]]:
    """On the shuffled 2 cm cells of a room, with 32 features that are pooled to 64."""
    pos = torch.from_numpy(coord - coord.min(0))
    cells = ns.voxelize(pos, 0.02, rounding="floor")[1]
    cells = cells[torch.randperm(len(cells))]
    data = {"coord": cells * 0.02, "grid_coord": cells, "feat": torch.randn(len(cells), 32)}
    point = part("models.utils.structure").Point(data, offset=torch.tensor([len(cells)]))
    works = {
        f"Serialization, {len(cells):,} cells": lambda: point.serialization(ORDERS, None, True)
    }
    for file, name in {"v3m1_base": "SerializedPooling", "v3m2_sonata": "GridPooling"}.items():
        kind = getattr(part(f"models.point_transformer_v3.point_transformer_{file}"), name)
        layer = kind(32, 64, norm_layer=torch.nn.Identity, act_layer=torch.nn.Identity)
        works[f"`{name}` with its gradient"] = lambda x=layer: x(point).feat.sum().backward()
    return works


def measure(checkout: Path, room: ns.Data) -> dict[str, list[float]]:
    """Each job's times: whole, and then without `Collect` if it has that."""
    times = {}
    for name, (config, stage, copies, density, seeds) in JOBS.items():
        arrays = dense_room(room, copies, density)
        with tempfile.TemporaryDirectory() as data_root:
            folder = Path(data_root, "rooms", "room")
            folder.mkdir(parents=True)
            for key, value in arrays.items():
                np.save(folder / f"{key}.npy", value)
            settings = checkout / "configs" / config, stage, Path(data_root)
            times[f"{name}, {len(arrays['coord']):,} points"] = [
                mean_ms(loader_of(*settings, collects), seeds) for collects in (True, False)
            ]
    return times | {name: [mean_ms(work, 3)] for name, work in model_work(arrays["coord"]).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("room", type=Path)
    options = parser.parse_args()
    torch.set_num_threads(1)
    logging.disable(logging.INFO)
    sys.path.insert(0, str(options.folder))
    # Stock Pointcept imports pointops, but nothing that is timed here calls it.
    supply({"pointops": {}})
    room = ns.NAG.load(options.room)[0]
    stock = measure(options.folder, room)
    accelerate()
    print("| Work | Stock, ms | Ours, ms | Gain | Without `Collect`: stock, ms | Ours, ms | Gain |")
    print("|---" * 7 + "|")
    for name, ours in measure(options.folder, room).items():
        cells = [f"{a:,.0f} | {b:.1f} | {a / b:.1f}x" for a, b in zip(stock[name], ours)]
        print("|", " | ".join([name, *cells, "| |"][:3]), "|")


if __name__ == "__main__":
    main()
