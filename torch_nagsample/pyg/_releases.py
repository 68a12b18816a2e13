"""Refusing a release of PyG that is too old for a part of this package."""

import importlib


def require_pyg(major: int, minor: int, part: str) -> None:
    found = importlib.import_module("torch_geometric").__version__
    if tuple(map(int, found.split(".")[:2])) < (major, minor):
        raise ImportError(f"{part} needs PyG {major}.{minor} or later, but this is PyG {found}")
