"""Ridge regression along a path of penalties, with exact leave-one-patient-out predictions."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

PENALTIES = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)  # for features of total variance 1
ROWS_AT_ONCE = 512
Design = Callable[[Tensor], Tensor]  # gives the named rows, so that no copy of them all is held


def ridge_path(
    design: Design, labels: Tensor, counts: Tensor, patient: Tensor
) -> tuple[Tensor, Tensor]:
    """For each penalty: weights (width, targets), and each row's prediction without its patient.

    `labels` is (rows, targets), and `counts` says how much each row weighs. Rows past the end of
    `patient` are nobody's: they are never left out, nor predicted.
    """
    width, root = design(torch.arange(1)).shape[1], counts.sqrt()[:, None]
    gram, moments = torch.zeros(width, width), torch.zeros(width, labels.shape[1])
    for rows in counts.nonzero()[:, 0].split(ROWS_AT_ONCE):
        block = design(rows) * root[rows]
        gram.addmm_(block.T, block)
        moments.addmm_(block.T, labels[rows] * root[rows])
    energies, axes = torch.linalg.eigh(gram)
    gains = 1 / (energies.clamp(min=0) + torch.tensor(PENALTIES)[:, None])
    weights = gains[..., None] * (axes.T @ moments)
    held_out = labels.new_zeros(len(PENALTIES), len(patient), labels.shape[1])
    for rows in _by_patient(patient):
        rotated = design(rows.flatten()) @ axes
        fitted = (rotated @ weights).unflatten(1, rows.shape)
        reach = _leverages(rotated.unflatten(0, rows.shape), gains) * counts[rows][:, None]
        remainder = torch.eye(rows.shape[1]) - reach
        held_out[:, rows] = fitted - reach @ torch.linalg.solve(remainder, labels[rows] - fitted)
    return axes @ weights, held_out


def _by_patient(patient: Tensor) -> Iterator[Tensor]:
    """Blocks (patients, rows) of patients who have equally many rows."""
    order = patient.argsort(stable=True)
    sizes = patient[order].unique_consecutive(return_counts=True)[1]
    starts = sizes.cumsum(0) - sizes
    for size in sizes.unique().tolist():
        members = order[starts[sizes == size, None] + torch.arange(size)]
        yield from members.split(max(1, ROWS_AT_ONCE // size**2))


def _leverages(rows: Tensor, gains: Tensor) -> Tensor:
    """rows diag(gain) rows' for each penalty and patient: (penalties, patients, rows, rows)."""
    if rows.shape[1] > len(gains):
        return torch.stack([(rows * gain) @ rows.mT for gain in gains])
    return ((rows[:, :, None] * rows[:, None]) @ gains.T).permute(3, 0, 1, 2)
