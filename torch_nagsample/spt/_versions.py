"""Telling which SPT this is, and whether its users have edited what would be replaced."""

import ast
import functools
import hashlib
import inspect
import sys
from collections.abc import Iterator
from typing import Any

# The `digest` of each definition that the bridge replaces, in SPT 2.1.0, 2.2.0 and 3.0.0.
_DIGESTS: dict[str, tuple[str | None, ...]] = {
    "AddKeysTo": ("fd04de5c", "fd04de5c", "3d1de02e"),
    "AdjacencyGraph": ("251377f3", "251377f3", "251377f3"),
    "Batch.from_data_list": ("fdacf047", "fdacf047", "bf2a11c5"),
    "CenterPosition": ("8358db1f", "8358db1f", "8358db1f"),
    "ConnectIsolated": ("43cdb085", "43cdb085", "43cdb085"),
    "CutPursuitPartition": ("267e8c16", "267e8c16", "94f4ec08"),
    "DataTo": ("8883a8ba", "8883a8ba", "8883a8ba"),
    "GridSampling3D": ("254ae081", "254ae081", "2370ecd7"),
    "GroundElevation": ("787dc2c1", "787dc2c1", "cb4f901a"),
    "KNN": ("940710bf", "940710bf", "fe5cd953"),
    "NAGAddKeysTo": ("1bb3fe2d", "1bb3fe2d", "c9d98ff2"),
    "NAGAddSelfLoops": ("8f08230f", "8f08230f", "5091aca7"),
    "NAGCast": ("ce46e1e2", "ce46e1e2", "d38fb701"),
    "NAGColorAutoContrast": ("03da8bd6", "03da8bd6", "d5cfacd7"),
    "NAGColorDrop": ("6cbb54d9", "6cbb54d9", "a356d5e8"),
    "NAGDropoutColumns": ("6e741c9c", "6e741c9c", "deef4cde"),
    "NAGDropoutRows": ("139b7bdf", "139b7bdf", "e9f2b974"),
    "NAGJitterKey": ("9f087c5a", "9f087c5a", "0fb285ba"),
    "NAGRemoveKeys": ("b646d43b", "b646d43b", "e9690e43"),
    "NAGRestrictSize": ("524a0f79", "524a0f79", "252cac4c"),
    "NAGSaveNodeIndex": ("b6cf1660", "b6cf1660", "b6cf1660"),
    "NAGSelectByKey": ("42df1052", "42df1052", "1562644d"),
    "NAGTo": ("8b23cb78", "8b23cb78", "8b23cb78"),
    "NodeSize": ("4596e05b", "4596e05b", "f2157988"),
    "OnTheFlyHorizontalEdgeFeatures": ("c00d8ee4", "c00d8ee4", "b18b14be"),
    "OnTheFlyInstanceGraph": ("7bf6b465", "7bf6b465", "c4d35bbc"),
    "OnTheFlyVerticalEdgeFeatures": ("379f9e2f", "379f9e2f", "b005ec84"),
    "PointFeatures": ("86ff3e99", "86ff3e99", "2ebdbf5a"),
    "QuantizePointCoordinates": (None, None, "b8816363"),
    "RadiusHorizontalGraph": ("1ef210b2", "1ef210b2", "5b1281b4"),
    "RandomAnisotropicScale": ("508ba6bc", "508ba6bc", "5a40577f"),
    "RandomAxisFlip": ("bf07db1b", "bf07db1b", "09897706"),
    "RandomTiltAndRotate": ("5e20ff59", "5e20ff59", "6b1b9158"),
    "RemoveKeys": ("c9605438", "c9605438", "c9605438"),
    "RoomPosition": ("b2032207", "b2032207", "b2032207"),
    "SampleEdges": ("8c1d0ac1", "8c1d0ac1", "45380c7d"),
    "SampleKHopSubgraphs": ("91a31589", "91a31589", "5fb254bf"),
    "SampleRadiusSubgraphs": ("e6e38143", "e6e38143", "3eb45297"),
    "SampleSegments": ("6ced154e", "6ced154e", "1111bb87"),
    "SampleSubNodes": ("15667796", "15667796", "d5ae386f"),
    "SaveNodeIndex": ("d1466866", "d1466866", "d1466866"),
    "SegmentFeatures": ("2c64afa5", "2c64afa5", "876fe68f"),
    "load_csr_to_dense": ("95e32c0b", "95e32c0b", "1cff21d8"),
}


def major_version(src: Any) -> int | None:
    """SPT's major version, 2 or 3, or None if it is unknown."""
    stated = getattr(src, "__version__", None)
    batch = getattr(getattr(src, "data", None), "Batch", None)
    # Every release before 3 calls itself 0.0.1. Only those from 2.1 on have this method.
    if not hasattr(batch, "_infer_collation"):
        return None
    return {"0.0.1": 2, "3.0.0": 3}.get(str(stated))


@functools.cache
def _definitions(module: str) -> dict[str, ast.AST]:
    body = ast.parse(inspect.getsource(sys.modules[module])).body
    return {node.name: node for node in body if isinstance(node, (ast.ClassDef, ast.FunctionDef))}


def _words(node: ast.AST) -> Iterator[str]:
    """The code's tokens, without comments and messages. They are alike in every Python version."""
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    if is_docstring or isinstance(node, ast.JoinedStr):
        return
    yield type(node).__name__
    for field in ("name", "id", "attr", "arg", "value"):
        if isinstance(word := getattr(node, field, None), (str, int, float)):
            yield str(word)
    for child in ast.iter_child_nodes(node):
        yield from _words(child)


def digest(definition: Any) -> str:
    """A hash of a definition's code. That of a class or function includes those that it uses
    from its own file.
    """
    found, (owner, _, method) = (
        _definitions(definition.__module__),
        definition.__qualname__.partition("."),
    )
    root: Any = found[owner]
    if method:
        root = next(node for node in root.body if getattr(node, "name", None) == method)
    words, seen = list(_words(root)), {owner}
    for word in words:  # The list grows as further definitions are found.
        if word in found and word not in seen and not method:
            seen.add(word)
            words += _words(found[word])
    return hashlib.sha256(" ".join(words).encode()).hexdigest()[:8]


@functools.cache
def is_as_released(definition: Any) -> bool:
    """Whether a class or function of SPT has the code that it has in a known release."""
    try:
        return digest(definition) in _DIGESTS[definition.__qualname__]
    except (KeyError, OSError, StopIteration):  # It has no source, or is not where it says.
        return False
