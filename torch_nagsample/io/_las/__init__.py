"""LAS and LAZ files, as LAS 1.4 R15 describes them. laspy and lazrs do the parsing."""

from .file import File
from .layout import write

__all__ = ["File", "write"]
