"""A patient's result, as the page shows it and the record prints it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from binocula.app.about import identity
from binocula.app.advice import INFO, REFUSED, WARNING, Note, notes_on
from binocula.app.figures import basis, eye_figures, patient_risks
from binocula.app.findings import Findings
from binocula.app.heat import HeatMaps
from binocula.app.photographs import Photograph
from binocula.app.typed import Entry
from binocula.app.verdicts import verdict
from binocula.app.wording import amount, inside, label, measured_label, view_label
from binocula.calibration.summaries import column_names
from binocula.model.decisions import Row, is_judged, view_of
from binocula.outcomes import SE


def result(
    findings: Findings,
    photographs: Mapping[int, Photograph],
    heat: HeatMaps,
    entries: Sequence[Entry] = (),
    confirmed: Sequence[str] = (),
) -> dict[str, Any]:
    """`photographs` and `heat` are by each row's `position`."""
    layout, rules = findings.layout, findings.station.rule_sentences
    if rules and findings.used:
        rules.append("Those shares are for photographs alone, without a typed measurement.")
    shared = _shared_notes(findings)
    eyes = [
        {
            "view": view,
            "label": view_label(layout, view),
            "state": _state(rows),
            "photographs": [
                {"name": own.name, "picture": own.shown, "heat_maps": heat.laid_over(at, own)}
                for at in (row["position"] for row in rows)
                for own in [photographs[at]]
            ],
            "notes": [asdict(note) for note in _notes(findings, rows) if note not in shared],
            "figures": [
                asdict(figure)
                for row in list(filter(is_judged, rows))[:1]
                for figure in eye_figures(findings, row)
            ],
        }
        for view, rows in _by_eye(findings)
    ]
    return {
        "patient": findings.rows[0]["patient"],
        "visit": findings.rows[0].get("visit", ""),
        **asdict(verdict(findings)),
        "rules": rules,
        "risks": list(map(asdict, patient_risks(findings))),
        "entered": [_entered(findings, entry) for entry in entries],
        "confirmed": list(confirmed),
        "notes": list(map(asdict, [*shared, *_gaps(findings, entries)])),
        "eyes": eyes,
        "model": identity(findings.station),
    }


def _by_eye(findings: Findings) -> Iterator[tuple[str, list[Row]]]:
    """Photographs that were answered together stand together, and refused ones beside them."""
    layout = findings.layout
    columns, known = column_names(layout), layout.views if layout.view_column else ()
    for view in dict.fromkeys([*known, *map(view_of, findings.rows)]):
        own = [row for row in findings.rows if view_of(row) == view]
        answers: dict[tuple[float, ...], list[Row]] = {}
        for row in filter(is_judged, own):
            answers.setdefault(tuple(row[name] for name in columns), []).append(row)
        first, *others = list(answers.values()) or [[]]
        yield view or layout.views[0] * (not known), first + [r for r in own if not is_judged(r)]
        yield from ((view, rows) for rows in others)


def _state(rows: Sequence[Row]) -> str:
    if not any(map(is_judged, rows)):
        return REFUSED if rows else "absent"
    return "ok" if all(row["status"] == "ok" for row in rows) else WARNING


def _notes(findings: Findings, rows: Sequence[Row]) -> list[Note]:
    notes = []
    for row in rows:
        own = notes_on(findings.layout, row["status"])
        if len(rows) > 1 and not is_judged(row):
            own = [Note(n.level, f"{row['image']}: {n.cause}", n.action) for n in own]
        notes += own
    judged = list(filter(is_judged, rows))
    if len(judged) > 1:
        notes.append(Note(INFO, f"These {len(judged)} photographs have one result together."))
    if judged and (sources := basis(findings, judged[0])):
        notes.append(Note(INFO, sources))
    return list(dict.fromkeys(notes))


def _shared_notes(findings: Findings) -> list[Note]:
    """What is wrong with the model is said once."""
    cautions = findings.station.description.cautions if findings.judged else []
    return [note for text in cautions for note in notes_on(findings.layout, f"{WARNING}: {text}")]


def _gaps(findings: Findings, entries: Sequence[Entry]) -> Iterator[Note]:
    given = {entry.name for entry in entries if not entry.view}
    for covariate in findings.station.description.covariates if findings.judged else ():
        if covariate.name not in given:
            name = inside(label(findings.layout, covariate.name))
            yield Note(INFO, f"No {name} was entered, so the figures are less precise.")


def _entered(findings: Findings, entry: Entry) -> dict[str, str]:
    layout = findings.layout
    if not entry.view:
        return {"label": label(layout, entry.name), "text": entry.text, "note": ""}
    whose = f", {inside(view_label(layout, entry.view))}" * bool(layout.view_column)
    read = amount(entry.value, layout.target(entry.name))
    note = f"Read as {'a spherical equivalent of ' * (entry.name == SE)}{read}."
    if entry not in findings.used:
        note += " Not used in this result."
    return {"label": measured_label(layout, entry.name) + whose, "text": entry.text, "note": note}
