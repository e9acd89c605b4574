"""Writes a simulated export of three clinics, untidy as real ones are.

    python examples/clinic_study.py export
    binocula cv export/records.csv export/biometer.csv --images export/photos --within 14 \\
        --targets se,al --exclude lens=pseudophakic --split site --recipe quick --out study

The records have a row a visit, with both eyes. The biometer's file has a row an eye, and American
dates. The camera puts the patient, day, time and eye in each photograph's name.
"""

import argparse
import json
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import ImageEnhance

from binocula.data.simulations import fundus
from binocula.outputs.kinds import SIMULATION

EXPOSURES = {"Harbour": 1.0, "Hillside": 0.9, "Riverside": 1.1}  # of each site's camera


def write_export(folder: Path, patients: int, seed: int = 0) -> None:
    rng = np.random.default_rng(seed)
    drawn = fundus.draw_patients(patients, rng)
    (folder / "photos").mkdir(parents=True)
    records, biometer = [], []

    def days_from(visit: datetime) -> datetime:
        """Mostly that day or within days of it, and now and then over a month later."""
        days = rng.choice([0, rng.integers(-6, 11), rng.integers(40, 60)], p=[0.45, 0.52, 0.03])
        return visit + timedelta(days=int(days), minutes=int(rng.integers(8 * 60, 17 * 60)))

    for number in range(patients):
        patient, site = f"{number + 1:05}", list(EXPOSURES)[number % 3]
        visit = datetime(2022, 1, 1) + timedelta(int(rng.integers(500)))
        born, sex = visit - timedelta(int(rng.uniform(18, 70) * 365)), rng.choice(["F", "M"])
        operated = rng.random(2) < 0.06
        for year in range(rng.choice([1, 2, 3], p=[0.6, 0.3, 0.1])):
            record = {"MRN": patient, "Site": site, "Visit date": f"{visit:%d/%m/%Y}"}
            record |= {"Date of birth": f"{born:%d/%m/%Y}", "Sex": sex}
            measured, photographed = days_from(visit), days_from(visit)
            for side, eye in enumerate(["OD", "OS"]):
                se, al = drawn.labels[number, 2 * side : 2 * side + 2] + year * np.r_[-0.15, 0.06]
                se = rng.normal(-0.5, 0.5) if operated[side] else se  # an implant hides the myopia
                cylinder = -0.25 * rng.integers(7)
                record[f"Sphere {eye}"] = f"{round(4 * (se - cylinder / 2)) / 4:+.2f}"
                record[f"Cyl {eye}"] = f"{cylinder:.2f}" if cylinder else "DS"
                record[f"Lens {eye}"] = "pseudophakic" if operated[side] else "phakic"
                stamp = f"{measured:%m/%d/%Y %I:%M %p}"
                biometer.append([patient, stamp, ["Right", "Left"][side], f"{al:.2f}"])
                for take in range(1 + (rng.random() < 0.2)):
                    image = fundus.draw_eye(drawn.shown[number, side] + 0.05 * year, side == 1, rng)
                    taken = photographed + timedelta(minutes=3 * side + take)
                    path = folder / "photos" / f"{patient}_{taken:%Y%m%d_%H%M%S}_{'RL'[side]}.jpg"
                    ImageEnhance.Brightness(image).enhance(EXPOSURES[site]).save(path, quality=92)
            records.append(record)
            visit += timedelta(int(rng.integers(330, 420)))
    pd.DataFrame(records).to_csv(folder / "records.csv", index=False)
    headers = ["Patient ID", "Measurement time", "Eye", "AL (mm)"]
    pd.DataFrame(biometer, columns=headers).to_csv(folder / "biometer.csv", index=False)
    # Reports on these files then say that the data are simulated.
    (folder / SIMULATION.marker).write_text(json.dumps({"kind": "clinic", "seed": seed}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write a simulated export of three clinics.")
    parser.add_argument("folder", type=Path, help="a new folder")
    parser.add_argument("--patients", type=int, default=150)
    arguments = parser.parse_args()
    if arguments.folder.exists():
        parser.error(f"{arguments.folder} exists already")
    write_export(arguments.folder, arguments.patients)
