"""Options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from binocula.errors import BinoculaError
from binocula.settings import Settings

Sheets = Annotated[list[Path], Parameter(help="One or more CSV, TSV, xlsx, xls or ods files.")]
ModelFolder = Annotated[Path, Parameter(help="The folder that train wrote.")]
Targets = Annotated[list[str], Parameter(help="The columns to predict, such as se,al,high_myopia.")]
Overwrite = Annotated[bool, Parameter(help="Replace an earlier result.")]
By = Annotated[tuple[str, ...], Parameter(help="Columns for subgroups, such as sex,site.")]
Gallery = Annotated[bool, Parameter(help="Put the images with the worst errors in the report.")]
Device = Annotated[str | None, Parameter(help="Such as cpu or cuda:1. The GPU if there is one.")]
Unfamiliar = Annotated[bool, Parameter(help="Also answer images unlike the training images.")]
Training = Annotated[Settings, Parameter(name="*", group="Training")]


@Parameter(name="*", group="Reading")
@dataclass(frozen=True)
class Reading:
    """How to read the sheets.

    Parameters
    ----------
    images:
        The folder of images, if the sheet does not give their paths.
    pattern:
        How file names give patient and eye, such as {patient}_{eye}.jpg.
    column:
        The header to take for a field, such as sphere=dioptre_1. May be repeated.
    skip_invalid:
        Treat invalid labels as missing, and list them.
    """

    images: Path | None = None
    pattern: str | None = None
    column: tuple[str, ...] = ()
    skip_invalid: bool = False

    def arguments(self) -> dict[str, Any]:
        pairs = [choice.partition("=") for choice in self.column]
        if not all(field and header for field, _, header in pairs):
            raise BinoculaError("Write --column FIELD=HEADER, such as --column sphere=dioptre_1.")
        columns = {field.strip(): header.strip() for field, _, header in pairs}
        return {
            "images": self.images,
            "pattern": self.pattern,
            "columns": columns,
            "skip_invalid": self.skip_invalid,
        }


PLAIN, RECIPE = Reading(), Settings()
