"""SPT's loading and batching, with their large tensors in pooled memory.

Both are SPT's own code still. Most of their time is that of the system handing out fresh pages.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._selection._ragged import pointers_of
from ..io._hdf5_read import read_sparse
from ..ops.memory import concatenated

_LEAST_BYTES = 1 << 22


def reading_histograms(original: Callable[..., Tensor], widens: bool) -> Callable[..., Tensor]:
    """A replacement for SPT's `load_csr_to_dense`. `widens` is its default for `non_fp_to_long`."""

    @functools.wraps(original)
    def load_csr_to_dense(f: Any, *others: Any, **options: Any) -> Tensor:
        if (
            others
            or options.get("idx") is not None
            or options.get("verbose")
            or not hasattr(f, "id")
        ):
            return original(f, *others, **options)
        return read_sparse(f, options.get("non_fp_to_long", widens))

    return load_csr_to_dense


def _is_bulk(key: str, items: Any) -> bool:
    """Whether the attribute is large, and PyG would only concatenate it."""
    values = [item._store.get(key) for item in items]
    first = values[0]
    if not all(type(value) is Tensor and value.is_cpu and value.dim() for value in values):
        return False
    return (
        sum(value.nbytes for value in values) >= _LEAST_BYTES
        and all((v.dtype, v.shape[1:]) == (first.dtype, first.shape[1:]) for v in values)
        and items[0].__cat_dim__(key, first) == 0
        and isinstance(shift := items[0].__inc__(key, first), int)
        and shift == 0
    )


def batching(original: Callable[..., Any]) -> Any:
    """A replacement for `Batch.from_data_list`, whose own function is `original`."""

    @functools.wraps(original)
    def from_data_list(
        cls: Any, data_list: Any, follow_batch: Any = None, exclude_keys: Any = None
    ) -> Any:
        # A worker concatenates straight into shared memory.
        is_usual = not (follow_batch or exclude_keys or torch.utils.data.get_worker_info())
        keys = list(data_list[0]._store) if is_usual and len(data_list) else []
        bulk = [key for key in keys if _is_bulk(key, data_list)]
        batch = original(cls, data_list, follow_batch, bulk or exclude_keys)
        for key in bulk:
            parts = [item[key] for item in data_list]
            batch[key] = concatenated(parts)
            batch._slice_dict[key] = pointers_of(torch.tensor([len(part) for part in parts]))
            batch._inc_dict[key] = torch.zeros(len(parts), dtype=torch.long)
        return batch

    return classmethod(from_data_list)
