import math
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from binocula.data.eyes import parse_eye
from binocula.data.numbers import decimal_mark, parse_cylinder, parse_number, parse_refraction
from binocula.reading.images.file_names import Pattern, parse_file_name

EYES = {
    "OD": ["OD", "R", "RE", "right", "Right eye", "O.D.", "右", "右眼"],
    "OS": ["OS", "L", "LE", "left", "OG", "左"],
}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("−6.25", -6.25),
        ("－6.25", -6.25),
        ("+1.25", 1.25),
        ("-6.25 D", -6.25),
        ("- 6,25", -6.25),
        ("-6,125", -6.125),
        ("PL", 0),
        ("plano", 0),
        ("-5.00DS", -5),
        ("-5.00DS/-0.75DC×10", -5.375),
        ("+2.00/+1.00×150", 2.5),
        ("+3.00/-1.00×60", 2.5),
        ("PL -1.00 x 180", -0.5),
        ("-5.00 (-0.75) 10°", -5.375),
        ("-5,00(-0,75)10", -5.375),
        ("-5.00 (-0.75 x 10)", -5.375),
        ("-5.00 (-0.75)", -5.375),
        ("-5.00 -0.75 10", -5.375),
        ("-5.00/-0.75/10", -5.375),
        ("S-5.00 C-0.75 A10", -5.375),
        ("S: -5.00, C: -0.75, Ax: 10", -5.375),
        ("sph -5.00 cyl -0.75 axis 10", -5.375),
        ("sph +2.00", 2),
    ],
)
def test_refraction(text, value):
    assert parse_refraction(text) == value


@pytest.mark.parametrize(
    "text",
    [
        "3/4/21",
        "5-3-21",
        "-5.00 (0.75)",
        "S-5 C-1 A200",
        "-5.00 -0.75",
        "<20",
        "6/12",
        "6.25-",
        "-5.00/-75x10",
        "-5/-1x190",
        "26 mm",
        "inf",
        "-1 250",
    ],
)
def test_what_is_not_a_refraction(text):
    with pytest.raises(ValueError, match=r"is not|beyond"):
        parse_refraction(text)


@given(st.integers(-80, 60), st.integers(-24, 24), st.integers(0, 180), st.data())
def test_a_prescription_and_its_transposition_have_the_same_equivalent(
    sphere, cylinder, axis, data
):
    form = data.draw(st.sampled_from(["{}/{}×{}", "{}DS/{}DC x {}", "{} {} X{}", "{}{}*{}°"]))
    minus, mark = data.draw(st.sampled_from("-−－")), data.draw(st.sampled_from(".,"))
    for s, c in [(sphere, cylinder), (sphere + cylinder, -cylinder)]:
        text = (
            form.format(f"{s / 4:+.2f}", f"{c / 4:+.2f}", axis)
            .replace("-", minus)
            .replace(".", mark)
        )
        assert parse_refraction(text) == sphere / 4 + cylinder / 8


@given(st.text("0123456789+-.,/ xdsce", max_size=12))
def test_any_text_is_a_number_or_a_value_error(text):
    try:
        value = parse_refraction(text)
    except ValueError:
        return
    assert not math.isinf(value)
    assert math.isnan(value) or any(character.isdigit() for character in text)


def test_cylinders_and_missing_values():
    assert [parse_cylinder(text) for text in ("", "DS", "-0.75DC×10")] == [0, 0, -0.75]
    assert all(math.isnan(parse_number(text)) for text in ("", "NA", "n/a", "-"))


def test_thousands_are_never_guessed():
    assert parse_number("1,234.5") == parse_number("1.234,5") == 1234.5
    assert parse_number("1,234", mark=decimal_mark(["1,234", "2,5"])) == 1.234
    for text, mark in [("1,234", None), ("1.234", ",")]:
        with pytest.raises(ValueError, match="decimal or thousands"):
            parse_number(text, mark=mark)


@given(st.sampled_from(list(EYES)), st.sampled_from([str.lower, str.upper, str.title]), st.data())
def test_eye_spellings_in_any_case(eye, case, data):
    assert parse_eye(f" {case(data.draw(st.sampled_from(EYES[eye])))} ") == eye


@pytest.mark.parametrize("text", ["OU", "both", "OD/OS", "1", "", "eye"])
def test_what_is_not_an_eye(text):
    assert parse_eye(text) is None


@given(
    st.from_regex(r"(RET|P|)[0-9]{1,6}", fullmatch=True, alphabet=string.printable),
    st.sampled_from([("OD", "right", "R"), ("OS", "left", "L")]),
    st.data(),
)
def test_file_names_give_back_their_patient_and_eye(patient, eye, data):
    forms = [
        "{p}{0}.jpg",
        "{p}_{1}.JPG",
        "{p}-{2}1.jpg",
        "a b\\{p}_{2}.png",
        "{0}_{p}.tif",
        "{p}/{0}.jpg",
        "{1}/{p}.jpg",
    ]
    name = data.draw(st.sampled_from(forms)).format(*eye, p=patient)
    found = parse_file_name(name)
    assert (found.patient, found.eye) == (patient, eye[0])


@pytest.mark.parametrize(
    "name", ["photos.jpg", "R001.jpg", "color.png", "period.jpg", "left_right.jpg", "12R34.jpg"]
)
def test_names_without_an_eye(name):
    assert parse_file_name(name).eye == ""


def test_optos_names_and_patterns():
    found = parse_file_name("123-20200131@101500-L2.jpg")
    assert (found.patient, found.eye, found.days) == ("123", "OS", {"2020-01-31"})
    found = Pattern("{visit}/{eye}x{patient}_*", {}).read("/a/v2/Rx007_b.jpg")
    assert (found.patient, found.eye, found.visit) == ("007", "OD", "v2")
