"""The training loop, with its checkpoint and its ranks under `torchrun`."""

import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, distributed

from ..data.nag import NAG
from ..ops.sample import random_subset
from ._batches import Batches
from ._model import loaded_dict, save_dict
from ._network import Network
from ._runners import progress_bar

_LEARNING_RATE, _WEIGHT_DECAY, _WARM_UP = 0.01, 0.05, 0.08
# Attention learns more slowly than the rest, as in the paper.
_ATTENTION_RATE = 0.2
_LEVEL_WEIGHTS = [1, 0.5, 0.25]
_VOXELS_IN_A_STEP = 4096
_SECONDS_BETWEEN_CHECKPOINTS = 20


class Ranks(NamedTuple):
    own: int
    size: int
    device: torch.device


def _device(name: str | torch.device) -> torch.device:
    try:
        device = torch.device(name)
    except RuntimeError:
        device = torch.device("meta")
    if device.type not in ("cpu", "cuda"):
        raise ValueError(f"the device must be cpu, cuda or one such as cuda:1, not {name!r}")
    if device.type == "cuda":
        index = int(os.environ.get("LOCAL_RANK", 0)) if device.index is None else device.index
        if index >= torch.cuda.device_count():
            raise ValueError(
                f"there is no cuda:{index}; torch sees {torch.cuda.device_count()} GPUs"
            )
        return torch.device("cuda", index)
    return device


@contextmanager
def joined_ranks(device_name: str | torch.device) -> Iterator[Ranks]:
    """Joins the other processes of `torchrun`. A group that the caller has started is used as it
    is."""
    device = _device(device_name)
    is_started = distributed.is_available() and distributed.is_initialized()
    if not is_started and int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Ranks(0, 1, device)
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if not is_started:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Ranks(distributed.get_rank(), distributed.get_world_size(), device)
    finally:
        if not is_started:
            distributed.destroy_process_group()


class Checkpoint:
    """An unfinished run, beside its model. `run` has all that decides the result."""

    def __init__(self, model: Path, run: dict[str, Any]) -> None:
        self.path, self._run = model.with_name(f"{model.name}.unfinished"), run

    def load(self, force: bool) -> dict[str, Any] | None:
        if not self.path.exists():
            return None
        try:
            with loaded_dict(self.path, "an unfinished training") as state:
                changed = [key for key, own in self._run.items() if state["run"][key] != own]
            if changed:
                raise ValueError(f"{self.path} is of a training with other {changed[0]}")
        except ValueError as error:
            if force:
                return None
            raise ValueError(
                f"{error}; name another model, or pass --force to start anew"
            ) from None
        return state

    def save(self, state: dict[str, Any]) -> None:
        save_dict(self.path, state | {"run": self._run})


def _losses(network: torch.nn.Module, batch: NAG, class_weights: Tensor) -> Tensor:
    """The cross-entropy on each level, in which every point counts with its class's weight."""
    voxels = random_subset(batch[0].num_nodes, _VOXELS_IN_A_STEP, device=batch.device)
    losses = []
    for level, logits in network(batch, voxels).items():
        weights = (batch[level].y if level else batch[0].y[voxels]) * class_weights
        losses.append(-(logits.log_softmax(1) * weights).sum() / weights.sum().clamp(min=1e-9))
    return torch.stack(losses)


def _pace(step: int, steps: int) -> float:
    """The share of the full learning rate: it rises in a line, and falls as a cosine."""
    return min((step + 1) / (_WARM_UP * steps), 1) * (1 + math.cos(math.pi * step / steps)) / 2


def fit(
    network: Network,
    batches: Batches,
    class_weights: Tensor,
    steps: int,
    rate: float,
    ranks: Ranks,
    checkpoint: Checkpoint,
    state: dict[str, Any] | None,
) -> Tensor:
    """Trains from the start or from `state`, at `rate` times the usual learning rate. Gives each
    step's loss on each level."""
    network.to(ranks.device).train()
    groups: list[dict[str, Any]] = [{"params": [], "share": own} for own in (1, _ATTENTION_RATE)]
    for name, parameter in network.named_parameters():
        groups[".blocks." in name]["params"].append(parameter)
    optimizer = torch.optim.AdamW(groups, weight_decay=_WEIGHT_DECAY, fused=True)
    history, first = torch.zeros(steps, len(_LEVEL_WEIGHTS), device=ranks.device), 0
    if state:
        network.load_state_dict(state["weights"])
        optimizer.load_state_dict(state["optimizer"])
        history[:], first = state["losses"], state["step"]
    model: torch.nn.Module = network
    if ranks.size > 1:
        model = torch.nn.parallel.DistributedDataParallel(network, broadcast_buffers=False)
    class_weights, level_weights = (
        class_weights.to(ranks.device),
        history.new_tensor(_LEVEL_WEIGHTS),
    )
    saved = time.monotonic()
    with progress_bar(steps, "step", initial=first, disable=ranks.own > 0) as bar:
        for step in range(first, steps):
            for group in optimizer.param_groups:
                group["lr"] = _LEARNING_RATE * rate * group["share"] * _pace(step, steps)
            optimizer.zero_grad()
            losses = _losses(model, batches.at(step), class_weights)
            (losses @ level_weights).backward()
            optimizer.step()
            history[step] = losses.detach()
            if step % 10 == 0 or step == steps - 1:
                loss = float(history[max(step - 9, 0) : step + 1, 0].mean())
                if not math.isfinite(loss):
                    raise RuntimeError(f"the loss is {loss} at step {step}; try another --seed")
                bar.set_postfix_str(f"loss {loss:.3f}", refresh=False)
            bar.update()
            if ranks.own == 0 and time.monotonic() - saved >= _SECONDS_BETWEEN_CHECKPOINTS:
                own = {"weights": network.state_dict(), "optimizer": optimizer.state_dict()}
                checkpoint.save(own | {"losses": history, "step": step + 1})
                saved = time.monotonic()
    return history.cpu()
