import subprocess
import sys

import pandas as pd
import pytest

import binocula
from binocula.cli import main


def run(*arguments):
    try:
        main([str(argument) for argument in arguments])
    except SystemExit as stop:
        return stop.code
    return 0


def test_help_loads_no_heavy_library():
    code = (
        "import sys, binocula.cli; binocula.cli.main(['train', '--help']); "
        "sys.exit(bool({'torch', 'numpy'} & set(sys.modules)))"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, check=False).returncode
        == 0
    )


@pytest.mark.usefixtures("no_figures")
def test_train_from_a_config_then_predict(sheet, quick, tmp_path, capsys):
    config = tmp_path / "run.toml"
    lines = [f"{name} = '{setting}'" for name, setting in quick.items() if name != "size"]
    config.write_text(
        "\n".join(
            [
                *lines,
                "size = 48",
                "targets = ['length']",
                "skip_invalid = true",
                "[column]",
                "length = 'al'",
            ]
        )
    )
    assert run("train", sheet, "--config", config, "--out", tmp_path / "model") == 0
    assert "held-out simulated patients" in capsys.readouterr().out
    assert (tmp_path / "model/report.html").exists()
    predict = [
        "predict",
        tmp_path / "model",
        sheet.parent / "images/S00001_OD.jpg",
        "--out",
        tmp_path / "p.csv",
    ]
    assert run(*predict) == 0
    assert pd.read_csv(tmp_path / "p.csv")["length"].between(20, 32).all()
    assert run(*predict) == 1
    assert "already exists" in capsys.readouterr().err
    config.write_text("recipy = 'quick'")
    assert run("train", sheet, "--config", config, "--targets=al", "--out", tmp_path / "other") != 0
    assert "recipy" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--targets=axial"], "nearest headers"),
        (["--targets=al", "--size=2"], "size = 2"),
        (["--targets=al", "--recipe=quick", "--size=32"], "--weights"),
        (["--targets=al", "--column=al"], "FIELD=HEADER"),
        (["--targets=al", "--device=cuda:99"], "no device"),
    ],
)
def test_a_mistake_gets_one_message_and_writes_nothing(sheet, tmp_path, capsys, options, message):
    assert run("train", sheet, "--out", tmp_path / "model", *options) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_predict_fails_only_if_it_answers_nothing(saved, tmp_path, capsys):
    (tmp_path / "1_OD.jpg").touch()
    assert run("predict", saved, tmp_path, "--out", tmp_path / "p.csv") == 1
    assert "1 refused: the file is empty" in capsys.readouterr().err


def test_check_lists_problems_and_writes_a_sheet_that_reads_back(edited, tmp_path, capsys):
    path = edited(
        lambda t: t.assign(
            al=[999, *t["al"][1:]], patient=["=1+1"] * 2 + ["<b>"] * 2 + [*t["patient"][4:]]
        )
    )
    assert run("check", path, "--size=32", "--out", tmp_path / "checked") == 1
    printed = capsys.readouterr().out
    assert "90 patients, 180 eyes (90 OD, 90 OS), 180 images" in printed
    assert "row 2, cell E2 (al): '999.0' is outside 14 to 40 mm" in printed
    assert "<b>" not in (tmp_path / "checked/check.html").read_text("utf-8")
    assert (
        (tmp_path / "checked/cleaned.csv")
        .read_text("utf-8")
        .splitlines()[1]
        .startswith("'=1+1,OD,")
    )
    cleaned, original = (
        binocula.read_cohort(tmp_path / "checked/cleaned.csv"),
        binocula.read_cohort(path, skip_invalid=True),
    )
    assert cleaned.values.equals(original.values)
    assert cleaned.rows["patient"].equals(original.rows["patient"])
    assert cleaned.column("sex").equals(original.column("sex"))
    assert run("check", path, "--size=32", "--skip-invalid") == 0


@pytest.mark.parametrize(("command", "resumes"), [("train", True), ("cv", True), ("check", False)])
def test_ctrl_c_offers_resuming_only_where_it_works(monkeypatch, capsys, command, resumes):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(binocula, "read_cohort", interrupt, raising=False)
    assert run(command, "sheet.csv", "--targets=al", "--out=out") == 130
    printed = capsys.readouterr().err
    assert printed.startswith("Stopped.")
    assert ("again" in printed) == resumes


def test_the_process_ends_with_its_output_and_status(tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "binocula", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    shown, failed = run("cache"), run("cache", "--config", tmp_path / "absent.toml")
    assert (shown.returncode, shown.stderr, "holds" in shown.stdout) == (0, "", True)
    assert (failed.returncode, "absent.toml" in failed.stderr) == (1, True)
