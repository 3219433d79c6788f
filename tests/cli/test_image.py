import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def spot(tmp_path):
    y, x = np.mgrid[:60, :80]
    np.save(tmp_path / "spot.npy", 20 + 30 * np.exp(-((x - 50) ** 2 + (y - 20) ** 2) / 18))
    return "spot.npy"


def test_info(run, spot):
    assert "20.0 to 50.0 °C" in run("image", "info", spot)[1]
    image = json.loads(run("image", "info", spot, "--json", "--unit", "F")[1])
    assert (image["width"], image["height"], image["max_c"]) == (80, 60, pytest.approx(10))


def test_convert_with_new_settings_matches_the_vendor(run, real_data):
    settings = ["--emissivity", 0.96, "--distance", 1, "--reflected", 20, "--air", 20, "--humidity", 0.5]
    window = ["--window-transmission", 0.7, "--window-temperature", 20]
    file = real_data / "cameras" / "IguanaImage.jpg"
    assert run("image", "convert", file, "--out", "a.csv", *settings, *window, "--range", -5, 5)[0] == 0
    truth = np.loadtxt(file.with_name("Iguana_T0.7.csv"), delimiter=",")
    assert np.abs(np.loadtxt("a.csv", delimiter=",") - truth).max() <= 0.06


@pytest.mark.parametrize(("command", "output"), [("convert", "spot.tiff"), ("report", "report.html")])
def test_a_bad_file_is_named_and_the_rest_finished(run, spot, command, output):
    status, _, errors = run("image", command, "lost.jpg", spot, "--out", "out")
    assert (status, "lost.jpg" in errors, Path("out", output).exists()) == (2, True, True)


@pytest.mark.parametrize(("reference", "rise"), [("0,40,10,10", 30), ("45.5", 4.5), ("spot.npy", 0)])
def test_report_against_a_reference_with_own_bands(run, spot, reference, rise):
    Path("bands.csv").write_text("From;Name;Action\n4,0;watch;Look again\n")
    assert run("image", "report", spot, "--reference", reference, "--bands", "bands.csv")[0] == 0
    (image,) = json.loads(Path("thermojax-out/image/results.json").read_text("utf-8"))["images"]
    assert (image["findings"][0]["rise_k"], image["severity"]) == (rise, "watch" if rise else "normal")


@pytest.mark.parametrize(
    ("option", "cause"),
    [("--reference=1,2", "X,Y,WIDTH,HEIGHT"), ("--ambient=nan", "ambient"), ("--palette=pink", "iron")],
)
def test_bad_options(run, spot, option, cause):
    status, _, errors = run("image", "report", spot, option)
    assert (status, cause in errors) == (2, True)


def test_a_report_imports_nothing_heavy(spot, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "thermojax", "image", "report", spot]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "jinja2" in imported
    assert not imported & {"jax", "pandas", "matplotlib"}
