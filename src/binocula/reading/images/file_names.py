"""What the name of an image file says: which eye, whose, and when."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from binocula.data.eyes import CLEAR_WORD, EYE_CODES_REMEDY, SPELLINGS, eye_of, parse_eye
from binocula.errors import BinoculaError
from binocula.reading.dates import Days, days_of, find_date

_SHORT_END = re.compile(
    r"(?<=[\W_\d])(re|le|r|l)(?=(?:(?<=[\W_].)\d|[ _-]\d{1,2})?$)", re.IGNORECASE
)
_SHORT_INSIDE = re.compile(r"(?:^|(?<=\d_))(re|le|r|l)(?=_| [\d(]|$)", re.IGNORECASE)
_SHORT_AFTER_STAMP = re.compile(r"(?<=[ _-])(re|le|r|l)\d?(?![^ _-])", re.IGNORECASE)
# Cameras write the patient's ID, the day and the time. Only Optos's `@` vouches for any ID.
_DAY_AND_TIME = (
    r"[ _-](?P<day>\d{4}-?\d\d-?\d\d)[ _T@-]?"
    r"(?P<hour>[0-2]\d)[-.]?(?P<minute>[0-5]\d)[-.]?[0-5]\d(?!\d)"
)
_STAMP = re.compile(r"(?P<id>.*\d.*(?=-\d{8}@)|[A-Za-z]{1,2}\d{3,}|\d+)" + _DAY_AND_TIME)
_ANY_STAMP = re.compile(r"(?P<id>.+)" + _DAY_AND_TIME)
_EXTENSION = re.compile(r"\.([A-Za-z][A-Za-z0-9]{1,4})$")
_SEPARATORS = " _-.()[]"
_eye_of_folder = lru_cache(1024)(parse_eye)


@dataclass(frozen=True)
class FileName:
    """A name taken apart.

    Attributes:
        patient: what to call the patient if nothing else does.
        rest: all of the name but its eye and a camera's time of day.
        ids: the parts that a sheet may know the patient by.
        labels: the parts that may name a visit.
        minute: a camera's time of day.
        date: the text that gave `days`.
    """

    patient: str = ""
    eye: str = ""
    visit: str = ""
    days: Days = frozenset()
    rest: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    minute: int | None = None
    date: str = ""


def split_folders(path: str) -> tuple[list[str], str, str]:
    """The folders of a path, the eye that a last folder such as `OD` names, and the file."""
    *folders, name = path.replace("\\", "/").split("/")
    eye = _eye_of_folder(folders[-1]) if folders else None
    return (folders[:-1], eye, name) if eye else (folders, "", name)


def stem_of(name: str) -> str:
    """Without its extension; the `.OD` of `007.OD` is none."""
    found = _EXTENSION.search(name)
    return name[: found.start()] if found and not parse_eye(found[1]) else name


def parse_file_name(path: str) -> FileName:
    """Reads a name like `RET002OD.jpg`, `20_right.jpg` or `007/OS.png`."""
    folders, folder_eye, name = split_folders(path)
    stem = stem_of(name)
    stamp = _STAMP.match(stem) or _ANY_STAMP.match(stem)
    if not stamp or not (days := days_of(stamp["day"])):
        return _parse_plain_name(stem, folders, folder_eye, *find_date(stem))
    tail = stem[stamp.end() :]
    eye, before, after = _around_eye(tail, _SHORT_AFTER_STAMP.search(tail))
    if stamp.re is _ANY_STAMP:
        # `MRN4001` may be an ID, and `IMG4001` a count: only a sheet that has it can tell.
        plain = _parse_plain_name(stem, folders, folder_eye, days, stamp["day"])
        return replace(plain, eye=plain.eye or eye, ids=(*plain.ids, stamp["id"]))
    rest, minute = (stamp["id"], before, after), 60 * int(stamp["hour"]) + int(stamp["minute"])
    ids = (stamp["id"], *folders)
    eye, labels = eye or folder_eye, tuple(folders)
    return FileName(stamp["id"], eye, "", days, rest, ids, labels, minute, stamp["day"])


def _parse_plain_name(
    stem: str, folders: list[str], folder_eye: str, days: Days, written: str
) -> FileName:
    eye, before, after = _around_eye(stem, _SHORT_END.search(stem) or _SHORT_INSIDE.search(stem))
    of_folders = (found for found in map(find_date, folders[::-1]) if found[0])
    days, date = (days, written) if days else next(of_folders, (days, ""))
    lead, trail = (text.replace(written, "").strip(_SEPARATORS) for text in (before, after))
    counted = bool(lead) and bool(re.search(r"[ _-][RLrl]\d$", stem))  # as in `31-R2`
    patient = "_".join(filter(None, [lead, "" if counted else trail])) or written
    # In `007/OD_1.jpg` and `007/fundus_OD.jpg` the name holds a count or a word, and no patient.
    nameless = bool(folders) and not _has_digit(lead) and len(re.sub(r"\D", "", trail)) < 3
    ids = ("_".join(filter(None, [before, after])), before, lead, *folders)
    if not nameless and not _has_digit(lead):
        ids += (trail,)
    if nameless and (_has_digit(folders[-1]) or not patient):
        ids, patient = (lead, *folders), "/".join(filter(None, [folders[-1], patient]))
    labels = (*folders, *([] if counted else [trail, *trail.split("_")]), *lead.split("_")[1:])
    return FileName(patient, eye or folder_eye, "", days, (before, after), ids, labels, None, date)


def _around_eye(text: str, short: re.Match[str] | None) -> tuple[str, str, str]:
    """The eye, and the text before and after it. A name with both eyes names neither."""
    clear = list(CLEAR_WORD.finditer(text))
    found = clear[-1] if clear else short
    if not found or len(set(map(eye_of, clear))) > 1:
        return "", text, ""
    sides = text[: found.start()], text[found.end() :]
    return eye_of(found), sides[0].strip(_SEPARATORS), sides[1].strip(_SEPARATORS)


def _has_digit(text: str) -> bool:
    return any(character.isdigit() for character in text)


class Pattern:
    """The user's own account of the names, such as `{patient}_*_{eye}.jpg`."""

    def __init__(self, text: str, eye_codes: Mapping[str, str]) -> None:
        self.text, self.eye_codes = text, eye_codes
        plain = text.replace("\\", "/").replace("{date}", "{visit}")
        self._pieces = re.split(r"(\{\w*\}|\*)", plain)
        self.fields = [piece[1:-1] for piece in self._pieces if piece.startswith("{")]
        known = {"patient", "visit", "eye", "view"} & set(self.fields)
        if "patient" not in known or len(known) < len(self.fields) or {"eye", "view"} <= known:
            raise BinoculaError(
                f"The pattern {text!r} needs {{patient}}, and may hold {{eye}} or {{view}}, "
                "{visit} and *, each field once: for example '{patient}_{eye}.jpg'."
            )
        spellings = sorted([*SPELLINGS, *eye_codes], key=len, reverse=True)
        eyes = "|".join(map(re.escape, spellings))
        self._shortest, self._longest = (self._compiled(eyes, run) for run in ("+?", "+"))
        self._any_code = self._compiled(r"[^\W_]{1,3}", "+?")

    def read(self, path: str) -> FileName:
        """`rest` is the folder that the pattern leaves out: `a/1_OD` need not go with `b/1_OS`."""
        path = path.replace("\\", "/")
        if not (found := self._shortest.search(path)):
            return FileName()
        fields, longest = found.groupdict(), self._longest.search(path) or found
        side, visit = fields.get("eye") or fields.get("view", ""), fields.get("visit", "")
        outside, folder_eye, _ = split_folders(path[: found.start()] + "/")
        eye = parse_eye(side, self.eye_codes) or side or folder_eye
        date = visit if days_of(visit) else find_date(found[0].replace(found["patient"], "", 1))[1]
        ids, rest = (found["patient"], longest["patient"]), tuple(outside)
        return FileName(ids[0], eye, visit, days_of(date), rest, ids, rest[-1:], None, date)

    def why_not(self, path: str) -> str:
        """The cause and remedy for a name that `read` makes nothing of."""
        found = self._any_code.search(path.replace("\\", "/"))
        if found and "eye" in self.fields:
            return f"has {found['eye']!r} for its eye. {EYE_CODES_REMEDY}"
        return f"does not fit the pattern {self.text!r}. Change --pattern; * stands for any text"

    def _compiled(self, eyes: str, run: str) -> re.Pattern[str]:
        expressions = {f"{{{name}}}": f"(?P<{name}>[^/]{run})" for name in self.fields}
        expressions |= {"{eye}": f"(?P<eye>{eyes})", "*": "[^/]*"}
        body = "".join(expressions.get(piece, re.escape(piece)) for piece in self._pieces)
        return re.compile(rf"(?:^|/){body}(?:\.\w+)?$", re.IGNORECASE)
