"""Paired tests between finished studies that had the same folds."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from binocula.errors import BinoculaError
from binocula.evaluation.common_cases import on_common_exams
from binocula.evaluation.finished import FinishedStudy
from binocula.evaluation.study_results import Design, StudyResults
from binocula.files import PathLike, write_text
from binocula.model.storage import REPORT_FILES
from binocula.outputs.claims import claim, reading
from binocula.outputs.kinds import COMPARISON, STUDY
from binocula.phrases import listed
from binocula.report.methods import with_methods
from binocula.report.study import Study, make_study

_SETTINGS = ("recipe", "backbone", "size", "epochs", "margin", "covariates", "weights", "seed")


def compare(
    *studies: PathLike | Sequence[PathLike], out: PathLike | None = None, overwrite: bool = False
) -> Study:
    """Compares each study's main method with the others', on the exams that all of them answered.

    Arguments:
        studies: two or more folders of `cross_validate`. The report features the last.
        out: a folder for the report.
    """
    groups = ([one] if isinstance(one, str | os.PathLike) else one for one in studies)
    folders = [Path(folder) for group in groups for folder in group]
    names = _names(folders)
    markers = (folder / STUDY.marker for folder in folders)
    with reading(*markers), claim(out, COMPARISON, overwrite) as output:
        first, *others = map(FinishedStudy.read, folders)
        finished = dict(zip(names, [first, *(o.lined_up_with(first) for o in others)], strict=True))
        results = [r for r in first.results if r.method == "mean" != first.main]
        results += [
            result.model_copy(update={"method": name})
            for name, one in finished.items()
            for result in one.results
            if result.method == one.main
        ]
        results = on_common_exams(results)
        used = np.unique([row for result in results for row in (*result.rows, *result.repeats)])
        if not len(used):
            raise BinoculaError("There is no exam that all these studies answered.")
        design = Design("split" if first.identity["split"] else "folds", compared=True)
        found = StudyResults(
            "Comparison of studies", first.cohort, used, (), results, names[-1], "", {}, design
        )
        differences = _differences(finished)
        libraries = finished[names[-1]].identity.get("libraries")
        study = make_study(with_methods(found, _text(finished, differences), libraries))
        if output:
            with output.writing(outdated=REPORT_FILES) as draft:
                study.write(draft)
                record = {"studies": names, "differences": differences}
                write_text(draft / COMPARISON.marker, json.dumps(record, indent=1))
    return study


def _names(folders: Sequence[Path]) -> list[str]:
    """The shortest ends of the paths that tell the studies apart, and from the baseline."""
    paths = [folder.resolve().parts for folder in folders]
    if len(set(paths)) < max(2, len(paths)):
        raise BinoculaError("compare needs two or more studies, each named once.")
    depth = 1
    while len({path[-depth:] for path in paths} - {("mean",)}) < len(paths):
        depth += 1
    return ["/".join(path[-depth:]) for path in paths]


def _differences(finished: dict[str, FinishedStudy]) -> dict[str, dict[str, str]]:
    """By setting in which any differ, each study's value."""

    def shown(study: FinishedStudy, key: str) -> str:
        value = study.main if key == "method" else study.identity.get(key)
        if isinstance(value, list):
            digits = 12 if key == "weights" else None
            return "+".join(item[:digits] for item in value) or "none"
        return "as in the recipe" if value is None else str(value)

    table = {
        key: {name: shown(study, key) for name, study in finished.items()}
        for key in ("method", *_SETTINGS)
    }
    return {key: values for key, values in table.items() if len(set(values.values())) > 1}


def _text(
    finished: dict[str, FinishedStudy], differences: dict[str, dict[str, str]]
) -> Iterator[str]:
    yield (
        f"The studies {listed(list(finished))} had the same patients, labels and folds. The main "
        "method of each was scored on the exams that all of them answered."
    )
    for key, values in differences.items():
        each = "; ".join(f"{name}: {value}" for name, value in values.items())
        yield f"They differed in {key} ({each})."
    yield "Each study's own report describes its patients and its training."
