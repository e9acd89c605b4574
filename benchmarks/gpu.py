"""Whole processes on a GPU, beside the competent script and the same machine's CPU.

The weights are random, which costs the same as trained ones and needs no network.

python benchmarks/gpu.py training agreement prediction --optos FOLDER_OF_FULL_SIZE_JPEGS
"""

import argparse
from pathlib import Path

import competent
import pandas as pd
import timm
import torch
from cohorts import simulated
from measuring import command, process
from reporting import show
from rivals import full_size_frames
from safetensors.torch import save_file

import binocula
from binocula.networks.backbones import CUTS


def random_weights(work: Path) -> Path:
    folder = work / "weights"
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("convnext-atto", "dinov2-small", "mobilenet-small"):
        if not (file := folder / f"{CUTS[name].source}.safetensors").exists():
            save_file(timm.create_model(CUTS[name].source).state_dict(), file)
    return folder


def training(args: argparse.Namespace) -> None:
    cohort, weights = simulated(args.work, 1), f"--weights={random_weights(args.work)}"
    learn, test, out = cohort / "learn.csv", cohort / "test.csv", args.work / "out.csv"
    rows = {}
    for recipe, options in {
        "quick": [weights],
        "default": [weights],
        "cevit": [weights],
        "oucopula": ["--epochs=20"],
    }.items():
        model = args.work / recipe
        options += ["--targets=se,al", f"--recipe={recipe}", "--holdout=0", "--overwrite"]
        rows[recipe] = {
            "train s": command("train", learn, *options, "--out", model)["seconds"],
            "predict s": command("predict", model, test, "--overwrite", "--out", out)["seconds"],
        }
    script = process(competent.__file__, "tune", learn, test, out, "se,al", 224, 15, "random")
    rows["competent script, both"] = {"train s": script["seconds"]}
    show("1,060 images to learn from and 1,540 to predict", pd.DataFrame(rows).T)


def agreement(args: argparse.Namespace) -> None:
    """Of the models that `training` left."""
    cohort, rows = simulated(args.work, 1), {}
    some = pd.read_csv(cohort / "test.csv")
    for recipe in ("quick", "default", "cevit", "oucopula"):
        torch.cuda.reset_peak_memory_stats()
        gpu = binocula.load(args.work / recipe).predict(some[:512], images=cohort)
        cpu = binocula.load(args.work / recipe, "cpu").predict(some[:64], images=cohort)
        moves = (gpu[:64][["se", "al"]] - cpu[["se", "al"]]).abs().max()
        rows[recipe] = (moves / some[["se", "al"]].std()).to_dict() | {
            "same status": (gpu["status"][:64] == cpu["status"]).mean(),
            "GPU GB": torch.cuda.max_memory_allocated() / 1e9,
        }
    show("The largest difference from the CPU, in SDs of the labels", pd.DataFrame(rows).T)


def prediction(args: argparse.Namespace) -> None:
    """With the quick model that `training` left."""
    folder, out = full_size_frames(args.optos, args.work / "optos", 600), args.work / "out.csv"
    predict = ["predict", args.work / "quick", "--accept-unfamiliar", "--overwrite", "--out", out]
    rows = {
        "binocula predict, one image": command(*predict, next(folder.glob("*.jpg"))),
        "binocula predict": command(*predict, folder),
        "binocula predict --device cpu": command(*predict, folder, "--device=cpu"),
        "competent script": process(competent.__file__, "predict", folder, args.work / "other.csv"),
    }
    show("600 full-size JPEGs", pd.DataFrame(rows).T)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (training, agreement, prediction)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--work", type=Path, default=Path("benchmark-results"))
    parser.add_argument("--optos", type=Path, help="a folder with colour*.jpg")
    arguments = parser.parse_args()
    print(torch.cuda.get_device_name(), "with PyTorch", torch.__version__)
    for part in arguments.parts:
        parts[part](arguments)
