"""The trained model that users hold."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from binocula.calibration.summaries import Question
from binocula.data.cohort import Cohort
from binocula.data.fields import field_of
from binocula.errors import BinoculaError, printable
from binocula.files import PathLike, check_csv_name, write_text
from binocula.model.decisions import decision_rows
from binocula.model.description import Description
from binocula.model.embedding import embedding_table
from binocula.model.export import export_onnx
from binocula.model.heatmaps import write_heat_maps
from binocula.model.photographs import Watcher
from binocula.model.prediction import CohortOutputs, prediction_table, run_networks
from binocula.model.referral_rules import Rule, referral_rules
from binocula.model.referrals import referral_list, write_referrals
from binocula.model.storage import MARKER, WEIGHTS, Networks, Report, read_model, write_model
from binocula.networks.devices import choose_device
from binocula.outcomes import HIGH_MYOPIA, SE
from binocula.outputs.claims import Output, claim, reading
from binocula.outputs.kinds import EXPORT, HEAT_MAPS, MODEL, REFERRALS
from binocula.progress import say
from binocula.ranks import from_leader, ranks
from binocula.reading.reader import Sources, check_no_options, read_inputs
from binocula.settings import split_names


@dataclass(frozen=True, repr=False)
class Model:
    """Networks and their calibration.

    `report` maps the report's file names to their text, or a PNG's bytes. `folder` is where it
    was loaded from, or where `train` saved it.
    """

    description: Description
    networks: Networks
    report: Report = field(default_factory=dict)
    folder: Path | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        names = ", ".join(target.name for target in self.description.layout.reported)
        return printable(f"Model({names}; recipe {self.description.provenance.recipe})")

    @property
    def device(self) -> torch.device:
        return self.networks[0][0].head.offset.device

    @property
    def files(self) -> list[Path]:
        """What must not be written over while the model is in use."""
        return [self.folder / name for name in (MARKER, WEIGHTS)] if self.folder else []

    @cached_property
    def checksum(self) -> str:
        """The same for a model in memory and for any saved copy of it."""
        # What a format adds is left out where it is unused, so that older models keep theirs.
        unused: dict[str, Any] = {"format_version": True}
        if self.description.referral_curves is None:
            unused |= {"referral_curves": True, "calibration": {"noise"}}
        digest = hashlib.sha256(self.description.model_dump_json(exclude=unused).encode())
        for network in (network for group in self.networks for network in group):
            for _, tensor in sorted(network.state_dict().items()):
                digest.update(tensor.cpu().contiguous().numpy().tobytes())
        return digest.hexdigest()

    def predict(
        self,
        inputs: Sources | Cohort,
        *,
        given: str | Sequence[str] = (),
        level: float = 0.9,
        cutoff: float | None = None,
        event: str | Sequence[str] = (),
        referrals: PathLike | None = None,
        sensitivity: float | None = None,
        explain: PathLike | None = None,
        overwrite: bool = False,
        accept_unfamiliar: bool = False,
        **options: Any,
    ) -> pd.DataFrame:
        """One row for each input image, in input order.

        Arguments:
            inputs: sheets and DataFrames, or folders and images, or a cohort.
            given: targets whose cells in the sheet are measurements to condition on.
            level: the intervals' coverage.
            cutoff: the SE at or below which myopia is high, in place of the model's.
            event: thresholds such as `long=al>=26`, each adding `long_prob` and `long_either_eye`.
            referrals: a CSV file for the referral list: a row a patient, most urgent first.
            sensitivity: the share of affected patients that the list is to find; 0.9 by default.
            explain: a folder for a heat map of each image and target.
            overwrite: replace an earlier list, or earlier heat maps.
            accept_unfamiliar: answer, with a warning, images unlike the training images.
            options: those for reading, such as `images` and `pattern`, as in `read_cohort`.
        """
        description, question = self.description, Question(level, cutoff, event)
        question.check(description.layout)
        names = [self.target_name(name) for name in split_names(given)]
        rules = self._referral_rules(question, referrals, sensitivity)
        cohort = self._read(inputs, names, options)

        def look(output: Output | None) -> CohortOutputs:
            with self._heat_map_writer(cohort, output) as watcher:
                return run_networks(
                    description, self.networks, cohort, not accept_unfamiliar, watcher
                )

        with (
            reading(*self.files, *cohort.files),
            claim(explain, HEAT_MAPS, overwrite) as output,
            claim(referrals, REFERRALS, overwrite) as listed,
        ):
            # One process writes the folder of heat maps, so that it is whole.
            seen = from_leader(lambda: look(output)) if output else look(None)
            table = prediction_table(description, seen, question, names)
            if listed and ranks().leads:
                rows = decision_rows(seen, table, question.asked_of(description.layout), names)
                write_referrals(referral_list(cohort, rows, rules), rules, listed, names)
        return cohort.origins.labelled(table)

    def embed(
        self, inputs: Sources | Cohort, *, accept_unfamiliar: bool = False, **options: Any
    ) -> pd.DataFrame:
        """The pooled features that the heads read: one row for each input image, in input order.

        The arguments are those of `predict`. No covariate is needed.
        """
        cohort = self._read(inputs, [], options)
        with reading(*self.files, *cohort.files):
            table = embedding_table(self.description, self.networks, cohort, not accept_unfamiliar)
        return cohort.origins.labelled(table)

    def save(self, path: PathLike, overwrite: bool = False) -> Path:
        """Writes the model's folder, whole or not at all."""
        with claim(path, MODEL, overwrite) as output:
            self.write(output)
        return Path(path)

    def write(self, output: Output) -> None:
        """As `save`, to a folder that the run has claimed already."""
        from_leader(lambda: write_model(output, self.description, self.networks, self.report))

    def export(self, path: PathLike, level: float = 0.9, overwrite: bool = False) -> None:
        """Writes one ONNX file, from prepared images to calibrated predictions."""
        with reading(*self.files), claim(path, EXPORT, overwrite) as output:
            from_leader(lambda: export_onnx(self.description, self.networks, output, level))

    def aligned(self, cohort: Cohort, needed: Sequence[str]) -> Cohort:
        """The cohort under this model's layout. It must hold the `needed` targets."""
        for name in needed:
            if name not in (target.name for target in cohort.layout.reported):
                raise BinoculaError(
                    f"The cohort has no {name}. Read it with that among its targets."
                )
        layout = self.description.layout
        if layout.cutoff is None and cohort.layout.cutoff is not None and SE in cohort.values:
            raise BinoculaError(
                "The model learnt high_myopia from a column of that name; the cohort needs one too."
            )
        for target in layout.targets:
            for row, grade in cohort.unknown_grades(target).items():
                if not cohort.skip_invalid:
                    raise BinoculaError(
                        f"{cohort.where(row, field_of(target.name))}: the model knows no grade "
                        f"{grade:g}. Correct it, or pass --skip-invalid to leave it out."
                    )
                cohort = replace(cohort, values=cohort.values.replace({target.name: grade}, np.nan))
        values = (
            cohort.values.drop(columns=HIGH_MYOPIA, errors="ignore")
            if SE in layout.names
            else cohort.values
        )
        return replace(cohort, layout=layout, values=values)

    def _referral_rules(
        self, question: Question, referrals: PathLike | None, sensitivity: float | None
    ) -> list[Rule]:
        if referrals is None:
            if sensitivity is not None:
                raise BinoculaError("--sensitivity would have no effect without --referrals FILE.")
            return []
        check_csv_name(referrals, "--referrals")
        if not (rules := referral_rules(self.description, question, sensitivity)):
            raise BinoculaError(
                "--referrals needs something to refer for, and this model has no binary outcome. "
                "Name a limit on a target, as in --event 'long=al>=26'."
            )
        return rules

    def _read(self, inputs: Sources | Cohort, given: list[str], options: dict[str, Any]) -> Cohort:
        if isinstance(inputs, Cohort):
            check_no_options(options)
            return self.aligned(inputs, given)
        cohort = read_inputs(inputs, self.description.layout, given, **options)
        for problem in cohort.problems:
            say(str(problem))
        return cohort

    @contextmanager
    def _heat_map_writer(self, cohort: Cohort, output: Output | None) -> Iterator[Watcher | None]:
        if output is None:
            yield None
            return
        with output.writing(outdated=["[0-9][0-9][0-9][0-9][0-9]*_*.png"]) as draft:
            write_text(
                draft / HEAT_MAPS.marker,
                "Files are ROW_IMAGE_TARGET.png. Cyan marks what the prediction rests on.\n",
            )
            yield partial(
                write_heat_maps,
                draft,
                self.description,
                self.networks,
                cohort.rows["image"].tolist(),
            )

    def target_name(self, name: str) -> str:
        names = {field_of(known): known for known in self.description.layout.names}
        if field_of(name) not in names:
            raise BinoculaError(
                f"--given {name}: the model's outcomes are {', '.join(names.values())}."
            )
        return names[field_of(name)]


def load(
    path: PathLike, device: str | None = None, *, backbone: torch.nn.Module | None = None
) -> Model:
    """Opens a saved model, on the GPU if there is one. It needs no network connection.

    A model trained on your own module needs one like it as `backbone`; its weights do not matter.
    """
    description, networks, report = read_model(Path(path), backbone)
    place = choose_device(device)
    placed = [[network.to(place) for network in group] for group in networks]
    return Model(description, placed, report, Path(path).resolve())
