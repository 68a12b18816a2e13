"""Superpoint Transformer's transforms, for the CPU and CUDA."""

from .base import Sampler, Transform
from .bookkeeping import NAGSaveNodeIndex, NodeSize, SaveNodeIndex
from .cast import Cast, DataToNAG, NAGCast, NAGToData
from .colors import (
    ColorAutoContrast,
    ColorDrop,
    ColorNormalize,
    NAGColorAutoContrast,
    NAGColorDrop,
    NAGColorNormalize,
)
from .compose import _BUILT_IN, Compose
from .device import DataTo, NAGTo
from .edges import (
    NAGAddSelfLoops,
    OnTheFlyHorizontalEdgeFeatures,
    OnTheFlyInstanceGraph,
    OnTheFlyVerticalEdgeFeatures,
)
from .geometry import CenterPosition, RandomAnisotropicScale, RandomAxisFlip, RandomTiltAndRotate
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
    "CenterPosition",
    "ColorAutoContrast",
    "ColorDrop",
    "ColorNormalize",
    "Compose",
    "DataTo",
    "DataToNAG",
    "DropoutColumns",
    "DropoutRows",
    "GridSampling3D",
    "NAGAddKeysTo",
    "NAGAddSelfLoops",
    "NAGCast",
    "NAGColorAutoContrast",
    "NAGColorDrop",
    "NAGColorNormalize",
    "NAGDropoutColumns",
    "NAGDropoutRows",
    "NAGJitterKey",
    "NAGRemoveKeys",
    "NAGRestrictSize",
    "NAGSaveNodeIndex",
    "NAGSelectByKey",
    "NAGSelectColumns",
    "NAGTo",
    "NAGToData",
    "NodeSize",
    "OnTheFlyHorizontalEdgeFeatures",
    "OnTheFlyInstanceGraph",
    "OnTheFlyVerticalEdgeFeatures",
    "QuantizePointCoordinates",
    "RandomAnisotropicScale",
    "RandomAxisFlip",
    "RandomTiltAndRotate",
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
