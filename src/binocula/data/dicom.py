"""Ophthalmic photographs in DICOM files."""

from contextlib import suppress
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
from numpy.typing import NDArray

from binocula.data.eyes import Identity
from binocula.errors import BinoculaError

if TYPE_CHECKING:
    from pydicom import Dataset

_VISIBLE_LIGHT = "1.2.840.10008.5.1.4.1.1.77.1.5."
_PHOTOGRAPHS = {_VISIBLE_LIGHT + last for last in "1256"}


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


def file_identity(file: BinaryIO) -> Identity:
    """Whose eye a file's tags say it is. A damaged file is reported when its pixels are read."""
    with suppress(Exception):
        if is_dicom(file):
            header = read_header(file)
            eye = {"R": "OD", "L": "OS"}.get(_laterality(header), "")
            return Identity(
                str(header.get("PatientID") or ""), eye, str(header.get("StudyDate") or "")
            )
    return Identity()


def check_photograph(header: "Dataset") -> None:
    kind = header.get("SOPClassUID")
    if kind == _VISIBLE_LIGHT + "4":
        raise BinoculaError("it is an OCT scan, not a photograph")
    if kind not in _PHOTOGRAPHS:
        name = getattr(kind, "name", "no SOP class")
        raise BinoculaError(f"it is DICOM, but not an ophthalmic photograph ({name})")
    if _laterality(header) == "B":
        raise BinoculaError("it shows both eyes (laterality B)")
    if int(header.get("NumberOfFrames") or 1) > 1:
        raise BinoculaError(f"it holds several frames ({header.NumberOfFrames})")


def read_pixels(file: BinaryIO, header: "Dataset") -> tuple[NDArray[np.integer], int]:
    """The picture as grey or RGB (pydicom converts YBR), and its bits a sample."""
    from pydicom import dcmread
    from pydicom.pixels.processing import apply_color_lut

    dataset = dcmread(file)
    if "PlanarConfiguration" in dataset and dataset.file_meta.TransferSyntaxUID.is_compressed:
        dataset.PlanarConfiguration = 0  # the codec, not this tag, sets the order of the samples
    pixels, bits = dataset.pixel_array, int(header.BitsStored)
    if header.PhotometricInterpretation == "PALETTE COLOR":
        pixels = apply_color_lut(pixels, dataset)
        bits = 8 * pixels.itemsize
    return pixels, bits


def _laterality(header: "Dataset") -> str:
    return str(header.get("ImageLaterality") or header.get("Laterality") or "")
