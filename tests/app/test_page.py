import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = [
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="The page's test needs chromium on the PATH.")


def test_screening_in_a_browser(address, model, sheet):
    right, left = (sheet.parent / f"images/S00001_{eye}.jpg" for eye in ("OD", "OS"))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        page, requested = browser.new_page(viewport={"width": 768, "height": 1024}), []
        page.on("request", lambda request: requested.append(request.url))
        expect.set_options(timeout=30_000)
        page.goto(address)
        od, os = (page.locator(f"[data-view={eye}]") for eye in ("OD", "OS"))

        def axial_length(panel):
            return float(panel.locator("[data-target=al]").get_attribute("data-value"))

        expect(page.locator("#simulated")).to_contain_text("simulated")
        with page.expect_file_chooser() as chooser:
            od.locator("[type=file]").press("Space")
        chooser.value.set_files(right)
        alone = model.predict(right)["al"][0]
        assert axial_length(od) == pytest.approx(alone, abs=1e-3)

        os.locator("[type=file]").set_input_files(left)
        assert [axial_length(os), axial_length(od)] == pytest.approx(
            model.predict([left, right])["al"].tolist(), abs=1e-3
        )
        expect(od.locator("img")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 768
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) == 1

        markup = "<img src=x onerror=alert(1)>.jpg"
        os.locator("[type=file]").set_input_files(
            {"name": markup, "mimeType": "image/jpeg", "buffer": b"broken"}
        )
        expect(os.locator(".status")).to_contain_text("Refused: it is not a JPEG")
        expect(os.locator(".file")).to_have_text(markup)
        expect(os.locator(".result")).to_have_count(0)
        assert axial_length(od) == pytest.approx(alone, abs=1e-3)

        od.locator(".measured input").fill("-9.00/-1.00x5")
        expect(od.locator("[data-target=se]")).to_contain_text("−9.50 D")
        page.get_by_role("button", name="New patient").press("Enter")
        expect(page.locator(".result")).to_have_count(0)
        expect(od.locator(".measured input")).to_have_value("")
        assert all(url.startswith((address, "data:")) for url in requested)
