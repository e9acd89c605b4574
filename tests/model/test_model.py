import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from PIL import Image

import binocula
from binocula import BinoculaError

FORMAT_1 = Path(__file__).parents[1] / "formats/v1/model"
COLUMNS = (
    "patient eye image status se se_low se_high al al_low al_high high_myopia_prob "
    "high_myopia_either_eye high_myopia_cutoff"
)


def test_predictions_follow_the_input_and_ignore_its_labels(model, sheet, edited):
    table = model.predict(sheet)
    assert list(table) == COLUMNS.split()
    assert ((table["al"] - pd.read_csv(sheet)["al"]) ** 2).mean() < 0.7 * pd.read_csv(sheet)[
        "al"
    ].var()
    backwards = model.predict(edited(lambda t: t[::-1].assign(se="nonsense")))
    np.testing.assert_allclose(backwards["al"][::-1], table["al"], atol=1e-3)
    folder = model.predict(sheet.parent / "images")
    assert folder[["patient", "eye"]].equals(table[["patient", "eye"]])
    np.testing.assert_allclose(folder["al"], table["al"], atol=1e-3)


def test_a_bad_row_is_refused_and_its_fellow_answered_as_if_alone(model, edited):
    table = model.predict(
        edited(
            lambda t: t[:4].assign(
                image=["gone.jpg", *t["image"][1:4]], eye=["OD", "OS", "both", "OS"]
            )
        )
    )
    assert table["status"][0] == "refused: the file does not exist"
    assert "not an eye" in table["status"][2]
    assert table.loc[[0, 2], "se":].isna().all(axis=None)
    np.testing.assert_allclose(
        table["se"][[1, 3]], model.predict(edited(lambda t: t.loc[[1, 3]]))["se"], atol=1e-3
    )


def test_given_works_row_by_row_and_from_an_eye_without_an_image(model, edited):
    path = edited(
        lambda t: t[:4].assign(
            se=[-9, None, None, None], al=[None, None, 28, None], image=t["image"][:4].drop(2)
        )
    )
    plain, given = model.predict(path), model.predict(path, given="se")
    assert given.loc[0, ["se", "se_low", "high_myopia_prob"]].tolist() == [-9, -9, 1]
    assert (given["al_high"] - given["al_low"])[0] < (plain["al_high"] - plain["al_low"])[0]
    assert given["al"][3] == pytest.approx(plain["al"][3])
    assert model.predict(path, given="al")["al"][3] > plain["al"][3] + 0.3


def test_a_measured_refraction_settles_the_risks(model, edited):
    given = model.predict(edited(lambda table: table[:2].assign(se=-5.0)), given="se")
    assert not given[["high_myopia_prob", "high_myopia_either_eye"]].any(axis=None)


def test_a_model_with_covariates_says_what_a_folder_lacks(cohort, quick, sheet):
    model = binocula.train(cohort, covariates="age,sex", holdout=0, **quick)
    with pytest.raises(binocula.BinoculaError, match="from age, sex, so it needs a sheet"):
        model.predict(sheet.parent / "images")


def test_level_and_cutoff(model, edited):
    path = edited(lambda table: table[:2])
    usual, other = model.predict(path), model.predict(path, level=0.5, cutoff=-8)
    assert (other["se_low"] > usual["se_low"]).all()
    assert (other["high_myopia_prob"] < usual["high_myopia_prob"]).all()
    assert model.predict(path, cutoff=usual["se_low"][0])["high_myopia_prob"][0] == pytest.approx(
        0.05
    )
    with pytest.raises(BinoculaError, match="between 0 and 1"):
        model.predict(path, level=90)


def test_a_saved_model_predicts_the_same_in_a_new_process(model, saved, short_sheet, tmp_path):
    command = [
        sys.executable,
        "-m",
        "binocula",
        "predict",
        saved,
        short_sheet,
        "--out",
        tmp_path / "p.csv",
    ]
    subprocess.run(command, check=True)
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "p.csv").loc[:, "se":],
        model.predict(short_sheet).loc[:, "se":],
        atol=1e-5,
    )


def test_a_saved_model_is_whole_and_names_no_patient_or_path(model, saved, sheet):
    loaded = binocula.load(saved)
    assert (loaded.description, loaded.report) == (model.description, model.report)
    for file in saved.rglob("*.*"):
        assert b"S000" + b"1" not in file.read_bytes() or file.suffix in (".html", ".safetensors")
        assert str(sheet.parents[1]).encode() not in file.read_bytes()
    assert "simulated" in (saved / "README.md").read_text()


def test_saving_loses_nothing(model, saved, tmp_path, monkeypatch):
    folder = shutil.copytree(saved, tmp_path / "model")
    (folder / "figures/notes.txt").write_text("mine")
    with pytest.raises(BinoculaError, match="--overwrite"):
        model.save(folder)
    with pytest.raises(BinoculaError, match="not an earlier result"):
        model.save(tmp_path, overwrite=True)
    model.save(folder, overwrite=True)
    assert (folder / "figures/notes.txt").read_text() == "mine"

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        model.save(folder, overwrite=True)
    assert list(tmp_path.iterdir()) == [folder]
    assert binocula.load(folder).description == model.description


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        (
            "weights.safetensors",
            lambda data: data[:-1] + bytes([data[-1] ^ 1]),
            "weights.safetensors is missing or damaged",
        ),
        ("model.json", lambda data: data[:500], "model.json is damaged"),
        (
            "model.json",
            lambda data: json.dumps(json.loads(data) | {"format_version": 99}).encode(),
            "format 99",
        ),
    ],
)
def test_a_damaged_or_newer_model_is_refused(saved, tmp_path, name, change, message):
    folder = shutil.copytree(saved, tmp_path / "model")
    (folder / name).write_bytes(change((folder / name).read_bytes()))
    with pytest.raises(BinoculaError, match=message):
        binocula.load(folder)


@pytest.mark.parametrize("version", [2, 1])
@pytest.mark.parametrize("checksum", ["kept", "removed"])
def test_one_altered_number_is_refused(saved, tmp_path, version, checksum):
    file = shutil.copytree(saved, tmp_path / "model") / "model.json"
    contents = json.loads(file.read_text()) | {"format_version": version}
    contents["calibration"]["fusion"]["weights"][0][0][-1] -= 9
    if checksum == "removed":
        contents.pop("sha256", None)
    file.write_text(json.dumps(contents))
    with pytest.raises(BinoculaError, match="damaged or was edited"):
        binocula.load(file.parent)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252", "utf-8-sig"])
def test_files_saved_again_by_an_editor_load(model, saved, tmp_path, encoding):
    folder = shutil.copytree(saved, tmp_path / "model")
    text = json.dumps(json.loads((folder / "model.json").read_text()), indent=4)
    (folder / "model.json").write_text(text.replace(".0,\n", ",\n"), encoding, newline="\r\n")
    for file in (folder / "report.html", folder / "figures/roc.svg"):
        file.write_text(file.read_text("utf-8"), encoding, "replace")
    loaded = binocula.load(folder)
    assert loaded.description == model.description
    copy = loaded.save(tmp_path / "copy")
    assert (copy / "report.html").read_bytes() == (folder / "report.html").read_bytes()


def test_a_model_of_format_1_is_saved_again_in_the_current_format(tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "model")
    old = binocula.load(folder)
    new = binocula.load(old.save(folder, overwrite=True))
    assert new.description == old.description.model_copy(update={"format_version": 3})


@pytest.mark.parametrize(
    "name", ["<img src=x>", "![a](b.png) *c* _d_ `e`", "# a", "1. a", "a\n\n- b", "&lt;a_b"]
)
def test_markup_in_a_name_is_text_in_the_model_card(tmp_path, name):
    model = binocula.load(FORMAT_1)
    changes = {
        "covariates": [model.description.covariates[0].model_copy(update={"name": name})],
        "provenance": model.description.provenance.model_copy(update={"findings": [f"{name}: 1"]}),
    }
    replace(model, description=model.description.model_copy(update=changes)).save(tmp_path)
    blocks = MarkdownIt().parse((tmp_path / "README.md").read_text("utf-8"))
    pieces = [piece for block in blocks for piece in block.children or []]
    assert {piece.type for piece in pieces} == {"text"}
    assert sum(" ".join(name.split()) in piece.content for piece in pieces) == 2


@pytest.mark.usefixtures("no_figures")
def test_validation_leaves_out_the_patients_that_the_model_knows(model, cohort, edited, tmp_path):
    apparent = binocula.validate(model, cohort)
    assert "This is no validation" in apparent.findings[0]
    assert "This is no validation" in apparent.files["report.html"]
    sheet = binocula.simulate("fundus", tmp_path, patients=14, seed=7)
    table = pd.read_csv(sheet)
    Image.open(cohort.rows["path"].iloc[0]).save(tmp_path / "renamed.png")
    table.loc[0, "image"] = "renamed.png"
    table.to_csv(sheet, index=False)
    site = binocula.read_cohort(sheet)
    study = binocula.validate(model, site, recalibrate=tmp_path / "new")
    assert set(study.predictions["patient"]) == set(table["patient"][2:])
    assert "had learnt from their pictures: 1." in study.files["report.html"]
    for known in (site, cohort):
        with pytest.raises(BinoculaError, match="needs other patients"):
            binocula.validate(binocula.load(tmp_path / "new"), known, recalibrate=tmp_path / "no")


@pytest.mark.usefixtures("no_figures")
def test_a_model_of_format_1_does_not_claim_that_patients_are_new(edited):
    cohort = binocula.read_cohort(edited(lambda t: t[:24].assign(flag=t["long"])), "se,flag")
    study = binocula.validate(binocula.load(FORMAT_1), cohort, accept_unfamiliar=True)
    assert "not known whether these patients are new" in study.files["report.html"]
    assert "had not learnt" not in study.files["report.html"]
