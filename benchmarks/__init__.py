"""Times the library beside stock PyTorch, and beside whichever peers are installed."""

from . import (
    cases,
    curves_and_maps,
    graph_draws,
    layers,
    loaders,
    neighbor_tables,
    preprocessing,
    search,
    training,
)

__all__ = [
    "cases",
    "curves_and_maps",
    "graph_draws",
    "layers",
    "loaders",
    "neighbor_tables",
    "preprocessing",
    "search",
    "training",
]
