"""No command loses a file, opens one up, or writes beside another run."""

import os
import shutil
import sys
from contextvars import Context
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import binocula
from binocula import BinoculaError
from binocula.cli import main
from binocula.learners.checkpoint import Checkpoint

unix = pytest.mark.skipif(sys.platform == "win32", reason="It needs Unix's modes and links.")
QUICK = "--targets=al --recipe=cecnn --backbone=simulation --epochs=1"


def run(line):
    try:
        main(line.split())
    except SystemExit as stop:
        return stop.code
    return 0


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def modes(folder):
    return {p: (p.stat().st_mode, p.stat().st_gid) for p in [folder, *folder.rglob("*")]}


@pytest.fixture(scope="module")
def original(saved, tmp_path_factory):
    folder = tmp_path_factory.mktemp("desk")
    sheet = binocula.simulate("fundus", folder / "site", patients=12, seed=7)
    binocula.check(binocula.read_cohort(sheet), out=folder / "checked", size=16)
    shutil.copytree(saved, folder / "model")
    binocula.load(saved).predict(sheet).to_csv(folder / "p.csv", index=False)
    return folder


@pytest.fixture
def desk(original, tmp_path, monkeypatch):
    """The current folder holds a model, a site that is new to it, a check and predictions."""
    monkeypatch.chdir(shutil.copytree(original, tmp_path / "desk"))
    return Path()


def assert_refused(line, message, capsys):
    before = contents(".")
    assert run(f"{line} --overwrite") == 1
    assert message in capsys.readouterr().err
    assert contents(".") == before


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict model site/images --out site/images/S00001_OD.jpg", "not an earlier"),
        ("predict model site/images --out site/labels.csv", "not an earlier"),
        ("predict model site/images --out model/model.json", "inside the model"),
        ("predict model p.csv --out site/../p.csv", "this command reads"),
        ("export model --out model/weights.safetensors", "not an earlier"),
        ("export model --out site/images/S00001_OD.jpg", "not an earlier"),
        ("check checked/cleaned.csv --out checked", "this command reads"),
        ("validate model site/labels.csv --out v --recalibrate ./model", "this command reads"),
        (f"train site/labels.csv {QUICK} --out model --weights model/weights.safetensors", "reads"),
        ("validate model site/labels.csv --out x --recalibrate x", "cannot both"),
        ("validate model site/labels.csv --out x/sub --recalibrate X", "inside the model"),
        ("validate model site/labels.csv --out model/sub", "inside the model"),
        ("predict model site/images --out model/new/p.csv", "inside the model"),
        ("predict model site/images --out q.csv --explain model", "inside the model"),
        ("predict model site/images --out q --explain q/maps", "cannot hold"),
        (f"cv site/labels.csv {QUICK} --out model/study", "inside the model"),
    ],
)
def test_no_input_is_lost_and_no_patient_lands_in_a_model(desk, capsys, line, message):
    assert_refused(line, message, capsys)


@unix
@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_input_is_known_under_another_name(desk, capsys, link):
    link("checked/cleaned.csv", "sheet.csv")
    assert_refused("check sheet.csv --out checked", "this command reads", capsys)


def test_a_config_and_photographs_inside_the_output_are_inputs(desk, capsys):
    Path("site/run.toml").write_text("patients = 2")
    assert_refused("simulate rr --out site --config site/run.toml", "run.toml", capsys)
    assert run("predict model site/images/S00001_OD.jpg --out q.csv --explain maps") == 0
    assert_refused("predict model maps --out q.csv --explain maps", "command reads", capsys)


@pytest.mark.parametrize(
    ("line", "marker"),
    [
        (f"train site/labels.csv {QUICK}", "model.json"),
        (f"cv site/labels.csv {QUICK}", "study.json"),
        ("check site/labels.csv", "check.html"),
        ("validate model site/labels.csv", "validation.json"),
        ("simulate rr --patients=2", "simulation.json"),
        ("demo", "demo.txt"),
    ],
)
def test_another_programs_folder_is_not_an_earlier_result(desk, capsys, line, marker):
    Path("theirs").mkdir()
    Path("theirs", marker).write_text('{"format_version": 1, "layers": []}')
    assert_refused(f"{line} --out theirs", "not an earlier result", capsys)


def test_predictions_with_added_measurements_are_not_an_earlier_result(desk, capsys):
    pd.read_csv("p.csv").assign(measured=1).to_csv("p.csv", index=False)
    assert_refused("predict model site/images --out p.csv", "not an earlier result", capsys)


@unix
@pytest.mark.parametrize(
    "line",
    [
        "check site/labels.csv --size=16 --out out",
        "simulate rr --patients=2 --out out",
        f"train site/labels.csv {QUICK} --holdout=0 --out out",
        f"cv site/labels.csv {QUICK} --methods=empirical --folds=2 --out out",
        "validate model site/labels.csv --out out --recalibrate out/new",
        "predict model site/images/S00001_OD.jpg --out out/p.csv --explain out",
    ],
    ids=lambda line: line.split()[0],
)
@pytest.mark.usefixtures("no_figures")
def test_a_result_is_replaced_with_its_permissions_and_no_leftovers(desk, line):
    out = desk / "out"
    out.mkdir(mode=0o700)
    assert run(line) == 0
    assert out.stat().st_mode & 0o777 == 0o700
    group = os.getgroups()[-1] if os.getuid() else 12345
    for path in out.rglob("*"):
        os.chown(path, -1, group)
        path.chmod(0o750 if path.is_dir() else 0o640)
    before = modes(out)
    assert run(f"{line} --overwrite") == 0
    assert modes(out) == before
    assert not list(desk.rglob(".*"))


@unix
def test_a_draft_is_private_and_a_link_is_written_through(desk, monkeypatch):
    Path("p.csv").chmod(0o600)
    Path("link.csv").symlink_to("p.csv")
    drafts, fsync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: drafts.append(os.fstat(file)) or fsync(file))
    assert run("predict model site/images/S00001_OD.jpg --out link.csv --overwrite") == 0
    assert {draft.st_mode & 0o777 for draft in drafts} == {0o600}
    assert Path("link.csv").is_symlink()
    assert len(pd.read_csv("p.csv")) == 1


def test_a_second_training_is_refused_and_spares_the_checkpoint(desk, monkeypatch):
    rivals, save = [], Checkpoint.save
    rival = f"train site/labels.csv {QUICK} --holdout=0 --seed=1 --out site/../new --overwrite"

    def save_and_meet_a_rival(self, key, state):
        save(self, key, state)
        monkeypatch.setattr(Checkpoint, "save", save)
        before = contents(".")
        rivals.append((Context().run(run, rival), contents(".") == before))

    monkeypatch.setattr(Checkpoint, "save", save_and_meet_a_rival)
    assert run(f"train site/labels.csv {QUICK} --holdout=0 --out new") == 0
    assert rivals == [(1, True)]
    assert binocula.load("new").description.provenance.seed == 0


def test_a_kill_leaves_a_whole_model_and_nothing_to_revive(model, desk, monkeypatch):
    """Each copy is what a kill just before a rename or a removal would leave."""
    provenance = model.description.provenance.model_copy(update={"seed": 5})
    description = model.description.model_copy(update={"provenance": provenance})
    new = replace(model, description=description, report={})
    Path("home").mkdir()
    Path("model").rename("home/model")
    copies = []

    def after_a_copy(step):
        def copy_first(*arguments, **options):
            copies.append(shutil.copytree("home", f"killed-{len(copies)}"))
            return step(*arguments, **options)

        return copy_first

    with monkeypatch.context() as patch:
        for name in ("rename", "replace", "unlink", "rmdir"):
            patch.setattr(os, name, after_a_copy(getattr(os, name)))
        new.save("home/model", overwrite=True)
    seeds = set()
    for folder in (Path(copy, "model") for copy in copies):
        found = binocula.load(folder)
        seeds.add(found.description.provenance.seed)
        assert found.report == ({} if found.description == description else model.report)
        model.save(shutil.copytree(folder, folder.with_name("again")), overwrite=True)
        assert not list(folder.with_name("again").glob(".*"))
        shutil.rmtree(folder)
        with pytest.raises(BinoculaError, match="not a model"):
            binocula.load(folder)
    assert seeds == {0, 5}


@pytest.mark.parametrize("code", ["\x1b[2J", "\x9b2J", "\u202e", "\r", "\nReady"])
def test_control_characters_are_inert_on_the_terminal(desk, capsys, code):
    table = pd.read_csv("site/labels.csv")
    table.loc[2, ["patient", "image"]] = f"A{code}B", table["image"][0]
    table.to_csv("site/odd.csv", index=False, quoting=1)
    assert run("check site/odd.csv --size=16") == 1
    assert run(f"train site/odd.csv {QUICK} --out new") == 1
    for printed in capsys.readouterr():
        assert "is also the image of" in printed
        assert f"A{code}B" not in printed


def test_an_unknown_option_is_inert_on_the_terminal(capsys):
    assert run("cache --a\x1b[2J") != 0
    assert "\x1b[2J" not in capsys.readouterr().err
