import os
import tempfile

import pandas as pd
import pytest
import torch
from hypothesis import settings

import binocula

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """Before any test imports the hub, which reads these once. Each worker has one core."""
    folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    config.add_cleanup(folder.cleanup)
    os.environ["BINOCULA_CACHE"] = os.path.join(folder.name, "cache")
    os.environ["HF_HOME"] = os.path.join(folder.name, "hub")
    os.environ.update(HF_HUB_OFFLINE="1", ORT_DISABLE_TELEMETRY="1")
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def sheet(tmp_path_factory):
    """A simulated cohort, with a number and a flag of the patient and a category."""
    path = binocula.simulate("fundus", tmp_path_factory.mktemp("clinic"), patients=90)
    table = pd.read_csv(path)
    length = table.groupby("patient")["al"].transform("mean")
    table["age"] = (20 + 3 * length + table.index // 2 % 5 - 2).round()
    table["sex"] = ["F", "F", "M", "M"] * 45
    table["long"] = (table["al"] > 26.5).astype(int)
    table.to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def cohort(sheet):
    return binocula.read_cohort(sheet, "se,al,high_myopia")


@pytest.fixture(scope="session")
def quick(tmp_path_factory):
    """Options for the quick recipe on a tiny backbone, whose random weights come from a file."""
    import timm
    from safetensors.torch import save_file

    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("weights") / "tiny.safetensors"
    save_file(timm.create_model("test_resnet", zero_init_last=False).state_dict(), path)
    return {"recipe": "quick", "backbone": "test_resnet", "weights": path, "size": 96}


@pytest.fixture
def tuned(quick, monkeypatch):
    """Options for a model of two learners: random weights would lose to their probe."""
    monkeypatch.setattr("binocula.learners.fine_tuning._CLEARLY_WORSE", float("inf"))
    return quick | {"recipe": "default", "epochs": 2, "size": 32}


@pytest.fixture(scope="session")
def model(cohort, quick):
    return binocula.train(cohort, **quick)


@pytest.fixture(scope="session")
def saved(model, tmp_path_factory):
    return model.save(tmp_path_factory.mktemp("saved") / "model")


@pytest.fixture
def edited(sheet, tmp_path):
    """Writes the sheet, changed by a function, elsewhere."""

    def write(change, name="edited.csv"):
        table = pd.read_csv(sheet)
        table["image"] = [str(sheet.parent / image) for image in table["image"]]
        change(table).to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def graded_sheet(sheet, tmp_path_factory):
    """With grades 0, 1, 2 and 4, and an autorefractor that stops at -11 D."""
    table, path = pd.read_csv(sheet), tmp_path_factory.mktemp("graded") / "labels.csv"
    table["image"] = [str(sheet.parent / image) for image in table["image"]]
    table["macula"] = pd.cut(
        table["al"] + table.index % 3, [0, 26, 27.5, 29, 99], labels=[0, 1, 2, 4]
    )
    table["se"] = table["se"].astype(str).where(table["se"] >= -11, "<-11")
    table.drop(columns="long").to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def graded_model(graded_sheet, quick):
    cohort = binocula.read_cohort(graded_sheet, "se,al,macula:ordinal")
    return binocula.train(cohort, event="long=al>=26", holdout=0, **quick)
