"""Whether a recipe sees a crescent of known width, painted beside the disc of real wide frames.

python benchmarks/crescent.py FRAMES [--release OLDER/src]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from releases import run
from reporting import show

from binocula.data.images.disc import find_disc

COPIES = 6


def painted(frame: Image.Image, width: float, rng: np.random.Generator) -> Image.Image:
    """A half-transparent temporal crescent of `width` disc radii, under new light and position."""
    x, y = np.multiply(find_disc(frame), frame.size) + rng.normal(0, 1, 2)
    radius, temporal = frame.width / 80, -1 if x > frame.width / 2 else 1
    rows, columns = np.ogrid[: frame.height, : frame.width]
    outside_disc = (np.hypot(columns - x, rows - y) - radius + 0.5).clip(0, 1)
    shifted = np.hypot(columns - x - temporal * width * radius, rows - y)
    cover = 0.5 * ((1.05 * radius - shifted + 0.5).clip(0, 1) * outside_disc)[..., None]
    pixels = np.asarray(frame, np.float32)
    colour = 1.1 * np.quantile(pixels[outside_disc == 0], 0.9, axis=0)
    light = np.exp(rng.normal(0, 0.12) + rng.normal(0, 0.05, 3))
    image = Image.fromarray(
        ((pixels * (1 - cover) + cover * colour) * light).clip(0, 255).astype("u1")
    )
    return image.rotate(
        rng.normal(0, 3), Image.Resampling.BILINEAR, translate=(*rng.normal(0, 12, 2),)
    )


def clinic(frames: Path, folder: Path, seed: int) -> Path:
    """Each frame is a patient, so that folds are by frame; each copy of it is a visit."""
    rng, rows = np.random.default_rng(seed), []
    if not (folder / "labels.csv").exists():
        folder.mkdir(parents=True, exist_ok=True)
        for patient, path in enumerate(sorted(frames.glob("*.jpg"))):
            frame = Image.open(path).convert("RGB")
            eye = "OD" if find_disc(frame)[0] > 0.5 else "OS"
            for visit, width in enumerate(rng.uniform(0, 1.2, COPIES)):
                painted(frame, width, rng).save(folder / f"{patient}-{visit}.jpg", quality=92)
                rows.append([patient, visit, eye, f"{patient}-{visit}.jpg", width])
        table = pd.DataFrame(rows, columns=["patient", "visit", "eye", "image", "width"])
        table.to_csv(folder / "labels.csv", index=False)
    return folder / "labels.csv"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frames", type=Path)
    parser.add_argument("--work", type=Path, default=Path("benchmark-results"))
    parser.add_argument("--release", type=Path, help="the src folder of a checkout to run beside")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    sheet, found = clinic(args.frames, args.work / f"crescent-{args.seed}", args.seed), {}
    for name, source in {
        "now": None,
        **({"release": args.release} if args.release else {}),
    }.items():
        out = args.work / f"crescent-{args.seed}-{name}"
        run(
            source,
            "cv",
            sheet,
            "--targets=width",
            "--recipe=quick",
            "--methods=copula",
            "--out",
            out,
        )
        metrics = pd.read_csv(out / "metrics.csv").query("group == 'all' and metric == 'r2'")
        refused = len(pd.read_csv(sheet)) - len(pd.read_csv(out / "predictions.csv"))
        found[name] = {"R²": metrics["value"].item(), "refused": refused}
    show("The crescent's width, by cross-validation", pd.DataFrame(found).T)
