"""One lattice for a whole survey, its tiles, and the way back from segments to points."""

from fractions import Fraction

import numpy as np
import pytest
import torch
from checks import assert_equal
from inputs import device, ints, t
from surveys import make_las

import torch_nagsample as ns
from torch_nagsample import transforms as T


def groups(data):
    return sorted(map(sorted, (p.tolist() for p in data.sub.points.split(data.sub.sizes.tolist()))))


def twin_groups(cells):
    found = {}
    for i, cell in enumerate(cells):
        found.setdefault(tuple(cell), []).append(i)
    return sorted(found.values())


@pytest.mark.parametrize("rounding", ["nearest", "floor"])
def test_cells_are_those_of_exact_decimals_whatever_the_file(rng, tmp_path, rounding):
    hundredths = rng.integers(60, size=(400, 3)) + [50_012_300, 600_045_600, 10_000]
    to_cell = round if rounding == "nearest" else int
    expected = twin_groups([[to_cell(Fraction(int(x), 10)) for x in row] for row in hundredths])
    for reach in (1, 7.77, 900):
        corner = hundredths.min(0) / 100 - reach
        make_las([*hundredths / 100, corner], offsets=corner.round(2)).write(tmp_path / "a.las")
        cloud = T.SaveNodeIndex("sub")(ns.read_cloud(tmp_path / "a.las", [])).select(slice(400))
        assert groups(T.GridSampling3D(0.1, rounding=rounding, absolute=True)(cloud)) == expected
        if rounding == "floor":
            assert groups(ns.NAG.from_grid(cloud, [0.1], absolute=True)[1]) == expected


def test_each_item_has_its_own_offset(backend):
    pos = t([[0.4, 0], [1.4, 0]])
    items = [ns.Data(pos=pos, pos_offset=t([x, 0]).double()) for x in (1e6 + 1, 1e6 + 2)]
    batch = ns.collate(items)
    assert_equal(T.GridSampling3D(2, absolute=True)(batch).batch, [0, 1, 1])
    module = ns.nn.GridSampling3D(2, absolute=True)
    assert_equal(torch.jit.script(module)(batch.to_tensors())["batch"], [0, 1, 1])


@pytest.mark.parametrize("overlap", [0, 1.5, 12])
def test_tiles(backend, rng, overlap, monkeypatch):
    monkeypatch.setattr(T.metric_tiling, "_BLOCK_POINTS", 70)
    pos, offset = rng.integers(-40, 40, (150, 3)) / 2, np.array([5e5 + 3, -6e6, 0])
    cloud = ns.Data(pos=t(pos).float(), pos_offset=t(offset))
    tiles, xy = T.SampleMetricTiling(10, overlap).split(cloud), (pos + offset)[:, :2]
    corners = sorted({(y, x) for x, y in xy // 10 * 10})
    for tile, (y, x) in zip(tiles, corners, strict=True):
        inside = ((xy >= np.array([x, y]) - overlap) & (xy < np.array([x, y]) + 10 + overlap)).all(
            1
        )
        assert_equal([tile.sub, tile.pos], [np.flatnonzero(inside).tolist(), pos[inside].tolist()])
        assert_equal(tile.core, (xy[inside] // 10 * 10 == [x, y]).all(1).tolist())


def test_a_call_draws_any_tile():
    cloud, tiling = ns.Data(pos=t([[1.0, 1], [11, 1], [21, 1]])), T.SampleMetricTiling(10)
    assert {int(tiling(cloud).sub) for _ in range(40)} == {0, 1, 2}
    assert tiling.split(cloud.select([])) == []
    with pytest.raises(ValueError, match="finite, but holds nan"):
        tiling.split(ns.Data(pos=t([[np.nan, 0]])))
    with pytest.raises(ValueError, match="overlap"):
        T.SampleMetricTiling(10, -1)


def test_unpool(backend, rng):
    ids = t(rng.permutation(900)[:200])
    voxels = T.GridSampling3D(1)(ns.Data(pos=t(rng.uniform(0, 6, (200, 3))), sub=ids))
    nag = ns.NAG.from_grid(voxels, [2, 4])
    nag = nag.select(1, t(rng.permutation(nag[1].num_nodes)[:9]))
    values = t(rng.normal(size=(nag[2].num_nodes, 2)))
    rows = values[nag[1].super_index][nag[0].super_index]
    assert_equal(nag.unpool(values, 2), rows)
    members = nag[0].sub.points.split(nag[0].sub.sizes.tolist())
    expected = sorted((i, row) for own, row in zip(members, rows.tolist()) for i in own.tolist())
    assert_equal(list(nag.unpool(values, 2, -1)), list(map(list, zip(*expected))))
    assert_equal(nag[1:].unpool(values, 2, 0), rows)
    with pytest.raises(ValueError, match="level 1 has 9 nodes"):
        nag.unpool(ints([1]).to(device()), 1)
    with pytest.raises(ValueError, match="more than once"):
        ns.collate([nag, nag]).unpool(torch.cat([values, values]), 2, -1)
