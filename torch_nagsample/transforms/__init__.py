"""Superpoint Transformer's sampling and attribute transforms, for the CPU and CUDA."""

from .base import Sampler, Transform
from .bookkeeping import NAGSaveNodeIndex, NodeSize, SaveNodeIndex
from .cast import Cast, DataToNAG, NAGCast, NAGToData
from .compose import _BUILT_IN, Compose
from .grid import GridSampling3D, QuantizePointCoordinates
from .keys import (
    AddKeysTo,
    NAGAddKeysTo,
    NAGRemoveKeys,
    NAGSelectColumns,
    RemoveKeys,
    SelectColumns,
)
from .noise import DropoutColumns, DropoutRows, NAGDropoutColumns, NAGDropoutRows, NAGJitterKey
from .sampling import (
    NAGRestrictSize,
    NAGSelectByKey,
    RestrictSize,
    SampleEdges,
    SampleSegments,
    SampleSubNodes,
    Shuffle,
)
from .subgraphs import BaseSampleSubgraphs, SampleKHopSubgraphs, SampleRadiusSubgraphs
from .tiling import SampleRecursiveMainXYAxisTiling, SampleXYTiling

__all__ = [
    "AddKeysTo",
    "BaseSampleSubgraphs",
    "Cast",
    "Compose",
    "DataToNAG",
    "DropoutColumns",
    "DropoutRows",
    "GridSampling3D",
    "NAGAddKeysTo",
    "NAGCast",
    "NAGDropoutColumns",
    "NAGDropoutRows",
    "NAGJitterKey",
    "NAGRemoveKeys",
    "NAGRestrictSize",
    "NAGSaveNodeIndex",
    "NAGSelectByKey",
    "NAGSelectColumns",
    "NAGToData",
    "NodeSize",
    "QuantizePointCoordinates",
    "RemoveKeys",
    "RestrictSize",
    "SampleEdges",
    "SampleKHopSubgraphs",
    "SampleRadiusSubgraphs",
    "SampleRecursiveMainXYAxisTiling",
    "SampleSegments",
    "SampleSubNodes",
    "SampleXYTiling",
    "Sampler",
    "SaveNodeIndex",
    "SelectColumns",
    "Shuffle",
    "Transform",
]

_BASES = ("Transform", "Sampler", "BaseSampleSubgraphs")
_BUILT_IN.update({name: globals()[name] for name in __all__ if name not in _BASES})
