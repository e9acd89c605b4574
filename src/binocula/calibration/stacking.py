"""One target's regression on the inputs of its slots, shrunk as left-out patients prefer."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from binocula.calibration.regression import Array, Fit, regress, weigh
from binocula.calibration.weights import moments, row_weights

# The penalties tried, in rows: on a target's own outputs and covariates, and on other targets'.
_PENALTIES = ((1.0, 1e9), (30.0, 1e9), (30.0, 30.0), (3.0, 100.0))
# On a scarce target's own outputs and covariates, where a donor's prediction enters freely.
_BESIDE_DONOR = (1e9, 100.0, 10.0)
_FREE, _EXCLUDED = 1.0, 1e9
# Towards a prior: the penalties on slopes and on the intercept, and the odds beforehand, against
# 1 for each fit without the prior. None stands for the earlier model's number of patients.
_TOWARDS_PRIOR = ((None, None, 24.0), (None, 0.01, 8.0), (30.0, 0.01, 4.0))


@dataclass(frozen=True)
class Donors:
    """Better-labelled targets' held-out predictions and residuals, (slots, donors).

    The likelihood of a scarce label factors into the donors' and its own given theirs. So it is
    regressed on both, and the residuals, which average zero for a new patient, are then dropped.
    """

    predictions: Array
    residuals: Array


@dataclass(frozen=True)
class Stack:
    """`weights` multiplies the raw inputs, and `borrowed` the donors' predictions."""

    weights: Array
    borrowed: Array
    held_out: Array


def stack(
    inputs: Array,
    labels: Array,
    patients: NDArray[np.int64],
    foreign: NDArray[np.bool_],
    binary: bool,
    views: int,
    shared_intercept: bool,
    donors: Donors,
    earlier: tuple[Array, int] | None,
) -> Stack:
    """The last `views` columns of `inputs` mark the view; `foreign` ones are of other targets.

    `earlier` holds a prior's predictions and its number of patients.
    """
    lenders, foreign = donors.predictions.shape[1], foreign[:-views]
    values, marks = np.c_[inputs[:, :-views], donors.predictions], inputs[:, -views:]
    rows = row_weights(patients, np.ones(len(patients), dtype=bool))
    centre, spread = moments(values, rows)
    gain = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-9)
    labelled = row_weights(patients, ~np.isnan(labels))
    level = 0.0 if binary else moments(labels[:, None], labelled)[0][0]
    design = np.c_[(values - centre) * gain, marks, np.ones(len(values))]
    # A logit does not average over what is dropped, so a risk borrows the predictions alone.
    controls = None
    if not binary:
        controls = np.nan_to_num(donors.residuals / (moments(donors.residuals, rows)[1] + 1e-9))

    def penalties(own: float, others: float, donor: int = -1, intercept: float = 0.01) -> Array:
        return np.concatenate(
            [
                np.where(foreign, others, own),
                np.where(np.arange(lenders) == donor, _FREE, _EXCLUDED),
                np.full(views, _EXCLUDED if shared_intercept else _FREE),
                [intercept],
            ]
        )

    tried = [penalties(*pair) for pair in _PENALTIES[: None if foreign.any() else 2]]
    for donor in range(lenders):
        tried += [penalties(own, _EXCLUDED, donor) for own in _BESIDE_DONOR]
    fits = [regress(design, labels - level, patients, p, binary, 0.0, controls) for p in tried]
    best = min(fits, key=lambda fit: fit.loss)
    if earlier:
        means, count = earlier[0] - level, earlier[1]
        # Its predictions, restated in these inputs, which may lack some of its own or add others.
        prior = regress(design, means, patients, penalties(0.03, 0.3), False).weights
        odds = [1.0] * len(fits)
        for slope, intercept, chance in _TOWARDS_PRIOR:
            pull = penalties(slope or count, max(count, slope or 0), intercept=intercept or count)
            fits.append(regress(design, labels - level, patients, pull, binary, prior, controls))
            odds.append(chance)
        best = _average(fits, weigh(fits, np.array(odds), labels, patients, binary))
    slopes = best.weights[: len(gain)] * gain
    offsets = best.weights[len(gain) : -1] + best.weights[-1] + level - slopes @ centre
    direct, borrowed = np.split(slopes, [len(foreign)])
    return Stack(np.r_[direct, offsets], borrowed, best.held_out + level)


def _average(fits: list[Fit], shares: Array) -> Fit:
    return Fit(
        shares @ np.stack([fit.weights for fit in fits]),
        shares @ np.stack([fit.held_out for fit in fits]),
        float(shares @ [fit.loss for fit in fits]),
    )
