"""One ONNX file, from prepared images to calibrated predictions."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn

from binocula.calibration.calibration import CalibrationInputs
from binocula.calibration.summaries import Question, column_names, marginal_summaries
from binocula.data.images.close_views import prepared_width
from binocula.data.images.preparation import CLOSE_VIEWS
from binocula.errors import BinoculaError
from binocula.model.card import model_card
from binocula.model.description import Description
from binocula.model.own_networks import needed_module
from binocula.model.storage import Networks
from binocula.networks.batches import learner_outputs
from binocula.networks.network import as_input
from binocula.outputs.claims import Output
from binocula.quality.appearance import DIFFICULTY, measure

_INPUTS = (
    "images: uint8 (exams, views, size, width, 3), RGB, not mirrored or normalised. mask: bool "
    "(exams, views), false where there is no image. covariates, if the model has any: float32 "
    "(exams, views, columns), NaN where missing; a number as (value - mean) / sd, and a category "
    "as one column a level, 1 or 0 minus the level's share. Each output is (exams, views). The "
    "file does not refuse unsuitable images."
)


class _Graph(nn.Module):
    """The model's forward path with fixed shapes: absent images are computed and then masked."""

    def __init__(self, description: Description, networks: Networks, level: float) -> None:
        super().__init__()
        self.description, self.level = description, level
        self.groups = deepcopy(networks)
        self.registered = nn.ModuleList(map(nn.ModuleList, self.groups))

    def forward(
        self, images: Tensor, mask: Tensor, covariates: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        layout, (exams, views) = self.description.layout, mask.shape
        inputs = as_input(images.transpose(0, 1).flatten(0, 1))
        outputs = learner_outputs(self.groups, inputs, [exams] * views, {}, {})
        slots = [
            v.unflatten(0, (views, exams)).transpose(0, 1)
            for v in (outputs, measure(inputs)[:, DIFFICULTY])
        ]
        known = slots[0][..., :0] if covariates is None else covariates
        marginals = self.description.calibration.marginals(
            CalibrationInputs(slots[0], mask, known, slots[1]), layout
        )
        found = marginal_summaries(marginals, layout, self.level)
        return tuple(found[name] for name in column_names(layout, either_eye=False))


@contextmanager
def _explaining_failure(description: Description) -> Iterator[None]:
    try:
        yield
    except torch.onnx.OnnxExporterError as error:
        if not (needed := needed_module(description)):
            raise
        raise BinoculaError(
            f"torch.onnx cannot export your {needed[0]}. Its forward must pass torch.export for "
            "any number of images: no NumPy, and no branch on a tensor's values."
        ) from error


def export_onnx(description: Description, networks: Networks, output: Output, level: float) -> None:
    if not find_spec("onnxscript"):
        raise BinoculaError(
            'Export needs the onnx extra. In the checkout, run: pip install ".[onnx]"'
        )
    layout, size = description.layout, description.size
    Question(level).check(layout)
    slots, width = (3, len(layout.views)), sum(c.width for c in description.covariates)
    example = {
        "images": torch.zeros(
            *slots, size, prepared_width(size, description.close_views), 3, dtype=torch.uint8
        ),
        "mask": torch.ones(slots, dtype=torch.bool),
        **({"covariates": torch.zeros(*slots, width)} if width else {}),
    }
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), _explaining_failure(description):
        program = torch.onnx.export(
            _Graph(description, networks, level).cpu().eval(),
            tuple(example.values()),
            input_names=list(example),
            output_names=column_names(layout, either_eye=False),
            dynamic_shapes=[{0: "exams"}] * len(example),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    # The exporter notes each node's source file, and so the paths of this machine.
    graph = program.model.graph
    noted: list[Any] = [program.model, graph, *graph.all_nodes(), *graph.inputs, *graph.outputs]
    for item in noted:
        item.metadata_props.clear()
    program.model.metadata_props.update(
        preprocessing=description.preprocessing + CLOSE_VIEWS * description.close_views,
        inputs=_INPUTS,
        size=str(size),
        close_views=str(description.close_views).lower(),
        bit_depth=str(description.bit_depth or "none"),
        level=str(level),
        layout=layout.model_dump_json(),
        covariates=json.dumps([covariate.model_dump() for covariate in description.covariates]),
        card=model_card(description),
    )
    with output.writing() as draft:
        draft.write_bytes(program.model_proto.SerializeToString())
