import pandas as pd
import pytest

from binocula import BinoculaError
from binocula.reading.selection import rows_where

SHEET = (
    "patient,eye,visit,image,se,Site,iop,smokes | "
    "007,R,25/02/2024,a.jpg,-6.25,North,9,yes | 7,L,01/03/2024,b.jpg,<-20, north ,10.0,0 | "
    "8,R,02/03/2025,c.jpg,,NA,high,"
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("site = NORTH", [True, True, None]),
        ("site=", [False, False, True]),
        ("patient=7", [False, True, False]),
        ("eye!=left", [True, False, True]),
        ("iop>=10", [False, True, None]),
        ("iop=10", [False, True, False]),
        ("smokes=no", [False, True, None]),
        ("se<=−6.25", [True, True, None]),
        ("se<-25", [False, None, None]),
        ("high_myopia=1", [True, True, None]),
        ("visit>=2024-03-01", [False, True, True]),
        ("visit<1 March 2024", [True, False, False]),
        ("visit=2024", [True, True, False]),
    ],
)
def test_conditions(clinic, text, expected):
    assert rows_where(clinic(SHEET), text, "--test").equals(pd.Series(expected, dtype="boolean"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cite=North", "no column 'cite'.*Site"),
        ("site=Nroth", "no row has this site.*orth"),
        ("site!=Nroth", "no row has this site"),
        ("site<North", "for text, use = or !="),
        ("visit>soon", "dates with a date"),
        ("visit>03/04/2024", "2024-03-04 or 2024-04-03"),
        ("site", "Write --test"),
    ],
)
def test_mistakes(clinic, text, message):
    with pytest.raises(BinoculaError, match=message):
        rows_where(clinic(SHEET), text, "--test")


def test_a_short_year_is_not_in_the_future(clinic):
    cohort = clinic("patient,dob,image,se | 1,25/12/58,a.jpg,-1 | 2,3-Feb-65,b.jpg,-1")
    assert rows_where(cohort, "dob<1970-01-01", "--test").tolist() == [True, True]


def test_an_ambiguous_cell_is_refused_where_it_matters(clinic):
    cohort = clinic("patient,visit,image,se | 1,03/04/2024,a.jpg,-1")
    assert rows_where(cohort, "visit>2024-01-01", "--test").all()
    with pytest.raises(BinoculaError, match=r"row 2, cell B2.*--date-order"):
        rows_where(cohort, "visit>2024-04-01", "--test")
