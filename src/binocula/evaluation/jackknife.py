"""Sums over cases: first of every patient, then with each patient left out in turn."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Patients:
    """`owners` has each case's patient, as a number below `count`."""

    owners: NDArray[np.int64]
    count: int

    def sums(self, term: NDArray[np.generic]) -> Array:
        return np.bincount(self.owners, np.asarray(term, float), self.count).astype(float)

    def totals(self, term: NDArray[np.generic]) -> Array:
        own = self.sums(term)
        return own.sum() - np.concatenate([[0], own])

    def means(self, *terms: NDArray[np.generic]) -> Array:
        cases = self.totals(np.ones(len(self.owners)))
        return ratio(np.array([self.totals(term) for term in terms]), cases)

    def among(self, chosen: Mask) -> "Patients":
        return Patients(self.owners[chosen], self.count)

    @property
    def independent(self) -> float:
        """How many cases these are worth if each patient's are all alike (Kish 1965)."""
        sizes = np.bincount(self.owners)
        return int(sizes.sum()) ** 2 / max(1, int((sizes**2).sum()))


def ratio(top: Array, bottom: Array) -> Array:
    return top / np.where(bottom > 1e-12, bottom, np.nan)
