"""Trains a small superpoint classifier, and tests it on tiles of the scene that it has not seen.

    python examples/train.py [CLOUD] [--size 0.3]
    torchrun --standalone --nproc-per-node 2 examples/train.py [CLOUD]

Workers load tiles from disk; sampling runs on the training device.
"""

import argparse
import os
import tempfile
import zlib
from pathlib import Path

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, RandomSampler

import torch_nagsample as ns
from torch_nagsample import transforms as T


class Tiles(Dataset):
    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, i: int) -> ns.NAG:
        return ns.NAG.load(self.paths[i])


def read(path: str | None) -> ns.Data:
    if path is None:
        return ns.example_scene(300_000)
    if not path.endswith(".h5"):
        return ns.read_cloud(path)
    points = ns.NAG.load(path, high=0)[0]
    if points.y is not None and points.y.dim() == 2:
        points.y = points.y.argmax(1)
    return points


def prepare(cloud: ns.Data, size: float, folder: Path) -> tuple[list[Path], list[Path], int]:
    """Saves a NAG for each tile, and holds every fourth out. Gives both lists and the classes."""
    labels, codes = ns.consecutive_cluster(cloud.y)
    colours = cloud.rgb if cloud.rgb is not None else torch.zeros_like(cloud.pos)
    points = T.Cast()(ns.Data(pos=cloud.pos, rgb=colours, y=labels))
    voxels = T.GridSampling3D(size, hist_key="y", hist_size=len(codes))(points)
    columns = ns.voxelize(voxels.pos[:, :2], 30 * size)[0]
    voxels.elevation = voxels.pos[:, 2] - ns.aggregate(voxels.pos[:, 2], columns, "min")[columns]
    paths = []
    for tile in T.SampleXYTiling(tiling=5).split(voxels):
        if tile.num_nodes:
            paths.append(folder / f"tile_{len(paths)}.h5")
            ns.NAG.from_grid(tile, [4 * size]).save(paths[-1])
    return [path for i, path in enumerate(paths) if i % 4], paths[::4], len(codes)


class Classifier(nn.Module):
    def __init__(self, classes: int, size: float) -> None:
        super().__init__()
        self.size = size
        self.points = nn.Sequential(nn.Linear(7, 48), nn.ReLU(), nn.Linear(48, 48), nn.ReLU())
        self.segments = nn.Sequential(nn.Linear(48, 48), nn.ReLU(), nn.Linear(48, classes))

    def forward(self, points: dict[str, Tensor], centres: Tensor) -> Tensor:
        parents = points["super_index"]
        offset = (points["pos"] - centres[parents]) / self.size
        height = (points["elevation"][:, None] / self.size).log1p()
        features = self.points(torch.cat([offset, 4 * points["rgb"] - 2, height], dim=1))
        return self.segments(ns.aggregate(features, parents, "mean", centres.size(0)))


def inputs_of(nag: ns.NAG) -> tuple[dict[str, Tensor], Tensor]:
    """The model takes plain tensors, so that `torch.export` accepts it."""
    return {key: nag[0][key] for key in ("pos", "rgb", "elevation", "super_index")}, nag[1].pos


def train(model: nn.Module, paths: list[Path], options: argparse.Namespace, device: str) -> None:
    sample = T.Compose(
        [
            T.SampleSubNodes(n_max=16, n_min=4),
            T.SampleRadiusSubgraphs(r=30 * options.size, k=8, by_class=True, disjoint=True),
            T.SampleSegments(0.1),
            T.NAGJitterKey("pos", sigma=options.size / 10, trunc=options.size / 2),
        ]
    )
    tiles = Tiles(paths)
    order = RandomSampler(tiles, replacement=True, num_samples=2 * options.steps)
    loader = DataLoader(
        tiles,
        2,
        sampler=order,
        collate_fn=ns.collate,
        num_workers=options.workers,
        pin_memory=device != "cpu",
    )
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, options.steps)
    for step, batch in enumerate(loader):
        batch = sample(batch.to(device, non_blocking=True))
        counts = batch[1].y
        loss = -(model(*inputs_of(batch)).log_softmax(1) * counts).sum() / counts.sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 50 == 0:
            name = zlib.crc32(batch[0].pos.cpu().numpy().tobytes())
            rank = os.environ.get("RANK", "0")
            print(
                f"rank {rank} step {step}: batch {name:08x}, loss {loss:.3f}\n", end="", flush=True
            )


@torch.no_grad()
def report(model: nn.Module, paths: list[Path], device: str) -> None:
    """Histograms count the file's own points, so that is what the accuracy is over."""
    tiles = ns.collate([ns.NAG.load(path) for path in paths]).to(device)
    counts = tiles[1].y
    accuracy = (
        counts.gather(1, model(*inputs_of(tiles)).argmax(1, keepdim=True)).sum() / counts.sum()
    )
    majority = counts.sum(0).max() / counts.sum()
    print(f"held-out accuracy {accuracy:.3f}, majority class {majority:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "cloud", nargs="?", help="a labelled cloud or NAG file (default: generated)"
    )
    parser.add_argument("--size", type=float, default=0.3, help="of a voxel, in the file's units")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()
    rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    on_gpus = torch.cuda.device_count() >= int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    device = f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if on_gpus else "cpu"
    cloud = read(options.cloud)
    if cloud.y is None:
        parser.error(f"{options.cloud} has no labels")

    with tempfile.TemporaryDirectory() as folder:
        seen, held_out, classes = prepare(cloud, options.size, Path(folder))
        # Each rank has a seed of its own; DistributedDataParallel copies rank 0's weights.
        torch.manual_seed(rank)
        model = Classifier(classes, options.size).to(device)
        if ranks > 1:
            dist.init_process_group("nccl" if on_gpus else "gloo")
        train(
            nn.parallel.DistributedDataParallel(model) if ranks > 1 else model,
            seen,
            options,
            device,
        )
        if rank == 0:
            report(model, held_out, device)
    if ranks > 1:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
