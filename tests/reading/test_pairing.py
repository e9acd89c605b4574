"""Two images are one exam only when the files or the options say so."""

import itertools
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from binocula import read_cohort
from binocula.outcomes import Layout, Target
from binocula.reading.reader import read_inputs

LAYOUT = Layout(targets=(Target(name="se"),), views=("OD", "OS"), view_column="eye")


def write_dicom(path, kind="1", **tags):
    data = Dataset()
    data.file_meta = FileMetaDataset()
    data.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    data.SOPClassUID, data.SOPInstanceUID = f"1.2.840.10008.5.1.4.1.1.77.1.5.{kind}", "1.2.3"
    data.update(tags)
    path.parent.mkdir(parents=True, exist_ok=True)
    data.save_as(path, enforce_file_format=True)


def pairs(folder, **options):
    cohort = read_inputs(folder, LAYOUT, **options)
    names = cohort.rows["image"]
    return [(names[od], names[os]) for od, os in cohort.exams() if min(od, os) >= 0]


@pytest.mark.parametrize(
    "names",
    [
        ("fundus_OD_1001.jpg", "fundus_OS_1002.jpg"),
        ("IMG_R_01.jpg", "IMG_L_02.jpg"),
        ("007_OD_baseline.jpg", "007_OS_year5.jpg"),
        ("site1_OD_23.jpg", "site1_OS_24.jpg"),
        ("2024/Lee right.jpg", "2024/Kim left.jpg"),
        ("day1/OD_1.jpg", "day1/OS_2.jpg"),
        ("a/1_OD.jpg", "b/1_OS.jpg"),
        ("IMG_20260203_091500_R.jpg", "IMG_20260203_091547_L.jpg"),
        ("501_20260203_091500_R.jpg", "501_20260203_151500_L.jpg"),
        ("501-20260203@091500-R1.jpg", "501-20260204@091500-L1.jpg"),
    ],
)
def test_names_that_differ_are_answered_alone_with_a_note(touch, names):
    cohort = read_inputs(touch(*names), LAYOUT)
    assert sorted(cohort.rows["view"]) == ["OD", "OS"]
    assert len(cohort.exams()) == 2
    assert "answered alone" in str(cohort.problems[0])


@pytest.mark.parametrize(
    ("right", "left", "patient"),
    [
        ("fundus_OD_1001.jpg", "fundus_OS_1001.png", "fundus_1001"),
        ("007/OD.jpg", "007/OS.jpg", "007"),
        ("OD/img1.jpg", "OS/img1.jpg", "img1"),
        ("31-R1.jpg", "31-L1.jpg", "31"),
        ("7_R_2020-01-31.jpg", "7_L_2020-01-31.jpg", "7"),
        ("501_20260203_091500_Color_R_001.jpg", "501_20260203_091547_Color_L_001.jpg", "501"),
        ("502-20260203@091500-R1-S.jpg", "502-20260203@091547-L2-S.jpg", "502"),
    ],
)
def test_names_that_agree_are_one_exam(touch, right, left, patient):
    folder = touch(right, left)
    assert pairs(folder) == [(right, left)]
    assert set(read_inputs(folder, LAYOUT).rows["patient"]) == {patient}


def test_a_pattern_says_what_the_names_do_not(touch):
    names = ("007_OD_a.jpg", "007_OS_b.jpg")
    assert pairs(touch(*names), pattern="{patient}_{eye}_*") == [names]


@pytest.mark.parametrize("dummy", ["ANONYMIZED", "000000", "Study7"])
def test_an_id_that_cannot_be_one_persons_is_not_used(tmp_path, dummy):
    for name, side in [("a/1", "R"), ("b/1", "R"), ("b/2", "L"), ("c/1", "L")]:
        write_dicom(tmp_path / name, PatientID=dummy, ImageLaterality=side)
    assert pairs(tmp_path) == []
    assert pairs(tmp_path, pattern="{patient}/*") == [("b/1", "b/2")]


def test_tags_pair_one_person_on_one_day(tmp_path):
    files = [("1", "R", "20200101"), ("2", "L", "20200101"), ("3", "L", "20240101")]
    for name, side, day in files:
        write_dicom(tmp_path / name, PatientID="H77", ImageLaterality=side, StudyDate=day)
    write_dicom(tmp_path / "4", "4", PatientID="H77", ImageLaterality="R", StudyDate="20240101")
    for name, side in (("5", "R"), ("6", "L")):
        write_dicom(tmp_path / name, PatientID="X1", PatientName=name, ImageLaterality=side)
    for name, side in (("7", "R"), ("8", "L")):
        write_dicom(tmp_path / name, PatientID="1", IssuerOfPatientID=name, ImageLaterality=side)
    assert pairs(tmp_path) == [("1", "2")]
    assert "4: ignored: an OCT scan" in str(read_inputs(tmp_path, LAYOUT).problems[0])


FORMS = [
    "{word}{s}{eye}{s}{id}",
    "{word}{s}{id}{s}{eye}",
    "{id}{s}{eye}{s}{word}",
    "{eye}{s}{word}{s}{id}",
    "{word}/{id}{s}{eye}",
    "{id}/{word}{s}{eye}",
    "{id}/{eye}/{word}",
    "{eye}/{word}{id}",
    "{word}/{id}/{eye}{s}{count}",
    "{id}_20260203_09{count:02}00_{eye}",
    "{word}_20260203_09{count:02}00_{eye}_{id}",
    "{id}/IM{count}",
    "IM{count}",
]
PEOPLE = st.lists(
    st.tuples(
        st.from_regex(
            r"[0-9]{1,4}|P[0-9]{2}|smith|jones|wang", fullmatch=True, alphabet=string.printable
        ),
        st.sampled_from([[0], [1], [0, 1]]),
    ),
    min_size=2,
    max_size=5,
    unique_by=lambda person: person[0],
)


@settings(max_examples=250)
@given(
    people=PEOPLE,
    form=st.sampled_from(FORMS),
    word=st.sampled_from(["fundus", "IMG", "Optos", "cam2", "2024", "site 1"]),
    separator=st.sampled_from("_- "),
    eyes=st.sampled_from([("OD", "OS"), ("R", "L"), ("right", "left")]),
    tag=st.sampled_from([None, "", "ANONYMIZED", "Anon^Anon", "0000", "H{id}7"]),
)
def test_two_people_are_never_paired(tmp_path_factory, people, form, word, separator, eyes, tag):
    folder, owners, counter = tmp_path_factory.mktemp("people"), {}, itertools.count(1)
    for person, sides in people:
        for side in sides:
            name = form.format(
                word=word, s=separator, id=person, eye=eyes[side], count=next(counter)
            )
            owners[name := name + (".jpg" if tag is None else ".dcm")] = person
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).touch()
            if tag is not None:
                write_dicom(folder / name, PatientID=tag.format(id=person), Laterality="RL"[side])
    found = pairs(folder)
    assert all(owners[right] == owners[left] for right, left in found)
    if tag == "H{id}7":
        assert len(found) == sum(len(sides) == 2 for _, sides in people)


@pytest.mark.parametrize(
    "visit", ["3/4/2021", "03/04/21", "4-Mar-21", "March 4, 2021", "2021年3月4日", "44259", "2021"]
)
def test_dates_are_read_as_dates(clinic, tmp_path, visit):
    sheet, folder = f'patient,eye,visit date,se | 5,OD,"{visit}",-1', tmp_path / "images"
    write_dicom(folder / "later", PatientID="5", Laterality="R", StudyDate="20240304")
    assert not clinic(sheet, images=folder).has_image.any()
    write_dicom(folder / "then", PatientID="5", Laterality="R", StudyDate="20210304")
    assert clinic(sheet, images=folder).rows["image"].tolist() == ["then"]


def test_one_cell_settles_the_order_of_day_and_month(clinic):
    files = ("5_OD_20210304.jpg", "5_OD_20210403.jpg")
    cohort = clinic("patient,eye,visit,se | 5,OD,3/4/2021,-1 | 6,OD,25/4/2021,-2", *files)
    assert cohort.rows["image"][0] == files[1]


@pytest.mark.parametrize(
    ("sheet", "exams"),
    [
        ("patient,eye,image,se,event | 1,OD,a,-1,baseline | 1,OS,b,-2,year 5", 2),
        ("patient,eye,image,se,seen | 1,OD,a,-1,1/2/2020 | 1,OS,b,-2,1/2/2025", 2),
        ("patient,eye,image,se | 1,OD,1_OD_20200101.jpg,-1 | 1,OS,1_OS_20250101.jpg,-2", 2),
        ("patient,eye,image,se,visit | 1,OD,a,-1,2021-03-25 | 1,OS,b,-2,25/03/2021 09:30", 1),
        ("patient,eye,image,se,event,iop | 1,OD,a,-1,baseline,12 | 1,OS,b,-2,,14", 1),
    ],
)
def test_eyes_of_other_visits_are_not_one_exam(clinic, sheet, exams):
    assert len(clinic(sheet).exams()) == exams


def test_sheets_named_for_visits_are_not_joined(tmp_path):
    (tmp_path / "baseline.csv").write_text("patient,eye,image,se\n1,OD,a,-1")
    (tmp_path / "year 2.csv").write_text("patient,eye,al\n1,OD,26")
    sheets = sorted(tmp_path.iterdir())
    assert read_cohort(sheets, "se,al").values.count(axis=1).tolist() == [1, 1]
    assert read_cohort(sheets, "se,al", columns={"visit": ""}).values.count(axis=1).tolist() == [2]


def test_a_file_of_a_visit_that_no_row_has_is_left_out(clinic):
    sheet = "patient,eye,visit,se | 1,OD,V1,-1 | 1,OS,V1,-2"
    cohort = clinic(sheet, "V1/1_OD.jpg", "V1/1_OD_FAF.jpg", "V2/1_OS.jpg")
    assert cohort.rows["image"].tolist() == ["V1/1_OD.jpg", ""]
