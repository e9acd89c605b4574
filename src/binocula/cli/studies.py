"""Commands that train or measure a model."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import binocula
from binocula.cli import options as o
from binocula.files import write_csv, write_text
from binocula.outputs import claims
from binocula.outputs.kinds import DEMO
from binocula.progress import show
from binocula.ranks import across_ranks, ranks


def demo(
    *,
    out: Path = Path("binocula-demo"),
    weights: Path | None = None,
    patients: int = 300,
    overwrite: o.Overwrite = False,
) -> None:
    """Simulate a clinic, train, predict and write a report.

    Parameters
    ----------
    weights:
        Pretrained weights in place of a download.
    """
    from binocula.data.simulations import DRAWN

    with (
        claims.reading(weights),
        claims.claim(out, DEMO, overwrite) as output,
        output.writing(outdated=[f"clinic/{DRAWN}"]) as draft,
    ):
        sheet = binocula.simulate("fundus", draft / "clinic", patients=patients)
        binocula.simulate("fundus", draft / "new-patients", patients=5, seed=1)
        cohort = binocula.read_cohort(sheet, "se,al,high_myopia")
        model = binocula.train(cohort, recipe="quick", size=112, weights=weights)
        model.save(draft / "model")
        write_csv(model.predict(draft / "new-patients" / "images"), draft / "predictions.csv")
        write_text(draft / "report.html", model.report["report.html"])
        write_text(
            draft / DEMO.marker, "Made by `binocula demo`. Every image and label is simulated.\n"
        )
    _print_performance(model)
    show(
        f"Report: {out / 'report.html'}\nPredictions for five new patients: "
        f"{out / 'predictions.csv'}"
    )


@across_ranks()
def train(
    sheets: o.Sheets,
    *,
    targets: o.Targets,
    out: Path,
    from_model: Annotated[Path | None, Parameter(name="--from")] = None,
    holdout: float = 0.2,
    test: str | None = None,
    by: o.By = (),
    gallery: o.Gallery = False,
    overwrite: o.Overwrite = False,
    training: o.Training = o.RECIPE,
    reading: o.Reading = o.PLAIN,
) -> None:
    """Train a model, with a report on held-out patients. The same command again resumes.

    Parameters
    ----------
    out:
        The model's folder.
    from_model:
        The folder of a model to start from, in place of a recipe.
    holdout:
        The share of patients to test on; 0 for no test and no report.
    test:
        The test exams, in place of a random share, such as site=B or visit>=2024-03-01.
    """
    cohort = binocula.read_cohort(sheets, targets, strict=False, **reading.arguments())
    model = binocula.train(
        cohort,
        out=out,
        from_model=from_model,
        holdout=holdout,
        test=test,
        by=by,
        gallery=gallery,
        overwrite=overwrite,
        **asdict(training),
    )
    if ranks().leads:
        _print_performance(model)
        show(f"Model: {out}" + f"\nReport: {out / 'report.html'}" * bool(model.report))


@across_ranks()
def cv(
    sheets: o.Sheets,
    *,
    targets: o.Targets,
    out: Path,
    methods: tuple[str, ...] = (),
    folds: int = 5,
    repeats: int = 1,
    split: str | None = None,
    learning_curve: bool = False,
    jobs: int = 1,
    by: o.By = (),
    gallery: o.Gallery = False,
    overwrite: o.Overwrite = False,
    training: o.Training = o.RECIPE,
    reading: o.Reading = o.PLAIN,
) -> None:
    """Compare methods by cross-validation. The same command again resumes.

    Parameters
    ----------
    out:
        The study's folder.
    methods:
        Any of mean, covariates, empirical, uncertainty, copula, copula-kernel, copula-published,
        independent-eyes, adapters and adapters-copula. By default mean,empirical,copula.
    split:
        A column whose values are the folds, such as site, in place of random ones.
    learning_curve:
        Also learn from fewer patients, to see whether more would help.
    jobs:
        Folds to run at once.
    """
    cohort = binocula.read_cohort(sheets, targets, strict=False, **reading.arguments())
    study = binocula.cross_validate(
        cohort,
        methods,
        out=out,
        folds=folds,
        repeats=repeats,
        split=split,
        learning_curve=learning_curve,
        jobs=jobs,
        by=by,
        gallery=gallery,
        overwrite=overwrite,
        **asdict(training),
    )
    if ranks().leads:
        show(f"{study}\nReport: {out / 'report.html'}")


def compare(studies: list[Path], *, out: Path, overwrite: o.Overwrite = False) -> None:
    """Test the differences between studies that had the same folds.

    Parameters
    ----------
    studies:
        Two or more folders that cv wrote. The report features the last.
    out:
        The report's folder.
    """
    study = binocula.compare(studies, out=out, overwrite=overwrite)
    show(f"{study}\nReport: {out / 'report.html'}")


def validate(
    model: o.ModelFolder,
    sheets: o.Sheets,
    *,
    out: Path,
    targets: o.Targets | None = None,
    given: o.Given = (),
    recalibrate: Path | None = None,
    event: o.Events = (),
    by: o.By = (),
    gallery: o.Gallery = False,
    accept_unfamiliar: o.Unfamiliar = False,
    device: o.Device = None,
    overwrite: o.Overwrite = False,
    reading: o.Reading = o.PLAIN,
) -> None:
    """Measure a frozen model on other data.

    Parameters
    ----------
    out:
        The report's folder.
    recalibrate:
        A folder for a new model: the same networks, calibrated on this data.
    """
    study = binocula.validate(
        binocula.load(model, device),
        sheets,
        targets=targets,
        out=out,
        given=given,
        recalibrate=recalibrate,
        event=event,
        by=by,
        gallery=gallery,
        accept_unfamiliar=accept_unfamiliar,
        overwrite=overwrite,
        **reading.arguments(),
    )
    show(f"{study}\nReport: {out / 'report.html'}")
    if recalibrate:
        show(f"Recalibrated model: {recalibrate}")


def _print_performance(model: "binocula.Model") -> None:
    made = model.description.provenance
    if made.findings:
        show(f"On {made.test_patients} held-out{' simulated' * made.simulated} patients:")
        show("\n".join(f"  {finding}" for finding in made.findings))
