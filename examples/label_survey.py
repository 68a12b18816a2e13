"""Trains a small classifier on the superpoints of an aerial survey, and labels the survey with it.

    python examples/label_survey.py SURVEY LABELLED

SURVEY is a LAS or LAZ file, or a folder of them, with ground, vegetation and buildings
under their LAS codes. Every third tile is held out of the training.
"""

import argparse
import tempfile
from pathlib import Path

import torch
from torch import Tensor, nn

import torch_nagsample as ns

CLASSES = ["ground", "vegetation", "building"]
# A point that becomes vegetation gets its first code here.
REMAP = {2: 0, 5: 1, 4: 1, 3: 1, 6: 2}


def describe(nag: ns.NAG) -> tuple[Tensor, Tensor]:
    """Of each superpoint: its voxels' mean features, and the classes of its points in the core."""
    voxels, count = nag[0], nag[1].num_nodes
    shapes = voxels.linearity, voxels.planarity, voxels.scattering, voxels.verticality
    features = torch.column_stack([*shapes, (20 * voxels.elevation).clamp(min=0).log1p()])
    counts = voxels.y[:, : len(CLASSES)] * voxels.core[:, None]
    return (
        ns.aggregate(features, voxels.super_index, "mean", count),
        ns.aggregate(counts, voxels.super_index, "sum", count),
    )


def train(paths: list[Path], steps: int) -> nn.Module:
    features, counts = map(torch.cat, zip(*(describe(ns.NAG.load(path)) for path in paths)))
    # Ground would drown out the rest.
    weights = counts / counts.sum(0).clamp(min=1).sqrt()
    model = nn.Sequential(nn.Linear(features.shape[1], 32), nn.ReLU(), nn.Linear(32, len(CLASSES)))
    optimizer = torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(steps):
        optimizer.zero_grad()
        (-(model(features).log_softmax(1) * weights).sum() / weights.sum()).backward()
        optimizer.step()
    return model


@torch.no_grad()
def predict(model: nn.Module, path: Path) -> Tensor:
    """Saves the prediction in the NAG, and counts points by predicted and true class."""
    nag = ns.NAG.load(path)
    features, counts = describe(nag)
    nag[1].prediction = model(features).argmax(1)
    nag.save(path)
    return ns.aggregate(counts, nag[1].prediction, "sum", len(CLASSES))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("survey")
    parser.add_argument("labelled")
    parser.add_argument("--tile", type=float, default=50, help="in the files' units")
    parser.add_argument("--steps", type=int, default=300)
    options = parser.parse_args()
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as nags:
        tiles = {"tile": options.tile, "overlap": 3}
        ns.survey.build(options.survey, nags, preset="aerial", remap=REMAP, **tiles)
        # By size, so that the slivers at the survey's edge are not all that is held out.
        paths = sorted(Path(nags).glob("*.h5"), key=lambda path: (-path.stat().st_size, path))
        model = train([path for i, path in enumerate(paths) if i % 3 != 2], options.steps)
        confusions = [predict(model, path) for path in paths]
        ns.survey.label(options.survey, nags, options.labelled, "prediction")
    held_out = sum(confusions[2::3], torch.zeros_like(confusions[0]))
    for i, name in enumerate(CLASSES):
        right, points = held_out[i, i], held_out[:, i].sum()
        union = points + held_out[i].sum() - right
        score = f"held-out IoU {right / union:.3f} on {points:,} points"
        print(f"{name}: {score if points else 'no point is held out'}")


if __name__ == "__main__":
    main()
