"""The worst errors with their heat maps. A report holds these images only when asked."""

import numpy as np
import torch

from binocula.data.cohort import Cohort
from binocula.data.images.preparation import prepare
from binocula.data_uris import inline
from binocula.evaluation.results import Mistake, Result
from binocula.model.heatmaps import explain
from binocula.model.model import Model
from binocula.networks.batches import Batch
from binocula.networks.network import as_input

SHOWN = 4


def with_mistakes(result: Result, model: Model, cohort: Cohort) -> Result:
    layout, mistakes, images = model.description.layout, [], cohort.images
    for target in layout.targets if model.networks else ():
        truth = cohort.label(target.name)[result.rows]
        predicted = np.array(result.columns[target.name + "_prob" * target.binary])
        errors = np.abs(predicted - truth)
        for case in np.argsort(-errors)[: min(SHOWN, np.isfinite(errors).sum())]:
            row = cohort.rows.iloc[result.rows[case]]
            view = layout.views.index(row["view"]) if len(layout.views) > 1 else 0
            source = images[result.rows[case]]
            assert source
            depth = cohort.bit_depth or model.description.bit_depth
            image = as_input(
                torch.tensor(
                    prepare(source, model.description.size, depth, model.description.close_views)[
                        None
                    ]
                )
            )
            batch = Batch(image.to(model.device), (torch.arange(len(layout.views)) == view)[None])
            _, pictures = next(explain(model.description, model.networks, batch))
            caption = (
                f"{layout.label(target.name)}, patient {row['patient']} {row['view']}: measured "
                f"{truth[case]:g}, predicted {predicted[case]:.2f}"
            )
            shown = inline(pictures[target.name])
            mistakes.append(
                Mistake(target=target.name, size=errors[case], caption=caption, picture=shown)
            )
    return result.model_copy(update={"mistakes": mistakes})
