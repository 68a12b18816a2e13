"""Renumbering, listing and reducing groups."""

import math
from collections import Counter

import backends
import inputs
import numpy as np
import pytest
import torch
import twins
from checks import assert_equal
from inputs import FLOAT_TYPES, ints, length, t

import torch_nagsample as ns


def calls(given):
    pos, weights, index, below = given.pos, given.weights, given.index, given.below
    groups = given.n // 4
    return {
        "consecutive_cluster": (index,),
        "_consecutive_below": (index, groups),
        "sort_codes": (given.edges,),
        "group_by": (index,),
        "_group_by": (index, groups, False),
        "aggregate": (pos, index),
        "_aggregate_each": ([pos, weights, pos], index, ["mean", "max", "last"], groups, False),
        "_first_holders": (pos.round(), index, pos[:groups].round()),
        "histogram": (below(5), index, 5),
        "instance_overlaps": (index, below(3), below(9), below(4)),
        "_unit_rows": (pos, pos.flip(0)),
    }


# Twins


def twin_consecutive_cluster(values):
    inverse = twins.ranks(values)
    last = {rank: position for position, rank in enumerate(inverse)}
    return inverse, [last[rank] for rank in range(len(last))]


def float_sum(values):
    """In runs of 256, then the runs' sums by the same rule."""
    if len(values) > 256:
        return float_sum([float_sum(values[i : i + 256]) for i in range(0, len(values), 256)])
    total = 0.0
    for value in values:
        total += value
    return total


def twin_reduce(values, how):
    if not values:
        return 0
    if how in ("sum", "mean"):
        if isinstance(values[0], float):
            return float_sum(values) / (len(values) if how == "mean" else 1)
        return sum(values) // (len(values) if how == "mean" else 1)
    if how == "vote":
        return min(Counter(values).items(), key=lambda entry: (-entry[1], entry[0]))[0]
    return {"min": min(values), "max": max(values), "first": values[0], "last": values[-1]}[how]


def twin_instance_overlaps(index, obj, count, y, groups=None):
    rows = []
    for own in twins.members(index, groups):
        pairs = [[i for i in own if obj[i] == name] for name in sorted({obj[i] for i in own})]
        rows.append([(obj[pair[0]], sum(count[i] for i in pair), y[pair[-1]]) for pair in pairs])
    pointers, flat = twins.csr(rows)
    return pointers, *([row[column] for row in flat] for column in range(3))


# Tests


@pytest.mark.parametrize("spread", [1, 50, 10**6, 2**62, "clumps"])
def test_consecutive_cluster(backend, rng, spread):
    n = length(rng) * 3
    if spread == "clumps":
        values = rng.choice([-(2**63), -(2**30), 0, 2**63 - 900], n) + rng.integers(900, size=n)
    else:
        values = rng.choice(rng.integers(-spread, spread, n), n)
    assert_equal(ns.consecutive_cluster(t(values)), twin_consecutive_cluster(values.tolist()))


@pytest.mark.parametrize("start", [-(2**63), 0, 2**63 - 2**24])
@pytest.mark.parametrize("clump", [1, 20])
def test_consecutive_cluster_of_a_sparse_scan(backend, rng, start, clump):
    centres = np.sort(rng.integers(2_000_000, size=2000 // clump)).repeat(clump)
    values = start + centres + rng.integers(30, size=2000)
    assert_equal(ns.consecutive_cluster(t(values)), twin_consecutive_cluster(values.tolist()))


def test_consecutive_cluster_of_buckets_too_large_to_sort_in_cache(backend):
    values = t(np.random.default_rng(0).integers(2**40, size=400_000) ** 2 % 2**30)
    values[0] = 2**62
    assert torch.equal(ns.consecutive_cluster(values)[0], values.unique(return_inverse=True)[1])


def test_group_by(backend, rng):
    index = inputs.index(rng, length(rng))
    for groups in (None, int(index.max()) + 4):
        assert_equal(ns.group_by(index, groups), twins.csr(twins.members(index.tolist(), groups)))


def expected_rows(src, index, how):
    columns = src.reshape(len(src), -1).T.tolist()
    return [
        [twin_reduce([column[i] for i in own], how) for column in columns]
        for own in twins.members(index.tolist())
    ]


@pytest.mark.parametrize("how", ["sum", "mean", "min", "max", "first", "last"])
@pytest.mark.parametrize("is_wide", [False, True])
def test_aggregate_floats_to_the_bit(backend, rng, how, is_wide):
    n, trailing = length(rng), [(), (3,), (2, 2)][rng.integers(3)]
    if is_wide:
        n, trailing = min(n, 600), (int(rng.choice([8, 19])),)
    index = inputs.index(rng, n)
    for dtype in FLOAT_TYPES:
        src = t(rng.normal(size=(n, *trailing)) * 10 ** rng.uniform(-3, 2, (n, *trailing))).to(
            dtype
        )
        exact = np.array(expected_rows(src, index, how), np.float64).reshape(-1, *trailing)
        result = ns.aggregate(src, index, how)
        if dtype == torch.bfloat16:
            torch.testing.assert_close(result, t(exact).to(dtype), rtol=2**-7, atol=0)
        else:
            assert backends.same_bits(result, t(exact.astype(str(dtype)[6:])))


@pytest.mark.parametrize("how", ["sum", "mean", "min", "max", "first", "last", "vote"])
def test_aggregate_integers(backend, rng, how):
    n, width = length(rng), int(rng.choice([1, 3, 4]))
    index = inputs.index(rng, n)
    for dtype in (np.bool_, np.uint8, np.int8, np.uint16, np.int16, np.uint32, np.int32, np.int64):
        pool = rng.integers(-(2**50), 2**50, 5) if dtype != np.bool_ else np.arange(2)
        src = t(rng.choice(pool, (n, width)).astype(dtype))
        result = ns.aggregate(src, index, how)
        assert result.dtype == (torch.long if how == "sum" else src.dtype)
        assert_equal(result, expected_rows(src, index, how))


@pytest.mark.parametrize("columns", [1, 3])
def test_huge_groups_sum_in_runs_of_runs(backend, columns):
    rng = np.random.default_rng(0)
    sizes = [5, 65536, 256, 257, 0, 65537, 70000, 512]
    index = t(rng.permutation(np.repeat(np.arange(len(sizes)), sizes)))
    src = t(rng.normal(size=(len(index), columns)))
    for how in ("sum", "mean", "max"):
        assert_equal(ns.aggregate(src, index, how), expected_rows(src, index, how))
    labels = (src * 40).long()
    assert_equal(ns.aggregate(labels, index, "vote"), expected_rows(labels, index, "vote"))


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (256, 3), (257, 7), (65536 + 257, 1)])
def test_a_single_group_sums_in_the_same_runs(backend, rng, rows, columns):
    src, index = t(rng.normal(size=(rows, columns))), ints([0] * rows)
    for how in ("sum", "mean"):
        assert_equal(ns.aggregate(src, index, how), expected_rows(src, index, how))
    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        narrow = src.to(dtype)
        assert_equal(ns.aggregate(narrow, index), ns.aggregate(narrow, index, num_groups=2)[:1])


def test_wide_rows_sum_in_the_same_runs_as_their_columns(backend):
    rng = np.random.default_rng(0)
    sizes = [5, 256, 257, 0, 65536 + 257, 512]
    index = t(rng.permutation(np.repeat(np.arange(len(sizes)), sizes)))
    src = t(rng.normal(size=(len(index), 1)))
    expected = ns.aggregate(src, index).expand(-1, 8)
    assert_equal(ns.aggregate(src.expand(-1, 8), index), expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("how", ["sum", "mean", "min", "max"])
def test_every_half_value_in_wide_rows(backend, dtype, how):
    """The mean of two neighbouring values is a tie, and that of two which are 16 apart is exact."""
    values = torch.arange(-(2**15), 2**15).short().view(dtype)
    src = torch.stack(
        [values, torch.where(torch.rand(2**16) < 0.8, values.roll(1), values.roll(16))]
    )
    twin = {"sum": torch.sum, "mean": torch.mean, "min": torch.amin, "max": torch.amax}[how]
    result = ns.aggregate(src.view(-1, 32), torch.arange(2048).repeat(2), how).flatten()
    expected = twin(src.double(), 0).to(dtype)
    torch.testing.assert_close(result, expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(("dtype", "large"), [(torch.float16, 2048), (torch.bfloat16, 256)])
@pytest.mark.parametrize("columns", [1, 9])
def test_a_half_sum_is_rounded_once(backend, dtype, large, columns):
    """Float32 would drop the last member, and leave a tie that rounds down."""
    src = t([[large], [1], [2**-24]], dtype=dtype).expand(-1, columns)
    assert_equal(ns.aggregate(src, ints([0, 0, 0]), "sum"), [[large + 2] * columns])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_every_half_value_survives_and_midpoints_round_to_even(backend, dtype):
    values = torch.arange(-(2**15), 2**15).short().view(dtype)
    values = values[~values.isnan()]
    assert torch.equal(ns.aggregate(values, torch.arange(len(values))), values)
    pairs = torch.stack([values[:-1], values[1:]], dim=1)
    means = ns.aggregate(pairs.reshape(-1), torch.arange(len(pairs)).repeat_interleave(2))
    torch.testing.assert_close(
        means, pairs.double().mean(1).to(dtype), rtol=0, atol=0, equal_nan=True
    )


@pytest.mark.parametrize(
    ("values", "dtype", "how", "expected"),
    [
        ([200, 200], torch.uint8, "mean", 200),
        ([-1, -2], torch.int8, "mean", -2),
        ([40000, 40000], torch.float16, "mean", 40000),
        ([40000, 40000], torch.float16, "sum", math.inf),
        ([5000000.5] * 1000, torch.float32, "mean", 5000000.5),
        ([2**63 - 1, 2**63 - 2, 2**63 - 4], torch.long, "mean", 2**63 - 3),
        ([-(2**63), -(2**63) + 1], torch.long, "mean", -(2**63)),
        ([True, True, True, False], torch.bool, "vote", True),
        ([-1, 2, 2], torch.long, "vote", 2),
        ([[1], [2], [2]], torch.long, "vote", [2]),
        ([0, 2**50, 2**50], torch.long, "vote", 2**50),
        ([3, -3], torch.long, "vote", -3),
        ([1 + 2j, 3j], torch.complex64, "last", 3j),
    ],
)
def test_one_group(backend, values, dtype, how, expected):
    assert_equal(ns.aggregate(t(values, dtype=dtype), ints([0] * len(values)), how), [expected])


@pytest.mark.parametrize(
    "values",
    [
        [1_700_000_000 * 10**9] * 8,
        [2**63 - 1, 1],
        [-(2**63), -1],
        [2**62] * 4,
        [2**32 - 1, 2**63 - 2**32 + 1],
    ],
)
def test_an_integer_sum_that_overflows_is_an_error(backend, values):
    """The error names the first such cell, though a later one overflows too."""
    src = ints([[0, value, value] for value in values]).repeat(2, 1)
    index = ints([700] * len(values) + [2] * len(values))
    with pytest.raises(ValueError, match="the sum of group 2 in column 1 overflows int64"):
        ns.aggregate(src, index, "sum")


@pytest.mark.parametrize("total", [2**63 - 1, -(2**63), 0, -1])
def test_an_integer_sum_that_fits_is_exact_in_any_order(backend, rng, total):
    huge = rng.integers(2**62, 2**63, 600)
    values = np.concatenate([huge, -huge, [total]])
    for order in (values, rng.permutation(values)):
        assert_equal(ns.aggregate(t(order), ints([0] * len(order)), "sum"), [total])


@pytest.mark.unchecked
def test_a_mean_counts_beyond_2_to_the_24(backend):
    src = torch.cat([torch.zeros(2**24), torch.ones(2**22)])
    assert ns.aggregate(src, torch.zeros(len(src), dtype=torch.long)).item() == np.float32(0.2)


@pytest.mark.parametrize("how", ["sum", "mean", "min", "max"])
def test_nan_spreads_within_its_group_and_column_only(backend, how):
    src = t([[1, -math.nan, 1], [2, 2, 2], [3, 3, math.inf], [3, 3, -math.inf]])
    expected = [[False, True, False], [False, False, how in ("sum", "mean")]]
    assert_equal(ns.aggregate(src, ints([0, 0, 1, 1]), how).isnan(), expected)


@pytest.mark.unchecked
@pytest.mark.parametrize("how", ["sum", "mean", "first", "last", "min", "max"])
def test_aggregate_gradients(backend, how):
    src, index = (
        torch.rand(6, 2, dtype=torch.float64, requires_grad=True),
        t([3, 0, 3, 1, 0, 3]).int(),
    )
    assert torch.autograd.gradcheck(lambda x: ns.aggregate(x, index, how), src)
    assert torch.autograd.gradgradcheck(lambda x: ns.aggregate(x, index, how), src)


@pytest.mark.parametrize("how", ["min", "max"])
def test_the_first_member_that_holds_an_extreme_gets_its_gradient(backend, how):
    nan = float("nan")
    src = t([[2.0, 1], [7, 0], [2, nan], [2, nan]], requires_grad=True)
    ns.aggregate(src, ints([0, 2, 0, 0]), how).backward(t([[1.0, 2], [3, 4], [5, 6]]))
    assert_equal(src.grad, [[1, 0], [5, 6], [0, 2], [0, 0]])


@pytest.mark.parametrize("columns", [1, 19])
def test_first_holders(backend, rng, columns):
    index = inputs.index(rng, 70)
    values = rng.choice([-1, -0.0, 0, 2**-20, 3, math.inf], (70, columns))
    expected = [
        [min(own, key=column.__getitem__, default=70) for column in values.T]
        for own in twins.members(index.tolist())
    ]
    for src in (t(values).to(dtype) for dtype in FLOAT_TYPES):
        minima = ns.aggregate(src, index, "min")
        assert_equal(ns.ops.group.first_holders(src, index, minima), expected)


def test_the_holder_of_an_extreme_is_found_among_integers_that_float64_rounds_alike(backend):
    src, index = ints([2**60, 2**60 + 1]), ints([0, 0])
    assert_equal(ns.ops.group.first_holders(src, index, ns.aggregate(src, index, "max")), [1])


@pytest.mark.parametrize("strays", ["ignore", "last"])
def test_histogram(backend, rng, strays):
    n = length(rng)
    index, labels = inputs.index(rng, n), rng.integers(-1, 6, n).tolist()
    bins = [label if 0 <= label < 4 else 3 if strays == "last" else None for label in labels]
    expected = [
        [[bins[i] for i in own].count(b) for b in range(4)] for own in twins.members(index.tolist())
    ]
    assert_equal(ns.histogram(ints(labels), index, 4, out_of_range=strays), expected)


def test_histogram_counts_in_int64_and_refuses_a_stray_label(backend):
    assert_equal(ns.histogram(torch.ones(300, dtype=torch.uint8), ints([0] * 300), 2), [[0, 300]])
    with pytest.raises(ValueError, match=r"labels\[1\] is 3.*3 bins"):
        ns.histogram(ints([0, 3, 0]), ints([0, 0, 1]), 3)


@pytest.mark.parametrize("place", [0, 2500, 4999])
def test_histogram_finds_a_stray_label_in_any_slice_of_a_huge_group(backend, place):
    labels = ints([0] * 5000)
    labels[place] = 3
    with pytest.raises(ValueError, match=rf"labels\[{place}\] is 3"):
        ns.histogram(labels, ints([0] * 5000), 3)


@pytest.mark.parametrize(
    "objects", [[-(2**63), -1, 0, 5, 2**62, *range(30)], [-1, 0, 2], range(-3, 61), range(-70, 70)]
)
def test_instance_overlaps(backend, rng, objects):
    """The spans of the objects call for a sort, a table, and bitmaps of one word and of three."""
    n = length(rng)
    index = inputs.index(rng, n).tolist()
    obj = rng.choice(objects, n).tolist()
    columns = index, obj, rng.integers(9, size=n).tolist(), rng.integers(9, size=n).tolist()
    assert_equal(ns.instance_overlaps(*map(ints, columns)), twin_instance_overlaps(*columns))


def test_overlap_counts_that_could_overflow_are_refused(backend):
    zeros = ints([0, 0])
    assert_equal(ns.instance_overlaps(zeros, zeros, ints([2**62 - 1] * 2), zeros)[2], [2**63 - 2])
    with pytest.raises(ValueError, match=r"count\[1\] is 4611686018427387904, .* overflows int64"):
        ns.instance_overlaps(zeros, zeros, ints([1, 2**62]), zeros)


@pytest.mark.parametrize("bits", [0, 3, 20, 62, 63, 64])
def test_sort_codes_is_a_stable_argsort(backend, rng, bits):
    """Wide codes leave CUDA no room to sort all rows at once."""
    values = rng.integers(-(1 << bits >> 1), 1 << bits >> 1 or 1, size=rng.choice([9, 900]))
    codes = rng.choice(values, size=(5, rng.integers(1, 700)))
    expected = codes.argsort(axis=1, kind="stable")
    assert_equal(ns.sort_codes(t(codes)), [t(expected), t(expected.argsort(axis=1))])
    assert_equal(ns.sort_codes(t(codes[0]))[0], t(expected[0]))


@pytest.mark.parametrize("shape", [(0,), (0, 3), (3, 0)])
def test_sort_codes_of_nothing(backend, shape):
    assert [x.shape for x in ns.sort_codes(torch.zeros(shape).long())] == [shape, shape]


def test_sort_codes_refuses_floats_and_more_dimensions(backend):
    with pytest.raises(TypeError, match="codes must hold integers"):
        ns.sort_codes(torch.zeros(3))
    with pytest.raises(ValueError, match=r"codes must be 1-D or 2-D.* \[1, 1, 1\]"):
        ns.sort_codes(ints([[[0]]]))
