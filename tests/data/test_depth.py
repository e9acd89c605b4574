import io
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from binocula import BinoculaError
from binocula.data.images import formats as pictures
from binocula.data.images.cache import load_images
from binocula.data.images.preparation import find_scale, prepare
from binocula.data.images.sources import EncodedImage

Y, X = np.mgrid[:48, :48]
PIXELS = np.stack([130 + 2 * X, 40 + Y, X // 2], axis=2).astype(np.uint8)


def load_files(paths, *options):
    return load_images([EncodedImage(path) if path else None for path in paths], *options)


def deep(bits, pixels=PIXELS):
    return pixels.astype(np.uint16) << (bits - 8)


def saved(folder, pictures):
    paths = [folder / f"{number}.png" for number in range(len(pictures))]
    for path, values in zip(paths, pictures):
        path.write_bytes(imagecodecs.png_encode(values))
    return list(map(str, paths))


def tiff(values, **options):
    file = io.BytesIO()
    Image.fromarray(values).save(file, "TIFF", **options)
    return file


def assert_same(found, expected=PIXELS):
    np.testing.assert_array_equal(found, np.broadcast_to(np.atleast_3d(expected), found.shape))


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_a_cohort_has_one_depth_whatever_its_glints_and_dim_pictures(bits, tmp_path):
    glinting = deep(bits)
    glinting[0, :3] = 65535
    paths = saved(tmp_path, [deep(bits), glinting, deep(bits, PIXELS // 2), PIXELS])
    images = load_files(paths, 48)
    assert (images.bit_depth, images.failures) == (bits, {})
    assert find_scale([EncodedImage(path) for path in paths], None, None).bit_depth == bits
    assert_same(images[[0, 3]])
    assert_same(images[[1]][0, 1:], PIXELS[1:])
    assert (images[[1]][0, 0, :3] == 255).all()
    assert_same(images[[2]], PIXELS // 2)


def test_one_picture_does_not_set_its_own_scale(tmp_path):
    (path,) = saved(tmp_path, [deep(12)])
    assert_same(prepare(path, 48), PIXELS >> 4)
    with pytest.raises(BinoculaError, match=r"need 12 bits.*--bit-depth"):
        prepare(path, 48, 10)
    with pytest.raises(BinoculaError, match="must be 8, 10"):
        load_files([path], 48, 0)


@pytest.mark.parametrize(("most", "odd"), [(12, 16), (16, 12), (16, 14), (12, 10), (16, 8)])
def test_a_file_of_another_depth_is_refused(most, odd, tmp_path):
    images = load_files(saved(tmp_path, [deep(most), deep(odd), deep(most)]), 48)
    assert (images.bit_depth, list(images.failures)) == (most, [1])
    assert "--bit-depth" in images.failures[1]


def test_a_named_depth_reads_underexposed_pictures_but_not_nearly_black_ones(tmp_path):
    paths = saved(tmp_path, [deep(12), deep(10), deep(10)])
    assert list(load_files(paths, 48).failures) == [0]
    assert_same(load_files(paths, 48, 12)[[1, 2]], PIXELS >> 2)
    assert list(load_files(paths, 48, 16).failures) == [0, 1, 2]


def test_a_second_run_opens_no_file(tmp_path, monkeypatch):
    paths = saved(tmp_path, [deep(12), PIXELS])
    assert load_files(paths, 48).decoded == 2
    monkeypatch.delattr(pictures, "decode")
    again = load_files(paths, 48)
    assert (again.decoded, again.bit_depth) == (0, 12)
    assert_same(again[[0, 1]])
    assert load_files(paths[1:], 48, 12).bit_depth is None


@pytest.mark.parametrize("stored", [12, 16])
def test_a_png_that_declares_its_depth(stored):
    chunk = b"sBIT\x0c\x0c\x0c"
    chunk = struct.pack(">I", 3) + chunk + struct.pack(">I", zlib.crc32(chunk))
    data = imagecodecs.png_encode(deep(stored))
    assert_same(prepare(io.BytesIO(data[:33] + chunk + data[33:]), 48, 10))


def test_deep_tiffs():
    grey = PIXELS[..., 0]
    assert_same(prepare(tiff(deep(12, grey), tiffinfo={281: 4095}), 48), grey)
    assert_same(prepare(tiff(deep(16, grey).astype(">u2")), 48), grey)
    assert_same(prepare(tiff(deep(16, np.rot90(grey)), tiffinfo={274: 6}), 48), grey)
    planes = np.moveaxis(deep(14), 2, 0).copy()
    planar = imagecodecs.tiff_encode(planes, photometric="rgb", planarconfig="separate")
    assert_same(prepare(io.BytesIO(planar), 48, 14))


def test_deep_alpha_is_not_brightness(tmp_path):
    alpha = np.where(X < 4, 0, 65535).astype(np.uint16)
    images = load_files(saved(tmp_path, [np.dstack([deep(12), alpha])]), 48)
    assert_same(images[[0]], PIXELS * (X >= 4)[..., None])


@pytest.mark.parametrize("pixels", [PIXELS, deep(16, PIXELS[..., 0])])
@pytest.mark.parametrize("position", [0, 1, 2])
def test_a_tiff_gives_its_full_page(pixels, position):
    pages = [Image.new("RGB", (side, side)) for side in (12, 24)]
    pages.insert(position, Image.fromarray(pixels))
    file = io.BytesIO()
    pages[0].save(file, "TIFF", save_all=True, append_images=pages[1:])
    assert_same(prepare(file, 48), pixels if pixels.ndim == 3 else PIXELS[..., 0])


def test_a_tiff_of_two_photographs_is_refused():
    with pytest.raises(BinoculaError, match="several frames"):
        prepare(tiff(PIXELS, save_all=True, append_images=[Image.new("RGB", (44, 40))]), 48)
