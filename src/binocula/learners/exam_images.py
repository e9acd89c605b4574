"""The prepared images of a training set, in batches on the device."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from binocula.data.images.cache import ImageStack, load_images
from binocula.data.images.reexport import Reexported
from binocula.data.images.sources import ImageSource
from binocula.learners.training_set import Indices, TrainingSet
from binocula.networks.batches import Batch, ImageFunction, batch_size
from binocula.networks.devices import sent
from binocula.networks.network import as_input
from binocula.progress import track
from binocula.ranks import gather, share

_RESIDENT_BYTES = 2**28
_COPIED_AT_ONCE = 256


class ExamImages:
    """They stay on the device if they all fit there, and otherwise stream from the cache."""

    def __init__(self, stack: ImageStack, data: TrainingSet, device: torch.device) -> None:
        self.stack, self.data, self.device = stack, data, device
        self.present = stack.places[:, 0] >= 0
        self.mask = data.mask & torch.from_numpy(self.present[data.slots])
        self._resident: Tensor | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_resident": None}

    def move_to(self, device: torch.device) -> None:
        if device != self.device:
            self.device, self._resident = device, None

    def batch(self, exams: Indices, mask: Tensor | None = None) -> Batch:
        mask = self.mask[exams] if mask is None else mask
        return Batch(as_input(self._pixels(self.data.slots[exams].T[mask.T.numpy()])), mask)

    @torch.no_grad()
    def map(self, function: ImageFunction, exams: Indices, what: str = "") -> Tensor:
        """A function of images, as (exams, views, ...) on the CPU. Ranks share the work."""
        step = max(1, batch_size(self.stack.size, self.device) // len(self.data.layout.views))
        starts = share(range(0, len(exams), step))
        shown = track(starts, what, len(starts)) if what else starts
        parts = ((s, self.batch(exams[s : s + step]).run(function).cpu()) for s in shown)
        whole = torch.empty(0)
        for start, part in gather(parts):
            if not start:
                whole = part.new_empty(len(exams), *part.shape[1:])
            whole[start : start + step] = part
        return whole

    def _pixels(self, rows: Indices) -> Tensor:
        if self._resident is None:
            room, one = _RESIDENT_BYTES, self.stack[rows[:1]]
            if self.device.type == "cuda":
                room = torch.cuda.mem_get_info(self.device)[0] // 3
            if len(self.stack) * one.nbytes > room:
                return torch.from_numpy(self.stack[rows]).to(self.device)
            every = np.where(self.present, np.arange(len(self.stack)), rows[0])
            shape = (len(every), *one.shape[1:])
            self._resident = torch.empty(shape, dtype=torch.uint8, device=self.device)
            for start in range(0, len(every), _COPIED_AT_ONCE):
                part = slice(start, start + _COPIED_AT_ONCE)
                self._resident[part] = torch.from_numpy(self.stack[every[part]]).to(self.device)
        return self._resident[sent(torch.from_numpy(rows), self.device)]


def reexported(images: ExamImages, most: int) -> ExamImages:
    """Copies as another program might have saved them, of the images of up to `most` exams.

    A picture's own pixels say whether and how it is copied, so the order of rows plays no part.
    """
    stack, data, sources = images.stack, images.data, images.data.cohort.images
    seeds = np.array([int(digest[:8] or "0", 16) for digest in stack.digests])
    # Each patient's first exam comes before anyone's second.
    drawn = pd.Series(data.patients).iloc[np.argsort(seeds[data.slots.max(1)], kind="stable")]
    turns = drawn.groupby(drawn).cumcount().sort_values(kind="stable")
    copies: list[ImageSource | None] = [None] * len(sources)
    for row in data.rows(turns.index.to_numpy()[:most]):
        if source := sources[row]:
            copies[row] = Reexported(source, int(seeds[row]), stack.bit_depth)
    return ExamImages(load_images(copies, stack.size, None, stack.close_views), data, images.device)
