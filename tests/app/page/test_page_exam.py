import re

import pytest
from playwright.sync_api import expect


def drop(nurse, selector, *names):
    files = [(f"{name}.jpg", list(nurse.file(name)["buffer"])) for name in names]
    transfer = nurse.page.evaluate_handle(
        """files => {
            const transfer = new DataTransfer();
            for (const [name, bytes] of files)
                transfer.items.add(new File([new Uint8Array(bytes)], name));
            return transfer;
        }""",
        files,
    )
    nurse.page.dispatch_event(selector, "drop", {"dataTransfer": transfer})


def expect_question(nurse, words):
    expect(nurse.outcome.locator(".question").first).to_contain_text(words)
    expect(nurse.numbers).to_have_count(0)
    assert "Nothing to print" in nurse.printed()


def test_a_dropped_pair_is_sorted_and_answered_as_by_predict(nurse, predicted):
    expect(nurse.page.locator("#simulated")).to_contain_text("simulated")
    drop(nurse, "#together", "S00001_OS", "S00001_OD")
    expected = predicted("S00001")
    found = [nurse.axial_length(eye) for eye in ("OD", "OS")]
    assert found == pytest.approx(expected["al"].tolist(), abs=0.006)
    expect(nurse.patient).to_have_value("S00001")

    expect(nurse.outcome.locator("img, .key")).to_have_count(0)
    nurse.page.get_by_label("Heat map", exact=True).focus()
    nurse.page.keyboard.press("ArrowDown")
    expect(nurse.outcome.get_by_alt_text("Heat map of")).to_have_count(2)
    expect(nurse.outcome.locator(".key")).to_contain_text(re.compile("cyan", re.I))
    expect(nurse.page.get_by_label("Heat map", exact=True)).to_be_focused()
    assert nurse.page.evaluate("localStorage.length + sessionStorage.length") == 0


def by_button(nurse):
    nurse.press("New patient")
    expect(nurse.patient).to_be_focused()


def by_replacing(nurse):
    nurse.choose("OD", "S00002_OD")
    expect_question(nurse, "Is this still patient S00001?")
    nurse.press("A new patient")
    expect(nurse.outcome).to_be_focused()


def by_removing_both(nurse):
    nurse.press("Remove photograph, Right")
    nurse.press("Remove photograph, Left")
    expect(nurse.box("OS").locator("[type=file]")).to_be_focused()


def by_removing_one_at_a_time(nurse):
    nurse.press("Remove photograph, Right")
    nurse.choose("OD", "S00002_OD")
    expect_question(nurse, "Is this still")
    nurse.press("Remove photograph, Left")


def by_a_new_pair(nurse):
    drop(nurse, "[data-view=OD]", "S00002_OD", "S00002_OS")


def by_another_id(nurse):
    nurse.patient.fill("S00002")
    expect_question(nurse, "The ID has changed")
    nurse.press("A new patient")
    expect(nurse.patient).to_have_value("S00002")


def by_typing_over_a_typed_id(nurse):
    nurse.patient.press("End")
    nurse.patient.press("Space")
    nurse.wait_for_result()
    by_another_id(nurse)


def by_reloading(nurse):
    nurse.page.reload()


def by_leaving_for_the_back_forward_cache(nurse):
    nurse.page.evaluate("dispatchEvent(new PageTransitionEvent('pagehide', {persisted: true}))")


@pytest.mark.parametrize(
    "change_patient",
    [
        by_button,
        by_replacing,
        by_removing_both,
        by_removing_one_at_a_time,
        by_a_new_pair,
        by_another_id,
        by_typing_over_a_typed_id,
        by_reloading,
        by_leaving_for_the_back_forward_cache,
    ],
)
def test_nothing_outlives_an_exam(nurse, change_patient):
    nurse.examine()
    change_patient(nurse)
    expect(nurse.refraction).to_have_value("")
    expect(nurse.age).to_have_value("")
    assert nurse.patient.input_value() in ("", "S00002")
    assert "S00001" not in nurse.page.content()
    assert "-9.00" not in nurse.page.content()


def test_the_next_patients_other_eye_takes_nothing_typed(nurse):
    nurse.age.fill("97")
    nurse.choose("OD", "S00001_OD")
    nurse.wait_for_result()
    nurse.choose("OS", "S00002_OS")
    expect_question(nurse, "S00002")
    nurse.outcome.get_by_role("button", name=re.compile("remove.*(right|S00001)", re.I)).click()
    expect(nurse.patient).to_have_value("S00002")
    expect(nurse.age).to_have_value("")


@pytest.mark.parametrize(("right", "left"), [("right", "left"), ("IMG_1", "IMG_2"), ("image",) * 2])
def test_a_second_eye_that_names_nobody_is_asked_about_once(nurse, right, left):
    nurse.choose("OD", right, like="S00001_OD")
    nurse.wait_for_result()
    nurse.choose("OS", left, like="S00001_OS")
    expect_question(nurse, "patient")
    nurse.press(re.compile("same patient|one patient's"))
    expect(nurse.outcome.locator("[data-eye=OS] .figure").first).to_be_visible()


def test_a_late_answer_is_not_the_next_patients(nurse):
    with nurse.page.expect_request("**/api/exam"):
        held = []
        nurse.page.route("**/api/exam", lambda route: held.append(route), times=1)
        nurse.choose_pair("S00001_OD", "S00001_OS")
    with nurse.page.expect_event("requestfailed"):
        nurse.press("New patient")
    expect(nurse.outcome).to_contain_text("No result yet")


def test_a_retake_and_a_corrected_id_keep_the_exam(nurse):
    nurse.age.fill("97")
    nurse.choose_pair("S00001_OS", nurse.file("S00001_OD", content=b"broken"))
    expect(nurse.outcome.locator("[data-eye=OD] .refused b")).not_to_be_empty()
    expect(nurse.outcome.locator("[data-eye=OD] .figure")).to_have_count(0)
    with nurse.page.expect_file_chooser() as chooser:
        nurse.page.get_by_label("Retake photograph, Right").press("Space")
    chooser.value.set_files(nurse.file("S00001_OD"))
    before = nurse.axial_length("OD")

    nurse.choose("OD", "S00001_OD")
    expect_question(nurse, "Is this still")
    nurse.press("The same patient")
    assert nurse.axial_length("OD") == before
    nurse.patient.fill("Lee S00001")
    nurse.press("The same patient")
    expect(nurse.patient).to_have_value("Lee S00001")
    expect(nurse.age).to_have_value("97")


@pytest.mark.parametrize(
    ("kind", "right", "left", "remedy", "remaining"),
    [
        ("two_patients", "S00003_OD", ("S00004_OS", None), "remove", 1),
        ("unpaired_names", "S00003_OD", ("S00003_OS_year5", "S00003_OS"), "one patient", 2),
        ("same_picture", "S00003_OD", ("S00003_OS", "S00003_OD"), "remove", 1),
        ("swapped", "S00003_OS", ("S00003_OD", None), "swap", 2),
    ],
)
def test_a_mixup_shows_before_any_number(nurse, kind, right, left, remedy, remaining):
    nurse.choose("OD", right)
    nurse.choose("OS", left[0], like=left[1])
    mixup = nurse.outcome.locator(f"[data-kind={kind}]")
    expect(mixup).to_be_visible()
    expect_question(nurse, "Check the photographs")
    mixup.get_by_role("button", name=remedy).last.press("Enter")
    nurse.wait_for_result()
    expect(nurse.page.locator(".box img")).to_have_count(remaining)
    expect(nurse.box("OD")).to_contain_text("S00003_OD")
    expect(nurse.outcome).to_be_focused()


def test_the_wrong_box_and_another_patients_id_are_caught(nurse):
    nurse.choose("OD", "S00003_OS")
    nurse.press("Move it to the left eye")
    expect(nurse.box("OS")).to_contain_text("S00003_OS")
    nurse.choose("OD", "S00003_OS", like="S00004_OS")
    nurse.outcome.locator("[data-kind=wrong_eye]").get_by_role("button", name="Remove").click()
    nurse.wait_for_result()

    nurse.press("New patient")
    nurse.patient.fill("S00004")
    nurse.age.fill("97")
    nurse.choose_pair("S00003_OD", "S00003_OS")
    nurse.outcome.locator("[data-kind=other_patient]").get_by_role("button", name="S00003").click()
    nurse.wait_for_result()
    expect(nurse.patient).to_have_value("S00003")
    expect(nurse.age).to_have_value("")


def test_a_typing_mistake_shows_beside_its_field_on_a_phone(nurse):
    nurse.page.set_viewport_size({"width": 390, "height": 700})
    nurse.examine()
    assert nurse.page.evaluate("document.documentElement.scrollWidth") == 390
    nurse.refraction.fill("minus five")
    mistake = nurse.box("OD").get_by_role("alert")
    expect(mistake).not_to_be_empty()
    expect(mistake).to_be_in_viewport(ratio=1)
    expect(nurse.refraction).to_have_attribute("aria-invalid", "true")
    expect(nurse.refraction).to_be_focused()
    expect(nurse.numbers).to_have_count(0)
