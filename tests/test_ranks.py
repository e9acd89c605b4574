"""Two gloo ranks on loopback, against one process."""

import json
import subprocess
import sys

import pandas as pd
import pytest

import binocula

SCRIPT = """
import atexit, json, os, sys
import binocula
from binocula.cli import main, tune_memory
tune_memory()
from binocula.model import photographs
from binocula.report import document

sheet, saved, five, out, quick, plain = json.loads(sys.argv[1])
flags = [f"--{name}={value}" for name, value in quick.items()]
threads = lambda: [open(f"/proc/self/task/{t}/comm").read() for t in os.listdir("/proc/self/task")]
atexit.register(lambda: "gloo" in str(threads()) and os._exit(3))  # they would abort now and then
document.Figures = lambda *_: []  # they take seconds, and ranks have no part in them
examined, examine = [], photographs.run_batch
photographs.run_batch = lambda *given: examined.append(len(given[3])) or examine(*given)
main(["predict", saved, sheet, f"--out={out}/all.csv"])
main(["predict", saved, five, f"--out={out}/five.csv"])
main(["cv", sheet, "--targets=se,al", "--folds=3", f"--out={out}/study", *flags])
with binocula.across_ranks():
    cohort = binocula.read_cohort(sheet, "se,al")
    model = binocula.train(cohort, recipe="oucopula", size=32, epochs=2)
    model.save(f"{out}/adapters")
    binocula.train(cohort, out=f"{out}/model", **plain)
state = [float(tensor.double().sum()) for tensor in model.networks[0][0].state_dict().values()]
with open(f"{out}/rank-{os.environ['RANK']}.json", "w") as file:
    json.dump([sum(examined), state, model.description.calibration.errors[0].correlation], file)
"""
# Without BatchNorm, two ranks' gradients are exactly those of the whole batch.
PLAIN = {"recipe": "cecnn", "backbone": "lenet-small", "size": 48, "epochs": 2}
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="torchrun is tried on Linux only")


@pytest.fixture(scope="module")
def out(short_sheet, saved, quick, tmp_path_factory):
    out, five = tmp_path_factory.mktemp("ranks"), short_sheet.with_name("five.csv")
    pd.read_csv(short_sheet)[:10].to_csv(five, index=False)
    (out / "script.py").write_text(SCRIPT)
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    job = json.dumps([short_sheet, saved, five, out, quick, PLAIN], default=str)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        subprocess.run([*launcher, *loopback, out / "script.py", job], check=True, timeout=240)
    return out


def by_rank(out):
    return [json.loads((out / f"rank-{rank}.json").read_text()) for rank in (0, 1)]


def assert_close(found, expected):
    pd.testing.assert_frame_equal(found, expected, atol=2e-3, rtol=0, check_dtype=False)


def test_each_patient_is_predicted_once(out, model, short_sheet):
    expected = model.predict(short_sheet)
    assert_close(pd.read_csv(out / "all.csv", dtype={"patient": str}), expected)
    assert_close(pd.read_csv(out / "five.csv", dtype={"patient": str}), expected[:10])
    counts = [report[0] for report in by_rank(out)]
    assert counts == [30 + 6, 30 + 4]


@pytest.mark.usefixtures("no_figures")
def test_the_study_is_that_of_one_process(out, short_sheet, quick, tmp_path):
    binocula.cross_validate(
        binocula.read_cohort(short_sheet, "se,al"), folds=3, out=tmp_path, **quick
    )
    for name in ("splits.csv", "predictions.csv"):
        assert_close(pd.read_csv(out / "study" / name), pd.read_csv(tmp_path / name))


def test_ranks_train_one_model(out, short_sheet):
    first, second = by_rank(out)
    assert first[1:] == second[1:]
    alone = binocula.train(binocula.read_cohort(short_sheet, "se,al"), **PLAIN)
    assert_close(binocula.load(out / "model").predict(short_sheet), alone.predict(short_sheet))
    assert not list(out.glob(".*"))
