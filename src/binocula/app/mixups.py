"""Photographs that may not be one patient's right and left eye, each with its remedies."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from PIL import Image

from binocula.app.owners import contradicts, owner_of, same_id
from binocula.app.photographs import Photograph
from binocula.app.wording import view_name
from binocula.data.images.cache import ImageStack, pixel_digest
from binocula.outcomes import EYES, Layout
from binocula.phrases import listed
from binocula.quality.duplicates import find_copies
from binocula.quality.sides import CLEAR
from binocula.reading.images.identities import identify

TWO_PATIENTS, UNPAIRED, OTHER_PATIENT = "two_patients", "unpaired_names", "other_patient"
SAME_PICTURE, SWAPPED, WRONG_EYE = "same_picture", "swapped", "wrong_eye"
Remedy = dict[str, str]
_COMPARED = 128  # pixels


@dataclass(frozen=True)
class Mixup:
    """`id` follows the files, so that no confirmation passes on to another patient's."""

    id: str
    kind: str
    message: str
    remedies: list[Remedy]

    @property
    def confirmation(self) -> str:
        """What the user would vouch for; "" where this cannot be a false alarm."""
        return next((r["label"] for r in self.remedies if r["action"] == "confirm"), "")


@dataclass(frozen=True)
class Boxes:
    """An exam's photographs by view, the typed ID, and `Familiarity.sides` of those judged."""

    layout: Layout
    photographs: Mapping[str, Photograph]
    patient: str
    sides: Mapping[str, float]

    def mixups(self) -> list[Mixup]:
        """A copy explains the other signs, so it is named alone."""
        return list(self._copies()) or [*self._strangers(), *self._typed_id(), *self._eyes()]

    def _copies(self) -> Iterator[Mixup]:
        pictures = {view: p.small for view, p in self.photographs.items() if p.small}
        views = list(pictures)
        for copy, original in _copies_among(list(pictures.values())).items():
            pair = views[original], views[copy]
            message = (
                f"The {listed(map(self._name, pair))} have the same picture, perhaps saved again "
                "or mirrored."
            )
            yield self._mixup(SAME_PICTURE, message, list(map(self._remove, pair)))

    def _strangers(self) -> Iterator[Mixup]:
        for pair in combinations(self.photographs, 2):
            if doubt := self._doubt(*(self.photographs[view] for view in pair)):
                kind, message, may_be_false = doubt
                remedies = list(map(self._remove, pair))
                remedies += [_confirm("They are one patient's, of one visit")] * may_be_false
                yield self._mixup(kind, message, remedies)

    def _doubt(self, *pair: Photograph) -> tuple[str, str, bool] | None:
        """Why `predict` would not pair them: the kind, in words, and whether it may be wrong."""
        files, names = [p.file for p in pair], listed(p.name for p in pair)
        tagged = [file.tags.patient for file in files]
        if all(tagged) and tagged[0] != tagged[1]:
            message = f"The DICOM files belong to different patients: {listed(tagged)}."
            return TWO_PATIENTS, message, False
        if len({file.tags.person for file in files} - {""}) > 1:
            message = "The DICOM files differ in the patient's name, birth date or sex."
            return TWO_PATIENTS, message, True
        owners = list(map(owner_of, pair))
        patients = [owner.patient for owner in owners]
        if all(patients) and not same_id(*patients):
            kind = TWO_PATIENTS if all(owner.clear for owner in owners) else UNPAIRED
            return kind, f"{names} seem to be of two patients: {listed(patients)}.", True
        if all(file.days for file in files) and files[0].days.isdisjoint(files[1].days):
            return UNPAIRED, f"{names} were taken on different days.", True
        first, second = identify(files, all(p.by_pattern for p in pair))
        if first.exam == second.exam or not (self.layout.eyes and all(p.name for p in pair)):
            return None
        return UNPAIRED, f"Nothing in {names} says that they are one patient's, of one visit.", True

    def _typed_id(self) -> Iterator[Mixup]:
        owners = {view: owner_of(photograph) for view, photograph in self.photographs.items()}
        others = {v: own for v, own in owners.items() if contradicts(self.patient, own.patient)}
        if not others:
            return
        view, owner = next(iter(others.items()))
        source = "DICOM tag" if owner.tagged else "name"
        message = (
            f"The patient's ID is {self.patient}, but the {source} of "
            f"{self.photographs[view].name or 'a file'} says {owner.patient}."
        )
        use = {"action": "set_patient", "patient": owner.patient}
        remedies = [use | {"label": f"Use the ID {owner.patient}"}, *map(self._remove, others)]
        yield self._mixup(OTHER_PATIENT, message, [*remedies, _confirm(f"This is {self.patient}")])

    def _eyes(self) -> Iterator[Mixup]:
        if not self.layout.eyes:
            return
        signs = {view: self._signs_of_other_eye(view) for view in self.photographs}
        wrong = [view for view in signs if signs[view]]
        if not wrong:
            return
        message = " ".join(
            f"The {self._name(view)}'s photograph is of the {self._name(_other(view))}, going by "
            f"{listed(signs[view])}."
            for view in wrong
        )
        if len(wrong) < len(self.photographs):
            kind, remedies = WRONG_EYE, [self._remove(wrong[0]), _swap("Swap the photographs")]
        elif len(wrong) == 1:
            kind, remedies = SWAPPED, [_swap(f"Move it to the {self._name(_other(wrong[0]))}")]
        else:
            kind, remedies = SWAPPED, [_swap("Swap the photographs")]
        # A name, a tag and a disc can each be wrong, but hardly the disc and another together.
        if not any(len(signs[view]) > 1 and self._fit(view) < -CLEAR for view in wrong):
            remedies.append(_confirm("Each photograph is in the right place"))
        elif kind == SWAPPED:
            remedies += map(self._remove, wrong)
        yield self._mixup(kind, message, remedies)

    def _signs_of_other_eye(self, view: str) -> list[str]:
        file, fits = self.photographs[view].file, [self._fit(eye) for eye in EYES]
        both_lean_wrong = max(fits) < 0 and sum(fits) < -CLEAR
        signs = {
            "its DICOM tag": file.tags.eye == _other(view),
            "its file name": file.named.eye == _other(view),
            "the side of its optic disc": self._fit(view) < -CLEAR or both_lean_wrong,
        }
        return [sign for sign, found in signs.items() if found]

    def _fit(self, view: str) -> float:
        """About 1 if the picture looks like this eye, and -1 if like the other."""
        return self.sides.get(view, 0.0) * (1 if view == EYES[0] else -1)

    def _mixup(self, kind: str, message: str, remedies: list[Remedy]) -> Mixup:
        files = sorted((view, p.name, p.digest) for view, p in self.photographs.items())
        # Whose the photographs are does not change when they are swapped.
        about = sorted(file[1:] for file in files) if kind in (TWO_PATIENTS, UNPAIRED) else files
        digest = hashlib.sha256(ascii((about, self.patient * (kind == OTHER_PATIENT))).encode())
        return Mixup(f"{kind}-{digest.hexdigest()[:16]}", kind, message, remedies)

    def _remove(self, view: str) -> Remedy:
        whose = f"the {self._name(view)}'s" if self.layout.view_column else "the"
        return {"action": "remove", "view": view, "label": f"Remove {whose} photograph"}

    def _name(self, view: str) -> str:
        return view_name(self.layout, view)


def _copies_among(pictures: list[Image.Image]) -> dict[int, int]:
    if len(pictures) < 2:
        return {}
    resized = (picture.resize((_COMPARED,) * 2, Image.Resampling.BILINEAR) for picture in pictures)
    squares = np.stack([np.asarray(picture, np.uint8) for picture in resized])
    places = np.array([(0, row) for row in range(len(squares))])
    digests = list(map(pixel_digest, squares))
    return find_copies(ImageStack(_COMPARED, False, [squares], places, digests, {}, 0, None))


def _other(eye: str) -> str:
    return EYES[eye == EYES[0]]


def _swap(label: str) -> Remedy:
    return {"action": "swap", "label": label}


def _confirm(label: str) -> Remedy:
    return {"action": "confirm", "label": label}
