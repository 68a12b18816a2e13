"""The tables and the chart."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .measure import Figures
from .workloads import SHAPES

# By case and shape of input, then by size. A job has a description in place of a shape.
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


def markdown(rows: list[dict[str, str]]) -> str:
    lines = [rows[0].keys(), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def table(results: Results) -> str:
    """Of a sweep: a row for each case and shape."""
    return markdown(
        [
            {"Case": name, "Input": shape, **_cells(by_size)}
            for (name, shape), by_size in results.items()
        ]
    )


class _Row(NamedTuple):
    """Of a case: its first shape at the largest size, and its least lead anywhere."""

    name: str
    input: str
    figures: Figures
    least: tuple[float, str] | None


def _rows(results: Results) -> Iterator[_Row]:
    for name in dict.fromkeys(name for name, _ in results):
        by_shape = {shape: by_size for (own, shape), by_size in results.items() if own == name}
        shape, by_size = next(iter(by_shape.items()))
        leads = [
            (lead[0], f"{_title(lead[1])}; {size:,} {its_shape}")
            for its_shape, its_sizes in by_shape.items()
            for size, figures in its_sizes.items()
            for count in figures.seconds
            if (lead := figures.lead(count)) and its_shape in SHAPES
        ]
        given = f"{max(by_size):,} {shape}" if shape in SHAPES else shape
        yield _Row(name, given, by_size[max(by_size)], min(leads, default=None))


def _title(contender: str) -> str:
    return "PyTorch" if contender == "baseline" else contender


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:,.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.3g}"


def _ratio(ratio: float) -> str:
    return f"**{ratio:.2f}x**" if ratio < 1 else f"{ratio:.1f}x"


def _summary_cells(row: _Row) -> dict[str, str]:
    few, many = min(row.figures.seconds), max(row.figures.seconds)
    times, lead, later = row.figures.seconds[few], row.figures.lead(few), row.figures.lead(many)
    return {
        "Work": row.name,
        "Input": row.input,
        "Ours, ms": _milliseconds(times["ours"]),
        "Copy, ms": _milliseconds(times["floor"]),
        "Fastest peer": _title(lead[1]) if lead else "none",
        "Peer, ms": _milliseconds(times[lead[1]]) if lead else "",
        "Lead": _ratio(lead[0]) if lead else "",
        **({f"On {many} threads": _ratio(later[0]) if later else ""} if many > few else {}),
        "Least lead": f"{_ratio(row.least[0])} ({row.least[1]})" if row.least else "",
    }


def summary(results: Results) -> str:
    """A row for each job and case."""
    return markdown([_summary_cells(row) for row in _rows(results)])


def draw(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure

    rows = [row for row in _rows(results) if row.figures.lead(min(row.figures.seconds))]
    leads = [row.figures.lead(min(row.figures.seconds)) for row in rows]
    figure = Figure((8, 0.22 * len(rows) + 1.4), layout="constrained")
    axes = figure.subplots()
    axes.scatter([ratio for ratio, _ in leads], range(len(rows)), label="lead", zorder=2)
    least = [row.least[0] if row.least else math.nan for row in rows]
    axes.scatter(least, range(len(rows)), marker="|", label="least lead", zorder=2)
    axes.set(xscale="log", xlabel="times as fast as the fastest peer", ylim=(len(rows), -1))
    labels = [f"{row.name} ({_title(peer)})" for row, (_, peer) in zip(rows, leads)]
    for label, row in zip(axes.set_yticks(range(len(rows)), labels), rows):
        label.label1.set(fontsize=8, weight="bold" if row.least is None else "normal")
    axes.axvline(1, color="0.3")
    axes.grid(color="0.9")
    axes.xaxis.set_major_formatter("{x:g}x")
    figure.legend(loc="outside upper right", ncols=2)
    figure.savefig(path, dpi=110)
