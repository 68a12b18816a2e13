"""The manual's page of results, and its chart."""

import importlib.metadata
import itertools
import math
import platform
import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import torch

from .measure import Figures
from .report import Results, markdown

JOBS, OTHERS = "Whole jobs", "Operators on tables"
BY_UNIT = {"points": "Operators and transforms on points", "edges": "Operators on graphs"}
HEADINGS = [JOBS, *BY_UNIT.values(), OTHERS]
# Peers call these, but are not named after them.
CALLED = {"lazrs", "numpy", "pgeof", "torch_geometric"}
# Times of the same work differ by less than this.
NOISE = 1.15


class Row(NamedTuple):
    name: str
    heading: str
    shown: str  # The input of the row's figures, which is its first shape at the largest size.
    by_input: dict[str, Figures]

    @property
    def figures(self) -> Figures:
        return self.by_input[self.shown]

    def lead(self) -> tuple[float, str] | None:
        return self.figures.lead(min(self.figures.seconds))

    def least_lead(self) -> tuple[float, str] | None:
        leads = [
            (lead[0], f"{_title(lead[1])}; {given}" + f"; {count} threads" * (count > 1))
            for given, figures in self.by_input.items()
            for count in figures.seconds
            if (lead := figures.lead(count)) and self.heading != JOBS
        ]
        return min(leads, default=None)


def _rows(results: Results) -> list[Row]:
    rows = []
    for name in dict.fromkeys(name for name, _ in results):
        by_shape = {shape: by_size for (own, shape), by_size in results.items() if own == name}
        shape, by_size = next(iter(by_shape.items()))
        largest = by_size[max(by_size)].size
        by_input = {
            _input(figures, own): figures
            for own, its_sizes in by_shape.items()
            for figures in its_sizes.values()
        }
        heading = BY_UNIT.get(largest.unit, OTHERS) if shape else JOBS
        rows.append(Row(name, heading, _input(by_size[max(by_size)], shape), by_input))
    return sorted(rows, key=lambda row: HEADINGS.index(row.heading))


def _input(figures: Figures, shape: str) -> str:
    """Every case has the shape "scan", which is its plain input, be that a cloud or not."""
    return str(figures.size) if shape in ("", "scan") else f"{figures.size}, {shape}"


def _title(contender: str) -> str:
    return "PyTorch" if contender == "baseline" else contender


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:,.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.3g}"


def _ratio(ratio: float) -> str:
    return f"**{ratio:.2f}x**" if round(ratio, 2) < 1 else f"{ratio:.1f}x"


def _paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(text, 120, subsequent_indent=indent, break_on_hyphens=False)


def _our_times(figures: Figures) -> tuple[float, float]:
    """On the fewest threads, and on the most."""
    return tuple(figures.seconds[pick(figures.seconds)]["ours"] for pick in (min, max))


def _gain(figures: Figures) -> float:
    on_few, on_many = _our_times(figures)
    return on_few / on_many


def _cells(row: Row) -> dict[str, str]:
    few, many = min(row.figures.seconds), max(row.figures.seconds)
    times, lead, later = row.figures.seconds[few], row.lead(), row.figures.lead(many)
    cells = {
        "Work": row.name,
        "Input": row.shown,
        "Ours, ms": _milliseconds(times["ours"]),
        "Copy, ms": _milliseconds(times["floor"]),
        "Fastest peer": _title(lead[1]) if lead else "none",
        "Peer, ms": _milliseconds(times[lead[1]]) if lead else "",
        "Lead": _ratio(lead[0]) if lead else "",
    }
    if many > few:
        cells[f"Lead on {many} threads"] = _ratio(later[0]) if later else ""
        cells[f"Our gain from {many} threads"] = _ratio(_gain(row.figures))
    if row.heading != JOBS:
        least = row.least_lead()
        cells["Least lead"] = f"{_ratio(least[0])} ({least[1]})" if least else ""
    return cells


def _notes(rows: list[Row]) -> Iterator[str]:
    names: dict[str, list[str]] = {}
    for row in rows:
        if row.figures.note and row.lead():
            found = (f"{_title(who)} {value:,.0f}" for who, value in row.figures.scalars.items())
            note = row.figures.note.replace("{results}", ", ".join(found))
            names.setdefault(note, []).append(f"`{row.name}`")
    return (_paragraph(f"- {', '.join(own)}: {note}", "  ") for note, own in names.items())


def _slower_on_threads(rows: list[Row], few: int, many: int) -> Iterator[str]:
    columns = "Work", "Input", f"On {few}, ms", f"On {many}, ms", "Our gain"
    slower = [
        dict(zip(columns, (row.name, given, *map(_milliseconds, _our_times(x)), _ratio(_gain(x)))))
        for row in rows
        for given, x in row.by_input.items()
        if _gain(x) < 1 / NOISE
    ]
    yield f"## Where {many} threads are slower"
    inputs = f"of the {sum(len(row.by_input) for row in rows):,} inputs that were timed"
    yield (
        f"On {len(slower) or 'none'} {inputs}, ours took over {NOISE - 1:.0%} longer "
        f"with {many} threads than with {few}."
    )
    if slower:
        yield markdown(slower)


def _processor(device: str) -> str:
    if device != "cpu":
        return torch.cuda.get_device_name(device)
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    name = found[1] if found else platform.machine()
    return f"{name} ({torch.backends.cpu.get_cpu_capability()})"


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:  # It is installed under another name.
        return getattr(sys.modules[package], "__version__", "of unknown version")


def _versions(rows: list[Row]) -> str:
    contenders = {name for row in rows for name in row.figures.peak_bytes}
    packages = sorted((contenders | CALLED) & sys.modules.keys())
    ours = [f"{name} {sys.modules[name].__version__}" for name in ("torch_nagsample", "torch")]
    return ", ".join([*ours, *(f"{name} {_version(name)}" for name in packages)])


def text(results: Results, device: str, chart: Path | None) -> str:
    rows = _rows(results)
    few, many = min(rows[0].figures.seconds), max(rows[0].figures.seconds)
    parts = [
        "# Benchmark results",
        _paragraph(
            "`make bench` writes this page. A lead is the fastest peer's time over ours, and bold "
            f"marks a loss. Times are on {'one thread' if few == 1 else f'{few} threads'}, but "
            "pgeof and pykdtree choose their own. [Performance](performance.md#the-benchmark) has "
            "the method and explains the rows."
        ),
        _paragraph(f"Processor: {_processor(device)}. Versions: {_versions(rows)}."),
    ]
    if chart:
        parts.append(f"![The lead of each row over its fastest peer]({chart.name})")
    for heading, group in itertools.groupby(rows, lambda row: row.heading):
        own = list(group)
        parts += [f"## {heading}", markdown([_cells(row) for row in own]), "\n".join(_notes(own))]
    if many > few:
        parts += _slower_on_threads(rows, few, many)
    return "\n\n".join(filter(None, parts))


def draw(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter

    rows = [row for row in _rows(results) if row.lead()]
    figure = Figure((8, 0.2 * len(rows) + 1.4), layout="constrained")
    axes = figure.subplots()
    axes.scatter([row.lead()[0] for row in rows], range(len(rows)), label="lead", zorder=2)
    least = [(row.least_lead() or [math.nan])[0] for row in rows]
    axes.scatter(least, range(len(rows)), marker="|", label="least lead", zorder=2)
    axes.set(xscale="log", xlabel="times as fast as the fastest peer", ylim=(len(rows), -1))
    labels = [f"{row.name} ({_title(row.lead()[1])})" for row in rows]
    for label, row in zip(axes.set_yticks(range(len(rows)), labels), rows):
        label.label1.set(fontsize=8, weight="bold" if row.heading == JOBS else "normal")
    for place, (above, below) in enumerate(itertools.pairwise(rows)):
        if above.heading != below.heading:
            axes.axhline(place + 0.5, color="0.6", linewidth=0.8)
    axes.axvline(1, color="0.3")
    axes.grid(color="0.9")
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
    axes.xaxis.set_major_formatter("{x:g}x")
    figure.legend(loc="outside upper right", ncols=2)
    figure.savefig(path, dpi=110)
