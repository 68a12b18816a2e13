"""Timing contenders turn by turn."""

import ctypes
import itertools
import re
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch

from torch_nagsample import library_path

from . import compiling
from .cases import Contest, Size, Work

# A slow call needs no warming up, and is worth leaving out. Two of a very slow peer's are enough.
SLOW_SECONDS, VERY_SLOW_SECONDS = 0.05, 0.5
# A peer cannot be the fastest if it takes so many times as long as another. On other counts of
# threads, where it may catch up, that takes twice as many.
BEATEN = 1.5
STRETCHES, MOST_ROUNDS = 3, 67  # The rounds are those of one stretch.
# Their OpenMP threads and torch's spin for a while after a call, and would slow each other.
WITH_OWN_THREADS = {"pykdtree", "faiss", "small_gicp", "pycut_pursuit"}
SPIN_MS = 10
NO_PEERS = "ours", "floor"


class Figures(NamedTuple):
    # Medians by count of threads, then by contender. "floor" copies as many bytes as must move.
    seconds: dict[int, dict[str, float]]
    peak_bytes: dict[str, int]
    size: Size
    note: str
    scalars: dict[str, float]  # The contenders' results, where they are single numbers.

    def speedups(self, threads: int) -> dict[str, float]:
        """How many times longer than ours each other contender takes."""
        times = self.seconds[threads]
        return {name: times[name] / times["ours"] for name in times if name not in NO_PEERS}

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


def _first_run(work: Work, device: str) -> tuple[Any, int, float]:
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
    return results[0], peak - before, seconds


def _shorten_spinning() -> None:
    """LLVM's OpenMP, in conda-forge's torch, holds a core for 200 ms after each call."""
    if set_milliseconds := getattr(ctypes.CDLL(torch._C.__file__), "kmp_set_blocktime", None):
        set_milliseconds(SPIN_MS)


def _take_turns(
    works: dict[str, Work], seeds: range, device: str, best: dict[str, float]
) -> Iterator[tuple[str, float]]:
    """`best` has the least seconds that each has taken."""
    apart = [[name] for name in works] if WITH_OWN_THREADS & works.keys() else [list(works)]
    for names in apart:
        time.sleep(2e-3 * SPIN_MS if len(apart) > 1 else 0)
        if best.get(names[0], 0) < SLOW_SECONDS:
            works[names[0]]()
        for seed, name in itertools.product(seeds, names):
            yield name, _seconds(works[name], device, seed)


def _check(
    contest: Contest, works: dict[str, Work], device: str
) -> tuple[dict[str, int], dict[str, float], dict[str, float]]:
    """Runs each once. Gives the peaks of memory, the seconds, and the results that are scalars."""
    peaks, seconds, scalars = {}, {}, {}
    for name, work in works.items():
        result, peaks[name], seconds[name] = _first_run(work, device)
        result = contest.digest(result)
        if name == "ours":
            expected = result
        tolerance = contest.tolerance if result.is_floating_point() or result.dim() == 0 else 0
        if not torch.allclose(result.double(), expected.double(), rtol=tolerance, atol=0):
            raise AssertionError(f"{name} gives {result}, but ours gives {expected}")
        if result.dim() == 0:
            scalars[name] = result.item()
    return peaks, seconds, scalars


def _beaten(peers: dict[str, list[float]], factor: float) -> set[str]:
    best = {name: min(runs) for name, runs in peers.items()}
    return {name for name in best if best[name] > max(SLOW_SECONDS, factor * min(best.values()))}


def measure(
    contest: Contest, device: str, threads: list[int], budget: float, times_all: bool = True
) -> Figures:
    """Checks that the contenders agree, then times each count of threads for about `budget` s.

    Without `times_all`, slow peers get fewer rounds.
    """
    stock = {"baseline": contest.baseline} if contest.baseline else {}
    works = {"ours": contest.ours, **stock, **contest.peers}
    _shorten_spinning()
    torch.set_num_threads(threads[0])
    peaks, best, scalars = _check(contest, works, device)

    # A copy reads and writes each byte, into memory that is already mapped.
    source, target = torch.ones(2, contest.bytes_moved // 2, dtype=torch.uint8, device=device)
    works["floor"] = lambda: target.copy_(source)
    times: dict[int, dict[str, list[float]]] = {count: defaultdict(list) for count in threads}
    done: dict[int, set[str]] = {count: set() for count in threads}
    # Thread counts take turns too, but in stretches, as a change of count restarts threads.
    for stretch, count in itertools.product(range(STRETCHES), threads):
        torch.set_num_threads(count)
        running = {name: work for name, work in works.items() if name not in done[count]}
        if count == threads[0]:
            share = budget / STRETCHES / sum(best.get(name, 0) for name in running)
            seeds = range(stretch * MOST_ROUNDS, (stretch + 1) * MOST_ROUNDS)[: max(1, int(share))]
        elif stretch == 0 and compiling.PEER in running:
            running[compiling.PEER]()  # It traces again when the count changes.
        for name, seconds in _take_turns(running, seeds, device, best):
            times[count][name].append(seconds)
            best[name] = min(seconds, best.get(name, seconds))
        # The check's times do not count here, as a first call may build an index or load code.
        peers = {name: runs for name, runs in times[count].items() if name not in NO_PEERS}
        for other in [] if times_all else threads:
            done[other] |= _beaten(peers, BEATEN if other == count else 2 * BEATEN)
        if stretch and not times_all:
            done[count] |= {name for name, runs in peers.items() if min(runs) > VERY_SLOW_SECONDS}
    medians = {
        count: {name: statistics.median_low(runs) for name, runs in by_name.items()}
        for count, by_name in times.items()
    }
    return Figures(medians, peaks, contest.size, contest.note, scalars)
