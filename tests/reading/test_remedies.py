"""An ordinary file needs no editing: each refusal or note names an option, and that works."""

import os
import re

import numpy as np
import openpyxl
import pytest

from binocula import BinoculaError, read_cohort


def listed(cohort):
    rows = cohort.rows[["patient", "view", "image"]].join(cohort.values)[cohort.has_image]
    return " | ".join(" ".join(filter(None, map(str, row))) for row in rows.to_numpy())


REFUSALS = {
    "coded eyes": (
        ["patient,eye,image,se | K,1,a,-1 | K,2.0,b,-2"],
        "--eye-codes 1=OD,2=OS",
        {"eye_codes": "1=OD,2=OS"},
        "K OD a -1.0 | K OS b -2.0",
    ),
    "codes in names": (
        ["image,se | K.1.jpg,-1 | K.3.jpg,-2"],
        "--eye-codes",
        {"eye_codes": {1: "R", 3: "L"}},
        "K OD K.1.jpg -1.0 | K OS K.3.jpg -2.0",
    ),
    "ID on the first row": (
        ["patient,eye,se | K,OD,-1 | ,OS,-2 | Average,,-1.5", "K_OD.jpg", "K_OS.jpg"],
        "--fill-down",
        {"fill_down": True},
        "K OD K_OD.jpg -1.0 | K OS K_OS.jpg -2.0",
    ),
    "no patient": (
        ["image,se | a.png,-1 | b.png,-2"],
        "--column patient=image",
        {"columns": {"patient": "image"}},
        "a.png a.png -1.0 | b.png b.png -2.0",
    ),
    "one column for both": (
        ["code,se | a.png,-1"],
        "--column patient=HEADER",
        {"columns": {"patient": "code", "image": "code"}},
        "a.png a.png -1.0",
    ),
    "two grades an eye": (
        ["patient,eye,image,se | K,OD,a,-1 | K,OD,b,-2 | K,OS,c,-3"],
        "--skip-invalid",
        {"skip_invalid": True},
        "K OD a nan | K OD b nan | K OS c -3.0",
    ),
    "a later label": (
        ["patient,eye,image,se,event | K,OD,a,,start | K,OD,,-5,end"],
        "--column visit=event",
        {"columns": {"visit": "event"}},
        "K OD a nan",
    ),
    "any column that differs": (
        [["patient,eye,image,room | K,OD,a,1", "patient,eye,se,room | K,OD,-5,2"]],
        "to join such rows, --column visit=.",
        {"columns": {"visit": ""}},
        "K OD a -5.0",
    ),
    "cycloplegic too": (
        ["patient,image,sph,cyl,Cyclo sph,Cyclo cyl | K,a,-2,-1,-1.25,-0.5"],
        "'Cyclo sph' and 'Cyclo cyl' may be a second refraction",
        {"columns": {"sphere": "Cyclo sph", "cylinder": "Cyclo cyl"}},
        "K a -1.5",
    ),
    "refraction after drops": (
        ["patient,image,sphere,cylinder,SE post drops | K,a,-2,-1,-1.25"],
        "--column se=HEADER",
        {"columns": {"se": "SE post drops"}},
        "K a -1.25",
    ),
    "equal headers": (
        ["patient,image,se,se | K,a,-2,-1"],
        "--column se=:D",
        {"columns": {"se": ":D"}},
        "K a -1.0",
    ),
    "two candidates": (
        ["patient,eye,se | K1,OD,-1", "K1_OD_disc.jpg", "K1_OD_macula.jpg"],
        "--pattern",
        {"pattern": "{patient}_{eye}_macula"},
        "K1 OD K1_OD_macula.jpg -1.0",
    ),
    "each site counts from 1": (
        ["site,ID,eye,image,se | A,1,OD,a,-1 | B,1,OS,b,-2"],
        "--column patient=site+ID",
        {"columns": {"patient": "site+ID"}},
        "A-1 OD a -1.0 | B-1 OS b -2.0",
    ),
    "two names": (
        ["ID,name,eye,image,se | 1,Ann,OD,a,-1 | 1,Anne,OS,b,-2"],
        "--column patient=ID",
        {"columns": {"patient": "ID"}},
        "1 OD a -1.0 | 1 OS b -2.0",
    ),
    "one image for two eyes": (
        ["ID,image,se_od,se_os | 1,a,-1,-8"],
        "--column image_od=image",
        {"columns": {"image_od": "image"}},
        "1 OD a -1.0",
    ),
    "another patient's file": (
        ["ID,image,se | 1,1_R,-1 | 2,2_R,-2 | 3,1_L,-3"],
        "--skip-invalid",
        {"skip_invalid": True},
        "1 OD 1_R -1.0 | 2 OD 2_R -2.0",
    ),
    "eyes that disagree": (
        ["patient,eye,image,se | K,OD,K_left.jpg,-1 | K,OS,b,-2"],
        "--skip-invalid",
        {"skip_invalid": True},
        "K OS b -2.0",
    ),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_the_advice_of_a_refusal_works(clinic, case):
    files, advice, options, expected = REFUSALS[case]
    given = {"pattern": "{patient}.{eye}.jpg"} if case == "codes in names" else {}
    with pytest.raises(BinoculaError, match=re.escape(advice)):
        clinic(*files, **given)
    assert listed(clinic(*files, **given, **options)) == expected


@pytest.mark.parametrize(
    ("column", "cells", "advice", "options"),
    [
        ("position", ["right_eye", "left_eye"], "--column eye=position", {}),
        ("exam_eye", "01", "--column eye=exam_eye and --eye-codes", {"eye_codes": "0=OD,1=OS"}),
    ],
)
def test_an_unused_eye_is_named(clinic, column, cells, advice, options):
    sheet = f"patient,image,se,{column} | K,a,-1,{cells[0]} | K,b,-2,{cells[1]}"
    assert advice in str(clinic(sheet).problems[0])
    assert clinic(sheet, columns={"eye": column}, **options).exams().tolist() == [[0, 1]]


def test_a_second_measurement_is_named(clinic):
    sheet = "patient,image,se,al,Cycloplegic SE,AL at 1 year,wave | K,a,-1,24,-0.25,24.5,1"
    cohort = clinic(sheet, targets="se,al")
    assert listed(cohort) == "K a -1.0 24.0"
    notes = " ".join(map(str, cohort.problems))
    assert all(f"'{name}'" in notes for name in ("Cycloplegic SE", "AL at 1 year", "wave"))


@pytest.mark.parametrize(
    ("files", "options"),
    [
        (["patient,image,se | 9,9_right,-1 | 9,9_left,-2", "9_right.jpg", "9_left.jpg"], {}),
        (
            ["image,se | 9_right,-1 | 9_left,-2", "9_right.jpg", "9_left.jpg"],
            {"pattern": "{patient}_{eye}"},
        ),
        (["ID,ODSE,OSSE | 9,-1,-2", "9_OD.jpg", "9_OS.jpg", "9_OS_OCT.jpg"], {}),
        (["ID,image,se | 9_OD,a,-1 | 9_OS,b,-2", "a.jpg", "b.jpg"], {}),
        (["ID,SER,SEL,OD,OS | 9,-1,-2,a.jpg,b.jpg", "a.jpg", "b.jpg"], {}),
        (["ID,eye,S,C | 9,R,-0.5,-1 | 9,L,-1.75,-0.5", "x_OD_9.jpg", "x_OS_9.jpg"], {}),
        (
            [
                "ID,eye,se | 901,R,-1 | 901,L,-2",
                "901_20260203_091500_Color_R_001.jpg",
                "901-20260203@091547-L1-S.jpg",
            ],
            {},
        ),
        (
            ["ID,eye,image,se | 9,R,/x/a.jpg,-1 | 9,L,D:\\old\\x\\b.jpg,-2", "x/a.jpg", "x/b.jpg"],
            {},
        ),
        (["Right eye,, | ID,image,se | 9,a,-1 | Left eye,, | 9,b,-2", "a.jpg", "b.jpg"], {}),
        (
            [
                "ID,eye,image,se,VF,, | ,,,,0,1,2 | 9,R,a,-1,5,5,5 | 9,L,b,-2,5,5,5",
                "a.jpg",
                "b.jpg",
            ],
            {},
        ),
    ],
)
def test_ordinary_files_are_read(clinic, files, options):
    cohort = clinic(*files, **options)
    assert cohort.exams().tolist() == [[0, 1]]
    assert cohort.label("se").tolist() == [-1, -2]
    assert not cohort.rows["visit"].any()
    assert all(map(os.path.exists, cohort.rows["path"]))


def test_a_merged_header_over_numbers(tmp_path):
    book = openpyxl.Workbook()
    for row in [
        ["Patient", "IOP", "Image", "VF"],
        [None, None, None, 0, 1],
        ["K", 13, "a", 20, 21],
    ]:
        book.active.append(row)
    for cells in ("A1:A2", "B1:B2", "C1:C2", "D1:E1"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "book.xlsx")
    assert listed(read_cohort(tmp_path / "book.xlsx", "IOP,VF 1")) == "K a 13.0 21.0"


def test_short_headers_are_what_their_cells_and_the_user_say(clinic):
    sheet = "ID,image,S,C,RT,LT,Side | 1,a,1,0,250,4.1,7 | 2,b,0,1,260,4.4,8"
    cohort = clinic(sheet, targets=None)
    assert cohort.layout.names == ["S", "C", "RT", "LT", "Side"]
    assert not cohort.layout.eyes
    named = clinic(sheet, targets="C,thickness", columns={"thickness": "RT"})
    assert listed(named) == "1 a 0.0 250.0 | 2 b 1.0 260.0"


@pytest.mark.parametrize(
    ("name", "usual", "code"),
    [
        ("iop", (10, 30), 9999),
        ("iop", (10, 30), -1),
        ("cct", (480, 600), 0),
        ("age", (6, 90), 150),
        ("iop", (10, 30), 1712),
    ],
)
def test_a_code_for_a_gap_is_not_a_label(clinic, name, usual, code):
    values = [code, code, *np.linspace(*usual, 40).round()]
    sheet = " | ".join(
        [f"patient,image,{name}", *(f"{n},{n}.jpg,{v:g}" for n, v in enumerate(values))]
    )
    with pytest.raises(BinoculaError, match=f"(?s)2 problems.*cell C2.*--range {name}="):
        clinic(sheet, targets=name)
    assert clinic(sheet, targets=name, skip_invalid=True).values[name].count() == 40
    assert clinic(sheet, targets=name, ranges={name: (-1, 9999)}).values[name].count() == 42


def test_a_long_tail_is_no_code(clinic):
    values = np.random.default_rng(0).lognormal(size=500).round(2)
    sheet = " | ".join(["patient,image,crp", *(f"{n},{n}.jpg,{v}" for n, v in enumerate(values))])
    np.testing.assert_array_equal(clinic(sheet, targets="crp").label("crp"), values)
