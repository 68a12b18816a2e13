"""Inputs at the edges of the CUDA kernels' tiles, and on each side of their choices of method.

The cross-check holds every call to the C kernels' bits.
"""

import inputs
import numpy as np
import pytest
import torch
from calls import select_arguments
from checks import assert_equal
from inputs import device, ints, t

import torch_nagsample as ns

OPS = torch.ops.nagsample


def around(*sizes):
    return [size + step for size in sizes for step in (-1, 0, 1)]


def index_of(sizes):
    index = torch.repeat_interleave(ints(sizes))
    return index[torch.randperm(len(index))]


@pytest.mark.parametrize("count", [*around(512, 4096), 12_289])
def test_sorts_of_few_and_many_bits(backend, count):
    for groups in (1, 2, 256, 257, 70_000):
        index = torch.randint(groups, (count,))
        assert_equal(ns.group_by(index, groups)[1], index.argsort(stable=True))
    # The first keys share a word with their positions, and the others cannot.
    for bits in (45, 55, 63):
        values = torch.randint(1 - 2**bits, 2**bits - 1, (count // 2,))
        keys = values[torch.randint(len(values), (count,))]
        assert_equal(ns.consecutive_cluster(keys)[0], keys.unique(return_inverse=True)[1])


@pytest.mark.parametrize("count", [*around(64, 128, 1024, 2048), 70_000])
def test_running_sums_and_flags(backend, count):
    sizes = torch.randint(3, (count,))
    pointers = torch.cat([ints([0]), sizes.cumsum(0)])
    assert_equal(
        OPS._gather_segments(pointers, int(pointers[-1]), torch.arange(count))[0], pointers
    )
    ends = torch.randint(5, (2, count))
    kept = ns.edges_to_keep(*ends, ints([1, 1, 2]), ints([3, 3, 0]))
    assert_equal(kept, (~torch.isin(ends[0] * 5 + ends[1], ints([8, 10]))).nonzero()[:, 0])


def test_running_sums_that_wrap_around(backend):
    """Each node's shares add up to nearly 2^62."""
    colptr, row = torch.arange(41) * 127, torch.randint(40, (40 * 127,))
    weights = 1 + torch.rand(len(row)) / 10
    sample = ns.neighbor_sample(colptr, row, torch.arange(40), [9], weights, replace=True)
    assert len(sample.edge_id) == 360


@pytest.mark.parametrize("empty", around(1024))
def test_a_tile_that_spans_many_empty_segments(backend, empty):
    sizes = ints([0, 0, 3, *[0] * (empty - 1), 2000, 0, 1, *[0] * 3000, 5, 0])
    pointers = torch.cat([ints([0]), sizes.cumsum(0)])
    assert_equal(OPS._segment_owners(pointers, 2009, False), torch.repeat_interleave(sizes))


def test_more_tiles_than_blocks_in_a_large_input(backend):
    sizes = ints([3, 4_200_000, 0, 5])
    pointers = torch.cat([ints([0]), sizes.cumsum(0)])
    assert_equal(OPS._segment_owners(pointers, 4_200_008, False).bincount(), sizes)


@pytest.mark.parametrize("columns", [1, 3, 32, 33, 70])
def test_groups_around_the_length_of_a_run(backend, columns):
    sizes = [0, *around(256, 512), 1, 0, 3000, *[200] * 12, *[1] * 300, 257]
    index = index_of(sizes)
    src = torch.randn(len(index), columns, dtype=torch.float64)
    expected = torch.zeros(len(sizes), columns, dtype=torch.float64).index_add(0, index, src)
    assert torch.allclose(ns.aggregate(src, index, "sum"), expected)
    ns.aggregate((src * 2**58).long(), index, "mean")


def test_large_groups_around_a_run_of_runs(backend):
    index = index_of([5, *around(65_536), 300])
    src = torch.randn(len(index), dtype=torch.float64)
    assert torch.allclose(ns.aggregate(src, index, "sum"), index.bincount(src))


def test_cells_that_share_a_line_of_the_cache(backend):
    index, src = torch.randint(5, (3000,)) * 1024, torch.randint(-(2**52), 2**52, (3000,))
    zeros = torch.zeros(4097, dtype=torch.long)
    assert_equal(ns.aggregate(src, index, "sum"), zeros.index_add(0, index, src))
    for ours, theirs in {"min": "amin", "max": "amax"}.items():
        expected = zeros.scatter_reduce(0, index, src, theirs, include_self=False)
        assert_equal(ns.aggregate(src, index, ours), expected)


def test_a_sparse_index_is_refused_before_a_stray_label(backend):
    with pytest.raises(ValueError, match="huge and nearly empty"):
        ns.histogram(ints([9]), ints([2**40]), 3)


def test_the_ends_of_int64_are_not_taken_for_empty_groups(backend):
    ends = [-(2**63), 0, 2**63 - 1]
    for reduction in ("min", "max"):
        assert_equal(ns.aggregate(ints(ends[::2]), ints([0, 2]), reduction), ends)


@pytest.mark.parametrize("count", [300, 2**15])
@pytest.mark.parametrize("spread", [1, 2**50, 2**61])
def test_tallies_by_one_key_and_by_two(backend, count, spread):
    index, values = torch.randint(40, (count,)), torch.randint(-3, 4, (count,))
    assert_equal(
        ns.aggregate(values * spread, index, "vote"), ns.aggregate(values, index, "vote") * spread
    )
    for groups in (None, 41):
        counts = ns.instance_overlaps(index, values * spread, values, index, groups)[2]
        assert counts.sum() == values.sum()


@pytest.mark.parametrize("count", [*around(256, 8192), 25_000])
def test_the_smallest_keys_of_one_segment(backend, count):
    weights = torch.rand(count) * (torch.rand(count) < 0.9)
    for k in (0, 1, count // 2, count - 1, count):
        assert len(ns.weighted_sample(weights, k)) == min(k, weights.count_nonzero())


@pytest.mark.parametrize("k_max", [0, 1, 200, 8500])
@pytest.mark.parametrize("places", [1, 3, 10**6])
def test_the_smallest_keys_of_segments_with_ties(backend, places, k_max):
    sizes = [9000, 250, 8200, 17_000, 1, 3000]
    batch = torch.repeat_interleave(ints(sizes))
    pos = torch.randint(places, (len(batch), 1)) / places
    pointers = ns.radius_nodes(pos, ints(sizes).cumsum(0) - 1, 2.0, batch, k_max)[1]
    assert_equal(pointers.diff(), ints(sizes).clamp(max=k_max))


@pytest.mark.parametrize("scale", [1e-30, 1e-22, 1e-19, 1.0, 1e18, 1e19, 1e36])
def test_the_test_in_float32_drops_no_node(backend, scale):
    pos = (torch.randn(1500, 3, dtype=torch.float64) * scale).float()
    distances = (pos.double() - pos[7].double()).square().sum(1).sqrt()
    for rank in (1, 40, 1499):
        r = float(distances.sort().values[rank]) * (1 + 1e-12)
        assert len(ns.radius_nodes(pos, 7, r)[0]) == rank + 1


@pytest.mark.parametrize(
    ("n", "k"), [(5000, 2500), (5000, 4990), (5000, 350), (5000, 200), (10**6, 5000), (2**62, 5000)]
)
def test_dense_and_sparse_subsets(backend, n, k):
    idx = ns.random_subset(n, k, device=device())
    assert len(idx) == k and (idx.diff() > 0).all() and 0 <= idx[0] <= idx[-1] < n


def test_a_sparse_draw_in_which_some_segments_leave_out(backend):
    index = index_of([9, 20_000, 0, 12, 8, 1, 10])
    assert_equal(ns.sparse_sample(index, 8, 8)[1].diff(), [8, 8, 0, 8, 8, 1, 8])


@pytest.mark.parametrize("nodes", around(2**17))
def test_states_that_just_fit_shared_memory_or_do_not(backend, nodes):
    edges = nodes - 1 - torch.randint(300, (2, 25_000)) * 400
    assert len(ns.k_hop_subgraph(nodes - 1, 3, edges, True)[0]) == 300


@pytest.mark.parametrize("nodes", [50, 100_000])
@pytest.mark.parametrize("max_nodes", [None, 45])
def test_more_hops_than_one_launch_holds(backend, nodes, max_nodes):
    colptr, row = torch.arange(nodes + 1) * 2, torch.randint(nodes, (2 * nodes,))
    sample = ns.neighbor_sample(colptr, row, [3, 9, 3], [2, 2] + [1] * 18, max_nodes=max_nodes)
    assert len(sample.nodes.unique()) == len(sample.nodes)


@pytest.mark.parametrize("chosen", range(4))
def test_more_selections_than_one_launch_holds(backend, chosen):
    arguments = select_arguments(inputs.nag(np.random.default_rng(0), point_edges=True))
    size = arguments[0][chosen]
    choices = [torch.randperm(size)[: size * i // 17] for i in range(18)]
    each = [ns.nag_select(chosen, idx, *arguments) for idx in choices]
    expected = [[link for one in lists for link in one] for lists in zip(*each)]
    assert_equal(OPS._nag_select_each(chosen, choices, *arguments), expected)


def test_more_tables_than_one_launch_holds(backend):
    tables, idx = [torch.rand(9, width) for width in range(40)], ints([8, 0, 8])
    assert_equal(OPS._gather_rows(tables, idx, True), [table[idx] for table in tables])
    with pytest.raises(IndexError, match=r"idx\[0\] is 9"):
        ns.gather_rows(tables[:1], idx + 1)


@pytest.mark.unchecked
@pytest.mark.parametrize("bad", [-1, 3, 2**40])
def test_a_bad_index_that_was_trusted_stays_in_bounds(backend, bad):
    """The CPU checks it anyway. The back ends that stand in for a GPU watch its memory."""
    index, src = ints([2, bad, 0]), t([1.0, 2.0, 4.0])
    for call in (
        lambda: OPS._gather_rows([src], index, True)[0][0] == 4,
        lambda: OPS._group_by(index, 3, True)[1][-1] == 0,
        lambda: OPS._aggregate_each([src, src], index, ["sum", "max"], 3, True)[1][2] == 1,
    ):
        if backend == "cpu":
            with pytest.raises(IndexError):
                call()
        else:
            assert call()


def test_a_selection_trusts_no_link_that_it_has_not_checked(backend):
    scene = inputs.nag(np.random.default_rng(0))
    scene[1].super_index[3] = 10**6
    with pytest.raises(IndexError, match="is 1000000"):
        scene.get_sub_size(2)
