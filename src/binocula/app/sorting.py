"""Which eye each dropped photograph shows, and what says so."""

from collections.abc import Sequence
from typing import Any

import torch

from binocula.app.owners import owner_of, same_id
from binocula.app.photographs import Photograph
from binocula.app.requests import Drop
from binocula.app.station import Station
from binocula.data.images.preparation import find_scale, prepare_many
from binocula.networks.network import as_input
from binocula.outcomes import EYES
from binocula.quality.appearance import Appearance

_SAYS = {
    "tag": "Placed by its DICOM tag.",
    "name": "Placed by its file name.",
    "disc": "Placed by the side of its optic disc: check that this is right.",
    None: "Nothing tells where this photograph belongs: check its place.",
}
Place = tuple[str | None, str | None]  # a view, and what says so


def sort(station: Station, drop: Drop) -> dict[str, Any]:
    photographs = [Photograph(station, file.name, file.data) for file in drop.files]
    patients = [owner_of(photograph).patient for photograph in photographs]
    named = list(filter(None, patients))
    files = [
        {
            "view": view,
            "by": by,
            "says": _SAYS[by] * (len(station.layout.views) > 1),
            "picture": photograph.shown,
            "patient": patient,
        }
        for photograph, patient, (view, by) in zip(
            photographs, patients, _places(station, photographs), strict=True
        )
    ]
    agreed = bool(named) and all(same_id(named[0], patient) for patient in named)
    return {"files": files, "patient": named[0] if agreed else ""}


def _places(station: Station, photographs: Sequence[Photograph]) -> list[Place]:
    """A disc claims only an eye that no tag, name or clearer disc has."""
    places = [_stated_place(station, photograph) for photograph in photographs]
    unplaced = [at for at, (view, _) in enumerate(places) if not view and station.layout.eyes]
    sides = dict(zip(unplaced, _sides(station, [photographs[at] for at in unplaced]), strict=True))
    for at in sorted(sides, key=lambda at: -abs(sides[at])):
        eye = EYES[sides[at] < 0]
        if sides[at] and all(view != eye for view, _ in places):
            places[at] = eye, "disc"
    return places


def _stated_place(station: Station, photograph: Photograph) -> Place:
    views, file = station.layout.views, photograph.file
    for view, by in ((file.tags.eye, "tag"), (file.named.eye, "name")):
        if view in views:
            return view, by
    return views[0] if len(views) == 1 else None, None


def _sides(station: Station, photographs: Sequence[Photograph]) -> list[float]:
    """As `Familiarity.sides`; 0 for a picture that would be refused, whose disc means nothing."""
    description = station.description
    depth = find_scale(photographs, station.reading.bit_depth, description.bit_depth).bit_depth
    sides = []
    for pixels in prepare_many(photographs, description.size, depth, description.close_views):
        if isinstance(pixels, str):
            sides.append(0.0)
            continue
        appearance = Appearance.of(as_input(torch.tensor(pixels[None])))
        refused = description.familiarity.judge(appearance)[0].refusal
        sides.append(0.0 if refused else description.familiarity.sides(appearance).item())
    return sides
