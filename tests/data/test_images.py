import io
import os
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset, encaps, uid
from pydicom.dataset import FileMetaDataset

from binocula import BinoculaError, read_cohort
from binocula.data.cache_folder import cache_folder
from binocula.data.images import prepare
from binocula.data.images.cache import load_images
from binocula.data.images.sources import MAX_BYTES, EncodedImage

Y, X = np.mgrid[:96, :128]
PIXELS = np.stack([40 + X, 30 + 2 * Y, (X + Y) // 100], axis=2).astype(np.uint8)
PICTURE = Image.fromarray(PIXELS)
PHOTOGRAPH = "1.2.840.10008.5.1.4.1.1.77.1.5."


def load_files(paths, *options):
    return load_images([EncodedImage(path) if path else None for path in paths], *options)


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file


def assert_same(file, reference=PICTURE, tolerance=1.5, bit_depth=None):
    expected = np.asarray(reference.convert("RGB").resize((32, 32), Image.Resampling.BILINEAR))
    assert np.abs(prepare(file, 32, bit_depth).astype(float) - expected).mean() <= tolerance


def png(width, height, depth, rows):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, 2, 0, 0, 0))
    data = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)))
    return io.BytesIO(b"\x89PNG\r\n\x1a\n" + header + data + chunk(b"IEND", b""))


def dicom(form="raw", kind="1", **tags):
    data = Dataset()
    data.file_meta = FileMetaDataset()
    data.SOPClassUID, data.SOPInstanceUID = PHOTOGRAPH + kind, uid.generate_uid()
    data.set_pixel_data(PIXELS, "RGB", 8)
    if form == "planar":
        data.PlanarConfiguration, data.PixelData = 1, PIXELS.transpose(2, 0, 1).tobytes()
    if form == "12-bit":
        data.set_pixel_data(PIXELS.astype(np.uint16) << 4, "RGB", 12)
    if form == "jpeg":
        data.PixelData = encaps.encapsulate(
            [encoded(PICTURE, "JPEG", quality=95, subsampling=1).getvalue()]
        )
        data.PhotometricInterpretation, data.file_meta.TransferSyntaxUID = (
            "YBR_FULL_422",
            uid.JPEGBaseline8Bit,
        )
    if form == "jpeg2000":
        data.PixelData = encaps.encapsulate([encoded(PICTURE, "JPEG2000").getvalue()])
        data.file_meta.TransferSyntaxUID = uid.JPEG2000Lossless
    data.update(tags)
    file = io.BytesIO()
    data.save_as(file, enforce_file_format=True)
    return file


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "BMP", "WEBP"])
def test_formats_are_read_by_content(kind, tmp_path):
    (tmp_path / "image.jpg").write_bytes(
        encoded(PICTURE, kind, **{"quality": 95} if kind in ("JPEG", "WEBP") else {}).getvalue()
    )
    assert_same(tmp_path / "image.jpg")


def test_a_large_image():
    assert_same(encoded(PICTURE.resize((4000, 4000)), "JPEG", quality=95))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
def test_exif_orientation(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert_same(encoded(PICTURE.transpose(Image.Transpose.ROTATE_90), kind, exif=exif))


@pytest.mark.parametrize(
    ("mode", "kind"), [("RGBA", "PNG"), ("CMYK", "JPEG"), ("CMYK", "TIFF"), ("P", "PNG")]
)
def test_colour_modes(mode, kind):
    picture = PICTURE.quantize() if mode == "P" else PICTURE.convert(mode)
    assert_same(encoded(picture, kind), picture if mode == "P" else PICTURE)


@pytest.mark.parametrize(("factor", "bit_depth"), [(16, 12), (257, None)])
def test_12_and_16_bits(factor, bit_depth):
    deep = PIXELS.astype(np.uint16) * factor
    assert_same(png(128, 96, 16, deep.astype(">u2")), PICTURE, 0, bit_depth)
    for kind in ("PNG", "TIFF"):
        assert_same(
            encoded(Image.fromarray(deep[..., 0]), kind), PICTURE.getchannel(0), 0, bit_depth
        )


def test_a_near_empty_blue_channel_stays_so():
    assert prepare(encoded(PICTURE, "PNG"), 32)[..., 2].max() <= 2


@pytest.mark.parametrize(
    ("form", "kind"),
    [("raw", "1"), ("planar", "5"), ("12-bit", "2"), ("jpeg", "6"), ("jpeg2000", "1")],
)
def test_dicom_photographs(form, kind):
    assert_same(dicom(form, kind))


@pytest.mark.parametrize("form", ["jpeg", "jpeg2000"])
def test_compressed_dicom_marked_as_planar(form):
    assert_same(dicom(form, PlanarConfiguration=1))


def test_dicom_tags_give_patient_and_eye(tmp_path):
    (tmp_path / "IM1").write_bytes(
        dicom(PatientID="007", ImageLaterality="L", Laterality="R").getvalue()
    )
    (tmp_path / "IM2").write_bytes(dicom(PatientID="007", Laterality="R").getvalue())
    (tmp_path / "a.csv").write_text("patient,eye,al\n007,OD,24\n007,OS,25")
    assert read_cohort(tmp_path / "a.csv", images=tmp_path).rows["image"].tolist() == ["IM2", "IM1"]
    (tmp_path / "a.csv").write_text("patient,eye,image,al\n007,OD,IM1,24")
    with pytest.raises(BinoculaError, match="the DICOM tag says OS"):
        read_cohort(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: dicom(kind="4"), "OCT"),
        (lambda: dicom(ImageLaterality="B"), "both eyes"),
        (lambda: dicom(NumberOfFrames=3), "several frames"),
        (lambda: dicom(Rows=20_000, Columns=20_000), "100 megapixels"),
        (lambda: io.BytesIO(dicom().getvalue()[:-5000]), "cannot be read"),
        (
            lambda: encoded(PICTURE, "TIFF", save_all=True, append_images=[PICTURE]),
            "several frames",
        ),
        (lambda: io.BytesIO(encoded(PICTURE, "JPEG").getvalue()[:-200]), "truncated"),
        (lambda: png(11_000, 11_000, 8, []), "100 megapixels"),
        (lambda: png(60_000, 60_000, 8, []), "100 megapixels"),
        (lambda: io.BytesIO(encoded(PICTURE, "JPEG").getvalue()[:-200] + b"\xff\xd9"), "truncated"),
        (lambda: io.BytesIO(), "empty"),
        (lambda: io.BytesIO(b"%PDF-1.4"), "not a JPEG"),
        (lambda: "nowhere.jpg", "does not exist"),
    ],
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_refusals_give_the_reason(make, reason):
    with pytest.raises(BinoculaError, match=reason):
        prepare(make(), 32)


def test_a_file_over_the_limit(tmp_path):
    with (tmp_path / "huge.tif").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(BinoculaError, match="500 MB"):
        prepare(tmp_path / "huge.tif", 32)


def test_the_cache_is_reused_until_the_file_or_size_changes(tmp_path):
    path = tmp_path / "a.bmp"
    PICTURE.save(path)
    assert [load_files([str(path)], size).decoded for size in (20, 20, 21)] == [1, 0, 1]
    Image.fromarray(255 - PIXELS).save(path)
    np.testing.assert_array_equal(load_files([str(path)], 20)[[0]][0], prepare(path, 20))
    if os.name == "posix":
        assert cache_folder().stat().st_mode & 0o077 == 0


def test_the_cache_survives_two_runs_at_once_and_damage(sheet):
    paths = [str(path) for path in sorted(sheet.parent.glob("images/*"))[:30]]
    expected = np.stack([prepare(path, 22) for path in paths])
    with ThreadPoolExecutor(2) as pool:
        stacks = list(pool.map(lambda _: np.array(load_files(paths, 22)[range(30)]), range(2)))
    np.testing.assert_array_equal(stacks, [expected] * 2)
    for shard in cache_folder().glob("*-22/*.npy"):
        shard.write_bytes(shard.read_bytes()[:1000])
    np.testing.assert_array_equal(load_files(paths, 22)[range(30)], expected)
