"""`train`, `predict` and the model's file."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import laspy
import numpy as np
import pytest
import torch
from checks import assert_same
from inputs import FIXTURES, child_environment, on_loopback_only
from surveys import CORNER, contents, save_las, save_town

import torch_nagsample as ns
from torch_nagsample.survey import _batches, _fitting, _inference, _labelled, _model, _predicting

MODEL = FIXTURES / "model_format_1.pt"
REMAP = {2: 0, 11: 0, 5: 1, 6: 2}
FEET = 3937 / 1200
ONE_RETURN = {"return_number": [1], "number_of_returns": [1]}


def codes(path, field="classification"):
    return np.array(laspy.read(path)[field])


def agreement(found, true):
    return (found == np.where(true == 11, 2, true)).mean()


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("learning")
    save_town(folder / "known/a.las", 2500)
    ns.survey.build(
        folder / "known",
        folder / "nags",
        preset="aerial",
        remap=REMAP,
        tile=12,
        overlap=2,
        workers=1,
    )
    return folder / "nags"


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(_batches, "_CROPS", 2)
    monkeypatch.setattr(_batches, "_CROPS_TO_CALIBRATE", 4)
    monkeypatch.setattr(_batches, "_GROUPS_TO_CALIBRATE", 2)


def test_three_commands_label_another_town(run, built):
    printed = run("train", built, "model.pt", "--steps", 25)
    assert printed == "model.pt: 3 classes from geometry, intensity, returns, rgb; 25 steps\n"
    true = save_town("truth.laz", seed=1)
    save_town("new/b.laz", seed=1, classification=1)
    sources = contents("new")
    assert "1 written, 0 already done" in run("predict", "model.pt", "new", "out")
    before, after = laspy.read("new/b.laz"), laspy.read("out/b.laz")
    assert agreement(after.classification, true) > 0.9
    after.classification = before.classification
    assert after.points.array.tobytes() == before.points.array.tobytes()
    assert contents("new") == sources and [path.name for path in Path("out").iterdir()] == ["b.laz"]


def test_a_model_of_format_1_gives_what_it_gave(run):
    stored = torch.load(MODEL, weights_only=True)
    assert (stored["nagsample_format"], stored["preset"]) == (1, "aerial")
    then = MODEL.with_suffix(".laz")
    ns.write_labels(then, "erased.laz", np.ones(len(codes(then))))
    ns.write_labels("erased.laz", "new.laz", np.zeros(len(codes(then))), "confidence")
    run("predict", MODEL, "new.laz", "out.laz", "--confidence")
    assert (codes("out.laz") == codes(then)).mean() > 0.995
    assert np.abs(codes("out.laz", "confidence") - codes(then, "confidence")).mean() < 1e-3


def test_old_labels_decide_nothing_and_some_stay(run):
    true = save_town("erased.las", classification=1, withheld=np.arange(1500) < 9)
    old = save_town("x.las")
    old[20:30], old[30:40], old[40:50] = 7, 18, 6
    save_town("old.las", classification=old, withheld=np.arange(1500) < 9)
    run("predict", MODEL, "erased.las", "a.las")
    assert "29 that are withheld or noise" in run("predict", MODEL, "old.las", "b.las")
    fresh, stays = codes("a.las"), np.isin(old, [7, 18]) | (np.arange(1500) < 9)
    is_road = (old == 11) & (fresh == 2)
    assert is_road.any() and (fresh[:9] == true[:9]).all()
    assert (codes("b.las") == np.where(stays | is_road, old, fresh)).all()

    run("predict", MODEL, "old.las", "c.las", "--field", "found", "--confidence")
    assert (codes("c.las") == old).all()
    classes, confidence = codes("c.las", "found"), codes("c.las", "confidence")
    assert (np.array([2, 5, 6])[classes] == fresh)[~stays].all() and (classes[stays] == -1).all()
    assert np.isnan(confidence[stays]).all() and (abs(confidence[~stays] - 2 / 3) <= 1 / 3).all()


def test_feet_other_scales_and_ply_are_labelled_alike(run):
    true = save_town("truth.las")
    save_town("new/metres.las", classification=1)
    save_town("new/feet.las", crs=2263, unit=FEET, classification=1)
    save_town(
        "new/bright.las", crs=None, classification=1, intensity=codes("truth.las", "intensity") * 50
    )
    cloud = ns.read_cloud("truth.las", ["rgb", "intensity", "return_number", "number_of_returns"])
    spelled = {"Intensity": cloud.intensity.float(), "ReturnNumber": cloud.return_number}
    spelled["NumberOfReturns"] = cloud.number_of_returns
    ns.write_cloud("new/plain.ply", ns.Data(pos=cloud.pos, rgb=cloud.rgb, **spelled))
    printed = run("predict", MODEL, "new", "out", "--workers", 1)
    assert "intensities are on another scale" in printed
    for path in sorted(Path("new").iterdir()):
        assert agreement(ns.read_cloud(Path("out", path.name)).y.numpy(), true) > 0.95, path


def test_a_file_that_lacks_a_feature_fails_alone(run):
    save_town("new/whole.las")
    save_town("new/black.las", shift=20, red=0, green=0, blue=0)
    ns.write_cloud("new/bare.ply", ns.example_scene(50))
    save_las("new/one.las", [CORNER + 500], point_format=7, red=[9], intensity=[700], **ONE_RETURN)
    laspy.LasData(laspy.LasHeader(point_format=6)).write("new/empty.las")
    printed = run("predict", MODEL, "new", "out", "--workers", 1, status=1)
    assert "new/bare.ply: it has no intensity, and the model needs" in printed
    assert "new/black.las: it has no rgb, or only zeros" in printed
    assert list(contents("out")) == ["empty.las", "one.las", "whole.las"]


def test_predict_replaces_nothing_unasked(run):
    save_town("new/a.las", 300)
    run("predict", MODEL, "new", "out")
    assert "0 written, 1 already done" in run("predict", MODEL, "new", "out")
    before = contents(".")
    assert "--force" in run("predict", MODEL, "new", "out", "--confidence", status=1)
    assert "--force" in run("predict", MODEL, "new/a.las", "out/a.las", status=1)
    assert "would replace" in run("predict", MODEL, "new", "new", "--force", status=1)
    assert "would replace" in run("predict", MODEL, "new/a.las", "new/a.las", "--force", status=1)
    assert "format is another" in run("predict", MODEL, "new/a.las", "a.ply", status=1)
    assert contents(".") == before and len(list(Path("out").iterdir())) == 1


def stopping_after(monkeypatch, owner, name, count):
    """Counts the calls of a method, and interrupts the one after `count`."""
    calls, method = [], getattr(owner, name)

    def counted(*arguments):
        calls.append(None)
        if len(calls) == count + 1:
            raise KeyboardInterrupt
        return method(*arguments)

    monkeypatch.setattr(owner, name, counted)
    return calls


def test_a_stopped_predict_goes_on_and_workers_change_nothing(run, monkeypatch):
    monkeypatch.setattr(_inference, "_POINTS_IN_A_TILE", 1)
    true = [save_town(f"new/{i}.las", 600, i, shift=48 * i) for i in range(2)]
    run("predict", MODEL, "new", "whole", "--workers", 2, "--confidence")
    assert (codes("whole/1.las") == true[1]).mean() > 0.8
    calls = stopping_after(monkeypatch, _model.Model, "classify", 1)
    run("predict", MODEL, "new", "out", "--workers", 1, "--confidence", status=130)
    assert len(list(Path("out").rglob("*.h5"))) == 1
    run("predict", MODEL, "new", Path("out").resolve(), "--workers", 1, "--confidence")
    resumed = len(calls) - 2
    run("predict", MODEL, "new", "again", "--workers", 1)
    assert len(calls) - 2 - resumed == resumed + 1
    assert contents("out") == contents("whole")


def test_a_stopped_training_goes_on_to_the_same_model(run, built, monkeypatch):
    monkeypatch.setattr(_fitting, "_SECONDS_BETWEEN_CHECKPOINTS", 0)
    monkeypatch.setattr(_batches, "_TILES_IN_MEMORY", 2)
    torch.set_num_threads(2)
    run("train", built, "whole.pt", "--steps", 4)
    assert torch.get_num_threads() == 2
    torch.set_num_threads(1)
    calls = stopping_after(monkeypatch, _batches.Batches, "at", 2)
    run("train", built, "model.pt", "--steps", 4, status=130)
    assert list(contents(".")) == ["model.pt.unfinished", "whole.pt"]
    assert "is unfinished" in run("predict", "model.pt.unfinished", built, "out", status=1)
    assert "with other --seed" in run("train", built, "model.pt", "--steps=4", "--seed=1", status=1)
    run("train", built, "model.pt", "--steps", 4)
    assert len(calls) == 5 and contents(".") == dict.fromkeys(
        contents("."), contents(".")["whole.pt"]
    )
    assert "--force" in run("train", built, "model.pt", status=1)
    run("train", built, "model.pt", "--steps", 4, "--seed", 1, "--force")
    assert contents(".")["model.pt"] != contents(".")["whole.pt"]


def test_a_stopped_training_refuses_nags_with_other_features(run, monkeypatch):
    monkeypatch.setattr(_fitting, "_SECONDS_BETWEEN_CHECKPOINTS", 0)
    save_town("a.las", 300)
    stopping_after(monkeypatch, _batches.Batches, "at", 1)
    build = "build", "a.las", "a.h5", "--preset=aerial", "--force", "--keys", "y"
    run(*build, "rgb")
    run("train", "a.h5", "model.pt", "--steps=2", status=130)
    run(*build, "return_number", "number_of_returns")  # As many columns, so the weights fit.
    assert "with other NAGs" in run("train", "a.h5", "model.pt", "--steps=2", status=1)


def test_a_long_refused_predict_keeps_its_answers(run, monkeypatch):
    monkeypatch.setattr(_predicting, "_FEW_TILES", 0)
    save_town("new/a.las", 100)
    save_town("out/a.las", 50)
    assert "--force" in run("predict", MODEL, "new", "out", status=1)
    calls = stopping_after(monkeypatch, _model.Model, "classify", 0)
    run("predict", MODEL, "new", "out", "--force", "--workers", 1)
    assert not calls and list(contents("out")) == ["a.las"]


def test_the_same_points_in_two_sites_and_a_long_name(run, monkeypatch):
    monkeypatch.setattr(_inference, "_POINTS_IN_A_TILE", 2000)
    save_town("new/dense.las", 600, shift=-500)
    save_town("new/a.las", 30, shift=100)
    save_town(f"new/{'語' * 83}.las", 30, shift=100, crs=None)
    assert "3 written" in run("predict", MODEL, "new", "out", "--confidence", "--workers", 1)


def test_thinned_copies_keep_their_heights_and_ignore_the_seed(run):
    save_town("known.las", 9000)
    run("build", "known.las", "a.h5", "--preset=aerial")
    labelled = _labelled.Labelled(Path("a.h5"))
    [tile], design, found = labelled.tiles, labelled.design(None), []
    for seed in 1, 2:
        state = torch.manual_seed(seed).get_state()
        found.append(_batches._for_training(tile, design))
        assert torch.get_rng_state().equal(state)
    assert_same(*found)
    assert [nag[0].num_nodes for nag in found[0]] == [tile.voxels // n for n in (1, 4, 16)]
    voxels = ns.NAG.load("a.h5")[0]
    thin = _batches._thinned(voxels, 1 / 16, design)[0]
    same = ns.nearest(thin.pos, voxels.pos)
    assert thin.elevation.equal(voxels.elevation[same]) and thin.y.equal(voxels.y[same])
    assert not thin.planarity.equal(voxels.planarity[same])


@pytest.mark.thorough
def test_a_model_labels_a_much_sparser_survey(real, tmp_path, monkeypatch):
    """Without the thinned copies, the mean IoU here is about 55."""
    monkeypatch.undo()  # Batches of the real size.
    monkeypatch.chdir(tmp_path)
    known, new = sorted((real / "ign_town").glob("*.laz"))[1:3]
    scan = laspy.read(new)
    scan.points = scan.points[np.random.default_rng(0).random(len(scan)) < 0.04]
    scan.write("new.las")
    for source, nag in (known, "known.h5"), ("new.las", "new.h5"):
        ns.survey.build(source, nag, preset="aerial", remap={2: 0, 5: 1, 4: 1, 3: 1, 6: 2})
    training = ns.survey.train("known.h5", "model.pt", val="new.h5", steps=150)
    print(training.scores)
    assert training.scores.mean_iou > 78


def test_another_density_is_told_of(run):
    rng = np.random.default_rng(0)
    for name, count, side in [("known", 2205, 21), ("new/alike", 3000, 32), ("new/thin", 400, 48)]:
        xyz = rng.uniform(0, [side, side, 1], (count, 3)) + CORNER
        save_las(f"{name}.las", xyz, classification=rng.choice([2, 6], count))
    save_las("new/small.las", xyz[:3])
    run("build", "known.las", "a.h5", "--preset=aerial")
    run("train", "a.h5", "model.pt", "--steps=1")
    density = torch.load("model.pt", weights_only=True)["density"]
    assert density == pytest.approx([5 / 4, 5], rel=0.25)  # It has one thinned copy.
    printed = run("predict", "model.pt", "new", "out", "--workers", 1)
    assert "new/thin.las has about 0." in printed and "more files" not in printed


def test_the_labels_field_is_no_feature_and_an_absent_class_is_told_of(run):
    for i in range(2):
        save_town(f"known/{i}.las", 200, i, intensity=np.arange(200) % 2 + 1)
    run("build", "known", "nags", "--preset=aerial", "--label=Intensity", "--remap=1=0,2=1,9=2")
    printed = run("train", "nags", "model.pt", "--steps=1", "--val", "nags/1.h5")
    assert "2 classes from geometry, returns, rgb" in printed and "on 200 held-out" in printed
    assert "no point of the code 9" in printed


def test_held_out_tiles_count_each_point_once(run, built):
    shutil.copytree(built, "nags")
    Path("nags/val").mkdir()
    moved = sorted(Path("nags").glob("*.h5"), key=lambda path: path.stat().st_size)[-2:]
    for path in moved:
        shutil.copy(path, "nags/val")
    assert "is not held out" in run("train", "nags", "model.pt", "--val", "nags/val", status=1)
    for path in moved:
        path.unlink()
    options = {"start_from": MODEL, "steps": 1}
    east = ns.survey.train("nags", "a.pt", val="nags/val", **options).scores
    Path("rest").mkdir()
    for path in Path("nags").glob("*.h5"):
        path.rename("rest" / path.relative_to("nags"))
    west = ns.survey.train("nags/val", "b.pt", val="rest", **options).scores
    counts = torch.zeros(3, dtype=torch.long)
    for scores in east, west:
        counts[list(scores.classes)] += scores.confusion.sum(1)
    assert counts.equal(ns.read_cloud(built.parent / "known/a.las", remap=REMAP).y.bincount())
    assert east.confusion.trace() > 0.85 * east.confusion.sum()
    assert east.classes == {0: [2, 11], 1: [5], 2: [6]}
    assert f"mean IoU {east.mean_iou:.1f} on" in str(east)


def test_fine_tuning_to_the_files_own_codes(run):
    save_town("a.las")
    run("build", "a.las", "a.h5", "--preset", "aerial")
    run("train", "a.h5", "model.pt", "--from", MODEL, "--steps", 1)
    tuned, first = (torch.load(path, weights_only=True) for path in ("model.pt", MODEL))
    assert (tuned["classes"], tuned["remap"]) == ([2, 5, 6, 11], None)
    assert (
        tuned["weights"]["of_voxel.weight"] - first["weights"]["of_voxel.weight"]
    ).abs().max() < 0.01
    run("predict", "model.pt", "a.las", "b.las")
    assert set(codes("b.las")) <= {2, 5, 6, 11}


@pytest.mark.parametrize(
    ("changes", "options", "words"),
    [
        ({}, ["--preset=aerial", "--keys=rgb"], "has no labels of any class"),
        ({}, ["--preset=aerial", "--remap=9=0,3=1"], "has no labels of any class"),
        ({"classification": 1}, ["--preset=aerial"], "all its labelled points are of class 1"),
        ({}, ["--size=1"], "was not made by nagsample build --preset"),
        ({"intensity": 0}, ["--preset=aerial"], "a.h5 has no intensity, which the model needs"),
    ],
)
def test_nags_that_cannot_be_learned_from(run, changes, options, words):
    save_town("a.las", 200, **changes)
    run("build", "a.las", "a.h5", *options)
    printed = run("train", "a.h5", "model.pt", "--from", MODEL, status=1)
    assert words in printed and printed.count("\n") == 1 and not Path("model.pt").exists()


def test_mistakes_in_train(run, built):
    shutil.copytree(built, "nags")
    assert "there is no cuda:99" in run("train", "nags", "m.pt", "--device=cuda:99", status=1)
    assert "must be cpu, cuda" in run("train", "nags", "m.pt", "--device=gpu", status=1)
    assert "name the model" in run("train", "nags", next(built.iterdir()), "--force", status=1)
    save_town("a.las", 200)
    assert "build --preset makes them" in run("train", "a.las", "m.pt", status=1)
    one = next(built.iterdir())
    assert "besides that for --val" in run("train", one, "m.pt", "--val", one, status=1)
    run("build", "a.las", "nags/a.h5", "--preset", "aerial", "--remap", "2=1", "6=0")
    assert "but nags/a.h5 has --remap 2=1 6=0" in run("train", "nags", "m.pt", status=1)


def test_a_damaged_or_newer_model_is_one_line(run):
    save_town("a.las", 50)
    whole, stored = MODEL.read_bytes(), torch.load(MODEL, weights_only=True)
    largest = max(zipfile.ZipFile(MODEL).infolist(), key=lambda member: member.file_size)
    place = largest.header_offset + largest.file_size // 2
    for content, words in [
        (b"", "the file is empty"),
        (whole[: len(whole) // 2], "it is cut short"),
        (whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :], "it is damaged"),
        (stored | {"nagsample_format": 2}, "its format 2 is newer than 1; upgrade"),
        ({k: v for k, v in stored.items() if k != "classes"}, "it has no 'classes'"),
        (stored | {"edition": 99}, "its preset is of a newer version; upgrade"),
        (stored["weights"], "nagsample train did not write it"),
        (torch.nn.Linear(1, 1), "nagsample train did not write it"),
    ]:
        Path("m.pt").write_bytes(content) if type(content) is bytes else torch.save(content, "m.pt")
        printed = run("predict", "m.pt", "a.las", "b.las", status=1)
        assert printed.startswith(f"nagsample: cannot read m.pt as a model: {words}")
        assert printed.count("\n") == 1


@pytest.mark.thorough
def test_the_plot(run, built):
    run("train", built, "model.pt", "--steps", 2, "--plot", "loss.png")
    assert Path("loss.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.thorough
def test_two_ranks_train_one_model(run, built):
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = [
        sys.executable,
        *launch,
        "-m",
        "torch_nagsample",
        "train",
        built,
        "m.pt",
        "--steps=15",
    ]
    environment = child_environment(GLOO_SOCKET_IFNAME="lo")
    printed = subprocess.check_output(on_loopback_only(command), text=True, env=environment)
    assert printed.count("3 classes") == 1
    true = save_town("new.las", seed=1)
    run("predict", "m.pt", "new.las", "out.las")
    assert (codes("out.las") == true).mean() > 0.85


@pytest.mark.slow
def test_ray_gives_the_same_copies(run):
    pytest.importorskip("ray")
    for i in range(2):
        save_town(f"new/{i}.las", 600, i, crs=None)
    run("predict", MODEL, "new", "here", "--confidence")
    command = [sys.executable, "-m", "torch_nagsample", "predict", MODEL, "new", "there", "--ray"]
    subprocess.check_call(on_loopback_only([*command, "--confidence"]), env=child_environment())
    assert contents("there") == contents("here")
