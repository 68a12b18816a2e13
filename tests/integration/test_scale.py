"""Sizes that take minutes or gigabytes."""

import resource
import subprocess
import sys

import inputs
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import torch_nagsample as ns
from torch_nagsample import transforms as T

pytestmark = pytest.mark.slow

VOXELISE = """
import resource, torch, torch_nagsample as ns
pos = torch.rand(100_000_000, 3).mul_(torch.tensor([1000, 1000, 25]))
voxels = ns.transforms.GridSampling3D(1, rounding="floor")(ns.Data(pos=pos))
print(voxels.num_nodes, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
"""


def test_100_million_points_within_8_gb():
    output = subprocess.check_output(
        [sys.executable, "-c", VOXELISE], env=inputs.child_environment()
    )
    voxels, peak = map(int, output.split())
    assert voxels == pytest.approx(25e6 * (1 - np.exp(-4)), rel=1e-3) and peak < 8e9


def test_a_gather_beyond_2_to_the_32_bytes():
    rows = 4_400_000
    table = torch.arange(rows)[:, None].expand(-1, 128).contiguous()
    idx = torch.randperm(rows)
    (gathered,) = ns.gather_rows([table], idx)
    assert (
        gathered.nbytes > 2**32
        and torch.equal(gathered.amin(1), idx)
        and torch.equal(gathered.amax(1), idx)
    )


def peak_memory(batch):
    return batch, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def test_memory_stays_flat_over_10000_batches():
    scene = inputs.nag(np.random.default_rng(0), (20_000, 500, 30))
    chain = T.Compose(
        [
            T.SampleSubNodes(),
            T.SampleRadiusSubgraphs(3, k=2, disjoint=True),
            T.SampleSegments(),
            peak_memory,
        ]
    )
    loader = DataLoader([scene] * 10_000, None, collate_fn=chain, num_workers=1)
    peaks = np.array([(in_worker, peak_memory(None)[1]) for _, in_worker in loader])
    assert (peaks[-1] - peaks[1000] < 8e6).all()
