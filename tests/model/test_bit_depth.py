import base64
from dataclasses import replace

import imagecodecs
import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from PIL import Image

import binocula
from binocula.app.server import create_app


@pytest.fixture(scope="module")
def deepened(sheet, tmp_path_factory):
    """Writes the first rows of the sheet with their pictures as 16-bit files of some depth."""

    def write(bits, rows=4):
        folder, table = tmp_path_factory.mktemp("deep"), pd.read_csv(sheet)[:rows]
        for row, image in enumerate(table["image"]):
            values = np.asarray(Image.open(sheet.parent / image), np.uint16) << (bits - 8)
            (folder / f"{row}.png").write_bytes(imagecodecs.png_encode(values, level=1))
        table.assign(image=[f"{row}.png" for row in range(rows)]).to_csv(folder / "a.csv")
        return folder / "a.csv"

    return write


def of_depth(model, bits):
    return replace(model, description=model.description.model_copy(update={"bit_depth": bits}))


def test_training_keeps_the_depth(model, deepened, quick):
    trained = binocula.train(binocula.read_cohort(deepened(10, 40), "al"), **quick)
    assert (trained.description.bit_depth, model.description.bit_depth) == (10, None)


def test_a_model_reads_at_its_own_depth_unless_told_otherwise(model, deepened):
    files, twelve = deepened(14), of_depth(model, 12)
    expected = model.predict(deepened(16))
    pd.testing.assert_frame_equal(of_depth(model, 14).predict(files), expected)
    assert twelve.predict(files)["status"].str.match("refused.*--bit-depth").all()
    assert twelve.predict(deepened(10))["status"].str.match("refused.*too dark").all()
    named = replace(binocula.read_cohort(files), bit_depth=14)
    pd.testing.assert_frame_equal(twelve.predict(named), expected)


def test_a_model_without_a_depth_says_which_it_assumed(model, deepened):
    files = deepened(12)
    found, expected = model.predict(files), model.predict(deepened(16))
    np.testing.assert_array_equal(found["al"], expected["al"])
    assert found["status"].str.contains("assumed to be 12-bit").all()
    assert not expected["status"].str.contains("assumed").any()
    views = {
        eye: {"data": base64.b64encode((files.parent / f"{row}.png").read_bytes()).decode()}
        for row, eye in enumerate(found["eye"][:2])
    }
    client = TestClient(create_app(model), "http://127.0.0.1")
    shown = client.post("/api/predict", json={"views": views}).json()["views"][found["eye"][0]]
    assert "assumed to be 12-bit" in shown["status"]
    assert shown["al"] == pytest.approx(found["al"][0], abs=1e-3)
