"""What the page is told of the model: what to ask for, and what every record must say."""

import re
from typing import Any

from binocula.app.station import Station
from binocula.app.typed import REFRACTION_HINT
from binocula.app.uploads import MAX_UPLOAD
from binocula.app.wording import amount, capitalised, inside, label, measured_label, view_label
from binocula.data.covariates import Covariate
from binocula.model.card import SIMULATED, training_summary
from binocula.outcomes import QUANTITIES, SE, Layout
from binocula.phrases import listed

_HEAT_MAP_KEY = (
    "Cyan marks the places that moved this prediction most, up or down; the stronger the cyan, "
    "the more. It does not mark disease."
)


def about(station: Station) -> dict[str, Any]:
    description, layout = station.description, station.layout
    made, measurable = description.provenance, [name for name in layout.names if name == SE]
    return {
        **identity(station),
        "limits": _limits(station),
        "rules": station.rule_sentences,
        "views": layout.views,
        "view_labels": {view: view_label(layout, view) for view in layout.views},
        "eyes": layout.eyes,
        "targets": [
            target.model_dump()
            | {
                "label": label(layout, target.name),
                "range": made.label_ranges.get(target.name)
                or target.grades[:1] + target.grades[-1:],
            }
            for target in layout.reported
        ],
        "outcomes": layout.names,
        "measurable": measurable,
        "measured_fields": [
            {"name": name, "label": measured_label(layout, name), "hint": REFRACTION_HINT}
            for name in measurable
        ],
        "covariates": [
            {
                "name": covariate.name,
                "label": label(layout, covariate.name),
                "levels": list(covariate.levels),
                "hint": _hint(covariate),
            }
            for covariate in description.covariates
        ],
        "cutoff": layout.myopia_cutoff,
        "thresholds": description.thresholds,
        "simulated": SIMULATED if made.simulated else "",
        "training": training_summary(description),
        "findings": made.findings,
        "heat_map_key": _HEAT_MAP_KEY,
        "max_upload": MAX_UPLOAD,
    }


def identity(station: Station) -> dict[str, str]:
    model = station.model
    return {"name": model.folder.name if model.folder else "unsaved", "checksum": model.checksum}


def _limits(station: Station) -> list[str]:
    description, layout = station.description, station.layout
    made = description.provenance
    ranges = [
        f"{inside(label(layout, name))} from {amount(low, target, False)} to {amount(high, target)}"
        for name, (low, high) in made.label_ranges.items()
        for target in [layout.target(name)]
    ]
    ranges += [
        f"{inside(label(layout, c.name))} from {c.low:g} to {c.high:g}"
        for c in description.covariates
        if not c.levels
    ]
    learnt = f"It learnt from {made.patients:,} patients"
    limits = [
        "For research only: this is not a medical device, and it finds no other disease.",
        SIMULATED * made.simulated,
        f"{learnt}, with {listed(ranges)}." if ranges else f"{learnt}.",
        *(f"{capitalised(_with_labels(layout, caution))}." for caution in description.cautions),
        "Its accuracy has not been measured." * (not made.test_patients),
        "With another camera or other kinds of patients, its accuracy is unknown.",
    ]
    return list(filter(None, limits))


def _with_labels(layout: Layout, text: str) -> str:
    for name in QUANTITIES:
        text = re.sub(rf"\b{name}\b", inside(label(layout, name)), text)
    return text


def _hint(covariate: Covariate) -> str:
    if covariate.levels:
        return ""
    return f"The training patients had {covariate.low:g} to {covariate.high:g}."
