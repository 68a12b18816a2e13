"""torch_scatter's functions, with gradients. They can be scripted, and need no build of theirs.

>>> from torch_nagsample.compat import torch_scatter
>>> torch_scatter.scatter_mean(torch.tensor([1.0, 2, 7]), torch.tensor([0, 0, 1]))
tensor([1.5000, 7.0000])
"""

from ._scatter import scatter, scatter_max, scatter_mean, scatter_min, scatter_mul, scatter_sum
from ._segment_coo import (
    gather_coo,
    segment_coo,
    segment_max_coo,
    segment_mean_coo,
    segment_min_coo,
    segment_sum_coo,
)
from ._segment_csr import (
    gather_csr,
    segment_csr,
    segment_max_csr,
    segment_mean_csr,
    segment_min_csr,
    segment_sum_csr,
)
from .composite import scatter_log_softmax, scatter_logsumexp, scatter_softmax, scatter_std

__version__ = "2.1.2"  # The release of torch_scatter whose interface this is.

scatter_add, segment_add_coo, segment_add_csr = scatter_sum, segment_sum_coo, segment_sum_csr

__all__ = [
    "gather_coo",
    "gather_csr",
    "scatter",
    "scatter_add",
    "scatter_log_softmax",
    "scatter_logsumexp",
    "scatter_max",
    "scatter_mean",
    "scatter_min",
    "scatter_mul",
    "scatter_softmax",
    "scatter_std",
    "scatter_sum",
    "segment_add_coo",
    "segment_add_csr",
    "segment_coo",
    "segment_csr",
    "segment_max_coo",
    "segment_max_csr",
    "segment_mean_coo",
    "segment_mean_csr",
    "segment_min_coo",
    "segment_min_csr",
    "segment_sum_coo",
    "segment_sum_csr",
]
