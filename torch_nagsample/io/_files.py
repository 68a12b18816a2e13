"""What all readers share: optional packages, and errors that name the file."""

import importlib
import os
import secrets
import shutil
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import torch
from torch import Tensor


def require(module: str, extra: str) -> Any:
    try:
        return sys.modules.get(module) or importlib.import_module(module)
    except ModuleNotFoundError:
        raise ImportError(
            f"this needs the package {module.partition('.')[0]}; install torch_nagsample with its "
            f"{extra!r} extra: pip install '.[{extra}]' in its source folder"
        ) from None


@contextmanager
def reading(path: Path, what: str) -> Iterator[None]:
    """Parsers raise errors of many types for a damaged file; the user gets one, with its name."""
    # A missing or forbidden file keeps the system's own error.
    with path.open("rb") as file:
        if not file.read(1):
            raise ValueError(f"cannot read {path} as {what}: the file is empty")
    try:
        yield
    except (ImportError, MemoryError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # A panic in the Rust LAZ decoder is not an Exception.
        raise ValueError(
            f"cannot read {path} as {what}: {str(error) or type(error).__name__}"
        ) from error


def to_tensor(array: Any) -> Tensor:
    """torch takes only packed, writable arrays in the machine's byte order."""
    array = np.asarray(array)
    return torch.from_numpy(np.require(array, array.dtype.newbyteorder("="), ["C", "W", "A"]))


def _partial_prefix(target: Path) -> str:
    """Short, as the target's own name may be the longest that the file system takes."""
    return f".{zlib.crc32(os.fsencode(target.name)):08x}."


def discard_partial_files(paths: Iterable[Path]) -> None:
    """What processes that were killed while they wrote these paths have left."""
    prefixes: dict[Path, set[str]] = defaultdict(set)
    for target in map(Path.resolve, paths):
        prefixes[target.parent].add(_partial_prefix(target))
    for folder, own in prefixes.items():
        for path in folder.glob(".*.partial"):
            if path.name.startswith(tuple(own)):
                path.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` whole, or not at all."""
    target = path.resolve()
    partial = target.with_name(f"{_partial_prefix(target)}{secrets.token_hex(4)}.partial")
    try:
        with partial.open("x+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        with suppress(OSError):
            partial.unlink()
