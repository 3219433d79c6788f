import numpy as np
import pytest

import thermojax as tj
from benchmarks import fit as benchmark
from thermojax import cases
from thermojax.cases.fit import with_slab
from thermojax.cases.unknowns import fit_problem
from thermojax.conduction.fitting import Measured

TIMES, SURFACE = benchmark.TIMES, np.zeros(1)


def measure(slab, times=TIMES):
    noise = np.random.default_rng(0).normal(0, 0.1, len(times))
    return Measured(times, tj.solve(slab, times=times, depths=[0.0]).temperature()[:, 0] + noise)


def problem(slab, *unknown, known=False, **uncertain):
    return fit_problem(slab, SURFACE, unknown, uncertain, known)


def test_depth_from_a_poor_guess_is_within_two_percent():
    figures = benchmark.trials(benchmark.SCENARIOS["constants right, default options"], 10)
    assert figures["worst_error_pct"] < 2
    assert figures["half_width_pct"] > 10  # the constants' share
    assert figures["warned_pct"] == 0


def test_intervals_cover_the_truth_when_the_constants_are_off():
    figures = benchmark.trials(benchmark.SCENARIOS["h, ρc, k 10% off, default options"], 30)
    assert figures["coverage_pct"] >= 85
    assert figures["half_width_pct"] < 20


def test_a_deep_void_from_a_shallow_guess_keeps_the_thickness():
    fit = cases.fit_slab(benchmark.wall(0.03), measure(benchmark.wall(0.2)), "depth")
    assert fit.slab.layers[0].thickness == pytest.approx(0.2, rel=0.03)
    assert fit.slab.thickness == pytest.approx(1)


def test_k_and_h_of_a_thick_wall_cannot_be_separated(dam):
    wall = dam.replace(layers=[tj.Layer(1.0, tj.CONCRETE)], duration=86400)
    fit = cases.fit_slab(wall, measure(wall), ["k", "h"], known_constants=True)
    assert [(finding.kind, finding.names) for finding in fit.findings] == [("inseparable", ("k", "h"))]


def test_words_change_what_they_say(dam):
    slab, _ = problem(dam, "resistance", "depth", "layers.1.thickness").build(
        {"depth": 0.2, "resistance": 0.5, "layers.1.thickness": 0.01}
    )
    assert slab.edges == pytest.approx([0, 0.2, 0.21, 0.96])
    assert slab.layers[1].conductivity() == pytest.approx(0.02)
    joint = dam.replace(layers=[dam.layers[0], tj.Contact(0.0), tj.Layer(0.95, tj.CONCRETE)])
    slab, _ = problem(joint, "depth", "resistance", "k").build({"depth": 0.1, "resistance": 0.2, "k": 1.0})
    assert (slab.edges, slab.contacts) == (pytest.approx([0, 0.1, 1]), [0, 0.2, 0])
    assert [layer.conductivity() for layer in slab.solids] == [1, 1]


def test_stated_uncertainties(dam):
    spreads = {p.name: p.spread for p in problem(dam, "depth", h="20%", k=0).parameters}
    assert (spreads["front.h"], spreads["layers.0.heat_capacity"]) == pytest.approx((0.2, 0.1))
    assert "layers.0.conductivity" not in spreads
    assert [p.spread for p in problem(dam, "depth", known=True, h=3).parameters] == [None, 0.3]
    assert "layers.0.specific_heat" in [p.name for p in problem(dam, "layers.0.density").parameters]


@pytest.mark.parametrize(
    ("unknown", "uncertain", "message"),
    [
        (["k"], {}, "choose from layers.0.conductivity, layers.2.conductivity"),
        (["absorptance"], {}, "needs a weather face"),
        (["depth", "layers.0.thickness"], {}, "same number"),
        (["duration"], {}, "cannot be fitted"),
        (["detph"], {}, "did you mean"),
        (["h"], {"h": "5%"}, "is fitted"),
        (["depth"], {"h": "much"}, "such as 10%"),
    ],
)
def test_bad_names_are_refused(dam, unknown, uncertain, message):
    with pytest.raises(tj.InputError, match=message):
        problem(dam, *unknown, **uncertain)


def test_readings_outside_the_run_are_refused(dam):
    with pytest.raises(tj.InputError, match="no reading lies in the run"):
        cases.fit_slab(dam, Measured(1.7e9 + TIMES, 0 * TIMES), "depth")


def test_a_fitted_cavity_and_weather_h_reach_the_case_file(weather_case, tmp_path):
    chosen = problem(weather_case.slab, "resistance", "h")
    slab, _ = chosen.build({"resistance": 0.25, "h": 2 * chosen.parameters[1].value})
    with_slab(weather_case, slab).write(tmp_path / "fitted.toml")
    written = cases.read_case(tmp_path / "fitted.toml").slab
    assert written.layers[1].conductivity() == pytest.approx(0.2)
    assert vars(written.front.convection) == pytest.approx({"still": 5.6, "per_wind": 6})


@pytest.mark.slow
def test_a_changing_h_is_fitted_through_finite_volumes(tmp_path):
    (tmp_path / "air.csv").write_text("0,30\n20000,50\n86400,10\n")
    document = {
        "duration": 86400,
        "initial_temperature": 20,
        "layers": [{"thickness": 0.3, "material": "concrete"}],
        "front": {"h": {"times": [0, 86400], "values": [10, 20]}, "ambient": "air.csv"},
        "back": {"temperature": 20},
    }
    truth = cases.Case.from_dict(document, tmp_path).slab
    document["front"]["h"]["values"] = [5, 10]
    guess = cases.Case.from_dict(document, tmp_path)
    fitted = cases.fit_case(guess, measure(truth), "h", known_constants=True, out=tmp_path / "out")
    assert (fitted.fit.method, fitted.fit.values["h"]) == ("fv", pytest.approx(15, rel=0.01))
    written = cases.read_case(tmp_path / "out" / "fitted.toml").slab
    assert written.front.h.values == pytest.approx([10, 20], rel=0.01)
