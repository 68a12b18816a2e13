"""Another import path of two operators."""

from .graph import k_hop_subgraph
from .neighbors import radius_nodes

__all__ = ["k_hop_subgraph", "radius_nodes"]
