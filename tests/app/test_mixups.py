import pytest
from fastapi.testclient import TestClient
from PIL import ImageOps

from binocula.app.server import create_app


@pytest.fixture
def ask(client):
    def post(views, **more):
        answer = client.post("/api/exam", json={"views": views, **more}).json()
        assert bool(answer["mixups"]) != bool(answer["result"])
        return answer

    return post


@pytest.fixture
def named(photo, upload):
    return lambda right, left: {
        "OD": upload(photo(1, "OD"), right),
        "OS": upload(photo(1, "OS"), left),
    }


def kinds(answer):
    return [mixup["kind"] for mixup in answer["mixups"]]


def actions(answer):
    return {remedy["action"] for mixup in answer["mixups"] for remedy in mixup["remedies"]}


@pytest.mark.parametrize(
    ("right", "left", "expected"),
    [
        ("S00003_OD.jpg", "S00003_OS.png", []),
        ("right.jpg", "left.jpg", []),
        ("A123-20240301@101500-R1.jpg", "A123-20240301@101700-L1.jpg", []),
        ("S00003_OD.jpg", "S00004_OS.jpg", ["two_patients"]),
        ("OD_17.jpg", "OS_18.jpg", ["two_patients"]),
        ("lee right.jpg", "kim left.jpg", ["unpaired_names"]),
        ("A123-20240301@101500-R1.jpg", "A124-20240301@101700-L1.jpg", ["two_patients"]),
        ("IMG_0001.jpg", "IMG_0002.jpg", ["unpaired_names"]),
        ("fundus_OD_1001.jpg", "fundus_OS_1002.jpg", ["unpaired_names"]),
        ("007_OD_baseline.jpg", "007_OS_year5.jpg", ["unpaired_names"]),
        ("7_OD_2024-03-01.jpg", "7_OS_2025-03-01.jpg", ["unpaired_names"]),
        ("7_OS.jpg", "7_OD.jpg", ["swapped"]),
        ("7_OD.jpg", "7_OD.png", ["wrong_eye"]),
    ],
)
def test_names(ask, named, right, left, expected):
    assert kinds(ask(named(right, left))) == expected


def test_a_confirmation_is_recorded_and_holds_for_those_files_alone(ask, named, photo, upload):
    views = named("IMG_0001.jpg", "IMG_0002.jpg")
    confirmed = [ask(views)["mixups"][0]["id"]]
    assert "IMG_0002.jpg" in ask(views, confirmed=confirmed)["result"]["confirmed"][0]
    views["OS"] = upload(photo(2, "OS"), "IMG_0002.jpg")
    assert kinds(ask(views, confirmed=confirmed)) == ["unpaired_names"]


@pytest.mark.parametrize(
    ("typed", "stem", "contradicted"),
    [
        ("s-3", "S00003", False),
        ("S00003 Ann Lee", "S00003", False),
        ("Ann Lee", "S00003", False),
        ("S00004", "IMG_0003", False),
        ("S00004", "S00003", True),
        ("T00003", "S00003", True),
        ("2024-18", "2024-17", True),
        ("Kim", "lee", True),
    ],
)
def test_a_typed_id(ask, photo, upload, typed, stem, contradicted):
    views = {"OD": upload(photo(1, "OD"), f"{stem}_OD.jpg")}
    answer = ask(views, patient=typed)
    assert kinds(answer) == ["other_patient"] * contradicted
    for mixup in answer["mixups"]:
        assert ask(views, patient=mixup["remedies"][0]["patient"])["result"]["patient"] == stem


def test_dicom_tags(ask, as_dicom, upload):
    def pair(patient, eye="OS", **tags):
        right = as_dicom(1, "OD", "P1", PatientName="LEE", StudyDate="20240301")
        return {"OD": upload(right, "I1"), "OS": upload(as_dicom(2, eye, patient, **tags), "I2")}

    assert kinds(ask(pair("P1", StudyDate="20240301"))) == []
    assert kinds(ask(pair("P1", PatientName="KIM"))) == ["two_patients"]
    assert kinds(ask(pair("P1", StudyDate="20250301"))) == ["unpaired_names"]
    assert kinds(ask(pair("P1", "OD", StudyDate="20240301"))) == ["wrong_eye"]
    strangers = ask(views := pair("P2"))
    assert (kinds(strangers), actions(strangers)) == (["two_patients"], {"remove"})
    assert ask(views, confirmed=[strangers["mixups"][0]["id"]]) == strangers


@pytest.mark.parametrize("change", [ImageOps.mirror, lambda image: image.resize((300, 240))])
def test_the_same_picture_twice(ask, photo, upload, resaved, change):
    copy = resaved(photo(1, "OD"), change, "JPEG", quality=70)
    answer = ask({"OD": upload(photo(1, "OD"), "1_OD.jpg"), "OS": upload(copy, "1_OS.jpg")})
    assert (kinds(answer), actions(answer)) == (["same_picture"], {"remove"})


def test_swapped_eyes_are_told_by_the_disc(ask, photo, upload):
    right, left = upload(photo(1, "OD")), upload(photo(1, "OS"))
    for views in ({"OD": left, "OS": right}, {"OS": right}):
        answer = ask(views)
        assert (kinds(answer), actions(answer)) == (["swapped"], {"swap", "confirm"})
        confirmed = ask(views, confirmed=[answer["mixups"][0]["id"]])["result"]
        assert "other eye" in confirmed["eyes"][1]["notes"][0]["cause"]
    assert "confirm" not in actions(ask({"OS": right | {"name": "1_OD.jpg"}}))


def test_dropped_files_are_sorted(client, photo, as_dicom, upload, resaved):
    def sort(*files):
        found = client.post("/api/sort", json={"files": files}).json()
        shown = [(file["view"], file["by"], bool(file["picture"])) for file in found["files"]]
        return shown, found["patient"]

    tagged, tiff = as_dicom(1, "OS", "P1"), resaved(photo(1, "OD"), codec="TIFF")
    by_tag, by_name = ("OS", "tag", True), ("OD", "name", True)
    assert sort(upload(tagged, "I1"), upload(tiff, "P1_R.tif")) == ([by_tag, by_name], "P1")
    assert sort(upload(tagged, "I1"), upload(tiff, "P2_OD_1.tif"))[1] == ""
    counted = upload(photo(1, "OS"), "IMG_0001.jpg"), upload(tiff, "IMG_0002.tif")
    assert sort(*counted) == ([("OS", "disc", True), ("OD", "disc", True)], "")
    grey = upload(resaved(tiff, ImageOps.grayscale))
    assert sort(grey, upload(b"text"))[0] == [(None, None, True), (None, None, False)]


def test_a_pattern_says_whose_a_file_is(model, named):
    client = TestClient(create_app(model, pattern="*_{patient}_{eye}.jpg"), "http://127.0.0.1")
    for left, expected in [("0002_7_OS.jpg", []), ("0001_8_OS.jpg", ["two_patients"])]:
        views = named("0001_7_OD.jpg", left)
        assert kinds(client.post("/api/exam", json={"views": views}).json()) == expected
