"""Files of shared memory that a worker fills again once their receiver has let go of them.

New pages of shared memory cost several times what copying into used ones does. A file is lent with
an exclusive lock on the descriptor that PyTorch passes on. The system holds that lock until the
last process that received or inherited the descriptor has closed it, so no one's tensor changes.
"""

import fcntl
import os
import tempfile
import threading
from pathlib import Path
from typing import IO

import torch
from torch import Tensor

_MOST_FILES = 128
_files: list[IO[bytes]] = []  # The longest unused first.
_choosing = threading.Lock()


def _borrow(file: IO[bytes]) -> IO[bytes] | None:
    """Opened anew, since a duplicate of the descriptor would share its lock."""
    lent = Path(f"/proc/self/fd/{file.fileno()}").open("r+b")  # noqa: SIM115 (the caller closes it)
    try:
        fcntl.flock(lent, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lent.close()
        return None
    return lent


def _lend(size: int) -> IO[bytes]:
    """The free file that is nearest in size, or else a new one."""
    for file in sorted(_files, key=lambda file: abs(os.fstat(file.fileno()).st_size - size)):
        if lent := _borrow(file):
            _files.remove(file)
            _files.append(file)
            return lent
    if len(_files) == _MOST_FILES:
        _files.pop(0).close()  # Its receiver keeps it.
    _files.append(tempfile.TemporaryFile(dir="/dev/shm"))  # noqa: SIM115 (it is kept)
    return _lend(size)


def shared_copy(tensor: Tensor) -> Tensor:
    """Of a contiguous CPU tensor that is not empty."""
    with _choosing:
        file = _lend(tensor.nbytes)
    with file:
        file.write(tensor.view(-1).view(torch.uint8).numpy().data)
        file.truncate()
        storage = torch.UntypedStorage._new_shared_fd_cpu(file.fileno(), tensor.nbytes)  # type: ignore[attr-defined]
    return tensor.new_empty(0).set_(storage).view(tensor.shape)
