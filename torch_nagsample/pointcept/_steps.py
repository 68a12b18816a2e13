"""The subclasses of Pointcept's steps that take their place in its registry.

Each is an attribute of this module, made when it is first asked for. So a dataset that is pickled
for a spawned worker stays accelerated there.
"""

import functools
import importlib

from . import _colors, _geometry, _sampling
from ._arrays import Step

TRANSFORMS_MODULE = "pointcept.datasets.transform"
OURS: dict[str, type[Step]] = {
    name: value
    for module in (_colors, _geometry, _sampling)
    for name, value in vars(module).items()
    if isinstance(value, type) and issubclass(value, Step) and value is not Step
}


@functools.cache
def subclass(name: str) -> type[Step]:
    stock = getattr(importlib.import_module(TRANSFORMS_MODULE), name)
    return type(name, (OURS[name], stock), {"__module__": __name__})


def __getattr__(name: str) -> type[Step]:
    if name not in OURS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return subclass(name)
