"""The speed of reading images and sheets, and of refusing what is past a limit.

python benchmarks/reading.py FOLDER_OF_FULL_SIZE_JPEGS
"""

import os
import resource
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import seconds
from PIL import Image
from reporting import show

import binocula
from binocula.data.images.cache import load_images
from binocula.data.images.preparation import prepare
from binocula.data.images.sources import EncodedImage

COPIES = 120


def load_files(paths, *options):
    return load_images([EncodedImage(path) if path else None for path in paths], *options)


def images(source: Path, work: Path) -> dict[str, float]:
    originals = sorted(source.glob("*.jpg"))
    paths = [
        str(shutil.copy(originals[n % len(originals)], work / f"{n}.jpg")) for n in range(COPIES)
    ]
    plain = seconds(
        lambda: [Image.open(path).convert("RGB").resize((224, 224)) for path in paths[:20]]
    )
    return {
        "plain Pillow loop, images a second": 20 / plain,
        "checked and cached, images a second": COPIES / seconds(lambda: load_files(paths, 224)),
        "decoded by a second run": load_files(paths, 224).decoded,
    }


def sheet(work: Path) -> dict[str, float]:
    rows = [
        f"P{n // 2},{'RL'[n % 2]},images/{n}.jpg,{-n % 60 / -4},{30 - n % 997 / 200:.2f}"
        for n in range(100_000)
    ]
    (work / "large.csv").write_text("\n".join(["patient,eye,image,se,al", *rows]))
    read = binocula.read_cohort
    return {"100,000 rows, seconds": seconds(lambda: read(work / "large.csv"))}


def joined(work: Path) -> dict[str, float]:
    """Records, a biometer's file and a list of photographs, days apart."""
    found = {}
    for name, count in (("100,000 rows in all", 33_334), ("100,000 rows each", 100_000)):
        rng, row = np.random.default_rng(0), np.arange(count)
        days = 365 * (row // 2 % 2) + row // 4 % 700
        visit = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
        later = [visit + pd.to_timedelta(rng.uniform(-9, 16, count), "D") for _ in range(2)]
        eyes = pd.DataFrame({"patient": row // 4, "eye": np.array(["R", "L"])[row % 2]})
        frames = [
            eyes.assign(visit=visit.strftime("%d/%m/%Y"), se=row % 60 / -4),
            eyes.assign(measured=later[0].strftime("%m/%d/%Y %H:%M"), al=22 + row % 60 / 10),
            eyes.assign(date=later[1].strftime("%Y%m%d"), image=[f"p/{n}.jpg" for n in row]),
        ]
        paths = [work / f"part{number}.csv" for number in range(3)]
        for frame, path in zip(frames, paths, strict=True):
            frame.to_csv(path, index=False)
        read = partial(binocula.read_cohort, paths, within=14)
        found[f"three sheets joined, {name}, seconds"] = seconds(read)
    return found


def limits(work: Path) -> dict[str, float]:
    Image.new("1", (12_000, 12_000)).save(work / "wide.png")
    (work / "long.csv").write_text("patient,image\n" + "1,a.jpg\n" * 1_000_001)
    for name, size in (("huge.tif", 500_000_001), ("huge.csv", 200_000_001)):
        with (work / name).open("wb") as file:
            file.truncate(size)
    cases = {
        "100 megapixels": lambda: prepare(work / "wide.png", 224),
        "500 MB image": lambda: prepare(work / "huge.tif", 224),
        "1,000,000 rows": lambda: binocula.read_cohort(work / "long.csv"),
        "200 MB sheet": lambda: binocula.read_cohort(work / "huge.csv"),
        "32 outcomes": lambda: binocula.read_cohort(
            work / "large.csv", [f"t{n}" for n in range(33)]
        ),
    }

    def refused(case: Callable[[], object]) -> None:
        with suppress(binocula.BinoculaError):
            case()
            raise AssertionError("it was accepted")

    found = {
        f"over {name}, seconds to refuse": seconds(lambda c=case: refused(c))
        for name, case in cases.items()
    }
    return found | {"peak memory, MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["BINOCULA_CACHE"] = folder
        found = images(Path(sys.argv[1]), Path(folder)) | sheet(Path(folder))
        found |= joined(Path(folder)) | limits(Path(folder))
    show("Reading", pd.Series(found).to_frame("value"))
