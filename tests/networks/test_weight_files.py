import hashlib
import os
import re
from argparse import Namespace

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from binocula import BinoculaError
from binocula.learners.recipes import resolve
from binocula.model.card import model_card
from binocula.networks.backbones import build_backbone
from binocula.networks.weight_files import IMAGENET, native_size
from binocula.outcomes import EYES, Layout
from binocula.settings import Settings

MAE, DINOV2, GREEN = (
    "vit_large_patch16_224",
    "vit_large_patch14_dinov2",
    "vit_small_patch14_reg4_dinov2",
)


@pytest.fixture(autouse=True)
def small_transformers(monkeypatch):
    import timm  # only after downloads have been turned off

    create, small = timm.create_model, {"embed_dim": 16, "depth": 4, "num_heads": 2}
    monkeypatch.setattr(timm, "create_model", lambda name, **more: create(name, **small | more))


def trained(name, size=224, **options):
    import timm

    network = timm.create_model(name, img_size=size, **options).eval()
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return network


def mae(state, folder):
    decoder = {"mask_token": torch.ones(1, 1, 8), "decoder_pos_embed": torch.ones(1, 197, 8)}
    beside = {"args": Namespace(out=folder, lr=np.float64(0.1)), "optimizer": {"state": {}}}
    return {"model": state | decoder, **beside}


def fine_tuned(state, _):
    return {"model": {re.sub(r"^norm", "fc_norm", name): t for name, t in state.items()}}


def teacher(state, _):
    state = state | {"mask_token": torch.ones(1, 16)}
    chunked = {
        "backbone." + re.sub(r"^blocks\.(\d)", lambda m: f"blocks.{int(m[1]) // 2}.{m[1]}", name): t
        for name, t in state.items()
    }
    named = {k.replace("fc1", "w12").replace("fc2", "w3"): t for k, t in chunked.items()}
    return {"teacher": named | {"dino_head.mlp.0.weight": torch.ones(2, 16)}}


@pytest.mark.parametrize(
    ("name", "size", "layout", "statistics", "licence"),
    [
        (MAE, 224, mae, IMAGENET, "CC BY-NC"),
        (MAE, 224, fine_tuned, IMAGENET, "CC BY-NC"),
        (DINOV2, 224, teacher, IMAGENET, "CC BY-NC"),
        (GREEN, 392, lambda state, _: state, ((0.5,) * 3,) * 2, "CNCRL"),
        (GREEN, 518, lambda state, _: state, IMAGENET, "not stated"),
    ],
)
def test_a_layout_gives_its_networks_features(tmp_path, name, size, layout, statistics, licence):
    source, file = trained(name, size), tmp_path / "weights.pth"
    torch.save(layout(source.state_dict(), tmp_path), file)
    backbone = build_backbone(name, size, 3, True, True, file).eval()
    images = torch.randn(1, 3, size, size)
    expected = source.forward_intermediates(images, 3, intermediates_only=True)
    torch.testing.assert_close(backbone(images), expected, atol=1e-4, rtol=1e-4)
    assert (backbone.mean, backbone.std) == statistics
    assert licence in backbone.origin.licence
    assert backbone.origin.sha256 == hashlib.sha256(file.read_bytes()).hexdigest()
    recipe = resolve(
        Settings(backbone=name, weights=file), Layout(targets=(), views=EYES, view_column="eye")
    )
    assert recipe.size == (392 if size == 392 else 224)
    assert build_backbone(name, 112, 3, True, True, file)(images[..., :112, :112])[0].shape[-1] in (
        7,
        8,
    )


def test_a_file_named_after_its_backbone_is_not_green(tmp_path):
    torch.save(trained(GREEN, 392).state_dict(), tmp_path / f"{GREEN}.pth")
    assert native_size(GREEN, tmp_path / f"{GREEN}.pth") is None


def test_another_networks_file_is_refused(tmp_path):
    short = trained(MAE).state_dict()
    del short["blocks.2.norm1.bias"]
    for state, message in [
        (short, "lacks blocks.2.norm1.bias"),
        (trained(MAE, depth=5).state_dict(), "has no blocks.4"),
        (trained(DINOV2).state_dict(), "patches"),
    ]:
        torch.save(state, tmp_path / "other.pth")
        with pytest.raises(BinoculaError, match=message):
            build_backbone(MAE, 224, 3, True, True, tmp_path / "other.pth")


def test_pickled_code_is_refused_and_not_run(tmp_path):
    class Code:
        def __reduce__(self):
            return os.makedirs, (str(tmp_path / "ran"),)

    torch.save({"model": trained(MAE).state_dict(), "args": Code()}, tmp_path / "code.pth")
    with pytest.raises(BinoculaError, match="pickled code"):
        build_backbone(MAE, 224, 3, True, True, tmp_path / "code.pth")
    assert not (tmp_path / "ran").exists()


def test_the_card_names_the_weights_by_hash(model, quick):
    card = model_card(model.description)
    assert hashlib.sha256(quick["weights"].read_bytes()).hexdigest() in card
    assert quick["weights"].name not in card + model.description.model_dump_json()


def test_downloaded_weights_are_used_without_asking_the_hub(tmp_path, monkeypatch):
    def asked(*_, **__):
        raise AssertionError("The hub was asked.")

    file, state = tmp_path / "model.safetensors", trained(GREEN).state_dict()
    save_file(state, file)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: str(file))
    monkeypatch.setattr("timm.models._hub.hf_hub_download", asked)
    built = build_backbone(GREEN, 224, 3, True, True, None)
    assert torch.equal(built.body.model.pos_embed, state["pos_embed"])
