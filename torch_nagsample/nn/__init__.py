"""Superpoint Transformer's network, and two transforms as `torch.nn.Module`s.

The transforms are for TorchScript, `torch.compile` and `torch.export`. They take dicts of tensors,
as `Data.to_tensors()` gives them, and run the transforms' own code.
"""

from ._chain import TrainingChain
from ._grid import GridSampling3D
from ._transformer import SuperpointTransformer

__all__ = ["GridSampling3D", "SuperpointTransformer", "TrainingChain"]
