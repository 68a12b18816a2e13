"""From files to tiles and back."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import laspy
import numpy as np
import pyproj
import pytest
import torch
from inputs import child_environment
from surveys import CORNER, TILES, Extra, absolute, contents, geotiff_keys, make_las, predict

import torch_nagsample as ns
from _nagsample_command import arguments
from torch_nagsample.survey import _spill
from torch_nagsample.transforms._presets import PRESETS


def corner_of(path):
    return np.array(path.stem.split("_")[-2:], float)


def test_tiles_take_their_overlap_from_the_neighbours(run, survey):
    printed = run("build", "in", "out", *TILES)
    assert "6 written" in printed and "a.las: 7 withheld points are left out" in printed
    assert "only some files have" in printed and "scan_angle_rank" in printed
    xy = np.concatenate([las.xyz[7:, :2] for las in survey.values()])
    nags, cores = {path: ns.NAG.load(path) for path in Path("out").iterdir()}, []
    for path, nag in nags.items():
        inside = ((xy >= corner_of(path) - 2) & (xy < corner_of(path) + 12)).all(1)
        assert nag[0].sub.num_items == inside.sum()
        cores += map(tuple, absolute(nag[0])[nag[0].core].round(4))
    whole = ns.collate([ns.read_cloud(f"in/{name}", []).select(slice(7, None)) for name in survey])
    points = whole.pos.double() + whole.pos_offset[whole.batch]
    voxels = ns.transforms.GridSampling3D(0.7, absolute=True)(ns.Data(pos=points.round(decimals=2)))
    assert len(cores) == len(set(cores)) == voxels.num_nodes
    ns.collate(list(nags.values())).validate()


@pytest.mark.parametrize("overlap", [0, 2])
def test_each_point_takes_the_answer_of_its_own_tile(run, survey, overlap):
    def number(xy):
        return ((xy - CORNER[:2]) // 10 @ [1, 3]).astype(int)

    run("build", "in", "out", *TILES, "--overlap", overlap)
    predict("out", lambda path, level: torch.full([level.num_nodes], number(corner_of(path))))
    assert "7 that are withheld" in run("label", "in", "out", "done", "--key", "prediction")
    for name, las in survey.items():
        out = laspy.read(f"done/{name}")
        las.classification[7:] = number(las.xyz[7:, :2])
        assert out.points.array.tobytes() == las.points.array.tobytes()
    assert "2 already done" in run("label", "in", "out", "done", "--key", "prediction")
    assert "--force" in run("label", "in", "out", "done", "--key", "y", status=1)
    Path("done/a.las").rename("moved.las")
    run("label", "moved.las", "out", "new.laz", "--key", "prediction", "--field", "tile")
    assert laspy.read("new.laz").tile.tolist() == [-1] * 7 + list(
        survey["a.las"].classification[7:]
    )
    Path("out/tile_500000_6000000.h5").unlink()
    assert "in no NAG's core" in run("label", "in/a.las", "out", "x.las", "--key", "y", status=1)


@pytest.mark.parametrize("tiles", [[], ["--tile", 9.5]])
def test_a_remapping_is_undone(run, survey, tiles):
    run("build", "in", "out", "--size", 0.001, "--remap", "6=0,2=1", "5=1", "--workers", 1, *tiles)
    predict("out", lambda _, level: torch.eye(3)[level.y], level=0)
    run("label", "in", "out", "done", "--key", "prediction")
    assert Path("done/a.las").read_bytes() == Path("in/a.las").read_bytes()
    run("label", "in/a.las", "out", "raw.las", "--key", "y", "--raw", "--field", "class")
    assert set(laspy.read("raw.las")["class"][7:].tolist()) == {-1, 0, 1}


def test_floats_are_classes_only_in_the_labels_own_field(run, survey):
    run("build", "in", "out", "--size", 1, "--remap", "2=0", "5=1", "6=2")
    line = "label", "in/a.las", "out", "x.las", "--key", "prediction", "--force"
    predict("out", lambda _, level: torch.full([level.num_nodes], 2.0))
    for field, value in [([], 6), (["--field", "Classification"], 6), (["--field", "h"], 2)]:
        run(*line, *field)
        assert set(laspy.read("x.las")["h" if "h" in field else "classification"][7:]) == {value}
    predict("out", lambda _, level: torch.full([level.num_nodes], 0.5))
    assert "0.5 is no class" in run(*line, status=1)


def test_each_file_of_a_tile_is_labelled_in_its_own_field(run, survey):
    Path("in/a.las").unlink()
    ns.write_cloud("in/a.ply", ns.Data(pos=torch.tensor(CORNER[None] + 1), y=torch.tensor([2])))
    run("build", "in", "out", *TILES, "--tile", 100, "--remap", "2=0", "6=1")
    predict("out", lambda _, level: torch.ones(level.num_nodes).long())
    run("label", "in", "out", "done", "--key", "prediction")
    assert set(laspy.read("done/east/b.laz").classification[7:]) == {6}
    assert ns.read_cloud("done/a.ply", label="label").y.tolist() == [6]


@pytest.mark.parametrize("tiles", [[], TILES])
def test_fields_with_the_names_of_the_way_back(run, tiles):
    Path("in").mkdir()
    make_las([CORNER], 6, CORNER, extra=[Extra("core", "u1"), Extra("sub", "u1")], sub=[9]).write(
        "in/a.las"
    )
    run("build", "in", "out", "--size", 1, *tiles)
    assert "1 points are labelled" in run("label", "in", "out", "done", "--key", "y")
    assert ns.NAG.load(next(Path("out").iterdir()))[0].sub_.tolist() == [9]


def test_labels_from_the_librarys_own_tiles_of_a_ply_file(run):
    ns.write_cloud("a.ply", town := ns.example_scene(500))
    Path("out").mkdir()
    for i, tile in enumerate(ns.transforms.SampleMetricTiling(8, 1).split(town)):
        voxels = ns.transforms.GridSampling3D(1e-3)(tile)
        voxels.prediction = voxels.y + 10 * voxels.core
        ns.NAG([voxels]).save(f"out/{i}.h5")
    run("label", "a.ply", "out", "b.ply", "--key", "prediction")
    assert ns.read_cloud("b.ply").y.equal(town.y + 10)


def test_the_nags_of_another_file_are_refused(run, survey):
    run("build", "in/a.las", "a.h5", "--size", 1)
    survey["a.las"].points = survey["a.las"].points[::-1].copy()
    survey["a.las"].write("in/a.las")
    assert "no NAG" in run("label", "in/a.las", "a.h5", "b.las", "--key", "y", status=1)


def test_workers_and_parts_change_no_byte(run, survey, monkeypatch):
    run("build", "in", "one", *TILES)
    run("build", "in", "two", *TILES, "--workers", 2)
    assert contents("one") == contents("two")
    monkeypatch.setattr(_spill, "_PART_POINTS", 400)
    run("build", "in", "parts", *TILES)
    for name in contents("one"):
        one, parts = (ns.NAG.load(f"{folder}/{name}") for folder in ("one", "parts"))
        assert one.equal(parts)


@pytest.mark.parametrize("tiles", [[], ["--tile", 14]])
def test_superpoints_of_any_two_files_can_be_batched(run, survey, tiles):
    make_las([CORNER + 99], 1, CORNER, classification=[20]).write("in/east/b.laz")
    run("build", "in", "out", "--preset", "aerial", "--workers", 1, *tiles)
    batch = ns.collate([ns.NAG.load(path) for path in Path("out").rglob("*.h5")])
    assert batch.num_graphs > 1 and batch[1].y.shape[1] == 22


@pytest.mark.parametrize("tiles", [[], ["--tile", 100, "--workers", 1]])
def test_a_file_without_points_harms_no_other(run, tiles):
    Path("in").mkdir()
    ns.write_cloud("in/a.laz", ns.example_scene(200))
    make_las([]).write("in/empty.laz")
    run("build", "in", "out", "--preset", "aerial", *tiles)
    assert all("rgb" in ns.NAG.load(path)[0] for path in Path("out").iterdir())
    assert "2 written" in run("label", "in", "out", "done", "--key", "y")


def two_files(first, second):
    """Side by side, with these options of `make_las` and these records."""
    Path("in").mkdir()
    for name, x, (options, records) in [("a", 9, first), ("b", 10.5, second)]:
        las = make_las([[x, 5, 0], [x, 5, 0.1]], 1, **options)
        las.vlrs.extend(records)
        las.write(f"in/{name}.las")


def utm(zone=26910, **keys):
    return geotiff_keys(model=1, projected=zone, **keys)


def test_a_tile_has_any_files_crs_and_averages_no_void(run):
    voids = {"extra": [Extra("h", "f4", no_data=[-9999])], "h": [5, -9999]}
    two_files(({"extra": [Extra("h", "f4")]}, []), (voids, [utm()]))
    run("build", "in", "out", *TILES)
    voxels = ns.NAG.load("out/tile_10_0.h5")[0]
    assert voxels.h.tolist() == [0, 5] and voxels.las_header["crs_records"]


@pytest.mark.parametrize("vertical", [5103, 32767, 4326])
def test_unknown_heights_hide_no_crs(run, vertical):
    two_files(({}, [utm(vertical=vertical)]), ({}, [utm(26911, vertical=vertical)]))
    assert "EPSG:26910" in run("info", "in")
    assert "tiles need one CRS" in run("build", "in", "out", *TILES, status=1)


def test_one_crs_in_two_spellings(run):
    wkt, datum = pyproj.CRS(26910).to_wkt("WKT1_GDAL"), 'AUTHORITY["EPSG","6269"]'
    wkt = wkt.replace(datum, f"TOWGS84[0,0,0,0,0,0,0],{datum}").encode()
    two_files(({}, [utm()]), ({}, [laspy.VLR("LASF_Projection", 2112, "", wkt)]))
    assert "CRS" not in run("build", "in", "out", *TILES)


def test_a_crs_that_cannot_be_compared_is_refused(run):
    two_files(({}, [utm()]), ({}, [utm(32767)]))
    assert "b.las is not understood" in run("build", "in", "out", *TILES, status=1)


def test_files_with_one_crs_that_is_not_understood_share_tiles(run):
    two_files(({}, [utm(32767)]), ({}, [utm(32767)]))
    assert "CRS" not in run("build", "in", "out", *TILES)


def test_a_bad_file_or_another_crs_among_tiles(run, survey):
    run("build", "in", "out", *TILES)
    before = contents("out")
    Path("in/east/b.laz").write_bytes(b"LASF")
    assert "b.laz" in run("build", "in", "out", *TILES, status=1) and contents("out") == before
    for name, code in [("a.las", 32632), ("east/b.laz", 32633)]:
        survey[name].vlrs.append(geotiff_keys(model=1, projected=code))
        survey[name].write(f"in/{name}")
    assert "tiles need one CRS" in run("build", "in", "out", *TILES, status=1)


def test_links_long_names_and_copc_names(run, survey):
    name = "é" * 123 + ".las"
    Path("in/east").rename("elsewhere")
    Path("elsewhere/b.laz").rename("elsewhere/b.copc.laz")
    Path("in/a.las").rename(f"in/{name}")
    for link, target in [
        ("in/north", "../elsewhere"),
        ("in/up", ".."),
        ("elsewhere/loop", "../in"),
    ]:
        Path(link).symlink_to(target)
    run("voxelize", "in", "out", "--size", 1)
    assert {str(path) for path in Path("out").rglob("*.la?")} == {f"out/{name}", "out/north/b.laz"}
    assert "4 written" in run("build", f"in/{name}", "tiles", *TILES)


def test_a_worker_that_dies_fails_its_own_file_alone(run, survey, monkeypatch):
    def save(nag, path, layout, save=ns.NAG.save):
        os._exit(9) if path.name == "a.h5" else save(nag, path, layout)

    monkeypatch.setattr(ns.NAG, "save", save)
    printed = run("build", "in", "out", "--size", 1, "--workers", 2, status=1)
    assert "1 written" in printed and "a.las: its worker died with status 9" in printed


STALLED = """
import os, sys, time
from torch_nagsample import cli

def stall(descriptor, sync=os.fsync):
    if any(name.endswith(".h5") for name in os.listdir("out")):
        os.write(1, b"%d\\n" % os.getpid())  # At once, as two workers share the pipe.
        time.sleep(600)

os.fsync = stall
sys.exit(cli.main())
"""


def test_sigterm_leaves_whole_tiles_and_no_worker(run, survey):
    words = ["build", "in", "out", *map(str, TILES), "--workers", "2"]
    line = [sys.executable, "-c", STALLED, *words]
    with subprocess.Popen(line, stdout=subprocess.PIPE, env=child_environment()) as process:
        workers = [int(process.stdout.readline()) for _ in range(2)]
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM
    assert not any(Path(f"/proc/{pid}").exists() for pid in workers)
    done = [ns.NAG.load(path) for path in Path("out").iterdir()]
    assert f"{6 - len(done)} written, {len(done)} already done" in run(*words) and done


def test_help_and_version_import_no_torch():
    for words in (["--version"], ["label", "--help"]):
        line = [sys.executable, "-X", "importtime", "-m", "torch_nagsample", *words]
        done = subprocess.run(line, capture_output=True, text=True, env=child_environment())
        assert (ns.__version__ in done.stdout or "--key" in done.stdout) and not done.returncode
        assert "argparse" in done.stderr and " torch\n" not in done.stderr
    assert list(PRESETS) == arguments.PRESETS


def test_info_on_a_folder(run, survey):
    survey["a.las"].vlrs.append(geotiff_keys(model=1, projected=2994))
    survey["a.las"].write("in/a.las")
    printed, ground = run("info", "in"), sum((f.classification == 2).sum() for f in survey.values())
    for words in ("EPSG:2994", "foot", "1,800, 14 withheld", f" {ground} (", "4.3"):
        assert words in printed


def test_a_class_has_one_colour_and_a_window_shows_its_part(run):
    from matplotlib.image import imread

    def has_the_red_of_buildings(*words):
        run("show", "a.las", "a.png", "--by", "label", "--force", *words)
        panel = imread("a.png")[:750, :, :3]
        return (np.abs(panel * 255 - [0xD6, 0x27, 0x28]).max(2) < 2).any()

    for other in (2, 9):
        xyz = CORNER + [[0, 9, 0], [9, 0, 0], [5, 5, 0]]
        make_las(xyz, offsets=CORNER, classification=[other, other, 6]).write("a.las")
        assert has_the_red_of_buildings()
    assert not has_the_red_of_buildings("--window", 5e5 - 1, 6e6 + 7, 5e5 + 2, 6e6 + 10)
    assert "lie from 500000, 6000000" in run(
        "show", "a.las", "b.png", "--window", 0, 0, 1, 1, status=1
    )
