"""Finding the clouds of a survey, which are known by their content and not by their names."""

import json
import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._errors import USER_ERRORS
from ..io.cloud import _recipe_of, _without_copc, is_cloud_file

# In a folder of sources: a line for each copy that was written below it. A labelled copy must
# equal its source but for the labels, so it cannot hold that note itself.
_COPIES = ".nagsample-copies"


def checksum_of(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 22):
            checksum = zlib.crc32(block, checksum)
    return checksum


def files_in(
    folder: Path, is_wanted: Callable[[Path], bool], but: Path | None = None
) -> list[Path]:
    """The wanted files in a folder and its subfolders, except those in `but`. Links are followed,
    and each folder is visited once."""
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


def note_copy(folder: Path, source: Path, copy: Path) -> None:
    """Notes that `copy` was made of `source`, so that a later search of `folder` takes only one."""
    place = copy.resolve()
    if is_cloud_file(copy) and place.is_relative_to(folder.resolve()) and place != source.resolve():
        note = {"checksum": checksum_of(copy), "input": checksum_of(source)}
        line = json.dumps(note | {"source": str(source.relative_to(folder))})
        # Only the subfolder of the copy may be writable.
        with suppress(OSError), (folder / _COPIES).open("a") as file:
            file.write(line + "\n")


def _notes_in(folder: Path) -> list[dict[str, Any]]:
    with suppress(OSError, ValueError):
        notes = map(json.loads, (folder / _COPIES).read_text().splitlines())
        return [note | {"source": folder / note["source"]} for note in notes]
    return []


def _recipe_if_readable(path: Path) -> dict[str, Any] | None:
    # A damaged file is reported when it is read.
    with suppress(*USER_ERRORS), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return _recipe_of(path)
    return None


def _made_of_the_others(folder: Path, clouds: list[Path]) -> list[Path]:
    """The clouds that we made of other clouds in the list."""
    below = {folder / parent for path in clouds for parent in path.relative_to(folder).parents}
    notes = {note["checksum"]: note for own in sorted(below) for note in _notes_in(own)}
    recipes = {path: recipe for path in clouds if (recipe := _recipe_if_readable(path))}
    if not (notes or recipes):
        return []
    checksums = {path: checksum_of(path) for path in clouds if path.is_file()}
    # Of files with the same bytes, the source is the one that was noted, or else the uppermost.
    sources = {note["source"] for note in notes.values()}
    ranked = sorted(checksums, key=lambda path: (path in sources, -len(path.parts)))
    holders = {checksums[path]: path for path in ranked}

    def source_of(path: Path) -> Path:
        note = notes.get(checksums[path], {})
        # A source that has been edited since is still known by its place.
        noted = note["source"] if note.get("source") in checksums else path
        return holders.get((note or recipes.get(path, {})).get("input", -1), noted)

    return [path for path in checksums if source_of(path) != path]


def clouds_in(folder: Path, output: Path | None = None) -> list[Path]:
    if not (clouds := files_in(folder, is_cloud_file, output)):
        raise ValueError(f"{folder} has no LAS, LAZ or PLY file")
    if made := _made_of_the_others(folder, clouds):
        warnings.warn(
            f"{len(made)} files are left out that nagsample made of the others, such as {made[0]}",
            stacklevel=1,
        )
    return sorted(set(clouds) - set(made))


def mirrored(folder: Path, output: Path, is_nag: bool) -> tuple[dict[Path, Path], dict[Path, str]]:
    """Each cloud's output, in the same place under `output`, and why the others have none."""
    names = {path: output / path.relative_to(folder) for path in clouds_in(folder, output)}
    plan = {
        path: to.with_suffix(".h5") if is_nag else _without_copc(to) for path, to in names.items()
    }
    if {path.resolve() for path in plan} & {to.resolve() for to in plan.values()}:
        raise ValueError(f"the output would replace the clouds in {folder}; name another folder")
    claims = Counter(plan.values())
    failed = {p: f"another file would become {to} too" for p, to in plan.items() if claims[to] > 1}
    return {path: to for path, to in plan.items() if path not in failed}, failed
