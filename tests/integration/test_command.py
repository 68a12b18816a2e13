import re
import subprocess
import sys
from pathlib import Path

import pytest
from checks import assert_same
from inputs import FIXTURES, ROOT, child_environment, mostly_thorough, on_loopback_only

import torch_nagsample as ns
from torch_nagsample import cli

CHAIN = ROOT / "examples/train_transforms.yaml"
NAG = FIXTURES / "instances_v3.h5"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs the command in a folder that has a cloud, and gives what it printed."""
    monkeypatch.chdir(tmp_path)
    ns.write_cloud("town.laz", ns.example_scene(8000))

    def run(*arguments, status=0):
        assert cli.main(list(map(str, arguments))) == status
        output = capsys.readouterr()
        return output.out + output.err

    return run


def is_png(path):
    return path.read_bytes().startswith(b"\x89PNG") and path.stat().st_size > 10_000


@pytest.mark.parametrize("file", mostly_thorough([[], ["town.laz"]], quick=[["town.laz"]]))
def test_demo(run, tmp_path, file):
    assert ("8,000" if file else "1,000,000") in (output := run("demo", *file))
    assert file or float(re.search(r"([\d.]+)% of its points have the right", output)[1]) > 95
    assert is_png(tmp_path / "nagsample-demo.png")
    assert "batch 5" in run("demo", FIXTURES / "from_level_1_v3.h5") and is_png(
        tmp_path / "nagsample-demo-2.png"
    )


@pytest.mark.parametrize(
    "name", ["ign_lambert93_rgbnir_v14_pf8.laz", "room_v3.h5", "lidar_scan_cloudcompare_binary.ply"]
)
def test_demo_on_real_files(run, real, name):
    assert "passed validate" in run("demo", real / name)


def test_a_missing_extra_says_what_to_install(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "No picture" in run("demo", NAG)
    assert "pip install '.[plot]'" in run("show", NAG, "a.png", status=1)


def test_info(run):
    assert "vector instructions" in run("info") and str(ns.library_path()) in run("build-ext")
    assert "8,000 nodes" in run("info", "town.laz") and "300 / 40 / 11 / 3" in run("info", NAG)


def test_superpoints_are_the_same_on_every_run(run):
    for name in ("a.h5", "b.h5"):
        run("build", "town.laz", name, "--preset", "aerial", "--classes", 6)
    nag = ns.NAG.load("a.h5")
    assert_same(nag, ns.NAG.load("b.h5"))
    assert len(nag) == 4 and nag[3].y.shape[1] == 6 and nag[1].edge_attr.shape[1] == 7


def test_from_a_cloud_to_a_picture(run, tmp_path):
    run("voxelize", "town.laz", "small.ply", "--size", 0.5, "--keys", "rgb")
    run("build", "town.laz", "$a_$b.h5", "--size", 0.5, "--classes", 5, "--levels", 2, 6)
    nag = ns.NAG.load("$a_$b.h5")
    assert nag[2].y.sum() == 8000 and nag[0].num_nodes == ns.read_cloud("small.ply").num_nodes
    for name in ("a.h5", "b.h5"):
        run("sample", "$a_$b.h5", CHAIN, name, "--seed", 3)
    assert_same(ns.NAG.load("a.h5"), ns.NAG.load("b.h5"))
    assert ns.NAG.load("a.h5").num_graphs == 4
    for by in ("colour", "label", "segment", "height"):
        run("show", "$a_$b.h5", f"{by}.png", "--by", by, "--transforms", CHAIN)
        assert is_png(tmp_path / f"{by}.png")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_inside_a_configuration(run, tmp_path, encoding):
    text = "# é\r\npre_transform:\r\n  - transform: GridSampling3D\r\n    params: {size: 1e3}\r\n"
    (tmp_path / "c.yaml").write_bytes(text.encode(encoding))
    assert "8,000 -> 1 nodes" in run("sample", "town.laz", "c.yaml", "--key", "pre_transform")
    assert "['pre_transform']" in run("sample", "town.laz", "c.yaml", status=1)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["info", "missing.las"], "missing.las: No such file"),
        (["info", CHAIN], "a cloud must end in"),
        (["voxelize", "town.laz", "town.laz", "--size", 1], "--force"),
        (["voxelize", "town.laz", "no/a.las", "--size", 1], "no folder"),
        (["build", "town.laz", "a.las", "--size", 1], "must end in .h5"),
        (["sample", "town.laz", CHAIN], "high is 1"),
        (["sample", NAG, "town.laz"], "as YAML"),
        (["show", "town.laz", "a.png", "--by", "segment"], "no segments"),
    ],
)
def test_a_mistake_is_one_line(run, arguments, words):
    (line,) = run(*arguments, status=1).splitlines()
    assert words in line


def survey(folder):
    (folder / "deep").mkdir(parents=True)
    for seed, name in enumerate(["a.laz", "deep/b.LAS", "c.ply"]):
        ns.write_cloud(folder / name, ns.example_scene(3000, seed))
    (folder / "broken.las").write_text("no")
    (folder / "._a.laz").write_text("no")


def test_a_folder(run, tmp_path):
    survey(tmp_path / "in")
    assert "3 written, 0 already done, 1 failed\nnagsample: in/broken.las" in run(
        "build", "in", "out", "--size", 1, status=1
    )
    ns.collate([ns.NAG.load(f"out/{name}.h5") for name in ("a", "deep/b")]).validate()
    (tmp_path / "in/broken.las").unlink()
    (tmp_path / "out/a.h5").unlink()
    assert "1 written, 2 already done" in run("build", "in", "out", "--size", 1)
    for expected in ("3 written", "0 written"):
        assert expected in run("voxelize", "in", "in/small", "--size", 1)


def test_ray_gives_identical_files(run, tmp_path):
    pytest.importorskip("ray")
    survey(tmp_path / "in")
    run("build", "in", "here", "--size", 1, "--tile", 12, "--workers", 1, status=1)
    command = [
        sys.executable,
        "-m",
        "torch_nagsample",
        "build",
        "in",
        "there",
        "--size",
        "1",
        "--ray",
        "--tile",
        "12",
    ]
    done = subprocess.run(
        on_loopback_only(command),
        capture_output=True,
        text=True,
        env=child_environment(),
        timeout=300,
    )
    assert done.returncode == 1 and " written" in done.stdout and "broken.las" in done.stderr, (
        done.stderr
    )
    here, there = (
        {p.name: p.read_bytes() for p in Path(own).iterdir()} for own in ("here", "there")
    )
    assert len(here) >= 4 and here == there


def test_references_in_a_configuration(run, tmp_path):
    step = "{transform: GridSampling3D, params: {size: '${data.voxel}'}}"
    (tmp_path / "c.yaml").write_text(f"data:\n  voxel: 1000\n  steps: [{step}]\n")
    assert "8,000 -> 1 nodes" in run("sample", "town.laz", "c.yaml", "--key", "data.steps")
    (tmp_path / "c.yaml").write_text(f"steps: [{step}]")
    assert "data.voxel" in run("sample", "town.laz", "c.yaml", "--key", "steps", status=1)
