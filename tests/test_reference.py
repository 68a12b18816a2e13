"""Results that Superpoint Transformer 2.1.0 computed."""

import pytest
import torch
from inputs import FIXTURES, device
from torch.utils._pytree import tree_map_only

import torch_nagsample as ns
from torch_nagsample.transforms import GridSampling3D

CASES = torch.load(FIXTURES / "reference_cases.pt", weights_only=True)


def to_data(level):
    wrap = {"sub": ns.Cluster, "obj": ns.InstanceData}
    return ns.Data(**{k: wrap[k](*v) if isinstance(v, tuple) else v for k, v in level.items()})


def to_nag(scene):
    return ns.NAG(map(to_data, scene))


CALLS = {
    "select": lambda scene, level, idx: to_nag(scene).select(level, idx),
    "batch": lambda scenes: ns.NAGBatch.from_nag_list([*map(to_nag, scenes)]),
    "get_super_index": lambda scene, **args: to_nag(scene).get_super_index(**args),
    "get_sub_size": lambda scene, **args: to_nag(scene).get_sub_size(**args),
    "sample_pointers": lambda index, **args: ns.sparse_sample(index, **args)[1],
    "grid_sampling": lambda level, **args: GridSampling3D(**args)(to_data(level)),
    "load": lambda name: ns.NAG.load(FIXTURES / name).to(device()),
}


def compare(actual, expected):
    if isinstance(actual, ns.NAG):
        actual.validate()
        for level, wanted in zip(actual, expected, strict=True):
            compare(level, wanted)
    elif isinstance(actual, ns.Data):
        for key, wanted in expected.items():
            compare(actual[key], wanted)
    else:
        torch.testing.assert_close(
            actual._tensors() if isinstance(expected, tuple) else actual, expected
        )


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_reference(backend, case):
    case = tree_map_only(torch.Tensor, lambda tensor: tensor.to(device()), case)
    compare(CALLS[case["call"]](case["input"], **case["args"]), case["output"])
