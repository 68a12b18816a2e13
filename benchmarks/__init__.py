"""Times the library beside stock PyTorch, and beside whichever peers are installed."""

from . import cases, graph_draws, layers, loaders, preprocessing, search, training

__all__ = ["cases", "graph_draws", "layers", "loaders", "preprocessing", "search", "training"]
