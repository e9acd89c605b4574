import io
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from PIL import Image

from binocula.app import routes
from binocula.app.folder import plan as planning
from binocula.app.server import create_app


def planned(client, folder, head=1000):
    """As the page does it, but with less of each file at first."""
    files = []
    for path in sorted((p for p in folder.rglob("*") if p.is_file()), reverse=True):
        data, facts = path.read_bytes(), {"picture": True}
        for part in () if data.startswith(b"\xff\xd8") else (data[:head], data):
            found = client.post(f"/api/folder/look?size={len(data)}", content=part).json()
            facts = found["facts"]
            if not found["more"]:
                break
        name = path.relative_to(folder).as_posix()
        files.append({"name": name, "size": len(data), "facts": facts})
    return client.post("/api/folder/plan", json={"folder": folder.name, "files": files}).json()


def packed(folder, batch):
    files = ((folder / name).read_bytes() for name in batch["files"])
    return b"".join([json.dumps(batch).encode(), b"\n", *files])


def screened(client, folder):
    plan = planned(client, folder)
    answers = (
        client.post("/api/folder/patients", content=packed(folder, b)) for b in plan["batches"]
    )
    rows = [row for answer in answers for row in answer.json()["rows"]]
    return plan, rows, client.post("/api/folder/table", json={"rows": rows[::-1]}).json()


def assert_same_list(table, model, folder, **options):
    model.predict(folder, referrals=folder.parent / "list.csv", **options)
    expected = pd.read_csv(folder.parent / "list.csv")
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(table["csv"])), expected, atol=1e-4)
    return expected


@pytest.fixture
def filled(photo, tmp_path):
    """Makes a folder from names, each with a patient's number and an eye, or with bytes."""

    def fill(files):
        for name, content in files.items():
            (path := tmp_path / "day" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else photo(*content))
        return tmp_path / "day"

    return fill


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(planning, "_BATCH_FILES", 8)


def test_a_messy_folder_gets_the_list_of_predict(client, model, photo, as_dicom, filled):
    folder = filled(
        {f"A{n}_{eye}.jpg": (n, eye) for n in (1, 2, 3) for eye in ("OD", "OS")}
        | {"A4_OD_1.jpg": (4, "OD"), "A4_OS_1.jpg": (4, "OS"), "A4_OD_2.jpg": (5, "OD")}
        | {"=1+1_OD.jpg": (6, "OD"), "=1+1_OS.jpg": photo(6, "OS")[:900], "B_OD.png": b""}
        | {"IMG_0001.jpg": (7, "OD"), "IMG_0002.jpg": (7, "OS"), "8/OS/8_OD.jpg": (8, "OD")}
        | {"x/I1": as_dicom(9, "OD", "P9"), "x/I2": as_dicom(9, "OS", "P9")}
        | {"x/I3": as_dicom(10, "OD", "P9"), "x/I4": as_dicom(9, "OD", "P9", Modality="OPT")}
        | {"A1_OCT.jpg": (11, "OD"), "notes.txt": b"x", ".DS_Store": b"x", "__MACOSX/a.jpg": b"x"}
    )
    plan, rows, table = screened(client, folder)
    expected = assert_same_list(table, model, folder)
    assert len(plan["batches"]) > 1
    assert plan["patients"] == len(expected)
    assert {"'=1+1", "P9"} <= set(expected["patient"])
    assert expected["reason"].str.startswith("No photograph could be judged").sum() == 2
    ignored = {file["name"]: file["reason"] for file in plan["ignored"]}
    assert ignored.keys() == {"x/I4", "A1_OCT.jpg", "notes.txt", ".DS_Store", "__MACOSX/a.jpg"}
    assert "OCT scan" in ignored["x/I4"]
    by_number = {row["number"]: row["images"].lstrip("=") for row in rows}
    assert [by_number[n] for n in table["order"]] == [i.lstrip("'=") for i in expected["images"]]

    for row in rows:
        record = client.post("/api/folder/record", content=packed(folder, row["batch"])).json()
        shown = record["result"]
        assert (shown["patient"], shown["refer"]) == (row["patient"], row["refer"])
        assert [risk["text"] for risk in shown["risks"]] == [row["risk_text"]] * bool(row["risk"])
        names = [photograph["name"] for eye in shown["eyes"] for photograph in eye["photographs"]]
        assert sorted(names) == sorted(row["images"].split("; "))


@pytest.mark.parametrize("pattern", ["{patient}_{eye}_*", "{patient}_{eye}_{visit}.jpg"])
def test_the_options_of_predict_give_its_list(model, filled, pattern):
    names = ["1_OD_1", "1_OD_2", "1_OS_1", "2_OD_baseline", "2_OD_year5", "2_OS_year5", "odd"]
    folder = filled(
        {f"{n}.jpg": (at + 1, "OS" if "OS" in n else "OD") for at, n in enumerate(names)}
    )
    options = {"pattern": pattern, "sensitivity": 0.8, "event": "long=al>=26"}
    client = TestClient(create_app(model, **options), "http://127.0.0.1")
    assert len(assert_same_list(screened(client, folder)[2], model, folder, **options)) == 3


def test_sixteen_bits_have_the_whole_folders_scale(client, model, photo, filled, monkeypatch):
    import imagecodecs

    def deep(number, shift):
        pixels = np.asarray(Image.open(io.BytesIO(photo(number, "OD"))), np.uint16)
        return bytes(imagecodecs.png_encode(pixels << shift, level=0))

    monkeypatch.setattr(planning, "_BATCH_FILES", 1)
    folder = filled({"1_OD.png": deep(1, 4), "2_OD.png": deep(2, 4), "3_OD.png": deep(3, 2)})
    expected = assert_same_list(screened(client, folder)[2], model, folder).set_index("patient")
    assert "assumed to be 12-bit" in expected["status"][1]
    assert expected["refer"][3] == "photograph again"


def test_files_that_cannot_be_sent_leave_their_patients_listed(client, filled, monkeypatch):
    folder = filled({"1_OD.jpg": (1, "OD"), "2_OD.jpg": b"\xff\xd8" * 10**5})
    monkeypatch.setattr(planning, "MAX_UPLOAD", 150_000)
    (batch,) = planned(client, folder)["batches"]
    assert batch["files"] == ["1_OD.jpg"]
    changed = client.post("/api/folder/patients", content=packed(folder, batch)[:-1])
    assert changed.status_code == 422
    rows = client.post("/api/folder/patients?unread=true", json=batch).json()["rows"]
    assert [row["refer"] for row in rows] == ["photograph again"] * 2
    assert "could not be read" in rows[0]["advice"][-1]
    assert "too large" in rows[1]["advice"][-1]


def test_photographs_without_an_extension_are_listed(client, model, photo, filled):
    Image.open(io.BytesIO(photo(2, "OS"))).save(tiff := io.BytesIO(), "TIFF", big_tiff=True)
    others = {"README": b"BMI and more", "A1_OD.bak": photo(1, "OD")}
    folder = filled(
        {"A1_OD": photo(1, "OD"), "A1_OS.jpg": (1, "OS"), "A2.OS": tiff.getvalue()} | others
    )
    plan, _, table = screened(client, folder)
    assert sorted(assert_same_list(table, model, folder)["images"]) == ["A1_OD; A1_OS.jpg", "A2.OS"]
    assert {file["name"] for file in plan["ignored"]} == others.keys()


def test_a_folder_without_photographs_is_refused(client, filled):
    assert "no photograph" in planned(client, filled({"notes.txt": b"x"}))["detail"]


def test_a_single_patient_goes_ahead_of_waiting_batches(address, monkeypatch):
    order, release = [], threading.Event()
    monkeypatch.setattr(routes, "list_rows", lambda *_: (order.append("batch"), release.wait(9)))
    monkeypatch.setattr(routes, "answer_page", lambda *_: order.append("exam"))
    with httpx.Client(base_url=address, trust_env=False) as client, ThreadPoolExecutor(4) as pool:
        for path in ["folder/patients"] * 3 + ["exam"]:
            pool.submit(client.post, f"/api/{path}", json={"views": {}})
            time.sleep(0.1)
        client.get("/api/model")
        release.set()
    assert order[:3] != ["batch"] * 3
    assert sorted(order) == ["batch"] * 3 + ["exam"]


def test_one_picture_under_two_patients_clears_neither(model, filled):
    """Twenty patients, of whom some would be cleared; each picture is also a second patient's."""
    names = [
        (f"{room}{n}_{eye}.jpg", (n, eye))
        for room in "AB"
        for n in range(1, 11)
        for eye in ("OD", "OS")
    ]
    folder = filled(dict(names))
    client = TestClient(create_app(model, sensitivity=0.5), "http://127.0.0.1")
    _, rows, table = screened(client, folder)
    expected = assert_same_list(table, model, folder, sensitivity=0.5)
    assert set(expected["refer"]) == {"yes", "photograph again"}
    cleared = next(row for row in rows if row["refer"] == "no")
    change = table["changes"][str(cleared["number"])]
    record = client.post("/api/folder/record", content=packed(folder, change["batch"])).json()
    assert change["refer"] == record["result"]["refer"] == "photograph again"
