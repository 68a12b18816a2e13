"""Times the benchmark's cases, and prints each one's lines as soon as they are known."""

import argparse
import collections
import re
import statistics
import time
import traceback
from collections.abc import Callable, Iterable
from dataclasses import replace

import torch

from benchmarks.cases import CASES, Contest
from benchmarks.measure import measure

from .whole_clouds import WHOLE_CLOUDS

# How many times faster than stock PyTorch on the same card each case should be.
TARGETS, OTHER_TARGET = {"whole_list": 20, "training_step": 3}, 1
BUDGET_SECONDS = 0.15


class BaselineError(Exception):
    """Stock PyTorch has failed, which says nothing of our kernels."""


def _blaming_baseline(work: Callable) -> Callable:
    def run() -> object:
        try:
            return work()
        except Exception as error:
            raise BaselineError(f"{type(error).__name__}: {error}") from error

    return run


def _contest(name: str, size: int, device: str) -> Contest:
    torch.manual_seed(0)
    return (WHOLE_CLOUDS.get(name) or CASES[name][0])(size, "scan", device)


def _seconds_on_cpu(name: str, size: int, threads: int) -> float:
    torch.set_num_threads(threads)
    work, times = _contest(name, size, "cpu").ours, []
    while len(times) < 2 or (len(times) < 9 and sum(times) < BUDGET_SECONDS):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def _short(kernel: str) -> str:
    """A kernel's own name, and the function whose lambda it runs."""
    names = re.findall(r"nagsample_cuda::(?:gpu::|\(anonymous namespace\)::)*([a-z_]+)\b", kernel)
    return " ".join(list(dict.fromkeys(names))[:3]) or kernel[:70]


def _longest_kernels(work: Callable) -> list[str]:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        work()
        torch.cuda.synchronize()
    times = collections.defaultdict(list)
    for event in profile.events():
        if event.device_type == torch.autograd.DeviceType.CUDA:
            times[event.name].append(event.device_time)
    every = [each for runs in times.values() for each in runs]
    longest = sorted(times.items(), key=lambda item: -sum(item[1]))[:5]
    return [
        f"{sum(every):9.0f} us in {len(every)} kernels and copies",
        *(f"{sum(runs):9.0f} us {len(runs):4}x {_short(name)}" for name, runs in longest),
    ]


def time_case(name: str, device: str, size: int, threads: int) -> str:
    """Raises where our result differs from stock PyTorch's."""
    torch.set_num_threads(threads)
    contest, verdict = _contest(name, size, device), "timed"
    guarded = replace(contest, baseline=contest.baseline and _blaming_baseline(contest.baseline))
    try:
        times = measure(guarded, device, [threads], BUDGET_SECONDS).seconds[threads]
    except BaselineError as error:
        verdict = f"timed alone, as stock PyTorch fails ({error})"
        alone = replace(contest, baseline=None)
        times = measure(alone, device, [threads], BUDGET_SECONDS).seconds[threads]
    if "baseline" in times:
        ratio, target = times["baseline"] / times["ours"], TARGETS.get(name, OTHER_TARGET)
        verdict = f"{'met' if ratio >= target else 'missed'} {target}x, at {ratio:.2f}x"
    times["our CPU kernels"] = _seconds_on_cpu(name, size, threads)
    del times["floor"]
    figures = ", ".join(f"{who} {1e3 * seconds:.3f} ms" for who, seconds in times.items())
    kernels = _longest_kernels(contest.ours) if device == "cuda" else []
    return "\n".join([f"{verdict}; {figures}", *kernels])


def time_cases(names: Iterable[str], device: str, size: int) -> None:
    threads = torch.get_num_threads()
    for name in names:
        print(f"timing {name}")
        try:
            print(f"case {name}: {time_case(name, device, size, threads)}")
        except torch.cuda.OutOfMemoryError:
            print(f"case {name}: oversized for this GPU")
        except Exception:
            print(f"case {name}: wrong\n{traceback.format_exc()}")
            if device == "cuda":
                # This raises after a fault of the device, which would fail every later case.
                torch.cuda.synchronize()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device")
    parser.add_argument("size", type=int)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--without", nargs="*", default=[])
    options = parser.parse_args()
    names = options.names or [name for name in [*CASES, *WHOLE_CLOUDS] if "loader" not in name]
    time_cases(
        [name for name in names if name not in options.without], options.device, options.size
    )
