"""Space-filling curves, maps of points and colours, and a crop around one centre."""

from typing import Any

import torch
from torch import Tensor

import torch_nagsample as ns
from torch_nagsample.ops import geometry, neighbors

from . import workloads
from .cases import Budget, Contest, Size, case, peers
from .workloads import VOXEL

ORDERS = ["z", "z-trans", "hilbert", "hilbert-trans"]


def cells_of(n: int, shape: str, device: str) -> tuple[Tensor, int]:
    pos = workloads.cloud(n, shape, device).pos
    cells = ((pos - pos.amin(0)) / VOXEL).long()
    return cells, (int(cells.max()) + 1).bit_length()


def positive_points(n: int, shape: str, device: str) -> Tensor:
    """Contenders must agree to a relative tolerance, which values near 0 would miss."""
    pos = workloads.cloud(n, shape, device).pos
    return pos - pos.amin(0) + 10


def stock_curve_code(cells: Tensor, depth: int, order: str) -> Tensor:
    axes = list(cells.T[[1, 0, 2] if order.endswith("trans") else [0, 1, 2]].int())
    is_hilbert = order.startswith("hilbert")
    for bit in range(depth - 1, 0, -1) if is_hilbert else []:
        lower = (1 << bit) - 1
        for axis in axes:
            reflected = (axis >> bit & 1) * lower
            exchanged = (axes[0] ^ axis) & (lower ^ reflected)
            axis ^= exchanged
            axes[0] ^= reflected | exchanged
    values = torch.arange(1 << depth, device=cells.device)
    spread = sum((values >> bit & 1) << 3 * bit for bit in range(depth))
    code = spread[axes[0]] << 2 | spread[axes[1]] << 1 | spread[axes[2]]
    for shift in (1, 2, 4, 8, 16, 32) if is_hilbert else []:
        code ^= code >> shift
    return code


@case(budget=Budget(launches=2, waits=1, bytes_per_element=200, serial=2300))
def curve_codes(n: int, shape: str, device: str) -> Contest:
    cells, depth = cells_of(n, shape, device)
    return Contest(
        lambda: ns.curve_codes(cells, depth, ORDERS),
        lambda: torch.stack([stock_curve_code(cells, depth, order) for order in ORDERS]),
        {},
        56 * n,
        size=Size.points(cells),
    )


@case(budget=Budget(launches=19, waits=1, bytes_per_element=170, serial=10000))
def sort_codes(n: int, shape: str, device: str) -> Contest:
    """Four rows of a quarter of the size."""
    codes = ns.curve_codes(*cells_of(n // 4, shape, device), ORDERS)

    def stock() -> Tensor:
        order = codes.argsort(dim=1, stable=True)
        places = torch.arange(codes.shape[1], device=device).expand_as(order)
        return torch.empty_like(order).scatter_(1, order, places)

    return Contest(lambda: ns.sort_codes(codes)[1], stock, {}, 24 * n, size=Size.rows(codes))


@case(budget=Budget(launches=1, waits=0, bytes_per_element=130, serial=1100))
def displace(n: int, shape: str, device: str) -> Contest:
    pos, nodes = positive_points(n, shape, device), 32
    field = torch.randn(nodes, nodes, nodes, 3, device=device) / 10
    origin, step = 9.0, (float(pos.max()) - 8) / (nodes - 1)
    channels = field.permute(3, 2, 1, 0)[None].contiguous()

    def stock() -> Tensor:
        places = (pos - origin) * (2 / (step * (nodes - 1))) - 1
        moves = torch.nn.functional.grid_sample(
            channels, places[None, None, None], align_corners=True
        )
        return pos + moves.view(3, -1).T

    def by_scipy(package: Any) -> Any:
        axes = [torch.arange(nodes).double().mul(step).add(origin).numpy()] * 3
        interpolate = package.interpolate.RegularGridInterpolator(axes, field.numpy())
        return pos.numpy() + interpolate(pos.numpy())

    others = peers(device, scipy=by_scipy)
    return Contest(
        lambda: ns.displace(pos, field, origin, step), stock, others, 24 * n, size=Size.points(pos)
    )


@case(budget=Budget(launches=3, waits=1, bytes_per_element=15, serial=1200))
def column_bounds(n: int, shape: str, device: str) -> Contest:
    pos = workloads.cloud(n, shape, device).pos
    return Contest(
        lambda: geometry.column_bounds(pos),
        lambda: torch.stack([pos.amin(0), pos.amax(0)]),
        {},
        12 * n,
        size=Size.points(pos),
    )


@case(budget=Budget(launches=1, waits=0, bytes_per_element=82, serial=270))
def map_affine(n: int, shape: str, device: str) -> Contest:
    pos = positive_points(n, shape, device)
    linear, shift = torch.rand(3, 3, device=device), torch.rand(3, device=device)
    numbers = linear.flatten().tolist(), shift.tolist()
    return Contest(
        lambda: geometry.map_affine(pos, *numbers, 0.0, 30.0),
        lambda: torch.addmm(shift, pos, linear.T).clamp_(0, 30),
        {},
        24 * n,
        size=Size.points(pos),
    )


@case(budget=Budget(launches=2, waits=1, bytes_per_element=56, serial=130))
def exact_positions(n: int, shape: str, device: str) -> Contest:
    pos = positive_points(n, shape, device).round(decimals=2)
    grid = torch.tensor([[6e5] * 3 + [0.01] * 3 + [0] * 3], dtype=torch.float64, device=device)

    def stock() -> Tensor:
        offset, step, origin = grid.split(3, 1)
        rough = pos + offset
        exact = (rough - origin).div_(step).round_().mul_(step).add_(origin)
        return exact.where((exact - rough).abs_() <= pos.abs() * 2**-23 + 1e-8, rough)

    return Contest(
        lambda: geometry.exact_positions(pos, grid, None), stock, {}, 36 * n, size=Size.points(pos)
    )


@case(budget=Budget(launches=1, waits=0, bytes_per_element=82, serial=330))
def turn_hue(n: int, shape: str, device: str) -> Contest:
    rgb, turn = 1 + torch.rand(n, 3, device=device), 0.1

    def stock() -> Tensor:
        r, g, b = rgb.T.contiguous()
        value = r.maximum(g).maximum(b)
        chroma = value - r.minimum(g).minimum(b)
        lean = torch.where(value == g, 2 * chroma + b - r, 4 * chroma + r - g)
        hue = torch.where(value == r, g - b, lean) / chroma.clamp(min=1e-30) + 6 * turn
        dips = [((hue + 3 - own) % 6 - 3).abs_().sub_(1).clamp_(0, 1) for own in (0, 2, 4)]
        return torch.stack([value - chroma * dip for dip in dips], 1)

    return Contest(lambda: geometry.turn_hue(rgb, turn), stock, {}, 24 * n, size=Size.points(rgb))


@case(budget=Budget(launches=16, waits=0, bytes_per_element=130, serial=11000))
def nearest_to(n: int, shape: str, device: str) -> Contest:
    """Half of the cloud. Order and ties are free, so contenders agree on the sum of the rows."""
    pos, k = workloads.cloud(n, shape, device).pos, n // 2
    centre = pos[0].tolist()

    def stock() -> Tensor:
        return (pos - pos[0]).square_().sum(1).topk(k, largest=False, sorted=False).indices

    return Contest(
        lambda: neighbors.nearest_to(pos, centre, k).sum(),
        lambda: stock().sum(),
        {},
        16 * n,
        0.01,
        size=Size.points(pos),
    )
