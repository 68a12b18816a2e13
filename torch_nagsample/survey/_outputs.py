"""What a run may do to a folder that has outputs already: without `force`, only add to it.

Each output holds its recipe: the options, a checksum of the `input`, and the name of the `output`
that it was made as. A file under another name is the user's copy, and is never removed.
"""

import json
import re
import shutil
import warnings
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from .._errors import USER_ERRORS
from ..data.nag import NAG
from ..io._files import naming_output
from ..io._provenance import PROVENANCE
from ..io.cloud import _recipe_of, is_cloud_file
from ._inputs import files_in
from ._report import Report
from ._runners import Runner
from ._workplace import is_hdf5

Recipe = dict[str, Any]
# The options that are flags of the command, in the order in which a difference is looked for.
_FLAGS = (
    "preset",
    "tile",
    "overlap",
    "size",
    "levels",
    "remap",
    "classes",
    "label",
    "keys",
    "layout",
)
_OTHER_EDITION = (
    "was made by another version of nagsample, whose preset gave other features or edges"
)
_TILE_NAME = re.compile(r".*(_-?[0-9.]+){2}\.h5")


def record_of(path: Path) -> dict[str, Any] | None:
    """The recipe of a NAG, and the files whose points it has."""
    record = next(iter(NAG.load(path, keys=[PROVENANCE])))._values.get(PROVENANCE)
    return record if isinstance(record, dict) and "files" in record else None


class _Earlier(NamedTuple):
    recipe: Recipe
    sources: set[int | str]  # The checksums and fingerprints of its input files.
    is_ours: bool  # Whether it lies where a run on this folder put it.


def _earlier(path: Path, name: Path) -> _Earlier | None:
    """Describes an existing output, or gives None for a file that has no recipe or is damaged."""
    try:
        if is_cloud_file(path):
            record: dict[str, Any] = {"recipe": _recipe_of(path), "files": []}
        else:
            record = record_of(path) or {}
    except USER_ERRORS:
        return None
    if not (recipe := record.get("recipe")):
        return None
    files = record["files"]
    sources = {own.get(key) for own in files for key in ("checksum", "fingerprint")} - {None}
    sources |= set() if recipe.get("tile") else {recipe["input"]}
    # Version 0.2 stored no name, but chose it by these rules.
    if "output" in recipe:
        is_ours = recipe["output"] == str(name)
    elif recipe.get("tile"):
        is_ours = len(name.parts) == 1 and bool(_TILE_NAME.fullmatch(path.name))
    else:
        is_ours = any(Path(own["name"]).with_suffix(".h5") == name for own in files)
    return _Earlier(recipe, sources, is_ours)


def _identity(recipe: Recipe) -> str:
    """A key that two outputs share if a run would make them alike, whatever their file names."""
    return json.dumps([recipe.get(key) for key in (*_FLAGS, "edition", "largest", "input", "cell")])


def _as_flag(name: str, value: Any) -> str:
    if value is None:
        return f"no --{name}"
    words = ["{}={}".format(*pair) for pair in value] if name == "remap" else value
    words = words if isinstance(words, list) else [words]
    return " ".join([f"--{name}", *(f"{w:.12g}" if type(w) is float else str(w) for w in words)])


def _is_of_another_edition(old: Recipe, new: Recipe) -> bool:
    return bool(old.get("preset") and new.get("preset")) and old.get("edition") != new["edition"]


def difference(old: Recipe | None, new: Recipe, whose: str = "this run") -> str:
    """Says how an output differs from the recipe `new`. `whose` names the owner of that."""
    if old is None:
        return "exists, and nagsample cannot tell how it was made"
    for name in _FLAGS:
        if old.get(name) != new.get(name):
            before, now = (_as_flag(name, recipe.get(name)) for recipe in (old, new))
            return f"was made with {before}, but {whose} has {now}"
    if _is_of_another_edition(old, new):
        return _OTHER_EDITION
    if old.get("largest") != new.get("largest"):
        return f"counts labels up to {old.get('largest')}, but this input has {new['largest']}"
    if old.get("tile") and "output" not in old:
        return "is a tile of version 0.2, whose input cannot be compared"
    return "was made of another input, or the files around it have changed"


@dataclass
class Changes:
    missing: list[Path]  # What to make.
    done: list[Path]
    superseded: list[Path]  # What goes once all that is made.
    conflicts: dict[Path, str]  # The files that need `force`, and why.
    others: list[Path]  # The outputs of other inputs.

    def check(self, force: bool) -> None:
        if self.conflicts and not force:
            (path, why), *more = self.conflicts.items()
            rest = f"it and {len(more)} more" if more else "it"
            raise ValueError(
                f"{path} {why}; name another folder, or pass --force to replace {rest}, with "
                "whatever was saved there"
            )


class Outputs:
    """The files in an output folder before a run."""

    def __init__(self, folder: Path, work: Path, source: Path, are_nags: bool) -> None:
        self.folder, self.work = folder, work
        paths = files_in(folder, is_hdf5 if are_nags else is_cloud_file, but=source)
        found = {path: _earlier(path, path.relative_to(folder)) for path in paths}
        self._earlier = {path: earlier for path, earlier in found.items() if earlier}

    def largest_label(self, options: Recipe) -> int:
        """The largest label of the outputs with these options. New histograms must be as wide."""
        recipes = [own.recipe for own in self._earlier.values() if own.is_ours]
        alike = (r for r in recipes if all(r.get(key) == options.get(key) for key in _FLAGS))
        return max((recipe.get("largest") or 0 for recipe in alike), default=0)

    def compare(
        self, recipes: Mapping[Path, Recipe], sources: Collection[int | str], force: bool
    ) -> Changes:
        """Decides what to make, keep and remove. `sources` are the checksums and fingerprints of
        the run's inputs."""
        wanted = {path: _identity(recipe) for path, recipe in recipes.items()}
        there = {path: _identity(own.recipe) for path, own in self._earlier.items()}
        same = {path for path in wanted if there.get(path) == wanted[path]}
        spare = {
            path: own for path, own in self._earlier.items() if own.is_ours and path not in same
        }
        by_identity: dict[str, list[Path]] = {}
        for path in spare:
            by_identity.setdefault(there[path], []).append(path)

        changes, model = Changes([], [], [], {}, []), next(iter(recipes.values()), {})
        for path, recipe in recipes.items():
            if path in same and not force:
                changes.done.append(path)
            elif by_identity.get(wanted[path]) and not force:  # Its source has been renamed.
                changes.done.append(by_identity[wanted[path]].pop())
            else:
                changes.missing.append(path)
                if path.exists() and path not in same:
                    old = self._earlier[path].recipe if path in self._earlier else None
                    changes.conflicts[path] = difference(old, recipe)
        identities, sources = set(wanted.values()), set(sources)
        for path, own in spare.items():
            if path in wanted or (there[path] in identities and not force):
                continue
            is_superseded = bool(own.sources & sources)
            (changes.superseded if is_superseded else changes.others).append(path)
            if is_superseded:
                changes.conflicts[path] = difference(own.recipe, model)
        # A model must not be trained on two kinds of features, whichever sites they are of.
        for path in changes.others:
            if _is_of_another_edition(spare[path].recipe, model):
                raise ValueError(
                    f"{path} {_OTHER_EDITION}; name another folder, or build its survey again "
                    "with --force"
                )
        return changes

    def make(
        self,
        changes: Changes,
        job: Callable[[Path], Callable[[Path], str | None]],
        runner: Runner,
        unit: str,
        together: bool,
    ) -> Report:
        """Carries out the changes. `job(path)` gives the function that writes that output. With
        `together`, or where outputs are superseded, the old files stay unless every new one was
        made."""
        is_staged = bool(changes.superseded or (together and changes.conflicts))
        places = {
            path: self.work / f"new_{i}{path.suffix}" if is_staged else path
            for i, path in enumerate(changes.missing)
        }
        jobs = {path: partial(_write, job(path), path, place) for path, place in places.items()}
        texts, failed = runner.run(jobs, unit)
        report = Report({p: text for p, text in texts.items() if text}, changes.done, [], failed)
        if is_staged and failed:
            report.written.clear()
        elif is_staged:
            for path in report.written:
                with naming_output(path):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    shutil.move(places[path], path.resolve())
            for path in changes.superseded:
                path.unlink()
            report.removed = changes.superseded
        if changes.others:
            warnings.warn(
                f"{len(changes.others)} earlier outputs are of other inputs, and are kept, such as "
                f"{changes.others[0]}",
                stacklevel=1,
            )
        return report


def _write(job: Callable[[Path], str | None], path: Path, place: Path) -> str | None:
    try:
        return job(place)
    except OSError as error:
        if error.filename == str(place):
            error.filename = str(path)
        raise
