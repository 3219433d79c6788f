"""Each classical solver is within its stated error or says that it failed, on drawn pulses and steps."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.sparse import diags

import thermojax as tj
from tests.conduction.problems import Shape, hard_problem, true_temperature

SHAPES = {
    "robin": Shape(),
    "dirichlet and profile": Shape("dirichlet", "flux", 1, profile=True),
    "contact and source": Shape("sun", "robin", 3, contact=True, source=True),
}
SEEDS = st.integers(0, 2**32 - 1)


def allowance(solver, truth, double):
    return (1e-5 if double and isinstance(solver, tj.Exact) else 1e-3) + 4e-7 * abs(truth).max() * (
        not double
    )


@pytest.mark.parametrize("double", [False, True], ids=["float32", "float64"])
@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@given(seed=SEEDS)
@pytest.mark.slow(after=2)
def test_exact_from_milliseconds_to_decades(shape, double, seed):
    problem = hard_problem(seed, shape)
    with jax.enable_x64(double):
        found = tj.solve(problem.slab).temperature(problem.depths, problem.times)
    assert found.dtype == (np.float64 if double else np.float32)
    assert abs(np.asarray(found) - (truth := problem.truth())).max() < allowance(tj.Exact(), truth, double)


@pytest.mark.parametrize("double", [False, True], ids=["float32", "float64"])
@settings(max_examples=15)
@given(seed=SEEDS)
def test_finite_volumes_from_milliseconds_to_decades(double, seed):
    problem, solver = hard_problem(seed, Shape()), tj.FiniteVolume(cells=192, steps=384)
    with jax.enable_x64(double):
        found = tj.solve(problem.slab, solver, times=problem.times, depths=problem.depths).temperature()
    assert abs(np.asarray(found) - (truth := problem.truth())).max() < allowance(solver, truth, double)


@pytest.mark.parametrize("solver", [tj.Exact(), tj.FiniteVolume()], ids=["exact", "finite volumes"])
def test_float32_under_jit_is_right_or_marked(solver):
    @jax.jit
    def run(slab, times, depths):
        solution = tj.solve(slab, solver, times=times, depths=depths)
        return solution.temperature(), solution.ok

    solved = 0
    for seed in range(25):
        problem = hard_problem(seed, Shape())
        times = problem.times.astype(np.float32).astype(float)  # as jit will round them
        with jax.enable_x64(False):
            found, ok = jax.device_get(run(problem.slab, times, problem.depths))
        truth = true_temperature(problem.slab, problem.depths, times)
        assert abs(found - truth).max() < allowance(solver, truth, False) if ok else np.isnan(found).all()
        solved += ok
    assert solved > 20


def test_a_phase_that_float32_loses_under_jit_is_marked():
    def slab(duration):
        wave = tj.Robin(50, tj.Sinusoid(20, 30, 44714.16))
        return tj.Slab([tj.Layer(0.3, tj.CONCRETE)], wave, tj.Dirichlet(20), 20, duration)

    truth = tj.solve(slab(1e9)).temperature(0, 1e9)
    with jax.enable_x64(False):
        assert tj.solve(slab(1e9)).temperature(0, 1e9) == pytest.approx(float(truth), abs=1e-4)
        is_ok = jax.jit(lambda slab: tj.solve(slab).ok)
        assert is_ok(slab(86400.0))
        assert not is_ok(slab(1e9))


def test_a_flash_late_in_a_day_in_float32(float32):
    flash = tj.Sampled([0, 40000, 40000.01, 40001, 40001.01, 86400], [0, 0, 1e5, 1e5, 0, 0])
    slab = tj.Slab([tj.Layer(0.3, tj.CONCRETE)], tj.Robin(10, 20, flash), tj.Dirichlet(20), 20, 86400)
    assert tj.solve(slab).temperature(0, 40001) == pytest.approx(68.252, abs=1e-3)


@pytest.mark.parametrize(("start", "face"), [(20, 1000), (1000, 20)], ids=["a front", "a boundary layer"])
@pytest.mark.slow(after=1)
def test_conductivity_that_changes_eightyfold(start, face):
    """Against SciPy's BDF on Kirchhoff's transform, whose 1,000 cells leave 0.01 K."""
    law, x, times = tj.LinearConductivity(0.05, 0.004), np.linspace(0, 0.05, 1001), np.array([60.0, 600])

    def rate(t, inside):
        rise = np.r_[face, inside, inside[-2]] - 20
        return np.diff(0.05 * rise + 0.002 * rise**2, 2) / x[1] ** 2 / 2e5

    band = diags([1.0, 1.0, 1.0], [-1, 0, 1], (1000, 1000))
    truth = solve_ivp(rate, (0, 600), np.full(1000, start), "BDF", times, rtol=1e-7, jac_sparsity=band).y.T
    slab = tj.Slab([tj.Layer(0.05, tj.Material(law, 200, 1000))], tj.Dirichlet(face), tj.Flux(0), start, 600)
    solution = tj.solve(slab, tj.FiniteVolume(0.02, 384, 384), times=times, depths=x[100::100])
    assert abs(solution.temperature() - truth[:, 99::100]).max() < 0.03
