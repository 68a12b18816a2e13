"""python -m benchmarks [NAME ...]: a page of Markdown, with each time in ms on stderr."""

import argparse
import functools
import itertools
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

from . import page, report
from .cases import CASES, Contest
from .jobs import JOBS
from .measure import measure
from .variants import VARIANTS
from .workloads import SHAPES

SIZES = [1e3, 1e4, 1e5, 1e6]
# Its workers take 6 GB between them.
FOR_SWEEPS = ["loader_8_batches"]


def contests(options: argparse.Namespace) -> Iterator[tuple[str, str, int, Callable[[], Contest]]]:
    """The name, the shape, the size to ask for and the maker of each."""
    cases, names = CASES | VARIANTS, options.names
    for name in names if options.device == "cpu" and not options.sweep else []:
        if name in JOBS:
            size = int(min(JOBS[name].size, max(options.sizes or [torch.inf])))
            yield name, "", size, functools.partial(JOBS[name].build, size)
    sizes = [int(size) for size in options.sizes or SIZES + [1e7] * options.sweep]
    # In this order, consecutive cases share their input.
    for size, shape, name in itertools.product(sizes, options.shapes, names):
        if name in cases and shape in cases[name].shapes:
            yield (
                name,
                shape,
                size,
                functools.partial(cases[name].build, size, shape, options.device),
            )


def run(options: argparse.Namespace) -> tuple[report.Results, list[str]]:
    """The figures, and the names that have none because a contender failed or disagreed."""
    results: report.Results = {}
    failed = []
    for name, shape, size, build in contests(options):
        start = time.perf_counter()
        budget = options.budget if shape else 40 * options.budget
        torch.manual_seed(0)
        try:
            figures = measure(build(), options.device, options.threads, budget, options.sweep)
        except Exception:
            traceback.print_exc()
            failed.append(name)
            continue
        results.setdefault((name, shape), {})[size] = figures
        title = f"{name}, {figures.size} {shape}".strip()
        seconds = time.perf_counter() - start
        print(f"{title} ({seconds:.1f} s): {report.describe(figures)}", file=sys.stderr)
    kept = [
        key for name in options.names if name not in failed for key in results if key[0] == name
    ]
    return {key: results[key] for key in kept}, list(dict.fromkeys(failed))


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
        options.budget = 0.5 if options.sweep else 0.03
    return options


def main() -> None:
    options, start = parse(), time.perf_counter()
    results, failed = run(options)
    if results:
        text = (
            report.table(results)
            if options.sweep
            else page.text(results, options.device, options.chart)
        )
        print(text)
        if options.table:
            options.table.write_text(text + "\n")
        if options.chart:
            page.draw(results, options.chart)
    print(f"{time.perf_counter() - start:.0f} s in all", file=sys.stderr)
    if failed:
        sys.exit(f"these failed, and have no row: {', '.join(failed)}")
    if not results:
        sys.exit("none of these cases has one of these shapes")


if __name__ == "__main__":
    main()
