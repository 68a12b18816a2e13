"""PointIndex, which must find what the searches that build their own tree do."""

import io
import math

import backends
import pytest
import torch
from checks import assert_equal
from inputs import device, ints, t
from ops.test_neighbors import SHAPES, problem, tensors
from torch import Tensor
from torch.utils.data import DataLoader

import torch_nagsample as ns

OPS = torch.ops.nagsample


def assert_same_bits(actual, expected):
    assert all(backends.same_bits(*pair) for pair in zip(actual, expected, strict=True))


@pytest.mark.parametrize("shape", SHAPES)
def test_an_index_finds_what_a_new_search_does(backend, rng, shape):
    x, y, batch_x, batch_y = tensors(*problem(rng, shape))
    index = ns.PointIndex(x, batch_x)
    for k, r_max in [(1, None), (70, 2)]:
        expected = ns.nearest_neighbors(x, k, y, r_max, batch_x, batch_y)
        assert_same_bits(index.nearest_neighbors(y, k, r_max, batch_y), expected)
    for select in ("nearest", "random"):
        expected = ns.radius(x, y, 2, batch_x, batch_y, 5, select=select, seed=3)
        assert_equal(index.radius(y, 2, batch_y, 5, select, 3), expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64, torch.int16])
def test_an_index_takes_the_types_that_a_search_does(backend, dtype):
    points, queries = (torch.rand(3, 50) * 9).T.to(dtype), torch.rand(5, 3).bfloat16()
    expected = ns.nearest_neighbors(points, 2, queries)
    assert_same_bits(ns.PointIndex(points).nearest_neighbors(queries, 2), expected)


def test_an_index_with_nothing_to_find(backend):
    none, two = torch.zeros(0, 3), torch.zeros(2, 3)
    assert_equal(ns.PointIndex(none).nearest_neighbors(two, 1), [[[-1]] * 2, [[-1.0]] * 2])
    assert ns.PointIndex(none, ints([])).radius(two, 1, ints([0, 1])).shape == (2, 0)
    assert ns.PointIndex(two).nearest_neighbors(none, 3)[0].shape == (0, 3)


def test_later_changes_to_the_cloud_do_not_reach_the_index(backend):
    points, queries, batch = torch.rand(200, 3), torch.rand(4, 3), torch.arange(200) // 100
    index, items = ns.PointIndex(points, batch), ints([0, 0, 1, 1])

    def results():
        squares = index.nearest_neighbors(queries.requires_grad_(), 3, None, items)[1]
        drawn = index.radius(queries, 0.8, items, 3, "random", 1)
        return squares, *torch.autograd.grad(squares.sum(), queries), drawn

    before = results()
    points.neg_(), batch.zero_()
    assert_same_bits(results(), before)


def test_an_index_has_the_gradients_of_a_search(backend):
    clouds = points, queries = [torch.rand(n, 3, requires_grad=True) for n in (30, 9)]
    index = ns.PointIndex(points)
    expected = torch.autograd.grad(ns.nearest_neighbors(points, 4, queries, 0.3)[1].sum(), clouds)
    for _ in range(2):
        squares = index.nearest_neighbors(queries, 4, 0.3)[1]
        assert_same_bits(torch.autograd.grad(squares.sum(), clouds), expected)


def test_a_search_makes_nothing_of_the_clouds_size():
    """Neither scratch in a kernel nor a tensor outside one, also on the way back."""
    points, batch = torch.rand(3, 50_000).T.half(), torch.arange(50_000).int() % 2
    index, queries = ns.PointIndex(points, batch), torch.rand(3, 3, requires_grad=True)
    items = ints([0, 1, 0])
    with backends.measured() as hooks, torch.profiler.profile(profile_memory=True) as profile:
        index.nearest_neighbors(queries, 8, None, items)[1].sum().backward()
        index.radius(queries, 0.5, items, select="random")
        assert 0 < hooks.peak_scratch < 20_000
    assert 0 < max(event.cpu_memory_usage for event in profile.events()) < 20_000


def test_an_index_is_saved_moved_and_sent_between_processes():
    points, queries, batch = torch.rand(99, 3), torch.rand(5, 3), torch.arange(99) % 2
    index, file = ns.PointIndex(points, batch), io.BytesIO()
    torch.save(index, file)
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    options = {"num_workers": 1, "multiprocessing_context": "fork"}
    (sent,) = DataLoader([0], collate_fn=lambda _: index, **options)
    expected = ns.nearest_neighbors(points, 3, queries, None, batch, batch[:5])
    for own in (loaded, sent, index.to("cpu")):
        assert_same_bits(own.nearest_neighbors(queries, 3, None, batch[:5]), expected)
    assert {x.device.type for x in vars(index.to("meta")).values()} == {"meta"}
    assert {x.device.type for x in vars(index).values()} == {"cpu"}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_c_kernels_build_one_tree_on_any_threads(rng, shape):
    """Many threads share the first splits. A wrong split would only slow the searches down."""
    points = t(SHAPES[shape](rng, 3000, 3)).to([torch.float32, torch.float64][rng.integers(2)])
    for batch in (None, t(rng.integers(3, size=3000))):
        expected = OPS._point_tree(points, batch)
        for setting in ({"threads": 2, "portable": 1}, {"threads": 16}):
            with backends.hooked(grain=1, **setting):
                assert torch.equal(OPS._point_tree(points, batch), expected)


def test_the_c_kernels_put_points_on_a_line_into_leaves_in_order():
    points = torch.randperm(1024).float()
    leaves = OPS._point_tree(points, None).view(torch.float32)[:1024].view(64, 16)
    assert torch.equal(leaves.sort().values.flatten(), torch.arange(1024.0))


def test_a_back_end_searches_the_tree_of_the_c_kernels(backend):
    points, queries = torch.rand(500, 3), torch.rand(9, 3)
    with backends.hooked(cpu_backend=backends.c_kernels()):
        index = ns.PointIndex(points.cpu())
    found = index.to(device()).nearest_neighbors(queries, 5)
    assert_same_bits(found, ns.nearest_neighbors(points, 5, queries))


def search(index: ns.PointIndex, queries: Tensor) -> tuple[Tensor, Tensor]:
    return index.nearest_neighbors(queries, 2, r_max=1)[1], index.radius(queries, 0.3)


def build_and_search(points: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
    return search(ns.PointIndex(points), queries)


def test_an_index_scripts_and_compiles():
    points, queries = torch.rand(99, 3), torch.rand(5, 3)
    expected = build_and_search(points, queries)
    for function, first in [(search, ns.PointIndex(points)), (build_and_search, points)]:
        assert_same_bits(torch.jit.script(function)(first, queries), expected)
        with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
            compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
            assert_same_bits(compiled(first, queries), expected)


@pytest.mark.unchecked
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_damaged_tree_is_searched_within_bounds(backend, rng, dtype):
    """What it finds is junk. The sanitizers and the spans' checks watch the memory."""
    points, batch = t(rng.random((300, 3))).to(dtype), t(rng.integers(2, size=300))
    queries, items = points[:160], batch[:160]
    for share in (0.02, 1):
        tree = OPS._point_tree(points, batch)
        words, junk = tree.view(torch.int32), t(rng.integers(-(2**31), 2**31, len(tree) // 4)).int()
        words.copy_(torch.where(t(rng.random(len(words)) < share), junk, words))
        for k in (2, 9):
            found = OPS._nearest_in_tree(tree, points, k, queries, None, batch, items)
            assert found[0].shape == (160, k)
        for select in ("nearest", "random"):
            pairs = OPS._radius_in_tree(tree, points, queries, 0.6, batch, items, 3, select, 1)
            assert pairs[0].bincount(minlength=1).max() <= 3


def search_tree(tree, points):
    return OPS._nearest_in_tree(tree, points, 1, points, None, None, None)


ERRORS = [
    (lambda x: ns.PointIndex(x * math.inf), ValueError, "points must be finite, but row 0"),
    (lambda x: ns.PointIndex(x, ints([0])), ValueError, "batch has length 1"),
    (lambda x: ns.PointIndex(x.tolist()), TypeError, "points must be of type .*Tensor, not list"),
    (lambda x: ns.PointIndex(x).nearest_neighbors(x, 0.5), TypeError, "k must be of type int"),
    (lambda x: ns.PointIndex(x).radius(x / 0, 1), ValueError, "queries must be finite"),
    (lambda x: ns.PointIndex(x).radius(x[:, :1], 1), ValueError, "queries has 1 columns"),
    (lambda x: ns.PointIndex(x).radius(x.double(), 1), TypeError, "the index holds float32"),
    (lambda x: ns.PointIndex(x, ints([0, 0])).radius(x, 1), ValueError, "both batch and query_"),
    (lambda x: search_tree(OPS._point_tree(x, None), x.repeat(9, 1)), ValueError, "tree has 352"),
    (lambda x: search_tree(OPS._point_tree(x, None).int(), x), TypeError, "tree must hold uint8"),
]


@pytest.mark.parametrize(("call", "kind", "words"), ERRORS, ids=[words for *_, words in ERRORS])
def test_errors_of_an_index_name_the_cause(backend, call, kind, words):
    with pytest.raises(kind, match=words):
        call(t([[1.0, 2], [3, 0]]))


def test_a_tree_at_an_odd_address_is_refused():
    points = torch.rand(2, 2)
    with pytest.raises(ValueError, match="tree must start at a multiple of 8"):
        search_tree(OPS._point_tree(points, None).repeat(2)[1:353], points)
