"""Telling which SPT this is, and whether its users have edited what would be replaced."""

import ast
import functools
import hashlib
import inspect
import sys
from collections.abc import Iterator
from typing import Any

# The digests of what is replaced, as SPT 2.1.0, 2.2.0 and 3.0.0 have it.
_KNOWN = """
03da8bd6 09897706 0fb285ba 1111bb87 139b7bdf 1562644d 15667796 1bb3fe2d 1cff21d8 1ef210b2 2370ecd7
251377f3 252cac4c 254ae081 267e8c16 2c64afa5 2ebdbf5a 379f9e2f 3d1de02e 3eb45297 42df1052 43cdb085
45380c7d 4596e05b 508ba6bc 5091aca7 524a0f79 5a40577f 5b1281b4 5e20ff59 5fb254bf 6b1b9158 6cbb54d9
6ced154e 6e741c9c 787dc2c1 7bf6b465 8358db1f 86ff3e99 876fe68f 8883a8ba 8b23cb78 8c1d0ac1 8f08230f
91a31589 940710bf 94f4ec08 95e32c0b 9f087c5a a356d5e8 b005ec84 b18b14be b2032207 b646d43b b6cf1660
b8816363 bf07db1b bf2a11c5 c00d8ee4 c4d35bbc c9605438 c9d98ff2 cb4f901a ce46e1e2 d1466866 d38fb701
d5ae386f d5cfacd7 deef4cde e6e38143 e9690e43 e9f2b974 f2157988 fd04de5c fdacf047 fe5cd953
"""


def major_version(src: Any) -> int | None:
    """2 or 3, or None for one that is not known."""
    stated = getattr(src, "__version__", None)
    batch = getattr(getattr(src, "data", None), "Batch", None)
    # Every release before 3 calls itself 0.0.1. That method came with 2.1.
    if not hasattr(batch, "_infer_collation"):
        return None
    return {"0.0.1": 2, "3.0.0": 3}.get(str(stated))


@functools.cache
def _definitions(module: str) -> dict[str, ast.AST]:
    body = ast.parse(inspect.getsource(sys.modules[module])).body
    return {node.name: node for node in body if isinstance(node, (ast.ClassDef, ast.FunctionDef))}


def _words(node: ast.AST) -> Iterator[str]:
    """What the code does, without its comments and messages, alike in every version of Python."""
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
    """Of a class, function or method, and of all in its file that it names."""
    found, (owner, _, method) = (
        _definitions(definition.__module__),
        definition.__qualname__.partition("."),
    )
    root: Any = found[owner]
    if method:
        root = next(node for node in root.body if getattr(node, "name", None) == method)
    words, seen = list(_words(root)), {owner}
    for word in words:  # It grows on the way.
        if word in found and word not in seen and not method:
            seen.add(word)
            words += _words(found[word])
    return hashlib.sha256(" ".join(words).encode()).hexdigest()[:8]


@functools.cache
def is_as_released(definition: Any) -> bool:
    try:
        return digest(definition) in _KNOWN.split()
    except (KeyError, OSError, StopIteration):  # It has no source, or is not where it says.
        return False
