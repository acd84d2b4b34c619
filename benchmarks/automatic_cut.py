"""How often the automatic cut finds one sub-concept in one Gaussian, and three in three planted groups."""

import numpy as np
from common import table

from conceptlens.analysis.distances import unit
from conceptlens.analysis.subconcepts import sub_concepts

SEEDS = 100


def line(name: str, expected: int, draw) -> dict:
    """Under the cosine distance, a study clusters vectors of unit length."""
    clouds = [draw(np.random.default_rng([expected, seed])) for seed in range(SEEDS)]
    shares = {
        title: np.mean(
            [sub_concepts(prepare(cloud), seed).count == expected for seed, cloud in enumerate(clouds)]
        )
        for title, prepare in {"found as they are": np.asarray, "found at unit length": unit}.items()
    }
    return {
        "vectors": name,
        "expected": expected,
        **{title: f"{share:.0%}" for title, share in shares.items()},
    }


def gaussian(n: int, channels: int, decay: float) -> dict:
    """Channel i has the standard deviation i^−decay."""
    scales = np.arange(1.0, channels + 1) ** -decay
    name = f"one Gaussian, {n} × {channels}, {f'σ_i = i^−{decay}' if decay else 'round'}"
    return line(name, 1, lambda rng: rng.standard_normal((n, channels)) * scales)


def planted(sizes: list[int], channels: int, apart: float, in_line: bool = False) -> dict:
    axes = np.eye(channels)
    centres = apart * (np.outer([-1, 0, 1], axes[0]) + axes[1] if in_line else axes[:3] / 2**0.5)
    means = np.repeat(centres, sizes, axis=0)
    name = f"groups of {sizes} × {channels}, {apart}σ apart{', in a line' if in_line else ''}"
    return line(name, 3, lambda rng: means + rng.standard_normal(means.shape))


table(
    [
        gaussian(15, 64, 0),
        gaussian(30, 256, 0),
        gaussian(30, 256, 1),
        gaussian(100, 256, 0),
        gaussian(100, 256, 0.5),
        gaussian(100, 32, 0.3),
        gaussian(300, 16, 1),
        planted([10, 10, 10], 256, 12),
        planted([30, 30, 30], 256, 8),
        planted([60, 20, 8], 64, 10),
        planted([20, 20, 20], 64, 8, in_line=True),
        planted([20, 20, 20], 16, 5),
    ]
)
