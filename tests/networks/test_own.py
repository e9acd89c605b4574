from copy import deepcopy

import pytest
import torch
from pandas.testing import assert_frame_equal
from torch import nn

import binocula
from binocula import BinoculaError
from binocula.networks.own import Own, fingerprint


class Tiny(nn.Module):
    def __init__(self, form=lambda maps: maps.view(len(maps), -1), width=4, activation=nn.ReLU):
        super().__init__()
        self.form = form
        self.layers = nn.Sequential(
            nn.Conv2d(3, width, 4, 4),
            nn.BatchNorm2d(width),
            activation(),
            nn.Conv2d(width, 4, 3, 2),
        )

    def forward(self, images):
        return self.form(self.layers(images))


@pytest.mark.parametrize(
    ("options", "form"),
    [
        ({"recipe": "quick"}, lambda maps: maps.flatten(2).mT),
        ({"recipe": "default", "epochs": 1}, lambda maps: [maps, maps[..., ::2, ::2]]),
        ({"recipe": "oucopula", "epochs": 1}, lambda maps: maps.view(len(maps), -1)),
    ],
)
def test_a_module_trains_saves_loads_and_explains(short_sheet, tmp_path, options, form):
    cohort, module = binocula.read_cohort(short_sheet, "se,al,high_myopia"), Tiny(form)
    before = deepcopy(module.state_dict())
    model = binocula.train(cohort, backbone=module, size=32, holdout=0, **options)
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    assert module.training
    folder = model.save(tmp_path / "model")
    loaded = binocula.load(folder, backbone=Tiny(form))
    assert_frame_equal(loaded.predict(cohort), model.predict(cohort))
    image = short_sheet.parent / cohort.rows["image"].iloc[0]
    loaded.predict(image, explain=tmp_path / "heat", accept_unfamiliar=True)
    assert list((tmp_path / "heat").glob("*.png"))
    with pytest.raises(BinoculaError, match=r"352 parameters.*Python.*backbone=Tiny\(\)"):
        binocula.load(folder)
    with pytest.raises(BinoculaError, match="other names or shapes"):
        binocula.load(folder, backbone=Tiny(form, width=5))
    with pytest.raises(BinoculaError, match="computes other features"):
        binocula.load(folder, backbone=Tiny(form, activation=nn.Tanh))


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (nn.Linear(5, 2), r"fails on images \(3, 3, 32, 32\)"),
        (nn.LazyConv2d(2, 3), "Run it once"),
        (Tiny(lambda maps: maps.mean((2, 3)).squeeze()), r"the shape \(4,\)"),
        (Tiny(lambda maps: None), "a NoneType"),
        (Tiny(lambda maps: maps / 0), "not finite"),
        (Tiny(nn.functional.dropout), "other features each time"),
    ],
)
def test_a_bad_module_is_refused(module, message):
    with pytest.raises(BinoculaError, match=message):
        Own(module, 32, True)


def test_other_weights_or_code_are_another_training():
    module = Tiny()
    recoded = deepcopy(module)
    assert fingerprint(recoded, 32) == fingerprint(module, 32) != fingerprint(Tiny(), 32)
    recoded.layers[2] = nn.Tanh()
    assert fingerprint(recoded, 32) != fingerprint(module, 32)
