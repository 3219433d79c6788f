"""The error estimate, against the exact solution of the layered wall that a void across the grid makes."""

import jax
import numpy as np
import pytest

import thermojax as tj
from benchmarks.peers import axisymmetric

AIR, WATER, CONCRETE = tj.STILL_AIR, tj.MATERIALS["water"], tj.CONCRETE
STEEL = tj.Material(50, 7800, 480)
DIFFUSIVITY = CONCRETE.conductivity / CONCRETE.heat_capacity
LAMP = tj.Slab([tj.Layer(1, CONCRETE)], tj.Robin(10, 20, 2000), tj.Flux(0), 20, 604800)


def exact(slab, depth, gap, fill, times):
    """The front face over the void, in float64."""
    layers = [(depth, CONCRETE), (gap, fill), (slab.thickness - depth - gap, CONCRETE)]
    hollow = slab.replace(layers=[tj.Layer(*layer) for layer in layers])
    return np.asarray(tj.solve(hollow, tj.Exact()).temperature(0, times))


def error_and_estimate(truth, slab, depth, gap, fill, times, **settings):
    solution = tj.solve_volume(
        slab, tj.Void(np.ones((2, 2)), depth, gap, fill), depth / 2.5, times, **settings
    )
    return abs(np.asarray(solution.surface)[:, 0, 0] - truth).max(), solution.statistics["error_estimate"]


def assert_within_estimate(*problem, tolerance=0.05):
    error, estimate = error_and_estimate(exact(*problem), *problem, tolerance=tolerance)
    assert error <= estimate <= tolerance


@pytest.mark.parametrize("times", [[120, 300, 600], [120, 300, 86400], [300, 3600, 604800]])
def test_a_late_time_leaves_early_ones_right(times):
    problem = LAMP, 0.02, 0.01, AIR, np.array(times, float)
    assert exact(*problem)[times.index(300)] - tj.solve(LAMP).temperature(0, 300) == pytest.approx(
        2.17, abs=0.005
    )
    assert_within_estimate(*problem)


def drawn(seed):
    """A step or a pulse of flux, at any time in a run of a millisecond to thirty years."""
    rng = np.random.default_rng(seed)

    def spread(low, high):
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    duration = spread(1e-3, 1e9)
    width, pulse = duration * spread(1e-4, 0.5), rng.random() < 0.6
    on = rng.uniform(0, duration - width)
    depth = np.clip(np.sqrt(DIFFUSIVITY * width) * spread(0.2, 3), 1e-5, 0.3)
    flux = spread(3, 30) * (10 + 2300 / np.sqrt(width if pulse else duration))
    values = flux * np.array([0, 0, 1, 1, 1 - pulse, 1 - pulse])
    sun = tj.Sampled([0, on, on, on + width, on + width, duration], values)
    slab = LAMP.replace(front=tj.Robin(10, 20, sun), duration=duration)
    times = [on + width * spread(0.05, 1), on + width * spread(1, 10), duration]
    return slab, depth, depth * spread(0.05, 1), [AIR, WATER, STEEL][seed % 3], np.minimum(times, duration)


@pytest.mark.parametrize("float64", [True, False])
@pytest.mark.slow(after=1)
def test_pulses_and_steps_are_within_the_estimate_or_raise(float64):
    refused = 0
    for seed in range(40):
        truth = exact(*(problem := drawn(seed)))
        try:
            with jax.enable_x64(float64):
                error, estimate = error_and_estimate(truth, *problem)
        except tj.ComputationError:
            refused += 1
        else:
            assert error <= estimate + 1e-4 <= 0.0501, seed
    assert refused <= 2


def test_errors_of_steps_and_mesh_do_not_cancel_in_the_estimate():
    flash = tj.Sampled([0, 8000, 8000, 8000.01, 8000.01, 10000], [0, 0, 3e8, 3e8, 0, 0])
    slab = LAMP.replace(front=tj.Robin(10, 20, flash), duration=10000)
    for time in (8200, 8400, 9000, 10000):
        assert_within_estimate(slab, 0.038, 0.05, AIR, np.full(3, time))


def test_waves_long_before_an_output_do_not_alias():
    front = tj.Robin(60, tj.Sinusoid(20, 40, 3600, 1))
    slab = tj.Slab([tj.Layer(2, CONCRETE)], front, tj.Dirichlet(20), "periodic", 10000)
    assert_within_estimate(slab, 0.04, 0.03, STEEL, np.array([100, 1800, 10000.0]))


def test_a_tighter_tolerance_is_met():
    assert_within_estimate(LAMP, 0.02, 0.01, AIR, np.array([120, 300, 600.0]), tolerance=0.005)


def test_fixed_counts_that_miss_the_tolerance_raise():
    problem = LAMP, 0.02, 0.01, AIR, np.array([120, 300, 86400.0])
    with pytest.raises(tj.ComputationError, match=r"8 steps, not the tolerance of 0\.05 K"):
        error_and_estimate(0, *problem, cells=26, steps=8)
    error, estimate = error_and_estimate(exact(*problem), *problem, cells=26, steps=8, tolerance=np.inf)
    assert 0.05 < error < estimate


def test_a_small_disc_after_a_step_matches_scipy_early_and_late():
    """Each time has a reference run of its own, in even steps."""
    radius, depth, gap, times = 0.03, 0.02, 0.01, np.array([300, 3600, 86400.0])
    layers = [(depth, 2.5, CONCRETE.heat_capacity), (gap, AIR.conductivity, AIR.heat_capacity)]
    layers.append((1 - depth - gap, *layers[0][1:]))
    slab = LAMP.replace(front=tj.Robin(10, 120), back=tj.Dirichlet(20))
    disc = tj.solve_disc(slab, radius, depth, gap, AIR, times)
    near = np.asarray(disc.r)[disc.r < 0.1]
    truth = [axisymmetric.surface(layers, radius, 10, lambda t: 120, 20, time, near)[1][-1] for time in times]
    assert abs(disc.contrast[:, : len(near)] - np.array(truth)).max() <= disc.statistics["error_estimate"]
