"""`label`: copies of a survey's files, with the predictions that its NAGs hold."""

import dataclasses
import filecmp
from collections.abc import Callable, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import naming
from ..data._survey import unused_integer
from ..io._codes import Pairs, as_pairs, to_classes, to_codes
from ..io._columns import misfits
from ..io._fields import Reading, find_field, label_field
from ..io._provenance import Fingerprint
from ..io._table import NewValues, Table
from ..io.cloud import _check_name, _copy_with_field, _opened
from ._conversion import withheld_in
from ._inputs import checksum_of, mirrored, note_copy
from ._predictions import Answers, Claim, Claims, answers_of
from ._report import Report, checked
from ._runners import Runner
from ._workplace import claim_file, work_folder

# What is known of a point, from the least to the most.
_NOTHING, _WITHHELD, _OVERLAP, _CORE = range(4)


def _as_codes(answers: Answers, remap: Pairs | None) -> Answers:
    """Converts predicted classes to codes for the labels' own field. A prediction that is no class
    becomes void, which leaves its point as it was."""
    values, is_void = np.where(answers.is_void, 0, answers.values), answers.is_void
    if values.dtype.kind == "f" and len(stray := misfits(values, np.dtype(np.int64))):
        if not remap:  # The labels are measures.
            return answers
        raise ValueError(f"the prediction {stray[0]} is no class; give it a --field of its own")
    values = values.astype(np.int64)
    is_void = is_void | (values < 0)
    if remap:
        if all(new != answers.other for _, new in remap):
            is_void |= values == answers.other
        values, is_class = to_codes(np.where(is_void, -1, values), remap)
        is_void = ~is_class
    return answers._replace(values=values, is_void=is_void)


class _Labels:
    """The predictions for the points of one file, collected from its NAGs."""

    def __init__(self, is_withheld: np.ndarray) -> None:
        self.known = is_withheld.view(np.uint8)
        self.is_set = np.zeros(len(is_withheld), bool)
        self.values: Any = None

    def add(self, answers: Answers, first_id: int) -> None:
        ids, count = answers.ids - first_id, len(self.known)
        if not answers.is_exact and len(ids) and not 0 <= ids[0] <= ids[-1] < count:
            raise ValueError(f"it lists the points {ids[0]} to {ids[-1]}, but the file has {count}")
        rows = np.arange(*np.searchsorted(ids, [0, count]))
        is_core, is_free = answers.is_core[rows], self.known[ids[rows]] < _CORE
        if answers.is_exact and (is_core & ~is_free).any():
            raise ValueError("another NAG answers for its points too; keep one set in the folder")
        rows = rows[is_core if answers.is_exact else is_core | is_free]
        ids, is_set = ids[rows], ~answers.is_void[rows]
        self.known[ids] = np.where(answers.is_core[rows], _CORE, _OVERLAP)
        self.is_set[ids] = is_set
        self._store(ids[is_set], answers.values[rows[is_set]])

    def _store(self, ids: np.ndarray, values: np.ndarray) -> None:
        """Stores predictions. Integers take 32 bits, until one needs more."""
        is_narrow = values.dtype.kind != "f" and not len(misfits(values, np.dtype(np.int32)))
        dtype = np.dtype(np.int32) if is_narrow else values.dtype
        if self.values is None:
            self.values = np.zeros(len(self.known), dtype)
        self.values = self.values.astype(np.result_type(self.values, dtype), copy=False)
        self.values[ids] = values

    def leave_out(self, others: set[int | None]) -> int:
        """Unsets the points that got the bin for other labels, and counts them. If a prediction
        lies beyond that bin, the predictions are codes and not bins, and all stay."""
        (other, *rest), values = others, self.values
        if other is None or rest or values.dtype.kind == "f" or values.max(initial=0) > other:
            return 0
        is_other = self.is_set & (values == other)
        self.is_set &= ~is_other
        return int(np.count_nonzero(is_other))

    def with_no_data(self) -> np.ndarray:
        """The values for a new field. A point without a prediction gets an unused value."""
        values = np.zeros(len(self.known), np.int32) if self.values is None else self.values
        is_void = ~self.is_set
        if is_void.any():
            values[is_void] = (
                np.nan if values.dtype.kind == "f" else unused_integer(values, is_void)
            )
        return values


def _scan(source: Path, noise: tuple[int, ...]) -> tuple[Fingerprint, np.ndarray, Any, Table]:
    """The file's fingerprint, which points are withheld, and the ids of those classed as noise."""
    fingerprint, withheld, noisy = Fingerprint(), [np.zeros(0, bool)], [np.zeros(0, int)]
    with _opened(source) as table:
        field = find_field(table, "classification") if noise else None
        reading = Reading(table, [], also=["withheld", field] if field else ["withheld"])
        for records in fingerprint.of(table, reading.chunks()):
            withheld.append(withheld_in(table, records))
            if field:
                rows = np.flatnonzero(np.isin(table.column(records, field), noise))
                noisy.append(rows + fingerprint.next_id - len(records))
    return fingerprint, np.concatenate(withheld), np.concatenate(noisy), table.decoder()


def _has_another_class(remap: Pairs, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Which points change their class. The others keep their code, as a class may have several."""
    return to_classes(old, remap) != to_classes(new, remap)


@dataclasses.dataclass(frozen=True)
class Labelling:
    claims: Claims
    key: str
    level: int | None
    field: str | None
    remap: Pairs | None
    raw: bool
    noise: tuple[int, ...] = ()  # Points with these classifications get no prediction.

    def copy(self, source: Path, name: str, unnamed: list[Path], target: Path) -> str:
        """Writes one labelled copy. `unnamed` are NAGs that do not say which file they were made
        of."""
        field, new, text = self.values(source, name, unnamed)
        target.parent.mkdir(parents=True, exist_ok=True)
        _copy_with_field(source, target, field, new)
        return text

    def values(self, source: Path, name: str, unnamed: list[Path]) -> tuple[str, NewValues, str]:
        """The field to write, its values, and a line on them."""
        fingerprint, is_withheld, noisy, table = _scan(source, self.noise)
        claims = self.claims.of(fingerprint.text, name, checksum_of(source))
        claims = claims or list(map(Claim, unnamed))
        if not claims and not is_withheld.all():
            raise ValueError(f"no NAG in {self.claims.nags} was built from the points of {source}")
        labels, own_field = _Labels(is_withheld), label_field(table, None) or "classification"
        remaps: list[Pairs | None] = [None]
        others: set[int | None] = set()
        for claim in claims:
            answers = answers_of(claim.path, self.key, self.level, self.claims.last_bin)
            own_field = answers.field or own_field
            with naming(str(claim.path)):
                if not self.raw and _is_same_field(table, self.field or own_field, own_field):
                    remaps.append(self.remap or answers.remap)
                    others.add(None if remaps[-1] else answers.other)
                    answers = _as_codes(answers, remaps[-1])
                    if remaps[-1] != remaps[1]:
                        raise ValueError("it was built with another --remap than the other NAGs")
                labels.add(answers, claim.first_id)
        if missing := np.count_nonzero(labels.known == _NOTHING):
            raise ValueError(
                f"{missing:,} points of {source} are in no NAG's core; is a tile missing?"
            )
        labels.is_set[noisy] = False
        in_last_bin = labels.leave_out(others or {None})
        count, labelled = len(labels.known), int(np.count_nonzero(labels.is_set))
        is_set = None if labelled == count else labels.is_set
        differs = partial(_has_another_class, remaps[-1]) if remaps[-1] else None
        new = NewValues(labels.with_no_data(), is_set, differs)
        why = "withheld or noise" if self.noise else "withheld or have no class"
        rest = f"; {count - labelled:,} that are {why} are left as they were"
        if in_last_bin:
            rest += f", of which {in_last_bin:,} got the bin for other labels (--raw writes it)"
        text = f"{labelled:,} points are labelled{rest * (labelled < count)}"
        return self.field or own_field, new, text


def _is_same_field(table: Table, first: str, second: str) -> bool:
    """Whether two names mean one field. The file may lack either."""
    return (find_field(table, first) or first.lower()) == (
        find_field(table, second) or second.lower()
    )


def _is_made_already(job: Any, target: Path, scratch: Path) -> bool:
    try:
        job(scratch)
        return filecmp.cmp(scratch, target, shallow=False)
    finally:
        scratch.unlink(missing_ok=True)


def write_copies(
    jobs: Mapping[Path, Callable[[Path], str]],
    targets: Mapping[Path, Path],
    folder: Path,
    work: Path,
    runner: Runner,
    force: bool,
) -> Report:
    """Runs each source's job, which writes its copy to a path. Without `force`, nothing is written
    if a copy exists and differs."""
    there = [source for source in jobs if targets[source].exists() and not force]
    checks = {
        source: partial(
            _is_made_already, jobs[source], targets[source], work / f"{i}{source.suffix}"
        )
        for i, source in enumerate(there)
    }
    is_done, errors = runner.run(checks, "file")
    if differing := [targets[source] for source in is_done if not is_done[source]]:
        rest = f"it and {len(differing) - 1} more" if differing[1:] else "it"
        raise ValueError(
            f"{differing[0]} exists, with other labels or points; name another folder, or pass "
            f"--force to replace {rest}"
        )
    writes = {s: partial(job, targets[s]) for s, job in jobs.items() if s not in checks}
    texts, later_errors = runner.run(writes, "file")
    for source in [*is_done, *texts]:
        note_copy(folder, source, targets[source])
    return Report(
        {targets[source]: text for source, text in texts.items()},
        [targets[source] for source in is_done],
        failed=errors | later_errors,
    )


def _label_folder(
    labelling: Labelling, folder: Path, output: Path, runner: Runner, force: bool
) -> Report:
    targets, failed = mirrored(folder, output, is_nag=False)
    jobs, claims = {}, labelling.claims
    for source in targets:
        name = source.relative_to(folder)
        own = [nag for nag in claims.unnamed if nag == claims.nags / name.with_suffix(".h5")]
        jobs[source] = partial(labelling.copy, source, str(name), own)
    with work_folder(output) as work, runner.writing_to(work):
        report = write_copies(jobs, targets, folder, work, runner, force)
    report.failed = failed | report.failed
    return report


def label(
    source: str | PathLike[str],
    nags: str | PathLike[str],
    destination: str | PathLike[str],
    key: str,
    *,
    level: int | None = None,
    field: str | None = None,
    remap: Mapping[int, int] | None = None,
    raw: bool = False,
    workers: int | None = None,
    ray: str | None = None,
    force: bool = False,
) -> Report:
    """Copies a survey with the predictions that were saved in its NAGs, as `nagsample label` does.

    Only the one field differs. A point keeps its code if its class is unchanged, if it is withheld,
    or if its prediction is no class: NaN, no-data, negative, or the bin for other labels.

    Args:
        source: The file or folder that the NAGs were built from.
        nags: An .h5 file, or a folder of them.
        destination: The labelled copy, or a folder for a folder.
        key: The attribute with a label, `[nodes]`, or with scores, `[nodes, classes]`.
        level: Whose nodes have it, by default the lowest that does.
        field: The field to change or add, by default the one that the labels were read from. Any
            other gets the values as they are.
        remap: The remapping to undo, by default the one that the NAGs were built with.
        raw: Writes the values as they are into the labels' field too.
        workers, ray: As for `build`.
        force: Replaces a copy that exists and differs.

    Returns:
        A `Report`. It raises the same errors as `build`.

    >>> ns.write_cloud("town.laz", ns.example_scene(5000))
    >>> report = ns.survey.build("town.laz", "town.h5", size=0.5)
    >>> nag = ns.NAG.load("town.h5")
    >>> nag[1].prediction = torch.full([nag[1].num_nodes], 6)
    >>> nag.save("town.h5")
    >>> report = ns.survey.label("town.laz", "town.h5", "labelled.laz", "prediction")
    >>> ns.read_cloud("labelled.laz").y.unique()
    tensor([6])
    """
    source, destination, runner = Path(source), Path(destination), Runner(workers, ray)
    if raw and remap:
        raise ValueError("raw undoes no remapping, so give it or remap")
    source.stat()
    if not source.is_dir():
        _check_name(destination)
        claim_file(destination, force)
    labelling = Labelling(Claims(Path(nags)), key, level, field, as_pairs(remap), raw)
    if source.is_dir():
        return checked(_label_folder(labelling, source, destination, runner, force))
    job = partial(labelling.copy, source, source.name, labelling.claims.unnamed, destination)
    with runner.writing_to(destination.parent):
        text = runner.run_one(job)
    note_copy(source.parent, source, destination)
    return Report({destination: text})
