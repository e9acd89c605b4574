"""A status of `predict` as a nurse needs it: the likely cause, and what to do."""

import re
from dataclasses import dataclass

from binocula.app.wording import capitalised, inside, label, measured_label, view_name
from binocula.outcomes import SE, Layout

REFUSED, WARNING, INFO = "refused", "warning", "info"
UNREAD = "the browser could not send the file"
TOO_LARGE = "this patient's files are over the limit of an upload"

_AGAIN = "Photograph the eye again."
_EXPORT = "Export it from the camera again, as a colour JPEG or PNG."
_OWN_CAMERA = "Use the usual camera, and its own export without editing."
_TRUST_LESS = "Treat the figures as less certain, and measure the eye if it matters."
_ASK = "Tell whoever set up this page."

# A pattern in the status, its cause and its remedy. The first that is found applies.
_OF_THE_PICTURE = [
    (
        "nearly blank",
        "The picture shows almost nothing: a blink, a covered lens or no flash.",
        "Ask the patient to open the eye wide, and photograph it again.",
    ),
    (
        "far grainier",
        "The picture is very grainy: too little light, or a photograph of a print or screen.",
        "Photograph the eye again in a darker room, and use the camera's own file.",
    ),
    (
        "far brighter",
        "The picture is far too bright: glare, too strong a flash, or a page of a report.",
        "Lower the flash and photograph the eye again, or choose the photograph's own file.",
    ),
    (
        "it is blurred",
        "The picture is blurred: poor focus, movement, a cloudy lens or a very small file.",
        "Focus and photograph the eye again. If it stays blurred, have the eye examined.",
    ),
    ("it is grey", "The picture is black and white.", "Choose the colour photograph of this eye."),
    (
        "colours are unlike",
        "The colours are unusual: another camera, a filter, or a picture of something else.",
        _OWN_CAMERA,
    ),
    (
        "field is shaped",
        "The lit area has an unusual shape: a lid or lashes in the way, a cropped picture, or "
        "another camera.",
        "Hold the lids open and photograph the eye again with the usual camera; do not crop it.",
    ),
    (
        "from another camera",
        "The model learnt from no picture like this: another camera, or an unusual eye.",
        f"{_OWN_CAMERA} If you did, have the eye examined.",
    ),
]
_OF_THE_FILE = [
    (
        r"it is (?P<kind>.*), not a colour fundus",
        "This is {kind}, not a colour photograph of the retina.",
        "Choose the colour photograph of this eye.",
    ),
    (
        "also given as another patient's",
        "Another patient in this folder has the very same picture.",
        "Photograph both patients again.",
    ),
    ("is not a JPEG", "This file is not a picture that can be read.", _EXPORT),
    (
        "is empty|truncated|damaged|cannot be read",
        "The file is damaged, or was not copied whole.",
        "Copy or export it from the camera again.",
    ),
    ("shows both eyes|several frames", "The file holds more than one picture.", _EXPORT),
    ("over the limit", "The file is too large.", "Export it from the camera again, as a JPEG."),
    (
        "were assumed to be",
        "The file does not say how bright it should be, so that was estimated.",
        f"Check that the picture looks as usual. {_ASK}",
    ),
    ("is read as .*-bit|bits that it declares", "The file's brightness cannot be read.", _EXPORT),
    (
        "not read;|not defined;|unusual way|tags give|save it",
        "The file is saved in a form that cannot be read.",
        _EXPORT,
    ),
    (UNREAD, "The file could not be read from the folder.", "Drop the folder again."),
]
_OF_THE_EXAM = [
    (
        "the eye of .* is in doubt",
        "The file's name, folder or tag disagree on which eye this is.",
        "Correct the name, or screen this patient alone.",
    ),
    (
        "does not fit the pattern|for its eye|its view is not one of",
        "The file's name is not of the form that this page was set up for.",
        "Rename the file, or screen this patient alone.",
    ),
    (
        r"its eye is not named, and was taken as (?P<eye>\w+)",
        "Nothing names this eye. From the picture, it was taken as the {eye}.",
        "Check that this is right.",
    ),
    (
        "looks like the other eye",
        "The optic disc lies on the side that is usual for the other eye.",
        "Check which eye this is, and that the picture is not mirrored.",
    ),
    (
        r"the photographs of (?P<eye>.+?) disagree",
        "The photographs of the {eye} give very different results.",
        "Check that all are of this patient and this day.",
    ),
    ("other photographs were used", "A better photograph of this eye was used instead.", ""),
    (
        r"the measured (?P<typed>.+?)(?: of (?P<eye>\w+))? \((?P<value>.*?)\) contradicts",
        "The {typed} ({value}) does not fit the photographs or the other values, so it was not "
        "used.",
        "Check its sign and eye. After refractive or cataract surgery, leave the field empty.",
    ),
    (
        r"the measured (?P<typed>.+?) \(.*no known grade",
        "The {typed} is no grade that the model knows, so it was not used.",
        "Check the value.",
    ),
    (
        r"trained on no (?P<eye>.+) image",
        "The model never learnt from a photograph of the {eye}.",
        _TRUST_LESS,
    ),
    (
        r"^(?P<name>.+) is outside the training range",
        "The {name} is beyond that of any patient whom the model learnt from.",
        _TRUST_LESS,
    ),
    (
        "no better than the mean",
        "This model has not been shown to do better than guessing the average.",
        f"Do not rely on this result. {_ASK}",
    ),
]
_ADVICE = [*_OF_THE_EXAM, *_OF_THE_FILE, *_OF_THE_PICTURE]
# Two warnings have a semicolon of their own.
_BETWEEN_WARNINGS = re.compile(r"; (?!--|one may be of)")
_OPTION = re.compile(r"[.;,] [^.;]*--\w.*")


@dataclass(frozen=True)
class Note:
    level: str
    cause: str
    action: str = ""


def notes_on(layout: Layout, status: str) -> list[Note]:
    if status == "ok":
        return []
    level, _, text = status.partition(": ")
    reasons = [text] if level == REFUSED else _BETWEEN_WARNINGS.split(text)
    return list(dict.fromkeys(_note(layout, level, reason) for reason in reasons))


def _note(layout: Layout, level: str, reason: str) -> Note:
    for pattern, cause, action in _ADVICE:
        if found := re.search(pattern, reason):
            cause = cause.format_map(_in_words(layout, found))
            if "close to being refused" in reason:
                cause = f"Only just usable. {cause}"
            return Note(level, cause, action)
    cause = f"{capitalised(_OPTION.sub('', reason))}."
    return Note(level, cause, _AGAIN if level == REFUSED else _TRUST_LESS)


def _in_words(layout: Layout, found: re.Match[str]) -> dict[str, str]:
    parts = found.groupdict("")
    eye, name, typed = (parts.get(key, "") for key in ("eye", "name", "typed"))
    whose = f" of the {view_name(layout, eye)}" * bool(eye)
    value = parts.get("value", "").replace("-", "−")
    return parts | {
        "eye": view_name(layout, eye),
        "name": inside(label(layout, name)) if name else "",
        "typed": inside(measured_label(layout, typed)) + whose if typed else "",
        "value": f"+{value}" if typed == SE and value[0].isdigit() and value != "0.00 D" else value,
    }
