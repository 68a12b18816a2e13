"""Making a list of edges of a table of neighbours, finding its ends, and trimming it."""

import pytest
import torch
from checks import assert_equal
from inputs import ints, t

import torch_nagsample as ns
from torch_nagsample.ops.graph import linked_nodes, rank_edges, table_edges, weigh_edges


def twin_rank_edges(pairs):
    keys = [tuple(sorted(pair)) for pair in pairs]
    last = {key: position for position, key in enumerate(keys) if key[0] != key[1]}
    place = {key: i for i, key in enumerate(sorted(last))}
    ends = [[key[side] for key in place] for side in (0, 1)]
    return ends, [place.get(key, len(place)) for key in keys], [last[key] for key in place]


@pytest.mark.parametrize("missing", [0, 0.3, 1])
@pytest.mark.parametrize(("rows", "k"), [(0, 2), (5, 0), (300, 3), (70, 5)])
def test_table_edges(backend, rng, rows, k, missing):
    table = rng.integers(rows + 1, size=(rows, 5))
    table[rng.random(table.shape) < missing] = -2
    kept = [(row, column) for row in range(rows) for column in range(k) if table[row, column] >= 0]
    edges = [[row for row, _ in kept], [table[cell] for cell in kept]]
    values = t(rng.random((rows, 6))).float()
    assert_equal(table_edges(t(table), k), [edges, []])
    assert_equal(table_edges(t(table), k, values), [edges, [values[cell] for cell in kept]])


@pytest.mark.parametrize(("count", "scale"), [(0, 1), (1, 1), (9, 0), (700, 1), (700, 1e38)])
def test_weigh_edges(backend, rng, count, scale):
    squares = t(rng.random(count) * scale).float()
    of_all = ns.aggregate(squares, ints([0] * count), "mean", 1)
    given = t(rng.integers(-1, 3, size=count) / 7).float()
    for means, divisors in ((None, of_all), (given, given)):
        expected = ((squares / divisors).nan_to_num(1.0) + 0.3).reciprocal()
        assert_equal(weigh_edges(squares, means, 0.3), expected)


@pytest.mark.parametrize(("nodes", "count"), [(0, 0), (3, 0), (500, 200)])
def test_linked_nodes(backend, rng, nodes, count):
    edges = rng.integers(max(nodes, 1), size=(2, count))
    assert_equal(linked_nodes(t(edges), nodes), [node in edges for node in range(nodes)])


@pytest.mark.parametrize("count", [0, 1, 700])
@pytest.mark.parametrize("nodes", [1, 2, 32, 33, 1000, 2**32])
def test_rank_edges(backend, rng, nodes, count):
    edges = rng.choice([0, nodes - 1, *rng.integers(nodes, size=20)], size=(2, count))
    assert_equal(rank_edges(t(edges), nodes), twin_rank_edges(edges.T.tolist()))


@pytest.mark.parametrize("function", [linked_nodes, rank_edges])
def test_an_end_must_be_a_node(backend, function):
    with pytest.raises(IndexError, match=r"edge_index\[0\]\[1\] is 3"):
        function(ints([[0, 3], [-1, 0]]), 3)
    with pytest.raises(IndexError, match=r"edge_index\[1\]\[0\] is -1"):
        function(ints([[0, 2], [-1, 0]]), 3)


def test_limits_name_the_argument(backend):
    with pytest.raises(ValueError, match=r"num_nodes is 4294967297, but .* at most 4294967296"):
        rank_edges(ints([[0], [1]]), 2**32 + 1)
    with pytest.raises(ValueError, match=r"k is 3, but table has the shape \[1, 2\]"):
        table_edges(torch.zeros(1, 2, dtype=torch.long), 3)
    with pytest.raises(ValueError, match=r"values has the shape \[1, 1\], but .* least 2 columns"):
        table_edges(torch.zeros(1, 2, dtype=torch.long), 2, torch.zeros(1, 1))
