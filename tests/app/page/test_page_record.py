import re

from playwright.sync_api import expect


def pages(nurse):
    return len(re.findall(rb"/Type /Page\b", nurse.page.pdf(format="A4")))


def test_the_printed_record(nurse, address):
    expect(nurse.patient).to_be_visible()
    assert nurse.printed().startswith("Nothing to print")
    model = nurse.page.request.get(f"{address}/api/model").json()
    nurse.choose_pair("S00001_OD", "S00001_OS")
    nurse.wait_for_result()
    printed = nurse.printed()
    assert re.search(r"Patient ID\s+S00001\s+Date of result\s+\d{4}-\d\d-\d\d", printed)
    headline = nurse.outcome.locator(".verdict p").first.inner_text()
    for words in [headline, "S00001_OS.jpg", model["name"], model["checksum"], *model["limits"]]:
        assert words in printed
    assert f"{nurse.axial_length('OD'):.2f}" in printed
    assert not re.search(r"Entered by hand|Typed|x10|Choose", printed)
    expect(nurse.page.locator("#sheet img")).to_have_count(2)
    assert pages(nurse) == 1


def test_long_entries_and_markup_print_whole_on_one_page(nurse):
    patient, refraction = "<img src=x> " + "Wolfeschlegel " * 60 + "end", "sph -5 cyl -0.75 axis 10"
    nurse.patient.fill(patient)
    nurse.refraction.fill(refraction)
    nurse.choose_pair(nurse.file("right", "S00001_OD"), nurse.file("left", content=b"broken"))
    nurse.wait_for_result()
    printed = nurse.printed()
    assert patient in printed
    assert refraction in printed
    assert pages(nurse) == 1
