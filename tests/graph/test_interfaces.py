"""The interfaces of Paddle, MXNet and GraphBolt."""

import pytest
import torch
from checks import assert_equal
from inputs import ints, t

import torch_nagsample as ns

ROW, COLPTR = [3, 7, 0, 9, 1, 4, 2, 9, 3, 9, 1, 9, 7], [0, 2, 4, 5, 6, 7, 9, 11, 11, 13, 13]


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
def test_graph_khop_sampler(backend, dtype, shape):
    row, colptr, seeds, eids = (
        t(x, dtype=dtype).view(shape) for x in (ROW, COLPTR, [8, 0, 8, 2], range(100, 113))
    )
    results = ns.graph_khop_sampler(row, colptr, seeds, [2, 2], eids, True, seed=0)
    src, dst, nodes, reindexed, ids = results
    assert {result.dtype for result in results} == {dtype}
    assert src.shape == dst.shape == (len(ids), 1)
    assert_equal([nodes[:3], nodes[reindexed]], [[8, 0, 2], [8, 0, 8, 2]])
    assert len(nodes.unique()) == len(nodes)
    for a, b, edge in zip(
        nodes[src[:, 0]].tolist(), nodes[dst[:, 0]].tolist(), (ids - 100).tolist()
    ):
        assert ROW[edge] == a and COLPTR[b] <= edge < COLPTR[b + 1]
    assert_equal(
        ns.graph_khop_sampler(row, colptr, seeds, [2, 2], "ignored", name="x", seed=0), results[:4]
    )
    with pytest.raises(ValueError, match="sorted_eids is None"):
        ns.graph_khop_sampler(row, colptr, seeds, [2], return_eids=True)


def csr_of(adjacency):
    return (adjacency * (1 + torch.arange(adjacency.numel()).view_as(adjacency))).to_sparse_csr()


@pytest.mark.parametrize("weighted", [False, True])
def test_csr_samplers(backend, rng, weighted):
    csr, probability = (
        csr_of(t(rng.random((40, 40)) < 0.2).long()),
        t(rng.integers(3, size=40)).float(),
    )
    arrays = [ints([5, 1, 5]), ints([9]), ints([9])]
    options = {"num_hops": 2, "num_neighbor": 3, "max_num_vertices": 12, "seed": 1}
    sampler = ns.csr_neighbor_non_uniform_sample if weighted else ns.csr_neighbor_uniform_sample
    results = sampler(csr, *([probability] if weighted else []), *arrays, **options)
    assert len(results) == (12 if weighted else 9)
    for i, seeds in enumerate(arrays):
        vertices, graph, *chances, layers = results[i::3]
        count = int(vertices[-1])
        present = vertices[:count]
        assert (len(vertices), graph.shape, len(layers)) == (13, (12, 40), 12)
        assert (
            (present.diff() > 0).all()
            and (vertices[count:-1] == -1).all()
            and (layers[count:] == -1).all()
        )
        assert_equal(present[layers[:count] == 0], seeds.unique())
        dense = graph.to_dense()
        rows, columns = dense.nonzero().unbind(1)
        assert_equal(graph.col_indices(), columns)
        assert_equal(dense[rows, columns], csr.to_dense()[present[rows], columns])
        assert (
            torch.isin(columns, present).all()
            and (layers[rows] < 2).all()
            and (graph.crow_indices().diff() <= 3).all()
        )
        if weighted:
            assert (probability[columns] > 0).all()
            assert_equal(chances[0], probability[present].tolist() + [-1] * (12 - count))


def test_seed_arrays_draw_apart_and_alike_on_any_threads():
    csr = csr_of(torch.ones(60, 60, dtype=torch.long))
    first = ns.csr_neighbor_uniform_sample(csr, ints([0]), ints([0]), num_neighbor=5, seed=1)
    torch.set_num_threads(2)
    second = ns.csr_neighbor_uniform_sample(csr, ints([0]), ints([0]), num_neighbor=5, seed=1)
    assert_equal(first[:2], second[:2])
    assert not torch.equal(*first[:2])


def test_the_cap_on_vertices(backend):
    star = csr_of(ints([[0, 1, 1, 1], *[[0] * 4] * 3]))
    vertices, graph, _ = ns.csr_neighbor_uniform_sample(star, ints([0]), max_num_vertices=1)
    assert_equal([vertices, graph.values()], [[0, 1], []])
    vertices, graph, _ = ns.csr_neighbor_uniform_sample(
        star, ints([0]), num_neighbor=3, max_num_vertices=2
    )
    assert_equal([vertices, graph.col_indices()], [[0, 1, 2], [1]])
    with pytest.raises(ValueError, match="max_num_vertices=1.*2 distinct"):
        ns.csr_neighbor_uniform_sample(star, ints([0, 1]), max_num_vertices=1)


def test_exclude_edges(backend):
    rows, columns = ints([10, 11, 12]), ints([20, 21])
    subgraph = ns.SampledSubgraph(
        (t([0, 1, 1, 2]).int(), t([0, 1, 1, 0]).int()), columns, rows, ints([5, 6, 7, 8])
    )
    result = ns.exclude_edges(subgraph, (ints([11, 20]), ints([21, 10])))
    assert_equal([result.node_pairs, result.reverse_edge_ids], [[[0, 2], [0, 0]], [5, 8]])
    assert result.node_pairs[0].dtype == torch.int32
    assert result.reverse_row_node_ids is rows and result.reverse_column_node_ids is columns
    assert len(subgraph.node_pairs[0]) == 4


def test_int32_pairs_do_not_collide(backend):
    subgraph = ns.SampledSubgraph((t([0, 32768, 131071]).int(), t([5, 5, 0]).int()))
    assert_equal(
        ns.exclude_edges(subgraph, (t([0]).int(), t([5]).int())).node_pairs[0], [32768, 131071]
    )


def test_from_sample(backend):
    subgraph = ns.SampledSubgraph.from_sample(
        ns.neighbor_sample(ints(COLPTR), ints(ROW), [8], [-1])
    )
    assert_equal(ns.exclude_edges(subgraph, ints([[9], [8]])).reverse_edge_ids, [12])


LIKES, FOLLOWS = ("user", "likes", "item"), ("user", "follows", "user")


def test_exclude_typed_edges(backend):
    pair = ints([0, 1]), ints([1, 0])
    maps = {"user": ints([7, 8]), "item": ints([30, 31])}
    subgraph = ns.SampledSubgraph(
        {LIKES: pair, FOLLOWS: pair}, maps, maps, {LIKES: ints([1, 2]), FOLLOWS: ints([3, 4])}
    )
    result = ns.exclude_edges(subgraph, {LIKES: (ints([7]), ints([31]))})
    assert_equal([result.node_pairs[LIKES], result.reverse_edge_ids[LIKES]], [[[1], [0]], [2]])
    assert_equal([result.node_pairs[FOLLOWS], result.reverse_edge_ids[FOLLOWS]], [pair, [3, 4]])


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (
            lambda p: ns.exclude_edges(ns.SampledSubgraph(p), (ints([0, 1]), ints([5]))),
            ValueError,
            "2 rows, but 1",
        ),
        (
            lambda p: ns.exclude_edges(ns.SampledSubgraph(p), {LIKES: p}),
            TypeError,
            "edges must be a pair",
        ),
        (
            lambda p: ns.exclude_edges(ns.SampledSubgraph({LIKES: p}), p),
            TypeError,
            "edges must be a dict",
        ),
        (
            lambda p: ns.exclude_edges(ns.SampledSubgraph({LIKES: p}), {FOLLOWS: p}),
            ValueError,
            "follows",
        ),
        (
            lambda p: ns.exclude_edges(ns.SampledSubgraph(p, ints([4])), p),
            IndexError,
            "reverse_column_node_ids",
        ),
        (lambda p: ns.SampledSubgraph({"likes": p}), TypeError, "'likes'"),
        (
            lambda p: ns.SampledSubgraph({LIKES: p}, p[0]),
            TypeError,
            "reverse_column_node_ids must be a dict",
        ),
        (
            lambda p: ns.SampledSubgraph(p, reverse_edge_ids=ints([1])),
            ValueError,
            "reverse_edge_ids has length 1",
        ),
        (lambda p: ns.SampledSubgraph((p[0].float(), p[1])), TypeError, "float32"),
    ],
)
def test_malformed_subgraphs(backend, call, kind, words):
    with pytest.raises(kind, match=words):
        call((ints([0, 1]), ints([1, 0])))
