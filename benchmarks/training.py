"""The steps that follow sampling in a training batch, each beside stock PyTorch."""

import copy
import functools

import torch
from torch import Tensor
from torch.nn.functional import normalize

import torch_nagsample as ns
from torch_nagsample import transforms as T

from . import baseline, workloads
from .baseline import Level
from .cases import Budget, Contest, Size, case, nag_bytes, training_chain

LOGS = ("log_length", "log_surface", "log_volume", "log_size")
FEATURES = ["elevation", "linearity", "planarity", "scattering", "verticality"]


@functools.lru_cache(1)
def described_scene(n: int, device: str) -> ns.NAG:
    levels = [copy.copy(level) for level in workloads.scene(n, "scan", device)]
    levels[0].rgb = torch.randint(256, (n, 3), dtype=torch.uint8, device=device)
    for level in levels[1:]:
        level.normal = normalize(torch.randn_like(level.pos))
        for key in LOGS:
            level[key] = torch.rand(level.num_nodes, 1, device=device)
    return ns.NAG(levels)


def stock_noise(values: Tensor) -> Tensor:
    return values + torch.nn.init.trunc_normal_(torch.empty_like(values), 0, 0.01, -0.02, 0.02)


def stock_move(level: Level, matrix: Tensor) -> Level:
    moved = {**level, "pos": level["pos"] @ matrix}
    if "normal" in level:
        normal = normalize(level["normal"] @ matrix)
        moved["normal"] = torch.where(normal[:, 2:] < 0, -normal, normal)
        moved["edge_attr"] = level["edge_attr"].clone()
        moved["edge_attr"][:, :3] = level["edge_attr"][:, :3] @ matrix
    return moved


def stock_edge_features(level: Level) -> Tensor:
    (i, j), given = level["edge_index"], level["edge_attr"]
    along, gap = normalize(given[:, :3]), level["pos"][j] - level["pos"][i]
    own, other = level["normal"][i], level["normal"][j]
    angles = [(a * b).sum(1, True).abs() for a, b in [(along, own), (along, other), (own, other)]]
    logs = [level[key][i] - level[key][j] for key in LOGS]
    forward = torch.cat([given, *angles, *logs, normalize(gap), gap.norm(2, 1, True).sqrt()], 1)
    signs = forward.new_tensor([-1] * 3 + [1] * 7 + [-1] * 7 + [1])
    return torch.cat([forward, forward * signs])


def stock_contrast(rgb: Tensor) -> Tensor:
    low, high = rgb.aminmax(dim=0)
    return 0.5 * rgb + 0.5 * (rgb - low) / (high - low)


@case(budget=Budget(launches=1, waits=0, bytes_per_element=9, serial=310))
def noise(n: int, shape: str, device: str) -> Contest:
    data, jitter = ns.Data(x=torch.ones(n, device=device)), T.NAGJitterKey("x", 0.01, 0.02)
    return Contest(
        lambda: jitter(data).x,
        lambda: stock_noise(data.x),
        {},
        8 * n,
        0.05,
        size=Size(len(data.x), "values"),
    )


@case(budget=Budget(launches=2, waits=1, bytes_per_element=80, serial=600))
def three_moves(n: int, shape: str, device: str) -> Contest:
    """The moves are drawn so that they cancel, which costs what any others do."""
    nag = ns.NAG([ns.Data(pos=workloads.cloud(n, shape, device).pos)])
    moves = T.Compose(
        [
            T.RandomTiltAndRotate(5, 0, legacy=True),
            T.RandomAnisotropicScale(0, legacy=True),
            T.RandomAxisFlip(p=1),
        ]
    )
    eye, flip = torch.eye(3, device=device), torch.tensor([-1.0, 1, 1], device=device)
    return Contest(
        lambda: moves(nag)[0].pos,
        lambda: nag[0].pos @ eye * eye.diag() * flip,
        {},
        24 * n,
        size=Size.points(nag[0].pos),
    )


@case(budget=Budget(launches=12, waits=3, bytes_per_element=390, serial=3800))
def edge_features(n: int, shape: str, device: str) -> Contest:
    nag, describe = described_scene(n, device)[1:], T.OnTheFlyHorizontalEdgeFeatures(legacy=True)
    levels = [level.to_tensors() for level in nag]
    edges = sum(level.num_edges for level in nag)
    return Contest(
        lambda: describe(nag)[-1].edge_attr.abs().sum(),
        lambda: [stock_edge_features(level) for level in levels][-1].abs().sum(),
        {},
        220 * edges,
        size=Size(edges, "edges"),
    )


@case(budget=Budget(launches=3, waits=0, bytes_per_element=56, serial=1300))
def auto_contrast(n: int, shape: str, device: str) -> Contest:
    data = ns.Data(rgb=workloads.cloud(n, shape, device).rgb + 1)
    stretch = T.ColorAutoContrast(1, 0.5)
    return Contest(
        lambda: stretch(data).rgb,
        lambda: stock_contrast(data.rgb),
        {},
        24 * n,
        size=Size.points(data.rgb),
    )


@case(budget=Budget(launches=1, waits=0, bytes_per_element=66, serial=160))
def join_columns(n: int, shape: str, device: str) -> Contest:
    data, join = workloads.scene(n, shape, device)[0], T.AddKeysTo(FEATURES)
    return Contest(
        lambda: join(data).x,
        lambda: torch.cat([data[key] for key in FEATURES], 1),
        {},
        40 * n,
        size=Size.points(data.pos),
    )


def training_list() -> T.Compose:
    """Superpoint Transformer's for S3DIS, less the steps that its settings switch off."""
    return T.Compose(
        [
            T.NodeSize(),
            training_chain(),
            T.NAGCast(),
            T.NAGJitterKey("pos", 0.03, 0.03),
            T.RandomTiltAndRotate(0.1, 180, legacy=True),
            T.RandomAnisotropicScale(0.2, legacy=True),
            T.RandomAxisFlip(),
            T.OnTheFlyHorizontalEdgeFeatures(legacy=True),
            T.NAGRestrictSize("1+", num_edges=1_000_000),
            T.NAGAddKeysTo(0, FEATURES),
            T.NAGJitterKey("x", 0.01, 0.02),
            T.NAGJitterKey("edge_attr", 0.01, 0.02),
            T.NAGDropoutColumns(p=0.3, key="x"),
            T.NAGColorAutoContrast(0.5, legacy=True),
            T.NAGColorDrop(0.3),
            T.NAGAddKeysTo(keys="rgb", strict=False),
            T.NAGAddSelfLoops(legacy=True),
        ]
    )


def stock_list(levels: list[Level]) -> int:
    levels = [
        level | {"pos": stock_noise(level["pos"])} for level in baseline.training_chain(levels)
    ]
    for _ in range(3):
        levels = [
            stock_move(level, torch.rand(3, 3, device=level["pos"].device)) for level in levels
        ]
    for level in levels[1:]:
        features = stock_noise(stock_edge_features(level))
        level["edge_attr"] = torch.cat([features, features.new_zeros(len(level["pos"]), 18)])
    x = stock_noise(torch.cat([levels[0][key] for key in FEATURES], 1))
    x = x * (torch.rand_like(x[:1]) > 0.3)
    return len(torch.cat([x, stock_contrast(levels[0]["rgb"] / 255)], 1))


# PyTorch adds 3 waits, which makes 20.
@case(budget=Budget(launches=280, waits=17, bytes_per_element=2300, serial=150_000))
def whole_list(n: int, shape: str, device: str) -> Contest:
    nag, steps = described_scene(n, device), training_list()
    levels = [level.to_tensors() for level in nag]
    return Contest(
        lambda: steps(nag)[0].num_nodes,
        lambda: stock_list(levels),
        {},
        2 * nag_bytes(steps(nag)),
        0.6,
        size=Size.points(nag[0].pos),
    )
