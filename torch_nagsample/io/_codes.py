"""Between the codes in a file and the classes of a model."""

import operator
from collections.abc import Mapping

import numpy as np

Pairs = list[list[int]]


def as_pairs(remap: Mapping[int, int] | None) -> Pairs | None:
    if remap is None:
        return None
    try:
        pairs = [[operator.index(code), operator.index(new)] for code, new in remap.items()]
    except (AttributeError, TypeError):
        raise TypeError(f"remap must map integer codes to classes, not {remap!r}") from None
    if not pairs or min(new for _, new in pairs) < -1:
        raise ValueError(f"remap must give codes classes from 0 up, or -1, but is {remap!r}")
    return pairs


def _looked_up(values: np.ndarray, table: dict[int, int]) -> tuple[np.ndarray, np.ndarray]:
    keys, results = np.array(sorted(table.items()), np.int64).reshape(-1, 2).T
    if not len(keys):
        return np.zeros(values.shape, np.int64), np.zeros(values.shape, bool)
    places = np.searchsorted(keys, values).clip(max=len(keys) - 1)
    return results[places], keys[places] == values


def to_classes(codes: np.ndarray, pairs: Pairs) -> np.ndarray:
    classes, is_listed = _looked_up(codes, {pair[0]: pair[1] for pair in pairs})
    return np.where(is_listed, classes, -1)


def to_codes(classes: np.ndarray, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    """Maps classes back to the first code that was listed for each, and tells which entries are
    classes. Negative labels are not, and nor is the bin after the last class."""
    table = {new: code for code, new in reversed(pairs) if new >= 0}
    codes, is_class = _looked_up(classes, table)
    void = max(table, default=-1) + 1
    if len(stray := classes[~is_class & (classes >= 0) & (classes != void)]):
        raise ValueError(f"the remapping has no code for the class {stray[0]}")
    return codes, is_class


def best_classes(scores: np.ndarray) -> np.ndarray:
    """Each row's largest column, or -1 for a row that has a NaN, or only zeros or -inf."""
    is_void = (scores != scores).any(1) | (scores == 0).all(1) | (scores == -np.inf).all(1)
    return np.where(is_void, -1, scores.argmax(1))
