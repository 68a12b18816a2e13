"""Telling whether a program's users have edited a definition that a bridge would replace."""

import ast
import functools
import hashlib
import inspect
import sys
from collections.abc import Iterator, Mapping
from typing import Any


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


@functools.cache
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


def is_released(definition: Any, releases: Mapping[str, Mapping[str, str]]) -> bool:
    """Whether a class, function or method has the code that it has in a known release.

    `releases` holds the `digest` of each definition, by release and qualified name.
    """
    try:
        found = digest(definition)
    except (KeyError, OSError, StopIteration):  # It has no source, or is not where it says.
        return False
    return any(known.get(definition.__qualname__) == found for known in releases.values())
