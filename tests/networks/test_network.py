import pytest
import torch
from torch.nn import functional

import binocula
from binocula import BinoculaError
from binocula.networks import devices
from binocula.networks.adapters import AdaptedConv
from binocula.networks.network import Architecture, Network
from binocula.outcomes import Layout, Target

LAYOUT = Layout(
    targets=(Target(name="se"), Target(name="al")), views=("OD", "OS"), view_column="eye"
)


def build(name, size=224, pretrained=False, weights=None, **options):
    return Network(Architecture(backbone=name, size=size, **options), LAYOUT, pretrained, weights)


def count(network):
    return sum(parameter.numel() for parameter in network.parameters())


def test_parameter_counts():
    assert count(build("lenet-small")) == 66_791
    assert count(build("resnet-small")) == 683_330
    assert count(build("resnet-small", adapters=True)) == 683_330 + 2 * 74_496
    assert count(build("simulation", 9, channels="r")) == 24_218
    assert count(build("densenet-small")) == pytest.approx(1.3e6, rel=0.05)


@pytest.mark.parametrize(
    "name",
    [
        "lenet-small",
        "densenet-small",
        "mobilenet-small",
        "convnext-atto",
        "dinov2-small",
        "test_vit",
        "test_mambaout",
    ],
)
def test_backbones_give_an_output_for_each_image_and_target(name):
    assert build(name, 64, regions=True).eval()(torch.rand(3, 3, 64, 64), [2, 1]).shape == (3, 2)


def test_an_adapter_is_a_parallel_convolution_for_its_own_view():
    adapted, images = AdaptedConv(torch.nn.Conv2d(3, 4, 3, 2, 1), 2), torch.rand(3, 3, 8, 8)
    adapted.counts = [1, 2]
    torch.nn.init.normal_(adapted.weight)
    torch.nn.init.normal_(adapted.bias)
    own = [
        functional.conv2d(x, w[..., None, None], b, 2)
        for x, w, b in zip(images.split([1, 2]), adapted.weight, adapted.bias)
    ]
    torch.testing.assert_close(adapted(images), adapted.shared(images) + torch.cat(own))


def test_a_mirrored_left_eye_is_read_as_a_right_one():
    image = torch.rand(1, 3, 64, 64)
    outputs = build("resnet-small", 64, mirror=True).eval()(
        torch.cat([image, image.flip(3)]), [1, 1]
    )
    torch.testing.assert_close(outputs[0], outputs[1])


def test_pretrained_weights_never_fall_back_to_random_ones(quick):
    with pytest.raises(BinoculaError, match=r"Cannot download.*--weights"):
        build("resnet-small", pretrained=True)
    with pytest.raises(BinoculaError, match="no pretrained weights"):
        build("lenet-small", pretrained=True)
    with pytest.raises(BinoculaError, match=r"does not hold|Cannot build"):
        build("convnext-atto", pretrained=True, weights=quick["weights"])
    with pytest.raises(BinoculaError, match="nearest: resnet18"):
        build("resnett18")


def test_apple_gpus_get_contiguous_weights_activations_and_gradients(monkeypatch):
    network, images = build("resnet-small", 32, regions=True), torch.rand(4, 32, 32, 3)
    expected = network(images.permute(0, 3, 1, 2), [2, 2])
    on_apple = devices.memory_format(torch.device("mps"))
    monkeypatch.setattr(devices, "memory_format", lambda _: on_apple)
    network, seen = network.to("cpu"), []

    def watch(_, inputs, output):
        seen.append(inputs[0])
        output.register_hook(seen.append)

    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.register_forward_hook(watch)
    found = network(images.permute(0, 3, 1, 2), [2, 2])
    found.square().sum().backward()
    assert seen
    assert all(tensor.is_contiguous() for tensor in [*seen, *network.parameters()])
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)


def test_a_size_too_small_for_the_recipe_is_refused_before_any_work(cohort):
    with pytest.raises(BinoculaError, match="--size 32 or more"):
        binocula.train(cohort, size=28)
