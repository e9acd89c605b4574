"""A run's claim on its output: checked before any work, and locked until the run ends.

with reading(sheet), claim(out, MODEL, overwrite) as output:
    ...
    with output.writing() as draft:
        ...
"""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import overload

from binocula.errors import BinoculaError
from binocula.files import PathLike, check_writable, writing_file
from binocula.outputs.folders import DRAFT, writing_folder
from binocula.outputs.kinds import MODEL, Kind
from binocula.ranks import from_leader

_LOCK = ".lock"


@dataclass(frozen=True)
class Output:
    """`given` is the path as the user wrote it, and `path` where its links lead."""

    given: Path
    path: Path
    kind: Kind
    overwrite: bool

    def writing(self, outdated: Collection[str] = ()) -> AbstractContextManager[Path]:
        """A draft that takes the output's place once the block has ended well."""
        _check_replaceable(self)  # again, since the work may have taken days
        return writing_folder(self.path, outdated) if self.kind.marker else writing_file(self.path)


_inputs: ContextVar[tuple[PathLike, ...]] = ContextVar("inputs", default=())
_outputs: ContextVar[tuple[Output, ...]] = ContextVar("outputs", default=())


@contextmanager
def reading(*paths: PathLike | None) -> Iterator[None]:
    """No output of the run, claimed already or inside the block, may be or hold one of these."""
    inputs = [path for path in paths if path]
    for output in _outputs.get():
        from_leader(partial(_check_spares, output, inputs))
    with _adding(_inputs, inputs):
        yield


@overload
def claim(path: PathLike, kind: Kind, overwrite: bool) -> AbstractContextManager[Output]: ...
@overload
def claim(path: None, kind: Kind, overwrite: bool) -> AbstractContextManager[None]: ...
def claim(
    path: PathLike | None, kind: Kind, overwrite: bool
) -> AbstractContextManager[Output | None]:
    if path is None:
        return nullcontext()
    return _held(Output(Path(path), Path(os.path.realpath(path)), kind, overwrite))


@contextmanager
def _held(output: Output) -> Iterator[Output]:
    """Every rank makes the claim; rank 0 checks it and holds the lock."""
    with ExitStack() as stack:

        def take() -> None:
            _check_apart(output)
            stack.enter_context(_locked(output))
            _check_replaceable(output, _inputs.get())

        from_leader(take)
        with _adding(_outputs, [output]):
            yield output


def _check_replaceable(output: Output, inputs: Sequence[PathLike] = ()) -> None:
    path, kind = output.path, output.kind
    if not path.exists():
        return
    if path.is_dir() and not kind.marker:
        raise BinoculaError(f"{output.given} is a folder. Give the name of a file.")
    if path.is_dir() and all(map(_is_leftover, os.listdir(path))):
        return
    blank = not kind.marker and path.is_file() and not path.stat().st_size
    if not blank and not kind.recognises(path):
        raise BinoculaError(
            f"{output.given} already exists and is not an earlier result of this kind (a Binocula "
            f"{kind.name}), so not even --overwrite replaces it. Choose another name."
        )
    _check_spares(output, inputs)
    if not output.overwrite:
        raise BinoculaError(
            f"{output.given} already exists. Choose another name, or pass --overwrite."
        )


def _is_leftover(name: str) -> bool:
    return name.startswith(".") and name.endswith((_LOCK, DRAFT))


def _check_spares(output: Output, inputs: Sequence[PathLike]) -> None:
    if not inputs or not output.path.exists():
        return
    held = {_identity(output.path)}
    for parent, folders, files in os.walk(output.path):
        folders[:] = [name for name in folders if name != DRAFT]
        held.update(_identity(os.path.join(parent, name)) for name in (*folders, *files))
    held.discard(None)
    for path in inputs:
        if _identity(path) in held:
            raise BinoculaError(
                f"Writing {output.given} could lose {path}, which this command reads. Choose "
                "another name for the output."
            )


def _identity(path: PathLike) -> object:
    """The same for every name of a file, whatever the links and letter case."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    # Some network drives number no file.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)


def _check_apart(output: Output) -> None:
    """A model gets passed on, so nothing about patients may land in its folder."""
    for other in _outputs.get():
        if _parts(other.path) == _parts(output.path):
            raise BinoculaError(
                f"The {other.kind.name} and the {output.kind.name} cannot both be written to "
                f"{output.given}. Give each a name of its own."
            )
        for inner, outer in ((output, other), (other, output)):
            if _parts(inner.path)[: len(outer.path.parts)] != _parts(outer.path):
                continue
            if outer.kind is MODEL and inner.kind.of_patients:
                raise _inside_model(inner, outer.given)
            if not outer.kind.marker:
                raise BinoculaError(f"{outer.given} is a file, so it cannot hold {inner.given}.")
    for folder in (output.path, *output.path.parents) if output.kind.of_patients else ():
        if MODEL.recognises(folder):
            raise _inside_model(output, folder)


def _parts(path: Path) -> list[str]:
    """What does not exist yet has no identity, and the drive may ignore letter case."""
    return [part.casefold() for part in path.parts]


def _inside_model(output: Output, model: Path) -> BinoculaError:
    return BinoculaError(
        f"{output.given} would put patients' data inside the model {model}. Choose a place "
        "outside the model's folder."
    )


@contextmanager
def _locked(output: Output) -> Iterator[None]:
    """The system holds the lock, so a killed run leaves nothing that stops the next."""
    from filelock import FileLock, Timeout

    path = output.path
    check_writable(path if path.is_dir() else path.parent)
    inside = path.is_dir() and not os.access(path.parent, os.W_OK)  # such as a mounted drive
    file = path / _LOCK if inside else path.parent / f".{path.name}{_LOCK}"
    made = [folder for folder in path.parents if not folder.exists()]
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(file).acquire(timeout=0)
    except Timeout:
        raise BinoculaError(
            f"Another run is writing {output.given}. Wait for it, or choose another name."
        ) from None
    with ExitStack() as stack:
        stack.callback(_remove_empty, made)
        stack.enter_context(lock)
        try:
            yield
        finally:
            with suppress(OSError):  # on Windows the library removes it
                file.unlink()


def _remove_empty(folders: Sequence[Path]) -> None:
    with suppress(OSError):
        for folder in folders:
            folder.rmdir()


@contextmanager
def _adding[Item](variable: ContextVar[tuple[Item, ...]], items: Sequence[Item]) -> Iterator[None]:
    token = variable.set((*variable.get(), *items))
    try:
        yield
    finally:
        variable.reset(token)
