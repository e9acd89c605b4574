"""A saved model's refusals, heat maps and server, on held-out images.

python benchmarks/screening.py refusals MODEL SHEET --others FOLDER_OF_ANOTHER_CAMERA
python benchmarks/screening.py masking MODEL SHEET
python benchmarks/screening.py server MODEL SHEET [--others FOLDER_OF_FULL_SIZE_JPEGS]
"""

import argparse
import io
import tempfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageEnhance, ImageFilter
from reporting import show
from serving import server
from wrong_images import wrong_images

import binocula
from binocula.data.images.preparation import prepare
from binocula.model.heatmaps import heat_maps
from binocula.networks.batches import Batch
from binocula.networks.network import as_input


def reexports(good: list[Path]) -> Iterator[tuple[str, Image.Image]]:
    """For each good image, one of each kind that must still be answered."""
    for path in good:
        eye = Image.open(path).convert("RGB")
        for codec, quality in [("JPEG", 60), ("WEBP", 75)]:
            eye.save(file := io.BytesIO(), codec, quality=quality)
            yield f"{codec} {quality}", Image.open(file)
        for factor in (0.5, 2):
            yield f"size x {factor}", eye.resize([round(factor * side) for side in eye.size])
        for factor in (0.7, 1.3):
            yield f"exposure x {factor}", ImageEnhance.Brightness(eye).enhance(factor)
        yield "sharpened", eye.filter(ImageFilter.UnsharpMask())


def refusals(args: argparse.Namespace) -> None:
    model, labels = binocula.load(args.model), pd.read_csv(args.sheet)
    good = model.predict(args.sheet)["status"]
    myopic = labels["se"] <= -8 if "se" in labels else labels["myopia"] == 1
    statuses = {"good": good, "good, myopic": good[myopic], "good, not myopic": good[~myopic]}
    right_eyes = [args.sheet.parent / p for p in labels["image"][labels["eye"] == "OD"]]
    sample = right_eyes[: args.sample]
    with tempfile.TemporaryDirectory() as folder:
        kinds = []
        for number, (kind, image) in enumerate(chain(wrong_images(sample), reexports(sample))):
            image.save(Path(folder, f"{number:05}_OD.png"), compress_level=0)
            kinds.append(kind)
        statuses |= dict(list(model.predict(folder)["status"].groupby(kinds)))
    statuses |= {
        str(other): model.predict(sorted(other.glob("*.jpg"))[:300])["status"]
        for other in args.others
    }
    rows = {
        name: {
            "images": len(s),
            **{kind: s.str.startswith(kind).sum() for kind in ("refused", "warning")},
            "of its image": s.str.contains("another camera|close to being|other eye").sum(),
            "other eye": s.str.contains("other eye").sum(),
        }
        for name, s in statuses.items()
    }
    show("Refusals", pd.DataFrame(rows).T)


def masking(args: argparse.Namespace, share: float = 0.15) -> None:
    """Hides the hottest pixels under the average image, or the same shape moved at random."""
    model, labels = binocula.load(args.model), pd.read_csv(args.sheet)[:200]
    size, rng, errors = model.description.size, np.random.default_rng(0), {}
    pixels = np.stack([prepare(args.sheet.parent / path, size) for path in labels["image"]])
    exams = as_input(torch.tensor(pixels)).unflatten(0, (-1, 2))
    both = torch.ones(1, 2, dtype=torch.bool)
    heat = torch.cat(
        [heat_maps(model.description, model.networks, Batch(exam, both)) for exam in exams]
    ).flatten(0, 1)
    average = np.tile(pixels.reshape(-1, 2, size, size, 3).mean(0), (len(exams), 1, 1, 1)).astype(
        np.uint8
    )
    for t, name in enumerate(model.description.layout.names):
        hot = (heat[:, t] > heat[:, t].flatten(1).quantile(1 - share, dim=1)[:, None, None]).numpy()
        moved = np.stack([np.roll(mask, rng.integers(size, size=2), (0, 1)) for mask in hot])
        for kind, masks in {
            "nothing": np.zeros_like(hot),
            "at random": moved,
            "the hottest": hot,
        }.items():
            with tempfile.TemporaryDirectory() as folder:
                for row, image in enumerate(np.where(masks[..., None], average, pixels)):
                    Image.fromarray(image).save(
                        Path(folder, f"{row // 2:03}_{labels['eye'][row]}.png")
                    )
                found = model.predict(folder, accept_unfamiliar=True)
            errors.setdefault(f"{name} mse", {})[kind] = ((found[name] - labels[name]) ** 2).mean()
    show(f"Masking {share:.0%} of each image", pd.DataFrame(errors))


if __name__ == "__main__":
    parts = {"refusals": refusals, "masking": masking, "server": server}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("model", type=Path)
    parser.add_argument("sheet", type=Path)
    parser.add_argument("--others", type=Path, nargs="*", default=[])
    parser.add_argument("--sample", type=int, default=40, help="images to spoil and re-export")
    arguments = parser.parse_args()
    parts[arguments.part](arguments)
