"""The share of affected new patients that `--sensitivity 0.9` finds, in simulation."""

import argparse
import tempfile
from pathlib import Path

import pandas as pd
from cohorts import simulated
from reporting import show

import binocula
from binocula.calibration.summaries import Question
from binocula.model.referral_rules import referral_rules

# The events are named only after training.
OUTCOMES = {"high myopia": ((), "se <= -6"), "AL ≥ 28": (["long=al>=28"], "al >= 28")}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
parser.add_argument("--work", type=Path, help="keeps the images for another run")
options, found = parser.parse_args(), {}
with tempfile.TemporaryDirectory() as scratch:
    for seed in options.seeds:
        folder = simulated(options.work or Path(scratch), seed)
        learn, test = (binocula.read_cohort(folder / f"{part}.csv") for part in ("learn", "test"))
        model = binocula.train(learn, recipe="quick", size=112, holdout=0, seed=seed)
        labels, listed = pd.read_csv(test.sources[0]), Path(scratch) / "list.csv"
        for name, (events, condition) in OUTCOMES.items():
            (rule,) = referral_rules(model.description, Question(events=events), 0.9)
            model.predict(test, event=events, referrals=listed, sensitivity=0.9, overwrite=True)
            referred = pd.read_csv(listed, index_col="patient")["refer"] == "yes"
            affected = labels.query(condition)["patient"].unique()
            found[f"{name}, seed {seed}"] = {
                "affected": str(len(affected)),
                "found": f"{referred[affected].mean():.1%}",
                "referred": f"{referred.mean():.1%}",
                "said to be": f"{rule.point.referred:.1%}",
            }
show("Referral at a sensitivity of 0.9", pd.DataFrame(found).T)
