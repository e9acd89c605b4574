"""Each released format still opens. A format's folder is made once, and never changed."""

import hashlib
import json
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import binocula
from binocula.networks.backbones import build_backbone
from binocula.outcomes import Layout

FOLDERS = sorted(Path(__file__).parent.glob("v*"))
OPTIONS = {
    "recipe": "cecnn",
    "backbone": "lenet-small",
    "size": 48,
    "epochs": 2,
    "covariates": "age",
}
STUDY = OPTIONS | {"methods": "mean,copula", "folds": 2}


def make_clinic(folder):
    """Whole-number arithmetic only, so that every platform makes the same cohort."""
    y, x = np.mgrid[:48, :48]
    rows = []
    for n in range(60):
        level = n * 7 % 23
        pixels = np.stack([60 + 5 * level + x, 40 + y + n, (x * y + n) % 9], axis=2)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{n}.png")
        rows.append(
            [
                n // 2,
                ["OD", "OS"][n % 2],
                f"{n}.png",
                -(level + n % 5) / 2,
                level % 2,
                20 + n // 2 * 3 % 17,
            ]
        )
    pd.DataFrame(rows, columns=["patient", "eye", "image", "se", "flag", "age"]).to_csv(
        folder / "labels.csv", index=False
    )
    return folder / "labels.csv"


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_released_model_predicts_as_it_did(folder, tmp_path):
    found = binocula.load(folder / "model").predict(make_clinic(tmp_path))
    expected = pd.read_csv(folder / "predictions.csv")
    np.testing.assert_allclose(found[list(expected)], expected, atol=1e-3)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_released_study_resumes_without_training(folder, tmp_path, capsys):
    out = shutil.copytree(folder / "study", tmp_path / "study")
    study = binocula.cross_validate(
        binocula.read_cohort(make_clinic(tmp_path), "se,flag"), out=out, **STUDY
    )
    assert "2 of 2 folds are finished" in capsys.readouterr().err
    assert len(study.predictions) == 120


@cache
def layers(name):
    """What a saved model's weights must fit."""
    with torch.device("meta"):
        backbone = build_backbone(name, 56, 3, True, False, None)
    shapes = {key: list(tensor.shape) for key, tensor in backbone.state_dict().items()}
    return hashlib.sha256(json.dumps([backbone.widths, shapes]).encode()).hexdigest()[:16]


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_released_backbones_keep_their_layers(folder):
    expected = json.loads((folder / "backbones.json").read_text())
    assert {name: layers(name) for name in expected} == expected


@pytest.mark.usefixtures("no_figures")
def test_a_finished_study_of_large_jpegs_opens_once_its_recipe_has_close_views(
    quick, edited, tmp_path, monkeypatch, capsys
):
    def enlarged(table):
        names = [tmp_path / f"{row}.jpg" for row in range(40)]
        for path, name in zip(table["image"], names, strict=False):
            Image.open(path).resize((400, 400)).save(name)
        return table[:40].assign(image=names)

    cohort = binocula.read_cohort(edited(enlarged), "al")
    options = quick | {"methods": "copula", "folds": 2, "size": 32, "out": tmp_path / "study"}
    with monkeypatch.context() as earlier:
        earlier.setattr(Layout, "may_be_eyes", False)
        first = binocula.cross_validate(cohort, **options)
    assert binocula.cross_validate(cohort, **options).findings == first.findings
    assert "2 of 2 folds are finished" in capsys.readouterr().err
