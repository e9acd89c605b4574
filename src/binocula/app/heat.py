"""Heat maps of a request's photographs, drawn while the networks see them."""

from dataclasses import dataclass, field

from PIL import Image

from binocula.app.photographs import Photograph
from binocula.app.station import Station
from binocula.app.wording import label
from binocula.data_uris import inline
from binocula.model.heatmaps import explain, picture
from binocula.model.inference import BatchOutputs
from binocula.model.pooling import Slots


@dataclass(frozen=True)
class HeatMaps:
    """A `Watcher`. By row: the prepared `frames`, and the `maps` of each target."""

    station: Station
    wanted: bool
    frames: dict[int, Image.Image] = field(default_factory=dict)
    maps: dict[int, dict[str, Image.Image]] = field(default_factory=dict)

    def __call__(self, seen: BatchOutputs, rows: Slots) -> None:
        if self.wanted and seen.batch:
            explained = explain(self.station.description, self.station.model.networks, seen.batch)
            for image, (slot, maps) in zip(seen.batch.images, explained, strict=True):
                self.frames[int(rows[slot])], self.maps[int(rows[slot])] = picture(image), maps

    def square(self, row: int) -> dict[str, object]:
        """As `predict --explain` draws them, with the plain frame."""
        if row not in self.maps:
            return {}
        maps = {name: inline(shown) for name, shown in self.maps[row].items()}
        return {"heat_maps": maps, "image": inline(self.frames[row])}

    def laid_over(self, row: int, photograph: Photograph) -> list[dict[str, str]]:
        """In the photograph's own proportions, so that one can stand in the other's place."""
        return [
            {
                "name": name,
                "label": label(self.station.layout, name),
                "picture": inline(shown.resize((photograph.small or shown).size)),
            }
            for name, shown in self.maps.get(row, {}).items()
        ]
