"""Times the library beside stock PyTorch, and beside whichever peers are installed."""

from . import cases, training

__all__ = ["cases", "training"]
