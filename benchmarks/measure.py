"""Timing contenders turn by turn."""

import ctypes
import itertools
import re
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import torch

from torch_nagsample import library_path

from .cases import Contest, Work

SLOW_SECONDS = 0.1


class Figures(NamedTuple):
    # Medians by count of threads, then by contender. "floor" copies as many bytes as must move.
    seconds: dict[int, dict[str, float]]
    peak_bytes: dict[str, int]

    def speedups(self, threads: int) -> dict[str, float]:
        """How many times longer than ours each other contender takes."""
        times = self.seconds[threads]
        return {name: times[name] / times["ours"] for name in self.peak_bytes if name != "ours"}

    def lead(self, threads: int) -> tuple[float, str] | None:
        """Over the fastest other contender, and its name."""
        return min(((ratio, name) for name, ratio in self.speedups(threads).items()), default=None)


def _seconds(work: Work, device: str, seed: int) -> float:
    wait = torch.cuda.synchronize if device != "cpu" else lambda: None
    torch.manual_seed(seed)
    wait()
    start = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - start


def _resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def _first_run(work: Work, device: str) -> tuple[torch.Tensor, int, float]:
    """The result, how far memory rose while it was made, and the seconds."""
    if device == "cpu":
        ctypes.CDLL(None).malloc_trim(0)
        ctypes.CDLL(str(library_path())).nagsample_empty_pool()
        Path("/proc/self/clear_refs").write_text("5")
        before = _resident("VmRSS")
    else:
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
    results = []
    seconds = _seconds(lambda: results.append(work()), device, 0)
    peak = _resident("VmHWM") if device == "cpu" else torch.cuda.max_memory_allocated()
    return torch.as_tensor(results[0]), peak - before, seconds


def _take_turns(
    works: dict[str, Work], seeds: list[int], device: str
) -> Iterator[tuple[str, float]]:
    if "pykdtree" not in works:
        works["ours"]()
        for seed, (name, work) in itertools.product(seeds, works.items()):
            yield name, _seconds(work, device, seed)
        return
    # Its OpenMP threads and torch's spin for a while after a call, and would slow each other.
    for name, work in works.items():
        time.sleep(0.02)
        work()
        yield from ((name, _seconds(work, device, seed)) for seed in seeds)


def measure(
    contest: Contest, device: str, threads: list[int], budget: float, times_all: bool = True
) -> Figures:
    """Checks that the contenders agree, then spends about `budget` seconds timing them.

    Without `times_all`, a slow peer that cannot be the fastest runs only for the check.
    """
    stock = {"baseline": contest.baseline} if contest.baseline else {}
    works = {"ours": contest.ours, **stock, **contest.peers}
    torch.set_num_threads(threads[0])
    peaks, firsts = {}, {}
    for name, work in works.items():
        result, peaks[name], firsts[name] = _first_run(work, device)
        if name == "ours":
            expected = result
        tolerance = contest.tolerance if result.is_floating_point() or result.dim() == 0 else 0
        if not torch.allclose(result.double(), expected.double(), rtol=tolerance, atol=0):
            raise AssertionError(f"{name} gives {result}, but ours gives {expected}")
    del result, expected
    others = [name for name in works if name != "ours"]
    # A first call may build an index or load code, so a peer gets a second before it is left out.
    if not times_all and len(others) > 1 and max(firsts.values()) > SLOW_SECONDS:
        firsts |= {name: _seconds(works[name], device, 0) for name in others}
        limit = max(SLOW_SECONDS, 3 * min(firsts[name] for name in others))
        for name in [name for name in others if firsts[name] > limit]:
            del works[name], peaks[name], firsts[name]
    rounds = min(201, max(3, int(budget / sum(firsts.values())) | 1))

    # A copy reads and writes each byte, into memory that is already mapped.
    source, target = torch.ones(2, contest.bytes_moved // 2, dtype=torch.uint8, device=device)
    works["floor"] = lambda: target.copy_(source)
    times: dict[int, dict[str, list[float]]] = {count: defaultdict(list) for count in threads}
    # Thread counts take turns too, but in stretches, as a change of count restarts threads.
    for seeds in torch.arange(rounds).tensor_split(3):
        for count in threads:
            torch.set_num_threads(count)
            for name, seconds in _take_turns(works, seeds.tolist(), device):
                times[count][name].append(seconds)
    medians = {
        count: {name: statistics.median(runs) for name, runs in by_name.items()}
        for count, by_name in times.items()
    }
    return Figures(medians, peaks)
