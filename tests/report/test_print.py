"""The report as Chromium lays it out for A4."""

import re
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import sync_playwright

from binocula.evaluation import statistics
from binocula.report.document import Document
from binocula.report.scores import Scores

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="The page's test needs chromium on the PATH.")

WIDTH = round((210 - 2 * 15) / 25.4 * 96)  # A4 less its margins, in CSS pixels
TARGET = "PERIPAPILLARY_RETINAL_NERVE_FIBRE_LAYER_THICKNESS_SUPEROTEMPORAL"
METHODS = [f"_convnext_with_age_and_sex_at_448_pixels_second_attempt_{n}" for n in range(3)]
METHODS = [
    "mean",
    *METHODS,
    "copula-published",
    "WWWWWWWWWWWWWWWWWWWWWWWW",
    "a",
    "b",
    "c",
    "copula",
]

SPILLING = """width => [...document.querySelectorAll("th,td,h3,p,li,img")].filter(e => {
    const range = document.createRange();
    range.selectNodeContents(e);
    const own = e.getBoundingClientRect();
    return own.right > width + 0.5
        || [...range.getClientRects()].some(r => r.left < own.left - 1 || r.right > own.right + 1);
}).map(e => e.textContent)"""
OVERPRINTED = """() => {
    const edge = document.querySelector("svg").getBoundingClientRect();
    const texts = [...document.querySelectorAll("text")]
        .map(t => [t.textContent, t.getBoundingClientRect()]);
    const meet = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 2
        && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 2;
    return texts.filter(([, a]) => texts.some(([, b]) => a !== b && meet(a, b))
        || a.left < edge.left - 1 || a.right > edge.right + 1
        || a.top < edge.top - 1 || a.bottom > edge.bottom + 1).map(([text]) => text);
}"""


@pytest.fixture(scope="module")
def files(made_up):
    def long_names(table):
        site = "Second_Affiliated_Hospital_of_the_Provincial_Medical_University_" + table["site"]
        return table.rename(columns={"al": TARGET}).assign(site=site)

    study = made_up(long_names, METHODS, f"se,{TARGET}", patients=30)
    folds = statistics.by_fold(study)
    pair = replace(study, results=[r for r in study.results if r.method in METHODS[1:3]])
    tests = statistics.compare(pair, folds)  # all 45 pairs would take long, and only add rows
    return Document(Scores(study, statistics.summarise(study)), folds, tests, [TARGET * 3], "")


@pytest.fixture(scope="module")
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        page = browser.new_page(viewport={"width": WIDTH, "height": 1000})
        page.emulate_media(media="print")
        yield page


def test_every_method_is_on_a4_and_nothing_spills(page, files):
    page.set_content(files["report.html"])
    headers = page.locator("table.accuracy thead th").all_text_contents()
    assert [name for name in headers if name != "Measure"] == METHODS * 4
    assert page.evaluate(SPILLING, WIDTH) == []
    pdf = page.pdf(prefer_css_page_size=True)
    sizes = re.findall(rb"/MediaBox \[0 0 ([\d.]+) ([\d.]+)\]", pdf)
    assert {(round(float(w) / 72 * 25.4), round(float(h) / 72 * 25.4)) for w, h in sizes} == {
        (210, 297)
    }


def test_a_pasted_table_keeps_its_header_in_place(page, files):
    page.set_content(files["report.html"])
    pasted = page.locator("table").all_inner_texts()
    assert len(pasted) > 10
    for text in pasted:
        lines = text.strip("\n").split("\n")
        assert lines[0].split("\t")[0].strip()
        assert len({line.count("\t") for line in lines}) == 1, text


def test_long_names_do_not_overprint_in_figures(page, files):
    figures = [name for name in files if name.endswith(".svg")]
    assert len(figures) == 9
    for name in figures:
        page.set_content(files[name])
        assert page.evaluate(OVERPRINTED) == [], name
