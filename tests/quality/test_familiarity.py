import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

import binocula
from binocula.calibration.summaries import column_names
from binocula.data.images import prepare
from binocula.evaluation.results import Result
from binocula.evaluation.splits import random_holdout
from binocula.evaluation.statistics import summarise
from binocula.evaluation.study_results import Design, StudyResults
from binocula.learners.probe import Probe
from binocula.learners.training_set import TrainingSet
from binocula.networks.network import as_input
from binocula.quality.appearance import Appearance
from binocula.quality.familiarity import Familiarity
from binocula.quality.sides import usual_disc_offset
from binocula.report.study import make_study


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


def test_re_exports_are_answered(model, new_eyes, tmp_path):
    eye = Image.open(new_eyes / "S00003_OD.jpg")
    eye.save(tmp_path / "1_OD.jpg", quality=60)
    eye.save(tmp_path / "2_OD.webp")
    eye.resize((eye.width // 2, eye.height // 2)).save(tmp_path / "3_OD.png")
    eye.filter(ImageFilter.UnsharpMask()).save(tmp_path / "4_OD.png")
    for number, factor in [(5, 0.7), (6, 1.3)]:
        ImageEnhance.Brightness(eye).enhance(factor).save(tmp_path / f"{number}_OD.png")
    assert model.predict(tmp_path)["al"].notna().tolist() == [True] * 6


def test_features_notice_what_the_measures_miss_until_recalibration(model, tmp_path):
    sheet = binocula.simulate("fundus", tmp_path / "other", patients=30, seed=4)
    for path in (images := sheet.parent / "images").iterdir():
        eye = np.asarray(Image.open(path))
        across = np.linspace(-1, 1, eye.shape[1])[:, None]
        bands = 1 + np.sin(12 * across) * [0.4, -0.4, 0]
        Image.fromarray((eye * bands).clip(0, 255).astype(np.uint8)).save(path, quality=95)
    assert model.predict(images)["status"].str.contains("another camera").mean() > 0.9
    binocula.validate(model, sheet, recalibrate=tmp_path / "new")
    status = binocula.load(tmp_path / "new").predict(images)["status"]
    assert not status.str.contains("another camera|refused").any()


def test_a_squashed_field_is_warned_of_and_answered(model, new_eyes, tmp_path):
    eye = Image.open(new_eyes / "S00001_OD.jpg")
    for border in range(1, 9):
        ImageOps.expand(eye, (border, 0)).save(tmp_path / f"{border}_OD.png")
    as_format_1 = model.description.familiarity.model_copy(update={"cut_field": 0})
    strict = replace(
        model, description=model.description.model_copy(update={"familiarity": as_format_1})
    )
    status = model.predict(tmp_path)["status"][strict.predict(tmp_path)["al"].isna()]
    assert status.str.startswith("warning: ").any()
    assert not (status == "ok").any()


def test_the_side_of_the_disc_is_learnt_and_not_assumed():
    signs, noise = torch.tensor([1.0, -1.0] * 30), 0.02 * torch.randn(60)
    assert usual_disc_offset(0.25 * signs + noise, signs) == pytest.approx(0.25, abs=0.02)
    assert usual_disc_offset(-0.25 * signs + noise, signs) == pytest.approx(-0.25, abs=0.02)
    assert usual_disc_offset(noise, signs) == 0  # disc-centred photographs
    two_cameras = torch.where(torch.arange(60) < 45, 0.25, -0.25) * signs
    assert usual_disc_offset(two_cameras + noise, signs) == 0


@pytest.fixture
def spoilt(cohort, edited, tmp_path):
    """A sheet in which one held-out image is grey, and one held-out patient's eyes are swapped."""
    data = TrainingSet.of(cohort)
    (grey, _), swapped = data.slots[random_holdout(data, 0.2, 0).test[:2]]

    def spoil(table):
        Image.open(table["image"][grey]).convert("L").save(tmp_path / "grey.png")
        table.loc[grey, "image"] = str(tmp_path / "grey.png")
        for row, image in zip(swapped, [*table["image"][swapped[::-1]]], strict=True):
            table.loc[row, "image"] = str(shutil.copy(image, tmp_path / f"moved{row}.jpg"))
        return table

    return edited(spoil)


def test_held_out_predictions_are_those_of_predict(spoilt, quick, monkeypatch):
    studies = []
    monkeypatch.setattr(Probe, "refits", False)  # so that the model is the one that was tested
    monkeypatch.setattr(
        "binocula.workflows.train.make_study",
        lambda results: studies.append(make_study(results)) or studies[0],
    )
    cohort = binocula.read_cohort(spoilt, "se,al,high_myopia")
    model = binocula.train(cohort, **quick)
    table = studies[0].predictions.set_index(["patient", "eye"])
    held_out = table[table["method"] != "mean"]
    predicted = model.predict(cohort).set_index(["patient", "eye"]).loc[held_out.index]
    pd.testing.assert_frame_equal(held_out[list(predicted)], predicted, atol=1e-3)
    assert held_out["status"].str.startswith("refused: it is grey").sum() == 1
    assert held_out["status"].str.contains("the other eye").sum() == 2
    metrics = studies[0].metrics.query("group == 'all' and target == 'al'")
    assert set(metrics["cases"]) == {len(held_out) - 1}  # the baseline's too


def test_repeats_may_refuse_different_images(cohort):
    def result(repeat, rows, error):
        values = cohort.label("al")[rows] + error
        columns = dict.fromkeys(column_names(cohort.layout), values.tolist())
        return Result(
            method="copula",
            repeat=repeat,
            rows=rows,
            first=[True] * len(rows),
            columns=columns | {"high_myopia_prob": [0.5] * len(rows)},
            log_likelihood=[-1.0] * len(rows),
            thresholds={"high_myopia": 0.5},
            correlation=[],
        )

    results = [result(1, [*range(0, 40, 2)], 1), result(2, [*range(2, 40, 2)], 3)]
    metrics = summarise(
        StudyResults("", cohort, np.arange(40), [], results, "copula", "", {}, Design("folds"))
    )
    found = metrics.set_index(["group", "target", "metric"]).loc[("all", "al", "mae")]
    assert found["value"] == pytest.approx(2)


def test_a_few_spoilt_training_images_do_not_make_their_like_usual(sheet):
    files = sorted((sheet.parent / "images").iterdir())[:60]
    pixels = np.array([prepare(file, 48) for file in files])
    pixels[:2], pixels[2:4] = pixels[:2, ..., 1:2], pixels[2:4].mean((1, 2), keepdims=True)
    seen = Appearance.of(as_input(torch.from_numpy(pixels)))
    by_exam, mask = seen.map(lambda values: values[:, None]), torch.ones(60, 1, dtype=torch.bool)
    verdicts = Familiarity.fit(by_exam, mask, np.arange(60), eyes=False).judge(seen)
    assert [bool(verdict.refusal) for verdict in verdicts] == [True] * 4 + [False] * 56
    assert "blank" in verdicts[2].refusal
