"""Neighbour search and farthest point sampling."""

import functools
import itertools
import math

import numpy as np
import pytest
import torch
import twins
from checks import assert_equal
from inputs import FLOAT_TYPES, device, ints, length, t

import torch_nagsample as ns


@functools.cache
def _tree_and_points():
    """Built once, as every test that takes any call from the table would otherwise run it."""
    points = torch.rand(100, 3, generator=torch.Generator().manual_seed(0), device="cpu")
    return torch.ops.nagsample._point_tree(points, None), points


def calls(given):
    n, pos, batch = given.n, given.pos, given.batch
    queries, half, r = pos[: n // 8].flip(1), pos[: n // 2], 2 * n**-0.4
    tree, indexed = (x.to(device(), copy=True) for x in _tree_and_points())
    return {
        "radius_nodes": (pos, given.below(n, 3), 0.4, batch, 5),
        "_nearest_to": (pos, [0.5, 0.2, 0.9], n // 3),
        "nearest_neighbors": (pos, 3, queries, 0.4, batch, batch[::8][: n // 8]),
        "knn": (pos, queries, 3),
        "knn_graph": (half, 2, batch[::2], True),
        "nearest": (queries, pos),
        "radius": (pos, queries, r, None, None, 4),
        "radius_graph": (half, r, batch[::2], False, 4),
        "_point_tree": (half, batch[::2]),
        "_nearest_in_tree": (tree, indexed, 3, queries, 0.4, None, None),
        "_radius_in_tree": (tree, indexed, queries, 0.4, None, None, 2, "random", 7),
        "fps": (half, batch[::2], t([0.05, 0.1]), False),
    }


# Twins


def squared_distances(points, query):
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
        ids, distances = np.flatnonzero(allowed), squared_distances(points, query)[allowed]
        order = np.argsort(distances, kind="stable")
        yield ids[order], distances[order]


def twin_nearest_neighbors(points, k, queries=None, r_max=math.inf, batch=None, query_batch=None):
    count = len(points if queries is None else queries)
    index, found = np.full((count, k), -1), np.full((count, k), -1, points.dtype)
    for row, (ids, distances) in enumerate(ranked(points, queries, batch, query_batch)):
        size = min(k, np.count_nonzero(distances <= r_max**2))
        index[row, :size], found[row, :size] = ids[:size], distances[:size]
    return index, found


def twin_pairs(points, queries, batch, query_batch, k, r=None, loop=False):
    """[[query, ...], [point, ...]]: nearest first, or within `r` by ascending id."""
    found = []
    for row, (ids, distances) in enumerate(ranked(points, queries, batch, query_batch)):
        near = [row] * (loop and r != 0) + ids[
            distances < (r or 0) ** 2 if r is not None else ...
        ].tolist()
        found += [(row, point) for point in (near[:k] if r is None else sorted(near[:k]))]
    return np.array(found, int).reshape(-1, 2).T


def twin_lots(near, stream, k):
    return sorted(sorted(near, key=lambda point: twins.draw(stream, point))[:k])


def twin_fps(points, members, count, first):
    gaps, picks = np.full(len(members), np.inf), [first]
    while len(picks) < count:
        gaps = np.minimum(gaps, squared_distances(points[members], points[members[picks[-1]]]))
        gaps[picks[-1]] = -1
        picks.append(gaps.argmax())
    return members[picks[:count]].tolist()


def twin_radius_nodes(pos, seeds, r, batch, k_max, cylindrical):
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
    return twins.csr(balls)[::-1]


# Tests


def _with_copies(rng, n, axes):
    points = rng.random((n, axes))
    points[rng.random(n) < 0.7] = points[0]
    return points


def _with_outliers(rng, n, axes):
    points = rng.random((n, axes))
    points[::97] *= 10.0 ** rng.choice([4, 9, 30], (len(points[::97]), 1))
    return points


SHAPES = {
    "uniform": lambda rng, n, axes: rng.random((n, axes)) * 4,
    "lattice": lambda rng, n, axes: rng.integers(6, size=(n, axes)) * 1.0,
    "copies": _with_copies,
    "outliers": _with_outliers,
    "line": lambda rng, n, axes: rng.random((n, 1)) * np.arange(1, axes + 1),
    "graded": lambda rng, n, axes: rng.normal(size=(n, axes)) * 10 ** rng.uniform(-4, 1, (n, 1)),
    "far": lambda rng, n, axes: 5e6 + rng.integers(3000, size=(n, axes)) / 1000,
    "tiny": lambda rng, n, axes: rng.random((n, axes)) * 1e-30,
}


def problem(rng, shape):
    """Points, queries and their batches, in NumPy. Some items have no points."""
    rng = np.random.default_rng([rng.integers(99), *shape.encode()])
    n, axes = rng.choice([1, 15, 17, 130, 400, 700]), rng.choice([1, 2, 3, 3, 3, 5, 9, 20])
    both = SHAPES[shape](rng, n + 50, axes).astype(rng.choice([np.float32, np.float64]))
    items = rng.choice([0, 0, 2, 40])
    batch = rng.integers(items + 1, size=n + 50) * rng.choice([1, -(2**55)])
    if rng.random() < 0.5:
        batch[:n].sort()
    asking = slice(n, n + rng.choice([3, 50]))
    return both[:n], both[asking], *((batch[:n], batch[asking]) if items else (None, None))


def tensors(*arrays):
    return [None if array is None else t(array) for array in arrays]


@pytest.mark.parametrize("shape", SHAPES)
def test_nearest_neighbors_equals_its_twin(backend, rng, shape):
    points, queries, batch, query_batch = given = problem(rng, shape)
    x, y, batch_x, batch_y = tensors(*given)
    for k, r_max in [(1, math.inf), (int(rng.choice([7, 45])), float(rng.choice([1, math.inf])))]:
        index, squares = ns.nearest_neighbors(x, k, None, r_max, batch_x)
        assert squares.dtype == x.dtype
        expected = twin_nearest_neighbors(points, k, None, r_max, batch)
        assert_equal([index, squares], tensors(*expected))
    for k, r_max in [(3, 0.0), (20, 2.0), (300, math.inf)]:
        expected = twin_nearest_neighbors(points, k, queries, r_max, batch, query_batch)
        assert_equal(ns.nearest_neighbors(x, k, y, r_max, batch_x, batch_y), tensors(*expected))


@pytest.mark.parametrize("shape", SHAPES)
def test_a_few_neighbours_of_dense_queries_equal_their_twin(backend, rng, shape):
    """On the CPU, these queries walk the tree in packets."""
    both = SHAPES[shape](rng, 350, 3).astype(np.float32)
    batch = rng.integers(rng.choice([1, 3, 60]), size=350)
    given = points, queries, *batches = both[:200], both[200:], batch[:200], batch[200:]
    x, y, batch_x, batch_y = tensors(*given)
    r_max = float(rng.choice([1, math.inf]))
    index, squares = tensors(*twin_nearest_neighbors(points, 4, queries, r_max, *batches))
    for k in range(1, 5):
        found = ns.nearest_neighbors(x, k, y, r_max, batch_x, batch_y)
        assert_equal(found, [index[:, :k], squares[:, :k]])


def test_queries_at_the_centre_of_a_sphere_get_their_nearest(backend):
    """From the centre all leaves are in reach, so the CPU gives that packet up."""
    sphere = torch.nn.functional.normalize(torch.randn(3000, 3))
    queries = torch.cat([sphere[:1500], torch.randn(16, 3) * 1e-4])
    expected = twin_nearest_neighbors(sphere.cpu().numpy(), 2, queries[-16:].cpu().numpy())
    assert_equal([x[-16:] for x in ns.nearest_neighbors(sphere, 2, queries)], tensors(*expected))


def test_neighbours_among_many_columns_equal_their_twin(backend, rng):
    """All distances are alike but that of a query to itself, and the candidates need trimming."""
    points = rng.normal(size=(600, 64)).astype(np.float32)
    expected = twin_nearest_neighbors(points, 20, points[:9])
    assert_equal(ns.nearest_neighbors(t(points), 20, t(points[:9])), tensors(*expected))


@pytest.mark.parametrize("shape", SHAPES)
def test_lists_of_pairs_equal_their_twin(backend, rng, shape):
    points, _, batch, _ = given = problem(rng, shape)
    x, y, batch_x, batch_y = tensors(*given)
    for k, r in [(0, 1.0), (1, 0.0), (9, 1.0), (10**12, 2.0)]:
        assert_equal(ns.knn(x, y, k, batch_x, batch_y), t(twin_pairs(*given, k)))
        assert_equal(ns.radius(x, y, r, batch_x, batch_y, k), t(twin_pairs(*given, k, r)))
    k, r = int(rng.choice([1, 6, 20])), float(rng.choice([0, 0.5, 1, 2], p=[0.1, 0.3, 0.3, 0.3]))
    for loop, flow in [(False, "source_to_target"), (True, "target_to_source")]:
        rows = [0, 1] if loop else [1, 0]
        expected = twin_pairs(points, None, batch, None, k, None, loop)
        assert_equal(ns.knn_graph(x, k, batch_x, loop, flow), t(expected[rows]))
        expected = twin_pairs(points, None, batch, None, k, r, loop)
        assert_equal(ns.radius_graph(x, r, batch_x, loop, k, flow), t(expected[rows]))
        drawn = ns.radius_graph(x, r, batch_x, loop, k, flow, select="random")[rows].cpu().numpy()
        assert (drawn[0] == expected[0]).all()
        assert np.count_nonzero(drawn[0] == drawn[1]) == (len(x) if loop and r else 0)


@pytest.mark.parametrize("shape", SHAPES)
def test_fps_equals_its_twin(backend, rng, shape):
    points, _, batch, _ = problem(rng, shape)
    x, batch_x = tensors(points, batch)
    groups = np.zeros(len(points)) if batch is None else batch
    items = [np.flatnonzero(groups == item) for item in np.unique(groups)]
    expected = [twin_fps(points, own, min(len(own), 150), 0) for own in items]
    assert_equal(ns.fps(x, batch_x, count=150, random_start=False), [*itertools.chain(*expected)])
    picks = ns.fps(x, batch_x, 0.25).tolist()
    for own in items:
        count = math.ceil(len(own) / 4)
        assert picks[:count] == twin_fps(points, own, count, own.tolist().index(picks[0]))
        picks = picks[count:]
    assert picks == []


def test_fps_takes_the_arguments_of_torch_cluster(backend):
    x, batch = torch.arange(130.0)[:, None], ints([0] * 100 + [2] * 30)
    assert len(ns.fps(x)) == 65
    assert len(ns.fps(x, batch, 0.1)) == 10 + 3
    assert sorted(ns.fps(torch.zeros(130, 2), ratio=1).tolist()) == list(range(130))
    for items in ({"batch": batch}, {"ptr": [0, 100, 100, 130]}):
        picks = ns.fps(x, ratio=t([0.02, 1, 0.1]), random_start=False, **items)
        assert_equal(picks, [0, 99, 100, 129, 114])


def test_fps_takes_one_count_or_one_for_each_item(backend):
    x, batch = torch.rand(30, 3), ints([0, 1, 3]).repeat_interleave(10)
    assert_equal(batch[ns.fps(x, batch, count=t(3))].bincount(), [3, 3, 0, 3])
    whole = ns.fps(x, batch, count=10, seed=1).tolist()
    for count in ([4, 0, 7, 2**62], t([4, 0, 7, 99]).int()):
        assert_equal(ns.fps(x, batch, count=count, seed=1), whole[:4] + whole[20:])
    for count, kind, words in [
        ([1, 1, 1], IndexError, r"batch\[20\] is 3"),
        ([1, -1, 1, 1], ValueError, "count must not be negative"),
        ([[1, 1], [1, 1]], ValueError, "count must be one number or one for each batch item"),
        (1.5, TypeError, "count must hold integers"),
    ]:
        with pytest.raises(kind, match=words):
            ns.fps(x, batch, count=count)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nearest_to_equals_its_twin(backend, rng, dtype):
    """A coarse lattice has many ties."""
    points = (rng.integers(9, size=(800, 3)) / 10).astype(dtype)
    points[rng.integers(800, size=3), 1] = np.nan, np.inf, -np.nan
    centre = rng.random(3).round(1)
    order = squared_distances(points, centre.astype(dtype)).argsort(kind="stable")
    for k in (0, 1, int(rng.integers(800)), 799, 900):
        found = ns.ops.neighbors.nearest_to(t(points), centre.tolist(), k)
        assert_equal(found, sorted(order[:k].tolist()))


def test_a_random_start_is_uniform_and_its_items_own(backend):
    x, batch = torch.rand(4000, 3), torch.arange(4000) % 1000
    starts = ns.fps(x, batch, count=1, seed=5)
    assert ((starts // 1000).bincount() - 250).abs().max() < 60
    assert_equal(ns.fps(x[7::1000], batch[7::1000], count=1, seed=5), starts[7:8] // 1000)


def test_a_random_ball_is_a_uniform_subset(backend):
    x, y = torch.arange(12.0)[:, None], torch.zeros(3000, 1)
    rows = ns.radius(x, y, 5.5, max_num_neighbors=2, select="random", seed=1)[1].view(-1, 2)
    pairs, counts = rows.unique(dim=0, return_counts=True)
    assert_equal(pairs, [list(pair) for pair in itertools.combinations(range(6), 2)])
    assert (counts - 200).abs().max() < 60


@pytest.mark.parametrize("beside", [0, 1000, 40_000], ids=["grid", "often given up", "no grid"])
def test_a_crowded_ball_is_a_uniform_subset_of_its_own(backend, beside):
    """The points in reach lie in all cells around the queries, among those of another item. More
    points, just out of reach, make tries fail, or are too many to repay a grid."""
    corners = torch.cartesian_prod(*[t([-0.02, 0.5, 1.03])] * 3)
    count, queries = (330, 2000) if beside > 9999 else (27, 3510)
    own = corners.repeat(13, 1)[:count]
    x = torch.cat([own, own, torch.full((beside, 3), 1.9)])
    batch = torch.cat([torch.zeros(count), torch.ones(count), torch.zeros(beside)]).long()
    order = torch.randperm(len(x))
    y, items = torch.full((queries, 3), 0.5), torch.zeros(queries, dtype=torch.long)
    rows = ns.radius(x[order], y, 1, batch[order], items, 2, select="random", seed=1)[1]
    picks = order[rows].view(queries, 2).sort().values
    assert picks.max() < count and (picks[:, 0] < picks[:, 1]).all()
    assert_uniform(picks.flatten().bincount(minlength=count))
    # Each pair is as likely, within a query and from one query to the next.
    pairs = torch.bincount(picks[:, 0] * count + picks[:, 1], minlength=count**2).view(count, -1)
    assert_uniform(pairs[torch.ones_like(pairs).triu(1) > 0])
    either = picks.gather(1, torch.randint(2, (queries, 1))).view(-1, 2)
    assert_uniform(torch.bincount(either[:, 0] * count + either[:, 1], minlength=count**2))


def assert_uniform(counts):
    """Chi-squared is within four standard deviations of its mean."""
    mean, freedom = counts.double().mean(), len(counts) - 1
    assert abs((counts - mean).square().sum() / mean - freedom) < 4 * math.sqrt(2 * freedom)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_random_choice_is_in_reach_and_by_lots_unless_crowded(backend, rng, shape):
    points, queries, batch, query_batch = given = problem(rng, shape)
    x, y, batch_x, batch_y = tensors(*given)
    k, r = int(rng.choice([1, 5, 40])), float(rng.choice([1, 4]))
    pairs = ns.radius(x, y.double(), r, batch_x, batch_y, k, select="random", seed=5)
    edges = ns.radius_graph(x, r, batch_x, False, k, "target_to_source", select="random", seed=5)
    for found, balls in [
        (pairs, ranked(points.astype(float), queries.astype(float), batch, query_batch)),
        (edges, ranked(points, None, batch, None)),
    ]:
        owners, members = found.cpu().numpy()
        for row, (ids, distances) in enumerate(balls):
            near, chosen = ids[distances < r**2].tolist(), members[owners == row].tolist()
            if len(near) < 8 * k:
                assert chosen == twin_lots(near, twins.stream_of(5, row), k)
            else:
                assert len(chosen) == k and chosen == sorted(set(chosen) & set(near))


@pytest.mark.parametrize("queries", [3, 300], ids=["no grid", "grid"])
def test_a_crowded_query_draws_no_lots(backend, queries):
    """Lots would read the whole ball."""
    x = torch.rand(3000, 3)
    rows = ns.radius(x, x[:queries], 2, max_num_neighbors=9, select="random", seed=5)[1].view(-1, 9)
    for row in range(3):
        assert rows[row].tolist() != twin_lots(range(3000), twins.stream_of(5, row), 9)


def test_only_a_random_choice_draws_a_seed(backend):
    x, state = torch.arange(9.0)[:, None], torch.get_rng_state()
    ns.radius(x, x, 2, max_num_neighbors=1), ns.fps(x, random_start=False)
    assert torch.equal(state, torch.get_rng_state())


def test_r_max_is_inclusive_and_radius_is_not(backend):
    for r, dtype in itertools.product([0.1, 0.3, 0.7, 2.0], [torch.float32, torch.float64]):
        assert_equal(ns.nearest_neighbors(t([[0], [r]], dtype=dtype), 1, r_max=r)[0], [[1], [0]])
    assert ns.radius_graph(t([[0.0], [2.0]]), 2).shape == (2, 0)


def test_float64_keeps_millimetres_far_away(backend):
    points = 5e6 + t([[0.0], [0.002], [0.003]], dtype=torch.float64)
    index, squares = ns.nearest_neighbors(points, 1)
    assert_equal(index, [[1], [2], [1]])
    torch.testing.assert_close(squares.sqrt()[:, 0], points.new_tensor([0.002, 0.001, 0.001]))
    assert_equal(ns.nearest(t([[5e6]]), points.flip(0)), [2])
    assert_equal(ns.nearest(points[:1] + 0.26, t([[5e6], [5e6 + 0.5]])), [1])


def test_cosine_ignores_lengths(backend):
    x = t([[9.0, 0], [0.1, 0.1], [0, 3], [1, 0.1]])
    assert_equal(ns.knn(x, t([[0.2, 0.0]]), 3, cosine=True)[1], [0, 3, 1])
    assert_equal(ns.knn_graph(x, 1, cosine=True)[0], [3, 3, 1, 0])


def test_nothing_to_find(backend):
    none, two = torch.zeros(0, 3), torch.zeros(2, 3)
    assert_equal(ns.nearest_neighbors(none, 2, two), [[[-1, -1]] * 2, [[-1.0, -1.0]] * 2])
    assert ns.nearest_neighbors(none, 2)[0].shape == (0, 2)
    assert ns.nearest_neighbors(two, 0)[1].shape == (2, 0)
    assert ns.knn(none, two, 2).shape == ns.radius(two, none, 1).shape == (2, 0)
    assert ns.fps(none).shape == ns.fps(two, count=0).shape == ns.nearest(none, two).shape == (0,)


@pytest.mark.parametrize("cylindrical", [False, True])
def test_radius_nodes_equals_its_twin(backend, rng, cylindrical):
    n = length(rng)
    # A lattice has many equal distances, and sorted rows let whole boxes be skipped.
    pos = t(rng.integers(0, 9, (n, int(rng.choice([2, 3, 3]))))).to(FLOAT_TYPES[rng.integers(4)])
    pos = pos[pos[:, 0].argsort()] if rng.random() < 0.5 else pos
    seeds = rng.integers(n, size=4).tolist()
    batch = rng.integers(2, size=n).tolist() if rng.random() < 0.5 else None
    for r, k_max in [(2.0, None), (3.5, 7), (0.0, None), (float("inf"), 1), (2.0, 0)]:
        result = ns.radius_nodes(pos, seeds, r, batch and ints(batch), k_max, cylindrical)
        assert_equal(result, twin_radius_nodes(pos.tolist(), seeds, r, batch, k_max, cylindrical))


def test_a_seed_is_in_its_ball_however_small(backend):
    assert_equal(ns.radius_nodes(t([[0.0], [1.0]]), [1], 1e-200), [[1], [0, 1]])


@pytest.mark.parametrize("cylindrical", [False, True])
def test_many_seeds_get_the_balls_of_few(backend, rng, cylindrical):
    pos, batch = t(rng.integers(9, size=(900, 3)) * 0.1).float(), t(rng.integers(-1, 1, 900))
    seeds = t(rng.integers(900, size=90))
    for r, items, k_max in [(0.2, None, None), (0.3, batch, 7), (0.0, None, None), (9, None, 400)]:
        idx, pointers = ns.radius_nodes(pos, seeds, r, items, k_max, cylindrical)
        few = [ns.radius_nodes(pos, own, r, items, k_max, cylindrical) for own in seeds.split(45)]
        assert_equal(idx, torch.cat([part for part, _ in few]))
        assert_equal(pointers.diff(), torch.cat([bounds.diff() for _, bounds in few]))


@pytest.mark.unchecked
def test_knn_interpolate(backend):
    x = t([[1.0, 0], [5, 2], [math.nan, 1], [7, 7]], dtype=torch.float64)
    pos, batch = t([[0.0], [3], [1], [9]]), ints([0, 0, 1, 3])
    at, items = t([[1.0], [3], [0], [0]], requires_grad=True), ints([0, 0, 2, 3])

    def interpolate(features):
        return ns.knn_interpolate(features, pos, at, batch, items)

    torch.testing.assert_close(interpolate(x), x.new_tensor([[1.8, 0.4], [5, 2], [0, 0], [7, 7]]))
    assert interpolate(x.half()).dtype == torch.half
    assert torch.autograd.gradcheck(interpolate, x.nan_to_num().requires_grad_())


@pytest.mark.parametrize("is_batched", [False, True])
def test_interpolating_from_no_points_gives_zeros(backend, is_batched):
    items = (ints([]), ints([0, 1])) if is_batched else ()
    out = ns.knn_interpolate(torch.zeros(0, 4), torch.zeros(0, 3), torch.rand(2, 3), *items)
    assert_equal(out, [[0] * 4] * 2)


@pytest.mark.parametrize("has_queries", [False, True])
@pytest.mark.parametrize("shape", [(), (3,)])
def test_distances_have_the_gradient_of_their_formula(backend, has_queries, shape):
    points = torch.rand(30, *shape, dtype=torch.float64, requires_grad=True)
    queries = torch.rand(9, *shape, dtype=torch.float64, requires_grad=True)
    clouds = (points, queries) if has_queries else (points,)
    reach = 0.3 if shape else 0.05
    index, squares = ns.nearest_neighbors(points, 4, queries if has_queries else None, reach)
    assert (index < 0).any() and (index >= 0).any()
    formula = (points[index] - clouds[-1][:, None]).square().reshape(*index.shape, -1).sum(2)
    # The root of the padding is NaN, which must reach no point.
    actual = torch.autograd.grad(squares.sqrt().nansum(), clouds)
    torch.testing.assert_close(
        actual, torch.autograd.grad(formula[index >= 0].sqrt().sum(), clouds)
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
def test_the_gradient_of_distances_has_its_clouds_type(backend, dtype):
    moving, fixed = t([[1.0, 2]], dtype=dtype, requires_grad=True), ints([[0, 0], [3, 3]])
    for points, queries, expected in [
        (moving, fixed, [[-2, 2]]),
        (fixed, moving, [[2, 4]]),
        (fixed[:0], moving, [[0, 0]]),
        (moving, fixed[:0], [[0, 0]]),
    ]:
        (grad,) = torch.autograd.grad(ns.nearest_neighbors(points, 1, queries)[1].sum(), moving)
        assert (grad.dtype, grad.tolist()) == (dtype, expected)


def test_fps_takes_its_points_under_either_name():
    pos = torch.rand(20, 3)
    assert_equal(ns.fps(x=pos, ratio=0.2, seed=1), ns.fps(src=pos, ratio=0.2, seed=1))
    with pytest.raises(TypeError, match="src or x, not both"):
        ns.fps(pos, x=pos)
    with pytest.raises(TypeError, match="src must be of type Tensor, not None"):
        ns.fps(ratio=0.2)


ERRORS = [
    (lambda x: ns.nearest_neighbors(x.log(), 1), "points must be finite, but row 1 holds -inf"),
    (lambda x: ns.nearest_neighbors(x, 1, x / x), "queries must be finite, but row 1 holds nan"),
    (lambda x: ns.fps(1 / x), "src must be finite, but row 1 holds inf"),
    (lambda x: ns.radius(x, x / x, 1), "y must be finite, but row 1"),
    (lambda x: ns.nearest_neighbors(x, -1), "k must not be negative"),
    (lambda x: ns.nearest_neighbors(x, 1, r_max=-1), "r_max must not be negative"),
    (lambda x: ns.nearest_neighbors(x, 1, x, None, ints([0, 0])), "both batch and query_batch"),
    (lambda x: ns.knn(x, x[:, :1], 1), "y has 1 columns, but x has 2"),
    (lambda x: ns.knn_graph(x, 1, ints([0])), "batch has length 1, but x has length 2"),
    (lambda x: ns.knn_graph(x[None], 1), r"x must have the shape \[points, axes\]"),
    (lambda x: ns.knn_graph(x, 1, flow="up"), "flow must be one of .* not 'up'"),
    (lambda x: ns.radius(x, x, 1, select="first"), "select must be one of .* not 'first'"),
    (lambda x: ns.nearest(x, x, ints([0, 1]), ints([0, 0])), "1 points of x have no point of y"),
    (lambda x: ns.fps(x, ratio=1.5), "ratio must be from 0 to 1, but is 1.5"),
    (lambda x: ns.fps(x, ratio=0.5, count=1), "ratio or count, not both"),
    (
        lambda x: ns.knn_interpolate(x[:1], x, x),
        r"x has the shape \[1, 2\], but pos_x has \[2, 2\]",
    ),
]


@pytest.mark.parametrize(("call", "words"), ERRORS, ids=[words for _, words in ERRORS])
def test_errors_name_the_cause(backend, call, words):
    with pytest.raises(ValueError, match=words):
        call(t([[1.0, 2], [3, 0]]))
