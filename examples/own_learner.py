"""A learner in one file: least squares on frozen features, with out-of-fold outputs."""

import tempfile

import torch

import binocula
from binocula.learners.learner import Learner, Trained
from binocula.networks.network import Architecture, Head


class LeastSquares(Learner):
    """For continuous targets without gaps."""

    architecture: Architecture
    penalty: float = 1.0

    def train(self, task):
        data, features = task.data, task.features.of(self.architecture)
        outputs, folds = data.unknown_outputs(), data.folds(task.learn, 3, task.seed)
        for fold in range(3):
            head = self._fit(data, features, task.learn[folds != fold])
            outputs[task.learn[folds == fold]] = head(features[task.learn[folds == fold]])
        head = self._fit(data, features, task.learn)
        outputs[task.test] = head(features[task.test])
        return [Trained([task.features.network(self.architecture).with_head(head)], outputs)]

    def _fit(self, data, features, exams):
        x, y = (v[data.mask[exams]].float() for v in (features[exams], data.labels_by_view(exams)))
        centred = x - x.mean(0)
        gram = centred.T @ centred + self.penalty * torch.eye(x.shape[1])
        slopes = torch.linalg.solve(gram, centred.T @ y)
        head = Head(x.shape[1], y.shape[1], standardise=False).requires_grad_(False)
        head.linear.weight[:], head.linear.bias[:] = slopes.T, y.mean(0) - x.mean(0) @ slopes
        return head

    def describe(self, layout):
        return f"Least squares was fitted to frozen features of {self.architecture.backbone}."


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        cohort = binocula.read_cohort(binocula.simulate("fundus", folder, patients=100), "se,al")
        learner = LeastSquares(architecture=Architecture(backbone="convnext-atto", size=112))
        model = binocula.train(cohort, learners=[learner], size=112)
    print("\n".join(model.description.provenance.findings))
