"""Which eye an image shows: from its optic disc's place, or from where it has detail."""

import torch
from torch import Tensor
from torch.nn import functional

from binocula.quality.appearance import SKETCH

_MIN_IMAGES = 20
_SKETCH_ACCURACY = 0.9
_DISC_ACCURACY = 0.97
_OFF_CENTRE = 0.03  # of the frame's width; a disc that is usually nearer the centre tells nothing
CLEAR = 0.7  # of a typical image's score; below this, myopic eyes set off false alarms


def usual_disc_offset(offsets: Tensor, signs: Tensor) -> float:
    """How far right of centre a right eye's disc lies; 0 unless its side tells the eye.

    `signs` are 1 for right eyes and -1 for left ones. A mirroring camera gives a negative offset.
    """
    usual = float((offsets * signs).median())
    if abs(usual) < _OFF_CENTRE:
        return 0
    agreement = offsets * signs / usual
    clear = agreement[agreement.abs() > CLEAR]
    reliable = len(clear) >= _MIN_IMAGES and (clear > 0).float().mean() >= _DISC_ACCURACY
    return usual if reliable else 0


def asymmetry(sketches: Tensor) -> Tensor:
    """Detail on the right less that on the left: the disc and its vessels are on the nasal side."""
    difference = (sketches[:, 1] - sketches[:, 1].flip(2))[..., SKETCH // 2 :].flatten(1)
    return functional.normalize(difference, dim=1)


def asymmetry_weights(sketches: Tensor, signs: Tensor) -> list[float]:
    """Ridge regression on the side, kept only if it is right for images that it leaves out."""
    inputs = asymmetry(sketches)
    inverse = torch.linalg.inv(inputs.T @ inputs + torch.eye(inputs.shape[1]))
    weights, leverage = inverse @ inputs.T @ signs, (inputs @ inverse * inputs).sum(1)
    held_out = (inputs @ weights - leverage * signs) / (1 - leverage)
    accuracy = (held_out * signs > 0).float().mean()
    reliable = len(signs) >= _MIN_IMAGES and accuracy >= _SKETCH_ACCURACY
    return list(weights.tolist()) if reliable else []
