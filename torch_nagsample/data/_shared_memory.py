"""Files of shared memory that a worker fills again once their receiver has let go of them.

New pages of shared memory cost several times what copying into used ones does. A file is lent with
an exclusive lock on the descriptor that PyTorch passes on. The system holds that lock until the
last process that received or inherited the descriptor has closed it, so no one's tensor changes.
"""

import fcntl
import mmap
import os
import tempfile
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from .._torch_private import map_shared_file

_MOST_FILES = 128
_MOST_TRIES = 3
# By the order of magnitude of their sizes, the longest untried first.
_files: defaultdict[int, deque[IO[bytes]]] = defaultdict(deque)
_mappings: WeakKeyDictionary[IO[bytes], mmap.mmap] = WeakKeyDictionary()
_choosing = threading.Lock()


def _borrow(file: IO[bytes]) -> IO[bytes] | None:
    """Locks the file, or gives None if it is lent. It is opened anew, since a duplicate of the
    descriptor would share its lock."""
    lent = Path(f"/proc/self/fd/{file.fileno()}").open("r+b")  # noqa: SIM115 (the caller closes it)
    try:
        fcntl.flock(lent, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lent.close()
        return None
    return lent


def _lend(size: int) -> tuple[IO[bytes], IO[bytes]]:
    """A free file of about that size, or else a new one, as it is kept and as it is lent. Few are
    tried, as all may be held."""
    files = _files[size.bit_length() // 2]
    for _ in range(min(len(files), _MOST_TRIES)):
        files.rotate(-1)
        if lent := _borrow(files[-1]):
            return files[-1], lent
    if sum(map(len, _files.values())) == _MOST_FILES:
        max(_files.values(), key=len).popleft().close()  # Its receiver keeps it.
    files.append(tempfile.TemporaryFile(dir="/dev/shm"))  # noqa: SIM115 (it is kept)
    lent = _borrow(files[-1])
    assert lent is not None
    return files[-1], lent


def close_files() -> None:
    """Closes the files, which frees those that no receiver holds."""
    with _choosing:
        for files in _files.values():
            while files:
                files.pop().close()


def _copy(tensors: Sequence[Tensor]) -> Tensor:
    size = sum(tensor.nbytes for tensor in tensors)
    with _choosing:
        _, file = _lend(size)
    with file:
        for tensor in tensors:
            file.write(tensor.view(-1).view(torch.uint8).numpy().data)
        file.truncate()
        storage = map_shared_file(file.fileno(), size)
    return torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage)


def shared_bytes(tensors: Sequence[Tensor]) -> Tensor:
    """Copies contiguous, non-empty CPU tensors into one uint8 tensor of shared memory."""
    try:
        return _copy(tensors)
    except OSError:  # Idle files may be what fills the memory.
        close_files()
        return _copy(tensors)


def _set_size(file: IO[bytes], size: int) -> None:
    """Writes any new pages, as touching one that there is no room for would kill the process."""
    zeros = memoryview(bytes(1 << 18))
    for start in range(file.seek(0, os.SEEK_END), size, len(zeros)):
        file.write(zeros[: size - start])
    file.truncate(size)


def filled_storage(size: int, fill: Callable[[Tensor], object]) -> torch.UntypedStorage:
    """Shared memory that `fill` has written in place, given as a uint8 tensor of `size` bytes. The
    file stays mapped, as mapping its pages again would cost as much as a copy."""
    with _choosing:
        kept, file = _lend(size)
    with file:
        _set_size(file, size)
        if kept not in _mappings:
            flags = mmap.MAP_SHARED | mmap.MAP_POPULATE
            _mappings[kept] = mmap.mmap(kept.fileno(), size, flags)
        _mappings[kept].resize(size)
        fill(torch.frombuffer(_mappings[kept], dtype=torch.uint8))
        return map_shared_file(file.fileno(), size)
