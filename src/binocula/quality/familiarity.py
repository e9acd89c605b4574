"""What the training images looked like, as statistics, and the verdict on a new image."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from binocula.outcomes import Record
from binocula.quality.appearance import MEASURES, SKETCH, Appearance
from binocula.quality.feature_space import FeatureSpace
from binocula.quality.sides import asymmetry, asymmetry_weights, usual_disc_offset

_TAIL = 0.005
_OUTLINE_NOISE = 0.03
_GREY = 0.02
_FEW = 0.1
_BLANK = 2.5  # in logs: a twelfth of the contrast
_FOLDS = 5
_MIN_PATIENTS = 10  # for judging by features
_FEATURE_SLACK = 0.2
_CUT_FIELD = 1.0
# A disease moves the features alone, and a cropped export the field alone. Another camera moves
# both, so each need only be uncommon: past this quantile, and then by this slack.
_UNCOMMON = {"features": (0.85, 0.0), "field excess": (0.9, 1.3), "field shortfall": (0.9, 0.8)}


@dataclass(frozen=True)
class Rule:
    """A measure is borderline `slack` past its usual range, and refused at `refuse` past it.

    Both also grow with the measure's own spread. `side` is -1 for too low and 1 for too high.
    """

    measure: str
    side: int
    slack: float
    refuse: float
    reason: str


_FIELD = ("field excess", "field shortfall")
_COLOURS = ("colour", "blue")
_JUDGED = (*MEASURES, *_FIELD, "features")
_OTHER_CAMERA = "it looks unlike the training images, as if from another camera"
_SHAPE = "its field is shaped unlike the training images'"
_UNLIKE = "its colours are unlike the training images'"
RULES = (
    Rule("contrast", -1, 0.5, 1.0, "it is nearly blank"),
    Rule("grain", 1, 0.3, 0.7, "it is far grainier than the training images, like noise or print"),
    Rule("brightness", 1, 0.05, 0.2, "it is far brighter than the training images"),
    Rule("colour", -1, 0.1, 0.3, _UNLIKE),
    Rule("colour", 1, 0.2, 0.5, _UNLIKE),
    Rule("blue", 1, 0.02, 0.05, _UNLIKE),
    Rule("grain", -1, 0.25, 0.5, "it is blurred"),
    Rule("field excess", 1, 0.3, 0.5, _SHAPE),
    Rule("field shortfall", 1, 0.3, 0.5, _SHAPE),
)


@dataclass(frozen=True)
class Verdict:
    refusal: str = ""
    warning: str = ""


class Familiarity(Record):
    """The usual range and spread of each measure, and the average outline of the lit field.

    Attributes:
        side: scores a sketch above 0 for a right eye; empty if training could not tell.
        disc_offset: that of a typical right eye; 0 if the disc's side does not tell the eye.
        uncommon: the values past which a measure is one sign of another camera.
        cut_field: how much further a field of the usual colours may differ before it is refused.
    """

    ranges: dict[str, tuple[float, float, float]]
    outline_mean: list[float]
    outline_scale: list[float]
    side: list[float]
    disc_offset: float = 0
    feature_space: FeatureSpace | None = None
    uncommon: dict[str, float] = {}  # noqa: RUF012
    cut_field: float = 0

    @classmethod
    def fit(
        cls,
        appearance: Appearance,
        mask: Tensor,
        patients: NDArray[np.int64],
        eyes: bool,
        copies: tuple[Appearance, Tensor] | None = None,
    ) -> Self:
        """From the slots in `mask` (exams, views), and re-exported `copies` with their mask."""
        usual = ~_spoilt(appearance.measures, mask)
        mask = mask & usual
        sets = [(appearance, mask), *([(copies[0], copies[1] & usual)] if copies else [])]
        seen = Appearance.joined([images[present] for images, present in sets])
        exams, views = torch.cat([present.nonzero() for _, present in sets]).T
        owners = torch.from_numpy(np.unique(patients, return_inverse=True)[1])[exams]
        if owners.max() + 1 < _MIN_PATIENTS:
            seen = replace(seen, features=seen.features[:, :0])
        values = _held_out_values(seen, owners % _FOLDS, eyes)
        count = int(mask.sum())
        own, signs = seen[torch.arange(count)], 1 - 2 * views[:count].float()
        by_name = dict(zip(_JUDGED, values.T, strict=False))
        mean, scale, space = _statistics(seen, eyes)
        return cls(
            ranges={name: _range(column[:count], column) for name, column in by_name.items()},
            outline_mean=mean.tolist(),
            outline_scale=scale.tolist(),
            side=asymmetry_weights(own.sketches, signs) if eyes else [],
            disc_offset=usual_disc_offset(own.offsets, signs) if eyes else 0,
            feature_space=space,
            uncommon={
                name: float(by_name[name][:count].quantile(share)) + slack
                for name, (share, slack) in _UNCOMMON.items()
                if space
            },
            cut_field=_CUT_FIELD,
        )

    def judge(self, images: Appearance) -> list[Verdict]:
        """Features only ever warn, so refusals are known before any network has run."""
        outline = torch.tensor(self.outline_mean), torch.tensor(self.outline_scale)
        rows = _values(images, *outline, self.feature_space).tolist()
        return [self._verdict(dict(zip(_JUDGED, row, strict=False))) for row in rows]

    def sides(self, images: Appearance) -> Tensor:
        """Around 1 for a right eye and -1 for a left one; 0 where the model cannot tell."""
        by_detail = asymmetry(images.sketches) @ torch.tensor(self.side or [0.0] * (SKETCH**2 // 2))
        if not self.disc_offset:
            return by_detail
        by_disc = (images.offsets / self.disc_offset).clamp(-1, 1)
        # Where no disc is in view, a bright lesion is taken for one; the vessels then disagree.
        return (by_disc + by_detail) / 2 if self.side else by_disc

    def _verdict(self, values: dict[str, float]) -> Verdict:
        refusals, warnings = [], [_OTHER_CAMERA] * self._is_other_camera(values)
        same_colours = all(self.ranges[n][0] <= values[n] <= self.ranges[n][1] for n in _COLOURS)
        for rule in RULES:
            low, high, spread = self.ranges[rule.measure]
            value = values[rule.measure]
            excess = value - high if rule.side > 0 else low - value
            allowance = self.cut_field * (rule.measure in _FIELD and same_colours)
            if rule.measure == "colour" and value < _GREY < low / 5:
                refusals.append("it is grey, and the training images were in colour")
            elif excess > rule.refuse + spread + allowance:
                refusals.append(rule.reason)
            elif excess > rule.slack + spread / 2:
                warnings.append(f"close to being refused because {rule.reason}")
        return Verdict(next(iter(refusals), ""), next(iter(warnings), ""))

    def _is_other_camera(self, values: dict[str, float]) -> bool:
        if "features" not in values:
            return False
        _, high, spread = self.ranges["features"]
        uncommon = {name for name, limit in self.uncommon.items() if values[name] > limit}
        far = values["features"] > high + _FEATURE_SLACK + spread / 2
        return far or ("features" in uncommon and not uncommon.isdisjoint(_FIELD))


def _spoilt(measures: Tensor, mask: Tensor) -> Tensor:
    """The grey and the blank, if they are few: they must not make their like seem usual."""
    colour, contrast = (measures[..., MEASURES.index(name)] for name in ("colour", "contrast"))
    grey = (colour < _GREY) & (colour[mask].quantile(_FEW) / 5 > _GREY)
    return grey | (contrast < contrast[mask].quantile(_FEW) - _BLANK)


def _statistics(images: Appearance, eyes: bool) -> tuple[Tensor, Tensor, FeatureSpace | None]:
    """The outline's mean and scale, and the features' space if there are any."""
    outlines = images.sketches[:, 0]
    flat = (torch.cat([outlines, outlines.flip(2)]) if eyes else outlines).flatten(1)
    space = FeatureSpace.fit(images.features) if images.features.shape[1] else None
    return flat.mean(0), flat.std(0, correction=0) + _OUTLINE_NOISE, space


def _values(images: Appearance, mean: Tensor, scale: Tensor, space: FeatureSpace | None) -> Tensor:
    """A column for each of `_JUDGED`, but for the features if there are none."""
    departure = (images.sketches[:, 0].flatten(1) - mean) / scale
    # How much is lit that is usually dark, and how much is dark that is usually lit.
    field = (torch.stack([departure, -departure], dim=1).relu().square().mean(2) + 0.05).log() / 2
    columns = [images.measures, field]
    if space and images.features.shape[1]:
        columns.append(space.distance(images.features)[:, None])
    return torch.cat(columns, dim=1)


def _held_out_values(images: Appearance, folds: Tensor, eyes: bool) -> Tensor:
    """Images lie nearer to statistics that they helped to make, the more so in a small set."""
    parts = [
        _values(images[folds == fold], *_statistics(images[folds != fold], eyes))
        for fold in folds.unique()
    ]
    return torch.cat(parts)[folds.argsort(stable=True).argsort()]


def _range(originals: Tensor, with_copies: Tensor) -> tuple[float, float, float]:
    """Copies can only widen the range, and the spread is the originals' own."""
    shares = torch.tensor([_TAIL, 1 - _TAIL, 0.25, 0.75])
    low, high, lower, upper = originals.quantile(shares).tolist()
    lowest, highest = with_copies.quantile(shares[:2]).tolist()
    return min(low, lowest), max(high, highest), (upper - lower) / 1.35
