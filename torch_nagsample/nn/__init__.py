"""Transforms as `torch.nn.Module`s, for TorchScript, `torch.compile` and `torch.export`.

They take dicts of tensors, as `Data.to_tensors()` gives them, and run the transforms' own code.
"""

from ._chain import TrainingChain
from ._grid import GridSampling3D

__all__ = ["GridSampling3D", "TrainingChain"]
