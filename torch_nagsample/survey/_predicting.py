"""`predict`: copies of a survey's files, with the labels that a model gives their points."""

import dataclasses
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from os import PathLike
from pathlib import Path

from .. import _C
from ..io._files import naming_output
from ..io.cloud import _check_copy, _copy_with_field
from ._inference import CONFIDENCE, PREDICTION, Inference, inspect, sites, tell_of_other_densities
from ._inputs import checksum_of, mirrored
from ._labels import Labelling, write_copies
from ._model import Model
from ._predictions import Claims
from ._report import Report, SurveyError, checked
from ._runners import Runner, cores
from ._tiles import build_tiles
from ._workplace import claim_file, work_folder

_NOISE = (7, 18)
# So many tiles take less than a minute to classify again.
_FEW_TILES = 10


def _digest(value: object) -> str:
    return f"{zlib.crc32(ascii(value).encode()):08x}"


@contextmanager
def _saved_answers(folder: Path, ends: object, run: object) -> Iterator[Path]:
    """A hidden folder for the tiles' answers, which stays if the run is stopped or fails in part.
    Those of another `run` between the same two `ends` are dropped."""
    prefix = f".nagsample-answers-{_digest(ends)}-"
    own = folder / f"{prefix}{_digest(run)}"
    for other in set(folder.glob(f"{prefix}*")) - {own}:
        shutil.rmtree(other, ignore_errors=True)
    with naming_output(folder):
        own.mkdir(exist_ok=True)
    shutil.copymode(folder, own)  # Ray's workers may be other users.
    try:
        yield own
    except ValueError as error:
        # A refused run leaves nothing, unless --force would have to repeat much work.
        if not isinstance(error, SurveyError) and len(list(own.glob("*/*.h5"))) <= _FEW_TILES:
            shutil.rmtree(own, ignore_errors=True)
        raise
    shutil.rmtree(own, ignore_errors=True)


def _copy(
    labelling: Labelling, confidence: bool, work: Path, source: Path, name: str, target: Path
) -> str:
    if not confidence:
        return labelling.copy(source, name, [], target)
    scratch = work / f"{_digest(name)}{target.suffix}"
    try:
        text = labelling.copy(source, name, [], scratch)
        second = dataclasses.replace(labelling, key=CONFIDENCE, field=CONFIDENCE, raw=True)
        field, new, _ = second.values(source, name, [])
        target.parent.mkdir(parents=True, exist_ok=True)
        _copy_with_field(scratch, target, field, new)
    finally:
        scratch.unlink(missing_ok=True)
    return text


def predict(
    model: str | PathLike[str],
    source: str | PathLike[str],
    destination: str | PathLike[str],
    *,
    field: str | None = None,
    confidence: bool = False,
    workers: int | None = None,
    ray: str | None = None,
    force: bool = False,
) -> Report:
    """Copies a survey of any size with a model's labels, as `nagsample predict` does. A stopped
    call goes on when it is repeated.

    Only the labels differ in a copy, and the old ones never decide the new. A point keeps its code
    if its class is unchanged, if it is withheld, or if its classification is noise (7 or 18).

    Args:
        model: A file that `train` wrote.
        source: A LAS, LAZ or PLY file, or a folder of them.
        destination: The labelled copy, or a folder for a folder.
        field: The field to change or add, by default the one that the model learned from. That one
            gets codes, and any other gets the classes' numbers.
        confidence: Adds the field "confidence", with the probability of each point's class.
        workers: How many processes work at once, by default one for each core.
        ray: As for `build`.
        force: Replaces a copy that exists and differs.

    Returns:
        A `Report`. It raises the same errors as `build`. A file that lacks a feature of the model
        fails.

    >>> ns.write_cloud("town.laz", ns.example_scene(2000))
    >>> report = ns.survey.build("town.laz", "town.h5", preset="aerial")
    >>> training = ns.survey.train("town.h5", "model.pt", steps=1)
    >>> report = ns.survey.predict("model.pt", "town.laz", "labelled.laz", workers=1)
    >>> list(report.written.values())
    ['2,000 points are labelled']
    """
    model, source, destination = Path(model), Path(source), Path(destination)
    runner, trained, checksum = Runner(workers, ray, cores()), Model.load(model), checksum_of(model)
    inference = Inference.of(trained.design, model)
    if confidence and field and field.lower() == CONFIDENCE:
        raise ValueError(f"the field {CONFIDENCE!r} is for the probabilities; choose another")
    source.stat()
    if is_folder := source.is_dir():
        folder, output = source, destination
        targets, failed = mirrored(source, destination, is_nag=False)
    else:
        _check_copy(source, destination)
        claim_file(destination, force)
        if destination.exists() and destination.samefile(source):
            raise ValueError(f"the output would replace {source}; name another file")
        folder, output, targets, failed = (
            source.parent,
            destination.parent,
            {source: destination},
            {},
        )
    with work_folder(output) if is_folder else nullcontext(), runner.writing_to(output):
        files, errors = runner.run({s: partial(inspect, inference, s) for s in targets}, "file")
        failed |= errors
        if trained.design.density:
            tell_of_other_densities(inference, trained.design.density, files)
        names = {path: str(path.relative_to(folder)) for path in files}
        run = _C.version(), checksum, [(names[p], files[p].checksum) for p in files]
        with _saved_answers(output, (source.resolve(), destination.resolve()), run) as answers:
            # The workers read a copy, as the model may be replaced during a long run.
            trained.save(answers / "model.pt")
            inference, report = Inference.of(trained.design, answers / "model.pt"), Report()
            # Each site has its own claims, as a file of another may have the same points.
            claims = dict.fromkeys(files, Claims(answers, []))
            for i, (paths, tiling) in enumerate(sites(inference, files)):
                site = answers / str(i)
                built = build_tiles(inference, tiling, source, site, runner, False, paths)
                report.failed |= built.failed
                claims |= dict.fromkeys(paths, Claims(site, sorted(site.glob("*.h5"))))
            jobs: dict[Path, Callable[[Path], str]] = {}
            for path in (path for path in files if path not in report.failed):
                labelling = Labelling(claims[path], PREDICTION, None, field, None, False, _NOISE)
                jobs[path] = partial(_copy, labelling, confidence, answers, path, names[path])
            unfinished, report = (
                report.failed,
                write_copies(jobs, targets, folder, answers, runner, force),
            )
            if unfinished or report.failed:
                report.failed = failed | report.failed | unfinished
                raise SurveyError(report)
    report.failed = failed
    return checked(report)
