"""What one call of each of the benchmark's cases would cost a GPU, and whether that is too much."""

import argparse
import ctypes
import os
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import backends
import torch

from benchmarks.cases import CASES, Budget
from benchmarks.workloads import SHAPES

from .build import build_library

# The budgets are for a scan of this size. A loader's work is in other processes.
BUDGET_SIZE = 200_000
NAMES = [name for name in CASES if not name.startswith("loader")]
COLUMNS = ("launches", "copies", "waits", "B/el", "x i/o", "atom/el", "fp64/el", "serial", "torch")
LEGEND = """
launches  kernels and memsets             copies    cudaMemcpyAsync, in either direction
waits     the kernels' own                B/el      bytes of 32-byte sectors, for each element
atom/el   atomics, for each element       x i/o     those bytes over the case's inputs and results
fp64/el   fp64 instructions, likewise     torch     PyTorch's calls that do work, and its waits;
serial    instructions of each launch's             these are in no other column
          longest thread, added up"""


class Event(NamedTuple):
    """A launch, a memset or a copy."""

    name: bytes
    threads: int
    sector_bytes: int
    atomics: int
    fp64_instructions: int
    longest_thread: int


class Cost(ctypes.Structure):
    """As in runtime/observer.h."""

    _fields_ = [
        ("name", ctypes.c_char_p),
        *((name, ctypes.c_uint64) for name in Event._fields[1:]),
    ]


class CallCounter(backends.WaitCounter):
    """Also counts PyTorch's calls from Python, but for views and allocations."""

    calls = 0

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = operator.overloadpacket.__name__
        idle = operator.is_view or "empty" in name or name in ("_local_scalar_dense", "set_")
        self.calls += operator.namespace == "aten" and not idle
        return super().__torch_dispatch__(operator, types, args, kwargs)


def observe(work: Callable[[], Any]) -> tuple[list[Event], int, CallCounter]:
    """The events, the kernels' waits and PyTorch's counts."""
    library = ctypes.CDLL(os.environ["NAGSAMPLE_TEST_HOST_KERNELS"])
    observer = ctypes.c_void_p.in_dll(library, "ptx_emulator_observer")
    waits = ctypes.c_int64.in_dll(library, "ns_cuda_on_host_waits")
    events, waits_before = [], waits.value

    @ctypes.CFUNCTYPE(None, ctypes.POINTER(Cost))
    def record(cost: Any) -> None:
        events.append(Event(*(getattr(cost.contents, name) for name in Event._fields)))

    observer.value = ctypes.cast(record, ctypes.c_void_p).value
    try:
        with backends.on_host(), CallCounter() as counter:
            work()
    finally:
        observer.value = None
    return events, waits.value - waits_before, counter


def short_name(name: bytes) -> str:
    """The functions that a kernel's lambdas are written in, or else the kernel's own name."""
    text = name.decode().replace("(anonymous namespace)::", "")
    bare = text
    while (shorter := re.sub(r"<[^<>]*>", "", bare)) != bare:
        bare = shorter
    owners = re.findall(r"nagsample_cuda::((?:\w+::)*[a-z]\w*)[<(]", text)
    if owners and (numbers := re.findall(r"\{lambda\([^{}]*\)#(\d+)\}", text)):
        return f"{' '.join(dict.fromkeys(owners))} #{numbers[-1]}"
    return re.split(r"::| ", bare.partition("(")[0])[-1]


def row(label: str, cells: tuple[Any, ...], note: str = "") -> None:
    print(f"{label:<30}{''.join(f'{cell:>10}' for cell in cells)}  {note}".rstrip(), flush=True)


def figures(events: list[Event], size: int, bytes_moved: int) -> tuple[str, ...]:
    traffic = sum(event.sector_bytes for event in events)
    return (
        f"{traffic / size:.1f}",
        f"{traffic / max(bytes_moved, 1):.1f}",
        f"{sum(event.atomics for event in events) / size:.2f}",
        f"{sum(event.fp64_instructions for event in events) / size:.1f}",
        f"{sum(event.longest_thread for event in events)}",
    )


def measure(name: str, shape: str, size: int, lists_launches: bool = False) -> dict[str, float]:
    """Prints the case's row, and gives the counts that a Budget limits."""
    torch.manual_seed(0)
    contest = CASES[name].build(size, shape, "cpu")  # The C kernels make the inputs.
    events, waits, counter = observe(contest.ours)
    scale = size, contest.bytes_moved
    copies = sum(event.name == b"copy" for event in events)
    in_torch = f"{counter.calls}, {counter.count - waits}"
    row(
        f"{name}, {shape}",
        (len(events) - copies, copies, waits, *figures(events, *scale), in_torch),
    )
    for event in events if lists_launches else []:
        threads = f"  {event.threads:,} threads" if event.threads else ""
        row(threads, ("", "", "", *figures([event], *scale)), short_name(event.name))
    return {
        "launches": len(events) - copies,
        "waits": waits,
        "bytes_per_element": round(sum(event.sector_bytes for event in events) / size, 1),
        "serial": sum(event.longest_thread for event in events),
    }


def start_table(size: int) -> None:
    os.environ["NAGSAMPLE_TEST_HOST_KERNELS"] = str(build_library())
    torch.set_num_threads(1)
    row(f"{size:,} elements", COLUMNS)


def violations(name: str, counts: dict[str, float], budget: Budget | None) -> list[str]:
    if budget is None:
        return [f"{name} has no budget"]
    if counts["launches"] == 0:
        return [f"{name} launched no kernel"]
    return [
        f"{name}: {what} is {counts[what]:,}, above its budget of {most:,}"
        for what, most in budget._asdict().items()
        if counts[what] > most
    ]


def over_budget() -> list[str]:
    start_table(BUDGET_SIZE)
    return [
        violation
        for name in NAMES
        for violation in violations(name, measure(name, "scan", BUDGET_SIZE), CASES[name].budget)
    ]


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("run cost", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(NAMES))
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=["scan"])
    parser.add_argument("--size", type=lambda text: int(float(text)), default=BUDGET_SIZE)
    parser.add_argument("--launches", action="store_true", help="list each case's launches too")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.cases if name not in NAMES]:
        parser.error(f"there is no case {unknown[0]}")
    chosen = [
        (name, shape)
        for shape in options.shapes
        for name in options.cases or NAMES
        if shape in CASES[name].shapes
    ]
    if not chosen:
        parser.error("none of these cases has one of these shapes")
    start_table(options.size)
    for name, shape in chosen:
        measure(name, shape, options.size, options.launches)
    print(LEGEND)
