"""A made-up town, for trying the library without a file."""

import numpy as np

from ..data.data import Data
from ._files import to_tensor

_POINTS_PER_BLOCK = 15_625
_BLOCK = 20.0
# Ground, road, wall, roof and tree.
_COLOURS = np.array(
    [[120, 150, 85], [105, 105, 110], [205, 190, 165], [165, 85, 65], [45, 110, 55]]
)


def _block(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A house and two trees, with roads along two sides."""
    part = np.sort(rng.choice(4, count, p=[0.5, 0.2, 0.13, 0.17]))
    u, v, w = rng.random((3, count))
    corner, size = rng.uniform(5, 7, 2), rng.uniform([5, 5, 3], [8, 11, 9])

    ground = np.stack([u, v, 0 * w], axis=1) * _BLOCK
    side = (w * 4).astype(int)
    wall = (
        np.stack([np.where(side < 2, u, side - 2), np.where(side < 2, side, u), v], axis=1) * size
    )
    roof = np.stack([u * size[0], v * size[1], size[2] + 2 - np.abs(4 * u - 2)], axis=1)
    crowns = rng.uniform([16.5, 6, 3], [17.5, 18, 6], (2, 3))[(w * 2).astype(int)]
    outward = rng.normal(size=(count, 3))
    tree = crowns + 2 * outward / np.linalg.norm(outward, axis=1, keepdims=True) * u[:, None] ** 0.2

    house = np.append(corner, 0)
    pos = np.choose(part[:, None], [ground, house + wall, house + roof, tree])
    on_road = (part == 0) & (pos[:, :2].min(1) < 3.5)
    return pos + rng.normal(0, 0.01, pos.shape), np.where(part == 0, on_road, part + 1)


def example_scene(num_points: int = 1_000_000, seed: int = 0) -> Data:
    """Generates a town, for trying the library without a file.

    Args:
        num_points: The count of points. The town grows with it, at about 40 points a square metre.
        seed: The same seed gives the same town.

    Returns:
        A `Data` with `pos` in metres, float32 `[N, 3]`, `rgb`, uint8 `[N, 3]`, and the labels `y`,
        int64 `[N]`: 0 for ground, 1 for road, 2 for wall, 3 for roof and 4 for tree.

    >>> ns.example_scene(1000).pos.shape
    torch.Size([1000, 3])
    """
    if num_points < 0:
        raise ValueError(f"num_points must not be negative, but is {num_points}")
    rng = np.random.default_rng(seed)
    side = max(round((num_points / _POINTS_PER_BLOCK) ** 0.5), 1)
    counts = np.diff(np.linspace(0, num_points, side * side + 1).round().astype(int))
    blocks = [_block(rng, count) for count in counts]
    shifts = [[i % side * _BLOCK, i // side * _BLOCK, 0] for i in range(len(blocks))]
    pos = np.concatenate([block[0] + shift for block, shift in zip(blocks, shifts)])
    y = np.concatenate([block[1] for block in blocks])
    rgb = np.clip(_COLOURS[y] + rng.normal(0, 14, pos.shape), 0, 255)
    return Data(pos=to_tensor(pos).float(), rgb=to_tensor(rgb).byte(), y=to_tensor(y).long())
