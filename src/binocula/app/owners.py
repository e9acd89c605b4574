"""Whose photograph a file says that it is."""

import re
from dataclasses import dataclass

from binocula.app.photographs import Photograph
from binocula.data.numbers import tidy
from binocula.reading.images.identities import identify

_TOKEN = re.compile(r"[^\W\d_]+|\d+")
# What cameras and people call any picture. A number beside these words counts pictures.
_ANY_PICTURE = re.compile(
    r"im|img|images?|dsc[nf]?|pxl|pic|picture|photo|photograph|capture|scan|screenshot|export|file"
    r"|fundus|retina|eye|optos|optomap|uwf|cfp|colou?r|copy|untitled|blob|anon\w*|unknown|at"
)
_DIGITS_OF_AN_ID, _WORDS_OF_AN_ID = 3, 3  # at least, and at most


@dataclass(frozen=True)
class Owner:
    """`patient` is "" where the file does not say, or may hold only a camera's counter.

    It is `clear` if it is surely an ID, and not a word about the picture or a random name.
    """

    patient: str = ""
    clear: bool = False
    tagged: bool = False


def owner_of(photograph: Photograph) -> Owner:
    file = photograph.file
    if photograph.by_pattern:
        return Owner(file.named.patient, clear=True)
    if identify([file], by_pattern=False)[0].stated:
        return Owner(file.tags.patient, clear=True, tagged=True)
    named = file.named
    # What follows the eye, as in `007_OD_2`, is a count or a visit.
    lead = named.rest[0].replace(named.date, "").strip(" _-.")
    patient = lead if _numbers(lead) else named.patient.replace(named.date, "").strip(" _-.")
    words = [token for token in _tokens(patient) if not token.isdigit()]
    if words and all(map(_ANY_PICTURE.fullmatch, words)):
        return Owner()
    if named.eye or named.minute is not None:
        return Owner(patient, clear=bool(_numbers(patient)) and len(words) <= _WORDS_OF_AN_ID)
    coded = bool(words) and len(re.sub(r"\D", "", patient)) >= _DIGITS_OF_AN_ID
    return Owner(patient * coded)


def same_id(one: str, other: str) -> bool:
    """However it is spaced, cased or padded with zeros."""
    return _tokens(one) == _tokens(other)


def contradicts(typed: str, patient: str) -> bool:
    """Either may say more than the other, as `S003 Ann Lee` does. A name contradicts no number."""
    ours, theirs = _tokens(typed), _tokens(patient)
    if not ours or not theirs or bool(_numbers(typed)) != bool(_numbers(patient)):
        return False
    if _numbers(typed)[:1] != _numbers(patient)[:1]:
        return True
    return not (set(ours) <= set(theirs) or set(theirs) <= set(ours))


def _tokens(text: str) -> list[str]:
    return [token.lstrip("0") or "0" for token in _TOKEN.findall(tidy(text))]


def _numbers(text: str) -> list[str]:
    return [token for token in _tokens(text) if token.isdigit()]
