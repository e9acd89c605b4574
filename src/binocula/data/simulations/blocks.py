"""CeCNN's simulations 6.1 and 6.2, on 9 by 9 grey images made of nine blocks."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, ndtr

Array = NDArray[np.float64]
_LEVELS_PER_UNIT = 30  # grey levels; a pixel spans -4.3 to 4.2


@dataclass(frozen=True)
class Sample:
    """8-bit images (n, 9, 9), their two labels, and the labels' true expectations."""

    pixels: NDArray[np.uint8]
    labels: Array
    oracle: Array


def regression_classification(count: int, rho: float, rng: np.random.Generator) -> Sample:
    """Simulation 6.1. As published its outcomes are independent given the image: rho = 0."""
    pixels, blocks = _draw(count, [(2, 2)], rng)
    noise = _noise(count, rho, rng)
    mean, risk = _signal(blocks, (0, 0)), expit(blocks[:, 1, 1].sum(1))
    labels = np.c_[mean + noise[:, 0], ndtr(noise[:, 1]) > 1 - risk]
    return Sample(pixels, labels, np.c_[mean, risk])


def regression_regression(count: int, rho: float, rng: np.random.Generator) -> Sample:
    """Simulation 6.2: errors with SDs 1 and 2, and as published rho = 0.7."""
    pixels, blocks = _draw(count, [(0, 0), (1, 1), (2, 2), (0, 2), (2, 0)], rng)
    means = np.c_[_signal(blocks, (0, 0)), _signal(blocks, (0, 2))]
    return Sample(pixels, means + _noise(count, rho, rng) * [1, 2], means)


def _draw(
    count: int, dark: list[tuple[int, int]], rng: np.random.Generator
) -> tuple[NDArray[np.uint8], Array]:
    """The images, and their blocks (n, 3, 3, 9) as rounded, so the files lose nothing."""
    blocks = rng.standard_normal((count, 3, 3, 9))
    for row, column in dark:
        blocks[:, row, column] = 1 + 0.5 * blocks[:, row, column]
    levels = (blocks * _LEVELS_PER_UNIT + 128).round().clip(0, 255)
    pixels = levels.reshape(count, 3, 3, 3, 3).transpose(0, 1, 3, 2, 4).reshape(count, 9, 9)
    return pixels.astype(np.uint8), (levels - 128) / _LEVELS_PER_UNIT


def _signal(blocks: Array, corner: tuple[int, int]) -> Array:
    own = np.tanh(blocks[:, corner[0], corner[1]]).sum(1)
    return np.asarray(own + blocks[:, 1, 1].sum(1) + np.tanh(blocks[:, 2, 2].sum(1)))


def _noise(count: int, rho: float, rng: np.random.Generator) -> Array:
    return rng.standard_normal((count, 2)) @ np.linalg.cholesky([[1, rho], [rho, 1]]).T
