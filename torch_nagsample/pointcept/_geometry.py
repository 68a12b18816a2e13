"""Pointcept's steps that move points. Draws for a whole cloud are its own, in its order."""

import random

import numpy as np
import torch

from ..ops.geometry import displace
from ..ops.memory import zeros_like_of_shape
from ..ops.sample import add_noise
from ._arrays import Cloud, Step, bounds, draw_seed, holds_vectors, mapped, tensor_of

# A turn about each axis takes the first of these axes towards the second.
_PLANES = {"x": (1, 2), "y": (2, 0), "z": (0, 1)}


class CenterShift(Step):
    def run(self, data: Cloud) -> Cloud:
        low, high = bounds(data["coord"])
        centre = (low + high) / 2
        centre[2] = low[2] if self.apply_z else 0
        data["coord"] = mapped(data["coord"], shift=-centre)
        return data


class PositiveShift(Step):
    def run(self, data: Cloud) -> Cloud:
        data["coord"] = mapped(data["coord"], shift=-bounds(data["coord"])[0])
        return data


class RandomShift(Step):
    def run(self, data: Cloud) -> Cloud:
        shift = [np.random.uniform(self.shift[axis][0], self.shift[axis][1]) for axis in range(3)]
        data["coord"] = mapped(data["coord"], shift=shift)
        return data


class RandomScale(Step):
    def run(self, data: Cloud) -> Cloud:
        factors = np.random.uniform(self.scale[0], self.scale[1], 3 if self.anisotropic else 1)
        data["coord"] = mapped(data["coord"], factors)
        return data


class RandomFlip(Step):
    vector_keys = ("coord", "normal")

    def run(self, data: Cloud) -> Cloud:
        signs = [-1 if np.random.rand() < self.p else 1 for _ in "xy"]
        if -1 in signs:
            data |= {key: mapped(data[key], [*signs, 1]) for key in self.vector_keys if key in data}
        return data


class RandomRotate(Step):
    vector_keys = ("coord", "normal")

    def knows_options(self) -> bool:
        return self.axis in _PLANES

    def draw_half_turns(self) -> float:
        return np.random.uniform(self.angle[0], self.angle[1])

    def run(self, data: Cloud) -> Cloud:
        if random.random() > self.p:
            return data
        angle, (i, j) = self.draw_half_turns() * np.pi, _PLANES[self.axis]
        turn = np.eye(3)
        turn[i, i] = turn[j, j] = np.cos(angle)
        turn[i, j], turn[j, i] = -np.sin(angle), np.sin(angle)
        given = bounds(data["coord"]).mean(0) if self.center is None else self.center
        centre = np.zeros(3) + given
        data["coord"] = mapped(data["coord"], turn, centre - turn @ centre)
        if "normal" in data:
            data["normal"] = mapped(data["normal"], turn)
        return data


class RandomRotateTargetAngle(RandomRotate):
    def draw_half_turns(self) -> float:
        return np.random.choice(self.angle)


class RandomJitter(Step):
    def knows_options(self) -> bool:
        return self.sigma > 0

    def run(self, data: Cloud) -> Cloud:
        coord = tensor_of(data["coord"])
        # Pointcept clips the noise, where `add_noise` would truncate it.
        zeros = zeros_like_of_shape(coord, list(coord.shape))
        noise = add_noise(zeros, self.sigma, 0, draw_seed()).clamp_(-self.clip, self.clip)
        data["coord"] = noise.add_(coord).numpy()
        return data


def _sum_with_neighbours(lattice: np.ndarray, axis: int) -> np.ndarray:
    sums = lattice.copy()
    along, before = sums.swapaxes(0, axis), lattice.swapaxes(0, axis)
    along[1:] += before[:-1]
    along[:-1] += before[1:]
    return sums


class ElasticDistortion(Step):
    def elastic_distortion(self, coord: np.ndarray, step: float, magnitude: float) -> np.ndarray:
        if not holds_vectors(coord):
            return super().elastic_distortion(coord, step, magnitude)
        low, high = bounds(coord)
        nodes = ((high - low) // step).astype(int) + 3
        field = np.random.randn(*nodes, 3).astype(np.float32)
        # Six blurs, each of which takes the mean of three nodes.
        field *= magnitude / 3**6
        for axis in 0, 1, 2, 0, 1, 2:
            field = _sum_with_neighbours(field, axis)
        origin = torch.from_numpy(low.astype(float) - step)
        return displace(tensor_of(coord), torch.from_numpy(field), origin, step).numpy()
