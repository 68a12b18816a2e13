"""Typed, scriptable wrappers of `torch.ops.nagsample`. Import them from `torch_nagsample`."""

from .. import _library

_library.load()
