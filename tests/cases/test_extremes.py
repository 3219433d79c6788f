import json

import numpy as np
import pytest

import thermojax as tj
from tests.conduction.problems import Shape, hard_problem, true_temperature
from thermojax import cases
from thermojax.cases.grid import peak_search

FIRE = """
duration = 604800
initial_temperature = 20
layers = [{ thickness = 0.3, material = "concrete" }]
back = { temperature = 20 }
[front]
h = 50
ambient = { times = [0, 40300, 40301, 40330, 40331, 604800], values = [20, 20, 800, 800, 20, 20] }
"""


@pytest.mark.parametrize("method", ["exact", "fv"])
@pytest.mark.slow(after=1)
def test_a_brief_fire_is_the_warmest_moment(tmp_path, method):
    (tmp_path / "fire.toml").write_text(FIRE)
    surface = cases.solve_case(tmp_path / "fire.toml", method).results()["surface"]
    assert surface["max_c"] == pytest.approx(113.07, abs=0.01)
    assert surface["time_of_max_s"] == pytest.approx(40330, abs=0.3)


def test_a_sweep_finds_the_peak_between_its_output_times(tmp_path):
    (tmp_path / "fire.toml").write_text(FIRE + "[output]\ntimes = [0, 604800]\ndepths = [0.02]\n")
    sweep = cases.sweep_case(tmp_path / "fire.toml", {"front.h": [50, 100]}, out=tmp_path / "out")
    slab = cases.read_case(tmp_path / "fire.toml").slab
    peak = true_temperature(slab, 0.02, np.linspace(40400, 40600, 41)).max()
    assert sweep.temperature.shape == (2, 2, 1)
    found = json.loads((tmp_path / "out/results.json").read_text())["outcomes"]["max_c"]["min"]
    assert found == pytest.approx(peak, abs=0.005)


def test_the_crest_of_a_wave_sampled_24_times_a_period():
    wave = tj.Sinusoid(20, 30, 86400, phase=0.13)
    peaks = peak_search(
        tj.Slab([tj.Layer(0.3, tj.CONCRETE)], tj.Dirichlet(wave), tj.Flux(0), 20, 365 * 86400)
    )
    found = peaks.extremes(np.asarray(wave(peaks.times)))
    assert np.asarray(wave(peaks.times)).max() < 49.8
    assert (found.min_c, found.max_c) == pytest.approx((-10, 50), abs=0.005)


@pytest.mark.parametrize("seed", range(4))
def test_extremes_of_drawn_pulses_beat_a_dense_search(seed):
    problem = hard_problem(seed, Shape(), briefest=1e-3)
    peaks, solution = peak_search(problem.slab), tj.solve(problem.slab)
    times = np.r_[peaks.times, np.linspace(0, problem.slab.duration, 32768 - len(peaks.times))]
    for curve in np.asarray(solution.temperature(problem.depths[:3], times)).T:
        found = peaks.extremes(curve[: len(peaks.times)])
        assert (found.min_c, found.max_c) == pytest.approx((curve.min(), curve.max()), abs=0.02)
