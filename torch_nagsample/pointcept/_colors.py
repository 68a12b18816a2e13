"""Pointcept's steps that change colours, which run from 0 to 255."""

import numpy as np
import torch

from ..ops.geometry import turn_hue
from ..ops.sample import add_noise
from ._arrays import Cloud, Step, bounds, draw_seed, holds_vectors, mapped, tensor_of

_RANGE = 0.0, 255.0
# The shares of red, green and blue in a colour's grey.
_GREY = 0.2989, 0.587, 0.114


class ChromaticAutoContrast(Step):
    vector_keys = ("color",)

    def run(self, data: Cloud) -> Cloud:
        if np.random.rand() >= self.p:
            return data
        low, high = bounds(data["color"], "color").astype(float)
        if (low == high).all():
            return data
        blend = np.random.rand() if self.blend_factor is None else self.blend_factor
        gain = blend * 255 / np.where(high > low, high - low, 255)
        data["color"] = mapped(data["color"], 1 - blend + gain, -low * gain)
        return data


class ChromaticTranslation(Step):
    vector_keys = ("color",)

    def run(self, data: Cloud) -> Cloud:
        if np.random.rand() < self.p:
            shift = (np.random.rand(3) - 0.5) * 2 * 255 * self.ratio
            data["color"] = mapped(data["color"], shift=shift, limits=_RANGE)
        return data


class ChromaticJitter(Step):
    vector_keys = ("color",)

    def knows_options(self) -> bool:
        return self.std > 0

    def run(self, data: Cloud) -> Cloud:
        if np.random.rand() < self.p:
            noisy = add_noise(tensor_of(data["color"]), 255 * self.std, 0, draw_seed())
            data["color"] = noisy.clamp_(*_RANGE).numpy()
        return data


class RandomColorJitter(Step):
    """Pointcept's call draws the factors and their order."""

    vector_keys = ("color",)

    def adjust_brightness(self, color: np.ndarray, factor: float) -> np.ndarray:
        if not holds_vectors(color):
            return super().adjust_brightness(color, factor)
        return mapped(color, factor, limits=_RANGE)

    def adjust_contrast(self, color: np.ndarray, factor: float) -> np.ndarray:
        if not holds_vectors(color):
            return super().adjust_contrast(color, factor)
        rows = tensor_of(color)
        grey = torch.mv(rows, rows.new_tensor(_GREY)).mean().item()
        return mapped(color, factor, (1 - factor) * grey, _RANGE)

    def adjust_saturation(self, color: np.ndarray, factor: float) -> np.ndarray:
        if not holds_vectors(color):
            return super().adjust_saturation(color, factor)
        return mapped(color, factor * np.eye(3) + (1 - factor) * np.array(_GREY), limits=_RANGE)

    def adjust_hue(self, color: np.ndarray, turn: float) -> np.ndarray:
        if not holds_vectors(color):
            return super().adjust_hue(color, turn)
        return turn_hue(tensor_of(color), turn).numpy()
