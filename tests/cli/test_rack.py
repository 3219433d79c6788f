import json
import shutil
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from safetensors.numpy import save_file

from thermojax import rack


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


def test_the_demonstration_ends_with_every_state():
    latest = {device["latest"]["state"] for device in rack.classify_folder()["devices"]}
    assert latest == {"Normal", "Warning", "Critical"}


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


def test_a_bad_frame_is_listed_with_the_images_and_the_others_are_finished(run, labels):
    Path("rack/frames/frame_00001.tiff").write_bytes(b"II*\0")
    status, _, errors = run("rack", "classify", "rack", "--out", "out")
    assert (status, "frame_00001.tiff" in errors) == (2, True)
    results = json.loads(Path("out/results.json").read_text())
    assert [Path(image["file"]).name for image in results["images"] if "error" in image] == [
        "frame_00001.tiff"
    ]
    assert (results["failed"], results["observations"], len(results["images"])) == (1, 54, 9)


def test_training_holds_out_whole_episodes_and_scores_the_saved_model(run, labels):
    assert run("rack", "train", "rack", "--epochs", 2, "--out", "out")[0] == 0
    results = json.loads(Path("out/results.json").read_text())
    episodes = [{int(name[6:11]) // 3 for name in part} for part in results["split"].values()]
    assert sorted(map(list, episodes)) == [[0], [1], [2]]
    assert len(results["history"]["training"]) == 2
    trained, shipped = rack.Fusion.load("out/model.h5"), rack.Fusion.load()
    assert trained.about["examples"] == len(results["split"]["training"])
    assert 0 < abs(trained.network.last.kernel[...] - shipped.network.last.kernel[...]).max() < 0.01
    found = pd.DataFrame(rack.classify_folder("rack", model="out").predictions).set_index("id")
    right = (found.state == labels.state)[results["split"]["test"]]
    assert results["scores"]["trained"]["accuracy"] == pytest.approx(right.mean())
    assert right.mean() > 0.8


def random_resnet18(rng):
    """Weights under timm's names, so that nothing is downloaded."""
    weights = {"fc.weight": np.zeros((1000, 512)), "fc.bias": np.zeros(1000)}

    def add(convolution, norm, ins, outs, size):
        shape = (outs, ins, size, size)
        weights[f"{convolution}.weight"] = rng.standard_normal(shape, np.float32) / (size * ins**0.5)
        for name, value in {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}.items():
            weights[f"{norm}.{name}"] = np.full(outs, value)

    add("conv1", "bn1", 3, 64, 7)
    for stage, (ins, outs) in enumerate(pairwise((64, 64, 128, 256, 512)), 1):
        for block, layer in product((0, 1), (1, 2)):
            at = f"layer{stage}.{block}"
            add(f"{at}.conv{layer}", f"{at}.bn{layer}", ins if (block, layer) == (0, 1) else outs, outs, 3)
        if ins != outs:
            add(f"layer{stage}.0.downsample.0", f"layer{stage}.0.downsample.1", ins, outs, 1)
    return {name: np.asarray(values, np.float32) for name, values in weights.items()}


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    """A folder with two classes of images in set/, and the model that was trained on them in model/."""
    top, rng = tmp_path_factory.mktemp("classes"), np.random.default_rng(0)
    for name, level in (("cool", 40), ("hot", 200)):
        (top / "set" / name).mkdir(parents=True)
        for n in range(7):
            Image.fromarray(np.uint8(level + 30 * rng.random((8, 8, 3)))).save(top / f"set/{name}/{n}.png")
    save_file(random_resnet18(rng), top / "far-away")
    rack.train_folder(top / "set", top / "model", weights=top / "far-away")
    return top


def test_the_report_of_a_frozen_backbone_has_no_long_path_and_no_curve_of_one_point(classes):
    report = (classes / "model/report.html").read_text()
    assert "far-away" not in report
    assert "Training loss" not in report


def test_class_folders_train_and_classify(run, classes):
    results = json.loads((classes / "model/results.json").read_text())
    assert (results["scores"]["trained"]["accuracy"], results["settings"]["backbone"]) == (1, "resnet18")
    shutil.copytree(classes / "set", "set")
    Path("set/cut.png").write_bytes(b"\x89PNG")
    status, _, errors = run("rack", "classify", "set", "--model", classes / "model", "--out", "out")
    assert (status, "cut.png" in errors) == (2, True)
    found = pd.read_csv("out/predictions.csv")
    assert found.state.tolist() == [name.split("/")[0] for name in found.id] == ["cool"] * 7 + ["hot"] * 7
