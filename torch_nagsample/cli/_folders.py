"""Finding a folder's clouds, and telling how a run on many went."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ..io.cloud import _without_copc, is_cloud_file


def files_in(
    folder: Path, is_wanted: Callable[[Path], bool], but: Path | None = None
) -> list[Path]:
    """Also in subfolders and through links, but in each folder once, and not in `but`."""
    seen = {folder.resolve(), *([but.resolve()] if but else [])}
    links: list[Path] = []

    def walk(parent: Path) -> Iterator[Path]:
        # Hidden files include the "._" twins that macOS leaves on shared drives.
        for path in sorted(path for path in parent.iterdir() if not path.name.startswith(".")):
            if not path.is_dir():
                yield path
            elif path.is_symlink():
                links.append(path)
            elif path.resolve() not in seen:
                seen.add(path.resolve())
                yield from walk(path)

    found = list(walk(folder))
    # Last, so that a folder that is also linked to keeps its own name.
    for link in links:
        if link.resolve() not in seen and not folder.resolve().is_relative_to(link.resolve()):
            seen.add(link.resolve())
            found += walk(link)
    return sorted(path for path in found if is_wanted(path))


def clouds_in(folder: Path, output: Path | None = None) -> list[Path]:
    if not (clouds := files_in(folder, is_cloud_file, output)):
        raise ValueError(f"{folder} has no LAS, LAZ or PLY file")
    return clouds


def check_is_no_file(output: Path) -> None:
    if output.is_file():
        raise ValueError(
            f"{output} is a file, but the output of a folder, or of tiles, is a folder"
        )


def mirrored(folder: Path, output: Path, is_nag: bool) -> tuple[dict[Path, Path], dict[Path, str]]:
    """Each cloud's output, in the same place under `output`, and why the others have none."""
    check_is_no_file(output)
    if output.resolve() == folder.resolve() and not is_nag:
        raise ValueError(f"the output would replace the clouds in {folder}; name another folder")
    names = {path: output / path.relative_to(folder) for path in clouds_in(folder, output)}
    plan = {
        path: to.with_suffix(".h5") if is_nag else _without_copc(to) for path, to in names.items()
    }
    claims = Counter(plan.values())
    failed = {p: f"another file would become {to} too" for p, to in plan.items() if claims[to] > 1}
    return {path: to for path, to in plan.items() if path not in failed}, failed


def cores() -> int:
    return len(os.sched_getaffinity(0))


def report_failures(failed: Mapping[Any, str]) -> int:
    """Gives the command's status."""
    for name in sorted(failed):
        print(f"nagsample: {name}: {failed[name]}", file=sys.stderr)
    return int(bool(failed))
