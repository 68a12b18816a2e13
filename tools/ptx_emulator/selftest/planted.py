"""Six faults that show only where blocks run side by side. Each must be caught."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from .. import build
from .programs import build_program, run

# By the number that planted.cu takes: the fault, and the words that must give it away.
FAULTS = {
    1: ("the scan publishes 0 as its own sum", "FAILED: std::equal"),
    2: ("the sort publishes 0 as its own count", "FAILED: found == expected"),
    3: ("the scan does not compare the marks of the two halves", "FAILED: std::equal"),
    4: ("tiles take blockIdx and no ticket", "endless polling"),
    5: ("the select has no fences and a relaxed arrival", "radix_select.cu"),
    6: ("the sort publishes with a plain store", "planted.cu"),
}
# In csrc/cuda/primitives/gpu: the file, its text, and what takes that text's place.
EDITS = [
    ("scan.cuh", "publish(kOwnSum, own)", "publish(kOwnSum, planted == 1 ? 0 : own)"),
    ("scan.cuh", "low >> 32 != high >> 32", "(planted != 3 && low >> 32 != high >> 32)"),
    ("scan.cuh", "states.exists() ? take_ticket", "states.exists() && planted != 4 ? take_ticket"),
    ("radix_select.cu", "__threadfence();", "if (planted != 5) __threadfence();"),
    (
        "radix_select.cu",
        "cuda::memory_order_acq_rel",
        "planted == 5 ? kRelaxed : cuda::memory_order_acq_rel",
    ),
]


def sources_with_faults() -> Path:
    copy = build.BUILD / "planted_sources"
    shutil.copytree(build.CSRC, copy, dirs_exist_ok=True)
    for name, old, new in EDITS:
        file = copy / "cuda/primitives/gpu" / name
        if old not in file.read_text():
            raise LookupError(f"{name} no longer has {old!r}: plant that fault anew in {__file__}")
        file.write_text(file.read_text().replace(old, new))
    return copy


def failures() -> Iterator[str]:
    nvcc, *flags = build.ptx_compiler()
    program = build_program("planted.cu", [nvcc, f"-I{sources_with_faults()}", *flags])
    if (sound := run(program, "0", finds_races=True)) != (0, "", ""):
        yield f"failed with no fault planted: {sound.output}{sound.races}"
    for number, (fault, words) in FAULTS.items():
        outcome = run(program, str(number), finds_races=True)
        if words in outcome.output + outcome.races:
            print(f"caught: {fault}")
        else:
            yield f"missed: {fault}\n{outcome.output}{outcome.races}"
