"""Labels a LAS or LAZ file with a checkpoint of Superpoint Transformer (SPT). In SPT's folder:

    python -m torch_nagsample.spt label_with_spt.py CHECKPOINT SCAN LABELLED \\
        experiment=semantic/dales --codes 2 5 1 1 14 1 15 6

Give it the experiment and the overrides that the model was trained with. The copy differs from the
scan only in its classification.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import hydra
import torch
from omegaconf import OmegaConf
from torch import Tensor

import torch_nagsample as ns


def tiles(pos: Tensor, rows: Tensor, most: int) -> Iterator[Tensor]:
    """Halves the points across their longer side. Unlike a grid, that leaves no slivers."""
    if len(rows) <= most:
        yield rows
        return
    plan = pos[rows, :2]
    along = plan[:, (plan.amax(0) - plan.amin(0)).argmax()]
    for half in rows[along.argsort(stable=True)].chunk(2):
        yield from tiles(pos, half, most)


def read_settings(overrides: list[str]) -> Any:
    OmegaConf.register_new_resolver("eval", eval, replace=True)  # SPT's configs compute with it.
    with hydra.initialize_config_dir(str(Path("configs").resolve()), version_base="1.2"):
        return hydra.compose("train.yaml", [*overrides, "paths.root_dir=."])


@torch.no_grad()
def predict(src: Any, model: Any, settings: Any, lists: dict[str, Any], tile: Any) -> Tensor:
    """The class of each point of a tile."""
    nag = lists["pre_transform"](tile)
    superpoint_of_point = nag[0].super_index[nag[0].sub.to_super_index()]
    # Loading picks the levels and attributes that the model was trained on.
    keys = settings.segment_load_keys
    lowest = (
        {"low": 1, "keys_low": keys} if settings.nano else {"keys_low": settings.point_load_keys}
    )
    with tempfile.TemporaryDirectory() as folder:
        nag.save(f"{folder}/tile.h5")
        nag = src.data.NAG.load(f"{folder}/tile.h5", keys=keys, **lowest)
    output = model(lists["on_device_test_transform"](nag.to(model.device)))
    return output.semantic_pred().cpu()[superpoint_of_point]


def rehearse_writing(options: argparse.Namespace, points: int) -> None:
    """A code or a name that cannot be written must fail before the model's work, not after it."""
    labels = torch.tensor(options.codes)[torch.arange(points) % len(options.codes)]
    with tempfile.TemporaryDirectory(dir=options.labelled.parent) as folder:
        ns.write_labels(options.scan, Path(folder, options.labelled.name), labels)


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in "checkpoint", "scan", "labelled":
        parser.add_argument(name, type=Path)
    parser.add_argument("overrides", nargs="+", help="Hydra's, such as experiment=semantic/dales")
    parser.add_argument("--codes", nargs="+", type=int, required=True, help="one for each class")
    parser.add_argument("--brightest", type=float, default=60_000, help="the intensity that is 1")
    parser.add_argument("--points", type=int, default=2_000_000, help="the most in one tile")
    options = parser.parse_intermixed_args()
    if options.labelled.exists():
        parser.error(f"{options.labelled} exists already")
    if options.points < 1 or not options.brightest > 0:
        parser.error("--points and --brightest must be above 0")
    for path in options.checkpoint, options.scan:
        if not path.is_file():
            parser.error(f"there is no file {path}")
    if options.scan.suffix.lower() not in (".las", ".laz"):
        parser.error(f"{options.scan} is no LAS or LAZ file")
    if not options.labelled.parent.is_dir():
        parser.error(f"there is no folder {options.labelled.parent}")
    try:
        summary = ns.survey.summarize(options.scan)
        rehearse_writing(options, summary.points)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    if not summary.points:
        parser.error(f"{options.scan} has no points")
    units = {unit.lower() for _, *pair in summary.systems for unit in pair}
    if others := units - {"metre", "meter", "unknown"}:
        parser.error(f"SPT needs metres, but the unit of {options.scan} is {others.pop()}")
    return options


def main() -> None:
    options = read_options()
    sys.path.insert(0, str(Path.cwd()))
    import src

    settings = read_settings(options.overrides)
    if len(options.codes) != (count := settings.datamodule.num_classes):
        sys.exit(f"--codes needs a LAS code for each of the model's {count} classes")
    # The checkpoint comes first, as it decides which solver the lists use.
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = hydra.utils.instantiate(settings.model)
    model = model._load_from_checkpoint(options.checkpoint, map_location="cpu").to(device).eval()
    lists = src.transforms.instantiate_datamodule_transforms(settings.datamodule)

    cloud = ns.read_cloud(options.scan)
    features = {"intensity": (cloud.intensity / options.brightest).clamp(max=1)}
    if "rgb" in cloud:
        features["rgb"] = cloud.rgb / 255
    classes = torch.empty(cloud.num_nodes, dtype=torch.long)
    torch.manual_seed(0)
    for rows in tiles(cloud.pos, torch.arange(cloud.num_nodes), options.points):
        pos = (cloud.pos[rows] - cloud.pos[rows[0]]).float()
        tile = src.data.Data(pos=pos, **{key: value[rows] for key, value in features.items()})
        classes[rows] = predict(src, model, settings.datamodule, lists, tile)
    ns.write_labels(options.scan, options.labelled, torch.tensor(options.codes)[classes])
    print(f"{options.labelled}: {cloud.num_nodes:,} points are labelled")


if __name__ == "__main__":
    main()
