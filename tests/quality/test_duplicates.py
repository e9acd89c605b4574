import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

import binocula
from binocula.data.images.cache import ImageStack, pixel_digest
from binocula.data.images.preparation import prepare
from binocula.quality.duplicates import find_copies, likely_pairs


def saved_as(image, form="PNG", **options):
    file = io.BytesIO()
    image.save(file, form, **options)
    return Image.open(file)


def copies_among(images, size):
    pixels = []
    for image in images:
        file = io.BytesIO()
        image.save(file, "BMP")
        pixels.append(prepare(io.BytesIO(file.getvalue()), size))
    places = np.array([[0, row] for row in range(len(pixels))])
    digests = list(map(pixel_digest, pixels))
    return find_copies(ImageStack(size, False, [np.stack(pixels)], places, digests, {}, 0, None))


CHANGES = [
    lambda eye: saved_as(eye, "JPEG", quality=50),
    lambda eye: saved_as(eye, "WEBP", quality=70),
    lambda eye: eye.resize((75, 75)),
    lambda eye: saved_as(eye.resize((448, 400)), "JPEG"),
    lambda eye: ImageEnhance.Brightness(eye).enhance(1.3),
    lambda eye: eye.convert("RGB", (0.8, 0, 0, 0, 0, 1.1, 0, 0, 0, 0, 1, 0)),
    lambda eye: eye.filter(ImageFilter.SHARPEN),
    lambda eye: saved_as(ImageOps.mirror(eye), "JPEG"),
    lambda eye: eye,
]


@pytest.fixture(scope="module")
def eyes(sheet):
    return [Image.open(sheet.parent / name).convert("RGB") for name in pd.read_csv(sheet)["image"]]


@pytest.mark.parametrize("size", [32, 47, 112])
def test_each_changed_copy_is_traced_to_its_original_and_nothing_else_is(eyes, size):
    copies = [change(eye) for change, eye in zip(CHANGES, eyes, strict=False)]
    expected = {len(eyes) + row: row for row in range(len(copies))}
    assert copies_among([*eyes, *copies], size) == expected


def test_many_copies_of_one_picture_all_lead_to_the_first(eyes):
    copies = [saved_as(eyes[1], "JPEG", quality=quality) for quality in range(50, 90)]
    assert copies_among([*eyes[:2], *copies], 64) == dict.fromkeys(range(2, 42), 1)


def test_small_pictures_count_only_if_identical(eyes):
    assert copies_among([eyes[0], CHANGES[0](eyes[0]), eyes[0]], 31) == {2: 0}


@pytest.mark.parametrize("size", [32, 112])
def test_another_photograph_of_the_same_eye_is_no_copy(eyes, size):
    lidded = eyes[0].copy()
    ImageDraw.Draw(lidded).ellipse((-60, -100, 284, 65), (90, 70, 0))
    moved = [eyes[0].rotate(3), eyes[0].rotate(0, translate=(5, 3))]
    assert copies_among([eyes[0], lidded, *moved], size) == {}


@pytest.mark.parametrize("size", [32, 112])
def test_lookalike_drawings_are_no_copies(size):
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:48, :48]
    drawings = [np.full((48, 48, 3), level) for level in (0, 1, 128, 255)]
    drawings += [np.stack([60 + n + x, 40 + y, (x * y + n) % 9], axis=2) for n in range(20)]
    for n in range(20):
        disc = (np.hypot(x - 24, y - 24) < 12)[..., None]
        for backdrop in (0, 60, rng.integers(60, size=(48, 48, 3))):
            drawings.append(np.where(disc, (255, 150 + n, 0), backdrop))
    assert copies_among([Image.fromarray(d.astype(np.uint8)) for d in drawings], size) == {}


def test_the_search_finds_close_signatures_among_thousands():
    rng = np.random.default_rng(0)
    bits = rng.random((3000, 256)) < 0.5
    bits = np.concatenate([bits, bits[:200] ^ (rng.random((200, 256)) < 0.12)])
    found = likely_pairs(np.packbits(bits, axis=1))
    assert found.tolist() == [[3000 + row, row] for row in range(200)]


def test_a_copy_under_another_patient_stops_training_and_under_the_same_is_noted(
    eyes, edited, tmp_path
):
    def with_copies(table):
        for row, original in {1: 0, 5: 4, 10: 4}.items():
            eyes[original].save(tmp_path / f"{row}.jpg", quality=50 + row)
            table.loc[row, "image"] = str(tmp_path / f"{row}.jpg")
        return table

    checkup = binocula.check(binocula.read_cohort(edited(with_copies), "se"), size=96)
    found = [problem for problem in checkup.problems if problem.kind == "same picture twice"]
    assert [problem.stops for problem in found] == [False, True, True, True]
    assert "1.jpg" in found[0].message
    assert all("saved in another way" in problem.message for problem in found)


def test_the_checks_need_no_torch():
    code = "import sys, binocula.quality.checks; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
