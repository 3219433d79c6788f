import json
from pathlib import Path

import pytest

from thermojax.cases import read_case

EXAMPLES = Path(__file__).parents[2] / "examples"
CASE, DATA = EXAMPLES / "dam_survey.toml", EXAMPLES / "dam_survey.csv"


def test_the_example_and_back_through_solve(run):
    status, output, _ = run("fit", "--measured", DATA, "--unknown", "depth", "h", CASE, "--out", "a")
    assert (status, "95%" in output) == (0, True)
    first = json.loads(Path("a/results.json").read_text("utf-8"))["unknowns"]
    assert first["depth"]["value"] == pytest.approx(0.06, rel=0.02)
    assert read_case("a/fitted.toml").slab.edges[1] == pytest.approx(first["depth"]["value"])
    assert "Correlation" in Path("a/report.html").read_text("utf-8")

    assert run("solve", "a/fitted.toml", "--out", "b")[0] == 0
    assert run("fit", CASE, "--measured", "b/surface.csv", "--unknown", "depth", "--unknown", "h")[0] == 0
    again = json.loads(Path("thermojax-out/fit/results.json").read_text("utf-8"))
    assert again["unknowns"]["depth"]["value"] == pytest.approx(first["depth"]["value"], rel=1e-5)
    assert again["warnings"] == []


def test_a_refused_fit_writes_nothing(run):
    status, _, errors = run("fit", "--measured", DATA, "--unknown", "k")
    assert (status, "layers.0.conductivity" in errors) == (2, True)
    assert list(Path().iterdir()) == []
