"""python -m benchmarks.labelling: the three commands, from labelled files to labelled files.

town FOLDER    Trains on the four western of IGN's six squares, and scores the two eastern.
memory         Trains on few and on many generated tiles, and labels one large generated file.
"""

import argparse
import os
import resource
import shutil
import statistics
import tempfile
from pathlib import Path

import laspy
import numpy as np
import torch

import torch_nagsample as ns

from .report import markdown
from .survey import run_command, write_town

CLASSES = {2: 0, 5: 1, 4: 1, 3: 1, 6: 2}
NAMES = ["Ground", "Vegetation", "Buildings"]
THINNED_SHARE = 0.04  # Of the pulses, which leaves about one point a square metre.
BUILD = ["--preset", "aerial", "--remap", *(f"{code}={own}" for code, own in CLASSES.items())]


def cpu_seconds(*arguments: object) -> float:
    """Of a command and its workers, with their imports."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    run_command(*arguments)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def copy_scans(paths: list[Path], folder: Path, share: float) -> None:
    """Copies files with a random share of their pulses, each with all its returns."""
    folder.mkdir()
    for path in paths:
        scan = laspy.read(path)
        times, pulses = np.unique(scan.gps_time, return_inverse=True)
        scan.points = scan.points[(np.random.default_rng(0).random(len(times)) < share)[pulses]]
        scan.write(folder / path.name)


def erase_classes(source: Path, folder: Path) -> None:
    folder.mkdir()
    for path in source.iterdir():
        ns.write_labels(path, folder / path.name, torch.ones(ns.read_cloud(path, []).num_nodes))


def classes_in(folder: Path) -> torch.Tensor:
    return torch.cat([ns.read_cloud(p, [], remap=CLASSES).y for p in sorted(folder.iterdir())])


def scores_of(truth: Path, labelled: Path) -> ns.survey.Scores:
    true, found = classes_in(truth), classes_in(labelled)
    confusion = (3 * true + found)[true >= 0].bincount(minlength=9).view(3, 3)
    return ns.survey.Scores({number: [] for number in range(3)}, confusion)


def one_run(work: Path, seed: int) -> dict[str, float]:
    nags, model, labelled = work / "nags", work / f"{seed}.pt", work / f"labelled_{seed}"
    seconds = {
        "`build`, s": cpu_seconds("build", work / "known", nags, *BUILD, "--force"),
        "`train`, s": cpu_seconds("train", nags, model, "--seed", seed),
        "`predict`, s": cpu_seconds("predict", model, work / "new", labelled),
    }
    scores = scores_of(work / "truth", labelled)
    ious = {"Mean IoU": scores.mean_iou, **dict(zip(NAMES, scores.iou.values()))}
    run_command("predict", model, work / "thin_new", work / "thin_labelled", "--force")
    ious["Mean IoU, thinned"] = scores_of(work / "thin_truth", work / "thin_labelled").mean_iou
    return ious | seconds | {"All three, s": sum(seconds.values())}


def draw(path: Path, truth: Path, labelled: Path) -> None:
    """IGN's classes beside the predicted ones, from above. North is to the left."""
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    clouds = [ns.read_cloud(own, []) for own in sorted(truth.iterdir())]
    pos = torch.cat([cloud.pos + cloud.pos_offset for cloud in clouds])
    order, colours = pos[:, 2].argsort(), np.array(["#c8a165", "#2e8b46", "#d62728", "#bbbbbb"])
    figure = Figure((11, 3.4), dpi=90, layout="constrained")
    panels = {"IGN's classes": truth, "Predicted": labelled}
    for axes, (title, folder) in zip(figure.subplots(1, 2), panels.items()):
        paint = colours[classes_in(folder)[order].numpy()]
        axes.scatter(-pos[order, 1], pos[order, 0], s=1.5, c=paint, linewidths=0)
        axes.set(title=title, aspect="equal", xticks=[], yticks=[], xmargin=0, ymargin=0)
    names = [*NAMES, "Other, not learned or scored"]
    handles = [Patch(color=colour, label=name) for colour, name in zip(colours, names)]
    figure.legend(handles=handles, loc="lower center", ncols=4, frameon=False)
    figure.savefig(path)


def town(options: argparse.Namespace, work: Path) -> list[dict[str, str]]:
    paths = sorted(options.folder.glob("*.laz"))
    if len(paths) != 6:
        raise SystemExit(f"{options.folder} has {len(paths)} LAZ files, and not IGN's six")
    copy_scans(paths[:4], work / "known", options.share)
    for prefix, share in ("", options.share), ("thin_", THINNED_SHARE):
        copy_scans(paths[4:], work / f"{prefix}truth", share)
        erase_classes(work / f"{prefix}truth", work / f"{prefix}new")
    runs = [one_run(work, seed) for seed in options.seeds]
    if options.picture:
        draw(options.picture, work / "truth", work / f"labelled_{options.seeds[0]}")
    means = {key: statistics.mean(run[key] for run in runs) for key in runs[0]}
    rows = zip([*map(str, options.seeds), "Mean"], [*runs, means])
    return [{"Seed": name} | {k: f"{v:.1f}" for k, v in row.items()} for name, row in rows]


def memory(options: argparse.Namespace, work: Path) -> list[dict[str, str]]:
    few, many, model, rows = work / "few", work / "many", work / "model.pt", []

    def measure(title: str, *arguments: object) -> None:
        seconds, peak = run_command(*arguments)
        rows.append({"Command": title, "Seconds": f"{seconds:.0f}", "Peak MB": f"{peak / 1e6:.0f}"})

    write_town(work / "known.laz", 250_000)
    run_command("build", work / "known.laz", few, *BUILD, "11=0", "--tile", 80)
    for i in range(10):
        shutil.copytree(few, many / str(i))
    for nags in few, many:
        title = f"`train`, {len(list(nags.rglob('*.h5')))} tiles"
        measure(title, "train", nags, model, "--steps", 100, "--force")
    for points in map(int, options.points):
        write_town(source := work / "town.laz", points)
        arguments = model, source, work / "labelled.laz", "--workers", 2, "--force"
        measure(f"`predict`, {points:,} points", "predict", *arguments)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parts = parser.add_subparsers(dest="part", required=True)
    add = parts.add_parser("town").add_argument
    add("folder", type=Path)
    add("--seeds", type=int, nargs="+", default=[1, 2, 3])
    add("--share", type=float, default=1, help="of the pulses to keep, for a sparser survey")
    add("--picture", type=Path, help="where to draw the first seed's labels")
    parts.add_parser("memory").add_argument("--points", type=float, nargs="+", default=[1e8])
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"  # For the commands, as waiting threads count as CPU time.
    with tempfile.TemporaryDirectory() as work:
        print(markdown({"town": town, "memory": memory}[options.part](options, Path(work))))


if __name__ == "__main__":
    main()
