"""Each output notes its options and its input, so that a second run can tell what is stale."""

import json
import re
import warnings
import zlib
from collections import Counter
from collections.abc import Collection, Iterable
from enum import Enum
from pathlib import Path
from typing import Any

from ..data.nag import NAG
from ..io._provenance import PROVENANCE
from ..io.cloud import _opened, is_cloud_file
from ._files import USER_ERRORS, is_hdf5
from ._folders import files_in


class Fate(Enum):
    WRITTEN = "written"
    REPLACED = "replaced"
    DONE = "done"
    KEPT = "kept"
    EMPTY = "empty"


def provenance_of(path: Path) -> dict[str, Any] | None:
    record = next(iter(NAG.load(path, keys=[PROVENANCE])))._values.get(PROVENANCE)
    return record if isinstance(record, dict) and "files" in record else None


def recipe_of(path: Path) -> dict[str, Any] | None:
    """None for a file that the command did not write, or that is damaged."""
    try:
        if not is_cloud_file(path):
            return (provenance_of(path) or {}).get("recipe")
        with _opened(path) as table:
            return json.loads(table.recipe() or "null")
    except USER_ERRORS:
        return None


def checksum_of(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 22):
            checksum = zlib.crc32(block, checksum)
    return checksum


def fate_of(target: Path, recipe: dict[str, Any], force: bool, may_replace: bool = True) -> Fate:
    if force or not target.exists():
        return Fate.WRITTEN
    if (noted := recipe_of(target)) is None:
        return Fate.KEPT
    if noted == recipe:
        return Fate.DONE
    return Fate.REPLACED if may_replace else Fate.KEPT


def tiles_in(folder: Path, stem: str) -> list[Path]:
    name = re.compile(re.escape(stem) + r"(_-?[0-9.]+){2}\.h5")
    return [path for path in folder.glob("*.h5") if name.fullmatch(path.name)]


def remove_superseded(
    candidates: Iterable[Path], current: Collection[Path], sources: Collection[str]
) -> None:
    """What a run with other tiles, or with none, made of files with the names in `sources`."""

    def is_theirs(path: Path) -> bool:
        try:
            record = provenance_of(path) or {}
        except USER_ERRORS:
            return False
        return bool(record.get("recipe")) and any(own["name"] in sources for own in record["files"])

    stale = [path for path in candidates if path not in current and is_theirs(path)]
    for path in stale:
        path.unlink()
    if stale:
        print(f"{len(stale)} outputs of a run with other options are removed, such as {stale[0]}")


def warn_of_leftovers(folder: Path, output: Path, current: Collection[Path], is_nag: bool) -> None:
    """They may be of a file that has gone, or of another survey, so only the user can tell."""
    found = (
        files_in(output, is_hdf5 if is_nag else is_cloud_file, folder) if output.is_dir() else []
    )
    if left := [path for path in found if path not in current and recipe_of(path)]:
        warnings.warn(
            f"{len(left)} earlier outputs are no part of this run, such as {left[0]}; remove them "
            "if they are stale",
            stacklevel=1,
        )


def report(fates: dict[Path, Fate], failures: int) -> None:
    counts = Counter(fates.values())
    if counts[Fate.REPLACED]:
        print(f"{counts[Fate.REPLACED]} outputs had other options or inputs, and are replaced")
    if kept := [path for path, fate in fates.items() if fate is Fate.KEPT]:
        warnings.warn(
            f"{len(kept)} outputs are kept that may have other options or inputs, such as "
            f"{kept[0]}; --force replaces them",
            stacklevel=1,
        )
    written, done = counts[Fate.WRITTEN] + counts[Fate.REPLACED], counts[Fate.DONE] + len(kept)
    print(f"{written} written, {done} already done, {failures} failed")
