import numpy as np
import pandas as pd
import pytest
import timm
import torch
from safetensors.torch import load_file, save_file

import binocula
from binocula.data.images.preparation import prepare
from binocula.learners.checkpoint import Checkpoint
from binocula.learners.methods import METHODS
from binocula.learners.training import Training
from binocula.networks.backbones import CUTS, Cut
from binocula.networks.network import Architecture, Network
from binocula.settings import Settings


@pytest.fixture(scope="module")
def cevit(tmp_path_factory):
    """Options for the first two blocks of a tiny transformer with random weights."""
    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("weights") / "vit.safetensors"
    save_file(timm.create_model("test_vit", depth=2).state_dict(), path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(CUTS, "short-vit", Cut("test_vit", (1,)))
        yield {"recipe": "cevit", "backbone": "short-vit", "weights": path, "size": 32, "epochs": 1}


@pytest.fixture(scope="module")
def four_outcomes(sheet):
    return binocula.read_cohort(sheet, "al,high_myopia")


@pytest.fixture(scope="module")
def adapted(four_outcomes, cevit):
    return binocula.train(four_outcomes, holdout=0, **cevit)


def size_of(tensors):
    return sum(tensor.numel() for tensor in tensors)


@pytest.mark.parametrize("backbone", ["test_vit", "eva02_tiny_patch14_224", "mobilevit_xxs"])
def test_adapters_start_from_no_change_and_each_acts_on_its_own_eye(cohort, backbone):
    plain = Network(Architecture(backbone=backbone, size=64), cohort.layout).eval()
    architecture = Architecture(backbone=backbone, size=64, rank=2, adapters=True)
    network = plain.with_low_rank(architecture, cohort.layout)
    images, counts = torch.rand(3, 3, 64, 64), [1, 2]
    before = plain.features(images, counts)
    assert torch.allclose(network.train().features(images, counts), before, rtol=1e-4, atol=0)

    network.features(images, counts)[1:].square().sum().backward()
    slopes = {n: p.grad for n, p in network.named_parameters() if n.endswith(".up")}
    assert all(slope.any() for slope in slopes.values())
    by_eye = [slope for name, slope in slopes.items() if ".mlp." in name]
    assert 0 < len(by_eye) < len(slopes)
    assert not any(slope[0].any() for slope in by_eye)


def test_only_adapters_and_head_learn_and_the_backbone_is_saved_once(adapted, cevit, tmp_path):
    given = load_file(cevit["weights"])
    saved = load_file(adapted.save(tmp_path / "model") / "weights.safetensors")
    inside = {n.partition("body.model.")[2]: t for n, t in saved.items() if ".backbone." in n}
    frozen = {n.replace(".frozen", ""): t for n, t in inside.items() if n.endswith(("ht", "bias"))}
    assert len(frozen) > 24
    assert all(torch.equal(tensor, given[name]) for name, tensor in frozen.items())
    right, left = inside["blocks.0.mlp.up"]
    assert right.any()
    assert not torch.equal(right, left)
    assert size_of(saved.values()) < 1.5 * size_of(given.values())


def test_a_saved_model_predicts_explains_embeds_and_exports(adapted, edited, tmp_path):
    import onnxruntime

    mask = np.array([[1, 1], [1, 0], [0, 1], [1, 1]], bool)
    paths = pd.read_csv(edited(lambda table: table[:8]))["image"]
    few = edited(lambda table: table[:8][mask.ravel()])
    loaded = binocula.load(adapted.save(tmp_path / "model"))
    found = loaded.predict(few, explain=tmp_path / "maps")
    pd.testing.assert_frame_equal(found, adapted.predict(few), atol=1e-4)
    assert len(list(tmp_path.glob("maps/*.png"))) == 6 * 2
    assert np.isfinite(loaded.embed(few).select_dtypes("number")).all(axis=None)

    loaded.export(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    images = np.stack([prepare(path, 32) for path in paths]).reshape(4, 2, 32, 32, 3)
    exported = np.stack(session.run(None, {"images": images, "mask": mask}), -1)
    names = [output.name for output in session.get_outputs()]
    np.testing.assert_allclose(exported[mask], found[names], atol=1e-3)


def test_a_run_resumes_from_checkpoints_that_lack_the_backbone(
    adapted, four_outcomes, cevit, monkeypatch, tmp_path
):
    save, epochs = Checkpoint.save, []

    def save_and_stop(self, key, state):
        save(self, key, state)
        if isinstance(key, str):
            epochs.append(size_of([*state["network"].values(), *state["best"].values()]))
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save", save_and_stop)
    for _ in ("warm-up", "main stage"):
        with pytest.raises(KeyboardInterrupt):
            binocula.train(four_outcomes, out=tmp_path / "model", holdout=0, **cevit)
    resumed = binocula.train(four_outcomes, out=tmp_path / "model", holdout=0, **cevit)
    assert max(epochs) < size_of(load_file(cevit["weights"]).values()) / 4
    torch.testing.assert_close(*(m.networks[0][0].state_dict() for m in (resumed, adapted)))


def test_all_methods_share_one_copy_of_the_backbone(four_outcomes, cevit):
    training = Training.start(four_outcomes, Settings.of(**cevit))
    places, everyone = [], training.data.everyone
    for name in ("independent-eyes", "adapters-copula"):
        [[trained]] = training.run(training.task(everyone[:40], everyone[:0], 0, METHODS[name]))
        parameters = trained.networks[0].parameters()
        places.append([p.data_ptr() for p in parameters if p.ndim == 2 and not p.requires_grad])
    assert len(places[0]) == 2 * 4
    assert places[0] == places[1]
    assert np.shape(trained.correlation) == (4, 4)


def test_a_study_compares_the_arms(four_outcomes, cevit):
    methods = ["independent-eyes", "adapters"]
    study = binocula.cross_validate(four_outcomes, methods, folds=2, **cevit)
    assert set(study.metrics["method"]) == set(methods)


@pytest.mark.parametrize("dropped", [[], ["eye"]])
def test_one_eye_is_enough(edited, cevit, dropped):
    sheet = edited(lambda table: table[table["eye"] == "OS"].drop(columns=dropped))
    model = binocula.train(binocula.read_cohort(sheet, "se"), holdout=0, **cevit)
    assert model.predict(sheet)["se"].notna().mean() > 0.9


def test_a_backbone_that_is_no_transformer_is_refused(cohort, quick):
    with pytest.raises(binocula.BinoculaError, match=r"needs a vision transformer.*test_resnet"):
        binocula.train(cohort, **quick | {"recipe": "cevit", "size": 32})
