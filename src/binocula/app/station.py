"""A model with the choices under which it is served."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from binocula.app.wording import label
from binocula.calibration.summaries import Question
from binocula.data.cohort import Cohort
from binocula.data.fields import field_of
from binocula.data.images.sources import ImageSource
from binocula.data.origins import Origins, Source
from binocula.errors import BinoculaError
from binocula.model.description import Description
from binocula.model.model import Model
from binocula.model.referral_rules import Rule, referral_rules
from binocula.outcomes import Layout
from binocula.reading.options import ReadingOptions


@dataclass(frozen=True)
class Station:
    """All that outlives a request. None of it is a patient's."""

    model: Model
    question: Question
    rules: Sequence[Rule]
    reading: ReadingOptions

    @classmethod
    def of(
        cls,
        model: Model,
        sensitivity: float | None = None,
        event: str | Sequence[str] = (),
        pattern: str | None = None,
        bit_depth: int | None = None,
    ) -> Self:
        """The arguments are those of `Model.predict`, and a wrong one is refused here."""
        question = Question(events=event)
        question.check(model.description.layout)
        reading = ReadingOptions.of(pattern=pattern, bit_depth=bit_depth)
        _ = reading.naming
        try:
            rules = referral_rules(model.description, question, sensitivity)
        except BinoculaError:
            if sensitivity is not None or event:
                raise
            rules = []  # a model without a threshold still gives its figures
        if sensitivity is not None and not rules:
            raise BinoculaError(
                "--sensitivity needs something to refer for, and this model has no binary outcome. "
                "Name a limit on a target, as in --event 'long=al>=26'."
            )
        return cls(model, question, rules, reading)

    @property
    def description(self) -> Description:
        return self.model.description

    @property
    def layout(self) -> Layout:
        """With the events that were asked for."""
        return self.question.asked_of(self.description.layout)

    @property
    def rule_sentences(self) -> list[str]:
        """What each threshold means, under the page's own labels."""
        return [str(replace(rule, label=label(self.layout, rule.name))) for rule in self.rules]

    @property
    def picture_size(self) -> int:
        """The size at which `prepare` asks a source for its picture."""
        return self.description.size * (1 + self.description.close_views)

    def check_rules(self) -> None:
        if not self.rules:
            raise BinoculaError("This model has no threshold for referral, so it makes no list.")

    def cohort(
        self,
        rows: pd.DataFrame,
        images: Mapping[str, ImageSource],
        measured: Sequence[Mapping[str, float]] | None = None,
        covariates: Mapping[str, Any] | None = None,
    ) -> Cohort:
        """Of uploads. `images` are by the rows' `path`, and a covariate not given is a gap."""
        gaps = {field_of(covariate.name): "" for covariate in self.description.covariates}
        nowhere = np.zeros(len(rows), np.int64)
        return Cohort(
            rows=rows,
            values=pd.DataFrame(measured, rows.index),
            layout=self.description.layout,
            cells=pd.DataFrame(gaps | dict(covariates or {}), rows.index),
            origins=Origins((Source("The request", {}),), nowhere, nowhere),
            in_memory=images,
            bit_depth=self.reading.bit_depth,
        )
