"""Measured figures as text: a line for each contest, and the table of a sweep."""

from .measure import Figures

# By case and shape of input, then by the size that was asked for. A job's shape is "".
Results = dict[tuple[str, str], dict[int, Figures]]


def describe(figures: Figures) -> str:
    """Every time that was measured."""
    return "; ".join(
        f"{count} thread: " + ", ".join(f"{name} {time * 1e3:.4g}" for name, time in times.items())
        for count, times in figures.seconds.items()
    )


def _least_lead(by_size: dict[int, Figures], of_peers: bool) -> str:
    leads = [
        (ratio, figures.size.amount)
        for figures in by_size.values()
        for count in figures.seconds
        for name, ratio in figures.speedups(count).items()
        if (name != "baseline") == of_peers
    ]
    return "{:.1f} at {:,}".format(*min(leads)) if leads else ""


def _cells(by_size: dict[int, Figures]) -> dict[str, str]:
    size = max(by_size)
    figures, smaller = by_size[size], by_size.get(size // 10)
    few, many = min(figures.seconds), max(figures.seconds)
    times, ratios, peaks = figures.seconds[few], figures.speedups(few), figures.peak_bytes
    cells = {
        "Input": str(figures.size),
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


def markdown(rows: list[dict[str, str]]) -> str:
    lines = [rows[0].keys(), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def table(results: Results) -> str:
    """Of a sweep: a row for each case and shape."""
    return markdown(
        [
            {"Case": name, "Shape": shape, **_cells(by_size)}
            for (name, shape), by_size in results.items()
        ]
    )
