"""python -m benchmarks [CASE ...]: prints one Markdown table, and each time in ms to stderr."""

import argparse
import itertools
import sys
from pathlib import Path

import torch

from . import report
from .cases import CASES
from .measure import measure
from .workloads import SHAPES


def run(
    cases: list[str],
    shapes: list[str],
    sizes: list[int],
    threads: list[int],
    device: str,
    budget: float,
) -> report.Results:
    results: report.Results = {
        (name, shape): {} for name in cases for shape in shapes if shape in CASES[name][1]
    }
    # In this order, consecutive cases share their input.
    for size, shape, name in itertools.product(sizes, shapes, cases):
        if (name, shape) in results:
            torch.manual_seed(0)
            figures = measure(CASES[name][0](size, shape, device), device, threads, budget)
            results[name, shape][size] = figures
            print(f"{name}, {shape}, {size:,}: {report.describe(figures)}", file=sys.stderr)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    parser.add_argument("--sizes", nargs="+", type=float, default=[1e3, 1e4, 1e5, 1e6, 1e7])
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--budget",
        type=float,
        default=0.5,
        help="seconds for each size and count of threads, past 3 rounds",
    )
    parser.add_argument("--chart", type=Path, help="a PNG to write")
    options = parser.parse_args()
    if unknown := [name for name in options.cases if name not in CASES]:
        parser.error(f"there is no case {unknown[0]}")
    sizes = [int(size) for size in options.sizes]
    results = run(
        options.cases or list(CASES),
        options.shapes,
        sizes,
        options.threads,
        options.device,
        options.budget,
    )
    if not results:
        parser.error("none of these cases has one of these shapes")
    print(report.table(results))
    if options.chart:
        report.draw(results, options.chart)


if __name__ == "__main__":
    main()
