from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import binocula
from binocula.data.images import prepare
from binocula.learners.fine_tuning import FineTuning
from binocula.learners.gradient.schedule import Stage
from binocula.learners.probe import Probe
from binocula.networks.backbones import CUTS, Cut
from binocula.networks.network import Architecture


def stacked_learners():
    """One of each part of the default recipe, since export takes its time node by node."""
    whole = Architecture(backbone="stem", size=32, regions=True, mirror=True)
    return [
        Probe(architecture=whole.model_copy(update={"crops": ("whole", "disc")})),
        FineTuning(architecture=whole, stage=Stage(1, 1e-4), folds=2),
    ]


@pytest.mark.parametrize("recipe", ["stacked", "oucopula"])
def test_the_exported_model_agrees_with_predict(
    short_sheet, tuned, edited, tmp_path, monkeypatch, recipe
):
    import onnxruntime

    monkeypatch.setitem(CUTS, "stem", Cut("test_resnet", (0,)))
    options = (
        {"learners": stacked_learners(), "weights": tuned["weights"], "covariates": "age"}
        if recipe == "stacked"
        else {"recipe": recipe, "epochs": 1}
    )
    model = binocula.train(
        binocula.read_cohort(short_sheet, "se,long"), holdout=0, size=32, **options
    )
    assert list(map(len, model.networks)) == ([1, 2] if recipe == "stacked" else [1])
    binocula.load(model.save(tmp_path / "model")).export(tmp_path / "model.onnx")
    with pytest.raises(binocula.BinoculaError, match="pass --overwrite"):
        model.export(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    metadata = session.get_modelmeta().custom_metadata_map
    assert "bilinear" in metadata["preprocessing"]
    assert (
        str(Path(binocula.__file__).parent).encode() not in (tmp_path / "model.onnx").read_bytes()
    )

    size, mask = int(metadata["size"]), np.array([[1, 1], [1, 0], [0, 1], [1, 1]], bool)
    close = metadata["close_views"] == "true"
    table = pd.read_csv(edited(lambda t: t[:8].assign(age=t["age"][:6])))
    images = np.stack([prepare(path, size, close_views=close) for path in table["image"]])
    images = images.reshape(4, 2, size, -1, 3)
    inputs = {"images": images * mask[..., None, None, None], "mask": mask}
    for age in model.description.covariates:
        inputs["covariates"] = (
            ((table["age"] - age.mean) / age.sd).to_numpy("float32").reshape(4, 2, 1)
        )
    expected = model.predict(edited(lambda _: table[mask.ravel()]))
    names = [output.name for output in session.get_outputs()]
    assert names == ["se", "se_low", "se_high", "long_prob", "high_myopia_prob"]
    np.testing.assert_allclose(
        np.stack(session.run(None, inputs), -1)[mask], expected[names], atol=1e-3
    )
    assert session.run(None, {name: values[:1] for name, values in inputs.items()})[0].shape == (
        1,
        2,
    )
