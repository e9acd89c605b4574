"""Whole processes, side by side with the scripts that a user might write and an earlier release.

python benchmarks/rivals.py release --odir ODIR --release OLDER/src
python benchmarks/rivals.py optos --optos FOLDER_OF_FULL_SIZE_JPEGS
python benchmarks/rivals.py tuning again --odir ODIR
"""

import argparse
import tempfile
from pathlib import Path

import competent
import pandas as pd
import plain
import timm
import torch
from cohorts import LEARN, simulated
from measuring import command, process, seconds
from PIL import Image, ImageEnhance
from reporting import show
from sklearn.metrics import roc_auc_score
from torch.utils.flop_counter import FlopCounterMode

FLAGS = ["myopia", "retinopathy", "cataract"]
ODIR = f"age,{','.join(FLAGS)}"


def first_rows(sheet: Path, count: int | None, scratch: Path) -> Path:
    table = pd.read_csv(sheet)[:count]
    table["image"] = [str(sheet.parent.absolute() / image) for image in table["image"]]
    table.to_csv(scratch / sheet.name, index=False)
    return scratch / sheet.name


def odir_scores(found: pd.DataFrame, labels: pd.DataFrame) -> dict[str, float]:
    found = found.rename(columns=lambda name: name.removesuffix("_prob"))
    scores = {f"{name} AUC": roc_auc_score(labels[name], found[name]) for name in FLAGS}
    return {"age MSE": ((found["age"] - labels["age"]) ** 2).mean()} | scores


def release(args: argparse.Namespace, scratch: Path) -> None:
    """The default recipe."""
    train, test = (
        first_rows(args.odir / f"{n}.csv", args.rows, scratch) for n in ("train", "test")
    )
    rows = {}
    for name, source in {"now": None, "release": args.release}.items():
        model, out = scratch / name, scratch / f"{name}.csv"
        fit = ["train", train, f"--targets={ODIR}", "--holdout=0", "--seed=1", "--out", model]
        use = ["predict", model, test, "--accept-unfamiliar", "--out", out]
        rows[name] = {f"{c[0]} s": command(*c, source=source)["seconds"] for c in (fit, use)}
        rows[name]["MB"] = sum(file.stat().st_size for file in model.iterdir()) / 1e6
        rows[name] |= odir_scores(pd.read_csv(out), pd.read_csv(test))
        show("default on ODIR", pd.DataFrame(rows).T)


def full_size_frames(originals: Path, folder: Path, count: int) -> Path:
    """Distinct JPEGs: the originals, each moved and lit differently."""
    if len(list(folder.glob("*.jpg"))) < count:
        folder.mkdir(parents=True, exist_ok=True)
        frames = [Image.open(path) for path in sorted(originals.glob("colour*.jpg"))]
        lit = [ImageEnhance.Brightness(frame).enhance(f) for frame in frames for f in (0.9, 1, 1.1)]
        for n in range(count):
            name = f"{n // 2}_{('OD', 'OS')[n % 2]}.jpg"
            image, shift = lit[n % len(lit)], n // len(lit)
            moved = image.crop((shift, 0, image.width + shift, image.height))
            moved.save(folder / name, qtables=frames[0].quantization)
    return folder


def optos(args: argparse.Namespace, scratch: Path) -> None:
    count, model, out = args.rows or 600, scratch / "model", scratch / "out.csv"
    folder = full_size_frames(args.optos, args.work / f"optos-{count}", count)
    # The weights of the head do not change the time, so any quick model of 224 px serves.
    learn = first_rows(simulated(args.work, 1) / "learn.csv", 60, scratch)
    command("train", learn, "--targets=se,al", "--recipe=quick", "--holdout=0", "--out", model)
    predict = ["predict", model, "--accept-unfamiliar", "--overwrite", "--out", out]
    rows = {
        "binocula predict, one image": command(*predict, next(folder.glob("*.jpg"))),
        "plain script": process(plain.__file__, "predict", folder, scratch / "plain.csv"),
        "competent script": process(competent.__file__, "predict", folder, scratch / "other.csv"),
        "binocula predict": command(*predict, folder),
    }
    assert pd.read_csv(out)["se"].count() == count
    rows |= {name: {"seconds": count * each} for name, each in limits(folder).items()}
    show(f"{count} full-size JPEGs", pd.DataFrame(rows).T)


def limits(folder: Path) -> dict[str, float]:
    """Seconds an image, on all cores, for reduced decoding alone and for the products alone."""
    paths, cores = sorted(folder.glob("*.jpg"))[:18], torch.get_num_threads()
    decoding = seconds(lambda: [competent.decoded(path, 448) for path in paths], 3) / len(paths)
    network, square = timm.create_model(competent.NETWORK), torch.randn(1024, 1024)
    with FlopCounterMode(display=False) as counter:
        for side in (224, 112, 112):
            network(torch.zeros(1, 3, side, side))
    rate = 2 * 1024**3 / seconds(lambda: square @ square, 9)
    return {"decoding limit": decoding / cores, "product limit": counter.get_total_flops() / rate}


def tuning(args: argparse.Namespace, scratch: Path) -> None:
    """From the files to predictions for the test patients."""
    cohort = simulated(args.work, 1)
    oracle = pd.read_csv(cohort / "oracle.csv")[2 * LEARN :].reset_index(drop=True)

    def excess(found: pd.DataFrame, _: pd.DataFrame) -> dict[str, float]:
        return {f"excess {n}": ((found[n] - oracle[n]) ** 2).mean() for n in ("se", "al")}

    for train, test, targets, size, epochs, scores in [
        (cohort / "learn.csv", cohort / "test.csv", "se,al", 112, 15, excess),
        (args.odir / "train.csv", args.odir / "test.csv", ODIR, 224, 10, odir_scores),
    ]:
        model, ours, theirs = (scratch / f"{size}{end}" for end in ("", "-ours.csv", "-other.csv"))
        options = [f"--targets={targets}", "--recipe=quick", f"--size={size}", "--holdout=0"]
        used = [
            command("train", train, *options, "--out", model),
            command("predict", model, test, "--accept-unfamiliar", "--out", ours),
        ]
        other = process(competent.__file__, "tune", train, test, theirs, targets, size, epochs)
        rows = {
            name: {"seconds": sum(t["seconds"] for t in times)}
            | scores(*map(pd.read_csv, (out, test)))
            for name, times, out in (("quick", used, ours), ("fine-tuning", [other], theirs))
        }
        show(f"{targets} at {size} px", pd.DataFrame(rows).T)


def again(args: argparse.Namespace, scratch: Path) -> None:
    """A 5-fold study, and then another of the same images and targets, with other folds."""
    rows = {}
    for name, sheet, targets in [
        ("simulated", simulated(args.work, 1) / "learn.csv", "se,al"),
        ("ODIR", args.odir / "train.csv", ODIR),
    ]:
        study = ["cv", sheet, f"--targets={targets}", "--recipe=quick", "--overwrite", "--out"]
        first, second = (
            command(*study, scratch / name, f"--seed={seed}", cache=scratch / "cache")["seconds"]
            for seed in (0, 1)
        )
        rows[name] = {"first s": first, "second s": second, "share": second / first}
    show("quick at 224 px", pd.DataFrame(rows).T)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (release, optos, tuning, again)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--work", type=Path, default=Path("benchmark-results"))
    parser.add_argument("--odir", type=Path, help="a folder with train.csv and test.csv")
    parser.add_argument("--optos", type=Path, help="a folder with colour*.jpg")
    parser.add_argument("--release", type=Path, help="the src folder of another checkout")
    parser.add_argument("--rows", type=int, help="images to use in release and optos")
    arguments = parser.parse_args()
    for part in arguments.parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](arguments, Path(scratch))
