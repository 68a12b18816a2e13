"""Importing SPT where its compiled packages are missing, or its libraries are too new."""

import contextlib
import importlib.util
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .._bridge.report import say
from . import _stand_ins
from ._libraries import as_spt_expects


@contextlib.contextmanager
def importing_spt() -> Iterator[None]:
    """The context that `import src` needs. It does no harm to nest it."""
    spec = importlib.util.find_spec("src")
    if spec is None or not spec.submodule_search_locations:
        raise RuntimeError("this needs Superpoint Transformer, but cannot `import src`")
    with as_spt_expects():
        _stand_ins.supply_frnn()
        if supplied := _stand_ins.supply_missing(Path(next(iter(spec.submodule_search_locations)))):
            say(f"stands in for {', '.join(supplied)}, which cannot be imported")
        yield


def import_spt() -> Any:
    if "src" not in sys.modules:
        with importing_spt():
            importlib.import_module("src")
    return sys.modules["src"]
