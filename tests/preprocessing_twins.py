"""Plain twins of the preprocessing operators, in NumPy and float64."""

import numpy as np


def principal_axes(points):
    """The largest first, with a vector in each row."""
    values, vectors = np.linalg.eigh(np.cov(points.T, bias=True))
    return values[::-1].clip(0), vectors.T[::-1]


def entropy(points):
    values = principal_axes(points)[0]
    shares = values / (values.sum() + 1e-3)
    return -shares @ np.log(shares + 1e-3)


def shape(points, k_min, k_step, k_min_search):
    least = max(k_min, k_min_search) if k_step > 0 else k_min
    if len(points) < least:
        return [0] * 11
    if k_step > 0:
        sizes = [least, *(m for m in range(least, len(points)) if m % k_step == 0), len(points)]
        points = min((points[:m] for m in sizes), key=entropy)
    values, vectors = principal_axes(points)
    (s1, s2, s3), u = np.sqrt(values), values @ np.abs(vectors)
    shares = np.array([s1 - s2, s2 - s3, s3]) / (s1 + 1e-3)
    extents = s1, np.sqrt(s1 * s2 + 1e-6), np.cbrt(s1 * s2 * s3 + 1e-9)
    normal = vectors[2] * np.sign(vectors[2, 2])
    return [*shares, u[2] / np.linalg.norm(u), s3 / (s1 + s2 + s3 + 1e-3), *extents, *normal]


def anchors(source, target, cycles):
    p = source.mean(0)
    for _ in range(cycles):
        j = np.square(target - p).sum(1).argmin()
        i = np.square(source - target[j]).sum(1).argmin()
        p = source[i]
    return i, j


def frame(vector):
    a = vector / np.linalg.norm(vector)
    b = np.array([a[1] - a[2], a[2] - a[0], a[0] - a[1]])
    b /= np.linalg.norm(b)
    return np.stack([a, b, np.cross(a, b)])


def offsets(source, target, p, q, se_ratio, se_min, margin, halfspace, bbox, flip, shared_axis):
    basis = frame(target[q] - source[p])
    seen = [(source - source[p]) @ basis.T, (target - target[q]) @ basis.T]
    depths = [-seen[0][:, 0], seen[1][:, 0]]
    kept = [np.flatnonzero((depth >= -margin) | (not halfspace)) for depth in depths]
    if bbox:
        s, t = (own[ids, 1:] for own, ids in zip(seen, kept))
        low = np.minimum(np.maximum(s.min(0), t.min(0)), -margin)
        high = np.maximum(np.minimum(s.max(0), t.max(0)), margin)
        kept = [ids[((own >= low) & (own <= high)).all(1)] for own, ids in zip((s, t), kept)]
    count = min(min(len(ids), max(se_min, int(len(ids) * se_ratio))) for ids in kept)
    kept = [ids[depth[ids].argsort()[:count]] for ids, depth in zip(kept, depths)]
    s, t = (own[ids] for own, ids in zip(seen, kept))
    along_s, along_t = (principal_axes(own)[1][0] for own in (s, t))
    along_s, along_t = (axis if 2 * axis[2] >= axis[0] else -axis for axis in (along_s, along_t))
    toward = t[(t @ along_t).argmin()] - s.mean(0)
    if shared_axis:
        along_t = along_s
    elif flip and along_s @ along_t * np.linalg.norm(toward) <= along_s @ toward:
        along_t = -along_t
    gaps = target[kept[1][(t @ along_t).argsort()]] - source[kept[0][(s @ along_s).argsort()]]
    spread = (gaps @ frame(gaps.mean(0)).T).std(0, ddof=count > 1).clip(max=2)
    return [*gaps.mean(0), *spread, np.sqrt(np.linalg.norm(gaps, axis=1).mean())]
