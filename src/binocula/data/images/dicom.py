"""What a DICOM file's tags say: whose eye it shows, and whether it is a fundus photograph."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, BinaryIO

from binocula.errors import BinoculaError

if TYPE_CHECKING:
    from pydicom import Dataset

_STORAGE = "1.2.840.10008.5.1.4.1.1."
_OPHTHALMIC = {_STORAGE + "77.1.5." + last for last in "1256"}
_TOMOGRAPHY = _STORAGE + "77.1.5.4"
# VL Photographic and Secondary Capture hold pictures of any kind, so the modality decides.
_GENERAL = {_STORAGE + last for last in ("77.1.4", "7", "7.2", "7.3", "7.4")}
_CAMERA_MODALITIES = {"OP", "XC", "OT", "SC", ""}
_DATES = ("StudyDate", "AcquisitionDate", "ContentDate", "AcquisitionDateTime")
_OTHER_IMAGE_TYPES = {
    "an angiogram": r"\b(F?FAG?|ICGA?|OCTA|FLUO|FLUORESCEIN|INDOCYANINE|ANGIO\w*)\b",
    "an autofluorescence image": r"\b(FAF\w*|(B|G|N?IR)?AF|AUTO ?FLUO\w*)\b",
    "a red-free image": r"\b(RED ?FREE|RF)\b",
    "an infrared image": r"\b(N?IR|INFRA ?RED)\b",
    "a report": r"\bREPORT\b",
}


@dataclass(frozen=True)
class Tags:
    """Each is "" where the file does not say.

    Attributes:
        eye: OD or OS.
        date: of the study, else of the image, as YYYYMMDD.
        person: the patient's name, birth date and sex, and the ID's issuer, joined.
        study: the study's unique identifier.
        other: what the file is if not a fundus photograph, such as "an OCT scan".
    """

    patient: str = ""
    eye: str = ""
    date: str = ""
    person: str = ""
    study: str = ""
    other: str = ""


def is_dicom(file: BinaryIO) -> bool:
    file.seek(128)
    found = file.read(4) == b"DICM"
    file.seek(0)
    return found


def read_header(file: BinaryIO) -> "Dataset":
    from pydicom import dcmread

    header = dcmread(file, stop_before_pixels=True)
    file.seek(0)
    return header


def file_tags(file: BinaryIO) -> Tags:
    """Empty for any other file. A damaged one is reported when its pixels are read."""
    with suppress(Exception):
        if is_dicom(file):
            header = read_header(file)
            return Tags(
                patient=_text(header, "PatientID"),
                eye={"R": "OD", "L": "OS"}.get(_laterality(header), ""),
                date=_date(header),
                person=_person(header),
                study=_text(header, "StudyInstanceUID"),
                other=_other_kind(header),
            )
    return Tags()


def check_photograph(header: "Dataset") -> None:
    if other := _other_kind(header):
        raise BinoculaError(f"it is {other}, not a colour fundus photograph")
    if _laterality(header) == "B":
        raise BinoculaError("it shows both eyes (laterality B)")
    if _frames(header) > 1:
        raise BinoculaError(f"it holds several frames ({_frames(header)})")


def _other_kind(header: "Dataset") -> str:
    kind = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")
    modality = _text(header, "Modality")
    one_colour_frame = header.get("SamplesPerPixel") == 3 and _frames(header) == 1
    if not kind or kind in _OPHTHALMIC or (modality == "OP" and one_colour_frame):
        return _other_technique(header)
    if kind == _TOMOGRAPHY or modality in ("OPT", "OCT"):
        return "an OCT scan"
    if kind not in _GENERAL:
        return f"another kind of DICOM file ({kind.name})"
    if modality not in _CAMERA_MODALITIES:
        return f"an image of modality {modality}"
    return _other_technique(header)


def _other_technique(header: "Dataset") -> str:
    image_type = re.sub(r"[\W_]+", " ", _text(header, "ImageType").upper())
    for technique, words in _OTHER_IMAGE_TYPES.items():
        if re.search(words, image_type):
            return technique
    if header.get("ContrastBolusAgentSequence"):
        return "an angiogram"
    return "a scanned document" if _text(header, "ConversionType") == "SD" else ""


def _date(header: "Dataset") -> str:
    dates = (re.sub(r"\D", "", _text(header, keyword))[:8] for keyword in _DATES)
    return next((date for date in dates if len(date) == 8), "")


def _person(header: "Dataset") -> str:
    name = _text(header, "PatientName").strip("^= ").upper()
    others = ("PatientBirthDate", "PatientSex", "IssuerOfPatientID")
    parts = [name, *(_text(header, keyword) for keyword in others)]
    return "|".join(parts) if any(parts) else ""


def _frames(header: "Dataset") -> int:
    return int(header.get("NumberOfFrames") or 1)


def _laterality(header: "Dataset") -> str:
    return _text(header, "ImageLaterality") or _text(header, "Laterality")


def _text(header: "Dataset", keyword: str) -> str:
    return str(header.get(keyword) or "").strip()
