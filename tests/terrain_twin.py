"""The plain twin of `terrain`, at its default options.

A level is a dict from each cell (x, y) to its point, in absolute coordinates. Sets of cells say
what is still kept.
"""

import functools
import itertools
import math
from collections import defaultdict
from types import SimpleNamespace

import numpy as np

UNKNOWN, UP, DOWN, TALL = range(4)
ONE_CELL, NARROW, MEDIUM, WIDE, TOO_WIDE = range(5)


def square(cell, radius, step=1):
    steps = range(-radius, radius + 1, step)
    return [(cell[0] + i, cell[1] + j) for j in steps for i in steps]


def ring(cell, r):
    turns = [[(a, -r), (r, a), (-a, r), (-r, -a)] for a in range(-r, r)]
    return [(cell[0] + i, cell[1] + j) for four in turns for i, j in four]


def fit(points, stiffness, weights=None):
    """The height at the origin and the two slopes, by ridge regression."""
    x, y, z = np.array(points).T
    terms = np.array([np.ones_like(x), x, y])
    weighted = terms * (1 if weights is None else weights)
    return np.linalg.solve(weighted @ terms.T + np.diag([0, stiffness, stiffness]), weighted @ z)


def above(plane, point):
    return point[2] - (plane[0] + plane[1] * point[0] + plane[2] * point[1])


def seen(points, kept, cell, others):
    (x, y, z), found = points[cell], [points[c] for c in others if c in kept and c != cell]
    return [(p[0] - x, p[1] - y, p[2] - z) for p in found]


def gather(points, kept, cell, wanted):
    found = []
    for r in range(1, 13):
        if len(found) < wanted:
            found += seen(points, kept, cell, ring(cell, r))
    return found[:24]


def middle(around):
    height = sorted(p[2] for p in around[:9])[len(around[:9]) // 2]
    return next(p for p in around if p[2] == height)


def common_plane(around):
    if len(around) < 6:
        return None, math.inf
    x, y, z = middle(around)
    members = [p for p in around if abs(p[2] - z) <= 0.3 + max(abs(p[0] - x), abs(p[1] - y))]
    for _ in range(3):
        if len(members) < max(6, len(around) / 2):
            return None, math.inf
        plane = fit(members, 0.1)
        spread = sum(abs(above(plane, p)) for p in members) / (len(members) - 3)
        members = [p for p in around if abs(above(plane, p)) <= 0.1 + 2 * spread]
    return plane, spread


def is_in_a_layer(points, kept, cell, plane, size):
    alike = []
    for r in range(1, 13):
        if len(alike) < 6:
            error = 0.5 + 0.15 * r * size
            depths = [-above(plane, p) for p in seen(points, kept, cell, ring(cell, r))]
            alike += [abs(depth - plane[0]) < error for depth in depths if depth > 1 + error]
    return sum(alike) >= 3 and 2 * sum(alike) > len(alike)


def is_pit(points, kept, cell):
    higher = [p[2] > 0.75 for p in seen(points, kept, cell, square(cell, 1))]
    if 2 * sum(higher) < len(higher):
        return False
    if not (few := gather(points, kept, cell, 4)) or middle(few)[2] <= 0.75:
        return False
    plane, spread = common_plane(gather(points, kept, cell, 16))
    if spread > 0.25 or plane[0] <= 1:
        return False
    return spread <= 0.07 or not is_in_a_layer(points, kept, cell, plane, 1)


def is_outlier(points, kept, cell):
    near = seen(points, kept, cell, square(cell, 1))
    if len(near) >= 3 and abs(fit(near, 0.1)[0]) < 0.3:
        return False
    plane, spread = common_plane(gather(points, kept, cell, 16))
    if plane is None:
        return False
    if plane[0] > 1.3 + 3 * spread:
        return not is_in_a_layer(points, kept, cell, plane, 2)
    return -plane[0] > 0.3 + 3 * spread


def bumps(heights, centres, radius):
    """Of the cells in `heights`, under windows around `centres`."""
    cells, z = np.array(list(heights)), np.array(list(heights.values()))
    centres = np.array(list(centres))

    def apart(a, b):
        return np.maximum(*(abs(a[:, None, axis] - b[:, axis]) for axis in (0, 1)))

    def eroded(places, r):
        return np.where(apart(places, cells) <= r, z, np.inf).min(1)

    opened = np.where(apart(cells, centres) <= radius, eroded(centres, radius), -np.inf).max(1)
    fall = eroded(cells, radius) - eroded(cells, 2 * radius)
    return set(itertools.compress(heights, z - opened > 0.3 + 0.15 * 2 * radius + fall))


def cut_line(line, points, roofs, wall_height):
    stops = [points[cell] for cell in line]
    ways = [
        (b[2] - a[2], math.hypot(b[0] - a[0], b[1] - a[1], 1)) for a, b in itertools.pairwise(stops)
    ]
    slopes = [0, *(min(max(rise / run, -1), 1) for rise, run in ways), 0]
    parts = [SimpleNamespace(cells=line[:1], ends=[UNKNOWN, UNKNOWN])]
    for i, (rise, run) in enumerate(ways):
        step = rise - sorted([rise, slopes[i] * run, slopes[i + 2] * run])[1]
        is_level = abs(rise) < wall_height / 2 and run**2 < 20
        if not is_level and abs(step) >= wall_height + 0.05 * run:
            down = TALL if abs(step) >= 1.35 * wall_height else DOWN
            up = UNKNOWN if line[i + (step > 0)] in roofs else UP
            parts[-1].ends[1], start = (up, down) if step > 0 else (down, up)
            parts.append(SimpleNamespace(cells=[], ends=[start, UNKNOWN]))
        parts[-1].cells.append(line[i + 1])
    for a, b in itertools.pairwise(parts):
        if min(a.ends[1], b.ends[1]) >= DOWN:
            a.ends[1] = DOWN
        if min(a.ends[0], b.ends[0]) >= DOWN:
            b.ends[0] = DOWN
    return parts


def stretches(points, kept, roofs, wall_height, max_width):
    """Each cell's four."""
    found = defaultdict(list)
    for i, j in (1, 0), (0, 1), (1, 1), (1, -1):
        lines = defaultdict(list)
        for cell in sorted(kept | roofs):
            lines[cell[0] * j - cell[1] * i].append(cell)
        for line in lines.values():
            for part in cut_line(line, points, roofs, wall_height):
                width = 2 * math.dist(part.cells[0], part.cells[-1])
                limit = max_width if any(part.ends) else max_width / 2**0.5
                part.width = TOO_WIDE if width > limit else sum(width > w for w in (0, 12, 36))
                part.falls = sum(end >= DOWN for end in part.ends)
                part.has_roof = not roofs.isdisjoint(part.cells)
                for cell in part.cells:
                    found[cell].append(part)
    return found


def is_shaft(four):
    is_walled = any(UP in s.ends for s in four) and not any(s.falls for s in four)
    return is_walled and max(s.width for s in four) == NARROW


def is_yard(four):
    return all(s.ends == [UP, UP] for s in four) and max(s.width for s in four) == MEDIUM


def is_roof(four):
    own = [s for s in four if UP not in s.ends and s.width != TOO_WIDE]
    falls, joined = sum(s.falls for s in own), sum(s.has_roof for s in own)
    if (falls >= 4 and any(s.falls == 2 for s in own)) or min(joined, falls) >= 3:
        return True
    tall = sum(s.ends.count(TALL) for s in own)
    return len(own) == 4 and falls + joined >= 3 and tall >= (1 if joined else 2)


def is_remnant(points, kept, roofs, cell):
    alike = sum(abs(p[2]) < 2 for p in seen(points, roofs, cell, square(cell, 2)))
    near, around = (len(kept.intersection(square(cell, r))) for r in (1, 2))
    return near <= 6 and alike > around


def is_on_a_patch(four):
    return sum(s.has_roof or (s.width < WIDE and s.falls > (s.width == MEDIUM)) for s in four) >= 2


def merged(points, merge):
    groups = defaultdict(list)
    for x, y in sorted(points, key=lambda cell: cell[::-1]):
        groups[x // 2, y // 2].append(points[x, y])
    return {cell: merge(group) for cell, group in groups.items()}


def surface(points, first, tiles, extent, finest=0):
    """Gives plane_of(level, cell): the height at the origin and the slopes."""
    levels, top = {first: points}, (max(extent) - 1).bit_length()
    for k in range(first, top):
        levels[k + 1] = merged(levels[k], lambda group: tuple(np.mean(group, 0)))

    def exists(k, cell):
        is_inside = all(0 <= c * 2**k < size for c, size in zip(cell, extent))
        return is_inside and (k >= 4 or (cell[0] >> (4 - k), cell[1] >> (4 - k)) in tiles)

    @functools.cache
    def plane_of(k, cell):
        if k == top:
            return np.array([levels[k][0, 0][2], 0, 0])
        own, plane = (cell[0] // 2, cell[1] // 2), 0
        sides = [[(c // 2, 0.75), (c // 2 + (1 if c % 2 else -1), 0.25)] for c in cell]
        for (x, u), (y, v) in itertools.product(*sides):
            plane = plane + u * v * plane_of(k + 1, (x, y) if exists(k + 1, (x, y)) else own)
        near = [levels[k][c] for c in square(cell, 1) if c in levels[k]]
        if k < finest or not near:
            return plane
        size = 2**k
        x, y = ((c + 0.5) * size for c in cell)
        misses = np.array([((p[0] - x) / size, (p[1] - y) / size, above(plane, p)) for p in near])
        weights = np.r_[(1 - 0.2 * (misses[:, :2] ** 2).sum(1)) ** 4, 0.01]
        misses = np.r_[misses, [[0, 0, 0]]]
        if k == 0:
            return plane + [np.average(misses[:, 2], weights=weights), 0, 0]
        z, dx, dy = fit(misses, 0.03 if k < 5 else 0.003, weights) / [1, size, size]
        return plane + [z - dx * x - dy * y, dx, dy]

    return plane_of


def filtered(points, tiles, extent):
    """The ground among the points of level 1."""
    kept, roofs, yards = set(points), set(), set()

    def drop_outliers():
        for _ in range(2):
            kept.difference_update([cell for cell in kept if is_outlier(points, kept, cell)])

    def drop_bumps(heights, radii, suspects):
        # Each opening sees the cells that were kept before the first.
        for radius in radii:
            kept.difference_update(bumps(heights, points, radius) & suspects)

    drop_bumps({cell: points[cell][2] for cell in kept}, (1, 2), set(kept))
    drop_outliers()
    for turn in range(4):
        lines = stretches(points, kept, roofs, 2.5, 150)
        kept -= {cell for cell in kept if is_shaft(lines[cell])}
        if turn == 0:
            yards = {cell for cell in kept if is_yard(lines[cell])}
        else:
            roofs |= {cell for cell in kept if is_roof(lines[cell])}
        kept -= roofs | yards
    kept |= yards
    for _ in range(2):
        roofs |= {cell for cell in kept if is_remnant(points, kept, roofs, cell)}
        kept -= roofs
    lines = stretches(points, kept, roofs, 0.75, math.inf)
    trend = surface({cell: points[cell] for cell in kept}, 1, tiles, extent, finest=4)
    heights = {cell: above(trend(1, cell), points[cell]) for cell in kept}
    drop_bumps(heights, (2, 4, 8), {cell for cell in kept if is_on_a_patch(lines[cell])})
    drop_outliers()
    return {cell: points[cell] for cell in kept}


def terrain(pos):
    corner, end = np.floor(pos[:, :2].min(0)).astype(int) - 2, np.floor(pos[:, :2].max(0)) + 3
    origin = corner // 64 * 64
    extent = (np.ceil((end - origin) / 64) * 64).astype(int).tolist()
    points = {}
    for z, y, x in sorted(
        np.c_[np.floor(pos[:, :2] * 2**16) / 2**16 - origin, pos[:, 2]][:, ::-1].tolist()
    ):
        points.setdefault((int(x), int(y)), (x, y, z))
    tiles = {tile for x, y in points for tile in square((x // 16, y // 16), 1)}

    kept, asked = set(points), set(points)
    for turn in range(3):
        pits = {cell for cell in kept & asked if is_pit(points, kept, cell)}
        kept -= pits
        if turn == 0:
            noisy = {(x // 16, y // 16) for x, y in pits}
            asked = {(x, y) for x, y in kept if (x // 16, y // 16) in noisy}
    lowest = merged({c: points[c] for c in kept}, lambda group: min(group, key=lambda p: p[2]))
    coarse = filtered(lowest, tiles, extent)
    rough = surface(coarse, 1, tiles, extent)

    def is_ground(x, y):
        point, cell = points[x, y], (x // 2, y // 2)
        if (cell in coarse and coarse[cell][2] == point[2]) or abs(
            above(rough(1, cell), point)
        ) <= 0.3:
            return True
        return any(
            abs(above(rough(1, c), point)) <= 0.15 for c in square(cell, 2, 2) if c in coarse
        )

    plane_of = surface({c: p for c, p in points.items() if is_ground(*c)}, 0, tiles, extent)

    def height(x, y):
        is_near = (x // 16, y // 16) in tiles
        return -above(plane_of(0, (x, y)), (x + 0.5, y + 0.5, 0)) if is_near else math.nan

    xs, ys = (range(int(a), int(b)) for a, b in zip(corner - origin, end - origin))
    return np.array([[height(x, y) for x in xs] for y in ys]), corner
