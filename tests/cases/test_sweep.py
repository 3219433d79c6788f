import csv
import dataclasses
import json
import runpy
from functools import partial

import numpy as np
import pytest

import thermojax as tj
from thermojax import cases
from thermojax.cases import combinations, parse_values, sweep_case, sweep_slab


def test_the_example_redraws_the_papers_curves(examples, tmp_path):
    truth = np.loadtxt(examples.parent / "tests" / "data" / "dam_surface.csv", delimiter=",", skiprows=1)
    example = runpy.run_path(str(examples / "paper_figures.py"))
    curves = np.column_stack(list(example["surface_curves"](40).values()))
    np.testing.assert_allclose(curves, truth[:, 1:], atol=1e-6, rtol=0)
    example["main"](tmp_path / "figures.html")
    assert (tmp_path / "figures.html").read_text("utf-8").count("<img") == 4


def test_members_keep_their_order_across_chunks(dam, dam_field):
    _, t, truth = dam_field
    amplitudes = np.linspace(-40, 40, 5001)
    sweep = sweep_slab(dam, {"front.ambient.amplitude": amplitudes}, times=t)
    expected = 20 + np.outer(amplitudes / 40, truth[:, 0] - 20)
    np.testing.assert_allclose(sweep.temperature[:, :, 0], expected, atol=1e-6, rtol=0)
    assert sweep.ok.all()


@pytest.mark.slow
def test_the_suns_geometry_varies_beside_traced_numbers(weather_case):
    case = weather_case.with_numbers({"duration": 43200, "spin_up": 0})
    values = combinations({"front.absorptance": [0.3, 0.9], "front.azimuth": [270, 90]})
    solver = tj.FiniteVolume(tolerance=0.05, cells=16, steps=128)
    sweep = sweep_case(case, values, solver)
    assert sweep.ok.all()
    for member, (absorptance, azimuth) in enumerate([(0.3, 270), (0.3, 90), (0.9, 270), (0.9, 90)]):
        slab = case.with_numbers({"front.absorptance": absorptance, "front.azimuth": azimuth}).slab
        alone = tj.solve(slab, solver, times=sweep.search.times, depths=sweep.x).temperature(t=sweep.t)
        np.testing.assert_allclose(sweep.temperature[member], alone, atol=1e-5, rtol=0)


def test_members_that_miss_the_tolerance_get_a_finer_mesh(dam, dam_field):
    _, t, truth = dam_field
    coarse = tj.FiniteVolume(tolerance=5e-4, cells=8, steps=16)
    sweep = sweep_slab(dam, {"front.ambient.amplitude": [0, 40]}, coarse, times=t)
    np.testing.assert_allclose(sweep.temperature[1, :, 0], truth[:, 0], atol=5e-4, rtol=0)


@pytest.mark.parametrize("chunks", [1, 2])
def test_an_interrupted_sweep_goes_on_where_it_stopped(dam_field, tmp_path, monkeypatch, chunks):
    monkeypatch.setattr("thermojax.cases.sweep.KEEP_EVERY", 0)
    values, fractions = {"front.ambient.amplitude": [0, 40]}, []
    coarse = tj.FiniteVolume(tolerance=5e-4, cells=8, steps=16)
    sweep = partial(sweep_case, dataclasses.replace(cases.read_case(), times=dam_field[1]), values, coarse)
    whole = sweep(progress=lambda _, fraction: fraction is None or fractions.append(fraction))
    unbroken, fractions = fractions, []

    def note(_, fraction):
        if fraction is not None:
            fractions.append(fraction)
            if len(fractions) == chunks:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sweep(out=tmp_path, progress=note)
    np.testing.assert_array_equal(sweep(out=tmp_path, progress=note).temperature, whole.temperature)
    assert fractions == unbroken == [0.5, 1]
    assert not list(tmp_path.glob(".partial*"))


def test_a_failed_member_is_named_and_has_no_temperatures(tmp_path):
    wall = {"duration": 100, "initial_temperature": 3, "front": {"h": 1, "ambient": 5}}
    wall |= {"layers": [{"thickness": 1, "material": "brick"}], "back": {"flux": 1}}
    # The second member overflows.
    sweep = sweep_case(cases.Case.from_dict(wall), {"front.h": [1, 1e308]}, out=tmp_path)
    assert sweep.ok.tolist() == [True, False]
    stored = cases.read_sweep(tmp_path / "sweep.h5")
    assert np.isfinite(stored.temperature[0]).all()
    assert np.isnan(stored.temperature[1]).all()
    rows = list(csv.DictReader((tmp_path / "sweep.csv").read_text("utf-8").splitlines()))
    assert (rows[0]["status"], rows[1]["max_c"], rows[1]["time_of_max_s"]) == ("ok", "", "")
    assert "front.h=1e+308" in json.loads((tmp_path / "results.json").read_text("utf-8"))["failures"][0]
    assert "were not solved" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ({"layers.0.thickness": [0.1, -0.2]}, {}, "thickness must be positive and finite, not -0.2"),
        ({"front.h": [1, np.nan]}, {}, "h must be finite"),
        ({"front.h": [1, 2], "duration": [1, 2, 3]}, {}, "must pair up"),
        ({"front.h": [1], "Front.H": [2]}, {}, "varied twice"),
        ({"layers.2.thickness": [0.9, 0.1]}, {"depths": 0.5}, "depths must be between 0 and 0.2 m"),
        ({"duration": [100, 1000]}, {"times": [500]}, "times must be between 0 and 100 s"),
        ({"front.h": np.ones(10**5)}, {"times": np.arange(10**4)}, "too large for memory"),
        ({}, {}, "nothing to vary"),
    ],
)
def test_invalid_members_are_refused(dam, values, options, message):
    with pytest.raises(tj.InputError, match=message):
        sweep_slab(dam, values, **options)


def test_values_and_their_combinations():
    assert parse_values("0.03:0.3:28").tolist() == [n / 100 for n in range(3, 31)]
    assert parse_values("1:100:3:log") == pytest.approx([1, 10, 100])
    columns = combinations({"c": parse_values("5, 6")}, rows={"a": [1, 2], "b": [3, 4]})
    assert np.transpose(list(columns.values())).tolist() == [[1, 3, 5], [1, 3, 6], [2, 4, 5], [2, 4, 6]]


@pytest.mark.parametrize("text", ["", "1:2", "0.03:0.3:0.01", "1:2:3:4", "a,b", "0:1:5:log", "1:2:1e12"])
def test_bad_values(text):
    with pytest.raises(tj.InputError):
        parse_values(text)


def test_a_table_of_members_in_other_units(tmp_path):
    header = (
        "layers[0].thickness (mm),duration [h],back.temperature (°F),front.ambient.amplitude (°F),front.h"
    )
    (tmp_path / "t.csv").write_text(f"{header}\n50,2,68,9,10\n", "utf-8")
    members = cases.read_members(tmp_path / "t.csv")
    assert list(members)[:2] == ["layers[0].thickness", "duration"]
    assert np.ravel(list(members.values())) == pytest.approx([0.05, 7200, 20, 5, 10])
