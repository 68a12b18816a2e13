"""What Compose fuses in a whole training list gives what the steps give one by one."""

import inputs
import numpy as np
import pytest
import torch
from checks import assert_equal, assert_same
from inputs import described_nag
from transforms.test_compose import Calls, check_against_one_by_one

import torch_nagsample as ns
from torch_nagsample import transforms as T

SAMPLING = [
    T.NodeSize(),
    T.SampleSubNodes(1, 0, 8, 2),
    T.SampleRadiusSubgraphs(7, k=2, disjoint=True),
    T.SampleSegments(0.1, by_size=True, by_class=True),
]
MOVES = [T.RandomTiltAndRotate(), T.RandomAnisotropicScale(), T.RandomAxisFlip()]
REST = [
    T.OnTheFlyHorizontalEdgeFeatures(),
    T.OnTheFlyVerticalEdgeFeatures(),
    T.SampleEdges("1+", 1, 3),
    T.SampleSegments(0.1),
    T.NAGRestrictSize(num_edges=40),
    T.NAGAddKeysTo(0, ["log_size", "rgb"], delete_after=False),
    T.NAGAddSelfLoops(),
    T.NAGJitterKey("edge_attr"),
    T.NAGColorDrop(),
]


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize("colors", [torch.uint8, torch.float16])
def test_fused_is_stepwise(backend, rng, dtype, colors):
    scene = described_nag(rng, dtype)
    scene[0].rgb, scene[0].y = scene[0].rgb.to(colors), scene[0].y.byte()
    scene[1].edge_index = scene[1].edge_index.short()
    steps = [step for step in SAMPLING + MOVES * 2 + REST if rng.random() < 0.8]
    steps.insert(rng.integers(5), T.NAGCast())
    check_against_one_by_one(steps, ns.collate([scene] * 2) if rng.integers(2) else scene)


def test_edges_that_a_step_of_ones_own_spoils_are_checked_again(backend):
    def spoil(nag):
        nag[1].edge_index[0, 0] = 10**6
        return nag

    with pytest.raises(IndexError, match="is 1000000"):
        T.Compose([SAMPLING[3], spoil, REST[0]])(described_nag(np.random.default_rng(0)))


def test_the_scale_of_colours_is_that_of_all_rows():
    nag = ns.NAG(
        [ns.Data(rgb=torch.tensor([[1.0] * 3, [255] * 3]), dark=torch.tensor([True, False]))]
    )
    assert T.Compose([T.NAGCast(), T.NAGSelectByKey("dark")])(nag)[0].rgb.max() == 1 / 255


def test_work_is_spent_only_on_what_survives():
    scene = described_nag(np.random.default_rng(0), sizes=(400, 50), with_instances=False)
    scene[0].y = scene[0].y.byte()
    with Calls() as calls:
        out = T.Compose([T.NAGCast(), *SAMPLING[:2], *MOVES, *REST[:1], *REST[4:7]])(scene)
    made = {name: [args for called, args in calls.made if called == name] for name, _ in calls.made}
    assert len(made["_move_vectors"]) == 1
    ((*_, idx, padding, _),) = made["_edge_features"]
    assert (len(idx), padding) == (40, 50)
    assert not [args for args in made["_to_copy"] if len(args[0]) == 400]
    assert out[0].y.dtype == torch.long


@pytest.mark.parametrize("count", [1, 3, 11])
def test_joined_columns(backend, rng, count):
    rows = inputs.length(rng)
    parts = {f"a{i}": torch.rand(rows, int(rng.choice([0, 1, 1, 3, 40]))) for i in range(count)}
    assert_equal(T.AddKeysTo(list(parts))(ns.Data(**parts)).x, torch.cat(list(parts.values()), 1))


def test_noise_and_joins_keep_gradients():
    x = torch.ones(4, 2, requires_grad=True)
    T.Compose([T.NAGJitterKey("a"), T.AddKeysTo(["a", "a"])])(ns.Data(a=x)).x.sum().backward()
    assert (x.grad == 2).all()


@pytest.mark.gpu
def test_the_list_keeps_to_the_device_of_its_input(backend):
    """The fixture makes CUDA the default device, which would hide a missing `device=`."""
    steps = T.Compose([T.NAGCast(), *SAMPLING, *MOVES, *REST])
    with torch.device("cpu"):
        scene = described_nag(np.random.default_rng(0))
        torch.manual_seed(1)
        expected = steps(scene)
        torch.manual_seed(1)
        found = steps(scene.to("cuda"))
        assert all(x.is_cuda for level in found for x in level.to_tensors().values())
        assert_same(found.to("cpu"), expected)
