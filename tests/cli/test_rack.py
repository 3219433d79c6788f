import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from thermojax import learning, rack


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    rack.simulate_folder(folder := tmp_path_factory.mktemp("rack"), 63, seed=3, frames=3)
    return folder


@pytest.fixture
def labels(simulated, run):
    shutil.copytree(simulated, "rack")
    return pd.read_csv("rack/labels.csv", index_col="id")


def test_classify_gives_the_labelled_ids_with_both_sensors_or_one(run, labels):
    assert labels.state.value_counts().to_dict() == {"Normal": 28, "Warning": 21, "Critical": 14}
    Path("rack/labels.csv").write_bytes(b"\0 never read")
    assert run("rack", "classify", "rack", "--out", "rack/out")[0] == 0
    found = pd.read_csv("rack/out/predictions.csv", index_col="id")
    assert (found[["state", "fault"]] == labels).mean().min() > 0.9
    np.testing.assert_allclose(found.p_normal + found.p_warning + found.p_critical, 1, atol=1e-4)
    for missing, left in (("telemetry.csv", "image"), ("frames", "power")):
        Path("rack", missing).rename("aside")
        found = rack.classify_folder("rack").predictions
        assert (found["id"], set(found["sensors"])) == (list(labels.index), {left})
        Path("aside").rename(f"rack/{missing}")


def test_simulating_again_replaces_a_simulation_but_nothing_else(run, labels):
    assert run("rack", "simulate", "--count", 1, "--out", "rack")[0] == 0
    assert rack.classify_folder("rack").predictions["id"] == pd.read_csv("rack/labels.csv").id.tolist()
    assert len(list(Path("rack/frames").iterdir())) == 1
    Path("rack/layout.toml").write_text("# mine")
    assert run("rack", "simulate", "--count", 1, "--out", "rack")[0] == 2
    assert Path("rack/layout.toml").read_text() == "# mine"


def test_hourly_telemetry_gets_no_state(run):
    Path("db").mkdir()
    Path("db/usage.txt").write_text("at\tname\tpower\n2025-03-01 12:00\t$a\t90\n2025-03-01 13:00\t$a\t95\n")
    status, _, errors = run("rack", "classify", "db", "--out", "out")
    assert (status, "too seldom" in errors) == (0, True)
    found = pd.read_csv("out/predictions.csv")
    assert (found.state.tolist(), found.p_normal.isna().all()) == (["Unknown"] * 2, True)


def test_training_holds_out_whole_episodes(run, labels, monkeypatch):
    def fit(observations, states, faults, *, start, **_):  # the real one is tested with the network
        taught.extend(states)
        history = learning.History([1.0], [1.0], 0).record()
        return rack.Fusion(start.network, start.temperatures, start.taught, {"history": history})

    taught = []
    monkeypatch.setattr("thermojax.rack.fusion.fit", fit)
    assert run("rack", "train", "rack", "--out", "out")[0] == 0
    results = json.loads(Path("out/results.json").read_text())
    assert [rack.STATES[i] for i in taught] == labels.state[results["split"]["training"]].tolist()
    episodes = [{int(name[6:11]) // 3 for name in part} for part in results["split"].values()]
    assert sorted(map(list, episodes)) == [[0], [1], [2]]
    assert results["scores"]["trained"] == results["scores"]["shipped"]
    assert rack.classify_folder("rack", model="out").results["observations"] == 63


def test_class_folders_train_and_classify(run, monkeypatch):
    def describe(images):  # the backbones have their own tests
        return np.resize(images.mean((1, 2)).T, (sum(network.channels), len(images))).T

    network = type("Stub", (learning.Backbone,), {"size": 32, "channels": (6,), "__init__": lambda _: None})()
    for module in ("fitting", "classifier"):
        monkeypatch.setattr(f"thermojax.learning.transfer.{module}.load_backbone", lambda *_: network)
        monkeypatch.setattr(f"thermojax.learning.transfer.{module}.compile_backbone", lambda *_: describe)
    rng = np.random.default_rng(0)
    for name, level in (("cool", 40), ("hot", 200)):
        Path("set", name).mkdir(parents=True)
        for n in range(7):
            Image.fromarray(np.uint8(level + 30 * rng.random((8, 8, 3)))).save(f"set/{name}/{n}.png")
    assert run("rack", "train", "set", "--weights", "far-away", "--out", "model")[0] == 0
    report = Path("model/report.html").read_text()
    assert "far-away" not in report
    assert "Training loss" not in report
    Path("set/cut.png").write_bytes(b"\x89PNG")
    status, _, errors = run("rack", "classify", "set", "--model", "model", "--out", "out")
    assert (status, "cut.png" in errors) == (2, True)
    found = pd.read_csv("out/predictions.csv")
    assert found.state.tolist() == [name.split("/")[0] for name in found.id] == ["cool"] * 7 + ["hot"] * 7
