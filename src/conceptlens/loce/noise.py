"""The two kinds of noise of the robustness test, on C × H × W bytes."""

import numpy as np


def gaussian(pixels: np.ndarray, level: float, rng: np.random.Generator) -> np.ndarray:
    """σ is `level` × 255."""
    noisy = pixels + rng.standard_normal(pixels.shape, np.float32) * (level * 255)
    return noisy.round().clip(0, 255).astype(np.uint8)


def salt_and_pepper(pixels: np.ndarray, level: float, rng: np.random.Generator) -> np.ndarray:
    """Turns the share `level` of the pixels white or black, half each."""
    noisy = pixels.reshape(len(pixels), -1).copy()
    chosen = rng.choice(noisy.shape[1], round(level * noisy.shape[1]), replace=False)
    noisy[:, chosen[::2]], noisy[:, chosen[1::2]] = 255, 0
    return noisy.reshape(pixels.shape)


NOISES = {"gaussian": gaussian, "salt-and-pepper": salt_and_pepper}
