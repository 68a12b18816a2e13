"""The table and the chart."""

from pathlib import Path

from .measure import Figures

# By case and shape of input, then by size.
Results = dict[tuple[str, str], dict[int, Figures]]


def describe(figures: Figures) -> str:
    """Every time that was measured."""
    return "; ".join(
        f"{count} thread: " + ", ".join(f"{name} {time * 1e3:.4g}" for name, time in times.items())
        for count, times in figures.seconds.items()
    )


def _least_lead(by_size: dict[int, Figures], of_peers: bool) -> str:
    leads = [
        (ratio, size)
        for size, figures in by_size.items()
        for count in figures.seconds
        for name, ratio in figures.speedups(count).items()
        if (name != "baseline") == of_peers
    ]
    return "{:.1f} at {:.0e}".format(*min(leads)).replace("e+0", "e") if leads else ""


def _cells(by_size: dict[int, Figures]) -> dict[str, str]:
    size = max(by_size)
    figures, smaller = by_size[size], by_size.get(size // 10)
    few, many = min(figures.seconds), max(figures.seconds)
    times, ratios, peaks = figures.seconds[few], figures.speedups(few), figures.peak_bytes
    cells = {
        "Ours, ms": f"{times['ours'] * 1e3:.4g}",
        "Floor, ms": f"{times['floor'] * 1e3:.3g}",
        "PyTorch": f"{ratios.pop('baseline'):.1f}x" if "baseline" in ratios else "",
        "Peer": ", ".join(f"{ratio:.1f}x {name}" for name, ratio in ratios.items()),
        "Peak MB: ours, PyTorch": ", ".join(
            f"{peaks[name] / 1e6:.0f}" for name in ("ours", "baseline") if name in peaks
        ),
    }
    if many > few:
        gains = [times[name] / figures.seconds[many][name] for name in ("ours", "floor")]
        cells[f"{many} threads: ours, floor"] = "{:.2f}, {:.2f}".format(*gains)
    if smaller:
        slower = times["ours"] / smaller.seconds[few]["ours"]
        larger = peaks["ours"] / max(smaller.peak_bytes["ours"], 1 << 20)
        cells["Tenfold: time, memory"] = f"{slower:.1f}, {larger:.1f}"
    cells["Least lead: PyTorch"] = _least_lead(by_size, of_peers=False)
    cells["Least lead: peer"] = _least_lead(by_size, of_peers=True)
    return cells


def table(results: Results) -> str:
    rows = [
        {"Case": name, "Input": shape, **_cells(by_size)}
        for (name, shape), by_size in results.items()
    ]
    lines = [rows[0].keys(), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def draw(results: Results, path: Path) -> None:
    """The largest size of the first shape, on the fewest threads."""
    from matplotlib.figure import Figure

    (_, shape), by_size = next(iter(results.items()))
    size = max(by_size)
    threads = min(by_size[size].seconds)
    shown = {
        name: figures[size].speedups(threads)
        for (name, its_shape), figures in results.items()
        if its_shape == shape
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
