import gc
import hashlib
import os
import tempfile
from functools import cached_property
from unittest import mock

import pytest
from hypothesis import settings

import binocula
from binocula.cli.process import tune_memory

# Heavy libraries are imported in the fixtures: the workers start only after this file has run.
# Each worker has one core. A folder's own conftest may import NumPy before `pytest_configure`.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# These files have few tests and take long, so a worker that began one last would finish alone.
FIRST = (
    "test_export.py",
    "test_studies.py",
    "test_ranks.py",
    "test_crashes.py",
    "test_outcome_kinds.py",
    "test_page_exam.py",
    "test_training.py",
    "test_designs.py",
    "test_outputs.py",
    "test_gpu.py",
    "test_examples.py",
    "test_misleading.py",
)


def pytest_configure(config):
    """Before any test imports the hub, which reads these once."""
    folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    config.add_cleanup(folder.cleanup)
    os.environ["BINOCULA_CACHE"] = os.path.join(folder.name, "cache")
    os.environ["HF_HOME"] = os.path.join(folder.name, "hub")
    os.environ.update(HF_HUB_OFFLINE="1", ORT_DISABLE_TELEMETRY="1")
    tune_memory()


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in FIRST)


def pytest_collection_finish():
    gc.freeze()  # the libraries' objects stay for the whole run


def pytest_unconfigure():
    gc.unfreeze()  # or triton reports them as leaked


@pytest.fixture(autouse=True)
def seeded():
    import torch

    torch.default_generator.manual_seed(0)


@pytest.fixture(scope="session", autouse=True)
def discs_found_once():
    """The same pictures are prepared hundreds of times, and the search is most of that work."""
    from binocula.data.images.disc import find_disc

    found = {}

    def remembered(image):
        key = image.mode, image.size, hashlib.sha256(image.tobytes()).digest()
        if key not in found:
            found[key] = find_disc(image)
        return found[key]

    with mock.patch("binocula.data.images.close_views.find_disc", remembered):
        yield


@pytest.fixture(scope="session", autouse=True)
def full_dpi():
    """The resolution that users get, for the test that is about it. The others draw coarsely."""
    from binocula.report import plotting

    full = plotting._DPI
    with mock.patch.object(plotting, "_DPI", 30):
        yield full


@pytest.fixture
def no_figures(monkeypatch):
    """The reports of this test's own studies have the flow diagram alone: the rest take seconds."""
    from binocula.report.document import Document

    class Undrawn(Document):
        @cached_property
        def _makers(self):
            with mock.patch("binocula.report.document.Figures", return_value=[]):
                return super()._makers

    monkeypatch.setattr("binocula.report.study.Document", Undrawn)


@pytest.fixture(scope="session")
def sheet(tmp_path_factory):
    """A simulated cohort, with a number and a flag of the patient and a category."""
    import pandas as pd

    path = binocula.simulate("fundus", tmp_path_factory.mktemp("clinic"), patients=90)
    table = pd.read_csv(path)
    length = table.groupby("patient")["al"].transform("mean")
    table["age"] = (20 + 3 * length + table.index // 2 % 5 - 2).round()
    table["sex"] = ["F", "F", "M", "M"] * 45
    table["long"] = (table["al"] > 26.5).astype(int)
    table.to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def short_sheet(sheet):
    """Its first thirty patients, for the tests that need no accuracy."""
    import pandas as pd

    path = sheet.with_name("short.csv")
    pd.read_csv(sheet)[:60].to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def cohort(sheet):
    return binocula.read_cohort(sheet, "se,al,high_myopia")


@pytest.fixture(scope="session")
def quick(tmp_path_factory):
    """Options for the quick recipe on a tiny backbone, whose random weights come from a file."""
    import timm
    import torch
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
    import pandas as pd

    def write(change, name="edited.csv"):
        table = pd.read_csv(sheet)
        table["image"] = [str(sheet.parent / image) for image in table["image"]]
        change(table).to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def graded_sheet(sheet, tmp_path_factory):
    """With grades 0, 1, 2 and 4, and an autorefractor that stops at -11 D."""
    import pandas as pd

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
