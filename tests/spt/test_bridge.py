"""The bridge, on a stand-in for Superpoint Transformer."""

import copy
import importlib
import pickle
import subprocess
import sys
from pathlib import Path

import h5py
import inputs
import numpy as np
import pytest
import torch
from checks import assert_equal, assert_same

import torch_nagsample as ns
from torch_nagsample import transforms as T
from torch_nagsample._bridge.digests import digest
from torch_nagsample.spt import _lists, _preprocessing, _stand_ins, _steps, _versions, accelerate

pytest.importorskip("torch_geometric")
STAND_IN = Path(__file__).parent / "stand_in"


@pytest.fixture
def src(monkeypatch):
    """Imported afresh, and taken for a released version but for its RandomAxisFlip."""
    monkeypatch.syspath_prepend(STAND_IN)
    # `accelerate` replaces these for good.
    monkeypatch.setattr(torch.Tensor, "cuda", torch.Tensor.cuda)
    monkeypatch.setattr(torch.cuda, "synchronize", torch.cuda.synchronize)
    # PyG keeps the classes of its batches by name, whatever their base.
    made = vars(importlib.import_module("torch_geometric.data.batch"))
    made.pop("DataBatch", None)
    module = importlib.import_module("src")
    names = _steps._MAKERS | _preprocessing._makers(2, True)
    known = [kind for name, kind in vars(module.transforms).items() if name in names]
    known.remove(module.transforms.RandomAxisFlip)
    known += [module.utils.load_csr_to_dense, module.data.Batch.from_data_list]
    digests = {kind.__qualname__: digest(kind) for kind in known}
    monkeypatch.setattr(_versions, "_DIGESTS", {"3.0.0": digests})
    yield module
    _lists._take_over.cache_clear()
    made.pop("DataBatch", None)
    for name in [name for name in sys.modules if name.partition(".")[0] == "src"]:
        del sys.modules[name]


def theirs(src, nag):
    def value_of(value):
        if isinstance(value, (ns.Cluster, ns.InstanceData)):
            return getattr(src.data, type(value).__name__)(*value._tensors())
        return value

    return src.data.NAG([src.data.Data(**{k: value_of(v) for k, v in level}) for level in nag])


def as_list(src, *steps):
    assert accelerate()
    made = src.transforms.instantiate_datamodule_transforms({"train_transform": list(steps)})
    return made["train_transform"]


def scene(**options):
    return inputs.nag(np.random.default_rng(0), **options)


def test_a_list_gives_our_result_in_their_classes(backend, src):
    nag, S = scene(with_instances=True), src.transforms
    expected_top = nag[-1].obj
    for level in nag[1:]:
        del level.obj
    steps = as_list(
        src, S.NodeSize(low=0), S.SampleSegments(ratio=0.0), S.SampleSegments(ratio=0.3)
    )
    given = theirs(src, nag)
    torch.manual_seed(1)
    out = steps(given)
    torch.manual_seed(1)
    expected = T.Compose([T.NodeSize(), T.SampleSegments(0.3)])(scene(with_instances=True))
    assert (
        S.CALLED == [] and type(out) is src.data.NAG and len(expected[-1].obj) < len(expected_top)
    )
    assert {type(level) for level in out._list} == {src.data.Data}
    assert type(out._list[1].sub) is src.data.Cluster
    assert_same(_lists._bridge().containers.ours(out), expected)
    assert_same(_lists._bridge().containers.ours(given), nag)
    assert out._list[0].pos_offset.data_ptr() != nag[0].pos_offset.data_ptr()


def test_their_steps_keep_their_quirks(backend, src):
    S, nag = src.transforms, inputs.described_nag(np.random.default_rng(0), with_instances=False)
    steps = as_list(src, S.RandomAnisotropicScale(delta=0.0), S.SampleSegments(by_size=True))
    torch.manual_seed(1)
    out = _lists._bridge().containers.ours(steps(theirs(src, nag)))
    torch.manual_seed(1)
    scaled = T.RandomAnisotropicScale(0, legacy=True)(nag)
    assert_same(out, T.SampleSegments(by_size=True, proportional=False)(scaled))
    assert _preprocessing._makers(3, False)["RadiusHorizontalGraph"]().legacy


def test_each_replaced_definition_has_digests():
    replaced = {*_steps._MAKERS, *_preprocessing._makers(3, True)}
    assert _versions._DIGESTS["3.0.0"].keys() >= replaced


def test_what_is_unknown_or_edited_is_left_to_them_and_said_once(backend, src, capsys):
    S = src.transforms
    left = [
        S.Step(),
        S.RandomAxisFlip(p=1.0),
        S.NodeSize(low=0, new=1),
        S.SampleSegments(ratio=[0.1]),
    ]
    steps = as_list(src, S.NAGRemoveKeys(level="2-", keys=("uid",)), *left)
    out = steps(theirs(src, scene()))
    assert [type(step).__name__ for step in left] == S.CALLED
    assert ["uid" in level for level in out._list] == [False, False, True, True]
    as_list(src)
    said = "train_transform: 1 of 5 steps; SPT keeps Step, RandomAxisFlip, NodeSize, SampleSegments"
    assert capsys.readouterr().err == f"torch_nagsample takes over\n  {said}\n"


def test_lists_and_settings_may_change_between_calls(backend, src):
    jitter, nag = src.transforms.NAGJitterKey(key=["pos"], sigma=0), theirs(src, scene())
    steps = as_list(src, jitter)
    assert steps(nag)._list[0].pos is nag._list[0].pos
    jitter.sigma = 1
    steps.transforms = [src.transforms.NodeSize(low=0), *steps.transforms]
    out = steps(nag)
    assert not out._list[0].pos.equal(nag._list[0].pos) and out._list[-1].node_size.sum() == 400


def test_a_list_prints_as_theirs_does_unless_its_segments_are_ours(src):
    lists = {name: [src.transforms.NodeSize(low=0)] for name in ("pre_transform", "val_transform")}
    stock = src.transforms.instantiate_datamodule_transforms(lists)
    accelerate()
    fast = src.transforms.instantiate_datamodule_transforms(lists)
    fast["val_transform"](theirs(src, scene()))
    assert repr(pickle.loads(pickle.dumps(fast))) == repr(stock)
    accelerate(partition=True)
    fast = pickle.loads(pickle.dumps(src.transforms.instantiate_datamodule_transforms(lists)))
    assert [repr(fast[name]) == repr(stock[name]) for name in lists] == [False, True]


@pytest.mark.parametrize("partition", [False, True])
def test_preprocessing_needs_no_gpu_and_replaces_the_partition_when_asked(backend, src, partition):
    S, pos = src.transforms, torch.rand(200, 3)
    steps = [S.DataTo(device=torch.device("cuda")), S.KNN(k=5), S.AdjacencyGraph(k=4)]
    steps += [S.CutPursuitPartition(regularization=[0.01]), S.NAGRemoveKeys(keys=("y",))][
        : 1 + partition
    ]
    accelerate(partition)
    out = S.instantiate_datamodule_transforms({"pre_transform": steps})["pre_transform"](
        src.data.Data(pos=pos)
    )
    graph = T.AdjacencyGraph(4)(T.KNN(5)(ns.Data(pos=pos)))
    if partition:
        assert S.CALLED == [] and type(out._list[1].sub) is src.data.Cluster
        assert_equal(out._list[0].super_index, T.SuperpointPartition(0.01)(graph)[0].super_index)
    else:
        assert S.CALLED == ["CutPursuitPartition"] and type(out) is src.data.Data
        assert_equal(out.edge_index, graph.edge_index)


def test_a_small_tile_is_padded_with_levels_of_one_node(backend, src):
    S = src.transforms
    steps = [S.KNN(k=5), S.AdjacencyGraph(k=4), S.CutPursuitPartition(regularization=[99] * 3)]
    accelerate(partition=True)
    steps = S.instantiate_datamodule_transforms({"pre_transform": steps})["pre_transform"]
    out = _lists._bridge().containers.ours(steps(src.data.Data(pos=torch.rand(20, 3))))
    assert out.num_points == [20, 1, 1, 1] and out[3].node_size.item() == 20


def test_a_level_without_edges_gets_loops(backend, src):
    nag = ns.NAG.from_grid(ns.Data(pos=torch.eye(3)), sizes=[9])
    nag[1].edge_index = torch.zeros(2, 0, dtype=torch.long)
    out = as_list(src, src.transforms.NAGAddSelfLoops())(theirs(src, nag))
    assert_equal(out._list[1].edge_index, [[0], [0]])


def test_a_list_that_they_cannot_build_is_an_error(src):
    accelerate()
    with pytest.raises(RuntimeError, match="cannot build its list val_transform. ValueError: KN "):
        src.transforms.instantiate_datamodule_transforms({"val_transform": ["KN"]})


def test_frnn_has_a_stand_in(backend, src):
    accelerate()
    points = torch.tensor([[[0.0, 0, 0], [2, 0, 0], [9, 0, 0]]])
    found = importlib.import_module("src.neighbors").search(points[:, :1], points, K=3, r=2.5)
    assert_equal(found[:2], [[[[0, 4, -1]]], [[[0, 1, -1]]]])


def test_their_cast_takes_booleans_and_their_sizes_build_on_stored_ones(backend, src):
    nag = scene()
    nag[0].flag, nag[0].node_size = nag[0].uid > 5, torch.full((400,), 2)
    nag[0].gps_time = nag[0].stamp = nag[0].uid.double() + 3e8
    out = as_list(src, src.transforms.NAGCast(), src.transforms.NodeSize(low=0))(theirs(src, nag))
    assert out._list[0].gps_time.dtype == out._list[0].stamp.dtype == torch.float32
    assert out._list[0].flag.dtype == torch.long and out._list[-1].node_size.sum() == 800


def test_disjoint_crops_can_be_taken_apart(backend, src):
    nag, settings = scene(), {"r": 6, "i_level": 1, "k": 3, "disjoint": True}
    for level in nag:
        del level.sub
    steps = as_list(src, src.transforms.SampleRadiusSubgraphs(**settings))
    torch.manual_seed(1)
    out = steps(theirs(src, nag))
    torch.manual_seed(1)
    expected = T.SampleRadiusSubgraphs(**settings)(nag).to_nag_list()
    assert type(out) is src.data.NAGBatch
    for item, whole in zip(out._list[1].to_data_list(), expected, strict=True):
        torch.testing.assert_close(item.to_dict(), dict(whole[1].items()))


def test_batching_and_reading_give_what_they_gave(src, tmp_path):
    items = [
        src.data.Data(x=torch.rand(n, 8), root_index=torch.arange(8 * n)) for n in (70_000, 90_000)
    ]
    scene().save(tmp_path / "a.h5")

    def results():
        batch = src.data.Batch.from_data_list(items)
        with h5py.File(tmp_path / "a.h5") as file:
            options = [{}, {"non_fp_to_long": True}, {"idx": [3, 1]}]
            read = [src.utils.load_csr_to_dense(file["level_0/_csr_/y"], **o) for o in options]
        return batch.to_dict(), dict(batch._slice_dict), dict(batch._inc_dict), read

    stock, reader = results(), src.utils.load_csr_to_dense
    accelerate()
    assert src.utils.load_csr_to_dense is not reader
    torch.testing.assert_close(results(), stock, rtol=0, atol=0)
    assert_equal(src.data.Batch.from_data_list(items)[1].x[:9], items[1].x[:9])


def test_an_unknown_version_runs_unchanged(src):
    src.__version__, before = "4.0.0", src.transforms.instantiate_datamodule_transforms
    with pytest.warns(UserWarning, match="version 4.0.0.*runs unchanged"):
        assert not accelerate()
    assert src.transforms.instantiate_datamodule_transforms is before


def test_an_unknown_version_is_refused_without_cut_pursuit(src, monkeypatch):
    src.__version__ = "4.0.0"
    monkeypatch.setattr(_stand_ins, "replaces_cut_pursuit", lambda: True)
    with pytest.raises(RuntimeError, match=r"version 4.0.0\), which needs cut-pursuit"):
        accelerate()


def test_without_src():
    with pytest.raises(RuntimeError, match="import src"):
        accelerate()


def python(*arguments, **options):
    environment = inputs.child_environment()
    return subprocess.check_output(
        [sys.executable, "-B", *arguments], cwd=STAND_IN, env=environment, **options
    )


@pytest.mark.parametrize("kind", ["dataset", pytest.param("list", marks=pytest.mark.thorough)])
def test_a_new_process_that_unpickles_something_is_accelerated(src, kind):
    sent = as_list(src)
    if kind == "dataset":  # Its module cannot be imported without a stand-in.
        sent = copy.copy(src.datasets.BaseDataset())
    code = "import pickle, sys; pickle.load(sys.stdin.buffer); import src.transforms as T; "
    code += "print(hasattr(T.instantiate_datamodule_transforms, '__wrapped__'))"
    assert python("-c", code, input=pickle.dumps(sent)) == b"True\n"


def test_the_launcher():
    output = python("-m", "torch_nagsample.spt", "script.py", "a=b c", "--help", text=True)
    assert output == "['a=b c', '--help'] torch_nagsample.spt._lists\n"


@pytest.mark.thorough
def test_the_launcher_reaches_spawned_processes():
    output = python("-m", "torch_nagsample.spt", "spawning.py", text=True)
    assert output == "torch_nagsample.spt._stand_ins.frnn\n"
