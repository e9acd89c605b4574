"""The prepared images of a training set, in batches on the device."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from binocula.data.images.cache import ImageStack, load_images
from binocula.data.images.close_views import prepared_width
from binocula.data.images.reexport import Reexported
from binocula.data.images.sources import ImageSource
from binocula.learners.training_set import Indices, TrainingSet
from binocula.networks.batches import Batch, ImageFunction, batch_size, in_halves
from binocula.networks.devices import sent
from binocula.networks.network import Network, as_input
from binocula.networks.workers import side_by_side, worker_count
from binocula.progress import track
from binocula.ranks import gather, share

_RESIDENT_BYTES = 2**28
_COPIED_AT_ONCE = 256
_LOADING = threading.Lock()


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

    def map(self, function: ImageFunction, exams: Indices, what: str = "") -> Tensor:
        """A function of images, as (exams, views, ...) on the CPU. Ranks share the work."""
        reentrant = isinstance(function, Network) and function.reentrant and not function.training
        return self.by_blocks(partial(self.run, function), exams, what, reentrant)

    def run(self, function: ImageFunction, exams: Indices, mask: Tensor | None = None) -> Tensor:
        """As `map`, for one batch."""

        def of(part: slice) -> Tensor:
            return self.batch(exams[part], None if mask is None else mask[part]).run(function).cpu()

        return torch.cat(list(in_halves(of, slice(0, len(exams)))))

    def by_blocks(
        self, work: Callable[[Indices], Tensor], exams: Indices, what: str, reentrant: bool
    ) -> Tensor:
        """Joins what `work` gives for each batch of exams. If `reentrant`, several run at once."""
        step = max(1, batch_size(self.stack.size, self.device) // len(self.data.layout.views))
        own = share(range(len(exams)))  # first, since each rank's GPU may take another step
        starts, end = own[::step], own[-1] + 1 if own else 0
        workers = worker_count(self.device, len(starts), reentrant)
        parts = side_by_side(lambda s: (s, work(exams[s:end][:step])), starts, workers)
        parts = track(parts, what, len(starts)) if what else parts
        whole = torch.empty(0)
        for start, part in gather(parts):
            if not start:
                whole = part.new_empty(len(exams), *part.shape[1:])
            whole[start : start + len(part)] = part
        return whole

    def _pixels(self, rows: Indices) -> Tensor:
        with _LOADING:
            if self._resident is None and self._fit():
                self._resident = self._loaded(rows[0])
        if self._resident is None:
            return torch.from_numpy(self.stack[rows]).to(self.device)
        return self._resident[sent(torch.from_numpy(rows), self.device)]

    def _fit(self) -> bool:
        room, size = _RESIDENT_BYTES, self.stack.size
        if self.device.type == "cuda":
            room = torch.cuda.mem_get_info(self.device)[0] // 3
        return len(self.stack) * size * prepared_width(size, self.stack.close_views) * 3 <= room

    def _loaded(self, filler: int) -> Tensor:
        """Every row's image, and that of the row `filler` where there is none."""
        every = np.where(self.present, np.arange(len(self.stack)), filler)
        shape = (len(every), *self.stack[[filler]].shape[1:])
        loaded = torch.empty(shape, dtype=torch.uint8, device=self.device)
        for start in range(0, len(every), _COPIED_AT_ONCE):
            part = slice(start, start + _COPIED_AT_ONCE)
            loaded[part] = torch.from_numpy(self.stack[every[part]]).to(self.device)
        return loaded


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
