"""How a run on many files went."""

from dataclasses import dataclass, field
from pathlib import Path

from ..data.data import Data
from ..data.nag import NAG


@dataclass
class Report:
    """What `build`, `voxelize` or `label` did.

    Attributes:
        written: Each new file, with a line on what it holds.
        done: The outputs that an earlier run had made already, and that were left as they are.
        removed: The earlier outputs that `force` removed, as new ones took their place.
        failed: Each input or tile that failed, with the cause.

    >>> ns.write_cloud("town.laz", ns.example_scene(1000))
    >>> report = ns.survey.voxelize("town.laz", "thin.laz", size=100)
    >>> list(report.written.values())
    ['1,000 points -> 1']
    """

    written: dict[Path, str] = field(default_factory=dict)
    done: list[Path] = field(default_factory=list)
    removed: list[Path] = field(default_factory=list)
    failed: dict[Path, str] = field(default_factory=dict)


class SurveyError(ValueError):
    """Raised when some files or tiles of a run failed. The run went on with the others.

    Args:
        report: What was written and what failed. It is kept as the attribute `report`.

    >>> from pathlib import Path
    >>> Path("scans").mkdir()
    >>> Path("scans/empty.laz").touch()
    >>> try:
    ...     ns.survey.build("scans", "nags", preset="aerial")
    ... except ns.survey.SurveyError as error:
    ...     [path.name for path in error.report.failed]
    ['empty.laz']
    """

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        return "\n".join(failure_lines(self.report.failed))


def failure_lines(failed: dict[Path, str]) -> list[str]:
    """A line for each cause of failure, as a full disk fails every tile alike."""
    by_cause: dict[str, list[Path]] = {}
    for path, cause in sorted(failed.items()):
        by_cause.setdefault(cause.removeprefix(f"{path}: "), []).append(path)
    return [
        f"{first}{f' and {len(others)} more' if others else ''}: {cause}"
        for cause, (first, *others) in by_cause.items()
    ]


def checked(report: Report) -> Report:
    if report.failed:
        raise SurveyError(report)
    return report


def sizes(content: Data | NAG) -> str:
    counts = content.num_points if isinstance(content, NAG) else [content.num_nodes]
    return " / ".join(f"{count:,}" for count in counts)
