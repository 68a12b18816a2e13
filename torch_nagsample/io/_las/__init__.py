"""LAS and LAZ files, as LAS 1.4 R15 describes them. laspy and lazrs do the parsing."""

from .file import File, recipe
from .layout import write

__all__ = ["File", "recipe", "write"]
