"""What the plain twins of several families share: groups as lists, and the random numbers.

A twin is a slow and obviously right version of an operator. Each is in its family's test file.
"""

import math
from itertools import accumulate

MASK = 2**64 - 1


def ranks(values):
    rank = {value: i for i, value in enumerate(sorted(set(values)))}
    return [rank[value] for value in values]


def members(index, groups=None):
    found = [[] for _ in range(max(index, default=-1) + 1 if groups is None else groups)]
    for position, group in enumerate(index):
        found[group].append(position)
    return found


def csr(lists):
    return [0, *accumulate(map(len, lists))], [value for entries in lists for value in entries]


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


def race(seed, name, weights, k):
    def arrival(i):
        return -math.log(((draw(stream_of(seed, name), i) >> 12) + 0.5) / 2**52) / weights[i]

    return sorted(sorted((i for i, weight in enumerate(weights) if weight > 0), key=arrival)[:k])
