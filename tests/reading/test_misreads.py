"""Files that are easy to read wrongly: each gives the right answer, or a message."""

import openpyxl
import pytest

from binocula import BinoculaError, read_cohort
from binocula.reading.reader import read_inputs


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "Patient ID,Patient,eye,image,se | 1,AB,OD,a.jpg,-1 | 2,AB,OS,b.jpg,-2",
            "another Patient ID",
        ),
        ("patient,eye,image,se | p1,OD,a.jpg,-1 | P1,OS,b.jpg,-2", "may be one patient"),
        ("Hospital No,eye,image,se | 77,OD,1_OD.jpg,-1", "no column for 'patient'"),
        ('patient,image,se,note | 1,a.jpg,-1," | 2,b.jpg,-2, | 3,c.jpg,-3,"', "swallows"),
        ("patient,eye,image,SE (OD) | 1,OS,a.jpg,-1", "no column for 'se'"),
        ("patient,eye,image,se | 1,OD,a.jpg,-5.00-6.00", "not a refraction"),
        ("patient,eye,image,se | 1,OD,OS/1.jpg,-1", "says OS"),
    ],
)
def test_doubt_is_reported(clinic, text, message):
    with pytest.raises(BinoculaError, match=message):
        clinic(text)


@pytest.mark.parametrize(
    "text",
    [
        "Seq,patient,eye,image,sphere,cylinder | 1,P1,OD,a.jpg,-2,-1",
        "group,patient,eye,image,se | ,P1,OD,a,-2.5",
        "patient,L/R,image,SE (fellow eye),Spherical equivalent | P1,R,Le Van B.jpg,-9,-2.5",
        "patient,eye,image,SE (cycloplegic) | P1,OD,左伟.jpg,-2.5",
        "patient,Side,Rt image,Lt image,Rt SE,Lt SE | P1,L,a.jpg,,-2.5,",
        "patient,eye,image,se,sph,cyl | P1,OD,a.jpg,,-2,-1",
    ],
)
def test_the_right_value_is_found(clinic, text):
    cohort = clinic(text)
    assert cohort.rows[["patient", "view"]].join(cohort.values).to_numpy().tolist() == [
        ["P1", "OD", -2.5]
    ]


def test_a_folder_for_each_patient_or_visit(clinic):
    cohort = clinic("patient,eye,se | 1,OD,-1 | 007,OD,-2", "007/OD_1.jpg", "1/right_2.jpg")
    assert cohort.rows["image"].tolist() == ["1/right_2.jpg", "007/OD_1.jpg"]
    cohort = clinic(
        "patient,eye,visit,se | 5,OD,v1,-1 | 6,OD,31/01/2020,-2",
        "v1/5_OD.jpg",
        "6_R_20200131.jpg",
        "6_R_20210131.jpg",
    )
    assert cohort.rows["image"].tolist() == ["v1/5_OD.jpg", "6_R_20200131.jpg"]


def test_equal_names_in_different_folders_are_not_one_exam(clinic, tmp_path):
    layout = clinic(
        "patient,eye,se | 1,OD,-1", "a/OD/img1.jpg", "a/OS/img1.jpg", "b/OS/img1.jpg"
    ).layout
    assert read_inputs(tmp_path / "images", layout).exams().tolist() == [[0, 1], [-1, 2]]


@pytest.mark.parametrize("cylinder", ["#VALUE!", "#N/A", "=A1"])
def test_a_failed_formula_is_not_a_cylinder_of_zero(tmp_path, cylinder):
    book = openpyxl.Workbook()
    book.active.append(["patient", "image", "cylinder", "sphere"])
    book.active.append([1, "a.jpg", cylinder, -2])
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(BinoculaError, match="cell C2"):
        read_cohort(tmp_path / "book.xlsx")


def test_a_sheet_of_patients_joins_both_eyes_and_photographs_keep_their_own_labels(tmp_path):
    (tmp_path / "a.csv").write_text(
        "patient,eye,image,se\n1,OD,a.jpg,-1\n1,OS,b.jpg,-2\n1,OD,c.jpg,"
    )
    (tmp_path / "b.csv").write_text("patient,age\n1,40")
    cohort = read_cohort([tmp_path / "a.csv", tmp_path / "b.csv"], "se,age")
    assert cohort.values.fillna(0).to_numpy().tolist() == [[-1, 40], [-2, 40], [0, 40]]


def test_a_dot_that_may_part_thousands_is_not_guessed(clinic):
    sheet = "patient;image;cells | 1;a.jpg;{} | 2;b.jpg;1.200"
    assert clinic(sheet.format("0.950"), targets="cells").label("cells").tolist() == [0.95, 1.2]
    with pytest.raises(BinoculaError, match="decimal or thousands"):
        clinic(sheet.format("950"), targets="cells")
