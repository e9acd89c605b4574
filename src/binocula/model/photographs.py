"""A cohort's photographs through the networks, decoded and run a few exams at a time."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from binocula.data.cohort import Cohort
from binocula.data.images.cache import pixel_digest
from binocula.data.images.preparation import Pixels, find_scale, prepare_many
from binocula.model.description import Description
from binocula.model.inference import BatchOutputs, run_batch
from binocula.model.pooling import Slots
from binocula.networks.batches import batch_size, in_halves
from binocula.networks.network import Network, as_input
from binocula.networks.workers import side_by_side, worker_count
from binocula.outcomes import EYES
from binocula.progress import track
from binocula.quality.appearance import Appearance
from binocula.ranks import gather, share

Watcher = Callable[[BatchOutputs, Slots], None]


@dataclass(frozen=True)
class PhotographOutputs:
    """Tensors are (takes, views, ...), for the rows in `takes`. Notes and digests are by row."""

    cohort: Cohort
    takes: Slots
    outputs: Tensor
    accepted: Tensor
    appearance: Appearance
    refusals: dict[int, str]
    warnings: dict[int, list[str]]
    digests: list[str]


def run_photographs(
    description: Description,
    networks: Sequence[Sequence[Network]],
    cohort: Cohort,
    refusing: bool = True,
    watcher: Watcher | None = None,
) -> PhotographOutputs:
    """Nothing is cached, so prediction leaves no image behind. `watcher` sees each batch."""
    refusals: dict[int, str] = {}
    warnings: dict[int, list[str]] = defaultdict(list)
    cohort = _with_scale(description, cohort, refusals, warnings)
    cohort = _with_eyes(description, cohort, refusals, warnings)
    slots, sources = cohort.exams(), cohort.images
    for row, (fault, source) in enumerate(zip(cohort.rows["fault"], sources, strict=True)):
        if fault or not source:
            refusals[row] = fault or "no image"
    for row in np.setdiff1d(np.arange(len(sources)), slots).tolist():
        refusals.setdefault(row, f"its view is not one of {', '.join(description.layout.views)}")
    wanted = np.where(np.isin(slots, list(refusals)), -1, slots)[share(range(len(slots)))]
    device = networks[0][0].head.offset.device
    step = max(1, batch_size(description.size, device) // wanted.shape[1])
    blocks = np.array_split(wanted, range(step, len(wanted), step))
    # A watcher draws on the batch with gradients, one at a time.
    reentrant = not watcher and all(one.reentrant for group in networks for one in group)
    workers = worker_count(device, len(blocks), reentrant)
    decoded = prepare_many(
        [sources[row] for row in wanted[wanted >= 0]],
        description.size,
        cohort.bit_depth,
        description.close_views,
        overlap=workers > 1 or device.type != "cpu",
    )
    digests: dict[int, str] = {}

    def with_images(rows: Slots) -> tuple[Slots, dict[int, Pixels | str]]:
        return rows, {row: next(decoded) for row in rows[rows >= 0].tolist()}

    def run(block: tuple[Slots, dict[int, Pixels | str]]) -> list[tuple[Slots, BatchOutputs]]:
        rows, images = block
        digests.update({r: pixel_digest(p) for r, p in images.items() if not isinstance(p, str)})

        def of(exams: slice) -> tuple[Slots, BatchOutputs]:
            part = rows[exams]
            shown = {(e, v): images[part[e, v]] for e, v in np.argwhere(part >= 0).tolist()}
            seen = run_batch(description, networks, len(part), shown, refusing)
            if watcher:
                watcher(seen, part)
            return part, replace(seen, batch=None)

        return list(in_halves(of, slice(0, len(rows))))

    done = side_by_side(run, map(with_images, blocks), workers)
    found = [part for parts in track(done, "Predicting", len(blocks)) for part in parts]
    found, digests = list(gather(found)), dict(gather(digests.items()))
    for rows, seen in found:
        refusals |= {int(rows[slot]): reason for slot, reason in seen.refusals.items()}
        for slot, notes in seen.warnings.items():
            warnings[int(rows[slot])] += notes
    outputs, mask = map(torch.cat, zip(*((s.outputs, s.mask) for _, s in found), strict=True))
    appearance = Appearance.joined([seen.appearance for _, seen in found])
    by_row = [digests.get(row, "") for row in range(len(sources))]
    return PhotographOutputs(cohort, slots, outputs, mask, appearance, refusals, warnings, by_row)


def _with_scale(
    description: Description,
    cohort: Cohort,
    refusals: dict[int, str],
    warnings: dict[int, list[str]],
) -> Cohort:
    scale = find_scale(cohort.images, cohort.bit_depth, description.bit_depth)
    refusals |= scale.refusals
    warnings |= {row: [warning] for row, warning in scale.warnings.items()}
    return replace(cohort, bit_depth=scale.bit_depth)


def _with_eyes(
    description: Description,
    cohort: Cohort,
    refusals: dict[int, str],
    warnings: dict[int, list[str]],
) -> Cohort:
    """Where nothing names an image's eye it is read from the picture, and answered on its own."""
    rows = cohort.rows.copy()
    unnamed = np.flatnonzero((rows["view"] == "") & (rows["fault"] == "") & cohort.has_image)
    if not description.layout.eyes or not len(unnamed):
        return cohort
    sources = cohort.images
    decoded = prepare_many(
        [sources[row] for row in unnamed],
        description.size,
        cohort.bit_depth,
        description.close_views,
    )
    for row, pixels in zip(unnamed.tolist(), decoded, strict=True):
        if isinstance(pixels, str):
            refusals[row] = pixels
        else:
            eye = rows.iloc[row, rows.columns.get_loc("view")] = _apparent_eye(description, pixels)
            warnings[row].append(f"its eye is not named, and was taken as {eye}")
    rows.loc[unnamed, "exam"] = -1 - unnamed
    return replace(cohort, rows=rows)


def _apparent_eye(description: Description, pixels: Pixels) -> str:
    side = description.familiarity.sides(Appearance.of(as_input(torch.tensor(pixels[None])))).item()
    return EYES[side < 0] if side else max(EYES, key=description.provenance.images.__getitem__)
