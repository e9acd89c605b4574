"""The intervals and tests that a study had, in words for its methods paragraph."""

from binocula.evaluation.intervals import FEWEST_PATIENTS
from binocula.evaluation.scores import counted_cases
from binocula.evaluation.study_results import StudyResults

_RANKING = {"binary": "the AUC", "ordinal": "kappa"}


def intervals_text(study: StudyResults) -> str:
    if not (kinds := _judged_kinds(study)):
        return f"No confidence interval is given for fewer than {FEWEST_PATIENTS} patients."
    shares = ["proportions", *(name for kind, name in _RANKING.items() if kind in kinds)]
    errors = " and gamma intervals for the size of errors" * (kinds != {"binary"})
    rare = ", or where one patient alone has a class" * (kinds != {"continuous"})
    return (
        "The 95% confidence intervals rest on a jackknife over patients, with the fitted models "
        f"held fixed: Clopper–Pearson intervals for {' and '.join(shares)}{errors}, at an "
        "effective sample size that is shrunk towards a cautious one where patients are few, and "
        f"t intervals for the rest. None is given for fewer than {FEWEST_PATIENTS} patients{rare}."
    )


def test_text(study: StudyResults) -> str:
    """Empty if no test ran."""
    if len(study.methods) < 2 or not (kinds := _judged_kinds(study)):
        return ""
    ranked = " and ".join(name for kind, name in _RANKING.items() if kind in kinds)
    if study.design.kind == "folds":
        test = "the corrected resampled t-test over folds (Nadeau and Bengio 2003)"
        exception = (
            " The difference is then the mean over the folds, and not that of the pooled figures. "
            "If a fold lacked a measure, or all folds gave the same difference, the test was "
            "paired over patients instead."
        )
    else:
        test = "a paired jackknife t-test over patients"
        exception = (
            f" For {ranked}, the test combined the two methods' intervals instead (Zou and Donner "
            "2008)."
        )
    return (
        f"Methods were compared by {test}, with Holm's adjustment over the measures of each pair."
        + exception * bool(ranked or study.design.kind == "folds")
    )


def _judged_kinds(study: StudyResults) -> set[str]:
    return {
        target.kind
        for target in study.cohort.layout.reported
        if counted_cases(study, target)["_patient"].nunique() >= FEWEST_PATIENTS
    }
