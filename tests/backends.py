"""Choosing what serves the operators, and holding every call to the plain CPU's bits."""

import collections
import ctypes
import functools
import os
import re
from contextlib import contextmanager

import cuda_on_host
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

import torch_nagsample as ns


class Hooks(ctypes.Structure):
    """csrc/ops/hooks.h."""

    _fields_ = [
        ("cpu_backend", ctypes.c_void_p),
        *((name, ctypes.c_int64) for name in ("grain", "portable", "capturing")),
        *((name, ctypes.c_int64) for name in ("measure", "allocations")),
        *(
            (name, ctypes.c_int64)
            for name in ("failing_allocation", "peak_scratch", "threads_seen")
        ),
    ]


BINDING = ctypes.CDLL(str(ns.library_path()))
HOOKS = Hooks.in_dll(BINDING, "nagsample_hooks")


def set_threads(count):
    """Old versions of torch.set_num_threads also rebuild a pool that spins, which takes long."""
    BINDING.omp_set_num_threads(count)
    assert torch.get_num_threads() == count


@contextmanager
def hooked(threads=None, **values):
    before, threads_before = (
        {name: getattr(HOOKS, name) for name in values},
        torch.get_num_threads(),
    )
    try:
        for name, value in values.items():
            setattr(HOOKS, name, value)
        set_threads(threads or threads_before)
        yield HOOKS
    finally:
        for name, value in before.items():
            setattr(HOOKS, name, value)
        set_threads(threads_before)


def measured(**values):
    return hooked(
        **{"measure": 1, "allocations": 0, "peak_scratch": 0, "threads_seen": 0, **values}
    )


@functools.cache
def c_kernels():
    """Those that the binding is linked to, unless `make sanitize` names a build of its own."""
    if not (path := os.environ.get("NAGSAMPLE_TEST_CPU_KERNELS")):
        return None
    library = ctypes.CDLL(path)
    library.ns_cpu_backend.restype = ctypes.c_void_p
    return library.ns_cpu_backend()


def on_host():
    return hooked(cpu_backend=cuda_on_host.library().backend)


def same_bits(a, b):
    def raw(tensor):
        packed = torch.empty(tensor.numel(), dtype=tensor.dtype, device="cpu")
        return packed.copy_(tensor.detach().cpu().reshape(-1)).view(torch.uint8)

    return a.dtype == b.dtype and a.shape == b.shape and torch.equal(raw(a), raw(b))


def _outcome(operator, args, kwargs, state):
    torch.set_rng_state(state)
    try:
        return operator(*args, **kwargs)
    except (IndexError, TypeError, ValueError) as error:
        return error


def _to_cpu(value):
    if isinstance(value, torch.device):
        return torch.device("cpu")
    return value.cpu() if isinstance(value, torch.Tensor) else value


def _refuses_the_devices(result, inputs):
    """The one error that the same call on the CPU alone cannot repeat."""
    is_mixed = len({x.device for x in inputs}) > 1
    return (
        is_mixed and isinstance(result, ValueError) and re.search(" is on .* is on ", str(result))
    )


def _comparable(operator, args, result):
    """Each back end orders a tree in its own way, so what the C kernels find in it must agree."""
    if operator is not torch.ops.nagsample._point_tree.default:
        return tree_leaves(result)
    tree, points, batch = map(_to_cpu, (result, *args))
    with hooked(cpu_backend=c_kernels()):
        return torch.ops.nagsample._nearest_in_tree(tree, points, 2, points, None, batch, batch)


class CrossCheck(TorchDispatchMode):
    """Repeats each operator call on the C kernels under other settings, and compares the bits.

    So every test of the suite also shows that threads, AVX2 and the back end change nothing, that
    errors are worded alike, and that inputs are left as they were. No call is let through
    unchecked, and `compared` counts the results that were found equal, by operator.
    """

    def __init__(self, settings):
        super().__init__()
        self.settings = settings
        self.compared = collections.Counter()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if operator.namespace != "nagsample":
            return operator(*args, **kwargs)
        inputs = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        dense = [x for x in inputs if x.layout == torch.strided]
        state, copies = torch.get_rng_state(), [x.clone() for x in dense]
        others = []
        for setting in self.settings:
            with hooked(cpu_backend=c_kernels(), **setting):
                others.append(_outcome(operator, *tree_map(_to_cpu, (args, kwargs)), state))
        result = _outcome(operator, args, kwargs, state)
        assert all(map(same_bits, dense, copies)), f"{operator} changed an input"
        if _refuses_the_devices(result, inputs):
            raise result
        for setting, other in zip(self.settings, others):
            where = f"{operator} differs from the C kernels with {setting}"
            if isinstance(result, Exception) or isinstance(other, Exception):
                assert repr(result) == repr(other), where
            else:
                pairs = zip(*(_comparable(operator, args, x) for x in (result, other)), strict=True)
                assert all(same_bits(*pair) for pair in pairs), where
                self.compared[operator.overloadpacket.__name__] += 1
        if isinstance(result, Exception):
            raise result
        return result


class WaitCounter(TorchDispatchMode):
    """Counts what would make the host wait for a GPU: the kernels' own reads, on cuda-on-host, and
    the PyTorch calls that need a value or a size."""

    WAITING = ("_local_scalar_dense", "nonzero", "equal", "masked_select", "unique", "bincount")

    def __enter__(self):
        self._waits = cuda_on_host.library().waits
        self._start, self._in_torch = self._waits.value, 0
        self._tolist, self._new_tensor = torch.Tensor.tolist, torch.Tensor.new_tensor

        def counted(method):
            def call(*args, **kwargs):
                self._in_torch += 1
                return method(*args, **kwargs)

            return call

        # Neither reaches the dispatcher on the CPU. A blocking copy to a GPU waits for it too.
        torch.Tensor.tolist, torch.Tensor.new_tensor = (
            counted(self._tolist),
            counted(self._new_tensor),
        )
        return super().__enter__()

    def __exit__(self, *details):
        del torch.Tensor.tolist, torch.Tensor.new_tensor
        self.count = self._waits.value - self._start + self._in_torch
        return super().__exit__(*details)

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        name = operator.overloadpacket.__name__
        by_mask = name.startswith("index") and any(
            isinstance(x, torch.Tensor) and x.dtype == torch.bool for x in tree_leaves(args[1:2])
        )
        self._in_torch += name.startswith(self.WAITING) or name == "repeat_interleave" or by_mask
        return operator(*args, **(kwargs or {}))
