"""`detect` runs on a stand-in whose boxes are known, and `train` on a tiny real network."""

import json
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from flax import nnx
from PIL import Image
from scipy import ndimage

from thermojax import learning, substation
from thermojax.errors import InputError
from thermojax.imaging import Reading
from thermojax.imaging.boxes.labels import Labels, write_labels
from thermojax.progress import silent
from thermojax.substation import detection
from thermojax.substation.detection import dataset
from thermojax.substation.detection.network import OrientedRCNN

SHAPE = (40, 60)


class Brightest:
    """Boxes the brightest pixels."""

    classes, network = ("bushing", "flange"), nnx.Module()

    def __init__(self):
        self.about = {"trained_on": "simulated scenes"}

    def detect(self, image, threshold=0.5):
        rows, columns = np.nonzero((grey := np.atleast_3d(image).mean(2)) == grey.max())
        box = [columns.mean() + 0.5, rows.mean() + 0.5, np.ptp(columns) + 1, np.ptp(rows) + 1, 0]
        return Labels([box], ("bushing",), [0.9])


@pytest.fixture
def brightest(monkeypatch):
    monkeypatch.setattr(detection.Detector, "load", lambda path=None: Brightest())


def shot(path, seed, name="bushing"):
    """Writes an image, and its labels in `labels`. Gives the true box."""
    rng, path = np.random.default_rng(seed), Path(path)
    frame = 100 + 150 * ndimage.gaussian_filter(rng.normal(size=SHAPE), 2)
    top, left = rng.integers(0, 30), rng.integers(0, 40)
    frame[top : top + 4, left : left + 10] = 250
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, frame) if path.suffix == ".npy" else Image.fromarray(frame.astype(np.uint8)).save(path)
    box = [left + 5, top + 2, 10, 4, 0]
    write_labels(f"labels/{path.stem}.txt", Labels([box], (name,)), SHAPE)
    return box


def results(folder):
    return json.loads(Path(folder, "results.json").read_text())


def detect(run, *arguments):
    return run("substation", "detect", "in", "--pictures", 0, *arguments)


def test_detect_finishes_frames_and_pictures_and_says_what_the_model_saw(run, brightest):
    boxes = shot("in/a.npy", 1), shot("in/b.png", 2)
    Path("in/c.png").write_bytes(Path("in/b.png").read_bytes()[:90])
    status, said, errors = run("substation", "detect", "in", "--out", "out")
    assert status == 2
    assert "c.png" in errors
    assert "only simulated scenes" in errors
    assert "simulated scenes" in said
    assert "only simulated scenes" in Path("out/report.html").read_text()
    *good, bad = results("out")["images"]
    assert [(i["read_as"], i["parts"][0]["box"]) for i in good] == [
        *zip(("temperatures", "picture"), boxes, strict=True)
    ]
    assert "error" in bad


def test_each_format_replaces_the_last_and_is_read_back(run, brightest):
    boxes = {
        name: shot(name, seed) for seed, name in enumerate(("in/x/a.png", "in/y/a.png", "in/results.png"))
    }
    for format in ("yolo", "dota", "labelme"):
        assert detect(run, "--format", format, "--out", "out")[0] == 0
        for name, box in boxes.items():
            found = substation.labels_for(name, "out", SHAPE, substation.PARTS)
            assert found.names == ("bushing",)
            np.testing.assert_allclose(found.boxes, [box], atol=1e-4)
    assert Path("out", json.loads(Path("out/x_a.json").read_text())["imagePath"]).samefile("in/x/a.png")


def test_own_and_corrected_labels_are_never_replaced(run, brightest):
    shot("in/a.png", 1, "flange")
    assert detect(run, "--out", "out")[0] == 0
    shutil.copy("labels/a.txt", "out")
    for folder, format in (("labels", "dota"), ("labels", "labelme"), ("out", "dota")):
        status, _, errors = detect(run, "--out", folder, "--format", format)
        assert (status, "a.txt: " in errors and "not replaced" in errors) == (2, True)
        assert substation.labels_for("in/a.png", folder, SHAPE).names == ("flange",)


def test_a_missing_or_doubled_label_file_is_named(run):
    shot("in/a.png", 1)
    Path("labels/a.json").write_text("{}")
    for image, folder, cause in (
        ("a", "labels", "two label"),
        ("b", "labels", "no b.txt"),
        ("a", "x", "no such"),
    ):
        with pytest.raises(InputError, match=cause):
            substation.labels_for(f"in/{image}.png", folder, SHAPE)


def bays():
    """Eight views of two shots each. The last shot is a copy of the first."""
    for seed in range(16):
        shot(f"in/bay_{seed // 2}_{seed % 2}.png", seed % 15, "Bushing" if seed % 3 else "bushing")


@pytest.mark.parametrize("pattern", [None, r"bay_(\d)"])
def test_views_and_copies_are_kept_together(run, pattern):
    bays()
    files = sorted(Path("in").iterdir())
    examples, _ = dataset.read_examples(files, "labels", Reading(), silent)
    groups, split = dataset.split_by_view(examples, dataset.view_names(files, pattern), 0)
    assert groups == [1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7, 1, 1]
    assert sum(len({groups[index] for index in part}) for part in split) == 7
    assert (split[1], sorted(split[0] + split[2])) == ([], list(range(16)))  # too few to validate on
    scores = dataset.evaluate(Brightest(), dataset.unify_classes(examples, substation.PARTS)[0])[0]
    assert scores["classes"] == {"bushing": {"ap": pytest.approx(1), "count": 16, "recall": 1, "found": 16}}


@pytest.mark.slow
def test_train_fine_tunes_a_model_and_scores_it_on_other_views(run, monkeypatch):
    monkeypatch.setattr("thermojax.substation.detection.network._STAGES", ((8, 0),) * 4)  # compiles sooner
    monkeypatch.setattr("thermojax.substation.commands._SHOWN", 1)
    small = detection.CONFIGURATIONS["small"]
    monkeypatch.setitem(detection.CONFIGURATIONS, "small", replace(small, regions=8, learning_rate=0.01))
    layout = replace(small.layout, side=64, channels=8, hidden=16, candidates=32, proposals=8)
    network = learning.initialise(partial(OrientedRCNN, layout, 2), 0)
    detection.Detector(network, ("flange", "bushing"), {"trained_on": "nothing"}).save("start.h5")
    bays()
    shot("in/bay_9_0.png", 99)
    Path("labels/bay_9_0.txt").write_text("150 10 190 10 190 20 150 20 bushing 0")
    options = "--labels", "labels", "--model", "start.h5", "--epochs", 30, "--out", "out"
    status, said, errors = run("substation", "train", "in", *options)
    assert (status, "bay_9_0.txt" in errors, "outside" in errors, "Test, bushing" in said) == (2, *[True] * 3)
    done, trained = results("out"), detection.Detector.load("out")
    assert [image["file"] for image in done["images"] if "error" in image] == [str(Path("in/bay_9_0.png"))]
    assert sum(len({done["groups"][file] for file in part}) for part in done["split"].values()) == 7
    assert np.mean(done["history"]["training"][-3:]) < 0.85 * done["history"]["training"][0]
    assert done["trained_on"] == f"{len(done['split']['training'])} labelled images, after nothing"
    assert done["history"]["best_epoch"] > 0
    assert (trained.classes, trained.network.layout) == (("bushing",), layout)
    assert done["scores"]["classes"]["bushing"]["count"] == len(done["split"]["test"])


def test_only_the_same_job_goes_on_from_a_checkpoint(run, monkeypatch):
    def interrupted(*data, checkpoint, **options):
        raise KeyboardInterrupt(checkpoint)

    def checkpoint(**options):
        with pytest.raises(KeyboardInterrupt) as stop:
            substation.train_files("in", "labels", "out", **options)
        return stop.value.args

    monkeypatch.setattr(learning, "train", interrupted)
    for seed in range(3):
        shot(f"in/{seed}.npy", seed)
    assert checkpoint() == checkpoint() != checkpoint(epochs=2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ((), "at least 3 images"),
        (("--group-by", "bay"), "finds nothing"),
        (("--group-by", "("), "not a regular expression"),
        (("--configuration", "large"), "one of small"),
        (("--configuration", "small", "--model", "m.h5"), "not both"),
        (("--weights", "w", "--configuration", "small"), "need --configuration"),
        (("in/y/a.png",), "could belong to"),
    ],
)
def test_train_refuses(run, options, cause):
    shot("in/x/a.png", 1)
    shot("in/y/a.png", 2)
    status, _, errors = run("substation", "train", "in/x", "--labels", "labels", "--out", "out", *options)
    assert (status, cause in errors, Path("out").exists()) == (2, True, False)


def test_simulate_writes_what_the_other_commands_read(run, brightest):
    assert (
        run("substation", "simulate", "--count", 1, "--defects", 1, "--size", 160, 120, "--out", "s")[0] == 0
    )
    (scene,) = results("s")["images"]
    assert scene["defect"]
    assert list(substation.detect_files("s").labels) == [Path("s", scene["file"])]
    assert (
        len(substation.labels_for(scene["file"], "s/labels", (120, 160), substation.PARTS)) == scene["parts"]
    )
