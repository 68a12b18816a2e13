"""Sending containers from a DataLoader worker to the main process.

PyTorch hands over each tensor as a file of shared memory, which takes most of a millisecond however
small it is. A NAG has dozens, so the small ones go as bytes in the message itself, and the large
ones in files that are used again.
"""

from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import get_worker_info

from ._shared_memory import close_files, shared_copy
from .csr import Cluster, InstanceData
from .data import Batch, Data

_LARGEST_COPIED = 1 << 17


def _from_bytes(content: bytearray, dtype: torch.dtype, shape: tuple[int, ...]) -> Tensor:
    if not content:
        return torch.empty(shape, dtype=dtype, device="cpu")
    # The copy owns its memory, so it can be resized and shared like any tensor.
    return torch.frombuffer(content, dtype=dtype).view(shape).clone()


class _Copied:
    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    def __reduce__(self) -> tuple[Any, ...]:
        content = bytearray(self.tensor.nbytes)
        if content:
            torch.frombuffer(content, dtype=self.tensor.dtype).copy_(self.tensor.reshape(-1))
        return _from_bytes, (content, self.tensor.dtype, tuple(self.tensor.shape))


def _packed(value: Any) -> Any:
    if type(value) is dict:
        return {key: _packed(entry) for key, entry in value.items()}
    if type(value) is list:
        return [_packed(entry) for entry in value]
    if type(value) is not Tensor or not value.is_cpu or value.layout != torch.strided:
        return value
    if value.requires_grad or value.is_quantized or value.is_nested:
        return value
    if value.nbytes <= _LARGEST_COPIED:
        return _Copied(value)
    # PyTorch's own transfer loses these two flags, and with them a sign.
    value = value.resolve_conj().resolve_neg()
    by_descriptor = torch.multiprocessing.get_sharing_strategy() == "file_descriptor"
    is_copied = by_descriptor and value.is_contiguous() and not value.is_shared()
    return shared_copy(value) if is_copied else value.share_memory_()


def _fail(cause: str) -> None:
    raise RuntimeError(
        f"a DataLoader worker could not put its batch in shared memory: {cause}. Enlarge /dev/shm "
        "(in Docker: --shm-size) or `ulimit -n`, or use fewer workers or smaller batches"
    )


def _reduce(container: Any) -> tuple[Any, ...]:
    state = vars(container)
    try:
        return object.__new__, (type(container),), _packed(state) if get_worker_info() else state
    except (OSError, RuntimeError) as error:
        # This runs in the queue's own thread, which would drop the batch and let the loop wait.
        close_files()
        return _fail, (str(error),)


def register() -> None:
    for kind in (Data, Batch, Cluster, InstanceData):
        ForkingPickler.register(kind, _reduce)
