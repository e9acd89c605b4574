"""The picture in a DICOM file, in its right colours or not at all."""

import io
import struct
from typing import TYPE_CHECKING, BinaryIO

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from binocula.data.images import dicom, jpeg
from binocula.data.images.depth import Samples
from binocula.data.images.formats import check_area
from binocula.data.images.large import before_decoding
from binocula.errors import BinoculaError

if TYPE_CHECKING:
    from pydicom import Dataset

Values = NDArray[np.integer]

_REMEDY = "export it again as uncompressed RGB DICOM, or as JPEG or PNG"
_GREY = ("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR")
_YCBCR = ("YBR_FULL", "YBR_FULL_422")
_JPEG_2000_ONLY = ("YBR_ICT", "YBR_RCT")
_JPEG_START = b"\xff\xd8"
_CODESTREAM = b"\xff\x4f\xff\x51"
_YCBCR_TO_RGB = np.array([[1, 0, 1.402], [1, -0.344136, -0.714136], [1, 1.772, 0]], np.float32)


def may_need_depth(file: BinaryIO) -> bool:
    header = dicom.read_header(file)
    return header.BitsStored == 16 or header.PhotometricInterpretation == "PALETTE COLOR"


def decode(file: BinaryIO, size: int) -> Image.Image | Samples:
    from pydicom import dcmread, encaps, uid
    from pydicom.pixels.utils import pixel_array

    _check_header(header := dicom.read_header(file))
    before_decoding(header.Columns, header.Rows)
    dataset = dcmread(file)
    if "PixelData" not in dataset:
        raise BinoculaError(jpeg.TRUNCATED)
    syntax = dataset.file_meta.TransferSyntaxUID
    if not syntax.is_compressed or syntax == uid.RLELossless:
        return _samples(pixel_array(dataset, raw=True), dataset, _is_ycbcr(dataset))
    stream = next(encaps.generate_frames(dataset.PixelData, number_of_frames=1))
    if syntax in uid.JPEG2000TransferSyntaxes:
        return _from_jpeg_2000(stream, dataset)
    if stream.startswith(_JPEG_START):
        return _from_jpeg(stream, dataset, size)
    raise BinoculaError(f"it is compressed as {syntax.name}, which is not read; {_REMEDY}")


def _check_header(header: "Dataset") -> None:
    from pydicom import uid

    dicom.check_photograph(header)
    if "BitsStored" not in header:
        raise BinoculaError("it holds no picture, or is truncated")
    check_area(header.Columns, header.Rows)
    colours = header.PhotometricInterpretation
    known: tuple[str, ...] = _GREY if header.SamplesPerPixel == 1 else ("RGB", *_YCBCR)
    if header.file_meta.TransferSyntaxUID in uid.JPEG2000TransferSyntaxes:
        known += _JPEG_2000_ONLY
    if colours not in known:
        raise BinoculaError(f"its colours are stored as {colours}, which is not read; {_REMEDY}")
    if header.get("PixelRepresentation"):
        raise BinoculaError(f"its values are signed, so black is not defined; {_REMEDY}")
    bits = header.BitsStored
    if not 1 < bits <= 16 or header.get("HighBit", bits - 1) != bits - 1:
        raise BinoculaError(f"its {bits}-bit values are stored in an unusual way; {_REMEDY}")


def _from_jpeg(stream: bytes, dataset: "Dataset", size: int) -> Image.Image | Samples:
    jpeg.check_closed(stream)
    frame = jpeg.read_frame(stream)
    _check_shape(frame.shape, dataset)
    coloured, ycbcr = dataset.SamplesPerPixel == 3, _is_ycbcr(dataset)
    if coloured and frame.lossy:
        ycbcr = _lossy_is_ycbcr(frame, dataset)
        if frame.precision == 8:
            return _by_pillow(stream, "YCbCr" if ycbcr else "RGB", size)
    if "JPEG-LS" in dataset.file_meta.TransferSyntaxUID.name:
        values = imagecodecs.jpegls_decode(stream)
        if values.shape == (3, *frame.shape):
            values = np.moveaxis(values, 0, 2)
    else:
        unconverted = "RGB" if coloured else None
        values = imagecodecs.jpeg8_decode(stream, colorspace=unconverted, outcolorspace=unconverted)
        jpeg.check_rows(values[0], values[-1], frame.precision)
    return _samples(values, dataset, ycbcr)


def _lossy_is_ycbcr(frame: jpeg.Frame, dataset: "Dataset") -> bool:
    """Either the tag or the stream's markers can be the untrue one, so neither wins alone."""
    if frame.subsampled and frame.marked != "RGB":  # only chroma is subsampled
        return True
    if frame.marked and (frame.marked == "YCbCr") != _is_ycbcr(dataset):
        raise _contradiction(dataset)
    return _is_ycbcr(dataset)


def _by_pillow(stream: bytes, stored_as: str, size: int) -> Image.Image:
    image = Image.open(io.BytesIO(stream), formats=["JPEG"])
    if image.mode == "RGB":  # otherwise the decoder guesses the colour space from the markers
        image.tile = [tile._replace(args=("RGB", stored_as)) for tile in image.tile]
    jpeg.check_filled(jpeg.drafted(image, size))
    return image if image.mode == "RGB" else image.convert("RGB")


def _from_jpeg_2000(stream: bytes, dataset: "Dataset") -> Samples:
    jpeg.check_closed(stream)
    start = stream.index(_CODESTREAM)
    right, bottom, left, top = struct.unpack_from(">4I", stream, start + 8)
    _check_shape((bottom - top, right - left), dataset)
    if _is_ycbcr(dataset):
        # In each of these cases the decoder may convert colours itself.
        boxed, subsampled = start > 0, len(set(stream[start + 43 : start + 51 : 3])) > 1
        transformed = stream[stream.index(b"\xff\x52", start + 51) + 8]
        if boxed or subsampled or transformed:
            raise _contradiction(dataset)
    return _samples(imagecodecs.jpeg2k_decode(stream), dataset, _is_ycbcr(dataset))


def _samples(values: Values, dataset: "Dataset", ycbcr: bool) -> Samples:
    from pydicom.pixels.processing import apply_color_lut

    if values.dtype.kind != "u" or np.atleast_3d(values).shape[2] != dataset.SamplesPerPixel:
        raise _contradiction(dataset)
    colours, bits = dataset.PhotometricInterpretation, min(dataset.BitsStored, 8 * values.itemsize)
    if colours == "PALETTE COLOR":
        if not dataset.file_meta.TransferSyntaxUID.is_little_endian:
            raise BinoculaError(f"its palette is big-endian, which is not read; {_REMEDY}")
        values = apply_color_lut(values, dataset)[..., :3]
        bits = 8 * values.itemsize
    if ycbcr:
        centred = values - np.array([0, 1, 1], np.float32) * 2 ** (bits - 1)
        values = (centred @ _YCBCR_TO_RGB.T).round().clip(0, 2**bits - 1).astype(values.dtype)
    return Samples(values, bits if bits < 16 else None, inverted=colours == "MONOCHROME1")


def _is_ycbcr(dataset: "Dataset") -> bool:
    return dataset.PhotometricInterpretation in _YCBCR


def _check_shape(shape: tuple[int, int], dataset: "Dataset") -> None:
    if shape != (dataset.Rows, dataset.Columns):
        raise BinoculaError(f"its picture is not of the size that its tags give; {_REMEDY}")


def _contradiction(dataset: "Dataset") -> BinoculaError:
    tag = dataset.PhotometricInterpretation
    return BinoculaError(f"its colour tag ({tag}) contradicts its picture data; {_REMEDY}")
