import re
import runpy
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from pydicom import Dataset

from binocula import BinoculaError, check, read_cohort
from binocula.data.problems import Exclusion
from binocula.outcomes import EYES, Layout, Target
from binocula.reading.dates import column_days
from binocula.reading.reader import read_inputs
from binocula.reading.selection import rows_where

RECORDS = "patient,eye,visit,se | 1,R,2024-03-04,-1 | 1,R,2024-04-03,-2"
PHOTOS = "patient,eye,date,image | 1,R,2024-03-05,a.jpg | 1,R,2024-04-01,b.jpg"
LAYOUT = Layout(targets=(Target(name="se"),), views=EYES, view_column="eye")
SPELLINGS = {
    "iso": lambda day: f"{day}T09:30:00+01:00",
    "day first": lambda day: f"{day:%d/%m/%Y} 23:59",
    "month first": lambda day: f"{day.month}/{day.day}/{day:%y} 1:05 PM",
    "short year first": lambda day: f"{day:%y/%m/%d}",
    "dots": lambda day: f"{day:%d.%m.%Y} 09.30",
    "named": lambda day: f"{day:%d-%b-%y}",
    "weekday": lambda day: f"{day:%a %d/%m/%Y}",
    "compact": lambda day: f"{day:%Y%m%d}093000",
    "chinese": lambda day: f"{day.year}年{day.month}月{day.day}日 下午3:20",
    "serial": lambda day: f"{(day - date(1899, 12, 30)).days}.75",
}


def labels(cohort, name):
    return {
        image: None if np.isnan(value) else value
        for image, value in zip(cohort.rows["image"], cohort.label(name))
        if image
    }


def kinds(cohort):
    return sorted(problem.kind for problem in cohort.problems)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_joins_the_visit_that_it_was_drawn_for(clinic, spelling):
    rng, spell = np.random.default_rng(0), SPELLINGS[spelling]
    records, photos = ["patient,eye,visit,se"], ["patient,eye,Taken on,image"]
    biometer, expected = ["ID,Acquisition date,AL OD"], {}
    for n in range(40):
        visit = date(2023, 1, 1) + timedelta(60 * (n % 4) + int(rng.integers(20)))
        taken, measured = (visit + timedelta(int(gap)) for gap in rng.integers(-9, 10, 2))
        records.append(f"P{n // 4},R,{visit},{-n / 4}")
        photos.append(f"P{n // 4},R,{spell(taken)},{n}.jpg")
        biometer.append(f"P{n // 4},{spell(measured)},{22 + n / 8}")
        if abs(taken - visit).days <= 7:
            expected[f"{n}.jpg"] = 22 + n / 8 if abs(measured - visit).days <= 7 else None
    sheets = [" | ".join(sheet) for sheet in (photos, records, biometer)]
    if spelling == "short year first":
        with pytest.raises(BinoculaError, match="--date-order"):
            clinic(sheets, within=7)
    order = "ymd" if spelling == "short year first" else None
    cohort = clinic(sheets, targets="se,al", within=7, date_order=order)
    assert labels(cohort, "al") == expected
    assert labels(cohort, "se") == {name: -int(name[:-4]) / 4 for name in expected}
    assert kinds(cohort).count("image: no visit within 7 days") == 40 - len(expected) > 0


def test_an_ambiguous_date_is_settled_only_by_its_own_column_or_the_option(clinic):
    records = "patient,eye,visit,se | 1,R,04/03/2024,-1 | 1,R,03/04/2024,-2 | 2,R,25/04/2024,-3"
    sheets = [records, "patient,eye,date,image | 1,R,03/04/2024,a.jpg"]
    with pytest.raises(BinoculaError, match=r"sheet1.csv row 2, cell C2.*'sheet1.csv=dmy'"):
        clinic(sheets, within=5)
    for order, se in (("dmy", -2), ("mdy", -1), ("sheet1.csv=mdy", -1)):
        cohort = clinic(sheets, within=5, date_order=order, exclude="patient=2")
        assert labels(cohort, "se") == {"a.jpg": se}
        march = rows_where(cohort, "visit<2024-04-01", "--test")[cohort.has_image]
        assert march.tolist() == [se == -1]
    with pytest.raises(BinoculaError, match="name one of sheet"):
        clinic(sheets, within=5, date_order="shet1=mdy")


def test_a_column_of_both_orders_settles_nothing():
    assert len(column_days(["25/03/2024", "03/25/2024", "03/04/2024"])["03/04/2024"]) == 2


@pytest.mark.parametrize(
    ("measurements", "al", "kind"),
    [
        ("2024-03-05,24 | 1,R,2024-03-09,25", 24, "row: another measurement is nearer"),
        ("2024-03-02,24 | 1,R,2024-03-06,25", None, "row: another measurement is as near"),
        ("2024-03-19,24", None, "row: equally near two visits"),
        ("2024-03-05,24 | 1,R,2024-03-05,25", None, "conflicting labels"),
        ("2024-03-05,24 | 1,R,,25", 24, "row: no date"),
        ("2024-03-05,24 | 1,R,2024-02-31,25", 24, "invalid date"),
        ("2024-03-04,NA | 1,R,2024-03-06,25", 25, None),
    ],
)
def test_rivals_are_never_chosen_by_a_guess(clinic, measurements, al, kind):
    sheets = [RECORDS, PHOTOS, f"patient,eye,date,al | 1,R,{measurements}"]
    cohort = clinic(sheets, targets="se,al", within=20, skip_invalid=True)
    assert labels(cohort, "al") == {"a.jpg": al, "b.jpg": None}
    assert set(kinds(cohort)) == {kind} - {None}


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("1_{:%Y%m%d}_101500_R.jpg", None),
        ("1/{:%Y-%m-%d}/OD.jpg", None),
        ("1_{:%d.%m.%Y}_OD.jpg", None),
        ("{:%m-%d-%Y}/1-x-R.jpg", "{date}/{patient}-*-{eye}.jpg"),
    ],
)
def test_photographs_in_a_folder_join_and_repeats_share_an_exam(clinic, name, pattern):
    days = [date(2024, 3, 1), date(2024, 3, 6), date(2024, 4, 3), date(2024, 5, 20)]
    names = [name.format(day) for day in days]
    cohort = clinic(RECORDS, *names, within=7, pattern=pattern)
    assert labels(cohort, "se") == dict(zip(names, [-1, -1, -2]))
    assert cohort.rows["exam"].tolist() == [0, 0, 1]
    assert kinds(cohort) == ["image: no visit within 7 days"]
    assert "--within 3" in str(clinic(RECORDS, *names, pattern=pattern).problems)


def test_a_dicom_date_joins_from_a_folder_or_an_undated_list(clinic, touch):
    header = Dataset()
    header.PatientID, header.ImageLaterality, header.StudyDate = "1", "R", "20240401"
    header.SOPClassUID, header.SOPInstanceUID = "1.2.840.10008.5.1.4.1.1.77.1.5.1", "1.2.3"
    header.save_as(touch("IM1") / "IM1", implicit_vr=True, enforce_file_format=True)
    assert labels(clinic(RECORDS, within=3, images=touch()), "se") == {"IM1": -2}
    listed = clinic([RECORDS, "patient,eye,image | 1,R,images/IM1"], within=3)
    assert labels(listed, "se") == {"images/IM1": -2}


def test_ambiguous_file_names_are_refused(clinic):
    with pytest.raises(BinoculaError, match="'images=dmy'"):
        clinic(RECORDS, "1_03-04-2024_OD.jpg", within=7)
    cohort = clinic(RECORDS, "1_03-04-2024_OD.jpg", within=7, date_order="images=mdy")
    assert list(labels(cohort, "se").values()) == [-1]


def test_near_misses_name_the_option(clinic):
    cohort = clinic([RECORDS, PHOTOS])
    assert labels(cohort, "se") == {"a.jpg": None, "b.jpg": None}
    assert "2 rows join no visit" in str(cohort.problems)
    assert "--within 2" in str(cohort.problems)


def test_several_dates_need_a_choice_for_each_sheet(clinic):
    photos = "patient,eye,Shot,Saved,image | 1,R,2024-03-05,2024-04-03,a.jpg"
    biometer = "patient,eye,Done,Sent,al | 1,R,2024-03-05,2024-04-03,24"
    with pytest.raises(BinoculaError, match="'Shot' and 'Saved'"):
        clinic([RECORDS, photos, biometer], within=7)
    chosen = {"visit": ["Shot", "Done"]}
    cohort = clinic([RECORDS, photos, biometer], targets="al", within=7, columns=chosen)
    assert labels(cohort, "al") == {"a.jpg": 24}


def test_undated_facts_join_every_visit_but_undated_measurements_do_not(clinic):
    cohort = clinic([RECORDS, PHOTOS, "patient,sex,Consent date | 1,F,2020-01-01"], within=7)
    assert cohort.column("sex").tolist() == ["F", "F"]
    with pytest.raises(BinoculaError, match=r"sheet2.csv has no dates"):
        clinic([RECORDS, PHOTOS, "patient,eye,al | 1,R,24"], within=7)


@pytest.mark.parametrize(
    ("born", "ages"),
    [
        ("2006-03-05", ["17.99", "18.07"]),
        ("2006-03-04", ["18.00", "18.08"]),
        ("2000-02-29", ["24.01", "24.09"]),
        ("25/12/58", ["65.19", "65.27"]),
        ("25-Dec-25", ["98.19", "98.27"]),
        ("21544", ["65.19", "65.27"]),
    ],
)
def test_age_from_a_birth_on_another_sheet(clinic, born, ages):
    cohort = clinic([RECORDS, PHOTOS, f"patient,DOB | 1,{born}"], targets="se,age", within=7)
    assert cohort.column("age").tolist() == ages
    assert cohort.label("age").tolist() == list(map(float, ages))


def test_a_stated_age_wins_and_a_doubtful_birth_gives_none(clinic):
    head = "patient,eye,visit,image,se,age,dob | "
    stated = head + "1,R,2024-03-04,a.jpg,-1,{},2014-01-01 | 2,R,2024-03-04,b.jpg,-1,,2004-03-04"
    assert clinic(stated.format(10)).column("age").tolist() == ["10", "20.00"]
    assert clinic(stated.format(122)).column("age").tolist() == ["122", ""]
    unclear = head + "1,R,2024-03-04,a.jpg,-1,,03/04/2014"
    with pytest.raises(BinoculaError, match=r"2014-03-04 or 2014-04-03.*--date-order"):
        clinic(unclear).column("age")
    assert clinic(unclear, date_order="mdy").column("age").tolist() == ["10.00"]
    births = ["patient,dob | 1,2001-01-01", "patient,Birth date | 1,2 Feb 2002"]
    with pytest.raises(BinoculaError, match="another date of birth"):
        clinic([RECORDS, *births])


def test_exclusions_reach_other_sheets_and_are_counted_once(clinic):
    records = (
        "patient,eye,visit,se,lens | 1,R,2024-03-04,junk,IOL | 1,L,2024-03-04,-2, | "
        "2,R,2024-03-04,-3,IOL | 2,L,2024-03-04,-4,clear | 3,R,2024-03-04,-5,clear"
    )
    photos = (
        "patient,eye,date,image,quality | 1,R,2024-03-05,a.jpg,poor | 1,R,2024-03-06,b.jpg, | "
        "1,L,2024-03-05,c.jpg,poor | 1,L,2024-03-05,d.jpg,good | 2,L,2024-03-05,e.jpg, | "
        "3,R,2024-03-05,f.jpg,"
    )
    reasons = ["lens=iol", "quality=poor", "diabetes=yes"]
    cohort = clinic([records, photos, "patient,diabetes | 2,1 | 3,0"], within=7, exclude=reasons)
    assert labels(cohort, "se") == {"d.jpg": -2, "f.jpg": -5}
    assert len(cohort.rows) == 2
    assert cohort.exclusions == (
        Exclusion("lens=iol", 3, 2, 0),
        Exclusion("quality=poor", 1, 1, 0),
        Exclusion("diabetes=yes", 1, 1, 1),
    )
    assert list(labels(clinic([records, photos], within=7, exclude=["lens=", "eye=R"]), "se")) == [
        "e.jpg"
    ]


def test_exclusion_by_a_label_that_is_derived_or_invalid(clinic):
    sheet = "patient,image,sphere,cyl,al | 1,a.jpg,-5.5,-2,26 | 2,b.jpg,-5.5,,25 | 3,c.jpg,0,,999"
    cohort = clinic(sheet, targets="al", exclude=["se<-6", "al>40"])
    assert labels(cohort, "al") == {"b.jpg": 25}
    with pytest.raises(BinoculaError, match="leaves no row"):
        clinic(sheet, exclude="al>0")


def test_prediction_keeps_every_image_and_says_why():
    visits = pd.DataFrame({"patient": [1, 2], "date": "2024-03-04", "lens": ["IOL", "clear"]})
    visits["dob"] = "2000-03-04"
    photos = pd.DataFrame({"patient": [1, 2, 2], "eye": "R", "image": ["a.jpg", "b.jpg", "c.jpg"]})
    photos["date"] = ["2024-03-05", "2024-03-05", "2025-03-04"]
    cohort = read_inputs([visits, photos], LAYOUT, within=7, exclude=["lens=IOL", "lens=aphakic"])
    shown = cohort.has_image
    assert cohort.rows["fault"][shown].tolist() == ["excluded by lens=IOL", "", ""]
    assert cohort.column("age")[shown].tolist() == ["", "24.00", "25.00"]
    assert "no row has this lens" in str(cohort.problems)


def test_the_example_export_reads_whole_and_is_checked_by_exam(tmp_path):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "clinic_study.py"))
    example["write_export"](tmp_path, 8)
    sheets, photos = [tmp_path / "records.csv", tmp_path / "biometer.csv"], tmp_path / "photos"
    cohort = read_cohort(sheets, images=photos, within=60)
    assert cohort.has_image.sum() == len(list(photos.iterdir())) == len(cohort.rows)
    assert cohort.values[["se", "al"]].notna().all(axis=None)
    assert cohort.rows["exam"].nunique() == len(pd.read_csv(sheets[0]))
    assert cohort.column("age").astype(float).between(17, 75).all()

    dark = cohort.rows.iloc[-1]
    Image.open(dark["path"]).point(lambda level: level // 8).save(dark["path"])
    check(cohort, out=tmp_path / "checked", size=32)
    page = (tmp_path / "checked/check.html").read_text("utf-8")
    first = re.search(r'<section class="exam">.*?</section>', page, re.DOTALL)[0]
    assert all(text in first for text in (dark["patient"], "OD,", "OS,", "unlike the others"))
    assert "too few patients" in page
