"""Typed, scriptable wrappers of `torch.ops.nagsample`. Import them from `torch_nagsample`."""

import sys

from .. import _library

_library.load()

from . import geometry, neighbors  # noqa: E402 (their fake kernels need the operators)

# A pickled model that holds a function, such as `knn_interpolate`, names the module that it was in.
sys.modules.update({f"{__name__}.search": neighbors, f"{__name__}.terrain": geometry})
