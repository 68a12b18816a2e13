"""Superpoint Transformer's sampling and attribute transforms, for the CPU and CUDA."""

from .base import Transform
from .bookkeeping import NAGSaveNodeIndex, NodeSize, SaveNodeIndex
from .cast import Cast, DataToNAG, NAGCast, NAGToData
from .compose import Compose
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
    "SaveNodeIndex",
    "SelectColumns",
    "Shuffle",
    "Transform",
]
