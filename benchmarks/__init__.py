"""Times the library beside stock PyTorch, and beside whichever peers are installed."""

from . import cases, layers, preprocessing, search, training

__all__ = ["cases", "layers", "preprocessing", "search", "training"]
