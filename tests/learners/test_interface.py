"""A learner from outside the package, and what it is told when it breaks the interface."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import binocula
from binocula.learners.probe import Probe
from binocula.networks.network import Architecture

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_learner.py"
LeastSquares = runpy.run_path(EXAMPLE)["LeastSquares"]
TINY = Architecture(backbone="test_resnet", size=32)


def trained(cohort, quick, *learners):
    return binocula.train(cohort, learners=learners, size=32, weights=quick["weights"])


@pytest.mark.usefixtures("no_figures")
def test_a_new_learner_is_stacked_saved_and_described(cohort, quick, edited, tmp_path):
    model = trained(cohort, quick, Probe(architecture=TINY), LeastSquares(architecture=TINY))
    assert "Least squares was fitted" in model.report["report.html"]
    loaded = binocula.load(model.save(tmp_path / "model"))
    assert len(loaded.networks) == 2
    few = edited(lambda table: table[:20])
    np.testing.assert_allclose(loaded.predict(few)["al"], model.predict(few)["al"], atol=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda outputs: outputs[:5], "fill data.unknown_outputs"),
        (lambda outputs: outputs * np.nan, "task.test NaN"),
        (lambda outputs: outputs + 5, "networks whose average is not its outputs"),
    ],
)
def test_a_broken_learner_is_named(cohort, quick, change, message):
    class Broken(LeastSquares):
        def train(self, task):
            return [replace(t, outputs=change(t.outputs)) for t in super().train(task)]

    with pytest.raises(binocula.BinoculaError, match=f"Broken .*{message}"):
        trained(cohort, quick, Broken(architecture=TINY))


def test_an_architecture_of_another_size_is_refused(cohort, quick):
    with pytest.raises(binocula.BinoculaError, match="size 24, but images have 32"):
        trained(cohort, quick, Probe(architecture=TINY.model_copy(update={"size": 24})))
