"""Finished work of an unfinished training, so that the same command can go on from it."""

import hashlib
import json
import pickle
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch

from binocula.files import check_writable, writing_file
from binocula.ranks import from_leader, ranks


@dataclass(frozen=True)
class Checkpoint:
    """Tensors by name. Without a `folder`, nothing is kept."""

    folder: Path | None = None

    @classmethod
    def beside(cls, model: Path, identity: object) -> Self:
        """Other data or settings get a folder of their own, so that runs are never mixed."""
        from_leader(lambda: check_writable(model.parent))
        return cls(model.with_name(f".{model.name}.checkpoint") / _digest(identity))

    def load(self, key: object) -> Any:
        return from_leader(lambda: self._read(key)) if self.folder else None

    def save(self, key: object, state: object) -> None:
        if self.folder and ranks().leads:
            self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                with writing_file(self.folder / _digest(key)) as draft, draft.open("wb") as file:
                    torch.save(state, file)
            except RuntimeError as error:  # torch.save hides a full disk behind its own error
                raise (error.__context__ or error) from None

    def discard(self) -> None:
        if self.folder and ranks().leads:
            shutil.rmtree(self.folder.parent, ignore_errors=True)

    def _read(self, key: object) -> Any:
        assert self.folder
        try:
            return torch.load(self.folder / _digest(key), map_location="cpu", weights_only=True)
        except (OSError, RuntimeError, EOFError, pickle.UnpicklingError):  # then it is done again
            return None


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
