import pickle
from pathlib import Path

import imagecodecs
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import binocula
from binocula import BinoculaError, read_cohort
from binocula.data.images import prepare
from binocula.data.images.cache import load_images
from binocula.data.images.memory import source_of

PIXELS = np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8)


@pytest.fixture(scope="module")
def frame(sheet):
    table = pd.read_csv(sheet)
    return table.assign(image=[np.asarray(Image.open(sheet.parent / n)) for n in table["image"]])


def wide(table):
    table = table.pivot(index="patient", columns="eye", values=["image", "se", "al"])
    return table.infer_objects()


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.set_index("patient"),
        lambda t: t.set_index(["patient", "eye"], drop=False),
        lambda t: t.set_axis([7] * len(t)).astype({"eye": "category", "patient": "category"}),
        lambda t: t.astype({"se": "float32", "al": "Float32", "eye": "string"}),
        lambda t: t.astype({"se": "float32"}).astype({"se": "category"}),
        lambda t: t.assign(se=pd.Series([torch.tensor(se) for se in t["se"]], dtype=object)),
        lambda t: [t[:90], t[90:]],
        lambda t: [t[["patient", "eye", "image"]], t.drop(columns="image")],
        wide,
    ],
)
def test_a_frame_gives_its_sheets_cohort(frame, cohort, change):
    found = read_cohort(change(frame), "se,al,high_myopia")
    names = ["patient", "view", "exam"]
    pd.testing.assert_frame_equal(found.rows[names], cohort.rows[names])
    pd.testing.assert_frame_equal(found.values, cohort.values, check_exact=True)
    for row in (0, 179):
        assert (prepare(found.images[row], 96) == prepare(cohort.images[row], 96)).all()


def test_cells_of_every_type():
    table = pd.DataFrame(
        {
            "patient": [7.0, 12.0, np.nan],
            "eye": [1.0, 2.0, np.nan],
            "visit": pd.to_datetime(["2024-03-01", "2024-03-02", None]).tz_localize("Asia/Tokyo"),
            "image": [PIXELS, Path("a.png"), None],
            "flag": pd.array([True, False, None]),
            "size": [950, 1.234, None],
        }
    )
    found = read_cohort(table, "flag,size", eye_codes="1=OD,2=OS")
    assert found.rows[["patient", "view", "visit", "path"]].to_numpy().tolist() == [
        ["7", "OD", "2024-03-01", "<image 1>"],
        ["12", "OS", "2024-03-02", str(Path("a.png").absolute())],
        ["", "", "", ""],
    ]
    np.testing.assert_array_equal(found.values, [[1, 950], [0, 1.234], [np.nan, np.nan]])
    with pytest.raises(BinoculaError, match=r"row 1, column 'patient'.*rounded"):
        read_cohort(table.assign(patient=[7, 2.0**53 + 1, None]), "flag", eye_codes="1=OD,2=OS")


@pytest.mark.parametrize(
    "image",
    [
        PIXELS.transpose(2, 0, 1),
        PIXELS / 255,
        (PIXELS / 255).astype(np.float16),
        (PIXELS.astype(np.uint16) * 257).astype(">u2"),
        np.dstack([PIXELS, np.full((40, 50), 255, np.uint8)]),
        (torch.tensor(PIXELS).permute(2, 0, 1) / 255).requires_grad_(),
        Image.fromarray(PIXELS),
    ],
)
def test_forms_of_one_picture(image):
    expected = Image.fromarray(PIXELS).resize((32, 32), Image.Resampling.BILINEAR)
    assert (prepare(source_of(image), 32) == np.asarray(expected)).all()


@pytest.mark.parametrize("loaded", [False, True])
@pytest.mark.parametrize(
    "kind", ["RGB.jpg", "RGB.tif", "RGBA.png", "P.png", "L.png", "I;16.png", "CMYK.jpg"]
)
def test_a_pillow_image_is_its_file(tmp_path, kind, loaded):
    mode, path, exif = kind.partition(".")[0], tmp_path / kind, Image.Exif()
    exif[274] = 6
    made = Image.fromarray(np.dstack([PIXELS, PIXELS[..., 0] // 128 * 255]))
    made = (
        Image.fromarray(PIXELS[..., 0] * np.uint16(257)) if mode == "I;16" else made.convert(mode)
    )
    made.save(path, exif=exif)
    with Image.open(path) as image:
        if loaded:
            image.load()
        before = image.size, dict(image.info), bool(image.tile)
        source = source_of(image)
        for copy in (source, source, pickle.loads(pickle.dumps(source))):
            assert (prepare(copy, 32) == prepare(path, 32)).all()
        assert (image.size, image.info, bool(image.tile)) == before


def test_deep_images_share_the_cohorts_depth(tmp_path):
    deep = PIXELS.astype(np.uint16) << 4
    (tmp_path / "deep.png").write_bytes(imagecodecs.png_encode(deep))
    with Image.open(tmp_path / "deep.png") as opened:
        stack = load_images([source_of(image) for image in (deep, opened, PIXELS)], 32)
    assert stack.bit_depth == 12
    assert len(set(stack.digests)) == 1


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (PIXELS.astype(float), "from 0 to 255"),
        (PIXELS / 127.5 - 1, "from -1 to 1"),
        (PIXELS / 255 / 255, "from 0 to 0.00392"),
        (PIXELS * np.nan, "NaN"),
        (PIXELS.astype(np.int64), "int64"),
        (PIXELS[None], "shape"),
        (PIXELS[:3], "shape"),
        (PIXELS.reshape(-1, 3), "shape"),
        (PIXELS.tolist(), "list"),
        (np.broadcast_to(np.uint8(9), (11_000, 10_000, 3)), "100 megapixels"),
    ],
)
def test_a_bad_array_is_refused_alone(frame, model, image, cause):
    status = model.predict(frame[:2].assign(image=[frame["image"][0], image]))["status"]
    assert not status[0].startswith("refused")
    assert status[1].startswith("refused")
    assert cause in status[1]


def test_training_names_the_row_of_a_bad_array_or_a_copy(frame, quick):
    images = [PIXELS * 1.0, frame["image"][2].copy(), *frame["image"][2:]]
    table = frame.assign(image=images).set_axis([f"r{n}" for n in range(len(frame))])
    with pytest.raises(BinoculaError, match=r"(?s)row r0, column 'image'.*row r2: .*same picture"):
        binocula.train(read_cohort(table), **quick)


def test_the_same_model_with_nothing_cached(frame, edited, model, quick, tmp_path, monkeypatch):
    monkeypatch.setenv("BINOCULA_CACHE", str(tmp_path / "cache"))
    cohort = read_cohort(frame, "se,al,high_myopia")
    assert binocula.check(cohort, out=tmp_path / "check", size=32).ok
    found = binocula.train(cohort, **quick).predict(frame[:20])
    expected = model.predict(edited(lambda table: table[:20]))
    pd.testing.assert_frame_equal(found.drop(columns="image"), expected.drop(columns="image"))
    assert not any(
        path.is_file() and path.stat().st_size for path in (tmp_path / "cache").rglob("*")
    )


def test_predictions_align_with_the_frame(frame, model, tmp_path):
    table = frame.loc[[5, 2, 4]]
    found = model.predict(table, explain=tmp_path / "maps")
    assert (found["eye"] == table["eye"]).all()
    assert len(list((tmp_path / "maps").glob("*.png"))) == 6


def test_images_of_nobody_are_not_paired(frame, model):
    together = model.predict(frame.loc[:1, ["eye", "image"]])
    alone = model.predict(frame.loc[:0, ["eye", "image"]])
    assert together["se"][0] == pytest.approx(alone["se"][0], abs=1e-4)
    gaps = model.predict(pd.DataFrame({"image": [None, frame["image"][0]]}))
    assert gaps["status"][0] == "refused: no image"


def test_validate_reads_a_frame(frame, edited, model):
    found = binocula.validate(model, frame[:40], gallery=True)
    cohort = read_cohort(edited(lambda table: table[:40]), "se,al,high_myopia")
    pd.testing.assert_frame_equal(found.metrics, binocula.validate(model, cohort).metrics)
