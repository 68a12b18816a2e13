"""python -m benchmarks.terrain [FILE ...]: the terrain's errors and times, beside PDAL's.

The files are LAS or LAZ, with the ground in class 2. Without any, a hilly town is generated. A
point's true height is that above the nearest ground point in plan. Both programs get a LAZ copy in
metres and without classes. Times are the least CPU time of several runs, on one thread, and leave
out each program's start.
"""

import argparse
import json
import resource
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import laspy
import numpy as np
import torch

import torch_nagsample as ns
from torch_nagsample import transforms as T

GROUND = 2
# PDAL's defaults, and settings for steep land with wide buildings.
SMRF = {"defaults": {}, "window 50, slope 0.3": {"window": 50, "slope": 0.3}}

Result = tuple[np.ndarray, float, float]  # The heights, and the seconds without and with the files.


def as_las(xyz: np.ndarray) -> laspy.LasData:
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.offsets, header.scales = xyz.min(0).round(), np.full(3, 0.001)
    header.global_encoding.wkt = True
    las = laspy.LasData(header)
    las.x, las.y, las.z = xyz.T
    las.return_number[:] = las.number_of_returns[:] = 1
    return las


def hilly_town(side: int = 400, density: int = 5) -> tuple[laspy.LasData, np.ndarray]:
    """Slopes of up to 0.3, with houses, a hall of 100 m, a forest and low noise."""
    rng = np.random.default_rng(0)
    x, y, chance = rng.random((3, side * side * density)) * [[side], [side], [1]]
    land = 18 * np.sin(x / 60) * np.cos(y / 80) * (y / side)
    z = np.where((y > 0.7 * side) & (chance > 0.1), land + rng.uniform(2, 25, len(x)), land)
    houses = [(i, j, *rng.uniform(10, 30, 2)) for i in range(10, side - 30, 45) for j in (160, 210)]
    for left, bottom, width, depth in [(150, 20, 100, 100), *houses]:
        inside = (x > left) & (x < left + width) & (y > bottom) & (y < bottom + depth)
        z[inside] = land[inside].max() + rng.uniform(4, 12)
    z = np.where(chance < 1e-4, land - rng.uniform(2, 100, len(x)), z)
    return as_las(np.c_[x + 5e5, y + 6e6, z + rng.normal(100, 0.03, len(x))]), z == land


def read_scan(path: Path) -> tuple[laspy.LasData, np.ndarray]:
    """Heights are taken to be in the unit of x and y."""
    scan = laspy.read(path)
    crs = scan.header.parse_crs()
    las = as_las(scan.xyz * (crs.axis_info[0].unit_conversion_factor if crs else 1))
    # PDAL uses these to leave out all but the last returns.
    las.return_number = np.maximum(scan.return_number, 1)
    las.number_of_returns = np.maximum(scan.number_of_returns, 1)
    return las, np.asarray(scan.classification) == GROUND


def least_seconds(work: Callable[[], Any], runs: int) -> float:
    def clock() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    def once() -> float:
        start = clock()
        work()
        return clock() - start

    return min(once() for _ in range(runs))


def by_us(source: Path, runs: int) -> Result:
    cloud, step, target = (
        ns.read_cloud(source),
        T.GroundElevation(scale=1),
        source.with_stem("ours"),
    )

    def with_files() -> None:
        target.unlink(missing_ok=True)
        done = step(ns.read_cloud(source))
        del done["ground_model"]  # A LAS file has no place for it.
        ns.write_cloud(target, done)

    seconds = least_seconds(lambda: step(cloud), runs), least_seconds(with_files, runs)
    return step(cloud).elevation[:, 0].numpy(), *seconds


def by_pdal(pdal: str, source: Path, settings: dict[str, float], runs: int) -> Result:
    target = source.with_stem("pdal")

    def seconds(*stages: dict[str, Any]) -> float:
        line, text = (
            [pdal, "pipeline", "--verbose=0", "--nostream", "--stdin"],
            json.dumps(stages).encode(),
        )
        return least_seconds(lambda: subprocess.run(line, input=text, check=True), runs)

    read, drop = (
        {"type": "readers.las", "filename": str(source), "threads": 1},
        {"type": "writers.null"},
    )
    write = {"type": "writers.las", "filename": str(target), "minor_version": 4, "forward": "all"}
    write["extra_dims"] = "HeightAboveGround=float32"
    # filters.elm puts low noise in class 7, without which the filter takes it for the ground.
    noise = {"type": "filters.elm"}
    filters = [
        {"type": "filters.smrf", "where": "Classification != 7", **settings},
        {"type": "filters.hag_nn", "allow_extrapolation": True},
    ]
    start = seconds({"type": "readers.faux", "count": 1, "mode": "constant"}, drop)
    alone = seconds(read, noise, *filters, drop) - seconds(read, drop)
    with_files = seconds(read, noise, *filters, write) - start
    # The filters may reorder the points, so each has its number as its time.
    written = laspy.read(target)
    return np.asarray(written.HeightAboveGround)[np.argsort(written.gps_time)], alone, with_files


def rows(
    name: str, las: laspy.LasData, is_ground: np.ndarray, pdal: str | None, runs: int
) -> Iterator[list[str]]:
    xyz = torch.tensor(las.xyz)
    ground = xyz[is_ground]
    truth = (xyz[:, 2] - ground[ns.nearest(xyz[:, :2], ground[:, :2]), 2]).numpy()
    las.gps_time = np.arange(len(xyz))
    with tempfile.TemporaryDirectory() as folder:
        las.write(source := Path(folder, "source.laz"))
        results = {"Ours": by_us(source, runs)}
        for title, settings in SMRF.items() if pdal else ():
            results[f"PDAL, {title}"] = by_pdal(pdal, source, settings, runs)
    for title, (heights, *seconds) in results.items():
        misses = abs(heights - truth)
        errors = [np.percentile(misses[part], [50, 95]) for part in (is_ground, ~is_ground)]
        yield [
            f"{name}, {len(xyz):,} points" if title == "Ours" else "",
            title,
            *(f"{median:.2f} / {high:.2f}" for median, high in errors),
            *(f"{1000 * value:,.0f}" for value in seconds),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE")
    parser.add_argument("--pdal", default=shutil.which("pdal"), help="without it, only ours runs")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    torch.set_num_threads(1)
    print("| Scan | Model | Ground, m | Other points, m | Time, ms | With files, ms |")
    print("|---|---|---|---|---|---|")
    for path in options.files or [None]:
        name, scan = (path.stem, read_scan(path)) if path else ("Hilly town", hilly_town())
        for row in rows(name, *scan, options.pdal, options.runs):
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
