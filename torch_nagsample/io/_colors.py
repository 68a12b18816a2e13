"""The scales that files keep colours on."""

import numpy as np


def as_colours(rgb: np.ndarray, largest: float | None = None) -> np.ndarray:
    """Converts colours to uint8. `largest` is the file's largest value, if these are a part."""
    largest = rgb.max(initial=0) if largest is None else largest
    # Noise and interpolation carry floats a little beyond 0 and 1.
    if rgb.dtype.kind == "f" and largest < 2:
        return np.rint(rgb.clip(0, 1) * 255).astype(np.uint8)
    if not 0 <= rgb.min(initial=0) <= largest <= 65535:
        raise ValueError(f"its colours run from {rgb.min()} to {largest}, which is no known scale")
    if largest > 255:
        # Writers widen by 256 or by 257; the high byte undoes both.
        return (rgb.astype(np.uint16) >> 8).astype(np.uint8)
    return (np.rint(rgb) if rgb.dtype.kind == "f" else rgb).astype(np.uint8)


def as_stored(rgb: np.ndarray, raw: np.ndarray | None, bits: int) -> np.ndarray:
    """Widens uint8 colours to `bits` bits. A colour that is unchanged gets its `raw` value back."""
    widened = rgb.astype(np.uint16) * (257 if bits == 16 else 1)
    if raw is None or raw.shape != rgb.shape or raw.dtype.kind == "f":
        return widened
    is_unchanged = (raw >> (bits - 8) == rgb).all(1, keepdims=True)
    return np.where(is_unchanged, raw, widened).astype(np.uint16)
