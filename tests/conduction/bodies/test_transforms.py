"""Bodies under `jit`, `vmap` and `grad`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import thermojax as tj
from tests.conduction.bodies.shapes import DAY, box, nafems_t4

POINT, END = [(0.3, 2.0)], 120 * DAY


def pier(values):
    k, h, amplitude, level = values
    air = tj.Robin(h, tj.Sinusoid(15, amplitude, 30 * DAY))
    water = tj.Water(tj.Sinusoid(level, 0.5, 60 * DAY), 200, temperatures=[6])
    concrete = tj.Region("pier", box(0, 0, 2, 4), tj.Material(k, 2400, 900))
    return tj.Body([concrete], [tj.Boundary([(0, 0), (0, 4)], air, water)], 10, END, exposed=air)


def differences(function, values):
    return [
        (function(values + step) - function(values - step)) / (2 * step.sum())
        for step in np.diag(1e-4 * values)
    ]


def test_the_gradient_of_a_probe_in_a_reduced_basis():
    values = np.array([2.5, 12, 10, 2.0])
    solution = tj.solve(pier(values), times=END, points=POINT)
    assert solution.statistics["modes"]

    def probe(values, solver=None):
        return tj.solve(pier(values), solver, times=END, points=POINT).temperature()[0, 0]

    fixed = tj.FiniteElement(resolution=solution.resolution)
    expected = differences(lambda values: probe(values, fixed), values)
    np.testing.assert_allclose(jax.grad(probe)(values), expected, rtol=2e-3)


@pytest.mark.slow
def test_jit_and_vmap_flag_bad_values_and_agree_with_plain_solves(float32):
    def probe(k):
        solution = tj.solve(nafems_t4(k), points=[(0.6, 0.2)])
        return solution.temperature()[0, 0], solution.status

    found, status = jax.jit(jax.vmap(probe))(jnp.array([52.0, 20.0, -1.0]))
    assert status.tolist() == [tj.Status.OK, tj.Status.OK, tj.Status.INVALID_INPUT]
    np.testing.assert_allclose(found, [18.254, probe(20.0)[0], np.nan], atol=0.02)


@pytest.mark.slow
def test_the_gradient_through_k_of_t_under_jit():
    def probe(values):
        material = tj.Material(tj.LinearConductivity(values[0], values[1]), 2400, 900)
        heated = tj.Boundary([(0, 0), (0, 0.2)], tj.Robin(values[2], 300))
        body = tj.Body([tj.Region("bar", box(0, 0, 0.3, 0.2), material)], [heated], 20, 2e4)
        return tj.solve(body, tj.FiniteElement(np.inf), times=2e4, points=[(0.1, 0.1)]).temperature()[0, 0]

    values, both = np.array([2.5, 0.004, 30]), jax.jit(jax.value_and_grad(probe))
    np.testing.assert_allclose(both(values)[1], differences(lambda v: both(v)[0], values), rtol=2e-3)


@pytest.mark.slow
def test_a_traced_solve_that_misses_its_tolerance_says_so():
    def probe(h):
        solution = tj.solve(nafems_t4(h=h), tj.FiniteElement(1e-7), points=[(0.6, 0.001)])
        return solution.temperature(), solution.status

    temperature, status = jax.jit(probe)(750.0)
    assert status == tj.Status.INACCURATE and np.isnan(temperature).all()
    with pytest.raises(tj.ComputationError, match=r"error estimate is .* at \[0.6, 0.001\]"):
        probe(750.0)
