import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter

import binocula


def document(_):
    page = Image.new("RGB", (400, 500), "white")
    ImageDraw.Draw(page).multiline_text(
        (30, 30), "Referral letter for the eye clinic\n" * 25, "black"
    )
    return page


def ordinary_photograph(_):
    photograph = Image.new("RGB", (224, 224))
    ImageDraw.Draw(photograph).ellipse((2, 2, 221, 221), (190, 100, 60))
    return photograph


WRONG = {
    "blank": lambda eye: Image.new("RGB", eye.size, (90, 70, 0)),
    "noise": lambda _: Image.fromarray(
        np.random.default_rng(0).integers(0, 255, (96, 96, 3), np.uint8)
    ),
    "document": document,
    "grey": lambda eye: eye.convert("L"),
    "blurred": lambda eye: eye.filter(ImageFilter.GaussianBlur(6)),
    "ordinary": ordinary_photograph,
}


@pytest.fixture(scope="module")
def new_eyes(tmp_path_factory):
    return (
        binocula.simulate("fundus", tmp_path_factory.mktemp("new"), patients=25, seed=9).parent
        / "images"
    )


@pytest.mark.parametrize("kind", WRONG)
def test_a_wrong_image_is_refused_and_does_not_affect_its_fellow(model, new_eyes, tmp_path, kind):
    WRONG[kind](Image.open(new_eyes / "S00001_OD.jpg")).save(tmp_path / "S00001_OD.png")
    fellow = shutil.copy(new_eyes / "S00001_OS.jpg", tmp_path)
    table = model.predict(tmp_path)
    assert table["status"][0].startswith("refused: ")
    assert table["al"][1] == pytest.approx(model.predict(fellow)["al"][0], abs=1e-4)
    assert model.predict(tmp_path, accept_unfamiliar=True)["status"][0].startswith("warning: ")


def test_good_images_pass(model, new_eyes):
    assert (model.predict(new_eyes)["status"] == "ok").mean() >= 0.96


def test_swapped_and_unnamed_eyes(model, new_eyes, tmp_path):
    for eye, name in [("OD", "1_OS"), ("OS", "1_OD"), ("OS", "unnamed")]:
        shutil.copy(new_eyes / f"S00002_{eye}.jpg", tmp_path / f"{name}.jpg")
    table = model.predict(tmp_path)
    assert table["status"][:2].str.contains("looks like the other eye").all()
    assert table["status"][2] == "warning: its eye is not named, and was taken as OS"
    assert table["al"][2] == pytest.approx(
        model.predict(new_eyes / "S00002_OS.jpg")["al"][0], abs=1e-4
    )
