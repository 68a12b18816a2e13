"""All that the package uses of PyTorch's private interfaces. Each has a test of its own."""

from typing import Any

import torch
from torch import Tensor


def mark_as_random(operator: Any) -> None:
    """In a graph with gradients, torch.compile merges equal calls of any operator that is not on
    its own list of random ones, whatever the tags. The list is costly to import."""
    from torch._functorch.compile_utils import rand_ops

    if operator not in rand_ops:
        rand_ops.append(operator)


def assert_when_run(condition: Any) -> None:
    """For a condition on values, which a graph that is being traced cannot branch on."""
    torch._check(condition)


def is_known_when_traced(condition: Any) -> bool:
    # Imported here, as it loads sympy, which takes a second.
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    return statically_known_true(condition)


def is_view(tensor: Tensor) -> bool:
    return tensor._base is not None


def map_shared_file(descriptor: int, size: int) -> torch.UntypedStorage:
    """A storage that `torch.multiprocessing` sends as a duplicate of the descriptor."""
    return torch.UntypedStorage._new_shared_fd_cpu(descriptor, size)  # type: ignore[attr-defined]


def cuda_architectures() -> list[str]:
    """Those that torch was built for. `torch.cuda.get_arch_list()` is empty without a GPU."""
    return (torch._C._cuda_getArchFlags() or "").split() if torch.version.cuda else []


def has_hooks(module: "torch.nn.Module") -> bool:
    """Whether calling the module runs a hook, of its own or of all modules."""
    kinds = "forward_hooks", "forward_pre_hooks", "backward_hooks", "backward_pre_hooks"
    shared = vars(torch.nn.modules.module)
    return any(vars(module)[f"_{kind}"] or shared[f"_global_{kind}"] for kind in kinds)
