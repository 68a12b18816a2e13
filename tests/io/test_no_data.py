"""No-data never votes, is never averaged and never overflows."""

import laspy
import numpy as np
import pytest
import torch
from surveys import Extra, save_las, save_ply

import torch_nagsample as ns
from torch_nagsample import transforms as T

# Three points share a voxel, and two another.
XYZ = [[0, 0, 0]] * 3 + [[9, 0, 0]] * 2
TYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("label", [None, "treeID"])
@pytest.mark.parametrize("end", ["min", "max"])
@pytest.mark.parametrize("dtype", TYPES)
def test_in_any_type(dtype, end, label):
    void = getattr((np.finfo if dtype[0] == "f" else np.iinfo)(dtype), end)
    values = np.array([7, void, void, void, void], dtype)
    extra = [Extra("treeID", dtype, no_data=np.array([void], dtype))]
    cloud = ns.read_cloud(save_las("a.las", XYZ, extra=extra, treeID=values), label=label)
    ns.write_cloud("b.las", cloud)
    assert laspy.read("b.las").treeID.tolist() == values.tolist()
    voxels = T.GridSampling3D(1)(cloud)
    ns.write_cloud("b.las", voxels)
    assert laspy.read("b.las").treeID.tolist() == [7, void]
    if label:
        assert voxels.y.tolist() == [7, -1]
        assert ns.NAG.from_cloud(cloud, "aerial")[0].y[:, 7:].tolist() == [[1, 0], [0, 2]]
        assert T.GridSampling3D(1, hist_key="y", hist_size=8)(cloud).y.sum(1).tolist() == [1, 0]


def test_a_label_of_minus_one_is_not_the_files_no_data():
    extra = [Extra("tree", "i2", no_data=[999])]
    cloud = ns.read_cloud(
        save_las("a.las", XYZ, extra=extra, tree=[-1, 999, 999, 4, 4]), label="tree"
    )
    ns.write_cloud("b.las", T.GridSampling3D(1)(cloud))
    assert laspy.read("b.las").tree.tolist() == [-1, 4]


def test_in_a_remapped_label():
    extra = [Extra("tree", "u1", no_data=[0])]
    save_las("a.las", XYZ, extra=extra, tree=[5, 0, 0, 0, 0])
    voxels = T.GridSampling3D(1)(ns.read_cloud("a.las", label="tree", remap={5: 1}))
    ns.write_cloud("b.las", voxels)
    assert voxels.y.tolist() == [1, -1] and laspy.read("b.las").tree.tolist() == [5, 0]


def test_nan_is_no_data_in_any_file():
    rows = [[*xyz, *own] for xyz, own in zip(XYZ, [(6, 4), *[("nan", "nan")] * 4])]
    cloud = ns.read_cloud(
        save_ply("a.ply", "float x, float y, float z, float label, float h", *rows)
    )
    voxels = T.GridSampling3D(1)(cloud)
    assert voxels.y.tolist() == [6, -1] and voxels.h.nan_to_num(99).tolist() == [4, 99]


def test_in_the_levels_above_and_in_a_ply_file():
    extra = [Extra("h", "f4", no_data=[-9999]), Extra("tree", "u1", no_data=[0])]
    save_las("a.las", XYZ, extra=extra, h=[2, 4, -9999, -9999, -9999], tree=[5, 0, 0, 0, 0])
    ns.survey.build("a.las", "a.h5", size=1, levels=[100], label="tree")
    assert ns.NAG.load("a.h5")[1].y.tolist() == [5]
    nag = ns.NAG.from_grid(cloud := ns.read_cloud("a.las"), [100])
    top = T.SegmentFeatures(keys=[], mean_keys="h", std_keys="h")(nag)[1]
    assert top.mean_h.tolist() == [3] and float(top.std_h) == pytest.approx(2**0.5)
    with pytest.warns(UserWarning, match="no place"):
        ns.write_cloud("b.ply", cloud)
    assert T.GridSampling3D(100)(ns.read_cloud("b.ply")).h.tolist() == [3]


@pytest.mark.parametrize(("dtype", "codes"), [("u1", [1, 1, 7]), ("i4", [400, 400, 100])])
def test_a_scale_of_one_is_no_scale(dtype, codes):
    extra = [Extra("species", dtype, scales=[1], offsets=[0])]
    cloud = ns.read_cloud(save_las("a.las", XYZ[:3], extra=extra, species=codes))
    assert not torch.is_floating_point(cloud.species)
    assert T.GridSampling3D(1)(cloud).species.tolist() == codes[:1]


def test_beside_histograms_and_where_only_some_keys_are_loaded():
    extra = [Extra("tree", "u1", no_data=[255])]
    save_las("a.las", XYZ, extra=extra, tree=[3, 255, 255, 255, 255])
    ns.survey.voxelize("a.las", "b.las", 1, label="tree", classes=5)
    assert laspy.read("b.las").tree.tolist() == [3, 255]
    ns.read_cloud("a.las").save("a.h5")
    assert T.GridSampling3D(1)(ns.Data.load("a.h5", ["pos", "tree"])).tree.tolist() == [3, 255]


@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_in_a_sum_on_the_levels_above(dtype):
    void = np.iinfo(dtype).max
    extra = [Extra("hits", dtype, no_data=np.array([void], dtype))]
    hits = np.array([7, void, void, void, void], dtype)
    cloud = ns.read_cloud(save_las("a.las", XYZ, extra=extra, hits=hits))
    cloud.set("hits", cloud.hits, role="count")
    assert ns.NAG.from_grid(cloud, [1])[1].hits.tolist() == T.GridSampling3D(1)(cloud).hits.tolist()
    assert ns.NAG.from_grid(cloud, [100])[1].hits.tolist() == [7]


@pytest.mark.parametrize("void", [-9999, np.nan])
def test_in_directions_and_in_categories_of_floats(void):
    cloud = ns.Data(pos=torch.tensor(XYZ).float(), normal=torch.full((5, 3), float(void)))
    cloud.set("species", cloud.normal[:, 0].clone(), role="category")
    cloud.normal[0], cloud.species[0] = torch.tensor([0, 2, 0]), 4
    cloud.las_header = {"no_data": {"normal": [-9999] * 3, "species": [-9999]}}
    voxels = T.GridSampling3D(1)(cloud)
    np.testing.assert_array_equal(voxels.normal, [[0, 1, 0], [void] * 3])
    np.testing.assert_array_equal(voxels.species, [4, void])
