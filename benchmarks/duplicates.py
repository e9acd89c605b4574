"""How many changed copies are found, which pairs are found among the originals, and how fast.

python benchmarks/duplicates.py FOLDER... [--size 224] [--copies 200] [--seed 1]
"""

import argparse
import tempfile
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import seconds
from PIL import Image, ImageEnhance, ImageOps
from reporting import show

from binocula.data.images.cache import load_images
from binocula.data.images.preparation import IMAGE_SUFFIXES
from binocula.data.images.sources import EncodedImage
from binocula.quality.duplicates import SIGNATURE_BITS, find_copies, likely_pairs

Random = np.random.Generator


def resized(image: Image.Image, rng: Random) -> Image.Image:
    scale = np.exp(rng.uniform(np.log(1 / 3), np.log(2)))
    method = rng.choice(["LANCZOS", "BILINEAR", "HAMMING"])
    return ImageOps.scale(image, scale, Image.Resampling[method])


def tinted(image: Image.Image, rng: Random) -> Image.Image:
    return image.convert("RGB", tuple((np.eye(3, 4) * rng.uniform(0.85, 1.15, (3, 1))).flat))


# Each is then saved as JPEG or WebP, at a quality of 50 to 95.
CHANGES: dict[str, Callable[[Image.Image, Random], Image.Image]] = {
    "recompressed": lambda image, _: image,
    "resized": resized,
    "exposure": lambda image, rng: ImageEnhance.Brightness(image).enhance(rng.uniform(0.7, 1.3)),
    "white balance": tinted,
    "sharpened": lambda image, rng: ImageEnhance.Sharpness(image).enhance(rng.uniform(2, 4)),
    "mirrored": lambda image, _: ImageOps.mirror(image),
}


def copies_found(folder: Path, size: int, count: int, rng: Random) -> dict[str, object]:
    """Each change is searched for alone, so that one copy cannot lead to another."""
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in IMAGE_SUFFIXES)
    originals = [EncodedImage(path) for path in paths]
    stack = load_images(originals, size)
    already = find_copies(stack)
    for row, first in already.items():
        print(f"Look at {paths[row]} and {paths[first]}")
    result: dict[str, object] = {"images": len(paths), "pairs among them": len(already)}
    result["ms an image"] = 1000 * seconds(partial(find_copies, stack)) / len(paths)
    for name, change in CHANGES.items():
        rows = rng.permutation(len(paths))[:count].tolist()
        with tempfile.TemporaryDirectory() as scratch:
            files = [Path(scratch, f"{row}.{rng.choice(['jpg', 'webp'])}") for row in rows]
            for row, file in zip(rows, files, strict=True):
                copy = change(Image.open(paths[row]).convert("RGB"), rng)
                copy.save(file, quality=int(rng.integers(50, 96)), method=1)
            found = find_copies(load_images([*originals, *map(EncodedImage, files)], size))
        traced = [found.get(at) == already.get(row, row) for at, row in enumerate(rows, len(paths))]
        result[name] = f"{sum(traced)}/{len(rows)}"
    return result


def search(count: int, rng: Random) -> dict[str, float]:
    """Unrelated signatures share 60% of their bits; half are copies, with 10% of bits changed."""
    bits = (rng.random((count // 2, SIGNATURE_BITS)) < 0.28) ^ (rng.random(SIGNATURE_BITS) < 0.5)
    signatures = np.packbits([*bits, *(bits ^ (rng.random(bits.shape) < 0.1))], axis=1)
    tracemalloc.start()
    pairs = likely_pairs(signatures)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {
        "seconds": seconds(partial(likely_pairs, signatures)),
        "peak MB": peak / 1e6,
        "found": (pairs[:, 0] - pairs[:, 1] == len(bits)).sum() / len(bits),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--copies", type=int, default=200, help="for each folder and change")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    found = {f.name: copies_found(f, options.size, options.copies, rng) for f in options.folders}
    show(f"Copies found at {options.size} px", pd.DataFrame(found))
    show("The search, by signatures", pd.DataFrame({n: search(n, rng) for n in (5_000, 50_000)}))
