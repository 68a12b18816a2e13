"""The stand-ins for SPT's compiled packages, against twins and, where installed, the real ones."""

import numpy as np
import pytest
import torch
from checks import assert_equal
from numpy.testing import assert_array_equal
from torch.nn.functional import conv3d

import torch_nagsample as ns
from torch_nagsample.spt._stand_ins import cut_pursuit, pgeof, torchsparse

# SPT's own arguments.
SETTINGS = {"cp_dif_tol": 1e-2, "cp_it_max": 15, "split_damp_ratio": 0.7, "verbose": False}
SETTINGS |= {
    "max_num_threads": 1,
    "compute_Time": True,
    "compute_List": True,
    "compute_Graph": True,
}


def neighborhoods(rng):
    """Points, and sets of 4 to 30 near ones in CSR form."""
    xyz = (rng.normal(size=(200, 3)) * [3, 2, 1]).astype("f4")
    table = ns.nearest_neighbors(torch.from_numpy(xyz), 30)[0].numpy()
    sizes = rng.integers(4, 31, len(xyz))
    members = table[np.arange(30) < sizes[:, None]]
    return xyz, members.astype("u4"), np.r_[0, sizes.cumsum()].astype("u4")


def test_the_columns_of_shapes(rng):
    xyz, members, pointers = neighborhoods(rng)
    found = pgeof.compute_features(xyz, members, pointers, 8)
    assert found.dtype == np.float32 and found.shape == (200, 11)
    for row, near in zip(found, np.split(xyz[members], pointers[1:-1])):
        values, vectors = np.linalg.eigh(np.cov(near.T, bias=True))
        c, b, a = np.sqrt(values)
        ratios = np.array([a - b, b - c, c]) / (a + 1e-3)
        sizes = [a, np.sqrt(a * b + 1e-6), np.cbrt(a * b * c + 1e-9), c / (a + b + c + 1e-3)]
        found_here = [*row[:3], abs(row[4:7] @ vectors[:, 0]), *row[7:]]
        expected = np.array([*ratios, 1, *sizes]) * (len(near) >= 8)
        np.testing.assert_allclose(found_here, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("compute_features", (1,)),
        ("compute_features", (8,)),
        ("compute_features_optimal", (4, 5, 10)),
    ],
)
def test_pgeof(rng, name, options):
    peer, given = pytest.importorskip("pgeof"), neighborhoods(rng)
    ours, theirs = (getattr(one, name)(*given, *options, verbose=False) for one in (pgeof, peer))
    np.testing.assert_allclose(ours, theirs[:, :11], atol=1e-3)


def test_the_forward_star():
    edges = np.array([[2, 0], [0, 3], [2, 1], [0, 1]])
    found = cut_pursuit.edge_list_to_forward_star(4, edges)
    assert_equal([part.tolist() for part in found], [[0, 2, 2, 4, 4], [3, 1, 0, 1], [2, 0, 3, 1]])


def test_grid_graph(rng):
    peer, edges = pytest.importorskip("grid_graph"), rng.integers(40, size=(100, 2))
    expected = peer.edge_list_to_forward_star(43, edges)
    for pair in zip(cut_pursuit.edge_list_to_forward_star(43, edges), expected, strict=True):
        assert_array_equal(*pair)


def cut_plain_runs(solve, rng, has_probabilities):
    """Cuts a chain of four runs of 10 like nodes, the last of which is not joined to the others.

    Only the last three rows tell the runs apart: the first is noise of almost no weight.
    """
    run = np.arange(40) // 10
    shares = np.eye(3)[run % 3] * 0.85 + 0.05
    y = np.asfortranarray(np.c_[rng.normal(size=40) * 9, shares].T, "f4")
    edges = np.delete(np.c_[:39, 1:40], 29, 0)
    pointers, targets, _ = cut_pursuit.edge_list_to_forward_star(40, edges)
    weights, sizes = rng.uniform(0.2, 0.4, 38).astype("f4"), rng.uniform(1, 2, 40).astype("f4")
    loss, scales = (1, [1e-6, 1]) if has_probabilities else (4, [1e-6, 1, 1, 1])
    segments, means, members, (starts, ends, sums), times = solve(
        loss,
        y,
        pointers.astype("u4"),
        targets.astype("u4"),
        edge_weights=weights,
        vert_weights=sizes,
        coor_weights=np.array(scales, "f4"),
        min_comp_weight=3,
        **SETTINGS,
    )
    ids = segments[::10].astype(int)
    assert_array_equal(segments, ids[run])
    assert_array_equal([sorted(members[i]) for i in ids], np.arange(40).reshape(4, 10))
    expected = [np.average(y[:, run == i], 1, sizes[run == i]) for i in range(4)]
    np.testing.assert_allclose(means.T[ids], expected, atol=1e-4)
    pairs = np.c_[np.repeat(range(4), np.diff(starts).astype(int)), ends].astype(int)
    links = {tuple(sorted(ids.argsort()[pair])): weight for pair, weight in zip(pairs, sums)}
    loop = np.finfo("f4").eps
    assert links == pytest.approx({(0, 1): weights[9], (1, 2): weights[19], (3, 3): loop})
    assert means.dtype == sums.dtype == np.float32 and times[-1] >= times[0] >= 0


@pytest.mark.parametrize("has_probabilities", [False, True])
@pytest.mark.parametrize("is_real", [False, True])
def test_cut_pursuit(rng, is_real, has_probabilities):
    module = pytest.importorskip("pycut_pursuit.cp_d0_dist") if is_real else cut_pursuit
    cut_plain_runs(module.cp_d0_dist, rng, has_probabilities)


@pytest.mark.parametrize(("weights", "count"), [(9.0, 1), (0.01, 3), (np.array([-9.0, 9]), 2)])
def test_edge_weights_may_be_one_number_or_negative(weights, count):
    y, star = np.array([[0, 1, 2]], "f4"), (np.array([0, 1, 2, 2]), np.array([1, 2]))
    assert len(cut_pursuit.cp_d0_dist(1, y, *star, edge_weights=weights)[2]) == count


@pytest.mark.parametrize("size", [1, 3, 7])
def test_a_sparse_convolution_is_a_dense_one_at_the_occupied_cells(rng, size):
    """torchsparse itself cannot be imported without a GPU."""
    cells = torch.from_numpy(rng.permutation(np.argwhere(rng.random((2, 5, 6, 4)) < 0.4)))
    x = torch.randn(len(cells), 2, dtype=torch.float64, requires_grad=True)
    layer = torchsparse.Conv3d(2, 3, size, bias=True).double()
    found = layer(torchsparse.SparseTensor(coords=cells.int() - 3, feats=x)).F

    grid = x.new_zeros(2, 5, 6, 4, 2).index_put(tuple(cells.T), x)
    # The kernel's offsets are ordered by z, y and x.
    weight = layer.kernel.view(size, size, size, 2, 3).permute(4, 3, 2, 1, 0)
    dense = conv3d(grid.movedim(4, 1), weight, layer.bias, padding="same")
    expected, seed = dense.movedim(1, 4)[tuple(cells.T)], torch.randn_like(found)
    torch.testing.assert_close(
        *((y, torch.autograd.grad(y, [x, *layer.parameters()], seed)) for y in (found, expected))
    )


def test_sparse_activations_and_sums():
    x = torchsparse.SparseTensor(torch.tensor([[-2.0, 3]]), torch.zeros(1, 4, dtype=torch.int))
    assert_equal((torchsparse.LeakyReLU(0.5)(x) + torchsparse.ReLU()(x)).F, [[-1, 6]])
    assert torchsparse.SiLU()(x).F.equal(torch.nn.functional.silu(x.F))


@pytest.mark.parametrize("setting", ["kernel_size", "stride", "dilation"])
def test_other_convolutions_are_refused(setting):
    with pytest.raises(ValueError, match="odd kernel_size, and a stride and dilation of 1"):
        torchsparse.Conv3d(2, 2, **{setting: 2})
