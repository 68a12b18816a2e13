"""Which GPUs to build for. A target is machine code such as sm_80, or PTX such as compute_80."""

import os
import re

from . import driver, toolchain
from .installed_torch import TorchCuda
from .toolkit import Toolkit

# cuda::atomic_ref needs it.
OLDEST = 60


def parse(listed: str) -> list[str]:
    """From a list such as "8.0;9.0+PTX", as TORCH_CUDA_ARCH_LIST has it."""
    targets = []
    for entry in listed.replace(";", " ").replace(",", " ").split():
        match = re.fullmatch(r"(\d+)\.(\d[af]?)(\+PTX)?", entry)
        if not match:
            raise toolchain.BuildError(
                f"TORCH_CUDA_ARCH_LIST must hold entries such as 8.0 or 9.0+PTX, not {entry!r}"
            )
        targets.append(f"sm_{match[1]}{match[2]}")
        if match[3]:
            targets.append(f"compute_{match[1]}{match[2]}")
    return list(dict.fromkeys(targets))


def _architecture(target: str) -> int:
    return int(target.partition("_")[2].rstrip("af"))


def _obstacle(architecture: int, toolkit: Toolkit) -> str | None:
    if architecture < OLDEST:
        return f"the kernels need sm_{OLDEST} or later, not sm_{architecture}"
    if architecture not in toolkit.architectures:
        return f"{toolkit} does not know sm_{architecture}"
    return None


def _those_possible(wanted: list[int], whose: str, toolkit: Toolkit) -> list[str]:
    """With the PTX of the newest, which the driver compiles for any later GPU."""
    obstacles = {number: _obstacle(number, toolkit) for number in sorted(set(wanted))}
    possible = [number for number, obstacle in obstacles.items() if not obstacle]
    reasons = "; ".join(filter(None, obstacles.values()))
    if not possible:
        raise toolchain.BuildError(f"nothing can be built for {whose}: {reasons}")
    if reasons:
        toolchain.say(f"leaving out some of {whose}: {reasons}")
    return [*(f"sm_{number}" for number in possible), f"compute_{possible[-1]}"]


def choose(toolkit: Toolkit, torch: TorchCuda | None) -> list[str]:
    if listed := parse(os.environ.get("TORCH_CUDA_ARCH_LIST", "")):
        for target in listed:
            if obstacle := _obstacle(_architecture(target), toolkit):
                raise toolchain.BuildError(f"TORCH_CUDA_ARCH_LIST cannot be met: {obstacle}")
        return listed
    if gpus := driver.gpus():
        return _those_possible(gpus, "this machine's GPUs", toolkit)
    if torch and torch.targets:
        wanted = [_architecture(target) for target in torch.targets]
        return _those_possible(wanted, "torch's architectures", toolkit)
    return _those_possible([80], "the default architecture", toolkit)
