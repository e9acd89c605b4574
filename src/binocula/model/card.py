"""What a model was trained on and how well it did, in words."""

import html
import re
from collections.abc import Sequence

from binocula.errors import printable
from binocula.model.description import Ancestor, Description
from binocula.model.own_networks import needed_module

SIMULATED = "This model was trained on simulated images. It says nothing about real eyes."
_MARKUP = re.compile(
    r"[\\`*\[\]#|~${}@]"
    r"|(?<![^\W_])_|_(?![^\W_])"  # inside a word, an underscore is only itself
    r"|:(?=//)|(?<=www)\."  # bare addresses become links
    r"|^[-+]",
    re.IGNORECASE,
)


def training_summary(description: Description, accuracy: bool = True) -> str:
    made = description.provenance
    text = (
        f"Trained on {sum(made.images.values()):,} images of {made.patients:,} patients with the "
        f"recipe {made.recipe}, at {description.size} px."
    )
    if made.lineage:
        text += f" {lineage_text(made.lineage)}"
    if description.covariates:
        text += f" It also uses {', '.join(c.name for c in description.covariates)}."
    if made.recalibration_patients:
        text += f" Recalibrated on {made.recalibration_patients:,} patients of another data set."
    text += "".join(f" Warning: {caution}." for caution in description.cautions)
    if not accuracy:
        return text
    if made.test_patients:
        return (
            f"{text} The figures are from {made.test_patients:,} patients who were held out "
            "when they were measured."
        )
    return f"{text} Its accuracy has not been measured; the command validate does that."


def lineage_text(lineage: Sequence[Ancestor]) -> str:
    models = [
        f"the model {a.checksum[:12]} (recipe {a.recipe}, {a.patients:,} patients)" for a in lineage
    ]
    return f"Training started from {', which started from '.join(models)}."


def model_card(description: Description) -> str:
    names = ", ".join(
        description.layout.label(target.name) for target in description.layout.reported
    )
    backbones = [ensemble.architecture.backbone for ensemble in description.ensembles]
    paragraphs = [
        "# Binocula model",
        f"**{SIMULATED}**" if description.provenance.simulated else "",
        _as_text(f"Predicts: {names}. Backbones: {', '.join(dict.fromkeys(backbones))}."),
        _as_text(training_summary(description)),
        "\n".join(f"- {_as_text(line)}" for line in description.provenance.findings),
        "Accuracy with another camera or population is unknown until the model is validated "
        "there. It is for research, and is not a medical device.",
        *_origins(description),
        *_usage(description),
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _origins(description: Description) -> list[str]:
    origins = {group.architecture.backbone: group.origin for group in description.ensembles}
    return [
        _as_text(
            f"{backbone} started from {origin.name}. SHA-256: {origin.sha256}. "
            f"Revision: {origin.revision}. Licence: {origin.licence}."
        )
        for backbone, origin in origins.items()
        if origin
    ]


def _usage(description: Description) -> list[str]:
    if not (needed := needed_module(description)):
        return ["    binocula predict THIS_FOLDER images/ --out predictions.csv"]
    name, network = needed
    return [
        _as_text(f"It needs Python, and the code of {network}."),
        f'    binocula.load(THIS_FOLDER, backbone={" ".join(name.split())}()).predict("images/")',
    ]


def _as_text(line: str) -> str:
    """Names come from the user's sheet, and must not be Markdown or HTML."""
    line = html.escape(printable(" ".join(line.split())), quote=False)
    line = _MARKUP.sub(r"\\\g<0>", line)
    return re.sub(r"^(\d+)([.)])", r"\1\\\2", line)  # a numbered list
