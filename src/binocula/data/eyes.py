"""The ways in which cells, headers and titles say which eye."""

import re
import unicodedata
from collections.abc import Mapping

_CLEAR = dict.fromkeys(("od", "right", "右眼", "右"), "OD")
_CLEAR |= dict.fromkeys(("os", "og", "left", "左眼", "左"), "OS")
_SHORT = {"r": "OD", "re": "OD", "rt": "OD", "l": "OS", "le": "OS", "lt": "OS"}
SPELLINGS = _CLEAR | _SHORT
EYE_CODES_REMEDY = "Say what the codes mean, as in --eye-codes 1=OD,2=OS"
CLEAR_WORD = re.compile(
    r"(?<![a-z])(od|os|og|right|left)(?:[ _-]?eye)?(?![a-z])|(右眼|左眼|[右左](?![\u4e00-\u9fff]))",
    re.IGNORECASE,
)
_SHORT_IN_HEADER = re.compile(
    r"^(re|le|rt|lt|r|l)(?: eye)?(?![a-z])|(?<![a-z])(re|le|rt|lt|r|l)\)?(?= *(\(.*\))?$)",
    re.IGNORECASE,
)


def parse_eye(text: str, codes: Mapping[str, str] | None = None) -> str | None:
    """OD or OS for a cell such as `R`, `right eye`, `O.D.` or `OD (right)`, or one of `codes`."""
    text = unicodedata.normalize("NFKC", text).casefold()
    if codes and (coded := codes.get(re.sub(r"[.,]0+$", "", text))):
        return coded
    words = re.findall(r"[^\W_]+", text.replace(".", ""))
    eyes = {SPELLINGS.get(word.removesuffix("eye")) for word in words if word != "eye"}
    return eyes.pop() if len(eyes) == 1 else None


def eye_of(word: re.Match[str]) -> str:
    return SPELLINGS[(word[1] or word[2]).lower()]


def split_eye(header: str) -> tuple[str | None, str]:
    """The eye that a header such as `SE_OD` or `Left-Fundus` names, and the rest of it."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"\bO\.([DS])\b\.?", r"O\1", header))
    if found := CLEAR_WORD.search(spaced) or _SHORT_IN_HEADER.search(spaced):
        return eye_of(found), f"{spaced[: found.start()]} {spaced[found.end() :]}".strip()
    return None, header


def eye_in_title(title: str, one_of_several: bool) -> str | None:
    """The eye of a whole file or worksheet, such as `patient_data_od`. `R` alone is not enough."""
    eye, rest = split_eye(re.sub(r"(?i)mac[ _-]os", "", title))
    clear = one_of_several or CLEAR_WORD.search(title)
    return eye if clear and split_eye(rest)[0] in (None, eye) else None
