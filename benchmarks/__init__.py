"""Times the library beside stock PyTorch, and beside whichever peers are installed."""

from . import cases, search, training

__all__ = ["cases", "search", "training"]
