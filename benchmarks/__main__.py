"""python -m benchmarks [NAME ...]: one Markdown table, with each time in ms on stderr."""

import argparse
import itertools
import sys
import time
from pathlib import Path

import torch

from . import report
from .cases import CASES
from .jobs import JOBS
from .measure import measure
from .variants import VARIANTS
from .workloads import SHAPES

SIZES = [1e3, 1e4, 1e5, 1e6]
# Its workers take 6 GB between them.
FOR_SWEEPS = ["loader_8_batches"]


def run(
    names: list[str],
    shapes: list[str],
    sizes: list[int],
    threads: list[int],
    device: str,
    budget: float,
    times_all: bool = True,
) -> report.Results:
    cases = CASES | VARIANTS
    results: report.Results = {
        (name, shape): {} for name in names for shape in shapes if shape in cases[name][1]
    }
    # In this order, consecutive cases share their input.
    for size, shape, name in itertools.product(sizes, shapes, names):
        if (name, shape) in results:
            torch.manual_seed(0)
            contest = cases[name][0](size, shape, device)
            figures = measure(contest, device, threads, budget, times_all)
            results[name, shape][size] = figures
            print(f"{name}, {shape}, {size:,}: {report.describe(figures)}", file=sys.stderr)
    return results


def run_jobs(names: list[str], most: float, threads: list[int], budget: float) -> report.Results:
    results: report.Results = {}
    for name in names:
        torch.manual_seed(0)
        size = int(min(JOBS[name].size, most))
        figures = measure(JOBS[name].build(size), "cpu", threads, budget, times_all=False)
        results[name, f"{size:,} {JOBS[name].unit}"] = {size: figures}
        print(f"{name}: {report.describe(figures)}", file=sys.stderr)
    return results


def parse() -> argparse.Namespace:
    known = [*JOBS, *CASES, *VARIANTS]
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=", ".join(known))
    add("--sweep", action="store_true", help="to 1e7, with every peer, memory and growth; no jobs")
    add("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    add("--sizes", nargs="+", type=float, help="the jobs take the largest at most")
    add("--threads", nargs="+", type=int, default=[1, 2])
    add("--device", default="cpu", help="the jobs run on the CPU alone")
    add("--budget", type=float, help="seconds for each size and count of threads, past 3 rounds")
    add("--table", type=Path, help="a Markdown file to write")
    add("--chart", type=Path, help="a PNG to write")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"there is no case {unknown[0]}")
    options.names = options.names or [x for x in known if options.sweep or x not in FOR_SWEEPS]
    if options.budget is None:
        options.budget = 0.5 if options.sweep else 0.05
    return options


def main() -> None:
    options, start = parse(), time.perf_counter()
    sizes = [int(size) for size in options.sizes or SIZES + [1e7] * options.sweep]
    has_jobs = options.device == "cpu" and not options.sweep
    jobs = [name for name in options.names if name in JOBS and has_jobs]
    cases = [name for name in options.names if name not in JOBS]
    most = max(options.sizes or [torch.inf])
    results = run_jobs(jobs, most, options.threads, 40 * options.budget)
    settings = options.threads, options.device, options.budget
    results |= run(cases, options.shapes, sizes, *settings, times_all=options.sweep)
    if not results:
        sys.exit("none of these cases has one of these shapes")
    table = report.table(results) if options.sweep else report.summary(results)
    print(table)
    if options.table:
        options.table.write_text(table + "\n")
    if options.chart:
        report.draw(results, options.chart)
    print(f"{time.perf_counter() - start:.0f} s in all", file=sys.stderr)


if __name__ == "__main__":
    main()
