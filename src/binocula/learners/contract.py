"""What a learner must give back. A mistake here would otherwise become a wrong prediction."""

from collections.abc import Iterator

import torch
from torch import nn

from binocula.errors import BinoculaError
from binocula.learners.learner import Learner, Task, Trained

_TRIED = 2  # test exams on which the networks must give the outputs


def checked(learner: Learner, task: Task) -> list[Trained]:
    """Trains, and names the learner if it breaks the interface."""
    name, result = type(learner).__name__, learner.train(task)
    if not isinstance(result, list) or not all(isinstance(part, Trained) for part in result):
        raise BinoculaError(f"{name}.train must return a list of Trained.")
    for fault in (fault for trained in result for fault in _faults(trained, task)):
        raise BinoculaError(f"{name} {fault}.")
    return result


def _faults(trained: Trained, task: Task) -> Iterator[str]:
    outputs, shape = trained.outputs, tuple(task.data.unknown_outputs().shape)
    if not isinstance(outputs, torch.Tensor) or outputs.shape != shape or outputs.requires_grad:
        yield f"must give a detached tensor of outputs, {shape}: fill data.unknown_outputs()"
    if not outputs[task.test].isfinite().all():
        yield "left outputs of task.test NaN"
    if not outputs[task.learn].isfinite().all(dim=(1, 2)).any():
        yield "gave no out-of-fold outputs for task.learn"
    for network in trained.networks:
        if isinstance(network.head.norm, nn.Identity) == network.architecture.regions:
            yield "needs a head with standardise=True beside `regions`, or it could not be loaded"
    if len(exams := task.test[:_TRIED]) and not _agree(trained, task):
        yield f"has networks whose average is not its outputs for the test exams {exams.tolist()}"


def _agree(trained: Trained, task: Task) -> bool:
    exams, mask = task.test[:_TRIED], task.data.mask
    found = torch.stack([task.images.map(network, exams) for network in trained.networks]).mean(0)
    known = trained.outputs[mask & trained.outputs.isfinite().all(2)]
    gaps = (found - trained.outputs[exams])[mask[exams]].abs()
    return bool((gaps <= 0.05 * known.std(0) + 1e-3).all())
