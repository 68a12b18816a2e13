"""What a surveyor asks of files first: where, how dense, and which classes. It reads in chunks."""

from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np

from ..data._crs import frame_in, name_of
from ..io._fields import Reading
from ..io.cloud import _opened
from ._conversion import withheld_in
from ._inputs import clouds_in
from ._runners import Runner

_MOST_CLASSES = 40


@dataclass
class Summary:
    """What `summarize` finds. `str` gives the lines that `nagsample info` prints.

    Attributes:
        files, points, withheld: The counts of those that were read.
        area: The sum of the files' bounding rectangles, in their units.
        low, high: The least and the greatest x, y and z.
        classes: How many points have each label.
        systems: How many files have each `(CRS, unit of x and y, unit of z)`, by name.
        failed: Each file of a folder that could not be read, with the cause.

    >>> ns.write_cloud("scan.laz", ns.Data(pos=torch.eye(3), y=torch.tensor([2, 2, 6])))
    >>> dict(ns.survey.summarize("scan.laz").classes)
    {2: 2, 6: 1}
    """

    files: int = 0
    points: int = 0
    withheld: int = 0
    area: float = 0
    low: np.ndarray = field(default_factory=lambda: np.full(3, np.inf))
    high: np.ndarray = field(default_factory=lambda: np.full(3, -np.inf))
    classes: Counter = field(default_factory=Counter)
    systems: Counter = field(default_factory=Counter)
    failed: dict[Path, str] = field(default_factory=dict)

    def _add(self, other: "Summary") -> None:
        self.files += other.files
        self.points += other.points
        self.withheld += other.withheld
        self.area += other.area
        self.low, self.high = np.fmin(self.low, other.low), np.fmax(self.high, other.high)
        self.classes += other.classes
        self.systems += other.systems

    def __str__(self) -> str:
        facts = [
            ("points", f"{self.points:,}" + f", {self.withheld:,} withheld" * bool(self.withheld))
        ]
        for (name, *_), files in self.systems.most_common():
            facts.append(("CRS", name + f", in {files} of the files" * (len(self.systems) > 1)))
        units = sorted({unit for _, unit, _ in self.systems})
        pairs = {
            across if across == up else f"{across} for x and y, {up} for z"
            for _, across, up in self.systems
        }
        facts.append(("units", "; ".join(sorted(pairs))))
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
        return "\n".join(f"  {name:21} {fact}" for name, fact in facts)


def _of_file(path: Path) -> Summary:
    summary = Summary(files=1)
    with _opened(path) as table:
        reading = Reading(table, also=["withheld"])
        reading.fields = {key: names for key, names in reading.fields.items() if key == "y"}
        for records in reading.chunks():
            axes = table.positions(records).T.copy()
            part = Summary(0, len(records), int(withheld_in(table, records).sum()))
            part.low, part.high = np.fmin.reduce(axes, 1), np.fmax.reduce(axes, 1)
            if reading.fields:
                codes, counts = np.unique(reading.labels(records), return_counts=True)
                part.classes.update(dict(zip(codes.tolist(), counts.tolist())))
            summary._add(part)
        frame = frame_in(table.header())
    across = frame.unit or "unknown"
    up = frame.height_unit or ("unknown" if frame.unit and not frame.unit.metres else across)
    summary.systems[name_of(frame), str(across), str(up)] = 1
    summary.area = float(np.prod(summary.high[:2] - summary.low[:2])) if summary.points else 0
    return summary


def summarize(source: str | PathLike[str]) -> Summary:
    """Describes a survey of any size, as `nagsample info` does.

    Args:
        source: A LAS, LAZ or PLY file, or a folder of them.

    Returns:
        A `Summary` of all the files together.

    >>> ns.write_cloud("town.laz", ns.example_scene(1000))
    >>> ns.survey.summarize("town.laz").points
    1000
    """
    if not Path(source).is_dir():
        return _of_file(Path(source))
    jobs = {path: partial(_of_file, path) for path in clouds_in(Path(source))}
    summaries, failed = Runner(1, None).run(jobs, "file")
    total = Summary(failed=failed)
    for summary in summaries.values():
        total._add(summary)
    return total
