"""Without --force, a run only adds to a folder, however it is stopped or repeated."""

import itertools
import os
import resource
import shutil
import signal
import sys
from pathlib import Path

import laspy
import numpy as np
import pytest
import torch
from inputs import FIXTURES
from surveys import CORNER, TILES, contents, make_las, predict, save_las, save_ply, square

import torch_nagsample as ns
from torch_nagsample import cli
from torch_nagsample.survey import _memory, _workplace

LINES = [["voxelize"], ["build"], ["build", "--tile", 5, "--workers", 1]]
each_line = pytest.mark.parametrize("line", LINES, ids=["voxels", "files", "tiles"])


def sixes(_, level):
    return torch.full([level.num_nodes], 6)


def in_a_child(words, before):
    """The command's status in a process that `before` has prepared, and what it printed."""
    if not (pid := os.fork()):
        status = 99
        try:
            with Path("printed").open("w") as sys.stderr:
                before()
                status = cli.main(list(map(str, words)))
        finally:
            os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return status, Path("printed").read_text()


def killed(words, step):
    """At that one of its steps that make, move or remove a file, if it has so many."""
    steps = itertools.count()

    def deadly(call):
        def wrapped(*arguments, **options):
            if next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return call(*arguments, **options)

        return wrapped

    def before():
        for name in ("fsync", "replace", "rename", "unlink", "rmdir"):
            setattr(os, name, deadly(getattr(os, name)))

    return in_a_child(words, before)[0]


def visible(folder):
    return {name: own for name, own in contents(folder).items() if "/." not in f"/{name}"}


def test_no_sequence_of_commands_loses_anything(run, rng):
    """Two sites have files of the same names, and share their output folders."""
    for site, shift in [("north", 0), ("south", -5000)]:
        for name, east in [("a", 0), ("b", 3)]:
            xyz = square(5, 0.6) + [east, shift, 0]
            save_las(f"{site}/{name}.las", xyz, classification=rng.choice([2, 11, 5], 25))
    choices = {"--size": [0.1, 0.2], "--tile": [None, 4, 4, 100], "--remap": [None, "2=0,11=0,6=1"]}
    options, names = {"--size": 0.1, "--tile": 4}, map("{}.las".format, itertools.count())

    def command(site):
        words = [word for pair in options.items() if pair[1] for word in pair]
        return [
            ["build", site, "out/nags", *words, "--workers", 1],
            ["build", site, "out/nags", *words, "--workers", 1],
            ["label", site, "out/nags", "out/labelled", "--key", "prediction"],
            ["voxelize", site, f"{site}/thin", "--size", options["--size"]],
        ][rng.integers(4)]

    def everything():
        return {folder: visible(folder) for folder in ("out", "north", "south")}

    run("build", "north", "out/nags", "--size", 0.1, "--tile", 4, "--workers", 1)
    odds = {"run": 0.3, "kill": 0.25, "predict": 0.15, "rename": 0.1, "option": 0.15, "edit": 0.05}
    for action in rng.choice(list(odds), 24, p=list(odds.values())):
        site = rng.choice(["north", "south"])
        source = rng.choice(sorted(Path(site).glob("*.las")))
        if action == "predict":
            label = int(rng.integers(2))
            predict("out/nags", lambda _, level, label=label: sixes(_, level) * 0 + label)
        elif action == "rename":
            source.rename(source.with_name(next(names)))
        elif action == "edit":
            ns.write_labels(source, source, rng.choice([2, 11, 5], 25))
        elif action == "option":
            flag = rng.choice(list(choices))
            options[flag] = choices[flag][rng.integers(len(choices[flag]))]
        else:
            words, before = command(site), everything()
            if action == "kill":
                assert killed(words, rng.integers(8)) in (0, 1, -signal.SIGKILL)
                assert all(before[own].items() <= now.items() for own, now in everything().items())
                before = everything()
            status, printed = in_a_child(words, lambda: None)
            assert status in (0, 1)
            assert all(before[own].items() <= now.items() for own, now in everything().items())
            if "--force" in printed:
                assert status == 1 and everything() == before
            assert not [*Path().rglob(".*.partial"), *Path().rglob(".*.work")]
            for path in Path("out/nags").glob("*.h5"):
                assert all(own["count"] == 25 for own in ns.NAG.load(path)[0].survey["files"])


@each_line
def test_a_killed_run_goes_on_to_the_same_files(run, line):
    save_las("in/a.las", square(20))
    save_las("in/b.las", square(5) + 50)
    run(*line, "in", "whole", "--size", 1)
    for step in range(0, 8, 3):
        assert killed([*line, "in", step, "--size", 1], step) == -signal.SIGKILL
        run(*line, "in", step, "--size", 1)
        assert contents(str(step)) == contents("whole")


def test_a_killed_label_leaves_nothing_after_the_next_run(run):
    save_las("in/a.las", square(5))
    run("build", "in/a.las", "a.h5", "--size", 1)
    Path("out").mkdir()
    words = "label", "in/a.las", "a.h5", "out/a.laz", "--key", "y"
    assert killed(words, 0) == -signal.SIGKILL and contents("out")
    run(*words)
    assert list(contents("out")) == ["a.laz"]


def test_a_run_leaves_the_work_of_another_that_is_still_going(run):
    save_las("in/a.las", square(5))
    with _workplace.work_folder(Path("out")) as work:
        run("build", "in", "out", *TILES)
        assert work.is_dir()


@each_line
@pytest.mark.parametrize(
    ("other", "words"),
    [
        (["--size", 2], "made with --size 1, but this run has --size 2"),
        (["--remap", "2=0"], "no --remap, but this run has --remap 2=0"),
        (["--keys", "y"], "--keys y"),
        ([], "another input"),
    ],
)
def test_other_options_or_inputs_are_refused_until_forced(run, line, other, words):
    save_las("in/a.las", square(20))
    run(*line, "in", "out", "--size", 1)
    before, again = contents("out"), [*line, "in", "out", "--size", 1, *other]
    save_las("in/0_new.las", square(2) + 900)
    if not other:
        save_las("in/a.las", square(20), intensity=[7] * 400)
    (printed,) = run(*again, status=1).splitlines()
    assert words in printed and "--force" in printed and contents("out") == before
    run(*again, "--force")
    run(*line, "in", "fresh", "--size", 1, *other)
    assert contents("out") == contents("fresh")


def test_other_tiles_replace_the_old_ones_but_no_copy(run, survey):
    run("build", "in", "out", *TILES)
    Path("out/backup").mkdir()
    copies = ["mine.h5", "tile_0_0.h5", "backup/tile_500000_6000000.h5"]
    for name in copies:
        ns.NAG.load("out/tile_500000_6000000.h5").save(f"out/{name}")
    assert "--tile 10" in run("build", "in", "out", *TILES, "--tile", 20, status=1)
    assert "4 earlier outputs are removed" in run(
        "build", "in", "out", *TILES, "--tile", 20, "--force"
    )
    assert "--tile 20, but this run has no --tile" in run(
        "build", "in", "out", "--size", 1, status=1
    )
    run("build", "in", "out", "--size", 1, "--force")
    assert set(contents("out")) == {"a.h5", "east/b.h5", *copies}


def test_old_tiles_stay_unless_all_the_new_ones_are_made(run, survey, monkeypatch):
    def save(nag, path, layout, save=ns.NAG.save):
        if nag[0].survey["recipe"]["cell"] == (100_003, 1_200_001):
            raise OSError(28, "No space left on device", str(path))
        save(nag, path, layout)

    run("build", "in", "out", *TILES)
    before = contents("out")
    monkeypatch.setattr(ns.NAG, "save", save)
    printed = run("build", "in", "out", *TILES, "--tile", 5, "--force", status=1)
    assert "out/tile_500015_6000005.h5: No space" in printed and contents("out") == before


@pytest.mark.parametrize("line", LINES[1:])
@pytest.mark.parametrize("is_one_file", [False, True])
def test_new_names_rebuild_nothing(run, survey, line, is_one_file):
    is_one_file &= "--tile" in line
    run(*line, "in/a.las" if is_one_file else "in", "out", "--size", 1)
    predict("out", sixes)
    before = contents("out")
    Path("in/a.las").rename("in/z.las")
    Path("in/east/b.laz").rename("in/a.laz")
    source = "in/z.las" if is_one_file else "in"
    assert "0 written" in run(*line, source, "out", "--size", 1) and contents("out") == before
    run("label", "in/z.las", "out", "z.las", "--key", "prediction")
    assert set(laspy.read("z.las").classification[7:]) == {6}


def test_tiles_from_before_and_after_a_new_name_label_one_file(run, survey):
    run("build", "in", "out", *TILES)
    Path("out/tile_500000_6000000.h5").unlink()
    Path("in/a.las").rename("in/z.las")
    assert "1 written, 5 already done" in run("build", "in", "out", *TILES)
    assert "2 written" in run("label", "in", "out", "done", "--key", "y")


@each_line
def test_two_sites_with_one_file_name(run, line):
    save_las("north/scan.laz", square(20))
    save_las("south/scan.laz", square(20) - [0, 5000, 0])
    run(*line, "north", "out", "--size", 1)
    north = contents("out")
    if "--tile" in line:
        for force in ([], ["--force"]):
            assert "are kept" in run(*line, "south", "out", "--size", 1, *force)
        assert north.items() < contents("out").items()
    else:
        assert "--force" in run(*line, "south", "out", "--size", 1, status=1)
        assert north == contents("out")


@pytest.mark.parametrize("suffix", [".laz", ".ply"])
def test_a_copy_does_not_pass_for_its_source(run, suffix):
    Path("in").mkdir()
    ns.write_cloud(f"in/a{suffix}", ns.example_scene(50))
    run("voxelize", "in", "out", "--size", 99)
    assert "1 already done" in run("voxelize", "in", "out", "--size", 99)
    ns.write_labels(f"out/a{suffix}", f"out/a{suffix}", [9], "label")
    assert "cannot tell how it was made" in run("voxelize", "in", "out", "--size", 99, status=1)


def test_a_sample_does_not_pass_for_its_source(run):
    save_las("in/a.las", square(9))
    run("build", "in", "out", "--size", 0.5)
    Path("steps.yaml").write_text("- transform: SampleSubNodes")
    run("sample", "out/a.h5", "steps.yaml", "out/a.h5", "--force")
    assert "cannot tell how it was made" in run("build", "in", "out", "--size", 0.5, status=1)


def test_our_own_outputs_are_not_more_survey(run):
    save_las("in/a.laz", square(10))
    run("voxelize", "in", "in/thin", "--size", 0.5)
    run("voxelize", "in/a.laz", "in/small.ply", "--size", 0.5)
    run("build", "in", "nags", *TILES)
    predict("nags", sixes)
    run("label", "in", "nags", "in/labelled", "--key", "prediction")
    run("label", "in/a.laz", "nags", "in/a_labelled.laz", "--key", "y")
    Path("in/a.laz").rename("in/b.laz")
    Path("in/labelled").rename("in/first_try")
    printed = run("build", "in", "nags", *TILES)
    assert "4 files are left out" in printed and "0 written, 1 already done" in printed
    # Named by themselves, or without their source, they are a survey like any other.
    assert ns.survey.summarize("in/first_try").classes == {6: 100}
    for path in ("in/b.laz", "in/a_labelled.laz"):
        Path(path).unlink()
    assert ns.survey.summarize("in").files == 3


def test_an_output_is_known_by_content_and_its_source_also_by_place(run):
    save_las("elsewhere/a.las", square(3) + 900)
    save_las("in/a.las", square(4))
    run("voxelize", "elsewhere/a.las", "in/thin_of_elsewhere.las", "--size", 0.1)
    run("voxelize", "in", "in/thin", "--size", 0.1)
    ns.write_labels("in/a.las", "in/a.las", [6] * 16)
    with pytest.warns(UserWarning, match="2 files are left out"):
        assert ns.survey.summarize("in").points == 9 + 16


@pytest.mark.parametrize(
    ("shift", "options", "is_stale"),
    [(60, {}, True), (900, {"point_format": 7}, True), (900, {}, False)],
    ids=["its terrain", "its fields", "neither"],
)
def test_a_new_file_may_change_a_tile_that_it_does_not_reach(run, shift, options, is_stale):
    line = "build", "in", "out", "--preset", "aerial", "--tile", 20, "--workers", 1
    save_las("in/a.las", square(4))
    run(*line)
    save_las("in/b.las", square(4) + [shift, 0, 0], **options)
    assert ("--force" if is_stale else "1 written, 1 already") in run(*line, status=is_stale)


def test_an_output_never_replaces_a_source(run):
    save_las("data/raw/a.las", square(2))
    save_las("data/raw/raw/a.las", square(3))
    for output in ("data/raw", "data"):
        printed = run("voxelize", "data/raw", output, "--size", 1, "--force", status=1)
        assert "would replace the clouds" in printed


@pytest.mark.parametrize(
    "words",
    [
        ["build", "in", "there", *TILES],
        ["build", "in", "there", "--size", 0.01],
        ["voxelize", "in", "there", "--size", 0.01],
        ["label", "in", "nags", "there", "--key", "y"],
    ],
)
def test_a_failed_write_names_the_output(run, words):
    save_las("in/a.laz", np.random.default_rng(0).uniform(0, 9, (9000, 3)))
    run("build", "in", "nags", "--size", 1)
    full_disk = resource.RLIMIT_FSIZE, (20_000, 20_000)
    status, printed = in_a_child(words, lambda: resource.setrlimit(*full_disk))
    (line,) = printed.splitlines()
    assert status == 1 and " there" in line and "too large" in line and not Path("there").exists()


@pytest.mark.parametrize(
    ("words", "limit"),
    [
        (["--tile", 0.001], "more than 1,000 tiles"),
        (["--tile", 1e-300], "more than 1,000 tiles"),
        (["--tile", 1, "--overlap", 500], "5 times --tile"),
    ],
)
def test_absurdly_many_tiles(run, words, limit):
    save_las("in/a.las", square(40))
    assert limit in run("build", "in", "out", "--size", 1, *words, status=1)
    assert not Path("out").exists()


def test_a_cloud_too_large_for_memory(run, monkeypatch):
    save_las("a.las", square(40))
    monkeypatch.setattr(_memory, "_limit", lambda: 100_000)
    assert "--tile" in run("build", "a.las", "a.h5", "--preset", "aerial", status=1)
    monkeypatch.setattr(ns.NAG, "from_grid", lambda *_, **__: torch.empty(2**50))
    assert "--tile" in run("build", "a.las", "a.h5", "--size", 1, status=1)


def test_a_label_too_large_for_a_histogram_removes_nothing(run):
    save_ply("in/a.ply", "float x, float y, float z, int label", [0, 0, 0, 300], [9, 0, 0, 2])
    run("build", "in", "out", *TILES)
    before = contents("out")
    printed = run("build", "in", "out", "--preset", "aerial", "--tile", 7, "--force", status=1)
    assert "in/a.ply: it holds the label 300" in printed and contents("out") == before


def test_a_second_site_gets_histograms_as_wide_as_the_firsts(run):
    for site, code in [("north", 9), ("south", 2)]:
        Path(site).mkdir()
        make_las([CORNER + code * 100], 6, CORNER, classification=[code]).write(f"{site}/a.las")
        run("build", site, "out", "--preset", "aerial", "--tile", 50)
    assert ns.collate([ns.NAG.load(path) for path in Path("out").iterdir()])[0].y.shape == (2, 11)


def test_the_outputs_of_version_0_2(run):
    shutil.copytree(FIXTURES / "survey_0_2", ".", dirs_exist_ok=True)
    remap, tiles = ["--remap", "2=0", "11=0", "6=1"], ["--preset", "aerial", "--tile", 100]
    assert "1 already done" in run("build", "in", "grids", "--size", 0.01, "--levels", 1, *remap)
    for nags in ("grids", "tiles"):
        run("label", "in", nags, f"{nags}_labelled", "--key", "y")
        assert contents(f"{nags}_labelled") == contents("in")
    (old,) = map(ns.NAG.load, Path("tiles").iterdir())
    save_las("elsewhere/a.las", square(3))
    for source in ("in", "elsewhere"):
        assert "another version" in run("build", source, "tiles", *tiles, *remap, status=1)
    run("build", "in", "tiles", *tiles, *remap, "--force")
    (path,) = Path("tiles").iterdir()
    for keys in (None, ["pos", "elevation"]):
        with pytest.raises(ValueError, match="terrain model, and others from another"):
            ns.collate([old[0], ns.NAG.load(path, keys=keys)[0]])


def test_the_functions_report_and_raise(survey):
    report = ns.survey.build("in", "out", size=1)
    assert set(report.written) == {Path("out/a.h5"), Path("out/east/b.h5")}
    Path("in/bad.las").write_text("no")
    with pytest.raises(ns.survey.SurveyError, match="in/bad.las") as raised:
        ns.survey.build("in", "out", size=1)
    assert raised.value.report.done == list(report.written)
    for options, words in [
        ({}, "give a preset"),
        ({"size": float("inf")}, "size must be finite"),
        ({"preset": "arial"}, "preset must be one of"),
        ({"preset": "aerial", "levels": [1]}, "levels are for nested grids"),
        ({"size": 1, "overlap": 1}, "overlap needs tile"),
        ({"size": 1, "workers": 0}, "workers must be at least 1"),
        ({"size": 1, "classes": 2, "remap": {2: 5}}, "classes must be at least 6"),
    ]:
        with pytest.raises(ValueError, match=words):
            ns.survey.build("in", "new", **options)
    assert not Path("new").exists()
