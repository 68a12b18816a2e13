"""Geometric steps, against matrices applied by stock PyTorch."""

import math

import pytest
import torch
from checks import assert_fits, assert_same, uniform
from inputs import FLOAT_TYPES, described_nag, mostly_thorough, t

import torch_nagsample as ns
from torch_nagsample import transforms as T


def matrix_of(step, seed):
    torch.manual_seed(seed)
    return step(ns.Data(pos=torch.eye(3, dtype=torch.float64))).pos


def twin(level, matrix, step):
    normal, stretch = level.normal.double(), 1
    if not isinstance(step, T.RandomAnisotropicScale):
        normal = normal @ matrix
        normal = torch.where(normal[:, 2:] < 0, -normal, normal)
    elif step.legacy:
        normal, stretch = torch.nn.functional.normalize(normal @ matrix), matrix.norm()
    else:
        normal = torch.nn.functional.normalize(normal / matrix.diag())
        stretch = (matrix.norm() / math.sqrt(3)) ** t([1, 1, 1, 0.5])
    moved = {"pos": level.pos.double() @ matrix, "normal": normal}
    if level.has_edges:
        offset, rest = level.edge_attr.double().split([3, 4], 1)
        moved["edge_attr"] = torch.cat([offset @ matrix, rest * stretch], 1)
    return moved


STEPS = [
    T.RandomTiltAndRotate(20, 170),
    T.RandomAnisotropicScale([0.1, 0.5, 0.3], legacy=True),
    T.RandomAnisotropicScale(0.4),
    T.RandomAxisFlip(2, 1),
]


@pytest.mark.parametrize("dtype", FLOAT_TYPES)
def test_each_step_moves_all_levels_by_one_matrix(backend, rng, dtype):
    nag, seed = described_nag(rng, dtype), int(rng.integers(99))
    for step in STEPS:
        matrix = matrix_of(step, seed)
        torch.manual_seed(seed)
        for level, given in zip(step(nag), nag):
            expected = twin(given, matrix, step)
            for key in expected:
                torch.testing.assert_close(level[key], expected[key].to(dtype))
                level[key] = given[key]
            assert_same(level, given)


@pytest.mark.parametrize("legacy", mostly_thorough([False, True], quick=[True]))
def test_the_draws_of_a_rotation(legacy):
    step = T.RandomTiltAndRotate(9, 80, legacy=legacy)
    matrices = torch.stack([matrix_of(step, seed) for seed in range(4000)])
    assert (matrices @ matrices.mT - torch.eye(3)).abs().max() < 1e-6
    axes = (matrices - matrices.mT)[:, [1, 2, 0], [2, 0, 1]] / 2
    angles = (axes.norm(dim=1).asin() * axes[:, 2].sign()).rad2deg()
    assert_fits(((angles + 80) // 8).long().tolist(), uniform(range(20)))
    deviation = (math.radians(9) / 3) ** (0.5 if legacy else 1)
    leans = torch.special.ndtr(axes[:, :2] / axes[:, 2:] / deviation)
    assert_fits(((leans * 4).long() @ t([4, 1])).tolist(), uniform(range(16)))


@pytest.mark.thorough
def test_the_draws_of_scales_and_flips():
    def cells(step):
        factors = torch.stack([matrix_of(step, seed).diag() for seed in range(4000)])
        return (((factors - 0.7) / 0.2).long() @ t([9, 3, 1])).tolist()

    assert set(cells(T.RandomAnisotropicScale(0.3, legacy=True))) == {0, 13, 26}
    assert_fits(cells(T.RandomAnisotropicScale(0.3)), uniform(range(27)))
    signs = [int(matrix_of(T.RandomAxisFlip(1, 0.1), seed)[1, 1]) for seed in range(4000)]
    assert_fits(signs, {-1: 0.1, 1: 0.9})


def test_no_lean_is_no_rotation_only_in_the_legacy_form():
    assert matrix_of(T.RandomTiltAndRotate(0, legacy=True), 0).equal(torch.eye(3).double())
    about_z = matrix_of(T.RandomTiltAndRotate(0), 0)
    assert about_z[2].tolist() == [0, 0, 1] and about_z[0, 1] != 0


def test_attributes_move_by_their_roles():
    data = ns.Data(pos=torch.ones(1, 3), size=torch.ones(1, 3))
    data.set("sensor", torch.ones(1, 3), role="position")
    out = T.RandomAxisFlip(0, 1)(data)
    assert out.sensor.tolist() == [[-1, 1, 1]] and out.size.tolist() == [[1, 1, 1]]


def test_centring(backend, rng):
    nag = described_nag(rng)
    for level, given in zip(T.CenterPosition()(nag), nag):
        torch.testing.assert_close(level.pos, given.pos - nag[0].pos.mean(0))
        assert level.pos_offset is given.pos_offset


@pytest.mark.parametrize("step", [*STEPS[:2], T.CenterPosition(), T.Compose(STEPS)])
def test_bad_input_names_the_step_and_changes_nothing(backend, step):
    name = type(getattr(step, "transforms", [step])[0]).__name__
    data = ns.Data(pos=t([[0, 1, 2], [3, math.nan, 5]]))
    before = data.clone()
    with pytest.raises(ValueError, match=f"{name}: pos must be finite.*nan"):
        step(ns.NAG([data]))
    assert_same(data, before)
    with pytest.raises(ValueError, match=f"{name}: level 0 has no pos"):
        step(ns.Data(x=torch.ones(2)))


def test_other_edge_attributes_are_refused():
    data = ns.Data(pos=torch.ones(1, 3), edge_index=t([[0], [0]]), edge_attr=torch.ones(1, 18))
    with pytest.raises(ValueError, match="edge_attr must have 7 columns"):
        STEPS[0](data)
