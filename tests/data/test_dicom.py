import io
import shutil
import subprocess

import imagecodecs
import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset, dcmread, encaps, uid
from pydicom.dataset import FileMetaDataset

from binocula import BinoculaError
from binocula.data.images import dicom
from binocula.data.images.preparation import prepare

Y, X = np.mgrid[:64, :64]
PIXELS = np.stack([150 + X, 50 + Y, 20 + (X + Y) // 4], axis=2).astype(np.uint8)
YCBCR = np.asarray(Image.fromarray(PIXELS).convert("YCbCr"))
GREY = PIXELS[..., 0]
DEEP = PIXELS.astype(np.uint16) << 4
STORAGE = "1.2.840.10008.5.1.4.1.1."
needs_dcmtk = pytest.mark.skipif(not shutil.which("img2dcm"), reason="needs dcmtk")


def made(pixels=PIXELS, colours="RGB", bits=8, stream=None, syntax=uid.JPEGBaseline8Bit, **tags):
    data = Dataset()
    data.file_meta = FileMetaDataset()
    data.SOPClassUID = STORAGE + "77.1.5.1"
    data.set_pixel_data(pixels, "RGB" if pixels.ndim == 3 else "MONOCHROME2", bits)
    data.PhotometricInterpretation = colours
    if stream:
        data.PixelData = encaps.encapsulate([bytes(stream)], fragments_per_frame=2)
        data.file_meta.TransferSyntaxUID = syntax
    data.update(tags)
    file = io.BytesIO()
    data.save_as(file, enforce_file_format=True)
    return file


def jpeg(marker=None, pixels=PIXELS, **options):
    """`marker` replaces the stream's first segment: JFIF, or Adobe's under `keep_rgb`."""
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", **{"quality": 95, "subsampling": 0} | options)
    stream = file.getvalue()
    rest = stream[4 + int.from_bytes(stream[4:6]) :]
    return stream if marker is None else stream[:2] + marker + rest


def adobe(transform):
    return b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00" + bytes([transform])


def numbered(stream):
    """With its components named 1, 2, 3 in place of R, G, B."""
    frame = stream.replace(b"R\x11\x00G\x11\x00B", b"\x01\x11\x00\x02\x11\x00\x03")
    return frame.replace(b"R\x00G\x00B", b"\x01\x00\x02\x00\x03")


def lossless(pixels=PIXELS):
    return imagecodecs.jpeg8_encode(pixels, lossless=True, colorspace="RGB", outcolorspace="RGB")


def jpeg_2000(colours, pixels=PIXELS, mct=True, keep=None):
    stream = imagecodecs.jpeg2k_encode(pixels, codecformat="j2k", mct=mct, reversible=True)
    return made(pixels, colours, stream=stream[:keep], syntax=uid.JPEG2000)


def palette(top):
    tags = {}
    for colour, share in zip(("Red", "Green", "Blue"), top, strict=True):
        tags[f"{colour}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        tags[f"{colour}PaletteColorLookupTableData"] = (
            (np.arange(256) * 257 * share).astype("<u2").tobytes()
        )
    return made(GREY, "PALETTE COLOR", **tags)


def assert_shows(source, pixels=PIXELS, tolerance=1.5):
    assert np.abs(prepare(source, 64).astype(float) - np.atleast_3d(pixels)).mean() <= tolerance


JFIF = jpeg()[2:20]
READ = {
    "Adobe YCbCr": lambda: made(colours="YBR_FULL_422", stream=jpeg(adobe(1), subsampling=1)),
    "Adobe YCbCr, full": lambda: made(colours="YBR_FULL", stream=jpeg(adobe(1))),
    "Adobe RGB": lambda: made(stream=numbered(jpeg(keep_rgb=True))),
    "RGB by its components": lambda: made(stream=jpeg(b"", keep_rgb=True)),
    "RGB components beside JFIF": lambda: made(stream=jpeg(JFIF, keep_rgb=True)),
    "RGB by the tag alone": lambda: made(stream=numbered(jpeg(b"", keep_rgb=True))),
    "YCbCr by the tag alone": lambda: made(colours="YBR_FULL", stream=jpeg(b"")),
    "subsampled, tagged RGB": lambda: made(stream=jpeg(subsampling=2)),
    "subsampled and bare, tagged RGB": lambda: made(stream=jpeg(b"", subsampling=1)),
    "progressive": lambda: made(colours="YBR_FULL", stream=jpeg(progressive=True)),
    "raw YCbCr": lambda: made(YCBCR, "YBR_FULL"),
    "raw YCbCr of 12 bits": lambda: made(YCBCR.astype(np.uint16) << 4, "YBR_FULL", 12),
    "raw 4:2:2": lambda: made(
        colours="YBR_FULL_422",
        PixelData=np.dstack([YCBCR[..., 0].reshape(64, 32, 2), YCBCR[:, ::2, 1:]]).tobytes(),
    ),
    "lossless YCbCr": lambda: made(YCBCR, "YBR_FULL", 8, lossless(YCBCR), uid.JPEGLosslessSV1),
    "JPEG 2000 RCT": lambda: jpeg_2000("YBR_RCT"),
    "JPEG 2000 ICT": lambda: jpeg_2000("YBR_ICT"),
    "JPEG 2000 transformed, tagged RGB": lambda: jpeg_2000("RGB"),
    "JPEG 2000 YCbCr": lambda: jpeg_2000("YBR_FULL", YCBCR, mct=False),
    "10 bits": lambda: made(DEEP >> 2, bits=10),
    "VL photograph": lambda: made(SOPClassUID=STORAGE + "77.1.4", Modality="XC"),
    "a photograph in OCT's class": lambda: made(SOPClassUID=STORAGE + "77.1.5.4", Modality="OP"),
    "typed as colour": lambda: made(ImageType=["ORIGINAL", "PRIMARY", "", "COLOR"]),
}


@pytest.mark.parametrize("form", READ)
def test_the_right_colours(form):
    assert_shows(READ[form]())


def test_grey_and_palette():
    assert_shows(made(255 - GREY, "MONOCHROME1"), GREY, 0)
    assert_shows(made(4095 - DEEP[..., 0], "MONOCHROME1", 12), GREY, 0)
    assert_shows(made(GREY, "MONOCHROME2", stream=jpeg(pixels=GREY)), GREY)
    assert_shows(palette((1, 0.5, 0.25)), GREY[..., None] * np.array([1, 0.5, 0.25]))


def test_a_large_jpeg_is_decoded_as_it_is_outside_dicom():
    large = np.asarray(Image.fromarray(PIXELS).resize((512, 512)))
    stream = jpeg(pixels=large, subsampling=1)
    inside = prepare(made(large, "YBR_FULL_422", stream=stream), 32)
    np.testing.assert_array_equal(inside, prepare(io.BytesIO(stream), 32))


def cut(stream, syntax, end=b"", colours="RGB"):
    return made(colours=colours, stream=bytes(stream[: len(stream) * 3 // 4]) + end, syntax=syntax)


REFUSED = [
    ("contradicts", lambda: made(stream=jpeg())),
    ("contradicts", lambda: made(stream=jpeg(adobe(1)))),
    ("contradicts", lambda: made(colours="YBR_FULL_422", stream=jpeg(keep_rgb=True))),
    ("contradicts", lambda: made(colours="YBR_FULL", stream=jpeg(b"", keep_rgb=True))),
    ("contradicts", lambda: jpeg_2000("YBR_FULL")),
    ("contradicts", lambda: made(GREY, "MONOCHROME2", stream=jpeg())),
    ("YBR_PARTIAL_422", lambda: made(colours="YBR_PARTIAL_422", stream=jpeg(subsampling=1))),
    ("YBR_PARTIAL_420", lambda: made(colours="YBR_PARTIAL_420")),
    ("YBR_ICT", lambda: made(YCBCR, "YBR_ICT")),
    ("signed", lambda: made(DEEP[..., 0].astype(np.int16) - 2048, "MONOCHROME2", 12)),
    ("unusual", lambda: made(DEEP << 4, bits=16, BitsStored=12)),
    ("size", lambda: made(colours="YBR_FULL", stream=jpeg(), Rows=32)),
    ("truncated", lambda: cut(jpeg(), uid.JPEGBaseline8Bit, colours="YBR_FULL")),
    ("truncated", lambda: cut(jpeg(), uid.JPEGBaseline8Bit, b"\xff\xd9", "YBR_FULL")),
    ("truncated", lambda: cut(lossless(), uid.JPEGLosslessSV1)),
    ("truncated", lambda: cut(lossless(), uid.JPEGLosslessSV1, b"\xff\xd9")),
    ("cannot be read", lambda: cut(imagecodecs.jpegls_encode(PIXELS), uid.JPEGLSLossless)),
    ("cannot be read", lambda: jpeg_2000("YBR_RCT", keep=-50)),
]


@pytest.mark.parametrize(("reason", "make"), REFUSED)
def test_doubtful_pixels_are_refused(reason, make):
    file = make()
    with pytest.raises(BinoculaError, match=reason):
        prepare(file, 64)


@pytest.mark.parametrize(
    ("tags", "other"),
    [
        ({"ImageType": ["ORIGINAL", "PRIMARY", "", "FA"]}, "an angiogram"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "ICG"]}, "an angiogram"),
        ({"ContrastBolusAgentSequence": [Dataset()]}, "an angiogram"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "", "FAF"]}, "an autofluorescence image"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "OPTOMAPPLUS AF"]}, "an autofluorescence image"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "", "RED_FREE"]}, "a red-free image"),
        ({"SOPClassUID": STORAGE + "77.1.5.4", "Modality": "OPT"}, "an OCT scan"),
        ({"SOPClassUID": STORAGE + "7", "Modality": "OPT"}, "an OCT scan"),
        ({"SOPClassUID": STORAGE + "7", "Modality": "CT"}, "an image of modality CT"),
        ({"SOPClassUID": STORAGE + "7", "ConversionType": "SD"}, "a scanned document"),
        ({"SOPClassUID": STORAGE + "2"}, "another kind of DICOM file (CT Image Storage)"),
    ],
)
def test_other_images_are_named_and_refused(tags, other):
    with pytest.raises(BinoculaError, match="not a colour fundus photograph"):
        prepare(made(**tags), 64)
    assert dicom.file_tags(made(**tags)).other == other


def test_tags():
    file = made(
        PatientID="007",
        Laterality="L",
        AcquisitionDateTime="20240304101500",
        PatientName="Doe^Jo^^",
        PatientSex="F",
        StudyInstanceUID="1.2.3",
    )
    assert dicom.file_tags(file) == dicom.Tags("007", "OS", "20240304", "DOE^JO||F|", "1.2.3")
    assert dicom.file_tags(made(PatientName="^^")) == dicom.Tags()
    assert dicom.file_tags(io.BytesIO(jpeg())) == dicom.Tags()


def dcmtk(command, source, target):
    subprocess.run([*command.split(), source, target], check=True, capture_output=True)
    return target


@needs_dcmtk
@pytest.mark.parametrize("kind", ["-oph", "-vlp", "-sc", "-nsc"])
@pytest.mark.parametrize("form", ["JPEG", "BMP"])
def test_the_classes_that_dcmtk_writes(kind, form, tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "in", form, quality=95)
    command = f"img2dcm {kind} --no-checks -i {form}"
    assert_shows(dcmtk(command, tmp_path / "in", tmp_path / "out"))


@needs_dcmtk
@pytest.mark.parametrize(
    ("command", "tolerance"),
    [
        ("dcmconv +ti", 0),
        ("dcmconv +tb", 0),
        ("dcmconv +td", 0),
        ("dcmcrle", 0),
        ("dcmcjpeg +e1", 0),
        ("dcmcjpeg +el +sv 6", 0),
        ("dcmcjpeg +eb", 1.5),
        ("dcmcjpeg +eb +cr", 1.5),
        ("dcmcjpeg +ee", 1.5),
        ("dcmcjpeg +ep", 1.5),
        ("dcmcjpls", 0),
        ("dcmcjpls +in", 0),
        ("dcmcjpls +is", 0),
        ("dcmcjpls +en", 1.5),
    ],
)
@pytest.mark.parametrize("source", ["RGB", "planar", "12-bit"])
def test_the_encodings_that_dcmtk_writes(command, tolerance, source, tmp_path):
    planes = {"PlanarConfiguration": 1, "PixelData": PIXELS.transpose(2, 0, 1).tobytes()}
    file = (
        made(DEEP, bits=12) if source == "12-bit" else made(**planes if source == "planar" else {})
    )
    (tmp_path / "in").write_bytes(file.getvalue())
    written = dcmtk(command, tmp_path / "in", tmp_path / "out")
    assert dcmread(written).file_meta.TransferSyntaxUID != uid.ExplicitVRLittleEndian
    assert_shows(written, tolerance=tolerance)
