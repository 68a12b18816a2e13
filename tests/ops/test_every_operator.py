"""Each operator and each of its main modes once, for `make gpu-check` to run under the sanitizers.

Inputs are made on the CPU, so that the sanitizers spend their time on our kernels.
"""

import inputs
import numpy as np
import pytest
import torch
from calls import NAMES, calls, operator
from torch.utils._pytree import tree_leaves, tree_map

import torch_nagsample as ns
from torch_nagsample import transforms as T

# Within one block, and across many.
SIZES = [100, 20_000]
# An operator, and how to change its usual arguments.
MODES = {
    **{name: (name, lambda *usual: usual) for name in NAMES},
    **{
        f"aggregate {how}": ("aggregate", lambda x, index, how=how: (x, index, how))
        for how in ("sum", "min", "max", "first", "last")
    },
    **{
        f"aggregate integer {how}": ("aggregate", lambda _, i, how=how: (i.flip(0) % 5, i, how))
        for how in ("sum", "mean", "max", "vote")
    },
    "aggregate few groups": ("aggregate", lambda x, index: (x, index % 3)),
    "partition probabilities": ("partition", lambda *usual: (*usual, 1, 0.5, 0.01)),
    "consecutive_cluster sparse ids": ("consecutive_cluster", lambda ids: (ids << 40,)),
    "sparse_sample no mask": ("sparse_sample", lambda index, *_: (index % 9, 32, 1, None, 7)),
    "radius_nodes no limit": ("radius_nodes", lambda *usual: usual[:3]),
    "radius_nodes many seeds": ("radius_nodes", lambda pos, *_: (pos, torch.arange(70), 0.1)),
    "nearest_neighbors many axes": ("nearest_neighbors", lambda x, *_: (x[:200].repeat(1, 4), 3)),
    "nearest_neighbors few queries": ("nearest_neighbors", lambda x, _, y, *__: (x, 40, y[:3])),
    "nearest_neighbors many": ("nearest_neighbors", lambda x, *_: (x[:300].double(), 70)),
    "graclus_cluster no weights": ("graclus_cluster", lambda row, col, *_: (row, col)),
    "neighbor_sampler share": ("neighbor_sampler", lambda start, ptr, *_: (start, ptr * 99, 0.01)),
    "shuffled edges": (
        "_torch_cluster_sampler",
        lambda start, ptr, *_: (start, ptr**2 // 999 + ptr, 4, None),
    ),
    "neighbor_sample uniform": ("neighbor_sample", lambda *usual: (*usual[:4], None, *usual[5:])),
    "typed latest induced": (
        "_sample_typed_neighbors",
        lambda *usual: (*usual[:12], True, True, 7),
    ),
    "neighbor_sample replace": ("neighbor_sample", lambda *usual: (*usual[:7], True, 9, 7)),
}


def moved(value, device):
    if isinstance(value, torch.device):
        return device
    return value.to(device) if isinstance(value, torch.Tensor) else value


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("mode", MODES)
def test_the_operator_gives_the_cpus_bits(backend, mode, size):
    """The cross-check compares them, and so reads every byte of the results."""
    (name, change), device = MODES[mode], inputs.device()
    with torch.device("cpu"):
        arguments = change(*calls(size)[name])
    results = tree_leaves(operator(name)(*tree_map(lambda x: moved(x, device), arguments)))
    assert {result.device for result in results} == {device}
    assert sum(result.numel() for result in results) > 0


def test_a_random_choice_of_neighbours(backend):
    pos = torch.rand(300, 3)
    assert ns.radius_graph(pos, 9, max_num_neighbors=40, select="random").shape == (2, 12_000)


def test_the_training_chain(backend):
    """It is all that the operator _training_chain runs."""
    device = inputs.device()
    chain = ns.nn.TrainingChain(
        T.SampleSubNodes(1, 0, 4, 2),
        T.SampleRadiusSubgraphs(5, k=3, by_class=True),
        T.SampleSegments([0.2, 0.1, 0], by_size=True),
        T.NAGRestrictSize("1+", 20, [30, 0, 5]),
    )
    with torch.device("cpu"):
        levels = [level.to_tensors() for level in inputs.nag(np.random.default_rng(0))]
    sampled = chain(tree_map(lambda x: moved(x, device), levels))
    assert 0 < len(sampled[0]["pos"]) < len(levels[0]["pos"])
