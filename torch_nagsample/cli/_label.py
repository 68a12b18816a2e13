"""`nagsample label`: from a prediction for each node of some NAGs to each point of their files."""

from argparse import Namespace
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._errors import naming
from ..data.nag import NAG
from ..io._codes import LABEL_CODES, Pairs, as_pairs, to_codes
from ..io._columns import check_fit, misfits, to_array
from ..io._fields import Reading, find_field, label_field
from ..io._files import discard_partial_files
from ..io._provenance import PROVENANCE, Fingerprint
from ..io._table import Table
from ..io.cloud import _check_name, _copy_with_field, _opened
from . import _files, _folders, _recipes
from ._conversion import withheld_in
from ._runners import Runner

# What is known of a point, from the least to the most.
_NOTHING, _WITHHELD, _OVERLAP, _CORE = range(4)

# By a file's fingerprint and then its name, the NAGs that have its points, and from which id.
Claims = dict[str, dict[str, list[tuple[Path, int]]]]


class _Answers(NamedTuple):
    ids: np.ndarray
    values: np.ndarray
    is_core: np.ndarray
    is_exact: bool  # Whether `is_core` is each point's own, and not its voxel's.
    origin: dict[str, Any]


def _prediction(nag: NAG, key: str, level: int | None) -> tuple[Tensor, int]:
    levels = nag.level_range if level is None else [nag.level_range[nag._position(level)]]
    level = next((i for i in levels if key in nag[i]), None)
    if level is None:
        raise ValueError(f"it has no {key!r} on {'any level' if len(levels) > 1 else 'that level'}")
    values = nag[level][key]
    if not isinstance(values, Tensor) or values.dim() not in (1, 2):
        raise ValueError(f"{key!r} must have a label, or a row of scores, for each node")
    if values.dim() == 2:
        values = values[:, 0] if values.shape[1] == 1 else values.double().argmax(1)
    return values, level


def _answers(path: Path, key: str, level: int | None) -> _Answers:
    nag = NAG.load(path, keys=[key, "sub", "super_index", "core", PROVENANCE, LABEL_CODES])
    with naming(str(path)):
        if not nag.has_atoms or nag[0].sub is None:
            raise ValueError("its level 0 does not list the file's points in sub; build it again")
        values, level = _prediction(nag, key, level)
        ids, values = nag.unpool(values, level, -1)
    record = nag[0]._values.get(PROVENANCE, {})
    is_core = torch.ones_like(ids, dtype=torch.bool)
    if "core" in nag[0]:
        is_core = nag.unpool(nag[0].core.bool(), 0, -1)[1]
        border = record.get("border_ids", ids[:0])
        is_core ^= torch.from_numpy(np.isin(ids.numpy(), border.numpy()))
    origin = nag[0]._values.get(LABEL_CODES, {})
    if "recipe" in record:
        # The files that meet in a tile may each have another name for their labels.
        origin = origin | {"field": record["recipe"]["label"]}
    return _Answers(ids.numpy(), to_array(values), is_core.numpy(), "files" in record, origin)


def _as_classes(values: np.ndarray) -> np.ndarray:
    """Of floats, where NaN is none."""
    values = np.where(np.isnan(values), -1, values)
    if len(stray := misfits(values, np.dtype(np.int32))):
        raise ValueError(f"the prediction {stray[0]} is no class; give it a --field of its own")
    return values.astype(np.int64)


class _Labels:
    """Of one file."""

    def __init__(self, is_withheld: np.ndarray) -> None:
        self.known = is_withheld.view(np.uint8)
        self.is_set = np.zeros(len(is_withheld), bool)
        self.values: Any = None

    def add(self, answers: _Answers, first_id: int, remap: Pairs | None) -> None:
        ids, count = answers.ids - first_id, len(self.known)
        if not answers.is_exact and len(ids) and not 0 <= ids[0] <= ids[-1] < count:
            raise ValueError(f"it lists the points {ids[0]} to {ids[-1]}, but the file has {count}")
        own = slice(*np.searchsorted(ids, [0, count]))
        ids, values, is_core = ids[own], answers.values[own], answers.is_core[own]
        if answers.is_exact and (self.known[ids[is_core]] == _CORE).any():
            raise ValueError("another NAG answers for its points too; keep one set in the folder")
        is_taken = is_core if answers.is_exact else is_core | (self.known[ids] < _CORE)
        ids, values, is_set = ids[is_taken], values[is_taken], np.True_
        self.known[ids] = np.where(is_core[is_taken], _CORE, _OVERLAP)
        if values.dtype.kind != "f" and remap:
            values, is_set = to_codes(values.astype(np.int64), remap)  # type: ignore[assignment]
        if self.values is None:
            is_float = values.dtype.kind == "f"
            self.values = np.full(
                count, np.nan if is_float else -1, values.dtype if is_float else "i4"
            )
        check_fit("the prediction", values, "labels", self.values.dtype)
        self.values[ids], self.is_set[ids] = np.where(is_set, values, self.values[ids]), is_set


def _scan(source: Path) -> tuple[Fingerprint, np.ndarray, Table]:
    fingerprint, withheld = Fingerprint(), [np.zeros(0, bool)]
    with _opened(source) as table:
        chunks = fingerprint.of(table, Reading(table, [], also=["withheld"]).chunks())
        withheld += [withheld_in(table, records) for records in chunks]
    return fingerprint, np.concatenate(withheld), table.decoder()


def _label(
    options: Namespace, claims: Claims, unnamed: list[Path], source: Path, name: str, target: Path
) -> str:
    """`unnamed` are NAGs that do not say which file they are of."""
    fingerprint, is_withheld, table = _scan(source)
    field = label_field(table, None) or "classification"
    # A file may have been renamed since, and two may have the same points.
    by_name = claims.get(fingerprint.entry(name, 0)["fingerprint"], {})
    nags = by_name.get(name) or next(iter(by_name.values()), [(path, 0) for path in unnamed])
    if not nags and not is_withheld.all():
        raise ValueError(f"no NAG in {options.nags} was built from the points of {source}")
    labels = _Labels(is_withheld)
    for path, first_id in nags:
        answers = _answers(path, options.key, options.level)
        remap = None if options.raw else as_pairs(options.remap) or answers.origin.get("remap")
        field = answers.origin.get("field") or field
        is_own_field = find_field(table, options.field or field) == find_field(table, field)
        with naming(str(path)):
            if remap and is_own_field and answers.values.dtype.kind == "f":
                answers = answers._replace(values=_as_classes(answers.values))
            labels.add(answers, first_id, remap)
    if missing := np.count_nonzero(labels.known == _NOTHING):
        raise ValueError(f"{missing:,} points of {source} are in no NAG's core; is a tile missing?")
    count, labelled = len(labels.known), int(np.count_nonzero(labels.is_set))
    values = np.full(count, -1, "i4") if labels.values is None else labels.values
    target.parent.mkdir(parents=True, exist_ok=True)
    is_set = None if labelled == count else labels.is_set
    _copy_with_field(source, target, options.field or field, values, is_set)
    rest = f"; {count - labelled:,} that are withheld or have no class are left as they were"
    return f"{labelled:,} points are labelled{rest * (labelled < count)}"


def _claims(nags: Path) -> tuple[Claims, list[Path]]:
    paths = _folders.files_in(nags, _files.is_hdf5) if nags.is_dir() else [nags]
    if not paths:
        raise ValueError(f"{nags} has no .h5 file")
    claims: Claims = defaultdict(dict)
    unnamed = []
    for path in paths:
        record = _recipes.provenance_of(path)
        unnamed += [] if record else [path]
        for entry in record["files"] if record else []:
            own = claims[entry["fingerprint"]].setdefault(entry["name"], [])
            own.append((path, entry["first_id"]))
    return claims, unnamed


def run(options: Namespace) -> int:
    source, destination = options.source, options.destination
    if not source.is_dir():
        source.stat()
        _check_name(destination)
        _files.check_free(destination, options.force)
        text = _label(options, *_claims(options.nags), source, source.name, destination)
        print(f"{destination}: {text}")
        return 0
    plan, failed = _folders.mirrored(source, destination, is_nag=False)
    claims, unnamed = _claims(options.nags)
    jobs = {}
    for path, target in plan.items():
        name = path.relative_to(source)
        if target.exists() and not options.force:
            failed[path] = f"{target} exists, maybe with other labels; pass --force to replace it"
        else:
            own = [nag for nag in unnamed if nag == options.nags / name.with_suffix(".h5")]
            jobs[path] = partial(_label, options, claims, own, path, str(name), target)
    try:
        with Runner(options.workers, options.ray) as runner:
            texts, errors = runner.run(jobs, "file")
    finally:
        discard_partial_files(plan.values())
    for path, text in texts.items():
        print(f"{plan[path]}: {text}")
    print(f"{len(texts)} written, {len(failed | errors)} failed")
    return _folders.report_failures(failed | errors)
