"""Superpoint Transformer's transforms, for the CPU and CUDA."""

from .adjacency import KNN, AdjacencyGraph, ConnectIsolated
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
    OnTheFlyVerticalEdgeFeatures,
)
from .geometry import CenterPosition, RandomAnisotropicScale, RandomAxisFlip, RandomTiltAndRotate
from .grid import GridSampling3D, QuantizePointCoordinates
from .ground import GroundElevation
from .keys import (
    AddKeysTo,
    NAGAddKeysTo,
    NAGRemoveKeys,
    NAGSelectColumns,
    RemoveKeys,
    SelectColumns,
)
from .metric_tiling import SampleMetricTiling
from .noise import DropoutColumns, DropoutRows, NAGDropoutColumns, NAGDropoutRows, NAGJitterKey
from .point_features import PointFeatures, RoomPosition
from .sampling import (
    NAGRestrictSize,
    NAGSelectByKey,
    RestrictSize,
    SampleEdges,
    SampleSegments,
    SampleSubNodes,
    Shuffle,
)
from .segment_features import SegmentFeatures
from .segment_graphs import OnTheFlyInstanceGraph, RadiusHorizontalGraph
from .subgraphs import BaseSampleSubgraphs, SampleKHopSubgraphs, SampleRadiusSubgraphs
from .superpoints import SuperpointPartition
from .tiling import SampleRecursiveMainXYAxisTiling, SampleXYTiling

__all__ = [
    "KNN",
    "AddKeysTo",
    "AdjacencyGraph",
    "BaseSampleSubgraphs",
    "Cast",
    "CenterPosition",
    "ColorAutoContrast",
    "ColorDrop",
    "ColorNormalize",
    "Compose",
    "ConnectIsolated",
    "DataTo",
    "DataToNAG",
    "DropoutColumns",
    "DropoutRows",
    "GridSampling3D",
    "GroundElevation",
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
    "PointFeatures",
    "QuantizePointCoordinates",
    "RadiusHorizontalGraph",
    "RandomAnisotropicScale",
    "RandomAxisFlip",
    "RandomTiltAndRotate",
    "RemoveKeys",
    "RestrictSize",
    "RoomPosition",
    "SampleEdges",
    "SampleKHopSubgraphs",
    "SampleMetricTiling",
    "SampleRadiusSubgraphs",
    "SampleRecursiveMainXYAxisTiling",
    "SampleSegments",
    "SampleSubNodes",
    "SampleXYTiling",
    "Sampler",
    "SaveNodeIndex",
    "SegmentFeatures",
    "SelectColumns",
    "Shuffle",
    "SuperpointPartition",
    "Transform",
]

_BASES = ("Transform", "Sampler", "BaseSampleSubgraphs")
_BUILT_IN.update({name: globals()[name] for name in __all__ if name not in _BASES})
_BUILT_IN["CutPursuitPartition"] = SuperpointPartition
