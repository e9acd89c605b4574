"""The same photograph as another program might have saved it."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageFilter

from binocula.data.images.depth import Samples
from binocula.data.images.sources import ImageSource

_VERSION = 2  # part of the cache's key
_FILTERS = [Image.Resampling.LANCZOS, Image.Resampling.BILINEAR, Image.Resampling.BICUBIC]


@dataclass(frozen=True)
class Reexported:
    """An image source under the random changes that `seed` draws."""

    source: ImageSource
    seed: int
    bit_depth: int | None

    def picture(self, size: int) -> Image.Image:
        picture = self.source.picture(size)
        image = picture.eight_bit(self.bit_depth) if isinstance(picture, Samples) else picture
        # A JPEG is decoded at a reduced size; other large files need not take longer.
        image = image.reduce(max(1, min(image.size) // (3 * size // 2)))
        return reexport(image, np.random.default_rng(self.seed))

    def may_need_depth(self) -> bool:
        return False

    def identity(self) -> str | None:
        identity = self.source.identity()
        return identity and repr((identity, self.seed, self.bit_depth, _VERSION))


def reexport(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Another exposure, white balance and gamma; perhaps another size, sharpness and codec."""
    gains = np.exp(rng.normal(0, 0.2) + rng.normal(0, 0.06, 3))
    curve = 255 * np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.08))
    image = image.point(np.outer(gains, curve).clip(max=255).round().astype(int).ravel().tolist())
    if rng.random() < 0.6:
        factor = 2 ** rng.uniform(-1.2, 0.5)
        width, height = (max(1, round(side * factor)) for side in image.size)
        image = image.resize((width, height), _FILTERS[rng.integers(len(_FILTERS))])
    if rng.random() < 0.35:
        radius, percent = rng.uniform(0.7, 2.5), int(rng.uniform(50, 200))
        image = image.filter(ImageFilter.UnsharpMask(radius, percent, int(rng.integers(4))))
    if rng.random() < 0.8:
        file, quality = io.BytesIO(), int(rng.uniform(45, 95))
        image.save(file, "WEBP" if rng.random() < 0.5 else "JPEG", quality=quality)
        image = Image.open(file).convert("RGB")
    return image
