"""Recognising the pictures that a model learnt from, without keeping anything that names them."""

import hashlib
from collections.abc import Collection, Sequence
from typing import Self

from binocula.outcomes import Record

_DIGITS = 12  # among 50,000 pictures on each side, a false match has odds of 1 in 100,000


class KnownPictures(Record):
    """Salted hashes of prepared pixels, sorted so that they tell nothing of a sheet's order.

    Without `complete`, the model learnt from other pictures too: format 1 kept none.
    """

    salt: str = ""
    hashes: list[str] = []  # noqa: RUF012
    complete: bool = False

    def including(self, digests: Collection[str]) -> Self:
        # The salt comes from the pictures, so that the same training gives the same model.
        salt = self.salt or _hash("".join(sorted(digests)))
        hashes = {*self.hashes, *(_hash(salt + digest) for digest in digests)}
        return self.model_copy(update={"salt": salt, "hashes": sorted(hashes)})

    def among(self, digests: Sequence[str]) -> list[bool]:
        hashes = set(self.hashes)
        return [_hash(self.salt + digest) in hashes for digest in digests]


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:_DIGITS]
