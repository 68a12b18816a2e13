"""The places that a run writes to, and what it leaves there when it is stopped: nothing."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .._optional import require
from ..io._files import discard_partial_files, hold, is_held, naming_output
from ..io.cloud import _check_name, is_cloud_file
from ._inputs import files_in

_WORK_NAME = re.compile(r"\.(tile|nagsample-\w+)\.work")


def is_hdf5(path: Path) -> bool:
    return path.suffix.lower() in (".h5", ".hdf5")


def check_suffix(path: Path, is_nag: bool) -> None:
    _check_name(path)
    if not is_hdf5(path) and (is_nag or not is_cloud_file(path)):
        raise ValueError(
            f"{path} must end in {'.h5 for a NAG' if is_nag else '.las, .laz, .ply or .h5'}"
        )


def claim_file(path: Path, force: bool) -> None:
    """Checks that `path` may be written, before any work is spent. It also clears what a killed run
    left beside it."""
    if path.is_dir():
        raise ValueError(f"{path} is a folder, but the output is a file")
    if path.exists() and not force:
        raise ValueError(f"{path} exists; pass --force to replace it")
    if not path.parent.is_dir():
        raise ValueError(f"there is no folder {path.parent}")
    discard_partial_files([path.resolve().parent])


def check_picture(path: Path, force: bool) -> None:
    if path.suffix.lower() != ".png":
        raise ValueError(f"{path} must end in .png")
    claim_file(path, force)
    require("matplotlib", "plot")


def _clear(output: Path) -> None:
    """Removes what killed processes have left. The files of a run that is still going stay."""
    for path in output.glob(".*.work"):
        if _WORK_NAME.fullmatch(path.name) and not is_held(path / "lock"):
            shutil.rmtree(path, ignore_errors=True)
    linked = (path.resolve().parent for path in files_in(output, Path.is_symlink))
    discard_partial_files([*linked, *{path.parent for path in output.rglob(".*.partial")}])


@contextmanager
def work_folder(output: Path) -> Iterator[Path]:
    """A hidden folder in `output`, for one run. `output` itself stays only if it was there before,
    or has gained a file."""
    if output.is_file():
        raise ValueError(
            f"{output} is a file, but the output of a folder, or of tiles, is a folder"
        )
    new = [folder for folder in (output, *output.parents) if not folder.exists()]
    try:
        with naming_output(output):
            output.mkdir(parents=True, exist_ok=True)
            _clear(output)
            work = Path(tempfile.mkdtemp(".work", ".nagsample-", output))
        # Ray's workers may be other users.
        shutil.copymode(output, work)
        try:
            with (work / "lock").open("wb") as lock:
                hold(lock)
                yield work
        finally:
            shutil.rmtree(work, ignore_errors=True)
            _clear(output)
    finally:
        with suppress(OSError):
            for folder in new:
                folder.rmdir()
