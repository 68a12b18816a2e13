"""The part of torchsparse that EZ-SP uses: convolutions that write only to occupied cells."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ...ops.group import consecutive_cluster
from ...ops.select import gather_rows

# For each of a kernel's offsets, the cells that are read and the cells that they are added to.
Pairs = Sequence[tuple[Tensor, Tensor]]


class _Neighbors:
    """Which occupied cells a kernel of `size` joins. Cells are numbered in sorted order."""

    def __init__(self, coords: Tensor, size: int) -> None:
        reach = size // 2
        cells = coords.long() - coords.amin(0) + reach
        items, width, depth, height = (cells.amax(0) + reach + 1).tolist()
        if items * width * depth * height >= 2**63:
            raise ValueError("coords span more than 2^63 cells")
        batch, x, y, z = cells.unbind(1)
        keys = ((batch * height + z) * depth + y) * width + x
        self.cell_of_row, self.row_of_cell = consecutive_cluster(keys)
        keys = keys[self.row_of_cell]
        ended = torch.cat([keys, keys.new_tensor([-1])])
        self.pairs, offsets = [], range(-reach, reach + 1)
        for dz, dy in itertools.product(offsets, offsets):
            # The cells along x follow one another, so one search serves them all.
            centers = keys + (dz * depth + dy) * width
            places = torch.searchsorted(keys, centers - reach)
            for dx in offsets:
                is_occupied = ended[places] == centers + dx
                targets = is_occupied.nonzero()[:, 0]
                self.pairs.append((places[targets].int(), targets.int()))
                places += is_occupied


class SparseTensor:
    """Features `F` of `[cells, channels]`, in the cells `C`, whose rows are batch, x, y and z."""

    def __init__(self, feats: Tensor, coords: Tensor) -> None:
        if coords.shape != (len(feats), 4):
            raise ValueError(f"coords must be [{len(feats)}, 4], but is {list(coords.shape)}")
        self.F, self.C = feats, coords
        self._neighbors_by_size: dict[int, _Neighbors] = {}

    def _with(self, feats: Tensor) -> "SparseTensor":
        result = SparseTensor(feats, self.C)
        result._neighbors_by_size = self._neighbors_by_size
        return result

    def _neighbors(self, size: int) -> _Neighbors:
        if size not in self._neighbors_by_size:
            self._neighbors_by_size[size] = _Neighbors(self.C, size)
        return self._neighbors_by_size[size]

    def __add__(self, other: "SparseTensor") -> "SparseTensor":
        return self._with(self.F + other.F)


def _convolve(x: Tensor, kernel: Tensor, pairs: Pairs) -> Tensor:
    result = x.new_zeros(len(x), kernel.shape[2])
    for weight, (sources, targets) in zip(kernel, pairs):
        # No target occurs twice in one offset, so the sums have a fixed order on a GPU too.
        result.index_add_(0, targets, (x.index_select(0, sources) @ weight).to(x.dtype))
    return result


class _Convolution(torch.autograd.Function):
    """Autograd alone would keep a gathered copy of the features for each offset."""

    @staticmethod
    def forward(context: Any, x: Tensor, kernel: Tensor, pairs: Pairs) -> Tensor:
        context.save_for_backward(x, kernel)
        context.pairs = pairs
        return _convolve(x, kernel, pairs)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        (x, kernel), pairs = context.saved_tensors, context.pairs
        of_x = of_kernel = None
        if context.needs_input_grad[0]:
            of_x = _convolve(gradient, kernel.mT, [pair[::-1] for pair in pairs])
        if context.needs_input_grad[1]:
            products = [x.index_select(0, s).T @ gradient.index_select(0, t) for s, t in pairs]
            of_kernel = torch.stack(products)
        return of_x, of_kernel, None


class Conv3d(nn.Module):
    """Gives each cell the sum of `F[cell + offset] @ kernel[k]`, with x the fastest in `k`."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int = 3,
        stride: int = 1,
        dilation: int = 1,
        bias: bool = False,
    ) -> None:
        super().__init__()
        if stride != 1 or dilation != 1 or kernel_size % 2 == 0:
            raise ValueError(
                "without torchsparse, a convolution needs an odd kernel_size, and a stride and "
                f"dilation of 1, but they are {kernel_size}, {stride} and {dilation}"
            )
        self.kernel_size, volume = kernel_size, kernel_size**3
        bound = 1 / math.sqrt(in_channels * volume)
        kernel = torch.empty(volume, in_channels, out_channels).uniform_(-bound, bound)
        # torchsparse's checkpoints hold a kernel of one cell as a matrix.
        self.kernel = nn.Parameter(kernel.squeeze(0))
        self.bias = (
            nn.Parameter(torch.empty(out_channels).uniform_(-bound, bound)) if bias else None
        )

    def forward(self, x: SparseTensor) -> SparseTensor:
        neighbors = x._neighbors(self.kernel_size)
        kernel = self.kernel.view(-1, *self.kernel.shape[-2:]).to(x.F.dtype)
        (cells,) = gather_rows([x.F], neighbors.row_of_cell)
        sums = _Convolution.apply(cells, kernel, neighbors.pairs)
        (sums,) = gather_rows([sums], neighbors.cell_of_row)
        return x._with(sums if self.bias is None else sums + self.bias)


class _OnFeatures(nn.Module):
    def forward(self, x: Any) -> Any:
        return x._with(super().forward(x.F))


class ReLU(_OnFeatures, nn.ReLU):
    pass


class LeakyReLU(_OnFeatures, nn.LeakyReLU):
    pass


class SiLU(_OnFeatures, nn.SiLU):
    pass
