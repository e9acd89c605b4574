"""Without --within only equal dates join, under whatever header; and what the notes advise."""

import re
import shlex

import pytest
from PIL import Image

from binocula import BinoculaError, check

RECORDS = "patient,eye,visit,se | 1,R,2024-03-04,-1 | 2,R,2024-03-04,-2"
BIOMETER = "patient,eye,{},al | 1,R,2024-03-04 10:31,24 | 2,R,2024-03-09 10:31,25"
FILES = "1_20240304_091500_R.jpg", "2_20240304_091500_R.jpg"
NAMED = "patient,eye,visit,Measured on,se | 1,R,V1,2024-03-04,-1 | 2,R,V1,2024-03-09,-2"


def joined(cohort, name):
    values = cohort.values[name][cohort.has_image].dropna()
    return dict(zip(cohort.rows["patient"][values.index], values))


@pytest.mark.parametrize("header", ["Acquisition time", "Done"])
@pytest.mark.parametrize("others", [[], [RECORDS]])
def test_a_photograph_takes_no_measurement_of_another_day(clinic, header, others):
    cohort = clinic([*others, BIOMETER.format(header)], *FILES, targets="al", skip_invalid=True)
    assert joined(cohort, "al") == {"1": 24}
    assert "--within 5" in str(cohort.problems)
    assert "--pattern" not in str(cohort.problems)


def test_two_sheets_compare_their_dates_under_any_headers(clinic):
    photos = "patient,eye,Taken on,image | 1,R,2024-03-04,a.jpg | 2,R,2024-03-04,b.jpg"
    sheets = [photos, BIOMETER.format("Acquisition time")]
    assert joined(clinic(sheets, targets="al"), "al") == {"1": 24}
    regardless = clinic(sheets, targets="al", columns={"visit": ""})
    assert joined(regardless, "al") == {"1": 24, "2": 25}


def test_an_undated_list_joins_only_if_its_files_have_no_dates(clinic):
    sheets = ["patient,eye,image | 2,R,b.jpg", BIOMETER.format("Acquisition time")]
    assert joined(clinic(sheets, targets="al"), "al") == {"2": 25}
    cohort = clinic([f"patient,eye,image | 2,R,{FILES[1]}", sheets[1]], targets="al")
    assert joined(cohort, "al") == {}
    assert "it has no dates" in str(cohort.problems)


def test_dates_beside_named_visits_decide_unless_the_file_names_its_visit(clinic):
    assert joined(clinic(NAMED, *FILES), "se") == {"1": -1}
    cohort = clinic([NAMED, BIOMETER.format("Acquisition time")], *FILES, targets="se,al")
    assert (joined(cohort, "al"), set(cohort.rows["visit"])) == ({"1": 24}, {"V1"})
    assert joined(clinic(NAMED, f"V1/{FILES[1]}"), "se") == {"1": -1, "2": -2}


def test_a_row_that_lacks_its_date_takes_no_dated_photograph(clinic):
    assert joined(clinic(RECORDS.replace("2024-03-04,-2", ",-2"), *FILES), "se") == {"1": -1}


@pytest.mark.parametrize("visit", ["note", "visit"])
def test_several_dates_need_a_choice(clinic, visit):
    sheet = f"patient,eye,{visit},Done at,Sent,al | 1,R,V1,2024-03-04,2024-04-03,24"
    with pytest.raises(BinoculaError, match='--column "visit=Done at"'):
        clinic(sheet, *FILES, targets="al")


def test_photographs_of_several_days_ask_for_a_date_and_no_pattern(clinic):
    with pytest.raises(BinoculaError, match="needs its date"):
        clinic("patient,eye,se | 1,R,-1", FILES[0], "1_20250304_091500_R.jpg")


@pytest.mark.parametrize("patient", ["MRN4001", "AB-12-x", "smith", "MRN20230101"])
def test_any_id_before_a_cameras_stamp_is_found(clinic, patient):
    own = [f"{patient}_20240305_091500_R.jpg", f"{patient}_20240306_091600_R.jpg"]
    sheet = f"patient,eye,visit,se | {patient},R,2024-03-04,-1"
    cohort = clinic(sheet, *own, f"{patient}1_20240305_091500_R.jpg", within=7)
    assert cohort.rows["image"].tolist() == own


@pytest.mark.parametrize("header", ["Follow up", "Nurse's round ($)"])
def test_a_note_names_the_columns_own_sheet_and_can_be_pasted(clinic, header):
    sheets = ["patient,eye,image,se | 1,R,a.jpg,-1", f"patient,eye,{header},al | 1,R,first,24"]
    (note,) = clinic(sheets).problems
    assert note.where == "sheet1.csv"
    assert shlex.split(re.search(r"pass (.*)\.", note.message)[1]) == [
        "--column",
        f"visit={header}",
    ]


def test_a_file_on_two_rows_is_not_called_a_copy_of_itself(clinic, tmp_path):
    Image.effect_noise((64, 64), 50).convert("RGB").save(tmp_path / "a.png")
    cohort = clinic("patient,visit,image,se | 1,V1,a.png,-1 | 1,V2,a.png,-2")
    assert "a.png (patient 1) is also the image of sheet0.csv row 2" in str(check(cohort, size=32))
