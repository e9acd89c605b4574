from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import torch

import binocula
from binocula.cli import main
from binocula.data.images import prepare
from binocula.model.embedding import distinct_networks
from binocula.networks.network import as_input


@pytest.fixture
def few(edited):
    """Out of order, with one image missing."""

    def change(table):
        table.loc[2, "image"] = "gone.png"
        return table.loc[[1, 4, 2, 0], ["patient", "eye", "image"]]

    return edited(change)


def test_the_head_on_the_embedding_gives_the_networks_output(model, few):
    table, network = model.embed(few), model.networks[0][0]
    assert table["image"].tolist() == pd.read_csv(few)["image"].tolist()
    assert table["status"][2] == model.predict(few)["status"][2]
    features = torch.tensor(table.iloc[:, 4:].to_numpy())
    assert features[2].isnan().all()
    for row in (0, 1, 3):
        pixels = prepare(table["image"][row], model.description.size, close_views=True)
        image = as_input(torch.tensor(pixels[None]))
        counts = [1, 0] if table["eye"][row] == "OD" else [0, 1]
        torch.testing.assert_close(
            network.head(features[[row]]), network(image, counts), atol=1e-3, rtol=0
        )


def test_each_backbone_is_given_once(model):
    frozen = model.networks[0][0]
    tuned = [deepcopy(frozen), deepcopy(frozen)]
    for step, network in enumerate(tuned, 1):
        next(network.backbone.parameters()).data += step
    names = distinct_networks([[frozen, deepcopy(frozen)], tuned, [deepcopy(frozen)]])
    assert list(names.values()) == [f"net{n}_test_resnet" for n in ("1", "2_copy1", "2_copy2")]


def test_no_covariate_is_needed(cohort, quick, few):
    model = binocula.train(cohort, covariates=["sex"], holdout=0, **quick)
    assert model.embed(few).iloc[0, 4:].notna().all()


def test_unfamiliar_images(model):
    noise = np.random.default_rng(0).integers(0, 256, (96, 96, 3), np.uint8)
    frame = pd.DataFrame({"eye": ["OD"], "image": [noise]})
    assert model.embed(frame)["status"][0].startswith("refused")
    accepted = model.embed(frame, accept_unfamiliar=True)
    assert accepted["status"][0].startswith("warning")
    assert accepted.iloc[0, 4:].notna().all()


def test_the_command_writes_csv_and_arrays(model, saved, few, tmp_path):
    expected = model.embed(few)
    for name in ("f.csv", "f.npz") * 2:
        main(["embed", str(saved), str(few), "--out", str(tmp_path / name), "--overwrite"])
    table = pd.read_csv(tmp_path / "f.csv")
    with np.load(tmp_path / "f.npz") as arrays:
        assert arrays["columns"].tolist() == list(table)[4:] == list(expected)[4:]
        assert arrays["status"].tolist() == expected["status"].tolist()
        for found in (arrays["features"], table.iloc[:, 4:]):
            np.testing.assert_allclose(found, expected.iloc[:, 4:], atol=1e-5)
    table.copy().assign(mine=1).to_csv(tmp_path / "f.csv", index=False)
    with pytest.raises(SystemExit):
        main(["embed", str(saved), str(few), "--out", str(tmp_path / "f.csv"), "--overwrite"])
    assert "mine" in pd.read_csv(tmp_path / "f.csv")
