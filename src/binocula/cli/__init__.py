"""The `binocula` command. Commands import what they need, so that `--help` is quick."""

import sys
import tomllib
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import App, CycloptsPanel, Parameter
from cyclopts.config import Dict

from binocula.cli import data, models, studies
from binocula.cli.process import quick_exit, tune_memory
from binocula.errors import BinoculaError, printable
from binocula.outputs.claims import reading
from binocula.progress import complain

app = App(
    name="binocula",
    help="Predict refraction, axial length and high myopia from fundus photographs.",
    default_parameter=Parameter(negative=()),
    help_format="plaintext",
    result_action="return_value",
    suppress_keyboard_interrupt=False,
    error_formatter=lambda error: CycloptsPanel(printable(str(error))),
)
_COMMANDS: list[Callable[..., None]] = [
    studies.demo,
    data.check,
    studies.train,
    models.predict,
    models.embed,
    studies.cv,
    studies.compare,
    studies.validate,
    data.simulate,
    models.serve,
    models.export,
    data.cache,
]
for order, command in enumerate(_COMMANDS):
    app.command(command, sort_key=order)


@app.meta.default
def _launch(
    *tokens: Annotated[str, Parameter(show=False, allow_leading_hyphen=True)],
    config: Annotated[Path | None, Parameter(help="A TOML file of the command's options.")] = None,
) -> None:
    app.config = [_read_config(config)] if config else []
    try:
        with reading(config):
            app(tokens)
    except KeyboardInterrupt:
        resumes = bool({"train", "cv"} & set(tokens[:1]))
        complain("Stopped." + " Run the same command again to resume." * resumes)
        sys.exit(130)


def _read_config(path: Path) -> Dict:
    try:
        options = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise BinoculaError(f"{path} is not valid TOML: {error}") from error
    if isinstance(options.get("column"), dict):
        options["column"] = [f"{field}={header}" for field, header in options["column"].items()]
    options = {key.replace("_", "-"): value for key, value in options.items()}
    return Dict(options, use_commands_as_keys=False, source=str(path))


def run() -> None:
    tune_memory()
    with quick_exit():
        main()


def main(arguments: Sequence[str] | None = None) -> None:
    warnings.filterwarnings("ignore", module="PIL|pydicom")  # a refused image is reported already
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app.meta(arguments)
    except (BinoculaError, OSError) as error:
        complain(f"Error: {error}")
        sys.exit(1)
