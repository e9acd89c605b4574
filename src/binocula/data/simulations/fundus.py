"""A simulated two-eye cohort whose best possible error is known.

An image shows its labels only through `v = 0.7 AL - 0.3 SE + noise` (both standardised).
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter

Array = NDArray[np.float64]

# In the order SE OD, AL OD, SE OS, AL OS.
MEANS = np.array([-6.5, 26.2, -6.5, 26.2])
SDS = np.array([3.2, 1.6, 3.2, 1.6])
CORRELATION = np.array(
    [
        [1.0, -0.85, 0.882, -0.76],
        [-0.85, 1.0, -0.76, 0.897],
        [0.882, -0.76, 1.0, -0.85],
        [-0.76, 0.897, -0.85, 1.0],
    ]
)
LOADINGS = np.array([[-0.3, 0.7, 0, 0], [0, 0, -0.3, 0.7]])
NOISE = 0.55**2 * np.array([[1, 0.3], [0.3, 1]])
SIZE = 224


@dataclass(frozen=True)
class Patients:
    """Labels and their best possible predictions, (n, 4), and what each image shows, (n, 2)."""

    labels: Array
    oracle: Array
    shown: Array


def draw_patients(count: int, rng: np.random.Generator) -> Patients:
    standard = rng.standard_normal((count, 4)) @ np.linalg.cholesky(CORRELATION).T
    shown = standard @ LOADINGS.T + rng.standard_normal((count, 2)) @ np.linalg.cholesky(NOISE).T
    slopes = np.linalg.solve(LOADINGS @ CORRELATION @ LOADINGS.T + NOISE, LOADINGS @ CORRELATION)
    return Patients(MEANS + SDS * standard, MEANS + SDS * (shown @ slopes), shown)


def draw_eye(shown: float, left: bool, rng: np.random.Generator) -> Image.Image:
    """An Optos-like red-green fundus.

    `shown` sets the magnification, the tessellation, the crescent beside the disc and the angle
    of the vessel arcades. Lids, light, colour, blur and position are random.
    """
    y, x = np.mgrid[-1 : 1 : SIZE * 1j, -1 : 1 : SIZE * 1j].astype(np.float32)
    severity = 1 / (1 + np.exp(-0.9 * shown))
    zoom, turn, centre = np.exp(-0.07 * shown), rng.normal(0, 0.07), rng.normal(0, 0.04, 2)
    placement = zoom * np.exp(1j * turn)
    retina = (x - centre[0] + 1j * (y - centre[1])) / placement  # the fovea is at 0
    disc = 0.26 + 0j

    def spot(at: complex, radius: float) -> Array:
        return (1 / (1 + (np.abs(retina - at) / radius) ** 8))[..., None]

    def painted(under: Array, cover: NDArray[np.floating], colour: tuple[float, float]) -> Array:
        return under * (1 - cover) + cover * np.array(colour)

    colour = np.array([0.47, 0.38]) * (1 + 0.07 * _smooth_noise(6, rng))[..., None]
    choroid = np.exp(-((_smooth_noise(round(34 / zoom), rng) / 0.45) ** 2)) - 0.3
    colour += (0.02 + 0.2 * severity) * choroid[..., None] * np.array([1, 0.15])
    colour *= 1 - 0.4 * np.exp(-(np.abs(retina) ** 2) / 0.006)[..., None]
    crescent = spot(disc - 0.05 * severity, 0.042 + 0.04 * severity)
    colour = painted(colour, 0.8 * crescent, (0.72, 0.72))
    colour = painted(colour, spot(disc, 0.047), (0.95, 0.7))
    paths = [p * placement + complex(*centre) for p in _vessels(disc, 1.25 - 0.6 * severity, rng)]
    colour = painted(colour, 0.7 * _strokes(paths, 1.5 * zoom), (0.3, 0.1))

    slope = rng.normal(0, 0.14, 2)
    light = rng.uniform(0.75, 1.25) * (1 + slope[0] * x + slope[1] * y - 0.25 * (x**2 + y**2))
    colour *= light[..., None] * np.exp(rng.normal(0, 0.1, 2))
    for side in (-1, 1):
        edge, bend = rng.uniform(0.55, 1.05), rng.uniform(0.1, 0.3)
        lid = np.clip((side * y - edge + bend * x**2) * 12 + 0.5, 0, 1)[..., None]
        colour = painted(colour, lid, (rng.uniform(0.1, 0.45), rng.uniform(0.1, 0.45)))
        roots = rng.uniform(-0.8, 0.8, rng.integers(0, 14))
        tips = rng.normal(0, 0.06, len(roots)) - 1j * side * rng.uniform(0.08, 0.3, len(roots))
        starts = roots + 1j * side * (edge - bend * roots**2)
        colour *= 1 - 0.7 * _strokes(list(np.stack([starts, starts + tips], axis=1)), 2)
    colour *= np.clip((1 - (x / 0.99) ** 4 - (y / 0.96) ** 4) * 5, 0, 1)[..., None]

    rgb = np.concatenate([colour, np.full((SIZE, SIZE, 1), 0.01)], axis=2)
    rgb = rgb + 0.012 * rng.standard_normal(rgb.shape, dtype=np.float32)
    pixels = (255 * rgb.clip(0, 1)).astype(np.uint8)
    image = Image.fromarray(pixels[:, ::-1] if left else pixels)
    return image.filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 1.1)))


def _smooth_noise(cells: int, rng: np.random.Generator) -> Array:
    coarse = Image.fromarray(rng.standard_normal((cells, cells), dtype=np.float32))
    return np.asarray(coarse.resize((SIZE, SIZE), Image.Resampling.BICUBIC))


def _vessels(
    disc: complex, arcade: float, rng: np.random.Generator
) -> list[NDArray[np.complex128]]:
    """Paths from the disc: the arcades leave it `arcade` radians off the line to the fovea."""

    def grow(start: complex, heading: float, bend: float, steps: int) -> NDArray[np.complex128]:
        headings = heading + np.linspace(0, bend, steps) + rng.normal(0, 0.06, steps).cumsum()
        return start + np.concatenate([[0], (0.045 * np.exp(1j * headings)).cumsum()])

    paths = []
    for side in (-1, 1):
        trunks = [grow(disc, np.pi + side * (arcade + o), -side * 0.9, 20) for o in (0, 0.2)]
        trunks += [grow(disc, side * rng.uniform(*r), 0, 14) for r in ((0.2, 0.7), (0.9, 1.5))]
        for trunk in trunks:
            fork = rng.integers(3, 11)
            heading = np.angle(trunk[fork + 1] - trunk[fork]) + rng.choice([-0.7, 0.7])
            paths += [trunk, grow(trunk[fork], heading, 0, 7)]
    return paths


def _strokes(paths: list[NDArray[np.complex128]], width: float) -> Array:
    """Coverage of the paths, drawn at three times the size for smooth edges."""
    canvas = Image.new("L", (3 * SIZE, 3 * SIZE))
    pen = ImageDraw.Draw(canvas)
    for path in paths:
        points = (path + 1 + 1j) * 1.5 * SIZE
        pen.line([(p.real, p.imag) for p in points], fill=255, width=round(3 * width))
    return np.asarray(canvas.reduce(3))[..., None] / 255
