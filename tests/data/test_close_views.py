import io

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageFilter

from binocula.data.images import prepare
from binocula.data.images.close_views import SHARES
from binocula.data.images.disc import find_disc
from binocula.data.simulations.fundus import draw_eye
from binocula.networks.crops import Discs, cut, in_frame
from binocula.networks.network import as_input


def photograph(x, y, size=(400, 300)):
    """An ordinary camera's round field, with a larger and brighter patch that has no vessels."""
    image = Image.new("RGB", size)
    pen, centre = ImageDraw.Draw(image), (x * size[0], y * size[1])
    pen.circle((size[0] / 2, size[1] / 2), 0.45 * size[0], (150, 70, 40))
    pen.circle((size[0] - centre[0], 0.3 * size[1]), 0.06 * size[0], (255, 220, 150))
    pen.circle(centre, 0.05 * size[0], (240, 190, 110))
    for side in (-1, 1):
        pen.line(
            [(centre[0] + 20 * side, 50), centre, (centre[0] + 15 * side, 250)], (90, 25, 20), 4
        )
    return image.filter(ImageFilter.GaussianBlur(1))


def prepared(image, size=96):
    file = io.BytesIO()
    image.save(file, "PNG")
    return prepare(file, size, close_views=True), prepare(file, size)


@pytest.mark.parametrize("place", [(0.75, 0.5), (0.2, 0.45)])
def test_the_disc_of_an_ordinary_photograph(place):
    assert find_disc(photograph(*place)) == pytest.approx(place, abs=0.025)


@pytest.mark.parametrize("left", [False, True])
def test_the_disc_of_a_wide_frame_is_nasal_and_brightest(left):
    for seed in range(5):
        image = draw_eye(0, left, np.random.default_rng(seed))
        x, y = find_disc(image)
        assert 0.05 < (0.5 - x if left else x - 0.5) < 0.22
        red = np.asarray(image)[..., 0]
        assert red[round(y * 223), round(x * 223)] > 1.25 * np.median(red)


@pytest.mark.parametrize("spread", [0, 100])
def test_without_a_disc_the_views_are_of_the_centre(spread):
    pixels = np.random.default_rng(0).integers(100, 101 + spread, (200, 200, 3), np.uint8)
    discs = Discs.of(as_input(torch.tensor(prepared(Image.fromarray(pixels))[0][None])))
    assert not discs.found.item()
    assert discs.centre[0].tolist() == pytest.approx([0.5, 0.5], abs=0.01)


def test_views_keep_the_magnification_and_map_back_onto_the_frame():
    image = photograph(0.75, 0.5)
    (small, whole), (large, _) = prepared(image), prepared(image.resize((1600, 1200)))
    np.testing.assert_array_equal(small[:, :96], whole)
    assert np.abs(small.astype(int) - large)[:, 96:].mean() < 3
    images = as_input(torch.tensor(small[None]))
    area = SHARES["pole"] ** 2 * 4 / 3
    placed = in_frame(cut(images, "pole"), "pole", images) * area
    inside = in_frame(torch.ones(1, 3, 8, 8), "pole", images) * area > 0.98
    assert inside.float().mean() == pytest.approx(area, rel=0.1)
    assert (placed - cut(images))[inside].abs().mean() < 0.02
