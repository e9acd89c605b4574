"""What a model was trained on and how well it did, in words."""

from binocula.model.description import Description
from binocula.outcomes import label_of

SIMULATED = "This model was trained on simulated images. It says nothing about real eyes."


def training_summary(description: Description, accuracy: bool = True) -> str:
    made = description.provenance
    text = (
        f"Trained on {sum(made.images.values()):,} images of {made.patients:,} patients with the "
        f"recipe {made.recipe}, at {description.size} px."
    )
    if description.covariates:
        text += f" It also uses {', '.join(c.name for c in description.covariates)}."
    if made.recalibration_patients:
        text += f" Recalibrated on {made.recalibration_patients:,} patients of another data set."
    if not accuracy:
        return text
    if made.test_patients:
        return (
            f"{text} The figures are from {made.test_patients:,} patients who were held out "
            "when they were measured."
        )
    return f"{text} Its accuracy has not been measured; `binocula validate` does that."


def model_card(description: Description) -> str:
    names = ", ".join(label_of(target.name) for target in description.layout.reported)
    backbones = [
        name for learner in description.learners for name in learner.architecture.backbones
    ]
    paragraphs = [
        "# Binocula model",
        f"**{SIMULATED}**" if description.provenance.simulated else "",
        f"Predicts: {names}. Backbones: {', '.join(dict.fromkeys(backbones))}.",
        training_summary(description),
        "\n".join(f"- {line}" for line in description.provenance.findings),
        "Accuracy with another camera or population is unknown until the model is validated "
        "there. It is for research, and is not a medical device.",
        "    binocula predict THIS_FOLDER images/ --out predictions.csv",
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"
