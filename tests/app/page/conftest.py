import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import binocula
from binocula.app.server import create_app

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = [
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


class Nurse:
    """Works the page by its labels."""

    def __init__(self, page, images):
        self.page, self.images = page, images
        self.patient = page.get_by_label("Patient ID")
        self.age = page.locator("#covariates input")
        self.refraction = page.get_by_role("textbox", name="Right eye")
        self.outcome = page.locator("#outcome")
        self.numbers = page.locator("#outcome .figure")

    def file(self, name, like=None, content=None):
        content = content or (self.images / f"{like or name}.jpg").read_bytes()
        return {"name": f"{name}.jpg", "mimeType": "image/jpeg", "buffer": content}

    def box(self, view):
        return self.page.locator(f"[data-view={view}]")

    def choose(self, view, name, **options):
        self.box(view).locator("[type=file]").set_input_files(self.file(name, **options))

    def choose_pair(self, *names):
        files = [self.file(name) if isinstance(name, str) else name for name in names]
        self.page.get_by_label("Choose photographs").set_input_files(files)

    def press(self, name):
        self.page.get_by_role("button", name=name).press("Enter")

    def wait_for_result(self):
        expect(self.outcome.locator(".verdict")).to_be_visible()

    def examine(self):
        """A whole exam of S00001, with every kind of typed value."""
        self.age.fill("97")
        self.refraction.fill("-9.00/-1.00x5")
        self.choose_pair("S00001_OS", "S00001_OD")
        self.wait_for_result()

    def axial_length(self, view):
        figure = self.page.locator(f".result [data-eye={view}] [data-name=al] strong")
        return float(figure.inner_text().removesuffix("mm"))

    def printed(self):
        self.page.emulate_media(media="print")
        words = self.page.locator("body").inner_text()
        self.page.emulate_media(media="null")
        return words


@pytest.fixture(scope="session")
def clinic_model(cohort, quick):
    return binocula.train(cohort, covariates="age,sex", holdout=0, **quick)


@pytest.fixture
def predicted(clinic_model, edited):
    """What `predict` says of a patient's right and left eye, with nothing typed."""

    def predict(patient):
        return clinic_model.predict(
            edited(lambda table: table[table["patient"] == patient].assign(age=None, sex=None))
        )

    return predict


@pytest.fixture(scope="module")
def address(clinic_model, running):
    with running(create_app(clinic_model)) as address:
        yield address


@pytest.fixture(scope="module")
def tab():
    if not CHROMIUM:
        pytest.skip("The page's tests need chromium on the PATH.")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET).new_page()


@pytest.fixture
def nurse(tab, address, sheet):
    """Any test fails on a script error, a breach of the CSP or a request to elsewhere."""
    faults = []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda line: "Content Security" in line.text and faults.append(line.text),
        "request": lambda request: "//127.0.0.1:" in request.url or faults.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.set_viewport_size({"width": 1280, "height": 900})
    tab.goto(address)
    expect(tab.get_by_label("Patient ID")).to_be_visible()  # a nurse cannot act before that
    yield Nurse(tab, sheet.parent / "images")
    tab.unroute_all(behavior="ignoreErrors")
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not faults
