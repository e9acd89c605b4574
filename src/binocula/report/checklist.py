"""The TRIPOD+AI checklist (Collins et al., BMJ 2024), paraphrased, and what a report has for it."""

from binocula.evaluation.study_results import StudyResults
from binocula.report.plotting import Plot
from binocula.report.text_tables import Cell, Row, TextTable, numbered

_ITEMS = {
    "1": "Title: development or evaluation, the population and the outcome",
    "2": "Abstract, by the checklist for abstracts",
    "3a": "The care setting, why a model is needed, and the models that exist",
    "3b": "Who the model is for, who uses it, and at which step of care",
    "3c": "Known inequalities in health between groups",
    "4": "The study's aims",
    "5a": "Where the data came from, why, and whom they represent",
    "5b": "When the data were collected",
    "6a": "The setting, and the number and places of the centres",
    "6b": "Who was eligible",
    "6c": "Treatments, and how they were dealt with",
    "7": "Preparation and quality checks of the data, alike for all groups",
    "8a": "The outcome: its definition, and how and when it was measured",
    "8b": "Who judged the outcome, if it takes judgement",
    "8c": "Blinding of the outcome's assessment",
    "9a": "How the predictors were chosen",
    "9b": "The predictors: their definitions, and how and when they were measured",
    "9c": "Who judged the predictors, if they take judgement",
    "10": "Why the sample is large enough",
    "11": "Missing data, and why any data were left out",
    "12a": "How the data were used and divided",
    "12b": "How predictors were scaled or transformed",
    "12c": "The kind of model and why, its building and tuning, and internal validation",
    "12d": "How differences between centres were handled and measured",
    "12e": "The measures and plots of performance, and why these",
    "12f": "Any updating of the model, such as recalibration",
    "12g": "How an evaluated model's predictions were computed",
    "13": "Any correction of class imbalance",
    "14": "What was done about fairness",
    "15": "The model's output, and how thresholds were found",
    "16": "How development and evaluation data differ in setting, eligibility and measurement",
    "17": "Ethical approval and consent",
    "18a": "Funding",
    "18b": "Conflicts of interest",
    "18c": "Where the protocol is",
    "18d": "Registration",
    "18e": "Availability of the data",
    "18f": "Availability of the code",
    "19": "Involvement of patients and the public",
    "20a": "The flow of participants, with and without the outcome",
    "20b": "Participants' characteristics, overall and by source",
    "20c": "Evaluation data beside development data",
    "21": "Participants and events in each analysis",
    "22": "The whole model, so that others can predict with it",
    "23a": "Performance with confidence intervals, also in key subgroups",
    "23b": "How performance differs between centres",
    "24": "The results of any updating",
    "25": "What the results mean, with regard to fairness and earlier work",
    "26": "Limitations",
    "27a": "What to do with poor or missing input, in use",
    "27b": "What users must do, and the skill that it takes",
    "27c": "Next steps for research",
}
_FROZEN = ("validation", "apparent")
Answer = tuple[str, str]  # where the report has it, and what the author must add


def checklist(study: StudyResults, tables: list[TextTable], plots: list[Plot]) -> TextTable:
    answers, inapplicable = _answers(study, tables, plots), _inapplicable(study)
    rows: list[Row] = []
    for item, text in _ITEMS.items():
        where, wanted = answers.get(item, ("", ""))
        if item in inapplicable:
            status = f"Not applicable: {inapplicable[item]}."
        elif not where:
            status = "Author to supply" + f": {wanted}" * bool(wanted) + "."
        else:
            status = (
                f"In part: {where}. Author to supply: {wanted}." if wanted else f"Met: {where}."
            )
        rows.append([item, text, status])
    note = (
        "The items are paraphrased from Collins et al., BMJ 2024;385:e078378. Submit the official "
        "form, with the pages of your manuscript."
    )
    header = ["Item", "What to report", "In this report"]
    return TextTable("checklist", "TRIPOD+AI checklist", header, rows, note)


def _inapplicable(study: StudyResults) -> dict[str, str]:
    if study.design.kind not in _FROZEN:
        return {}
    found = dict.fromkeys(("9a", "12b", "12c", "13", "22"), "no model was developed here")
    if "recalibrated" not in study.methods:
        found |= dict.fromkeys(("12f", "24"), "the model was not updated")
    return found


def _tables_by_split(study: StudyResults, tables: list[TextTable]) -> list[str]:
    """Those of the column whose values are the folds, and not those of `--by`."""
    parts = study.design.parts if study.design.kind == "split" else {}
    columns = [
        column
        for column, values in study.groups.items()
        if parts and all(set(values[rows]) == {name} for name, rows in parts.items())
    ]
    return [
        f"Table {place}"
        for place, table in enumerate(tables, 1)
        if table.kind == "subgroups" and table.header[0] in columns
    ]


def _answers(study: StudyResults, tables: list[TextTable], plots: list[Plot]) -> dict[str, Answer]:
    def at(*kinds: str) -> str:
        figures = [f"Figure {n}" for n, plot in enumerate(plots, 1) if plot.name in kinds]
        return ", ".join([*numbered(tables, *kinds), *figures])

    kind, methods = study.design.kind, "Methods"
    patients, flow, subgroups = at("patients"), at("flow"), at("subgroups")
    accuracy = at("accuracy", "roc", "calibration", "agreement", "decision")
    by_site = ", ".join(_tables_by_split(study, tables))
    classes = any(target.binary for target in study.cohort.layout.reported)
    compared = patients * (len(study.design.parts) > 1)
    frozen, inherited = kind in _FROZEN, ("", "only if an earlier model was updated (--from)")
    centres = "whether the folds are centres" if by_site else "if there are several (cv --split)"
    answers = {
        "6b": (flow * bool(study.cohort.exclusions), "the criteria for entering the files"),
        "7": (f"{methods}, {flow}", "any selection of images beforehand, and checks by group"),
        "8a": (patients, "the instruments, the timing, and any cycloplegia"),
        "9b": (methods, "the camera, and when and how each predictor was recorded"),
        "10": (at("learning-curve"), "how the size was decided (cv --learning-curve can help)"),
        "11": (
            f"{patients}, {flow}",
            "why values are missing, and that none were filled in before",
        ),
        "12a": (f"{methods}, {flow}", ""),
        "12b": (methods, "the scaling of covariates" * bool(study.design.covariates)),
        "12c": (methods, "why this model, and any settings tried in other runs"),
        "12d": (methods * bool(by_site), centres),
        "12e": (accuracy, "why these measures"),
        "12f": (methods, "") if frozen else inherited,
        "12g": (methods, "how readers can obtain the model"),
        "13": ("", "any choice of patients by their outcome"),
        "14": (subgroups, "which groups matter, and why (--by shows them)"),
        "15": (f"{methods}, {at('accuracy')}", "why the threshold suits its use" * classes),
        "16": (compared, "differences in setting, eligibility and measurement"),
        "18f": ("", "the command and the version of Binocula"),
        "20a": (f"{flow}, {patients}", ""),
        "20b": (patients, "key dates, treatments, and characteristics that the table lacks"),
        "20c": (compared, "" if compared else "the development data beside the tested data"),
        "21": (
            f"{patients}, {flow}, {at('accuracy')}",
            "" if frozen else "the numbers in each inner split",
        ),
        "22": ("", "a saved model (train --out), and the terms of its use"),
        "23a": (
            ", ".join(filter(None, [accuracy, subgroups])),
            "performance on new patients, since these were learnt from"
            if kind == "apparent"
            else "key subgroups (--by)" * (not subgroups),
        ),
        "23b": (by_site, centres),
        "24": (at("accuracy"), "the updated model") if frozen else inherited,
    }
    cells = [cell for one in tables if one.kind == "accuracy" for row in one.rows for cell in row]
    if not any(isinstance(cell, Cell) and cell.interval for cell in cells):
        answers["23a"] = accuracy, "more patients, since these are too few for intervals"
    if study.design.compared:
        own = "7 8a 9b 11 12a 12b 12c 12g 15 16 20a 20b 20c 21"
        answers |= dict.fromkeys(own.split(), ("", "see each study's own report"))
    return answers
