"""`train`: from labelled NAGs to a model's file."""

import math
import zlib
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import torch
from torch import Tensor

from .._optional import require
from ..io._files import writing
from ..io.cloud import is_cloud_file
from ..transforms import _check
from ._batches import Batches, seed_draws
from ._fitting import Checkpoint, fit, joined_ranks
from ._inputs import checksum_of
from ._labelled import Labelled
from ._model import Design, Model
from ._network import Network, repeatable
from ._scores import Scores, score
from ._workplace import check_picture, claim_file, is_hdf5

_LEAST_STEPS, _STEPS_BY_ROOT_OF_SUPERPOINTS = 300, 4
_FINE_TUNING_RATE = 0.3


@dataclass
class Training:
    """What `train` did. `str` gives the lines that `nagsample train` prints.

    Attributes:
        model: The model's file.
        classes: The codes of each class that the model can give.
        features: What it reads of a point besides its position.
        losses: `[steps, 3]`, each step's loss on the voxels and on levels 1 and 2.
        scores: The `Scores` on `val`, or None without it.

    >>> ns.write_cloud("town.laz", ns.example_scene(2000))
    >>> report = ns.survey.build("town.laz", "town.h5", preset="aerial")
    >>> ns.survey.train("town.h5", "model.pt", steps=1).features
    ['rgb']
    """

    model: Path
    classes: dict[int, list[int]]
    features: list[str]
    losses: Tensor
    scores: Scores | None

    def __str__(self) -> str:
        features = ", ".join(["geometry", *self.features])
        line = (
            f"{self.model}: {len(self.classes)} classes from {features}; {len(self.losses):,} steps"
        )
        return f"{line}\n{self.scores}" if self.scores else line


def _default_steps(labelled: Labelled, ranks: int) -> int:
    superpoints = sum(tile.superpoints for tile in labelled.tiles)
    return max(round(_STEPS_BY_ROOT_OF_SUPERPOINTS * math.sqrt(superpoints) / ranks), _LEAST_STEPS)


def _class_weights(labelled: Labelled, design: Design) -> Tensor:
    """By the inverse root of a class's share. A few stray points must not outweigh the rest."""
    counts = torch.nn.functional.pad(labelled.counts, (0, max(design.classes)))[design.classes]
    return (counts / counts.sum()).clamp(min=1e-3).rsqrt().float()


def _first_network(design: Design, earlier: Model | None, seed: int) -> Network:
    seed_draws(seed)
    network = design.network()
    if earlier:
        weights = earlier.network.state_dict()
        if (earlier.design.remap, earlier.design.classes) != (design.remap, design.classes):
            weights = {name: own for name, own in weights.items() if not network.classifies(name)}
        network.load_state_dict(weights, strict=False)
    return network


def _draw_losses(path: Path, losses: Tensor) -> None:
    figure = require("matplotlib.figure", "plot").Figure((7, 4), dpi=120, layout="constrained")
    axes, span = figure.subplots(), max(len(losses) // 50, 1)
    means = losses.unfold(0, span, 1).mean(2)
    for curve, name in zip(means.T, ["voxels", "level 1", "level 2"]):
        axes.plot(range(span, len(losses) + 1), curve.numpy(), label=name)
    axes.set(xlabel="step", ylabel=f"training loss, mean of {span} steps", yscale="log")
    axes.legend()
    with writing(path) as file:
        figure.savefig(file, format="png")


def train(
    nags: str | PathLike[str],
    model: str | PathLike[str],
    *,
    val: str | PathLike[str] | None = None,
    steps: int | None = None,
    seed: int = 0,
    device: str | torch.device = "cpu",
    start_from: str | PathLike[str] | None = None,
    plot: str | PathLike[str] | None = None,
    force: bool = False,
) -> Training | None:
    """Trains a model on labelled NAGs, as `nagsample train` does. A stopped call goes on when it is
    repeated. Under `torchrun`, the processes train one model together.

    Args:
        nags: A folder of NAGs, or one NAG, that `build` made with a preset.
        model: The file to write, for `predict`.
        val: Held-out NAGs to score the model on. They may lie in `nags`, and are then not learned.
        steps: The count of batches. By default it grows with the root of the labelled superpoints.
        seed: The same seed gives the same model.
        device: "cpu" or "cuda". Under `torchrun`, "cuda" is each process's own GPU.
        start_from: A model to fine-tune. It may have other classes.
        plot: A PNG file to draw the losses in.
        force: Replaces the model, the plot, and an unfinished training with other options.

    Returns:
        A `Training`. Under `torchrun`, only the first process gets it, and the others get None.

    Raises:
        ValueError: The NAGs have no labels, were not all built alike, or are also in `val`.

    >>> for name, seed in [("known", 1), ("held_out", 2)]:
    ...     ns.write_cloud(f"{name}.laz", ns.example_scene(2000, seed))
    ...     report = ns.survey.build(f"{name}.laz", f"{name}.h5", preset="aerial")
    >>> training = ns.survey.train("known.h5", "town.pt", val="held_out.h5", steps=2)
    >>> int(training.scores.confusion.sum())
    2000
    """
    model, held_out = Path(model), None
    _check.integer("seed", seed, 0)
    if steps is not None:
        _check.integer("steps", steps, 1)
    if is_hdf5(model) or is_cloud_file(model):
        raise ValueError(f"{model} is named as a NAG or a cloud; name the model as in model.pt")
    claim_file(model, force)
    if plot is not None:
        check_picture(Path(plot), force)
    earlier = None if start_from is None else Model.load(Path(start_from))
    with joined_ranks(device) as ranks, repeatable(0):
        labelled = Labelled(Path(nags), but=None if val is None else Path(val))
        design = labelled.design(earlier.design if earlier else None)
        if val is not None:
            labelled.check_is_held_out(held_out := Labelled(Path(val)))
            held_out.check_features(design.features)
        steps = steps or _default_steps(labelled, ranks.size)
        contents = design, [(tile.recipe, tile.counts, tile.voxels) for tile in labelled.tiles]
        run = {
            "NAGs": zlib.crc32(ascii(contents).encode()),
            "processes": ranks.size,
            "--seed": seed,
            "--steps": steps,
            "--from": None if start_from is None else checksum_of(Path(start_from)),
        }
        checkpoint, network = Checkpoint(model, run), _first_network(design, earlier, seed)
        batches = Batches(labelled.tiles, design, steps, [seed, ranks.own], ranks.device)
        weights, rate = _class_weights(labelled, design), _FINE_TUNING_RATE if earlier else 1
        state = checkpoint.load(force)
        losses = fit(network, batches, weights, steps, rate, ranks, checkpoint, state)
        if ranks.own:
            return None
        network.calibrate(batches.for_calibration(steps))
        del batches
        trained = Model(design, network)
        # The model is written last, so that a run that is stopped while it scores can go on.
        scores = score(trained, held_out) if held_out else None
    if plot is not None:
        _draw_losses(Path(plot), losses)
    trained.save(model)
    checkpoint.path.unlink(missing_ok=True)
    classes = {number: design.codes_of(number) for number in design.classes}
    return Training(model, classes, list(design.features), losses, scores)
