import shutil
from urllib.parse import urlsplit

import pandas as pd
import pytest
from playwright.sync_api import expect

from binocula.app.server import create_app


@pytest.fixture
def day(sheet, as_dicom, tmp_path):
    """Six patients, one with only a broken photograph, and a file that is no photograph."""
    folder = tmp_path / "monday"
    folder.mkdir()
    for image in sheet.parent.glob("images/S0000[2-5]_*"):
        shutil.copy(image, folder)
    for number, eye in enumerate(("OD", "OS")):
        (folder / f"IM{number}").write_bytes(as_dicom(6, eye, "S00006"))
    (folder / "S00007_OD.jpg").write_bytes(b"broken")
    (folder / "notes.txt").write_text("Bring the charger.")
    return folder


def choose_folder(nurse, folder):
    nurse.press("A folder")
    nurse.page.get_by_label("Choose a folder").set_input_files(folder)


def listed(nurse):
    return nurse.page.locator("tbody th").all_inner_texts()


def test_a_folder_with_bad_files(nurse, day, predicted):
    page = nurse.page
    nurse.examine()
    choose_folder(nurse, day)
    expect(page.locator("#folder-status")).to_contain_text("Finished: 6 of 6")
    expect(page.locator("#left-out")).to_contain_text("notes.txt")
    expect(page.locator("tr", has_text="S00007")).to_contain_text("Photograph again")

    with page.expect_download() as download:
        nurse.press("Download")
    table = pd.read_csv(download.value.path())
    assert download.value.suggested_filename == "referrals-monday.csv"
    assert listed(nurse) == table["patient"].tolist()
    expected = predicted("S00002")
    risk = table.set_index("patient").loc["S00002", "risk"]
    assert risk == pytest.approx(expected["high_myopia_either_eye"][0], abs=1e-3)

    page.locator("#by-risk button").click()
    assert listed(nurse) == table.sort_values("risk", ascending=False)["patient"].tolist()
    page.locator("#by-patient button").dblclick()
    assert listed(nurse) == sorted(table["patient"], reverse=True)

    nurse.press("Record of S00002")
    assert nurse.axial_length("OD") == pytest.approx(expected["al"][0], abs=0.006)
    assert "S00002_OS.jpg" in nurse.printed()
    assert "S00001" not in page.content()
    nurse.press("Back to the list")
    expect(page.get_by_role("button", name="Record of S00002")).to_be_focused()
    nurse.press("One patient")
    expect(nurse.refraction).to_have_value("")
    assert "Nothing to print" in nurse.printed()


def test_a_dropped_folder_waits_stops_and_continues_without_losing_anyone(nurse, day):
    page, status = nurse.page, nurse.page.locator("#folder-status")
    expect(nurse.patient).to_be_visible()
    page.route("**/api/folder/patients", lambda route: None)  # never answered
    devtools = page.context.new_cdp_session(page)
    dragged = {"items": [], "files": [str(day)], "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        devtools.send("Input.dispatchDragEvent", {"type": step, "x": 99, "y": 99, "data": dragged})
    expect(status).to_contain_text("0 of 6")

    nurse.press("One patient")
    nurse.examine()
    nurse.press("A folder")
    nurse.press("Stop")
    expect(status).to_contain_text("The list is incomplete")
    page.unroute("**/api/folder/patients")
    for gone in day.glob("S00003_*"):
        gone.unlink()
    nurse.press("Continue")
    expect(status).to_contain_text("Finished: 6 of 6")
    again = page.locator("tr[data-refer='photograph again'] th").all_inner_texts()
    assert sorted(again) == ["S00003", "S00007"]


def test_a_restart_with_another_model(nurse, running, clinic_model, model, day):
    page = nurse.page
    with running(create_app(clinic_model)) as address:
        page.goto(address)
        choose_folder(nurse, day)
        expect(page.locator("#folder-status")).to_contain_text("Finished")
        nurse.press("One patient")
        nurse.examine()
    nurse.refraction.fill("")
    expect(page.locator("#outage")).to_contain_text("does not answer")
    expect(nurse.numbers).to_have_count(0)

    with running(create_app(model), urlsplit(address).port):
        page.evaluate("document.querySelector('#retry').click()")  # the page may be there first
        expected = model.predict([nurse.images / f"S00001_{eye}.jpg" for eye in ("OD", "OS")])
        assert nurse.axial_length("OD") == pytest.approx(expected["al"][0], abs=0.006)
        expect(page.locator("#news")).to_contain_text("another model")
        expect(nurse.age).to_have_count(0)
        about = page.request.get(f"{address}/api/model").json()
        assert about["checksum"] in nurse.printed()
        assert about["rules"][0] in nurse.printed()

        nurse.press("A folder")
        expect(page.locator("#folder-status")).to_contain_text("Finished")
        with page.expect_download() as download:
            nurse.press("Download")
        risk = pd.read_csv(download.value.path()).set_index("patient").loc["S00002", "risk"]
        expected = model.predict(sorted(day.glob("S00002_*")))["high_myopia_either_eye"][0]
        assert risk == pytest.approx(expected, abs=1e-3)


def test_a_restart_with_a_new_token(nurse, running, clinic_model):
    page = nurse.page
    with running(create_app(clinic_model, "first")) as address:
        page.goto(f"{address}/#first")
        nurse.examine()
    with running(create_app(clinic_model, "second"), urlsplit(address).port):
        nurse.age.fill("96")
        expect(page.locator("#outage")).to_contain_text("Paste the full address")
        expect(nurse.numbers).to_have_count(0)
        page.goto(f"{address}/#second")
        nurse.wait_for_result()
        expect(page.locator("#outage")).to_be_hidden()
        expect(nurse.age).to_have_value("96")


def test_a_frozen_server_times_out_and_is_tried_again(nurse):
    page = nurse.page
    expect(nurse.patient).to_be_visible()
    page.route("**/api/**", lambda route: None)  # never answered
    page.evaluate("""() => {
        const timeout = AbortSignal.timeout;
        AbortSignal.timeout = (ms) => timeout.call(AbortSignal, window.frozen ? ms / 1000 : ms);
        window.frozen = true;
    }""")
    nurse.choose_pair("S00001_OD", "S00001_OS")
    expect(page.locator("#outage")).to_contain_text("does not answer")
    page.evaluate("window.frozen = false")
    page.get_by_role("button", name="Try again").focus()
    page.unroute("**/api/**")
    page.keyboard.press("Enter")
    nurse.wait_for_result()
