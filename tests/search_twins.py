"""Plain twins of the searches: every distance, in NumPy, summed over the axes in order."""

import math

import numpy as np


def squares(points, query):
    total = np.zeros(len(points), points.dtype)
    with np.errstate(over="ignore"):
        for axis in range(points.shape[1]):
            total += (points[:, axis] - query[axis]) ** 2
    return total


def ranked(points, queries, batch, query_batch):
    """For each query, the ids and squared distances of all that it may find, nearest first."""
    if asks_itself := queries is None:
        queries, query_batch = points, batch
    for row, query in enumerate(queries):
        allowed = np.full(len(points), True) if batch is None else batch == query_batch[row]
        if asks_itself:
            allowed[row] = False
        ids, distances = np.flatnonzero(allowed), squares(points, query)[allowed]
        order = np.argsort(distances, kind="stable")
        yield ids[order], distances[order]


def nearest_neighbors(points, k, queries=None, r_max=math.inf, batch=None, query_batch=None):
    count = len(points if queries is None else queries)
    index, found = np.full((count, k), -1), np.full((count, k), -1, points.dtype)
    for row, (ids, distances) in enumerate(ranked(points, queries, batch, query_batch)):
        size = min(k, np.count_nonzero(distances <= r_max**2))
        index[row, :size], found[row, :size] = ids[:size], distances[:size]
    return index, found


def pairs(points, queries, batch, query_batch, k, r=None, loop=False):
    """[[query, ...], [point, ...]]: nearest first, or within `r` by ascending id."""
    found = []
    for row, (ids, distances) in enumerate(ranked(points, queries, batch, query_batch)):
        near = [row] * (loop and r != 0) + ids[
            distances < (r or 0) ** 2 if r is not None else ...
        ].tolist()
        found += [(row, point) for point in (near[:k] if r is None else sorted(near[:k]))]
    return np.array(found, int).reshape(-1, 2).T


def fps(points, members, count, first):
    gaps, picks = np.full(len(members), np.inf), [first]
    while len(picks) < count:
        gaps = np.minimum(gaps, squares(points[members], points[members[picks[-1]]]))
        gaps[picks[-1]] = -1
        picks.append(gaps.argmax())
    return members[picks[:count]].tolist()
