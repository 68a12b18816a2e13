"""Errors that name the file, and files that appear whole or not at all."""

import fcntl
import io
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, BinaryIO

import numpy as np
import torch
from torch import Tensor

_PARTIAL_NAME = re.compile(r"(\.[0-9a-f]{8}){2}\.partial")


@contextmanager
def reading(path: Path, what: str) -> Iterator[None]:
    """Turns a parser's errors, which are of many types, into one that names the damaged file."""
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
    """Converts any array. torch takes only packed, writable ones in the machine's byte order."""
    array = np.asarray(array)
    return torch.from_numpy(np.require(array, array.dtype.newbyteorder("="), ["C", "W", "A"]))


def hold(file: IO[bytes]) -> None:
    """Marks the file as in use until it is closed, or its process dies."""
    with suppress(OSError):  # Some network file systems have no locks.
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def is_held(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def discard_partial_files(folders: Iterable[Path]) -> None:
    """Removes the half-written files that killed processes have left in these folders."""
    for folder in set(folders):
        for path in folder.glob(".*.partial"):
            if _PARTIAL_NAME.fullmatch(path.name) and not is_held(path):
                with suppress(OSError):  # It may be another user's.
                    path.unlink()


class _Output(io.FileIO):
    """Remembers why a write failed, as lazrs reports that without its cause."""

    failure: OSError | None = None

    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except OSError as error:
            self.failure = error
            raise


@contextmanager
def naming_output(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None


@contextmanager
def partial_file(folder: Path) -> Iterator[tuple[Path, _Output]]:
    """A new hidden file. It is removed at the end, or by the next run if this one is killed."""
    path = folder / f".{secrets.token_hex(4)}.{secrets.token_hex(4)}.partial"
    try:
        with _Output(path, "x+") as raw:
            hold(raw)
            yield path, raw
    finally:
        with suppress(OSError):
            path.unlink()


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` whole, or not at all."""
    target = path.resolve()
    with (
        naming_output(path),
        partial_file(target.parent) as (partial, raw),
        io.BufferedRandom(raw) as file,
    ):
        try:
            yield file
        except Exception as error:
            raise (raw.failure or error) from None
        file.flush()
        os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
