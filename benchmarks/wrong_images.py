"""Images that a fundus model must refuse."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter


def wrong_images(good: list[Path]) -> Iterator[tuple[str, Image.Image]]:
    """For each good image, one of each made-up kind."""
    rng = np.random.default_rng(0)
    for path in good:
        eye = Image.open(path).convert("RGB")
        yield "blank", Image.new("RGB", eye.size, tuple(rng.integers(0, 256, 3) * rng.integers(2)))
        side = rng.integers(100, 1500)
        yield "noise", Image.fromarray(rng.integers(0, 256, (side, side, 3), np.uint8))
        page = Image.new("RGB", (800, 1100), tuple(rng.integers(215, 256, 3)))
        text = "Referral to the eye clinic, for a cycloplegic refraction\n" * rng.integers(5, 40)
        ImageDraw.Draw(page).multiline_text((50, 50), text, "black", font_size=rng.integers(14, 28))
        yield "document", page
        yield "grey", eye.convert("L")
        yield "heavy blur", eye.filter(ImageFilter.GaussianBlur(eye.width / 40))
