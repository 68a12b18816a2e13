"""Labels come back as they were meant."""

import math
from pathlib import Path

import laspy
import numpy as np
import pytest
import torch
from surveys import TILES, Extra, predict, save_las, save_ply, square

import torch_nagsample as ns

# Each point is a voxel of its own, in the file's order along y.
LINE = square(6)[:6]
FINE = "--size", 0.01
CODES = [2, 11, 3, 5, 6, 9]
REMAP = "--remap", "2=0", "11=0", "5=1", "3=1", "6=2"


@pytest.fixture
def labelled(run):
    def labelled(prediction, building, *options, field="classification", source="in/a.las"):
        run("build", "in", "nags", *building, "--force")
        predict("nags", lambda *_: torch.as_tensor(prediction), level=0)
        run("label", "in", "nags", "out", "--key", "prediction", *options, "--force")
        out = source.replace("in/", "out/")
        return (
            ns.read_cloud(out, label=field).y if out.endswith("ply") else laspy.read(out)[field]
        ).tolist()

    save_las("in/a.las", LINE, classification=CODES, user_data=[99] * 6)
    return labelled


@pytest.mark.parametrize("kind", [FINE, ["--preset", "aerial", "--tile", 50]])
def test_a_point_keeps_its_code_unless_its_class_has_changed(labelled, kind):
    assert labelled([0, 0, 1, 1, 2, -1], [*kind, *REMAP]) == CODES
    assert labelled([1, 2, 0, 1, 0, 1], [*kind, *REMAP]) == [5, 6, 2, 5, 2, 5]


def test_the_same_in_a_ply_file(labelled):
    Path("in/a.las").unlink()
    save_ply("in/a.ply", "double x, double y, double z, float label", *np.c_[LINE, CODES].tolist())
    found = labelled([0, 0, 1, 0, 3, 3], [*FINE, *REMAP], field="label", source="in/a.ply")
    assert found == [2, 11, 3, 2, 6, 9]


@pytest.mark.parametrize("field", ["user_data", "new"])
@pytest.mark.parametrize("values", [[0, 1, 2, 3, 200, 0], [True] * 3 + [False] * 3])
def test_another_field_gets_the_values_as_they_are(labelled, field, values):
    for options in ([], REMAP):
        assert labelled(values, [*FINE, *REMAP], "--field", field, *options, field=field) == values


def test_a_new_field_takes_any_integer_and_keeps_no_data_apart(labelled):
    save_las("in/a.las", LINE, withheld=[1, 0, 0, 0, 0, 0])
    assert labelled([-1, 2**40, 0, 0, 0], FINE, "--field", "id", field="id")[:3] == [-2, -1, 2**40]
    assert ns.read_cloud("out/a.las").las_header["no_data"] == {"id": [-2]}


@pytest.mark.parametrize("remap", [[], REMAP])
@pytest.mark.parametrize(
    "prediction",
    [
        [[math.nan, math.nan]] * 3 + [[math.nan, 5]] * 3,
        [[-math.inf, -math.inf]] * 6,
        [[0, 0]] * 6,
        [math.nan] * 6,
        [-1] * 6,
        [-1.0] * 6,
        [[0.0, 0.0]] * 6,
    ],
    ids=["NaN scores", "no chance", "no votes", "NaN", "negative", "negative floats", "zeros"],
)
def test_what_is_no_class_changes_no_label(labelled, prediction, remap):
    assert labelled(prediction, [*FINE, *remap]) == CODES


@pytest.mark.parametrize(
    ("options", "prediction", "codes"),
    [
        ([*FINE, *REMAP], 3, CODES),
        ([*FINE, *REMAP, "--classes", 9], 8, CODES),
        ([*FINE, "--classes", 8], 7, CODES),
        ([*FINE, "--classes", 20], 19, CODES),
        (["--preset", "aerial"], [0.0] * 12 + [1], CODES),
        # No label is outside these bins, so the last is a class.
        ([*FINE, "--classes", 12], 11, [11] * 6),
        ([*FINE, "--classes", 8], 7.0, CODES),
        (["--preset", "aerial"], 12, CODES),
        # These are not the scores of its bins.
        (["--preset", "aerial"], [0.0] * 12 + [1, 0], [12] * 6),
    ],
)
def test_the_bin_for_other_labels(labelled, options, prediction, codes):
    assert labelled([prediction] * 6, options) == codes


def test_other_labels_never_pass_for_a_class(run):
    save_las("a.las", LINE, classification=CODES)
    assert "--classes 4" in run("build", "a.las", "a.h5", *FINE, *REMAP, "--classes", 3, status=1)
    run("voxelize", "a.las", "b.las", *FINE, "--classes", 8)
    assert laspy.read("b.las").classification.tolist() == CODES
    assert "label 6 is counted with" in run("build", "a.las", "a.h5", *FINE, "--classes", 7)
    nag = ns.NAG.from_cloud(ns.read_cloud("a.las"), "aerial", num_classes=7)
    nag.save("a.h5")
    run("label", "a.las", "a.h5", "c.las", "--key", "y")
    assert laspy.read("c.las").classification.tolist() == CODES


def test_no_data_as_a_prediction_changes_no_label(run):
    extra = [Extra("guess", "u1", no_data=[255])]
    save_las("a.las", LINE, extra=extra, classification=CODES, guess=[255] * 5 + [1])
    run("build", "a.las", "a.h5", *FINE)
    run("label", "a.las", "a.h5", "b.las", "--key", "guess")
    assert laspy.read("b.las").classification.tolist() == [*CODES[:5], 1]


def test_write_labels_leaves_a_point_whose_label_is_nan():
    ns.write_labels(save_las("a.las", LINE, classification=CODES), "b.las", [math.nan] * 5 + [1])
    assert laspy.read("b.las").classification.tolist() == [*CODES[:5], 1]


@pytest.mark.parametrize("tiles", [[], TILES[2:]])
def test_a_file_without_labels_costs_the_others_nothing_and_gets_its_own(run, tiles):
    save_las("in/a.las", LINE, classification=CODES, intensity=[7] * 6)
    save_ply("in/b.ply", "double x, double y, double z", *(LINE + [0.001, 0, 0]).tolist())
    run("build", "in", "nags", "--size", 0.1, *REMAP, *tiles)
    voxels = ns.NAG.load(min(Path("nags").iterdir()))[0]
    assert voxels.y.tolist()[:5] == [0, 0, 1, 1, 2] and voxels.intensity.tolist() == [7] * 6
    predict("nags", lambda _, level: torch.full([level.num_nodes], 2))
    run("label", "in", "nags", "out", "--key", "prediction")
    assert ns.read_cloud("out/b.ply").y.tolist() == [6] * 6
    Path("in/a.las").unlink()
    assert "no labels" in run("build", "in", "none", "--size", 1, *REMAP, *tiles, status=1)


def test_the_codes_of_a_model_from_elsewhere_are_no_bins(labelled):
    aerial = ["--preset", "aerial", "--tile", 50]
    assert labelled([12] * 5 + [17], aerial) == [12] * 5 + [17]
    assert labelled([12] * 6, aerial, "--remap", "64=12") == [64] * 6
    save_las("in/a.las", LINE, classification=[1] * 6)
    assert labelled([2] * 6, aerial) == [2] * 6
    assert labelled([[0.0, 0, 1]] * 6, aerial, "--remap", "2=0", "5=1", "6=2") == [6] * 6


@pytest.mark.filterwarnings("ignore:.*no place for")
@pytest.mark.parametrize(
    ("options", "written"), [(["--remap", "2=0", "6=1"], {2, 6, 0}), (["--classes", 8], {2, 6, 0})]
)
def test_every_level_is_written_with_codes(run, options, written):
    save_las("a.las", square(2, 50)[:3], classification=[2, 6, 64])
    run("build", "a.las", "a.h5", *FINE, "--levels", 1, "--classes", 3, *options, "--keys", "y")
    for level in ns.NAG.load("a.h5"):
        ns.write_cloud("b.las", level)
        assert set(laspy.read("b.las").classification) == written


def test_a_field_that_is_asked_for_may_be_in_some_files_only(run):
    save_las("in/a.las", LINE, extra=[Extra("truth", "u1")], truth=CODES, point_format=7)
    save_las("in/b.las", LINE + [3, 0, 0], classification=[9] * 6)
    run("build", "in", "nags", *TILES, "--tile", 50, *FINE, "--label", "truth", "--keys", "rgb")
    voxels = ns.NAG.load("nags/tile_500000_6000000.h5")[0]
    assert sorted(voxels.y.tolist()) == [-1] * 6 + sorted(CODES) and "rgb" in voxels
    for wrong in (["--label", "trut"], ["--keys", "trut"]):
        assert (
            "no" in (line := run("build", "in", "new", *FINE, *wrong, status=1)) and "truth" in line
        )
