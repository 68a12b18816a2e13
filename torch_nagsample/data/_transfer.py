"""Sending containers from a DataLoader worker to the main process.

PyTorch hands over each tensor as a file of shared memory, which takes most of a millisecond however
small it is. A NAG has dozens, so the small ones go as bytes in the message itself, those of
middling size share one file, and only a large one has a file to itself. Files are used again.
"""

import contextlib
import math
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import get_worker_info

from ..ops.select import gather_rows
from ._shared_memory import close_files, filled_storage, shared_bytes
from .csr import Cluster, InstanceData
from .data import Batch, Data

_LARGEST_COPIED = 1 << 16
_LARGEST_PARCELLED = 1 << 21
_WIDE_ROW_BYTES = 128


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


def _from_parcel(parcel: Tensor, start: int, dtype: torch.dtype, shape: tuple[int, ...]) -> Tensor:
    """Copying frees the file at once, and leaves no tensor holding the memory of the others."""
    tensor = torch.empty(shape, dtype=dtype, device="cpu")
    tensor.view(-1).view(torch.uint8).copy_(parcel[start : start + tensor.nbytes])
    return tensor


class _Parcelled:
    parcel: Tensor
    start: int

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_parcel, (self.parcel, self.start, self.tensor.dtype, tuple(self.tensor.shape))


def _seal(parts: list[_Parcelled]) -> None:
    parcel, start = shared_bytes([part.tensor for part in parts]), 0
    for part in parts:
        part.parcel, part.start = parcel, start
        start += part.tensor.nbytes


def _is_plain(tensor: Any) -> bool:
    if type(tensor) is not Tensor or not tensor.is_cpu or tensor.layout != torch.strided:
        return False
    return not (tensor.requires_grad or tensor.is_quantized or tensor.is_nested)


def _shares_by_descriptor() -> bool:
    return torch.multiprocessing.get_sharing_strategy() == "file_descriptor"


def gather_for_sending(table: Tensor, index: Tensor) -> Tensor:
    """`table[index]`. A worker gathers many wide rows straight into their file, to spare a copy.
    Narrow rows cost little to copy, and are left to `gather_rows`, which prefetches them."""
    shape, row_bytes = (len(index), *table.shape[1:]), math.prod(table.shape[1:]) * table.itemsize
    size = len(index) * row_bytes
    is_large = row_bytes >= _WIDE_ROW_BYTES and size > _LARGEST_PARCELLED

    def fill(out: Tensor) -> None:
        torch.index_select(table, 0, index, out=out.view(table.dtype).view(shape))

    if is_large and get_worker_info() and _is_plain(table) and _shares_by_descriptor():
        # After a failure, `gather_rows` or the sending explains what is wrong.
        with contextlib.suppress(IndexError, OSError, RuntimeError, ValueError):
            return table.new_empty(0).set_(filled_storage(size, fill)).view(shape)
    return gather_rows([table], index)[0]


def _packed(value: Any, parts: list[_Parcelled]) -> Any:
    if type(value) is dict:
        return {key: _packed(entry, parts) for key, entry in value.items()}
    if type(value) is list:
        return [_packed(entry, parts) for entry in value]
    if not _is_plain(value):
        return value
    if value.nbytes <= _LARGEST_COPIED:
        return _Copied(value)
    # PyTorch's own transfer loses these two flags, and with them a sign.
    value = value.resolve_conj().resolve_neg()
    if not _shares_by_descriptor() or not value.is_contiguous() or value.is_shared():
        return value.share_memory_()
    if value.nbytes > _LARGEST_PARCELLED:
        return value.new_empty(0).set_(shared_bytes([value]).untyped_storage()).view(value.shape)
    parts.append(_Parcelled(value))
    return parts[-1]


def _fail(cause: str) -> None:
    raise RuntimeError(
        f"a DataLoader worker could not put its batch in shared memory: {cause}. Enlarge /dev/shm "
        "(in Docker: --shm-size) or `ulimit -n`, or use fewer workers or smaller batches"
    )


def reduce_for_sending(state: Any, reduction: Callable[[Any], tuple[Any, ...]]) -> tuple[Any, ...]:
    """The result of a `__reduce__`, which `reduction` makes of `state`. In a worker, the tensors in
    its dicts and lists are first replaced by what sends them fast."""
    try:
        if get_worker_info():
            parts: list[_Parcelled] = []
            state = _packed(state, parts)
            if parts:
                _seal(parts)
        return reduction(state)
    except (OSError, RuntimeError) as error:
        # This runs in the queue's own thread, which would drop the batch and let the loop wait.
        close_files()
        return _fail, (str(error),)


def _reduce(container: Any) -> tuple[Any, ...]:
    kind = type(container)
    return reduce_for_sending(vars(container), lambda state: (object.__new__, (kind,), state))


def register() -> None:
    for kind in (Data, Batch, Cluster, InstanceData):
        ForkingPickler.register(kind, _reduce)
