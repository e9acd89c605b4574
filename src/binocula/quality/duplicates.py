"""Finding pictures that were entered twice, though recompressed, resized, retouched or mirrored.

Such changes spare the pattern of fine detail, which no two photographs share. Each picture gets a
short signature of that pattern, sorting the signatures brings likely copies together, and each
likely pair is then compared in full.
"""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from binocula.data.images.cache import ImageStack

Maps = NDArray[np.float32]  # (pictures, side, side)
Rows = NDArray[np.int64]
Signatures = NDArray[np.uint8]  # (pictures, bits / 8)

SMALLEST = 32  # pixels; a smaller picture has too little detail to tell a copy from a lookalike
SIGNATURE_BITS = 256
_SIDE = 64
_BLOCK = 64

_FINE, _COARSE, _NEARBY = 0.7, 1.6, 2.5  # the blurs' SDs, in pixels
_LIT = 0.07  # of the picture's mean brightness
_FAINT = 0.3  # grey levels; detail below this is mostly rounding and compression
_FLAT_NEARBY, _FLAT_PIXEL = 0.13, 0.02  # grey levels; a photograph has more nearly everywhere
_LEAST_FIELD, _MOST_FLAT = 0.1, 0.25  # shares of the frame, and of the field

_SORTS, _NEIGHBOURS = 64, 4
_MOST_BITS_APART = SIGNATURE_BITS // 4

# At SMALLEST and at _SIDE: small pictures of different eyes are more alike.
_LEAST_CORRELATION = 0.975, 0.85
_MOST_LOCAL_DIFFERENCE = 0.25, 1.0  # the mean square, around any one place


def find_copies(images: ImageStack) -> dict[int, int]:
    """For each row that repeats a picture, the first row that has it."""
    first: dict[str, int] = {}
    exact = {row: first.setdefault(d, row) for row, d in enumerate(images.digests) if d}
    near = _near_copies(images, np.array(list(first.values()), dtype=np.int64))
    originals = {row: near.get(same, same) for row, same in exact.items()}
    return {row: original for row, original in originals.items() if original != row}


def _near_copies(images: ImageStack, rows: Rows) -> dict[int, int]:
    if images.size < SMALLEST or len(rows) < 2:
        return {}
    signatures = np.concatenate([Detail.of(images, block).signatures() for block in _blocks(rows)])
    originals: dict[int, int] = {}
    for pairs in _blocks(rows[likely_pairs(signatures)]):
        same = Detail.of(images, pairs[:, 0]).matches(Detail.of(images, pairs[:, 1]))
        for row, earlier in pairs[same].tolist():
            originals[row] = originals.get(earlier, earlier)
    return originals


def likely_pairs(signatures: Signatures) -> Rows:
    """(pairs, 2), in order: a position, and the closest earlier one, where that is close.

    Close signatures soon become neighbours when all are sorted by a few bytes drawn at random.
    The work is n log n, however alike the pictures are.
    """
    rng, words = np.random.default_rng(0), signatures.view(np.uint64)
    count = len(signatures)
    best = np.full(count, (_MOST_BITS_APART + 1) * count)  # distance * count + position
    for _ in range(_SORTS):
        drawn = rng.permutation(signatures.shape[1])[:8]
        order = np.argsort(signatures.take(drawn, axis=1).view("<u8")[:, 0], kind="stable")
        ordered = words[order]
        for step in range(1, _NEIGHBOURS + 1):
            distances = np.bitwise_count(ordered[step:] ^ ordered[:-step]).sum(1, dtype=np.int64)
            earlier = np.minimum(order[step:], order[:-step])
            later = np.maximum(order[step:], order[:-step])
            np.minimum.at(best, later, distances * count + earlier)
    close = np.flatnonzero(best // count <= _MOST_BITS_APART)
    return np.stack([close, best[close] % count], axis=1)


@dataclass(frozen=True)
class Detail:
    """Band-passed brightness in the lit field, and 0 outside it.

    Each place is scaled by its own contrast. That undoes exposure and sharpening, and keeps one
    strong edge, such as a lid's, from outweighing the vessels. A picture that is largely flat,
    such as a drawing, gets no detail at all: its lookalikes cannot be told from its copies.
    """

    maps: Maps

    @classmethod
    def of(cls, images: ImageStack, rows: Rows) -> "Detail":
        side = min(images.size, _SIDE)
        frames = images[rows][:, :, : images.size]
        greys = [Image.fromarray(frame).convert("F") for frame in frames]
        grey = np.stack([np.asarray(g.resize((side, side), Image.Resampling.BOX)) for g in greys])
        inside, smooth = _inside_field(grey), _blur(grey, _FINE)
        band = (smooth - _blur(grey, _COARSE)) * inside
        variance = _blur(band**2, _NEARBY)
        is_flat = (variance < _FLAT_NEARBY**2) | (np.abs(grey - smooth) < _FLAT_PIXEL)
        field, flat = inside.mean((1, 2)), (inside * is_flat).mean((1, 2))
        band[(field < _LEAST_FIELD) | (flat > _MOST_FLAT * field)] = 0
        return cls(band / np.sqrt(variance + _FAINT**2))

    def signatures(self) -> Signatures:
        """The side of each of some random planes; close patterns fall on the same side of most."""
        half = self.maps.shape[2] // 2
        folded = (self.maps + self.maps[:, :, ::-1])[:, :, :half]  # the same for a mirror image
        flat = folded.reshape(len(folded), -1)
        return np.packbits(flat @ _planes(flat.shape[1]) > 0, axis=1)

    def matches(self, other: "Detail") -> NDArray[np.bool_]:
        return _agree(self.maps, other.maps) | _agree(self.maps, other.maps[:, :, ::-1])


def _agree(one: Maps, other: Maps) -> NDArray[np.bool_]:
    """As a whole, and in every place: two pictures may share no more than their backdrop."""
    at_this_size = partial(np.interp, one.shape[1], (SMALLEST, _SIDE))
    lengths = np.linalg.norm(one, axis=(1, 2)) * np.linalg.norm(other, axis=(1, 2))
    alike = (one * other).sum((1, 2)) > at_this_size(_LEAST_CORRELATION) * lengths
    worst_place = _blur((one - other) ** 2, _NEARBY).max((1, 2))
    return np.asarray(alike & (worst_place < at_this_size(_MOST_LOCAL_DIFFERENCE)))


def _inside_field(grey: Maps) -> Maps:
    """1 in the lit field, fading to 0 short of its rim, which a camera's pictures all share."""
    lit = (grey / (_LIT * grey.mean((1, 2), keepdims=True) + 1) - 1).clip(0, 1)
    lit[:, [0, -1]] = lit[:, :, [0, -1]] = 0
    return (10 * _blur(lit, _COARSE) - 9).clip(0, 1)


def _blur(maps: Maps, sd: float) -> Maps:
    weights = _gaussian(maps.shape[1], sd)
    return weights @ maps @ weights.T


@cache
def _gaussian(side: int, sd: float) -> Maps:
    gaps = np.subtract.outer(np.arange(side), np.arange(side)) / sd
    weights = np.exp(-(gaps**2) / 2) * (np.abs(gaps) < 4)  # tiny floats multiply slowly
    return np.asarray(weights / weights.sum(1, keepdims=True), dtype=np.float32)


@cache
def _planes(width: int) -> Maps:
    return np.random.default_rng(0).standard_normal((width, SIGNATURE_BITS), dtype=np.float32)


def _blocks(rows: Rows) -> list[Rows]:
    return [rows[start : start + _BLOCK] for start in range(0, len(rows), _BLOCK)]
