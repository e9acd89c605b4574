"""Training and the commands, beside the plain way where there is one.

python benchmarks/speed.py steps commands
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd
import plain
from cohorts import simulated
from measuring import command, seconds
from reporting import show

import binocula
from binocula.learners.gradient.loop import Run, run_stage
from binocula.learners.gradient.objectives import make_objective
from binocula.learners.gradient.schedule import Stage
from binocula.learners.methods import METHODS
from binocula.learners.training import Training
from binocula.networks.devices import choose_device
from binocula.networks.network import Network
from binocula.settings import Settings

SEED = 7
QUICK = ("--targets=se,al,high_myopia", "--recipe=quick")


def steps(args: argparse.Namespace, _: Path) -> None:
    """An epoch of resnet-small at 224 px in batches of 32, on the GPU if there is one."""
    folder, device = simulated(args.work, SEED), choose_device()
    sheet = folder / "steps.csv"
    pd.read_csv(folder / "labels.csv")[: 320 if device.type == "cpu" else None].to_csv(
        sheet, index=False
    )
    training = Training.start(binocula.read_cohort(sheet, "se,al"), Settings(recipe="cecnn"))
    exams = training.data
    task = training.task(exams.everyone, exams.everyone[:0], 0, METHODS["copula"])
    architecture = training.recipe.learners[0].architecture.model_copy(update={"channels": "rgb"})
    network, labels = Network(architecture, exams.layout).to(device), exams.labels.float()
    loss = make_objective("copula", exams.layout, labels.roll(1, 0), labels, None)
    run, data = Run(task, exams.everyone, None, 16, 0), plain.labelled(sheet)
    ours = seconds(lambda: run_stage(network, loss, Stage(1, 1e-3, 1), run, "epoch"), 3)
    other = seconds(lambda: plain.train_epoch(plain.resnet_small(), data, str(device)), 3)
    found = {"images a second": len(data) / ours, "plain": len(data) / other, "ratio": other / ours}
    show(f"Training steps on {device}", pd.Series(found).to_frame("value"))


def commands(args: argparse.Namespace, scratch: Path) -> None:
    small, model = scratch / "small/labels.csv", scratch / "model"
    other = scratch / "other/labels.csv"
    command("simulate", "fundus", "--patients=100", "--seed=1", "--out", other.parent)
    lines = {
        "--help": ["--help"],
        "demo": ["demo", "--out", scratch / "demo"],
        "simulate": ["simulate", "fundus", "--patients=100", "--out", small.parent],
        "check": ["check", small, "--out", scratch / "check"],
        "train": ["train", small, *QUICK, "--out", model],
        "predict": ["predict", model, small, "--out", scratch / "out.csv"],
        "cv": ["cv", small, *QUICK, "--out", scratch / "study"],
        "cv --size 112": ["cv", small, *QUICK, "--size=112", "--out", scratch / "second"],
        "compare": ["compare", scratch / "study", scratch / "second", "--out", scratch / "both"],
        "predict --referrals": ["predict", model, small, "--referrals", scratch / "list.csv"],
        "embed": ["embed", model, small, "--out", scratch / "features.npz"],
        "validate": ["validate", model, other, "--out", scratch / "validation"],
        "export": ["export", model, "--out", scratch / "model.onnx"],
    }
    show("200 images, whole process", pd.DataFrame({n: command(*c) for n, c in lines.items()}).T)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (steps, commands)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--work", type=Path, default=Path("benchmark-results"))
    arguments = parser.parse_args()
    for part in arguments.parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](arguments, Path(scratch))
