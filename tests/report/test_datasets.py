"""Results in a notebook, and inputs from pandas and pint."""

import runpy
from datetime import datetime
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pint
import pytest

import thermojax as tj
from thermojax import cases, imaging
from thermojax.conduction.fitting import Measured
from thermojax.conduction.volume import DiscSolution, VolumeSolution

u = pint.UnitRegistry()


@pytest.fixture(autouse=True)
def closed():
    yield
    plt.close("all")


def wall(front=30.0, back=10.0, start="steady"):
    layers, faces = [tj.Layer(0.2, tj.CONCRETE)], (tj.Dirichlet(front), tj.Dirichlet(back))
    return tj.Slab(layers, *faces, initial_temperature=start, duration=pd.Timedelta("2h"))


def test_a_solution_has_units_and_a_clock():
    solution = tj.solve(wall())
    data = solution.to_xarray(start="2024-05-01 07:00")
    assert data.temperature.sel(time="2024-05-01 08:00:00").values == pytest.approx(
        30 - 100 * data.depth.values
    )
    assert (data.temperature.units, data.flux.units, data.depth.units) == ("degC", "W m-2", "m")
    assert (
        solution.plot().get_ylabel() == "Depth [m]"
        and "exact" in repr(solution)
        and len(repr(solution)) < 100
    )


def test_a_series_keeps_its_real_time_across_a_change_of_the_clocks():
    hours = pd.date_range("2024-03-31 01:00", periods=3, freq="h", tz="Europe/Rome")
    face = wall(pd.Series([10, 30, 20], hours)).front
    assert face.temperature(np.array([1800.0, 7200.0])) == pytest.approx([20, 20])
    with pytest.raises(tj.InputError, match="starts at 2024-03-31 00:00:00, and front"):
        tj.solve(wall(pd.Series(20, hours), pd.Series(20, hours.union(hours[:1] - pd.Timedelta("1h"))), 20))
    for bad, message in (
        (pd.Series([1, 2]), "index of dates"),
        (pd.Series([1, np.nan, 2], hours), "no value at"),
    ):
        with pytest.raises(tj.InputError, match=message):
            wall(bad)


def test_quantities_are_converted_or_refused():
    assert tj.Layer(5 * u.cm, tj.CONCRETE).thickness == pytest.approx(0.05)
    wave = tj.Sinusoid(u.Quantity(68, "degF"), 9 * u.delta_degF, 1 * u.day, 180 * u.degree)
    assert (wave.mean, wave.amplitude, wave.period, wave.phase) == pytest.approx((20, 5, 86400, np.pi))
    assert tj.Robin(1 * u("Btu/hour/ft²/delta_degF"), 300 * u.K).h == pytest.approx(5.678, 1e-3)
    assert tj.solve(wall()).temperature([0 * u.m, 100 * u.mm], 1 * u.hour) == pytest.approx([30, 20])
    assert imaging.Thermogram(np.full((2, 2), 300) * u.K).temperature[0, 0] == pytest.approx(26.85)
    with pytest.raises(tj.InputError, match="thickness must be in m, not in kilogram"):
        tj.Layer(5 * u.kg, tj.CONCRETE)
    with pytest.raises(tj.InputError, match="amplitude must be in delta_degC"):
        tj.Sinusoid(20, u.Quantity(5, "degC"), 86400)


def test_a_sweep_and_a_fit_are_labelled():
    sweep = cases.sweep_slab(wall(), {"front.temperature": [20, 40]}, times=[0, 3600], depths=[0.1])
    data = sweep.to_xarray().swap_dims(member="front.temperature")
    assert data.temperature.sel({"front.temperature": 40}).values.ravel() == pytest.approx([25, 25])
    assert len(sweep.plot().lines) == 2 and "2 of 2 members" in repr(sweep)

    times = np.linspace(0, 7200, 9)
    readings = Measured(times, 25 + 0.01 * (-1) ** np.arange(9), 0.1)
    fit = cases.fit_slab(wall(), readings, "front.temperature", known_constants=True)
    assert fit.to_xarray().estimate.item() == pytest.approx(40, abs=0.02)
    assert len(fit.plot().lines) == 2 and "front.temperature = 40" in repr(fit)


def test_a_thermogram_has_its_time_and_place():
    place = imaging.Georeference("EPSG:32633", (2, 0, 500_000, 0, -2, 100))
    frame = imaging.Thermogram([[1, 2, 3], [4, 5, np.nan]], time=datetime(2024, 5, 1, 14), georeference=place)
    pixel = frame.to_xarray().sel(row=1, column=0)
    assert (pixel.temperature, pixel.x, pixel.y, pixel.time) == (
        4,
        500_001,
        97,
        np.datetime64("2024-05-01T14"),
    )
    assert frame.plot().images and repr(frame) == "<Thermogram: 3 x 2, 1 to 5 °C>"


def test_the_numpyro_example_finds_the_true_depth_likeliest():
    from numpyro.infer.util import log_density

    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/void_depth_posterior.py"))
    readings = example["surface"](0.06, 11.0)
    densities = [
        log_density(example["model"], (readings,), {}, {"depth": d, "h": 11.0})[0] for d in (0.05, 0.06, 0.07)
    ]
    assert np.argmax(densities) == 1


@pytest.mark.parametrize("more", [{}, {"r": np.arange(6.0)}])
def test_a_face_over_voids_is_drawn_when_its_contrast_peaks(more):
    contrast = np.multiply.outer([0.0, -2, 1], np.arange(6.0) if more else np.ones((2, 3)))
    kind = DiscSolution if more else VolumeSolution
    solution = kind(np.array([0.0, 60, 120]), np.full(3, 20.0), contrast, 0, {}, **more)
    assert solution.to_xarray("2024-05-01").temperature.sel(time="2024-05-01 00:01:00").max() == (
        20 if more else 18
    )
    assert "60" in solution.plot().get_title() and "OK" in repr(solution) and len(repr(solution)) < 100


def test_a_signals_unit_must_suit_what_it_forces_and_dates_are_no_times():
    sun = tj.Sinusoid(0.2 * u("kW/m²"), 0.1 * u("kW/m²"), 86400)
    assert tj.Flux([sun, 5]).flux(0.0) == pytest.approx(205)
    assert tj.Dirichlet(
        tj.Sinusoid(293.15 * u.K, 9 * u.delta_degF, 86400)
    ).temperature.amplitude == pytest.approx(5)
    with pytest.raises(tj.InputError, match="temperature must be in degC, not in kilowatt"):
        tj.Dirichlet([sun, 5])
    series = pd.Series([10.0, 30], pd.date_range("2024-05-01", periods=2, freq="h"))
    assert tj.Dirichlet(series.to_xarray()).temperature(1800.0) == pytest.approx(20)
    with pytest.raises(tj.InputError, match="times must count from the start"):
        Measured(series.index, series)
