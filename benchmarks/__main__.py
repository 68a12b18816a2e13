"""python -m benchmarks [CASE ...]: prints one Markdown table."""

import argparse
import itertools
from pathlib import Path

import torch

from .cases import CASES
from .measure import Figures, measure
from .workloads import SHAPES

HEADER = (
    "| Case | Input | Elements | Threads | Ours, ms | PyTorch | Peer | Floor, ms "
    "| Peak MB: ours, PyTorch |"
)
Row = tuple[str, str, int, int]


def speedups(figures: Figures) -> dict[str, float]:
    others = {name: time for name, time in figures.seconds.items() if name not in ("ours", "floor")}
    return {name: time / figures.seconds["ours"] for name, time in others.items()}


def format_row(row: Row, figures: Figures) -> str:
    ratios = speedups(figures)
    cells = [
        *row[:2],
        f"{row[2]:,}",
        str(row[3]),
        f"{figures.seconds['ours'] * 1e3:.4g}",
        f"{ratios.pop('baseline'):.1f}x",
        ", ".join(f"{ratio:.1f}x {name}" for name, ratio in ratios.items()),
        f"{figures.seconds['floor'] * 1e3:.3g}",
        ", ".join(f"{figures.peak_bytes[name] / 1e6:.0f}" for name in ("ours", "baseline")),
    ]
    return f"| {' | '.join(cells)} |"


def draw(results: dict[Row, Figures], path: Path) -> None:
    """The largest input in scan order, on the fewest threads."""
    from matplotlib.figure import Figure

    size, threads = max(row[2] for row in results), min(row[3] for row in results)
    shown = {
        row[0]: speedups(figures)
        for row, figures in results.items()
        if row[1:] == ("scan", size, threads)
    }
    figure = Figure((8, 0.3 * len(shown) + 1.2), layout="constrained")
    axes = figure.subplots()
    for name in dict.fromkeys(name for ratios in shown.values() for name in ratios):
        points = [(ratios[name], i) for i, ratios in enumerate(shown.values()) if name in ratios]
        axes.scatter(*zip(*points), label="stock PyTorch" if name == "baseline" else name, zorder=2)
    axes.set(
        xscale="log", xlabel=f"times faster than each, at {size:,} elements and {threads} thread"
    )
    axes.set_yticks(range(len(shown)), list(shown))
    axes.invert_yaxis()
    axes.axvline(1, color="0.3")
    axes.grid(color="0.9")
    axes.xaxis.set_major_formatter("{x:g}x")
    figure.legend(loc="outside right upper")
    figure.savefig(path, dpi=110)


def run(
    cases: list[str],
    shapes: list[str],
    sizes: list[int],
    threads: list[int],
    device: str,
    budget: float,
) -> dict[Row, Figures]:
    print(HEADER, "|---" * (HEADER.count("|") - 1) + "|", sep="\n")
    results = {}
    for size, shape, name, count in itertools.product(sizes, shapes, cases, threads):
        build, its_shapes = CASES[name]
        if shape in its_shapes:
            torch.set_num_threads(count)
            torch.manual_seed(0)
            row = name, shape, size, count
            results[row] = measure(build(size, shape, device), device, budget)
            print(format_row(row, results[row]), flush=True)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    parser.add_argument("--sizes", nargs="+", type=float, default=[1e3, 1e4, 1e5, 1e6, 1e7])
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--budget", type=float, default=1, help="seconds for each row, past 3 rounds"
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
    if options.chart:
        draw(results, options.chart)


if __name__ == "__main__":
    main()
