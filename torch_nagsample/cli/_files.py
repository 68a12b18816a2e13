"""The command's inputs, outputs and errors."""

from pathlib import Path

from ..data.data import Data
from ..data.nag import NAG
from ..io._hdf5_read import load_either
from ..io.cloud import _check_name, is_cloud_file, read_cloud, write_cloud

# PyTorch raises RuntimeError when memory runs out.
USER_ERRORS = (ImportError, IndexError, MemoryError, OSError, RuntimeError, TypeError, ValueError)


def is_hdf5(path: Path) -> bool:
    return path.suffix.lower() in (".h5", ".hdf5")


def one_line(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return " ".join(str(error).split()) or type(error).__name__


def read(path: Path) -> Data | NAG:
    return read_cloud(path) if is_cloud_file(path) else load_either(path)


def check_free(path: Path, force: bool) -> None:
    """Before the work, so that none is wasted."""
    if path.is_dir():
        raise ValueError(f"{path} is a folder, but the output is a file")
    if path.exists() and not force:
        raise ValueError(f"{path} exists; pass --force to replace it")
    if not path.parent.is_dir():
        raise ValueError(f"there is no folder {path.parent}")


def check_suffix(path: Path, is_nag: bool) -> None:
    _check_name(path)
    if not is_hdf5(path) and (is_nag or not is_cloud_file(path)):
        raise ValueError(
            f"{path} must end in {'.h5 for a NAG' if is_nag else '.las, .laz, .ply or .h5'}"
        )


def write(path: Path, content: Data | NAG) -> None:
    check_suffix(path, isinstance(content, NAG))
    if isinstance(content, Data) and is_cloud_file(path):
        write_cloud(path, content)
    else:
        content.save(path)


def sizes(content: Data | NAG) -> str:
    counts = content.num_points if isinstance(content, NAG) else [content.num_nodes]
    return " / ".join(f"{count:,}" for count in counts)
