import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import binocula
from binocula import BinoculaError
from binocula.calibration.calibration import CalibrationInputs
from binocula.calibration.referral_curves import operating_point
from binocula.calibration.summaries import Question, summarise
from binocula.cli import main
from binocula.data.events import with_events
from binocula.model.assembly import calibrated_parts
from binocula.outcomes import EYES, Layout, Target


def test_a_threshold_finds_its_share_of_new_patients_also_for_an_event_named_later():
    layout = Layout(targets=(Target(name="se"),), views=EYES, view_column="eye")
    rng = np.random.default_rng(0)

    def draw(count):
        seen = -4 + 3 * rng.normal(size=(count, 1)) + rng.normal(size=(count, 2))
        labels = seen + 1.5 * rng.normal(size=(count, 1)) + 0.7 * rng.normal(size=(count, 2))
        outputs = torch.tensor(seen)[..., None]
        mask = torch.ones(count, 2, dtype=torch.bool)
        return CalibrationInputs(outputs, mask, outputs[..., :0], 0 * outputs), torch.tensor(labels)

    parts = calibrated_parts(*draw(1000), np.arange(1000), layout, kept=True)
    inputs, labels = draw(5000)
    events = ["deep=se<=-8.3", "mild=se>-2.1"]
    risks = summarise(parts["calibration"], inputs, layout, Question(events=events))
    truths = {"high_myopia": labels <= -6, "deep": labels <= -8.3, "mild": labels > -2.1}
    for name, truth in truths.items():
        for wanted in (0.8, 0.95):
            asked = with_events(layout, events)
            point = operating_point(parts["referral_curves"], name, asked, wanted)
            referred = risks[f"{name}_either_eye"][:, 0] >= point.threshold
            assert wanted - 0.02 < referred[truth.any(1)].mean() < wanted + 0.05
            assert referred.mean() == pytest.approx(point.referred, abs=0.05)


@pytest.fixture
def day(sheet, tmp_path):
    """Eight patients: the first has two broken files, and the second one."""
    folder = tmp_path / "day"
    folder.mkdir()
    for number, image in enumerate(sorted((sheet.parent / "images").iterdir())[:16]):
        (folder / image.name).write_bytes(b"broken" if number < 3 else image.read_bytes())
    return folder


def test_the_list_has_a_row_a_patient_and_clears_nobody_unseen(saved, day, tmp_path, capsys):
    files = {name: tmp_path / f"{name}.csv" for name in ("out", "referrals")}
    main(
        [
            "predict",
            str(saved),
            str(day),
            "--sensitivity=0.6",
            *(f"--{name}={file}" for name, file in files.items()),
        ]
    )
    listed, predicted = (pd.read_csv(files[name]) for name in ("referrals", "out"))
    first, second = predicted["patient"].unique()[:2]
    assert sorted(listed["patient"]) == sorted(set(predicted["patient"]))
    assert list(dict.fromkeys(listed["refer"])) == ["yes", "photograph again", "no"]
    assert listed["risk"][listed["refer"] == "yes"].is_monotonic_decreasing
    listed = listed.set_index("patient")
    risks = predicted.groupby("patient")["high_myopia_either_eye"].max()
    pd.testing.assert_series_equal(listed["risk"].sort_index(), risks, check_names=False)
    assert ((listed["refer"] == "yes") == (listed["risk"] >= listed["threshold"])).all()
    assert listed["refer"][first] == "photograph again"
    assert listed["refer"][second] != "no"
    assert "OD was not judged" in listed["reason"][second]
    assert "refused: OD" in listed["status"][second]
    assert "misses about 40% of those who have it" in capsys.readouterr().err


def test_strangers_with_one_file_name_keep_their_own_rows(model, day, tmp_path):
    for room, image in enumerate(sorted(day.iterdir())[0:8:4]):
        (tmp_path / f"room{room}").mkdir()
        shutil.copy(image, tmp_path / f"room{room}/7_OD.jpg")
    model.predict([tmp_path / "room0", tmp_path / "room1"], referrals=tmp_path / "list.csv")
    listed = pd.read_csv(tmp_path / "list.csv")
    assert len(listed) == 2
    assert (listed["refer"] == "photograph again").sum() == 1


def test_a_higher_sensitivity_refers_more_for_an_event(model, sheet, tmp_path):
    frame, file = pd.read_csv(sheet)[:40], tmp_path / "list.csv"
    referred = []
    for sensitivity in (0.5, 0.99):
        options = {"event": "long=al>=26.5", "sensitivity": sensitivity, "images": sheet.parent}
        model.predict(frame, referrals=file, overwrite=True, **options)
        listed = pd.read_csv(file)
        assert listed["reason"].str.startswith("long (al ≥ 26.5)").all()
        referred.append(set(listed["patient"][listed["refer"] == "yes"]))
    assert referred[0] < referred[1]


def test_what_cannot_be_promised_is_refused(model, day, tmp_path):
    older, file = binocula.load(Path(__file__).parents[1] / "formats/v2/model"), tmp_path / "l.csv"
    for one, options, cause in [
        (model, {"sensitivity": 0.9}, "no effect"),
        (model, {"referrals": file, "sensitivity": 90}, "a share from"),
        (model, {"referrals": file, "event": "huge=al>=35"}, "too few held-out patients"),
        (older, {"referrals": file, "sensitivity": 0.9}, "saved without the curve"),
    ]:
        with pytest.raises(BinoculaError, match=cause):
            one.predict(day, **options)
    assert not file.exists()


def test_doubt_clears_nobody_and_a_measurement_refers(model, sheet, tmp_path):
    table = pd.read_csv(sheet)[:60].assign(
        image=lambda t: [str(sheet.parent / i) for i in t["image"]]
    )
    risks = model.predict(table).groupby("patient")["high_myopia_either_eye"].max()
    mildest = risks.nsmallest(6).index
    eyes = [table["image"][table["patient"] == patient].tolist() for patient in mildest]
    (tmp_path / "broken.jpg").write_bytes(b"broken")
    cases = {
        "clear": (eyes[0], None, "no"),
        "copied": (eyes[1], None, "photograph again"),
        "copy": (eyes[1], None, "photograph again"),
        "twice": (eyes[2][:1] * 2, None, "photograph again"),
        "half": ([eyes[3][0], str(tmp_path / "broken.jpg")], None, "photograph again"),
        "one eye only": ([eyes[4][0], None], None, "no"),
        "contradicted": (eyes[5], -25, "yes"),
        "unseen": ([None, None], -12, "yes"),
    }
    rows = [
        (patient, eye, image, se if eye == "OS" else None)
        for patient, (images, se, _) in cases.items()
        for eye, image in zip(EYES, images, strict=True)
    ]
    frame = pd.DataFrame(rows, columns=["patient", "eye", "image", "se"])
    model.predict(frame, given="se", referrals=tmp_path / "list.csv", sensitivity=0.5)
    listed = pd.read_csv(tmp_path / "list.csv", index_col="patient")
    assert listed["refer"].to_dict() == {name: case[2] for name, case in cases.items()}
    assert "contradicts" in listed["status"]["contradicted"]
