"""Finding the optic disc: a bright spot of the right size, which vessels leave up and down."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Plane = NDArray[np.float32]
Box = tuple[float, float, float, float]  # left, top, right and bottom, as shares of the frame

_SIDE = 128  # of the planes that are searched; all lengths below are in their pixels
_ACROSS = np.linspace(-0.5, 0.5, _SIDE, dtype=np.float32)
_WHOLE: Box = (0, 0, 1, 1)
_MIDDLE: Box = (0.22, 0.25, 0.78, 0.75)  # of a wide frame: outside it, lids outshine the disc
_WIDE_RADIUS, _ORDINARY_RADIUS = 2.3, 6.4
_FAINTEST_WIDE, _FAINTEST_ORDINARY = 5.0, 1.0
_NOISE = 0.002  # in the log of the light; less than this is a flat picture


def find_disc(image: Image.Image) -> tuple[float, float] | None:
    """Its x and y as shares of the frame; None if nothing stands out as a disc."""
    colours = _planes(image, _WHOLE)
    light = colours[:2].max(0)
    lit = light > 0.12 * np.quantile(light, 0.8) + 3
    if lit.mean() < 0.2:
        return None
    if _is_ordinary(colours, lit):
        box, radius, faintest = _WHOLE, _ORDINARY_RADIUS, _FAINTEST_ORDINARY
        evidence = _ordinary_evidence(_Field(colours, lit))
    else:
        box, radius, faintest = _MIDDLE, _WIDE_RADIUS, _FAINTEST_WIDE
        colours = _planes(image, box)
        evidence = _wide_evidence(_Field(colours, colours[:2].max(0) > 4))
    if not evidence.max() > faintest:
        return None
    x, y = _summit(evidence, radius)
    return box[0] + x * (box[2] - box[0]), box[1] + y * (box[3] - box[1])


def _planes(image: Image.Image, box: Box) -> Plane:
    left, top, right, bottom = np.multiply(box, image.size * 2)
    small = image.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR, (left, top, right, bottom), 2)
    return np.asarray(small, np.float32).transpose(2, 0, 1)


def _is_ordinary(colours: Plane, lit: NDArray[np.bool_]) -> bool:
    """An ordinary camera leaves the corners dark, and sees blue or lights an exact ellipse."""
    corners = lit[np.ix_(*[np.abs(_ACROSS) > 0.45] * 2)]
    if corners.mean() > 0.3:
        return False
    if colours[2][lit].mean() > 0.15 * colours[0][lit].mean():
        return True
    rim = lit & (_blurred(lit.astype(np.float32), 0.8) < 0.85)
    y, x = (_ACROSS[2:-2][places] for places in np.nonzero(rim[2:-2, 2:-2]))
    design = np.c_[x * x, y * y, x, y]
    misfit = np.abs(design @ np.linalg.lstsq(design, np.ones(len(x)))[0] - 1)
    return len(x) > 60 and bool(np.quantile(misfit, 0.75) < 0.045)


class _Field:
    """The logs of the light, which exposure only shifts, smoothed within the lit field alone."""

    def __init__(self, colours: Plane, lit: NDArray[np.bool_]) -> None:
        self.inside = (_blurred(lit.astype(np.float32), 1) > 0.97).astype(np.float32)
        self.red, self.green = np.log(colours[:2] + 10)
        self.fine = self.smooth(self.green, 0.6)

    def smooth(self, plane: Plane, down: float, across: float = 0, floor: float = 1e-3) -> Plane:
        """With a larger `floor`, the result fades where little of the field is near."""
        weights = _blurred(self.inside, down, across) + floor
        return _blurred(plane * self.inside, down, across) / weights

    def spots(self, plane: Plane, inner: float, outer: float) -> Plane:
        return (self.smooth(plane, inner) - self.smooth(plane, outer)) * self.inside

    def vessels(self, axis: int) -> Plane:
        """How much darker each place is than both its neighbours along `axis`."""
        sides = np.minimum(np.roll(self.fine, 2, axis), np.roll(self.fine, -2, axis))
        return (sides - self.fine).clip(0) * self.inside

    def average(self, plane: Plane) -> float:
        return float((plane * self.inside).sum() / (self.inside.sum() + 1))

    def standardised(self, plane: Plane, noise: float = _NOISE / 10) -> Plane:
        centred = plane - self.average(plane)
        return centred / (self.average(centred**2) ** 0.5 + noise)


def _wide_evidence(field: _Field) -> Plane:
    radius = _WIDE_RADIUS
    spots = field.spots((field.red + 2 * field.green) / 3, 0.7 * radius, 2.2 * radius)
    vessels = field.smooth(field.vessels(1), 2.2 * radius, 0.9 * radius, floor=0.2)
    central = np.exp(-0.5 * ((_ACROSS / 0.45) ** 2 + (_ACROSS[:, None] / 0.3) ** 2))
    brightness = spots.clip(0) / (field.average(np.abs(spots)) + _NOISE)
    return brightness * vessels / (field.average(vessels) + _NOISE / 20) * central


def _ordinary_evidence(field: _Field) -> Plane:
    """Signs are added, since atrophy can outshine a disc and a cataract can hide its vessels."""
    upright, level = field.vessels(1), field.vessels(0)
    signs = [
        (1.5, field.spots((field.red + field.green) / 2, 4.5, 18)),
        (1.5, field.smooth(np.sqrt(upright) - np.sqrt(level), 20, 6, floor=0.05)),
        (1.0, field.smooth(np.abs(np.gradient(field.fine, axis=1)), 5, floor=0.05)),
        (0.5, field.smooth(upright, 8, 5, floor=0.05)),
    ]
    total = sum(weight * field.standardised(sign) for weight, sign in signs) / 2.25
    rim = 1 - _blurred(field.inside, 2.5)  # where flares are
    return (total - 35 * _ACROSS[:, None] ** 2) * field.inside * (1 - rim) ** 2


def _summit(evidence: Plane, radius: float) -> tuple[float, float]:
    """The centre of the highest hill, which moves smoothly where its top pixel would jump."""
    top, left = np.unravel_index(evidence.argmax(), evidence.shape)
    y, x = np.mgrid[:_SIDE, :_SIDE]
    near = np.hypot(y - top, x - left) < 2.5 * radius
    weights = (evidence - 0.5 * evidence.max()).clip(0) * near
    across, down = ((np.average(places, weights=weights) + 0.5) / _SIDE for places in (x, y))
    return float(across), float(down)


def _blurred(plane: Plane, down: float, across: float = 0) -> Plane:
    return _gaussian(down) @ plane @ _gaussian(across or down)


@cache
def _gaussian(sigma: float) -> Plane:
    steps = np.arange(_SIDE)
    weights = np.exp(-0.5 * ((steps - steps[:, None]) / sigma) ** 2)
    # Rounding drops the far tails, whose subnormal numbers would slow every product.
    return (weights / weights[_SIDE // 2].sum()).round(7).astype(np.float32)
