"""python -m benchmarks.survey: one LAZ file to tiles and back, with each command's time and memory.

The file is a generated town of 39 points a square metre, in point format 7, in strips as a plane
flies them. It is written to a temporary folder, which needs about 150 bytes a point.
"""

import argparse
import contextlib
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import laspy
import numpy as np

import torch_nagsample as ns

_BLOCK_POINTS, _BLOCK_METRES = 1_000_000, 160
BUILDS = {"grids": ["--size", "0.3"], "superpoints": ["--preset", "aerial"]}


def write_town(path: Path, points: int) -> None:
    header = laspy.LasHeader(version="1.4", point_format=7)
    header.offsets, header.global_encoding.wkt = np.array([5e5, 6e6, 0]), True
    town, blocks = ns.example_scene(_BLOCK_POINTS), -(-points // _BLOCK_POINTS)
    block = laspy.ScaleAwarePointRecord.zeros(_BLOCK_POINTS, header=header)
    block.red, block.green, block.blue = town.rgb.numpy().T.astype(np.uint16) * 257
    block.classification = np.array([2, 11, 6, 6, 5], np.uint8)[town.y.numpy()]
    block.return_number[:] = block.number_of_returns[:] = 1
    with laspy.open(path, "w", header=header) as writer:
        for i in range(blocks):
            corner = np.array([*divmod(i, round(blocks**0.5)), 0]) * _BLOCK_METRES
            block.x, block.y, block.z = (town.pos.numpy() + header.offsets + corner).T
            block.gps_time = i * 10 + np.arange(_BLOCK_POINTS) * 1e-5
            writer.write_points(block[: points - i * _BLOCK_POINTS])


def _memory(pid: int) -> int:
    """Of a process and its children, where a page that they share counts once."""
    with contextlib.suppress(OSError, IndexError):
        own = re.findall(r"Pss:\s*(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[0]
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return 1024 * int(own) + sum(_memory(int(child)) for child in children)
    return 0


def run_command(*arguments: object) -> tuple[float, int]:
    """Seconds, and the most bytes seen in ten looks a second."""
    line = [sys.executable, "-m", "torch_nagsample", *map(str, arguments)]
    start, peak = time.perf_counter(), 0
    with subprocess.Popen(line, stdout=sys.stderr) as process:
        while process.poll() is None:
            peak = max(peak, _memory(process.pid))
            time.sleep(0.1)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, line)
    return time.perf_counter() - start, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=float, default=1e8)
    parser.add_argument("--builds", nargs="+", choices=list(BUILDS), default=list(BUILDS))
    options = parser.parse_args()
    print("| Command | Seconds | Peak MB |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        source, nags = Path(name, "town.laz"), Path(name, "nags")
        write_town(source, int(options.points))
        tiles = ["--tile", 100, "--overlap", 5, "--remap", "2=0", "11=1", "6=2", "5=3"]
        back = [Path(name, "labelled.laz"), "--key", "y", "--level", 1, "--force"]
        for build in options.builds:
            commands = {
                f"`build {' '.join(BUILDS[build])}`": [
                    "build",
                    source,
                    nags,
                    *BUILDS[build],
                    *tiles,
                ],
                f"`label`, from those {build}": ["label", source, nags, *back],
            }
            for title, arguments in commands.items():
                seconds, peak = run_command(*arguments)
                print(f"| {title} | {seconds:.0f} | {peak / 1e6:.0f} |", flush=True)
            shutil.rmtree(nags)


if __name__ == "__main__":
    main()
