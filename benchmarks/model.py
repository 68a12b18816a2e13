"""A whole training step of Superpoint Transformer's network, fused and in stock PyTorch."""

import contextlib
from collections.abc import Callable
from unittest import mock

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

import torch_nagsample as ns
from torch_nagsample import transforms as T
from torch_nagsample.nn import _layers, _transformer

from . import compiling, plain_layers, training
from .cases import Contest, Size, nag_bytes
from .workloads import CLASSES

# Compiling the network takes minutes.
LEAST_POINTS_TO_COMPILE = 100_000


def _in_stock_pytorch() -> contextlib.ExitStack:
    """Inside this context, the network calls the plain form of each of our operators."""
    stack = contextlib.ExitStack()
    for module in _layers, _transformer:
        names = [name for name in vars(module) if name in ns.__all__ and name in vars(plain_layers)]
        stack.enter_context(
            mock.patch.multiple(module, **{n: vars(plain_layers)[n] for n in names})
        )
    return stack


def training_step(n: int, shape: str, device: str) -> Contest:
    """The forward pass, the loss and the backward pass, on a batch of two scenes."""
    prepare = T.Compose(
        [
            T.NodeSize(),
            T.NAGAddKeysTo(0, training.FEATURES),
            T.OnTheFlyHorizontalEdgeFeatures(),
            T.NAGAddSelfLoops(),
        ]
    )
    nag = prepare(ns.NAGBatch.from_nag_list([training.described_scene(n // 2, device)[:3]] * 2))
    model = ns.nn.SuperpointTransformer(len(training.FEATURES), CLASSES).to(device)
    labels = {level: nag[level].y.argmax(1) for level in (1, 2)}

    def step(network: Callable[[ns.NAG], dict[int, Tensor]]) -> Tensor:
        loss = sum(cross_entropy(logits, labels[level]) for level, logits in network(nag).items())
        gradients = torch.autograd.grad(loss, list(model.parameters()))
        return torch.stack([loss.detach(), torch.cat([each.ravel() for each in gradients]).norm()])

    def stock_step(network: Callable[[ns.NAG], dict[int, Tensor]]) -> Tensor:
        with _in_stock_pytorch():
            return step(network)

    peers = {}
    if device == "cpu" and n >= LEAST_POINTS_TO_COMPILE:
        compiled = compiling.compiled(model)
        peers[compiling.PEER] = lambda: stock_step(compiled)
    return Contest(
        lambda: step(model),
        lambda: stock_step(model),
        peers,
        nag_bytes(nag),
        0.02,
        size=Size.points(nag[0].pos),
        note=compiling.NOTE,
    )
