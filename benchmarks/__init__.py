"""Times the library beside stock PyTorch, and beside whichever peers are installed."""

from . import cases, preprocessing, search, training

__all__ = ["cases", "preprocessing", "search", "training"]
