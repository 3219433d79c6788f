"""Steps and pulses, which an even grid of times misses: `MSPINN` is within its stated error, or it raises."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy.special import erfc, erfcx

import thermojax as tj
from thermojax import cases, pinn

YEAR, LATE = 31_536_000.0, 17_280_000.0
WALL = [tj.Layer(0.3, tj.Material(2.5, 2100, 1000))]


def convective_step(material, h, age):
    """The fraction of a step in the ambient that a half-space's surface has risen by (Carslaw and Jaeger)."""
    return 1 - erfcx(h * np.sqrt(age / (material.conductivity * material.heat_capacity)))


def late_step():
    ambient = tj.Sampled([0, LATE, LATE, YEAR], [20, 20, 80, 80])
    return tj.Slab(WALL, tj.Robin(500, ambient), tj.Dirichlet(20), 20, YEAR)


def test_a_step_late_in_a_year():
    ages = np.geomspace(1e-3, 1000, 31)
    solution = tj.solve(late_step(), tj.MSPINN())
    error = solution.temperature(0, LATE + ages) - (20 + 60 * convective_step(WALL[0].material, 500, ages))
    assert abs(error).max() < solution.statistics["max_error"] < 0.06


@pytest.mark.slow
def test_a_quench():
    steel, ages = tj.Material(45, 3700, 1000), np.geomspace(1e-3, 1, 13)
    front = tj.Robin(tj.Sampled([0, 1000, 1000, 3600], [0, 0, 2e4, 2e4]), 20)
    solution = tj.solve(tj.Slab([tj.Layer(0.02, steel)], front, tj.Flux(0), 900, 3600), tj.MSPINN())
    error = solution.temperature(0, 1000 + ages) - (900 - 880 * convective_step(steel, 2e4, ages))
    assert abs(error).max() < solution.statistics["max_error"] < 0.88


@pytest.mark.parametrize("width", [0, 1e-9])
def test_a_step_in_the_initial_profile_across_a_contact(width):
    copper = tj.Material(340, 8920, 380)
    layers = [tj.Layer(0.05, copper), tj.Contact(1 / 5000), tj.Layer(0.05, copper)]
    start = tj.Profile([0, 0.05, 0.05 + width, 0.1], [1200, 1200, 350, 350])
    solution = tj.solve(tj.Slab(layers, tj.Dirichlet(1200), tj.Dirichlet(350), start, 20), tj.MSPINN())
    ages = np.geomspace(1e-4, 1, 13)  # by symmetry, each side sees the mean through half the resistance
    error = solution.temperature(0.05, ages) - (1200 - 425 * convective_step(copper, 1e4, ages))
    assert abs(error).max() < solution.statistics["max_error"] < 0.4


@pytest.mark.parametrize("on", [0, 4e4])
def test_a_short_pulse_of_a_dirichlet_boundary_condition(on):
    def step(age):
        return 80 * (age > 0) * erfc(x / np.sqrt(4 * 2.5 / 2.1e6 * abs(age)))

    pulse = tj.Sampled([-1, on, on, on + 0.5, on + 0.5, 86400], [20, 20, 100, 100, 20, 20])
    solution = tj.solve(tj.Slab(WALL, tj.Dirichlet(pulse), tj.Dirichlet(20), 20, 86400), tj.MSPINN())
    x, ages = np.geomspace(1e-7, 0.1, 25), np.geomspace(1e-4, 1000, 29)
    truth = 20 + step(ages[:, None]) - step(ages[:, None] - 0.5)
    assert abs(solution.temperature(x, on + ages) - truth).max() < solution.statistics["max_error"] < 0.08


def test_a_steady_wall_takes_one_fit_a_window():
    layers = [tj.Layer(0.5, tj.Material(400, 8960, 385)), tj.Layer(0.5, tj.Material(1.38, 2200, 700))]
    solution = tj.solve(tj.Slab(layers, tj.Flux(200), tj.Dirichlet(293.15), "steady", 1), tj.MSPINN())
    assert solution.temperature(0, 1) == pytest.approx(293.15 + 200 * (0.5 / 400 + 0.5 / 1.38), abs=1e-6)
    assert solution.statistics["steps"] == solution.statistics["windows"] < 10


def test_a_pulse_between_the_even_times_is_not_passed_over():
    flux = tj.Sampled([0, 1000, 1000, 1001, 1001, YEAR], [0, 0, 1e5, 1e5, 0, 0])
    slab = tj.Slab(WALL, tj.Flux(flux), tj.Dirichlet(20), 20, YEAR)
    with pytest.raises(pinn.TrainingError, match="misses the tolerance") as caught:
        tj.solve(slab, tj.MSPINN(optimiser=pinn.LastLayer(), windows=1))
    assert caught.value.run.max_error > 2e5 / np.sqrt(np.pi * 2.5 * 2.1e6)


def test_an_ensemble_states_its_error_after_a_step():
    ages = np.array([0.01, 60.0])
    case = replace(cases.read_case(), slab=late_step(), times=LATE + ages, depths=np.zeros(1))
    solved = cases.solve_case(case, "pinn", ensemble=2)
    error = solved.surface - (20 + 60 * convective_step(WALL[0].material, 500, ages))
    assert abs(error).max() < solved.solution.statistics["max_error"] < 0.06


def drawn(seed):
    """A wall with a pulse or two steps, in a run of milliseconds to decades, and the times of those."""
    random = np.random.default_rng(seed)
    duration = 10 ** random.uniform(-3, 9)
    material = tj.Material(10 ** random.uniform(-1.5, 2.5), 2000, 900)
    diffusivity = material.conductivity / material.heat_capacity
    thickness = np.sqrt(diffusivity * duration) * 10 ** random.uniform(-1.5, 0.5)
    on, width = duration * random.uniform(0.05, 0.6), duration * 10 ** random.uniform(-5, -0.5)
    ramp = width * random.choice([0, 0.01])
    times = np.array([0, on, on + ramp, on + width, on + width + ramp, duration])
    signal = random.uniform(10, 200) * np.array([0, 0, 1, 1, *[random.choice([0, 0.5])] * 2])
    h = material.conductivity / np.sqrt(diffusivity * width) * 10 ** random.uniform(-1, 1)
    front = tj.Dirichlet(tj.Sampled(times, 20 + signal))
    if seed % 2:
        front = tj.Robin(h, tj.Sampled(times, 20 + signal))
    return tj.Slab([tj.Layer(thickness, material)], front, tj.Dirichlet(20), 20, duration), times[1:-1]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow(after=1)
def test_drawn_pulses_and_steps_are_within_the_stated_error(seed):
    slab, kinks = drawn(seed)
    t = np.minimum(kinks[:, None] + slab.duration * np.geomspace(1e-10, 1, 40), slab.duration).ravel()
    x = slab.thickness * np.r_[0, np.geomspace(1e-6, 1, 40)]
    truth = np.asarray(tj.solve(slab, tj.Exact()).temperature(x, t))
    with jax.enable_x64(seed >= 2):
        solution = tj.solve(slab, tj.MSPINN(seed=seed))
        error = abs(solution.temperature(x, t) - truth).max()
    assert error <= solution.statistics["max_error"] <= 1.1e-3 * np.ptp(truth)
