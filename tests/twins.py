"""A plain, obviously right twin of each operator, on Python lists."""

import math
from collections import Counter
from itertools import accumulate

import numpy as np

MASK = 2**64 - 1


def ranks(values):
    rank = {value: i for i, value in enumerate(sorted(set(values)))}
    return [rank[value] for value in values]


def consecutive_cluster(values):
    inverse = ranks(values)
    last = {rank: position for position, rank in enumerate(inverse)}
    return inverse, [last[rank] for rank in range(len(last))]


def members(index, groups=None):
    found = [[] for _ in range(max(index, default=-1) + 1 if groups is None else groups)]
    for position, group in enumerate(index):
        found[group].append(position)
    return found


def csr(lists):
    return [0, *accumulate(map(len, lists))], [value for entries in lists for value in entries]


def voxelize(pos, size, batch, rounding):
    """`pos` is an array, since its type decides the division."""
    cells = (np.rint if rounding == "nearest" else np.floor)(pos / np.asarray(size, pos.dtype))
    keys = [(item, *map(int, cell[::-1])) for item, cell in zip(batch or [0] * len(pos), cells)]
    return ranks(keys), [list(key[:0:-1]) for key in sorted(set(keys))]


def grid_cluster(pos, size, start, end):
    start, end = (pos.min(0) if start is None else start), (pos.max(0) if end is None else end)
    counts = [int(cells) + 1 for cells in (end - start) / size]
    strides = [math.prod(counts[:d]) for d in range(len(counts))]
    return [
        sum(int(c) * s for c, s in zip(cell, strides)) for cell in (pos - start) / size
    ], math.prod(counts)


def float_sum(values):
    """In runs of 256, then the runs' sums by the same rule."""
    if len(values) > 256:
        return float_sum([float_sum(values[i : i + 256]) for i in range(0, len(values), 256)])
    total = 0.0
    for value in values:
        total += value
    return total


def reduce(values, how):
    if not values:
        return 0
    if how in ("sum", "mean"):
        if isinstance(values[0], float):
            return float_sum(values) / (len(values) if how == "mean" else 1)
        return sum(values) // (len(values) if how == "mean" else 1)
    if how == "vote":
        return min(Counter(values).items(), key=lambda entry: (-entry[1], entry[0]))[0]
    return {"min": min(values), "max": max(values), "first": values[0], "last": values[-1]}[how]


def instance_overlaps(index, obj, count, y, groups=None):
    rows = []
    for own in members(index, groups):
        pairs = [[i for i in own if obj[i] == name] for name in sorted({obj[i] for i in own})]
        rows.append([(obj[pair[0]], sum(count[i] for i in pair), y[pair[-1]]) for pair in pairs])
    pointers, flat = csr(rows)
    return pointers, *([row[column] for row in flat] for column in range(3))


def draw(stream, counter):
    """SplitMix64's output number `counter` from the state `stream`."""
    z = (stream + (counter + 1) * 0x9E3779B97F4A7C15) & MASK
    z = ((z ^ z >> 30) * 0xBF58476D1CE4E5B9) & MASK
    z = ((z ^ z >> 27) * 0x94D049BB133111EB) & MASK
    return z ^ z >> 31


def stream_of(seed, name):
    return draw(draw(seed & MASK, 0), name)


def below(stream, counter, bound):
    word = draw(stream, counter)
    while (word * bound) & MASK < 2**64 % bound:
        word = draw(word, 0)
    return word * bound >> 64


def subset(seed, name, size, count):
    steps, taken = min(count, size - count), set()
    for step, top in enumerate(range(size - steps, size)):
        rank = below(stream_of(seed, name), step, top + 1)
        taken.add(top if rank in taken else rank)
    return sorted(taken if steps == count else set(range(size)) - taken)


def sample_count(size, n_max, n_min):
    if n_max == 0:
        return round(math.sqrt(size))
    most = np.float32(n_max)
    return min(max(int(most * np.float32(math.tanh(np.float32(size) / most))), n_min), size)


def sparse_sample(index, n_max, n_min, allowed, seed):
    samples = []
    for segment, own in enumerate(members(index)):
        eligible = [i for i in own if allowed is None or i in allowed]
        count = min(sample_count(len(own), n_max, n_min), len(eligible))
        samples.append([eligible[rank] for rank in subset(seed, segment, len(eligible), count)])
    return csr(samples)[::-1]


def race(seed, name, weights, k):
    def arrival(i):
        return -math.log(((draw(stream_of(seed, name), i) >> 12) + 0.5) / 2**52) / weights[i]

    return sorted(sorted((i for i, weight in enumerate(weights) if weight > 0), key=arrival)[:k])


def k_hop_subgraph(seeds, hops, edges, relabel, flow, directed):
    def steps(edge):
        return [edge[::-1]] * (flow != "target_to_source") + [edge] * (flow != "source_to_target")

    reached, expanded = set(seeds), set()
    for _ in range(hops):
        expanded = set(reached)
        reached |= {b for edge in edges for a, b in steps(edge) if a in expanded}
    mask = [
        any(a in expanded for a, _ in steps(edge)) if directed else set(edge) <= reached
        for edge in edges
    ]
    nodes = sorted(reached)
    kept = [edge for edge, keep in zip(edges, mask) if keep]
    ends = [
        [nodes.index(edge[side]) if relabel else edge[side] for edge in kept] for side in (0, 1)
    ]
    return nodes, ends, [nodes.index(seed) for seed in seeds], mask


def radius_nodes(pos, seeds, r, batch, k_max, cylindrical):
    balls = []
    for seed in seeds:
        squares = [
            sum((a - b) * (a - b) for a, b in zip(point[: 2 if cylindrical else None], pos[seed]))
            for point in pos
        ]
        near = [
            i
            for i, square in enumerate(squares)
            if square < r * r and (not batch or batch[i] == batch[seed])
        ]
        balls.append(sorted(sorted(near, key=squares.__getitem__)[:k_max]))
    return csr(balls)[::-1]


def nag_select(chosen, idx, parents, children, edges):
    """`parents`, `children` and `edges` have a list for each level."""
    nodes = {chosen: list(idx)}
    for i in range(chosen, 0, -1):
        nodes[i - 1] = sorted(child for node in nodes[i] for child in children[i][node])
    for i in range(chosen + 1, len(children)):
        nodes[i] = sorted({parents[i - 1][node] for node in nodes[i - 1]})
    names = {i: {node: new for new, node in enumerate(kept)} for i, kept in nodes.items()}
    levels = []
    for i in range(len(children)):
        up = [names[i + 1][parents[i][node]] for node in nodes[i]] if i + 1 in names else []
        down = [children[i][node] for node in nodes[i]]
        if i > 0:
            down = [[names[i - 1][child] for child in own if child in names[i - 1]] for own in down]
        kept = [e for e, (a, b) in enumerate(edges[i]) if a in names[i] and b in names[i]]
        ends = [[names[i][edges[i][e][side]] for e in kept] for side in (0, 1)]
        levels.append(
            (nodes[i], kept, up, *csr([sorted(own) for own in down] if i > chosen else down), ends)
        )
    return [list(column) for column in zip(*levels)]


def pick_edges(node, weights, fanout, replace, weighted, seed):
    """Offsets among one node's edges, whose weights are 0 where they are not eligible."""
    eligible = [i for i, weight in enumerate(weights) if weight > 0]
    if fanout == -1 or not eligible:
        return eligible
    if not replace and weighted:
        return race(seed, node, weights, fanout)
    if not replace:
        return [
            eligible[rank] for rank in subset(seed, node, len(eligible), min(fanout, len(eligible)))
        ]
    scale = 2 ** (62 - len(eligible).bit_length())
    ends = list(
        accumulate(
            max(int(weights[i] / max(weights) * scale), 1) if weighted else 1 for i in eligible
        )
    )
    draws = sorted(below(stream_of(seed, node), i, ends[-1]) for i in range(fanout))
    return [eligible[sum(end <= drawn for end in ends)] for drawn in draws]


def neighbor_sample(colptr, row, seeds, fanouts, weights, weighted, replace, max_nodes, seed):
    nodes, edges = list(dict.fromkeys(seeds)), []
    nodes_per_hop, edges_per_hop = [len(nodes)], []
    for fanout in fanouts:
        known, before = len(nodes), len(edges)
        for dst in range(known - nodes_per_hop[-1], known):
            first, stop = colptr[nodes[dst]], colptr[nodes[dst] + 1]
            for offset in pick_edges(
                nodes[dst], weights[first:stop], fanout, replace, weighted, seed
            ):
                source = row[first + offset]
                if source not in nodes and len(nodes) < max_nodes:
                    nodes.append(source)
                if source in nodes:
                    edges.append((nodes.index(source), dst, first + offset))
        nodes_per_hop.append(len(nodes) - known)
        edges_per_hop.append(len(edges) - before)
    return (
        nodes,
        *([edge[column] for edge in edges] for column in range(3)),
        nodes_per_hop,
        edges_per_hop,
    )
