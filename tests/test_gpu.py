"""The GPU's path, on a simulated one."""

import pandas as pd
import pytest
import torch
from simulated_gpu import GPU, simulated_gpu

import binocula
from binocula.networks.batches import batch_size
from binocula.networks.devices import choose_device


def test_the_simulation_refuses_what_a_gpu_would(monkeypatch):
    with simulated_gpu(monkeypatch):
        here, there = torch.ones(3), torch.ones(3).to("cuda")
        assert (there * 2 + torch.tensor(1.0))[torch.tensor([0])].device == GPU
        assert (there.cpu() + here).is_cpu
        for mixed in (
            lambda: here + there,
            lambda: torch.cat([here, there[1:]]),
            lambda: here[there.long()],
            lambda: torch.nn.Linear(3, 1)(there),
        ):
            with pytest.raises(RuntimeError, match="same device"):
                mixed()
        with pytest.raises(TypeError, match="numpy"):
            there.numpy()


@pytest.mark.parametrize("recipe", ["default", "oucopula"])
def test_train_predict_and_explain_keep_their_devices_apart(
    recipe, tuned, edited, tmp_path, monkeypatch
):
    sheet = edited(lambda table: table[:32])
    options = (
        tuned | {"epochs": 1}
        if recipe == "default"
        else {"recipe": recipe, "size": 16, "epochs": 1}
    )
    with simulated_gpu(monkeypatch) as gpu:
        cohort = binocula.read_cohort(sheet, "se,long")
        model = binocula.train(cohort, holdout=0, covariates="age", out=tmp_path / "m", **options)
        loaded, few = binocula.load(tmp_path / "m"), pd.read_csv(sheet)[:3]
        assert model.device == loaded.device == GPU
        found = loaded.predict(few, explain=tmp_path / "maps")
        assert len(loaded.embed(few)) == 3
    assert gpu.convolutions
    assert len(list((tmp_path / "maps").glob("*.png"))) == 6
    pd.testing.assert_frame_equal(found, binocula.load(tmp_path / "m").predict(few), atol=1e-3)


def test_batches_are_halved_until_they_fit(saved, model, quick, edited, monkeypatch):
    sheet = edited(lambda table: table[:24])
    with simulated_gpu(monkeypatch, capacity=7) as gpu:
        found = binocula.load(saved).predict(sheet)
        assert gpu.overflows
        binocula.train(binocula.read_cohort(sheet, "al"), holdout=0, **quick | {"size": 33})
    pd.testing.assert_frame_equal(found, model.predict(sheet), atol=1e-3)
    with (
        simulated_gpu(monkeypatch, capacity=1),
        pytest.raises(binocula.BinoculaError, match="--device cpu"),
    ):
        binocula.load(saved).predict(sheet)


def test_batches_follow_the_free_memory(monkeypatch):
    sizes = []
    for free in (2**30, 2**32):
        with simulated_gpu(monkeypatch, free=free):
            sizes.append(batch_size(224, GPU))
    assert sizes[1] == pytest.approx(4 * sizes[0], abs=3)


def test_a_card_without_kernels_falls_back_to_the_cpu(monkeypatch, capsys):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    with simulated_gpu(monkeypatch):
        monkeypatch.setattr(torch.nn.functional, "conv2d", no_kernel)
        assert choose_device() == torch.device("cpu")
        assert "no kernel image" in capsys.readouterr().err
        with pytest.raises(binocula.BinoculaError, match="no kernel image"):
            choose_device("cuda")
