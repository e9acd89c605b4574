"""Images that are not eyes: the radius and kind of a part, photographed from two sides."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

import binocula

rng, rows = np.random.default_rng(0), []
with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    for part in range(120):
        radius, hollow = rng.uniform(5, 13), int(rng.integers(2))
        for view in ("front", "back"):
            image = Image.fromarray(rng.integers(60, size=(32, 32, 3), dtype=np.uint8))
            fill = None if hollow else "orange"
            ImageDraw.Draw(image).circle(rng.uniform(14, 18, 2).tolist(), radius, fill, "orange", 2)
            image.save(folder / f"{part}-{view}.png")
            rows.append([part, view, f"{part}-{view}.png", radius, hollow])
    # `patient` is whatever must stay in one split; `view` takes the place of `eye`.
    sheet = pd.DataFrame(rows, columns=["patient", "view", "image", "radius", "hollow"])
    sheet.to_csv(folder / "parts.csv", index=False)

    cohort = binocula.read_cohort(folder / "parts.csv", targets=["radius", "hollow"])
    # This recipe needs no download. With real photographs, leave these three options out.
    model = binocula.train(cohort, recipe="oucopula", size=32, epochs=16)
    print("\n".join(model.description.provenance.findings))
