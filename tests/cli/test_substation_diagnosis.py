import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tests.substation.rectangles import SHAPE, rectangles
from thermojax.imaging.boxes.labels import write_labels
from thermojax.substation.commands import _PartSource, learn_files
from thermojax.substation.model import NormalModel


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The folders normal/, new/ and labels/, and normal.h5."""
    top = tmp_path_factory.mktemp("site")
    scenes = {f"normal/{seed}": rectangles(seed, phases=2) for seed in range(20)}
    scenes |= {"new/good": rectangles(50), "new/warm": rectangles(51, "phase", kelvin=3)}
    for name, (temperature, labels) in (scenes | {"new/empty": rectangles(52)}).items():
        (top / name).parent.mkdir(exist_ok=True)
        np.save(top / name, temperature)
        write_labels(top / "labels" / f"{Path(name).name}.txt", labels, SHAPE)
    (top / "labels/empty.txt").write_text("120 20 140 20 140 30 120 30 flange 0\n")
    learn_files(top / "normal", top / "normal.h5", parts=top / "labels")
    return top


def images_in(out):
    return {Path(i["file"]).stem: i for i in json.loads(Path(out, "results.json").read_text())["images"]}


def test_learn_and_diagnose(run, site):
    parts = "--parts", site / "labels"
    status, said, notes = run(
        "substation", "learn-normal", site / "normal", *parts, "--out", "m.h5", "--false-alarms", "0,5%"
    )
    assert (status, "0.5% asked" in said, "takes 200" in notes) == (0, True, True)
    arguments = site / "new", "missing.npy", "--model", "m.h5", *parts, "--out", "out", "--pictures", 2
    status, said, notes = run("substation", "diagnose", *arguments)
    images = images_in("out")
    assert (status, "error" in images.pop("missing")) == (2, True)
    assert {name: (image["defect"], image["verdict"]) for name, image in images.items()} == {
        "empty": (False, "not judged"),
        "good": (False, "sound"),
        "warm": (True, "defect"),
    }
    assert "empty.npy: not judged" in notes
    assert "K all over" in said
    assert Path("out/report.html").read_text("utf-8").count("data:image/png") == 2


def test_a_warm_phase_and_a_gross_spot_are_found_without_a_model(run, site):
    frame = np.load(site / "new/empty.npy")
    frame[20:25, 30:35] += 21
    np.save("empty.npy", frame)
    files = site / "new/warm.npy", site / "new/good.npy", "empty.npy"
    status, said, notes = run(
        "substation", "diagnose", *files, "--parts", site / "labels", "--out", "out", "--pictures", 0
    )
    verdicts = {name: image["verdict"] for name, image in images_in("out").items()}
    assert verdicts == {"warm": "defect", "good": "sound", "empty": "defect"}
    assert (status, "limits are assumed" in notes, "a hot spot at (3" in said) == (0, True, True)


@pytest.mark.parametrize(
    ("words", "chosen"),
    [("{image} --detector", True), ("--detector {image}", True), ("--detector own.h5 {image}", "own.h5")],
)
def test_the_detector_needs_no_file(run, site, monkeypatch, words, chosen):
    asked = SimpleNamespace()

    def finder(detector):
        asked.detector = detector
        return _PartSource(lambda *_: rectangles(51, "phase")[1], "a detector", None)

    monkeypatch.setattr("thermojax.substation.commands._detector_source", finder)
    arguments = [word.format(image=site / "new/warm.npy") for word in words.split()]
    status, _, notes = run(
        "substation", "diagnose", *arguments, "--model", site / "normal.h5", "--pictures", 0
    )
    assert (status, asked.detector, "came from label files" in notes) == (0, chosen, True)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("learn-normal {s}/new --parts {s}/labels", "at least 20"),
        ("learn-normal {s}/normal", "either --parts"),
        ("learn-normal {s}/normal --parts {s}/labels --false-alarms 0.2", "such as 0.2% or 0.002"),
        ("learn-normal {s}/normal --parts {s}/labels --out {s}/new/good.npy", "not replaced"),
        ("diagnose --model {s}/normal.h5", "give the FILES"),
        ("diagnose {s}/new --parts {s}/labels --model {s}/new/good.npy", "HDF5"),
    ],
)
def test_bad_input_is_named(run, site, words, cause):
    status, _, errors = run("substation", *(word.format(s=site) for word in words.split()))
    assert (status, cause in errors, list(Path().iterdir())) == (2, True, [])


def test_the_demonstration_finds_what_was_put_in(run, monkeypatch):
    monkeypatch.setattr(
        "thermojax.substation.report._add_diagnoses", lambda *_: None
    )  # slow, and tested above
    assert run("substation", "diagnose", "--out", "out")[0] == 0
    images = json.loads(Path("out/results.json").read_text())["images"]
    assert [image["defect"] for image in images] == ["normal" not in image["file"] for image in images]


def test_learning_goes_on_after_an_interrupt(site, tmp_path, monkeypatch):
    def interrupt(doing, fraction):
        if doing.startswith("Scoring"):
            raise KeyboardInterrupt

    arguments = {"inputs": site / "normal", "out": tmp_path / "m.h5", "parts": site / "labels"}
    with pytest.raises(KeyboardInterrupt):
        learn_files(**arguments, progress=interrupt)
    monkeypatch.delattr("thermojax.substation.data.read_frame")
    assert learn_files(**arguments).model.limits == NormalModel.load(site / "normal.h5").limits
    assert [file.name for file in tmp_path.iterdir() if file.suffix != ".json"] == ["m.h5"]
