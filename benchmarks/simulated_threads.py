"""Estimating on one core how long work would take on many.

The kernels cut their work as they would for that many threads. Each range then runs alone, and its
CPU time goes to the simulated thread that is free first. All other time counts as serial, which
includes Python and stock PyTorch. The estimate ignores memory bandwidth and contention for caches.
"""

import ctypes
import heapq
import time
from collections.abc import Callable
from typing import NamedTuple

from torch_nagsample import library_path

# Charged for starting and joining the threads of each parallel loop.
FORK_SECONDS = 10e-6

_RunRange = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p, ctypes.c_int)
_ParallelFor = ctypes.CFUNCTYPE(None, ctypes.c_int, _RunRange, ctypes.c_void_p)


class _Hook(ctypes.Structure):
    """`ns_simulated_threads` in csrc/ops/hooks.h."""

    _fields_ = [("parallel_for", _ParallelFor), ("count", ctypes.c_int)]


class Estimate(NamedTuple):
    seconds: float
    serial: float  # The part of them outside the parallel loops.

    def since(self, earlier: "Estimate") -> "Estimate":
        return Estimate(self.seconds - earlier.seconds, self.serial - earlier.serial)


class SimulatedThreads:
    """Within `with`, the kernels run on these threads. PyTorch must be set to one.

    With a `count` of 1 nothing is simulated, and the estimate is the real CPU time.
    """

    def __init__(self, count: int, clock: Callable[[], float] = time.thread_time) -> None:
        self._count, self._clock = count, clock
        self._hook = _Hook.in_dll(ctypes.CDLL(str(library_path())), "nagsample_simulated_threads")
        self._in_loops = self._spans = 0.0

    def __enter__(self) -> "SimulatedThreads":
        self._hook.parallel_for, self._hook.count = _ParallelFor(self.parallel_for), self._count
        return self

    def __exit__(self, *_: object) -> None:
        self._hook.parallel_for = _ParallelFor()

    def now(self) -> Estimate:
        """The simulated clock, whose zero is arbitrary."""
        serial = self._clock() - self._in_loops
        return Estimate(serial + self._spans, serial)

    def parallel_for(self, threads: int, run_range: Callable[[int, int], bool], job: int) -> None:
        free_at = [(0.0, thread) for thread in range(threads)]
        entered = self._clock()
        while True:
            load, thread = free_at[0]
            start = self._clock()
            if not run_range(job, thread):
                break
            heapq.heapreplace(free_at, (load + self._clock() - start, thread))
        self._spans += max(free_at)[0] + FORK_SECONDS
        self._in_loops += self._clock() - entered
