"""A model is judged by its own definition of high myopia."""

from dataclasses import replace

from binocula.data.cohort import Cohort
from binocula.errors import BinoculaError
from binocula.outcomes import HIGH_MYOPIA, SE, Layout, at_most


def with_definition_of(layout: Layout, cohort: Cohort) -> Cohort:
    """Where the model has a cut-off, SE takes the place of the sheet's own high_myopia column."""
    if layout.myopia_cutoff is None or HIGH_MYOPIA not in cohort.values:
        return cohort
    if SE not in cohort.values:
        raise BinoculaError(
            f"The model's high_myopia means {at_most(layout.myopia_cutoff)}, but the sheet has no "
            "SE, and its high_myopia column may mean something else. Name the SE with --column "
            "se=HEADER, or leave high_myopia out of --targets."
        )
    return replace(cohort, values=cohort.values.drop(columns=HIGH_MYOPIA))
