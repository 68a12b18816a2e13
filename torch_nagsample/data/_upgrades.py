"""Bringing what earlier releases stored up to date."""

from typing import Any

import torch

from .._selection._references import shifted


def upgrade_batch_references(batch: Any) -> None:
    """A batch of format 1 holds its items' references as they were."""
    begins = batch.ptr[batch.batch.long()]
    for key in batch._references("node"):
        numbers = batch[key].long()
        ends = batch.batch.long().take(numbers.clamp(0, batch.num_nodes - 1))
        own = batch.batch.view(-1, *[1] * (numbers.dim() - 1))
        # Those that were computed on the batch itbatch name its nodes already.
        if not bool(((ends == own) | (numbers < 0)).all()):
            batch._values[key] = shifted(numbers, begins)
    joined: dict[int, dict[str, Any]] = {}
    for key in filter(batch._has_entry_per_item, batch._keys_of("global")):
        for i, entry in enumerate(batch[key]):
            joined.setdefault(i, {"num_nodes": int(batch.ptr[i + 1] - batch.ptr[i])})[key] = entry
    items = [batch._new_data() for _ in joined]
    for item, attributes in zip(items, joined.values()):
        item._fill(attributes, dict.fromkeys(attributes, "global"))
    for key in batch._references("global"):
        if key in batch._per_item and not any(key in item._tuples() for item in items):
            batch._roles[key] = "category"
    for tuples, described in {k: v for item in items for k, v in item._tuples().items()}.items():
        having = [(i, item) for i, item in enumerate(items) if tuples in item]
        parts = [shifted(item[tuples], batch.ptr[i]) for i, item in having]
        batch._values[tuples] = torch.cat(parts, -1)
        batch._roles.pop(tuples, None)
        for key in described:
            batch._values[key] = torch.cat([item[key] for _, item in having])
        batch._per_item -= {tuples, *described}
