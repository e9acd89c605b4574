import os
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file, save_file

import binocula
from binocula.data.cache_folder import cache_folder, cache_size, clear_cache
from binocula.data.shards import Shards
from binocula.networks.network import Network


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BINOCULA_CACHE", str(tmp_path / "cache"))


def test_features_are_computed_once_for_the_same_pixels_and_weights(
    edited, quick, tmp_path, monkeypatch
):
    seen, features = [], Network.features
    monkeypatch.setattr(
        Network, "features", lambda *given: seen.append(len(given[1])) or features(*given)
    )
    sheet, options = edited(lambda table: table[:24]), quick | {"size": 32, "holdout": 0}

    def trained(targets, **changes):
        seen.clear()
        model = binocula.train(binocula.read_cohort(sheet, targets), **options | changes)
        return sum(seen), model.description.calibration

    first, calibration = trained("al")
    assert first == 48  # with the re-exported copies
    assert trained("al") == (0, calibration)
    assert trained("se")[0] == 0
    save_file(
        {k: 2 * v for k, v in load_file(quick["weights"]).items()}, tmp_path / "w.safetensors"
    )
    assert trained("al", weights=tmp_path / "w.safetensors")[0] == first


def test_batches_side_by_side_give_the_same_predictions(model, sheet, monkeypatch):
    frame, threads = pd.read_csv(sheet)[:24], torch.get_num_threads()
    monkeypatch.setattr("binocula.model.photographs.batch_size", lambda *_: 4)
    tables = []
    for count in (1, 3):
        torch.set_num_threads(count)
        tables.append(model.predict(frame, images=sheet.parent))
        assert torch.get_num_threads() == count
    torch.set_num_threads(threads)
    pd.testing.assert_frame_equal(*tables, atol=1e-4)


def aged_shards(count):
    """Of about 10 kB each; the first has gone longest unused."""
    shards = Shards("test")
    for number in range(count):
        before = set(shards.folder.iterdir())
        shards.add({f"key{number}": np.full(10_000, number, np.uint8)})
        for file in set(shards.folder.iterdir()) - before:
            os.utime(file, (time.time() - 1000 + number,) * 2)
    return shards


def test_the_longest_unused_goes_first_and_never_what_is_in_use(monkeypatch):
    in_use = aged_shards(5).find("key0")
    monkeypatch.setenv("BINOCULA_CACHE_GB", "0.000035")
    kept = Shards("test")
    assert cache_size() <= 35_000
    assert [number for number in range(5) if kept.find(f"key{number}")] == [0, 3, 4]
    # Another process, which wants no cache at all, spares what this one is using.
    script = "from binocula.data.cache_folder import subfolder; subfolder('test')"
    os.utime(in_use.shard.path, (time.time() - 1,) * 2)
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"BINOCULA_CACHE_GB": "0"}, check=True
    )
    assert in_use.shard[[0]].shape == (1, 10_000)


@pytest.mark.skipif(sys.platform != "linux", reason="open files are counted in /proc")
def test_no_shard_stays_open():
    shards = aged_shards(30)
    before = len(os.listdir("/proc/self/fd"))
    entries = [shards.find(f"key{number}") for number in range(30)]
    assert [entry.shard[[0]][0, 0] for entry in entries] == list(range(30))
    assert len(os.listdir("/proc/self/fd")) <= before


def test_features_that_are_read_again_give_the_same_model(short_sheet, quick, monkeypatch):
    cohort, options = binocula.read_cohort(short_sheet, "al"), quick | {"size": 32}
    held = binocula.train(cohort, **options).description
    monkeypatch.setattr("binocula.learners.features._HELD_BYTES", 0)
    assert binocula.train(cohort, **options).description == held


@pytest.mark.skipif(sys.platform == "win32", reason="a folder there inherits its permissions")
def test_a_cache_that_is_cleared_during_a_run_stays_private():
    shards = Shards("any")
    clear_cache()
    shards.add({"key": np.zeros(3)})
    assert cache_folder().stat().st_mode & 0o077 == 0


def test_a_cache_that_cannot_be_used_is_named(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.setenv("BINOCULA_CACHE", "~/file")
    assert cache_folder().parent == tmp_path / "file"
    with pytest.raises(binocula.BinoculaError, match=r"Cannot use the cache.*BINOCULA_CACHE"):
        Shards("any")
