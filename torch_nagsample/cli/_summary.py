"""What a surveyor asks of files first: where, how dense, and which classes. It reads in chunks."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..io._fields import Reading
from ..io._las.crs import unbound
from ..io._table import Table
from ..io.cloud import _opened
from ._conversion import withheld_in

_MOST_CLASSES = 40


@dataclass
class Summary:
    points: int = 0
    withheld: int = 0
    area: float = 0
    low: np.ndarray = field(default_factory=lambda: np.full(3, np.inf))
    high: np.ndarray = field(default_factory=lambda: np.full(3, -np.inf))
    classes: Counter = field(default_factory=Counter)
    systems: Counter = field(default_factory=Counter)  # Of (CRS, unit).

    def add(self, other: "Summary") -> None:
        self.points += other.points
        self.withheld += other.withheld
        self.area += other.area
        self.low, self.high = np.fmin(self.low, other.low), np.fmax(self.high, other.high)
        self.classes += other.classes
        self.systems += other.systems

    def lines(self) -> list[str]:
        facts = [
            ("points", f"{self.points:,}" + f", {self.withheld:,} withheld" * bool(self.withheld))
        ]
        for (name, _), files in self.systems.most_common():
            facts.append(("CRS", name + f", in {files} of the files" * (len(self.systems) > 1)))
        units = sorted({unit for _, unit in self.systems})
        facts.append(("units", ", ".join(units)))
        if self.points:
            spans = zip("xyz", self.low, self.high)
            facts.append(("bounds", ", ".join(f"{a} {x:.10g} to {y:.10g}" for a, x, y in spans)))
        if self.area:
            unit = units[0] if len(units) == 1 and units[0] != "unknown" else "unit"
            facts.append(
                ("density", f"{self.points / self.area:.4g} points a square {unit} of bounds")
            )
        shown = self.classes.most_common(_MOST_CLASSES)
        for code, count in sorted(shown):
            facts.append((f"class {code:.10g}", f"{count:,} ({count / self.points:.1%})"))
        if len(shown) < len(self.classes):
            facts.append(("other classes", f"{len(self.classes) - len(shown):,}"))
        return [f"  {name:21} {fact}" for name, fact in facts]


def _system(table: Table) -> tuple[str, str]:
    if (crs := table.crs()) is None:
        return "stated, but by no known EPSG code or WKT" if table.has_crs else "none", "unknown"
    codes = [unbound(part).to_epsg() for part in unbound(crs).sub_crs_list or [crs]]
    code = "EPSG:" + "+".join(map(str, codes)) if all(codes) else "no EPSG code"
    return f"{code} ({crs.name})", crs.axis_info[0].unit_name


def summarise(path: Path) -> Summary:
    summary = Summary()
    with _opened(path) as table:
        reading = Reading(table, also=["withheld"])
        reading.fields = {key: names for key, names in reading.fields.items() if key == "y"}
        for records in reading.chunks():
            axes = table.positions(records).T.copy()
            part = Summary(len(records), int(withheld_in(table, records).sum()))
            part.low, part.high = np.fmin.reduce(axes, 1), np.fmax.reduce(axes, 1)
            if reading.fields:
                labels = np.nan_to_num(reading.column(records, "y"), nan=-1)
                codes, counts = np.unique(labels, return_counts=True)
                part.classes.update(dict(zip(codes.tolist(), counts.tolist())))
            summary.add(part)
        summary.systems[_system(table)] = 1
    summary.area = float(np.prod(summary.high[:2] - summary.low[:2])) if summary.points else 0
    return summary
