import re
from dataclasses import replace

import pandas as pd
import pytest
from fastapi.testclient import TestClient
from PIL import ImageFilter, ImageOps

from binocula.app.advice import notes_on
from binocula.app.figures import eye_figures
from binocula.app.findings import Findings
from binocula.app.requests import Exam
from binocula.app.server import create_app
from binocula.app.station import Station
from binocula.app.typed import Typed, TypingError
from binocula.app.verdicts import verdict
from binocula.data.covariates import Covariate
from binocula.data.images.depth import Scale, Span
from binocula.model.referral_rules import Rule, percent
from binocula.quality.familiarity import RULES


@pytest.fixture
def views(photo, upload):
    return {eye: upload(photo(1, eye), f"1_{eye}.jpg") for eye in ("OD", "OS")}


def result(client, views, **more):
    return client.post("/api/exam", json={"views": views, **more}).json()["result"]


def test_the_result_is_that_of_predict(client, model, views, edited, tmp_path):
    views["OD"]["measured"], views["OS"]["measured"] = {"se": "-5.00 (-1.00) 10°"}, {"se": " "}
    shown = result(client, views, patient="1")
    sheet = edited(lambda table: table[:2].assign(se=[-5.5, None]))
    expected = model.predict(sheet, given="se", referrals=tmp_path / "list.csv")
    listed = pd.read_csv(tmp_path / "list.csv").iloc[0]
    assert (shown["refer"], shown["risks"][0]["text"]) == (listed["refer"], percent(listed["risk"]))
    assert shown["risks"][0]["scale"]["mark"] == pytest.approx(listed["threshold"])
    right, left = ({f["name"]: f for f in eye["figures"]} for eye in shown["eyes"])
    assert left["al"]["scale"]["low"] == pytest.approx(expected["al_low"][1], abs=1e-3)
    assert (right["se"]["text"], right["se"]["source"]) == ("−5.50 D", "typed")
    assert (right["high_myopia"]["text"], left["se"]["source"]) == ("No", "predicted")
    assert [entry["text"] for entry in shown["entered"]] == ["-5.00 (-1.00) 10°"]
    assert "typed for the right eye" in shown["eyes"][1]["notes"][-1]["cause"]


def test_a_contradicted_value_is_not_shown_as_the_eyes(client, views):
    views["OD"]["measured"] = {"se": "15"}
    shown = result(client, views)
    assert shown["entered"][0]["note"].endswith("+15.00 D. Not used in this result.")
    assert shown["eyes"][0]["figures"][0]["source"] == "predicted"
    assert "refraction of the right eye (+15.00 D)" in shown["eyes"][1]["notes"][0]["cause"]


def test_one_eye_says_where_the_other_comes_from(client, views):
    alone = result(client, {"OD": views["OD"]})
    assert alone["risks"][0]["source"] == "other eye estimated"
    assert "estimated from the right eye" in alone["reasons"][-1]
    assert (alone["eyes"][1]["state"], alone["entered"]) == ("absent", [])
    typed = result(client, {"OD": views["OD"], "OS": {"measured": {"se": -7}}})
    assert (typed["refer"], typed["risks"][0]["text"]) == ("yes", "over 99%")
    assert "typed for it" in typed["risks"][0]["note"]


def test_a_refusal_has_its_picture_and_clears_nobody(client, photo, upload, resaved):
    for change, cause in [
        (ImageOps.grayscale, "black and white"),
        (lambda image: image.filter(ImageFilter.GaussianBlur(12)), "blurred"),
    ]:
        shown = result(client, {"OD": upload(resaved(photo(1, "OD"), change))}, heat_maps=True)
        eye = shown["eyes"][0]
        assert (shown["refer"], shown["risks"], eye["figures"]) == ("photograph again", [], [])
        assert cause in eye["notes"][0]["cause"]
        assert eye["photographs"][0]["picture"].startswith("data:image/jpeg")


def test_heat_maps_come_only_when_asked_for(client, views):
    for wanted, names in [(False, []), (True, ["se", "al"])]:
        (photograph,) = result(client, views, heat_maps=wanted)["eyes"][0]["photographs"]
        assert [heat["name"] for heat in photograph["heat_maps"]] == names


def test_a_predicted_high_myopia_under_the_threshold_is_not_cleared(model):
    station = replace(Station.of(model), rules=[Rule("high_myopia", "High myopia", 0.7, None)])
    row = {"eye": "OD", "image": "", "status": "ok", "se": -6.43, "se_low": -8, "se_high": 1.5}
    row |= {"picture": "a", "measured": [], "al": 26, "al_low": 25, "al_high": 27}
    row |= {"high_myopia_prob": 0.55, "high_myopia_either_eye": 0.6}
    said = verdict(Findings(station, [row]))
    assert (said.refer, "borderline" in said.headline) == ("no", True)
    assert "−6.43 D, is itself within high myopia" in said.reasons[1]
    refraction = eye_figures(Findings(station, [row]), row)[0]
    assert "within high myopia" in refraction.note
    assert refraction.detail.endswith("−8.00 to +1.50 D")
    mild, lost = (
        row | {"se": -5},
        row | {"eye": "OS", "image": "", "status": "refused: it is blurred"},
    )
    assert verdict(Findings(station, [mild])).headline == "No referral from this screening."
    again = verdict(Findings(station, [mild, lost]))
    assert (again.refer, "the left eye again" in again.headline) == ("photograph again", True)
    assert verdict(Findings(station, [mild | {"measured": ["high_myopia"]}])).refer == "yes"


@pytest.mark.parametrize(
    "status",
    [
        *(f"refused: {rule.reason}" for rule in RULES),
        *(f"warning: close to being refused because {rule.reason}" for rule in RULES),
        f"refused: {Span(10, 10).refusal(16)}",
        f"warning: {Scale.of({0: Span(12, 12)}, None).warnings[0]}",
        "warning: se is outside the training range",
        "warning: the model was trained on no OS image",
    ],
)
def test_advice_is_plain(model, status):
    (note,) = notes_on(model.description.layout, status)
    assert note.action
    assert not re.search(r"--|training|\bse\b|\bOS\b|field|bit", f"{note.cause} {note.action}")


def test_each_typing_mistake_names_its_field(client, model, views):
    views["OS"]["measured"] = {"se": "-5.oo"}
    refused = client.post("/api/exam", json={"views": views})
    assert refused.status_code == 422
    assert [(f["view"], f["name"]) for f in refused.json()["fields"]] == [("OS", "se")]
    known = [Covariate(name="Age", low=6, high=18, sd=3), Covariate(name="sex", levels={"f": 1})]
    description = model.description.model_copy(update={"covariates": known})
    for age in (150, 60, "ten", True):
        with pytest.raises(TypingError) as caught:
            Typed.of(description, Exam(views={}, covariates={"Age": age, "sex": "q"}))
        assert [mistake.name for mistake in caught.value.mistakes] == ["Age", "sex"]
        assert not re.search("--|ignored", str(caught.value))


def test_grades_and_events(graded_model, views):
    client = TestClient(create_app(graded_model, event="long=al>=26"), "http://127.0.0.1")
    shown = result(client, views)
    assert shown["reasons"][0].startswith("The risk of long (axial length ≥ 26 mm) in at least")
    assert re.fullmatch(r"grade [0124]", shown["eyes"][0]["figures"][2]["text"])
