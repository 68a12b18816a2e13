"""Finding SPT's definitions, and telling their version and whether users have edited them."""

import functools
import pkgutil
from typing import Any

from .._bridge.digests import is_released

_VERSION_2 = {
    "AddKeysTo": "fd04de5c",
    "AdjacencyGraph": "251377f3",
    "Batch.from_data_list": "fdacf047",
    "CenterPosition": "8358db1f",
    "ConnectIsolated": "43cdb085",
    "CutPursuitPartition": "267e8c16",
    "DataTo": "8883a8ba",
    "DownNFuseStage": "baa9b360",
    "GridSampling3D": "254ae081",
    "GroundElevation": "787dc2c1",
    "KNN": "940710bf",
    "MLP": "16394f15",
    "MaxPool": "dcc7e81a",
    "NAGAddKeysTo": "1bb3fe2d",
    "NAGAddSelfLoops": "8f08230f",
    "NAGCast": "ce46e1e2",
    "NAGColorAutoContrast": "03da8bd6",
    "NAGColorDrop": "6cbb54d9",
    "NAGDropoutColumns": "6e741c9c",
    "NAGDropoutRows": "139b7bdf",
    "NAGJitterKey": "9f087c5a",
    "NAGRemoveKeys": "b646d43b",
    "NAGRestrictSize": "524a0f79",
    "NAGSaveNodeIndex": "b6cf1660",
    "NAGSelectByKey": "42df1052",
    "NAGTo": "8b23cb78",
    "NodeSize": "4596e05b",
    "OnTheFlyHorizontalEdgeFeatures": "c00d8ee4",
    "OnTheFlyInstanceGraph": "7bf6b465",
    "OnTheFlyVerticalEdgeFeatures": "379f9e2f",
    "PointFeatures": "86ff3e99",
    "PointStage": "1ab93d2f",
    "RadiusHorizontalGraph": "1ef210b2",
    "RandomAnisotropicScale": "508ba6bc",
    "RandomAxisFlip": "bf07db1b",
    "RandomTiltAndRotate": "5e20ff59",
    "RemoveKeys": "c9605438",
    "RoomPosition": "b2032207",
    "SPT": "c309fdea",
    "SampleEdges": "8c1d0ac1",
    "SampleKHopSubgraphs": "91a31589",
    "SampleRadiusSubgraphs": "e6e38143",
    "SampleSegments": "6ced154e",
    "SampleSubNodes": "15667796",
    "SaveNodeIndex": "d1466866",
    "SegmentFeatures": "2c64afa5",
    "SelfAttentionBlock": "b51b1933",
    "TransformerBlock": "a357f9df",
    "UnitSphereNorm": "48dca016",
    "build_qk_scale_func": "c5108090",
    "load_csr_to_dense": "95e32c0b",
}
_VERSION_3 = {
    "AddKeysTo": "3d1de02e",
    "AdjacencyGraph": "251377f3",
    "Batch.from_data_list": "bf2a11c5",
    "CenterPosition": "8358db1f",
    "ConnectIsolated": "43cdb085",
    "CutPursuitPartition": "94f4ec08",
    "DataTo": "8883a8ba",
    "DownNFuseStage": "6cdcfd90",
    "GridSampling3D": "2370ecd7",
    "GroundElevation": "cb4f901a",
    "KNN": "fe5cd953",
    "MLP": "88ed6a4d",
    "MaxPool": "dcc7e81a",
    "NAGAddKeysTo": "c9d98ff2",
    "NAGAddSelfLoops": "5091aca7",
    "NAGCast": "d38fb701",
    "NAGColorAutoContrast": "d5cfacd7",
    "NAGColorDrop": "a356d5e8",
    "NAGDropoutColumns": "deef4cde",
    "NAGDropoutRows": "e9f2b974",
    "NAGJitterKey": "0fb285ba",
    "NAGRemoveKeys": "e9690e43",
    "NAGRestrictSize": "252cac4c",
    "NAGSaveNodeIndex": "b6cf1660",
    "NAGSelectByKey": "1562644d",
    "NAGTo": "8b23cb78",
    "NodeSize": "f2157988",
    "OnTheFlyHorizontalEdgeFeatures": "b18b14be",
    "OnTheFlyInstanceGraph": "c4d35bbc",
    "OnTheFlyVerticalEdgeFeatures": "b005ec84",
    "PointFeatures": "2ebdbf5a",
    "PointStage": "31d059e4",
    "QuantizePointCoordinates": "b8816363",
    "RadiusHorizontalGraph": "5b1281b4",
    "RandomAnisotropicScale": "5a40577f",
    "RandomAxisFlip": "09897706",
    "RandomTiltAndRotate": "6b1b9158",
    "RemoveKeys": "c9605438",
    "RoomPosition": "b2032207",
    "SPT": "3709558a",
    "SampleEdges": "45380c7d",
    "SampleKHopSubgraphs": "5fb254bf",
    "SampleRadiusSubgraphs": "3eb45297",
    "SampleSegments": "1111bb87",
    "SampleSubNodes": "d5ae386f",
    "SaveNodeIndex": "d1466866",
    "SegmentFeatures": "876fe68f",
    "SelfAttentionBlock": "b51b1933",
    "TransformerBlock": "da86b205",
    "UnitSphereNorm": "48dca016",
    "build_qk_scale_func": "c5108090",
    "load_csr_to_dense": "1cff21d8",
}
# The digest of each definition that the bridge replaces, by release and name.
_DIGESTS = {"2.1.0": _VERSION_2, "2.2.0": _VERSION_2, "3.0.0": _VERSION_3}


def major_version(src: Any) -> int | None:
    """SPT's major version, 2 or 3, or None if it is unknown."""
    stated = getattr(src, "__version__", None)
    batch = getattr(getattr(src, "data", None), "Batch", None)
    # Every release before 3 calls itself 0.0.1. Only those from 2.1 on have this method.
    if not hasattr(batch, "_infer_collation"):
        return None
    return {"0.0.1": 2, "3.0.0": 3}.get(str(stated))


@functools.cache
def is_as_released(definition: Any) -> bool:
    """Whether a class or function of SPT has the code that it has in a known release."""
    return is_released(definition, _DIGESTS)


def spt_class(module: str, name: str) -> Any:
    """A class of the imported SPT, or None if this version has no such class."""
    try:
        return pkgutil.resolve_name(f"src.{module}:{name}")
    except (ImportError, AttributeError):
        return None
