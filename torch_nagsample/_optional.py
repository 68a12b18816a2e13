"""Packages that only some features need."""

import importlib
import sys
from typing import Any


def require(module: str, extra: str) -> Any:
    try:
        return sys.modules.get(module) or importlib.import_module(module)
    except ModuleNotFoundError:
        raise ImportError(
            f"this needs the package {module.partition('.')[0]}; install torch_nagsample with its "
            f"{extra!r} extra: pip install '.[{extra}]' in its source folder"
        ) from None
