import errno
import os
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch

import binocula
from binocula.evaluation import folds
from binocula.learners.checkpoint import Checkpoint

PUBLISHED = {"recipe": "oucopula", "size": 24, "epochs": 4, "holdout": 0}


@pytest.fixture(scope="module")
def thirty(short_sheet):
    return binocula.read_cohort(short_sheet, "se,al,high_myopia")


@pytest.fixture
def epochs(monkeypatch):
    """The epochs that were finished. Ctrl-C comes once there are `stop` of them."""

    class Finished(list):
        stop = None

    finished, save = Finished(), Checkpoint.save

    def save_and_stop(self, key, state):
        save(self, key, state)
        if isinstance(state, dict):
            finished.append((key, len(state["train"])))
            if len(finished) == finished.stop:
                raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save", save_and_stop)
    return finished


@pytest.mark.parametrize(("recipe", "stop"), [("published", 2), ("published", 5), ("tuned", 3)])
def test_a_broken_training_resumes_to_the_same_model(recipe, stop, thirty, tuned, epochs, tmp_path):
    options = PUBLISHED if recipe == "published" else tuned | {"holdout": 0}
    unbroken, needed = binocula.train(thirty, **options), list(epochs)
    epochs.clear()
    epochs.stop = stop
    with pytest.raises(KeyboardInterrupt):
        binocula.train(thirty, out=tmp_path / "model", **options)
    assert not (tmp_path / "model").exists()
    binocula.train(thirty, out=tmp_path / "model", **options)
    assert epochs == needed
    resumed = binocula.load(tmp_path / "model")
    assert list(map(len, resumed.networks)) == ([1, 3] if recipe == "tuned" else [1])
    pd.testing.assert_frame_equal(resumed.predict(thirty), unbroken.predict(thirty), atol=1e-6)
    assert os.listdir(tmp_path) == ["model"]


@pytest.mark.parametrize("change", ["settings", "damage"])
def test_a_checkpoint_that_does_not_fit_is_not_used(change, thirty, epochs, tmp_path):
    epochs.stop = 2
    with pytest.raises(KeyboardInterrupt):
        binocula.train(thirty, out=tmp_path / "model", **PUBLISHED)
    if change == "damage":
        for file in tmp_path.glob(".*/*/*"):
            file.write_bytes(file.read_bytes()[:999])
    binocula.train(thirty, out=tmp_path / "model", seed=int(change == "settings"), **PUBLISHED)
    assert epochs[2] == ("warm-up", 1)


def test_a_full_disk_leaves_the_earlier_model(model, monkeypatch, tmp_path):
    model.save(tmp_path / "model")
    before = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}

    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full)
    with pytest.raises(OSError, match="No space"):
        model.save(tmp_path / "model", overwrite=True)
    assert before == {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}


@pytest.mark.usefixtures("no_figures")
def test_workers_give_the_same_study_and_a_dead_one_loses_nothing(
    thirty, quick, monkeypatch, tmp_path
):
    options = quick | {"folds": 3, "methods": "copula"}
    expected = binocula.cross_validate(thirty, **options).predictions
    run = folds._run

    def die_in_the_last_fold(*arguments):
        return os._exit(1) if arguments[-2].fold == 3 else run(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(folds, "_run", die_in_the_last_fold)
        with pytest.raises(binocula.BinoculaError, match="worker process died"):
            binocula.cross_validate(thirty, out=tmp_path, jobs=2, **options)
    kept = {file: file.stat().st_mtime_ns for file in tmp_path.glob("folds/repeat-*")}
    found = binocula.cross_validate(thirty, out=tmp_path, overwrite=True, **options).predictions
    assert kept
    assert kept == {file: file.stat().st_mtime_ns for file in kept}
    pd.testing.assert_frame_equal(found, expected, atol=2e-3, rtol=0)


def test_a_step_never_waits_for_the_device(cohort, monkeypatch):
    """Tensors on the meta device have no values, so reading one back fails."""
    from binocula.learners.gradient import loop
    from binocula.learners.gradient.objectives import make_objective
    from binocula.learners.methods import METHODS
    from binocula.learners.training import Training
    from binocula.networks.network import Network
    from binocula.settings import Settings

    training = Training.start(cohort, Settings(recipe="oucopula", size=24))
    data = training.data
    labels = data.labels.float()
    objective = make_objective("copula-kernel", data.layout, labels.roll(1, 0), labels, None)
    training.move_to(torch.device("meta"))
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: torch.enable_grad())
    network = Network(training.recipe.learners[0].architecture, data.layout).to("meta")
    run = loop.Run(
        training.task(data.everyone, [], 0, METHODS["copula"]),
        data.everyone,
        None,
        16,
        0,
        modern=True,
    )
    _, loss = next(loop._losses(network, network, objective.to("meta"), run, 0))
    loss.backward()
    assert all(parameter.grad.is_meta for parameter in network.parameters())


@pytest.mark.skipif(sys.platform == "win32", reason="It limits the size of files as Unix does.")
def test_a_checkpoint_that_cannot_be_written_keeps_the_last_one(tmp_path):
    import resource

    checkpoint, limits = Checkpoint(tmp_path / "run"), resource.getrlimit(resource.RLIMIT_FSIZE)
    checkpoint.save("stage", torch.ones(1))
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            checkpoint.save("stage", torch.zeros(2**20))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert checkpoint.load("stage").tolist() == [1]
