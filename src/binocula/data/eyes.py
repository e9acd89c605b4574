"""The ways in which cells, headers and file names say which eye, and whose."""

import re
import unicodedata
from dataclasses import dataclass, field

from binocula.errors import BinoculaError

_CLEAR = dict.fromkeys(("od", "right", "右眼", "右"), "OD")
_CLEAR |= dict.fromkeys(("os", "og", "left", "左眼", "左"), "OS")
_SHORT = {"r": "OD", "re": "OD", "rt": "OD", "l": "OS", "le": "OS", "lt": "OS"}
_SPELLINGS = _CLEAR | _SHORT
_CLEAR_WORD = re.compile(
    r"(?<![a-z])(od|os|og|right|left)(?:[ _-]?eye)?(?![a-z])|(右眼|左眼|[右左](?![\u4e00-\u9fff]))",
    re.IGNORECASE,
)
_SHORT_END = re.compile(r"(?<=[\W_\d])(re|le|r|l)(?:(?<=[\W_].)\d|[ _-]\d{1,2})?$", re.IGNORECASE)
_SHORT_INSIDE = re.compile(r"(?:^|(?<=\d_))(re|le|r|l)(?=_| [\d(]|$)", re.IGNORECASE)
_SHORT_IN_HEADER = re.compile(
    r"^(re|le|rt|lt|r|l)(?: eye)?(?![a-z])|(?<![a-z])(re|le|rt|lt|r|l)\)?(?= *(\(.*\))?$)",
    re.IGNORECASE,
)
_OPTOS_TIME = re.compile(r"-(\d{8})@\d{6}$")
_SEPARATORS = " _-.()[]"


def parse_eye(text: str) -> str | None:
    """OD or OS for a cell such as `R`, `right eye`, `O.D.` or `OD (right)`."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold().replace(".", ""))
    eyes = {_SPELLINGS.get(word.removesuffix("eye")) for word in words if word != "eye"}
    return eyes.pop() if len(eyes) == 1 else None


def split_eye(header: str) -> tuple[str | None, str]:
    """The eye that a header such as `SE_OD` or `Left-Fundus` names, and the rest of it."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"\bO\.([DS])\b\.?", r"O\1", header))
    if found := _CLEAR_WORD.search(spaced):
        return _CLEAR[(found[1] or found[2]).lower()], _without(found, spaced)
    if found := _SHORT_IN_HEADER.search(spaced):
        return _SHORT[(found[1] or found[2]).lower()], _without(found, spaced)
    return None, header


def eye_in_title(title: str, one_of_several: bool) -> str | None:
    """The eye of a whole file or worksheet, such as `patient_data_od`. `R` alone is not enough."""
    eye, rest = split_eye(re.sub(r"(?i)mac[ _-]os", "", title))
    clear = one_of_several or _CLEAR_WORD.search(title)
    return eye if clear and split_eye(rest)[0] in (None, eye) else None


@dataclass(frozen=True)
class Identity:
    """`rival` is another reading of who the patient is, such as the folder's name."""

    patient: str = ""
    eye: str = ""
    visit: str = ""
    rival: str = field(default="", compare=False)


def split_folders(path: str) -> tuple[list[str], str, str]:
    """The folders of a path, the eye that a last folder such as `OD` names, and the file."""
    *folders, name = path.replace("\\", "/").split("/")
    eye = parse_eye(folders[-1]) if folders else None
    return (folders[:-1], eye, name) if eye else (folders, "", name)


def parse_file_name(path: str) -> Identity:
    """The patient and eye in a name like `RET002OD.jpg`, `20_right.jpg` or `007/OS.png`."""
    folders, folder_eye, name = split_folders(path)
    folder = folders[-1] if folders else ""
    stem = re.sub(r"\.[A-Za-z][A-Za-z0-9]{1,4}$", "", name)
    clear = list(_CLEAR_WORD.finditer(stem))
    found = clear[-1] if clear else _SHORT_END.search(stem) or _SHORT_INSIDE.search(stem)
    if not found or len({_CLEAR[(word[1] or word[2]).lower()] for word in clear}) > 1:
        return Identity(stem, folder_eye, rival=folder)
    eye = _SPELLINGS[(found[1] or found[2]).lower()]
    before, after = stem[: found.start()].strip(_SEPARATORS), stem[found.end() :].strip(_SEPARATORS)
    if taken := _OPTOS_TIME.search(before):
        return Identity(before[: taken.start()], eye, taken[1], folder)
    dated = before and re.fullmatch(r"(19|20)\d\d-?\d\d-?\d\d", after)
    # In `007/OD_1.jpg` and `007/fundus_OD.jpg` the name holds a count or a word, and no patient.
    nameless = not re.search(r"\d", before) if before else len(after) < 3
    patient = folder if nameless and re.search(r"\d", folder) else before or after or folder
    return Identity(patient, eye, after if dated else "", "" if patient == folder else folder)


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Turns `{patient}_*_{eye}.jpg` into an expression for the end of a path."""
    eye = "|".join(sorted(_SPELLINGS, key=len, reverse=True))
    fields = {
        "{patient}": "(?P<patient>[^/]+?)",
        "{visit}": "(?P<visit>[^/]+?)",
        "{eye}": f"(?P<eye>{eye})",
        "{view}": "(?P<eye>[^/]+?)",
        "*": "[^/]*",
    }
    pieces = re.split(r"(\{\w*\}|\*)", pattern.replace("\\", "/"))
    named = [piece for piece in pieces if piece.startswith("{")]
    if "{patient}" not in named or len(set(named) & set(fields)) < len(named):
        raise BinoculaError(
            f"The pattern {pattern!r} needs {{patient}}, and may hold {{eye}} or {{view}}, "
            "{visit} and *, each field once: for example '{patient}_{eye}.jpg'."
        )
    body = "".join(fields.get(piece, re.escape(piece)) for piece in pieces)
    return re.compile(rf"(?:^|/){body}(?:\.\w+)?$", re.IGNORECASE)


def match_pattern(pattern: re.Pattern[str], path: str) -> Identity:
    found = pattern.search(path.replace("\\", "/"))
    fields = found.groupdict() if found else {}
    greedy = re.search(pattern.pattern.replace("+?", "+"), path.replace("\\", "/"), re.IGNORECASE)
    eye, rival = fields.get("eye", ""), greedy["patient"] if greedy else ""
    return Identity(
        fields.get("patient", ""), parse_eye(eye) or eye, fields.get("visit", ""), rival
    )


def _without(found: re.Match[str], text: str) -> str:
    return f"{text[: found.start()]} {text[found.end() :]}".strip()
