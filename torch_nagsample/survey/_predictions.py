"""From what a model saved in some NAGs to a value for each point of the file that they are of."""

from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._errors import naming
from ..data._survey import HEADER, LABEL_CODES, no_data_masks
from ..data.nag import NAG
from ..io._codes import Pairs, best_classes
from ..io._columns import to_array
from ..io._provenance import PROVENANCE
from ._conversion import last_bin_of
from ._inputs import files_in
from ._outputs import record_of
from ._workplace import is_hdf5

_LAS_UNCLASSIFIED = 1


class Claim(NamedTuple):
    """A NAG that has points of a file."""

    path: Path
    first_id: int = 0
    name: str | None = None  # The file's, when the NAG was built.
    checksum: int | None = None
    cell: tuple[int, int] | None = None


class Claims:
    """Which NAGs of a folder have the points of which files."""

    def __init__(self, nags: Path, paths: list[Path] | None = None) -> None:
        """`paths` are the NAGs to read, by default all."""
        if paths is None and not (paths := files_in(nags, is_hdf5) if nags.is_dir() else [nags]):
            raise ValueError(f"{nags} has no .h5 file")
        self.nags, self.unnamed, last_bins = nags, [], set()
        self._by_fingerprint: dict[str, list[Claim]] = defaultdict(list)
        for path in paths:
            if (record := record_of(path)) is None:
                self.unnamed.append(path)
                continue
            last_bins.add(record.get("last_bin"))
            cell = record.get("recipe", {}).get("cell")
            for own in record["files"]:
                claim = Claim(path, own["first_id"], own["name"], own.get("checksum"), cell)
                self._by_fingerprint[own["fingerprint"]].append(claim)
        # What the last bin of their histograms holds, as in `Conversion.voxels`.
        self.last_bin = next((own for own in ("other", "class") if own in last_bins), None)

    def of(self, fingerprint: str, name: str, checksum: int) -> list[Claim]:
        """The NAGs that have points of this file. It may have been renamed since they were built,
        and another file may have the same points."""
        by_cell = defaultdict(list)
        for claim in self._by_fingerprint.get(fingerprint, []):
            by_cell[claim.cell].append(claim)
        chosen = []
        for claims in by_cell.values():
            best = max(claims, key=lambda own: (own.checksum == checksum, own.name == name))
            chosen += [c for c in claims if (c.checksum, c.name) == (best.checksum, best.name)]
        return chosen


class Answers(NamedTuple):
    """One NAG's predictions, for each raw point that it has."""

    ids: np.ndarray
    values: np.ndarray
    is_void: np.ndarray  # NaN or no-data.
    is_core: np.ndarray
    is_exact: bool  # Whether `is_core` is each point's own, and not its voxel's.
    field: str | None  # Where the labels were read from, if the user chose it.
    remap: Pairs | None
    other: int | None  # The class that stands for the labels outside the classes.


def _prediction(nag: NAG, key: str, level: int | None) -> tuple[Tensor, int]:
    levels = nag.level_range if level is None else [nag.level_range[nag._position(level)]]
    level = next((i for i in levels if key in nag[i]), None)
    if level is None:
        raise ValueError(f"it has no {key!r} on {'any level' if len(levels) > 1 else 'that level'}")
    values = nag[level][key]
    if not isinstance(values, Tensor) or values.dim() not in (1, 2) or 0 in values.shape[1:]:
        raise ValueError(f"{key!r} must have a label, or a row of scores, for each node")
    return values, level


def _other_class(recipe: dict[str, Any], last_bin: str | None, key: str, width: int) -> int | None:
    """The class that stands for labels outside the classes, if there is one. `width` is the count
    of predicted scores for a node, or 1."""
    classes, largest = recipe.get("classes"), recipe.get("largest")
    other = last_bin_of(classes, largest)
    if classes:
        return None if last_bin == "class" else other
    if largest is None:
        return None
    # A preset adds this bin unasked. Scores of another width, and any prediction for a survey that
    # is not classified, are of a model that was trained on other bins.
    is_trained_here = other > _LAS_UNCLASSIFIED + 1 and width in (1, other + 1)
    return other if key == "y" or is_trained_here else None


def answers_of(path: Path, key: str, level: int | None, last_bin: str | None) -> Answers:
    nag = NAG.load(path, keys=[key, "sub", "super_index", "core", PROVENANCE, LABEL_CODES, HEADER])
    with naming(str(path)):
        if not nag.has_atoms or nag[0].sub is None:
            raise ValueError("its level 0 does not list the file's points in sub; build it again")
        predicted, level = _prediction(nag, key, level)
        ids, nodes = nag.unpool(torch.arange(len(predicted)), level, -1)
    values, width = to_array(predicted), predicted.shape[1:].numel()
    values = best_classes(values) if width > 1 else values.reshape(-1)
    is_void = (values < 0) if width > 1 else (values != values)
    if (no_data := no_data_masks(nag[level]).get(key)) is not None:
        is_void |= no_data.numpy()

    record, origin = nag[0]._values.get(PROVENANCE, {}), nag[0]._values.get(LABEL_CODES, {})
    is_core = torch.ones_like(ids, dtype=torch.bool)
    if "core" in nag[0]:
        is_core = nag.unpool(nag[0].core.bool(), 0, -1)[1]
        border = record.get("border_ids", ids[:0])
        is_core ^= torch.from_numpy(np.isin(ids.numpy(), border.numpy()))
    meaning = origin.get("field"), origin.get("remap"), origin.get("other")
    if recipe := record.get("recipe"):
        # The files that meet in a tile may each have another name for their labels.
        meaning = recipe["label"], recipe["remap"], _other_class(recipe, last_bin, key, width)
    rows = nodes.numpy()
    return Answers(
        ids.numpy(), values[rows], is_void[rows], is_core.numpy(), "files" in record, *meaning
    )
