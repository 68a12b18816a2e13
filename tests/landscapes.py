"""Generated scans whose ground is known. Lengths are in metres."""

from typing import NamedTuple

import numpy as np

LANDS = {
    "flat": lambda x, y: 0 * x,
    "gentle": lambda x, y: 0.08 * x - 0.06 * y,
    "slope": lambda x, y: 0.3 * x,
    "steep": lambda x, y: 0.48 * x + 0.36 * y,
    "hills": lambda x, y: 12 * np.sin(x / 20) * np.cos(y / 25),
    "mound": lambda x, y: 10 * np.exp(-(x * x + y * y) / 200),
    "ridge": lambda x, y: -0.6 * abs(0.8 * x + 0.6 * y - 3),
    "ridges": lambda x, y: 0.5 * abs(x % 40 - 20),
    "valley": lambda x, y: 0.6 * abs(0.6 * x - 0.8 * y),
    "terraces": lambda x, y: 2 * np.floor((0.8 * x + 0.6 * y) / 30),
    "cliff": lambda x, y: 8.0 * (x > 10),
    "sunken yard": lambda x, y: -5.0 * ((abs(x) < 8) & (abs(y) < 8)),
}


class Scan(NamedTuple):
    pos: np.ndarray
    ground: np.ndarray  # Its height under each point.
    is_ground: np.ndarray
    is_noise: np.ndarray


def scan(
    rng, land="flat", side=80, density=2, buildings=(), open_share=1, noise=0, clusters=(), lake=0
):
    """A square around the origin.

    A building is (x, y, width, depth, height, angle), with a flat roof so high above its highest
    ground. Trees hide all but `open_share` of the points, and the share `noise` lies 2 to 100 m
    down. A cluster is (x, y, radius, points, depth), and `lake` the radius of a hole.
    """
    x, y = rng.uniform(-side / 2, side / 2, (2, int(side * side * density)))
    x, y = (values[np.hypot(x, y) >= lake] for values in (x, y))
    lift = np.where(rng.random(len(x)) < open_share, 0, rng.uniform(2, 25, len(x)))
    for cx, cy, width, depth, height, angle in buildings:
        turned = (x - cx + 1j * (y - cy)) * np.exp(-1j * angle)
        inside = (abs(turned.real) < width / 2) & (abs(turned.imag) < depth / 2)
        under = LANDS[land](x[inside], y[inside])
        lift[inside] = under.max() + height - under
    lift = np.where(rng.random(len(x)) < noise, -rng.uniform(2, 100, len(x)), lift)
    for cx, cy, radius, count, depth in clusters:
        x, y = (
            np.r_[old, c + rng.uniform(-radius, radius, count)] for old, c in ((x, cx), (y, cy))
        )
        lift = np.r_[lift, rng.normal(-depth, 0.1, count)]
    ground = LANDS[land](x, y) + 100
    return Scan(
        np.c_[x, y, ground + lift + rng.normal(0, 0.02, len(x))], ground, lift == 0, lift < 0
    )


def assert_within_limits(misses, is_ground, is_other):
    """The median and the 95th percentile, of the ground points and of the others."""
    for rows, limits in (is_ground, [0.1, 0.4]), (is_other, [0.3, 1.5]):
        if rows.any():
            found = np.percentile(abs(misses[rows]), [50, 95])
            assert (found <= limits).all(), f"{found} exceeds {limits}"
