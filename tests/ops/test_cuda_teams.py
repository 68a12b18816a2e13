"""Inputs on each side of the limits of the CUDA kernels that give a warp or a block to one query,
item or edge. The cross-check holds every call to the C kernels' bits."""

import pytest
import torch
from checks import assert_equal
from inputs import ints

import torch_nagsample as ns
from torch_nagsample.ops import geometry


def lattice_points(count, axes=3, side=12):
    """With many equal distances, all exact in float32."""
    return torch.randint(side, (count, axes)).float()


def nearest_by_sorting(points, queries, k):
    return (queries[:, None] - points).square().sum(2).argsort(dim=1, stable=True)[:, :k]


@pytest.mark.parametrize("k", [31, 32, 33, 63, 64, 65, 128, 129])
def test_counts_around_what_a_warp_holds(backend, k):
    points, queries = lattice_points(1100), lattice_points(40)
    expected = nearest_by_sorting(points, queries, k)
    assert_equal(ns.nearest_neighbors(points, k, queries)[0], expected)
    assert_equal(ns.radius(points, queries, 99, None, None, k)[1], expected.sort().values.ravel())
    drawn = ns.radius(points, queries, 99, None, None, k, select="random")[1].view(40, k)
    assert (drawn.diff() > 0).all()


@pytest.mark.parametrize(("axes", "queries"), [(3, 1), (3, 32), (9, 33)])
def test_a_few_queries_share_out_their_points(backend, axes, queries):
    points, asking = lattice_points(5000, axes), lattice_points(queries, axes)
    for k in (1, 64):
        expected = nearest_by_sorting(points, asking, k)
        assert_equal(ns.nearest_neighbors(points, k, asking)[0], expected)


def test_enough_queries_to_be_sorted(backend):
    points, queries = lattice_points(20), lattice_points(2**15)
    assert_equal(ns.nearest(queries, points), nearest_by_sorting(points, queries, 1)[:, 0])


@pytest.mark.parametrize("size", [128, 129, 2**17, 2**17 + 1])
def test_farthest_points_around_the_nodes_that_a_block_tests(backend, size):
    points = lattice_points(size, side=300)
    gaps, expected = torch.full((size,), torch.inf), [0]
    while len(expected) < 12:
        gaps = gaps.minimum((points - points[expected[-1]]).square().sum(1))
        expected.append(int((gaps == gaps.max()).nonzero()[0]))
    assert_equal(ns.fps(points, count=12, random_start=False), expected)


@pytest.mark.thorough
def test_farthest_points_of_items_that_share_high_nodes(backend):
    batch = torch.repeat_interleave(ints([70, 1_100_000, 140_000]))
    picks = ns.fps(torch.rand(len(batch), 2), batch, count=5)
    assert_equal(batch[picks.unique()].bincount(), [5, 5, 5])


@pytest.mark.parametrize("sizes", [(32, 33), (1024, 1024), (1024, 1025), (3, 2700)])
@pytest.mark.parametrize("se_ratio", [0.3, 1.0])
def test_edges_around_the_size_for_a_block(backend, sizes, se_ratio):
    parts = [torch.rand(size, 3) + shift for size, shift in zip(sizes, (0, 2))]
    given = torch.cat(parts).T, ints([0, sizes[0], sum(sizes)]), ints([[0, 1], [1, 0]])
    anchors = geometry.segment_anchors(*given, torch.stack([part.mean(0) for part in parts]), 3)
    rules = dict.fromkeys(["halfspace_filter", "bbox_filter", "target_pc_flip"], True)
    offsets = geometry.subedge_offsets(
        *given, anchors, se_ratio=se_ratio, se_min=20, margin=2.0, source_pc_sort=False, **rules
    )
    assert (offsets[0, :3] > 1).all() and (offsets[1, :3] < -1).all()


def test_a_partition_whose_tables_are_sized_by_its_cut_edges(backend):
    halves = torch.arange(600) // 300
    edges = torch.randint(300, (2, 2**17)) + torch.arange(2**17) % 2 * 300
    edges = torch.cat([edges, ints([[0, 7], [300, 599]])], 1)
    assert_equal(ns.partition(halves * 9 + torch.rand(600) / 9, edges, 0.1), halves)
