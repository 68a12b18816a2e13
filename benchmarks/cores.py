"""python -m benchmarks.cores [FILE]: an estimate of what many cores gain on a scan's superpoints.

It runs on one core, and ignores memory bandwidth; simulated_threads.py has the method. The gain is
over the real time on one thread. The serial time of each step shows what limits it.
"""

import argparse
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import torch

import torch_nagsample as ns

from .jobs import JOBS, superpoint_steps
from .report import markdown
from .simulated_threads import Estimate, SimulatedThreads

Progress = Callable[[list[Any]], Iterable[Any]]
Job = Callable[[ns.Data, Progress], object]
WHOLE = "Whole job"


def _one_level(cloud: ns.Data, progress: Progress) -> ns.NAG:
    result = ns.Data(pos=cloud.pos)
    for step in progress(superpoint_steps()):
        result = step(result)
    return result


def _preset(cloud: ns.Data, progress: Progress) -> ns.NAG:
    return ns.NAG.from_cloud(cloud, "aerial", progress=progress)


SCAN_JOBS: dict[str, Job] = {"scan_to_superpoints": _one_level, "from_cloud": _preset}


def by_step(job: Job, cloud: ns.Data, cores: int) -> dict[str, Estimate]:
    found, threads = {}, SimulatedThreads(cores)

    def timed(steps: list[Any]) -> Iterator[Any]:
        for step in steps:
            before = threads.now()
            yield step
            found[type(step).__name__] = threads.now().since(before)

    with threads:
        start = threads.now()
        job(cloud, timed)
        found[WHOLE] = threads.now().since(start)
    return found


def table(job: Job, cloud: ns.Data, cores: list[int], rounds: int) -> str:
    """The counts of cores take turns, and each keeps its fastest round."""
    turns = [[by_step(job, cloud, count) for count in (1, *cores)] for _ in range(rounds)]
    alone, *many = (min(runs, key=lambda run: run[WHOLE].seconds) for runs in zip(*turns))
    rows = []
    for step, (real, _) in alone.items():
        row = {"Step": step, "One thread, ms": f"{1000 * real:.1f}"}
        for count, run in zip(cores, many):
            row[f"Estimate on {count}, ms"] = f"{1000 * run[step].seconds:.1f}"
            row[f"Serial on {count}, ms"] = f"{1000 * run[step].serial:.1f}"
            row[f"Gain on {count}"] = f"{real / run[step].seconds:.1f}x"
        rows.append(row)
    return markdown(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("file", nargs="?", type=Path, help="a scan, whose reading is not timed; by default a town")
    add("--points", type=float, default=JOBS["scan_to_superpoints"].size, help="of that town")
    add("--cores", nargs="+", type=int, default=[16, 64])
    add("--jobs", nargs="+", choices=list(SCAN_JOBS), default=list(SCAN_JOBS))
    add("--rounds", type=int, default=5)
    options = parser.parse_args()
    if min(options.rounds, *options.cores) < 1:
        parser.error("--cores and --rounds must be at least 1")
    torch.set_num_threads(1)
    cloud = ns.read_cloud(options.file) if options.file else ns.example_scene(int(options.points))
    for name in options.jobs:
        print(f"{name}, {cloud.num_nodes:,} points. The estimate ignores memory bandwidth.\n")
        print(table(SCAN_JOBS[name], cloud, options.cores, options.rounds), end="\n\n")


if __name__ == "__main__":
    main()
