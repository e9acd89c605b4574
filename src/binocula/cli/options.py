"""Options that several commands share."""

from dataclasses import asdict, dataclass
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
Events = Annotated[
    tuple[str, ...], Parameter(help="A threshold to give the risk of, such as long=al>=26.")
]
Given = Annotated[
    tuple[str, ...],
    Parameter(help="Targets whose cells are measurements to condition on, such as se."),
]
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
        The header to take for a field, such as sphere=dioptre_1; nothing after = for none. May be
        repeated.
    eye_codes:
        What coded eyes mean, in cells and in {eye}, such as 1=OD,2=OS.
    fill_down:
        An empty patient cell means the patient above.
    range:
        The values of a column that are real, such as age=0..240. May be repeated.
    encoding:
        That of CSV files, such as big5, where it cannot be told.
    bit_depth:
        The bits that 16-bit images really use, such as 12.
    skip_invalid:
        Leave out invalid cells, rows and images, and list them.
    within:
        Join photographs and further sheets to the nearest visit, up to so many days away.
    date_order:
        dmy, mdy or ymd, for dates that their column leaves open; biometer.csv=mdy for one file or
        folder. May be repeated.
    exclude:
        Rows to leave out and count, such as 'lens=pseudophakic' or 'age<6'. May be repeated.
    """

    images: Path | None = None
    pattern: str | None = None
    column: tuple[str, ...] = ()
    eye_codes: str | None = None
    fill_down: bool = False
    range: tuple[str, ...] = ()
    encoding: str | None = None
    bit_depth: int | None = None
    skip_invalid: bool = False
    within: int | None = None
    date_order: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    def arguments(self) -> dict[str, Any]:
        """As the Python calls take them."""
        options = asdict(self)
        chosen = _pairs(options.pop("column"), "--column FIELD=HEADER, such as sphere=dioptre_1")
        headers = {name: [header for same, header in chosen if same == name] for name, _ in chosen}
        columns = {name: own if own[1:] else own[0] for name, own in headers.items()}
        usage = "--range NAME=LOW..HIGH, such as age=0..240"
        ranges = {}
        for name, ends in _pairs(options.pop("range"), usage):
            try:
                low, high = map(float, ends.split(".."))
            except ValueError:
                raise BinoculaError(f"Write {usage}.") from None
            ranges[name] = low, high
        return options | {"columns": columns, "ranges": ranges}


def _pairs(texts: tuple[str, ...], usage: str) -> list[tuple[str, str]]:
    pairs = [text.partition("=") for text in texts]
    if not all(name and sign for name, sign, _ in pairs):
        raise BinoculaError(f"Write {usage}.")
    return [(name.strip(), value.strip()) for name, _, value in pairs]


PLAIN, RECIPE = Reading(), Settings()
