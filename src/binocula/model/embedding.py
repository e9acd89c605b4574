"""The pooled features that a model's heads read, a row an image."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from binocula.data.cohort import Cohort
from binocula.files import write_csv
from binocula.model.description import Description
from binocula.model.inference import BatchOutputs
from binocula.model.photographs import run_photographs
from binocula.model.pooling import Slots
from binocula.model.prediction import answered, identified
from binocula.networks.network import Network
from binocula.ranks import gather


def embedding_table(
    description: Description, networks: Sequence[Sequence[Network]], cohort: Cohort, refusing: bool
) -> pd.DataFrame:
    """One row for each of the cohort's, in order. A refused image has NaN for its features."""
    distinct = distinct_networks(networks)
    found: list[tuple[Slots, NDArray[np.float32]]] = []

    @torch.no_grad()
    def collect(seen: BatchOutputs, rows: Slots) -> None:
        if batch := seen.batch:
            parts = [n.features(batch.images, batch.counts, batch.maps[n]) for n in distinct]
            found.append((rows.T[seen.mask.T.numpy()], torch.cat(parts, 1).float().cpu().numpy()))

    seen = run_photographs(description, networks, cohort, refusing, collect)
    names = [
        f"{name}_{i}" for network, name in distinct.items() for i in range(sum(network.widths))
    ]
    features = np.full((len(cohort.rows), len(names)), np.nan, np.float32)
    for rows, values in gather(found):
        features[rows] = values
    status = [
        f"refused: {seen.refusals[row]}"
        if row in seen.refusals
        else answered(seen.warnings.get(row, []))
        for row in range(len(features))
    ]
    table = pd.DataFrame(features, columns=names).assign(status=status)
    return identified(seen.cohort, np.arange(len(table)), table, None)


def distinct_networks(networks: Sequence[Sequence[Network]]) -> dict[Network, str]:
    """The first network with each backbone, named as `net1_resnet18` or `net2_copy3_resnet18`."""
    names: dict[Network, str] = {}
    for number, group in enumerate(networks, 1):
        alike = all(_same_features(group[0], network) for network in group[1:])
        for copy, network in enumerate(group, 1):
            if not any(_same_features(network, other) for other in names):
                backbone = re.sub(r"\W+", "_", network.architecture.backbone).strip("_")
                names[network] = f"net{number}_{'' if alike else f'copy{copy}_'}{backbone}"
    return names


def _same_features(one: Network, other: Network) -> bool:
    """By the weights, since a loaded model's networks share no module."""
    ours, theirs = one.backbone.state_dict(), other.backbone.state_dict()
    return (
        one.architecture == other.architecture
        and ours.keys() == theirs.keys()
        and all(torch.equal(ours[key], theirs[key]) for key in ours)
    )


def write_embedding(table: pd.DataFrame, path: Path, as_arrays: bool) -> None:
    """As CSV, or as NumPy's archive: `features`, their `columns`, and each column of text."""
    if not as_arrays:
        write_csv(table, path)
        return
    features = table.select_dtypes("number")
    arrays = {name: table[name].to_numpy(str) for name in table if name not in features}
    arrays |= {"features": features.to_numpy(), "columns": features.columns.to_numpy(str)}
    with path.open("wb") as file:
        np.savez(file, **arrays)
