import signal
import subprocess
import sys

import h5py
import inputs
import numpy as np
import pytest
import torch
from checks import assert_equal, assert_same
from inputs import FIXTURES, child_environment, ints, t

import torch_nagsample as ns


def awkward_batch():
    """What fixtures/format_1.h5 holds. It must not change."""

    def item(shift):
        points = ns.Data(
            pos=t([[0, 0, 0], [1, 0, 0], [5, 5, 5.5]]) + shift,
            rgb=t([[0.5, 0, 1]] * 3),
            y=t([[1, 0], [0, 300], [0, 0]]).short(),
            obj=ns.InstanceData(ints([0, 1, 1, 2]), t([4, 2]).int(), ints([1, 1]), ints([0, -1])),
            flag=t([True, False, True]),
            big=ints([-1, 0, 2**40]).to(torch.uint64),
            feature=t([0.1, np.nan, -np.inf]).bfloat16(),
            pos_offset=t([4e5, 6e6 + 0.001, 0], dtype=torch.float64),
            scale=t(2.5),
            notes={"name": "salle é", 3: (None, [1.5, True]), "array": np.eye(2, dtype=np.float32)},
        )
        points["_a/b%"] = torch.arange(3)
        points.set("three", torch.ones(3), "global")
        nag = ns.NAG.from_partitions(points, [[0, 0, 1]])
        if shift:
            nag[1].edge_index = t([[0], [1]]).byte()
            nag[1].set("length", t([7.0]), "edge")
        return nag

    return [item(0), item(9)]


def test_format_1_opens_whole():
    assert_same(ns.NAG.load(FIXTURES / "format_1.h5").to_nag_list(), awkward_batch())


@pytest.mark.parametrize("layout", ["v2", "v3"])
def test_nothing_is_lost(tmp_path, layout):
    scene, path = inputs.nag(np.random.default_rng(0), with_instances=True), tmp_path / "a.h5"
    batch = ns.collate(awkward_batch())
    contents = [
        scene,
        scene.select(1, []),
        *awkward_batch(),
        batch,
        scene[1],
        batch[0],
        ns.Data(num_nodes=3),
        ns.Data(),
    ]
    for content in contents + [scene[2:]] * (layout == "v3"):
        content.save(path, layout)
        assert_same(type(content).load(path), content)
    assert list(tmp_path.iterdir()) == [path]


def structure(path):
    found = {}

    def note(name, node):
        if isinstance(node, h5py.Dataset):
            found[name] = (
                node.dtype,
                node.shape,
                sorted(node[()].ravel().tolist())
                if name.endswith("_not_indexable_")
                else node[()].tobytes(),
            )

    with h5py.File(path) as file:
        file.visititems(note)
        return found, file.attrs.get("start_i_level")


def check_saved_as_spt_did(source, target):
    ns.NAG.load(source).save(target, "v2" if "v2" in source.name else "v3")
    assert structure(target) == structure(source)
    assert_same(ns.NAG.load(target), ns.NAG.load(source))


@pytest.mark.parametrize(
    "name", ["instances_v2", "instances_v3", "batch_v2", "batch_v3", "from_level_1_v3"]
)
def test_saves_what_superpoint_transformer_does(tmp_path, name):
    check_saved_as_spt_did(FIXTURES / f"{name}.h5", tmp_path / "a.h5")


@pytest.mark.parametrize("name", ["room_v3.h5", "room_v2_half.h5"])
def test_real_nags(tmp_path, real, name):
    assert ns.NAG.load(real / name).num_points == [41568, 1192, 501, 166]
    check_saved_as_spt_did(real / name, tmp_path / "a.h5")


def test_partial_loads():
    whole = ns.NAG.load(FIXTURES / "instances_v2.h5")
    assert_same(ns.NAG.load(FIXTURES / "instances_v2.h5", 1, 2), whole[1:3])
    part = ns.NAG.load(FIXTURES / "instances_v3.h5", keys=["edge_attr", "y"], keys_low=["rgb"])
    assert [sorted(level.keys()) for level in part[:2]] == [
        ["rgb"],
        ["edge_attr", "edge_index", "y"],
    ]
    batch = ns.NAG.load(FIXTURES / "batch_v3.h5", keys=["pos"])
    assert_equal(batch[1].ptr, [0, 9, 18])
    with pytest.raises(ValueError, match="has levels 1 to 3, not low=0"):
        ns.NAG.load(FIXTURES / "from_level_1_v3.h5", low=0)


def test_narrower_floats(tmp_path):
    data = ns.Data(pos=torch.rand(2, 3), x=t([1.0, 2.0]), pos_offset=t([1e6] * 3).double())
    data.save(tmp_path / "a.h5", fp_dtype=torch.half)
    assert [value.dtype for _, value in ns.Data.load(tmp_path / "a.h5")] == [
        torch.float32,
        torch.half,
        torch.float64,
    ]
    with pytest.raises(ValueError, match="'x' holds 1000000"):
        ns.Data(x=t([1e6])).save(tmp_path / "a.h5", fp_dtype=torch.half)


def replace(file, name, value):
    del file[name]
    file[name] = value


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda f: f.pop("level_1"), "not consecutive"),
        (lambda f: [f.pop(name) for name in list(f)], "no group level_"),
        (lambda f: f.attrs.create("nagsample_format", 3), "newer"),
        (lambda f: f.pop("level_1/_cluster_/sub/pointers"), "lacks 'pointers'"),
        (lambda f: replace(f, "level_0/x", np.zeros(7)), "'x' has 7 rows"),
        (lambda f: replace(f, "level_0/super_index", np.zeros(300, int)), "disagree"),
        (lambda f: replace(f, "level_0/_csr_/y/shape", [300, 2**40]), "cannot back"),
        (lambda f: replace(f, "level_0/_csr_/y/shape", [300, 2]), "columns holds 3"),
        (lambda f: replace(f, "level_0/x", h5py.ExternalLink("other.h5", "x")), "is a link"),
        (lambda f: replace(f, "level_0/x", ["text"]), "does not hold numbers"),
        (
            lambda f: f.create_dataset("level_0/huge", (2**40,), "f4", chunks=(64,)),
            "claims 4398046511104 bytes",
        ),
        (
            lambda f: f.create_dataset("level_0/far", (300,), "u1", external=[("other", 0, 300)]),
            "another file",
        ),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, spoil, words):
    path = tmp_path / "bad.h5"
    path.write_bytes((FIXTURES / "instances_v3.h5").read_bytes())
    with h5py.File(path, "r+") as file:
        spoil(file)
    with pytest.raises(ValueError, match=f"bad.h5.*{words}"):
        ns.NAG.load(path)


@pytest.mark.parametrize(
    ("length", "words"), [(0, "empty"), (5, "signature"), (30_000, "truncated")]
)
def test_a_short_file(tmp_path, length, words):
    (tmp_path / "bad.h5").write_bytes((FIXTURES / "instances_v3.h5").read_bytes()[:length])
    with pytest.raises(ValueError, match=f"bad.h5.*{words}"):
        ns.NAG.load(tmp_path / "bad.h5")


FULL_DISK = """
import resource, signal, sys, torch, torch_nagsample as ns
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[2]))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
data, path = ns.Data(pos=torch.rand(90_000, 3)), sys.argv[1]
data.save(path) if path.endswith("h5") else ns.write_cloud(path, data)
"""


@pytest.mark.parametrize(
    ("name", "handler"), [("a.h5", "SIG_IGN"), ("a.h5", "SIG_DFL"), ("a.laz", "SIG_IGN")]
)
def test_a_full_disk_or_a_kill_leaves_the_old_file(tmp_path, name, handler):
    """A limit on file sizes fails a write halfway, or by default kills the process there."""
    path = tmp_path / name
    path.write_text("old")
    done = subprocess.run(
        [sys.executable, "-B", "-c", FULL_DISK, path, handler],
        capture_output=True,
        text=True,
        env=child_environment(),
    )
    assert path.read_text() == "old"
    if handler == "SIG_DFL":
        assert done.returncode == -signal.SIGXFSZ
    else:
        assert f"File too large: '{path}'" in done.stderr and list(tmp_path.iterdir()) == [path]


def test_what_cannot_be_saved_is_named(tmp_path):
    with pytest.raises(TypeError, match="'thing'.*object"):
        ns.Data(thing=object()).save(tmp_path / "a.h5")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("edited", [[0.5, 1.5, 2], [70_000, -1, 2]])
def test_a_dataset_that_another_program_rewrote(tmp_path, edited):
    ns.Data(pos=torch.ones(3, 3), mark=torch.ones(3).byte()).save(tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        replace(file, "mark", np.array(edited))
    assert ns.Data.load(tmp_path / "a.h5").mark.tolist() == edited


def test_a_key_named_like_a_level(tmp_path):
    data = ns.Data(level_0=torch.arange(3), partition_1=torch.ones(3))
    data.save(tmp_path / "a.h5")
    assert_same(ns.Data.load(tmp_path / "a.h5"), data)


def test_options_of_loading_and_saving(tmp_path):
    nag, path = inputs.nag(np.random.default_rng(0), with_instances=True), tmp_path / "a.h5"
    as_floats = ns.transforms.NAGCast(fp_dtype=torch.float)(nag)
    as_floats.save(path, y_to_csr=False, rgb_to_byte=True)
    with h5py.File(path) as file:
        assert file["level_0/y"].shape == (400, 4) and file["level_0/rgb"].dtype == np.uint8
    assert ns.NAG.load(path)[0].rgb.equal(nag[0].rgb)
    assert_same(ns.NAG.load(path, rgb_to_float=True), as_floats)
    nag.save(path)
    assert_same(ns.NAG.load(path, low=1, idx=[7, 3]), nag[1:].select(1, [7, 3]))
    narrow = ns.NAG.load(path, non_fp_to_long=False)
    assert {narrow[0].y.dtype, narrow[0].super_index.dtype, narrow[0].obj.y.dtype} == {torch.uint8}
    assert_same(ns.transforms.NAGCast()(narrow), as_floats)
