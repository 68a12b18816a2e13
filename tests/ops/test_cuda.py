"""Behaviour in a training step, and proof that the host run of the CUDA sources can fail."""

import signal
import subprocess
import sys

import backends
import cuda_on_host
import pytest
import torch
from calls import NAMES, POOLED, calls, operator
from checks import assert_equal
from inputs import child_environment, ints, mostly_thorough

import torch_nagsample as ns
from torch_nagsample._build import toolkit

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
        "report[distinct]",
        "distinct.get()",
        -signal.SIGSEGV,
    ),
    "a host read of an input": (
        "Extent extent = extent_of(report, keys);",
        "Extent extent = extent_of(report, keys); if (keys[0] < 0) return {};",
        -signal.SIGSEGV,
    ),
    "loop order": (
        "totals.join(rank, static_cast<uint64_t>(i));",
        "(void)totals; last[rank] = i;",
        "differs from the C kernels",
    ),
    "fresh memory": ("device.clear(last);", "", "differs from the C kernels"),
    "a write out of bounds": (
        "ranks[i] = rank",
        "ranks[i + 1] = rank",
        "out of bounds on the device",
    ),
}


@pytest.mark.parametrize("fault", mostly_thorough(PLANTED, quick=["a host read"]))
def test_a_planted_fault_fails_on_the_host(tmp_path, fault):
    right, wrong, symptom = PLANTED[fault]
    source = cuda_on_host.RANK.read_text()
    assert right in source
    (tmp_path / "rank.cu").write_text(source.replace(right, wrong))
    library = cuda_on_host.build(tmp_path, tmp_path / "rank.cu")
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


def registered():
    names = torch._C._dispatch_get_all_op_names()
    return {name.partition("::")[2] for name in names if name.startswith("nagsample::")}


def test_the_cross_check_skips_no_operator(backend):
    """With the voxels' size on the host, as the wrappers leave it."""
    with backends.CrossCheck([{"threads": 1}]) as check:
        for name, arguments in calls().items():
            if name in ("grid_cluster", "voxel_grid", "voxelize"):
                arguments = (arguments[0], arguments[1].cpu(), *arguments[2:])
            operator(name)(*arguments)
    # These have no kernel, and only call other operators.
    assert set(check.compared) == registered() - {"_reduce_voxels", "_training_chain", *POOLED}


MIXED = """
import backends, pytest, torch, torch._lazy.ts_backend, torch_nagsample as ns
torch._lazy.ts_backend.init()
pos = torch.rand(50, 3).to("lazy")
with backends.on_host(), backends.CrossCheck([{}]) as check:
    torch.ops.nagsample.voxelize(pos, torch.tensor(0.2))
    with pytest.raises(ValueError, match="index is on cpu, but src is on lazy"):
        ns.aggregate(pos, torch.arange(50))
assert check.compared == {"voxelize": 1}, check.compared
"""


def test_the_cross_check_compares_a_call_with_mixed_devices():
    """PyTorch's lazy tensors are a second device that every build has."""
    subprocess.run([sys.executable, "-c", MIXED], env=child_environment(), check=True)


CAPTURABLE = {"_unit_rows", "_sample_counts", "_node_weights", "_stretch_colors", "_join_columns"}
CAPTURABLE |= {"_log_or_power", "_count_on_planes", "_map_affine", "_turn_hue"}
CAPTURABLE_WITH_A_SEED = {"random_subset", "_random_bits", "_add_noise"}
CAPTURABLE_IF_TRUSTED = {"_graph_attention", "_graph_attention_backward"}
CAPTURABLE_IF_TRUSTED |= {"_graph_mlp", "_graph_mlp_backward", "_unit_sphere"}


@pytest.mark.parametrize("name", NAMES)
def test_under_capture_an_operator_refuses_or_never_waits(name):
    arguments, state = calls()[name], torch.get_rng_state()
    with backends.on_host(), backends.hooked(capturing=1):
        if name in CAPTURABLE | CAPTURABLE_WITH_A_SEED:
            uploads = cuda_on_host.library().uploads
            before = uploads.value
            with backends.WaitCounter() as waits:
                operator(name)(*arguments)
            assert (waits.count, uploads.value) == (0, before)
        else:
            with pytest.raises(RuntimeError, match="captured in a CUDA graph, as it waits"):
                operator(name)(*arguments)
        if name in CAPTURABLE_WITH_A_SEED:
            with pytest.raises(RuntimeError, match="captured in a CUDA graph without a seed"):
                operator(name)(*[None if isinstance(x, int) and x == 7 else x for x in arguments])
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.skipif(not hasattr(torch.Tag, "cudagraph_unsafe"), reason="this torch has no such tag")
def test_what_may_refuse_capture_is_tagged():
    unsafe = torch.Tag.cudagraph_unsafe
    assert {
        name for name in registered() if unsafe not in operator(name).default.tags
    } == CAPTURABLE | CAPTURABLE_IF_TRUSTED | set(POOLED)


@pytest.mark.gpu
def test_a_real_capture(backend):
    index, graph = ints([1, 0, 1]), torch.cuda.CUDAGraph()
    expected = ns.random_subset(5000, 99, 7, index.device)
    with torch.cuda.graph(graph):
        with pytest.raises(RuntimeError, match="as it waits"):
            ns.group_by(index)
        with pytest.raises(RuntimeError, match="without a seed"):
            ns.random_subset(5000, 99, None, index.device)
        captured = ns.random_subset(5000, 99, 7, index.device)
    graph.replay()
    assert_equal(captured, expected)


@pytest.mark.skipif(not toolkit.find_nvcc(), reason="there is no nvcc")
def test_the_cuda_errors_of_others_are_not_reported_as_ours(tmp_path):
    early, late = (
        ["cudaSetDevice", "cudaMemsetAsync", "cudaLaunchKernel"],
        ["cudaMemcpyAsync", "cudaStreamSynchronize"],
    )
    scripted = [*early, *late, "cudaGetLastError", "cudaPeekAtLastError"]
    program = tmp_path / "runtime_errors"
    command = [toolkit.find_nvcc(), "-std=c++17", "--extended-lambda", f"-I{cuda_on_host.CSRC}"]
    command += [f"-Xlinker=--wrap={name}" for name in scripted]
    subprocess.run([*command, cuda_on_host.HERE / "runtime_errors.cu", "-o", program], check=True)

    def outcome(script):
        return subprocess.check_output([program, script], text=True).strip()

    assert outcome("foreign").startswith("failed cudaSuccess an earlier CUDA call, before this one")
    for name in early + late:
        said = outcome(name)
        assert said.startswith("failed cudaSuccess CUDA error: an illegal memory access")
        assert ("No kernel of this" if name in early else "may come from earlier work") in said
