import numpy as np
import preprocessing_twins as twins
import pytest
import torch
from checks import assert_equal
from inputs import ints, t

from torch_nagsample.ops import shapes


def assert_near(actual, expected, tolerance=1e-4):
    np.testing.assert_allclose(actual.cpu().numpy(), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("search", [(5, -1, 0), (4, 3, 7)], ids=["whole", "least entropy"])
def test_shapes_equal_their_twin(backend, rng, search):
    pos = rng.normal(size=(60, 3)) * [3, 1, 0.2] @ np.linalg.qr(rng.normal(size=(3, 3)))[0] + 5e6
    rows = np.stack([rng.permutation(np.delete(np.arange(60), i))[:14] for i in range(60)])
    rows[rng.random(rows.shape) < rng.random((60, 1))] = -1
    sets = [[i, *row[row >= 0]] for i, row in enumerate(rows)]
    expected = [twins.shape(pos[own], *search) for own in sets]
    found = shapes.describe_shapes(t(pos), t(rows), None, True, *search)
    assert_near(torch.cat(list(found.values()), 1), expected)
    pointers = t(np.cumsum([0, *map(len, sets)]))
    found = shapes.describe_shapes(t(pos), t(np.concatenate(sets)), pointers, False, *search)
    assert_near(torch.cat(list(found.values()), 1), expected)


def test_logarithms_and_powers(backend, rng):
    values = 10 ** rng.uniform(-9, 9, 200)
    assert_near(shapes.log(t(values)), np.log(values), 1e-13)
    for exponent in (1 / 3, 2.4):
        assert_near(shapes.power(t(values), exponent) / t(values**exponent), 1, 1e-13)


def test_counts_on_planes(backend, rng):
    axes, planes = rng.integers(9, size=(3, 2500)), rng.integers(-1, 2, (7, 3))
    expected = (abs(planes[:, :2] @ axes[:2] + planes[:, 2:] - axes[2]) <= 1).sum(1)
    assert_equal(shapes.count_on_planes(t(axes).float(), t(planes).float(), 1), t(expected))


@pytest.mark.parametrize("flags", ["1110", "0010", "0100", "1001"])
def test_anchors_and_offsets_equal_their_twins(backend, rng, flags):
    parts = [rng.random((size, 3)) * [4, 2, 1] + rng.random(3) * 4 for size in (1, 9, 70, 400)]
    parts = [part.astype(np.float32).astype(np.float64) for part in parts]
    pointers = np.cumsum([0, *map(len, parts)])
    edges = np.array([[0, 1, 1, 2, 3], [1, 2, 3, 3, 2]])
    given = t(np.concatenate(parts).T).float(), t(pointers), t(edges)
    anchors = shapes.segment_anchors(*given, t(np.stack([p.mean(0) for p in parts])).float(), 3)
    ends = [twins.anchors(parts[a], parts[b], 3) for a, b in edges.T]
    assert_equal(anchors, t(np.transpose(ends) + pointers[edges]))

    names = "halfspace_filter", "bbox_filter", "target_pc_flip", "source_pc_sort"
    rules = {"se_ratio": 0.25, "se_min": 5, "margin": 0.4} | {
        n: f == "1" for n, f in zip(names, flags)
    }
    expected = [
        twins.offsets(parts[a], parts[b], *pq, *rules.values()) for (a, b), pq in zip(edges.T, ends)
    ]
    assert_near(shapes.subedge_offsets(*given, anchors, **rules), expected)


def test_an_edge_to_an_empty_segment_is_an_error(backend):
    with pytest.raises(ValueError, match="edge 1 joins a segment that is missing or has no points"):
        shapes.segment_anchors(
            torch.rand(3, 4), ints([0, 2, 4, 4]), ints([[0, 1], [1, 2]]), torch.rand(3, 3), 1
        )
