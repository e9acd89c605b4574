import pytest
import torch

from binocula.model.heatmaps import heat_maps
from binocula.networks.batches import Batch
from binocula.networks.network import Architecture, Network


@pytest.mark.parametrize("backbone", ["resnet-small", "test_vit"])
def test_the_heat_is_on_the_only_thing_in_either_eye(model, backbone):
    architecture = Architecture(backbone=backbone, size=96, regions=True, mirror=True)
    network = Network(architecture, model.description.layout).eval()
    images = torch.tensor([0.485, 0.456, 0.406])[:, None, None].repeat(2, 1, 96, 96)
    blank = network.features(images, [1, 1]).sum(0)
    images[..., 32:48, 16:32] = torch.rand(3, 16, 16).round()
    network.head.linear.weight.data[:] = network.features(images, [1, 1]).sum(0) - blank
    heat = heat_maps(
        model.description, [[network]], Batch(images, torch.ones(1, 2, dtype=torch.bool))
    )
    assert heat.shape == (1, 2, 2, 96, 96)
    assert (heat[..., 32:48, 16:32].mean((3, 4)) > 2 * heat[..., 32:48, 64:80].mean((3, 4))).all()


def test_explain_writes_a_picture_for_each_image_and_target(model, edited, tmp_path):
    model.predict(edited(lambda table: table[:2]), explain=tmp_path / "heat")
    names = sorted(file.name for file in (tmp_path / "heat").glob("*.png"))
    assert names == [
        f"0000{row}_S00001_{eye}_{t}.png"
        for row, eye in [(1, "OD"), (2, "OS")]
        for t in ("al", "se")
    ]
