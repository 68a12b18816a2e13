"""Behaviour in a training step, and proof that the host run of the CUDA sources can fail."""

import signal
import subprocess
import sys

import backends
import cuda_on_host
import pytest
import torch
from calls import calls
from checks import assert_equal
from inputs import child_environment, ints

import torch_nagsample as ns

pytestmark = pytest.mark.unchecked


@pytest.mark.gpu
def test_scratch_is_pytorchs_and_running_out_leaves_the_context_usable(backend):
    index = torch.randint(99, (1_000_000,))
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    ns.group_by(index)
    assert torch.cuda.max_memory_allocated() > before + 2 * index.nbytes
    assert torch.cuda.memory_allocated() == before
    with pytest.raises(torch.cuda.OutOfMemoryError):
        ns.group_by(index, 2**40)
    assert_equal(ns.group_by(ints([1, 0]))[1], [1, 0])


@pytest.mark.gpu
def test_mixed_devices(backend):
    with pytest.raises(ValueError, match="index is on cpu, but src is on cuda"):
        ns.aggregate(torch.ones(1), ints([0]).cpu())


CHECK = """
import sys, backends, cuda_on_host, torch, torch_nagsample as ns
with backends.hooked(cpu_backend=cuda_on_host.Library(sys.argv[1]).backend):
    with backends.CrossCheck([{}]):
        ns.consecutive_cluster(torch.arange(500) % 7)
"""
PLANTED = {
    "nothing": ("", "", None),
    "a host read": (
        "device.read(last_of(distinct.before))[0]",
        "last_of(distinct.before)[0]",
        -signal.SIGSEGV,
    ),
    "a host read of an input": (
        "Extent extent = extent_of(report, keys);",
        "Extent extent = extent_of(report, keys); if (keys[0] < 0) return {};",
        -signal.SIGSEGV,
    ),
    "loop order": (
        "raise_to(last.as<uint64_t>()[ranks[i]], static_cast<uint64_t>(i));",
        "if (!last[ranks[i]]) last[ranks[i]] = i;",
        "differs from the C kernels",
    ),
    "fresh memory": ("device.clear(last);", "", "differs from the C kernels"),
    "a write out of bounds": (
        "ranks[i] = set.rank",
        "ranks[i + 1] = set.rank",
        "out of bounds on the device",
    ),
}


@pytest.mark.parametrize("fault", PLANTED)
def test_a_planted_fault_fails_on_the_host(tmp_path, fault):
    right, wrong, symptom = PLANTED[fault]
    source = (cuda_on_host.CSRC / "cuda/primitives/rank.cu").read_text()
    assert right in source
    (tmp_path / "rank.cu").write_text(source.replace(right, wrong))
    library = cuda_on_host.build(tmp_path, [tmp_path / "rank.cu"])
    done = subprocess.run(
        [sys.executable, "-c", CHECK, library],
        capture_output=True,
        text=True,
        env=child_environment(),
    )
    assert symptom in done.stderr if isinstance(symptom, str) else done.returncode == (symptom or 0)


@pytest.mark.parametrize("name", ["aggregate", "sparse_sample", "instance_overlaps", "gather_rows"])
def test_validation_shares_a_wait(name):
    arguments = {
        "aggregate": (*calls()["aggregate"], "mean", 25),
        "instance_overlaps": (*calls()["instance_overlaps"], 25),
    }.get(name, calls()[name])
    with backends.on_host(), backends.WaitCounter() as waits:
        getattr(ns, name)(*arguments)
    # sparse_sample learns the count of segments first.
    assert waits.count == (2 if name == "sparse_sample" else 1)
