"""Against the exact solver, closed forms and a method of lines. Shapes are shared, to compile seldom."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import simpson, solve_ivp

import thermojax as tj

DAY = 86400.0
SOLIDS = [material.with_laws() for material in tj.MATERIALS.values() if isinstance(material, tj.Material)]


def worst(solution, truth, x, t):
    return np.abs(solution.temperature(x, t) - truth.temperature(x, t)).max()


def test_dam(dam, dam_field):
    x, t, truth = dam_field
    solution = tj.solve(dam, tj.FiniteVolume())
    error = np.abs(solution.temperature(x, t) - truth).max()
    assert error < 1e-4
    assert error / 2 < solution.statistics["error_estimate"] < 10 * error
    assert np.all(solution.temperature(x, 0) == 20)
    np.testing.assert_allclose(solution.flux(x, t), tj.solve(dam, tj.Exact()).flux(x, t), atol=0.1)


def test_fourth_order_reaches_a_tight_tolerance(dam, dam_field):
    x, t, truth = dam_field
    coarse, fine = (tj.solve(dam, tj.FiniteVolume(tolerance)) for tolerance in (1e-3, 1e-6))
    errors = [np.abs(solution.temperature(x, t) - truth).max() for solution in (coarse, fine)]
    assert errors[1] < 1e-6
    assert math.log(errors[0] / errors[1], fine.statistics["cells"] / coarse.statistics["cells"]) > 3.5


@settings(max_examples=15)
@given(
    layers=st.lists(st.tuples(st.floats(-3, 1.7), st.sampled_from(SOLIDS)), min_size=3, max_size=3),
    log_h=st.floats(0.3, 3),
    log_duration=st.floats(1, 4.9),
    jump=st.floats(-20, 20),
)
def test_random_stacks_meet_the_tolerance_that_they_claim(dam, layers, log_h, log_duration, jump):
    slab = dam.replace(
        layers=[tj.Layer(10**exponent, material) for exponent, material in layers],
        front=dam.front.replace(h=10**log_h),
        back=tj.Dirichlet(20 + jump),
        duration=10**log_duration,
    )
    near = np.geomspace(1e-5, 1, 20) * slab.thickness
    x, t = np.r_[near, slab.thickness - near, slab.edges], np.geomspace(1, slab.duration, 40)
    solution = tj.solve(slab, tj.FiniteVolume(cells=192, steps=192))
    assert worst(solution, tj.solve(slab, tj.Exact()), x, t) < 1e-3
    assert solution.statistics["energy_imbalance"] < 1e-9


@pytest.mark.slow
def test_contacts_sources_kinks_and_a_profile():
    steel = tj.MATERIALS["steel"]
    heated = tj.Layer(0.2, tj.CONCRETE, source=tj.Decay(2000, 20000))
    slab = tj.Slab(
        [tj.Contact(0.01), tj.Layer(0.001, steel), tj.Contact(0.02), heated, tj.Contact(0.05)],
        front=tj.Flux(tj.Sampled([0, 5000, 5060, 30000, DAY], [0, 100, 600, -50, 0])),
        back=tj.Dirichlet(5),
        initial_temperature=tj.Profile([0, 0.08, 0.201], [10, 30, 15]),
        duration=DAY,
    )
    x, t = np.array([0, 0.0005, 0.001, 0.0011, 0.08, 0.13, 0.201]), np.array([0, 30, 5030, 5100, 41234, DAY])
    solution, truth = (
        tj.solve(slab, tj.FiniteVolume(cells=192, steps=192), times=t),
        tj.solve(slab, tj.Exact()),
    )
    assert worst(solution, truth, x, t) < 1e-3
    np.testing.assert_allclose(solution.temperature(x, 0), slab.initial_temperature(x), atol=1e-12)
    np.testing.assert_allclose(solution.flux(x, t), truth.flux(x, t), atol=0.5)
    assert {5000, 5060, 30000} <= set(np.asarray(solution.field.history.grid.times).tolist())


@pytest.mark.slow
def test_a_periodic_year(dam):
    ambient = tj.Sinusoid(10, 8, DAY, 1.0) + tj.Sinusoid(0, 12, 365 * DAY, 2.0)
    slab = tj.Slab([tj.Layer(50, tj.CONCRETE)], tj.Robin(15, ambient), dam.back, "periodic", 365 * DAY, 1000)
    x, t = np.array([0, 0.1, 3]), np.linspace(0, slab.duration, 200)
    assert worst(tj.solve(slab, tj.FiniteVolume(), depths=x), tj.solve(slab, tj.Exact()), x, t) < 1e-3


class Radiating(tj.Face):
    h: object
    sky: float

    def heat_flux(self, surface_temperature, t):
        radiated = 5.67e-8 * ((self.sky + 273.15) ** 4 - (surface_temperature + 273.15) ** 4)
        return self.h(t) * (5 - surface_temperature) + radiated


def chebyshev_lines(slab, conductivity, t, degree=24):
    """Depths and temperatures of one layer, by Chebyshev-Galerkin lines: no code shared with the solver."""
    layer = slab.solids[0]
    points, weights = np.polynomial.legendre.leggauss(2 * degree)
    basis = np.polynomial.chebyshev.chebvander(np.r_[points, -1, 1], degree)
    derivative = np.polynomial.chebyshev.chebder(np.eye(degree + 1)) * 2 / layer.thickness
    inside, ends, slopes = basis[:-2], basis[-2:], basis[:-2, :-1] @ derivative
    weights = weights * layer.thickness / 2
    inverse_mass = np.linalg.inv(layer.material.heat_capacity * inside.T * weights @ inside)

    def rate(time, c):
        inflow = np.interp(time, slab.front.h.times, slab.front.h.values) * (5 - ends[0] @ c)
        inflow += 5.67e-8 * ((slab.front.sky + 273.15) ** 4 - (ends[0] @ c + 273.15) ** 4)
        conducted = slopes.T @ (weights * conductivity(inside @ c) * (slopes @ c))
        return inverse_mass @ (inflow * ends[0] + slab.back.flux * ends[1] - conducted)

    start = slab.initial_temperature * np.eye(degree + 1)[0]
    lines = solve_ivp(rate, (0, t[-1]), start, "LSODA", t, rtol=1e-10, atol=1e-10)
    return (points + 1) / 2 * layer.thickness, (inside @ lines.y).T


@pytest.fixture(scope="module")
def flooded():
    """A hot face that goes under water within a minute, on a wall whose k doubles with temperature."""
    return tj.Slab(
        [tj.Layer(0.05, tj.Material(tj.LinearConductivity(1.5, 0.01), 2400, 900))],
        front=Radiating(tj.Sampled([0, 3000, 3060, 7200], [10, 10, 1000, 1000]), sky=300.0),
        back=tj.Flux(-200),
        initial_temperature=20,
        duration=7200,
    )


FIXED = tj.FiniteVolume(cells=64, steps=256)


def test_nonlinear_face_and_conductivity(flooded):
    t = np.array([500, 3000, 3030, 3100, 4000, 7200])
    x, truth = chebyshev_lines(flooded, flooded.solids[0].material.conductivity, t)
    assert np.ptp(truth) > 80
    np.testing.assert_allclose(tj.solve(flooded, FIXED).temperature(x, t), truth, atol=1e-3, rtol=0)


def test_heat_through_the_faces_is_what_is_stored(flooded):
    solution = tj.solve(flooded, FIXED)
    x, t = np.linspace(0, 0.05, 401), np.linspace(0, 7200, 14401)
    inflow = flooded.front.heat_flux(solution.temperature(0, t), t) - 200
    stored = simpson(tj.CONCRETE.heat_capacity * (solution.temperature(x, 7200) - 20), x=x)
    assert abs(stored - simpson(inflow, x=t)) < 1e-5 * simpson(abs(inflow), x=t)
    assert solution.statistics["energy_imbalance"] < 1e-12


def test_conductivity_that_turns_negative_is_named(flooded):
    failing = tj.Layer(0.05, tj.Material(tj.LinearConductivity(1.5, -0.03), 2400, 900))
    with pytest.raises(tj.ComputationError, match=r"k\(T\) must stay positive"):
        tj.solve(flooded.replace(layers=[failing]), FIXED)


def test_steady_start_with_any_law_of_conductivity():
    layer = tj.Layer(0.3, tj.Material(lambda temperature: jnp.exp(temperature / 100), 2400, 900))
    slab = tj.Slab([layer], tj.Dirichlet(150), tj.Dirichlet(0), "steady", DAY)
    x = np.linspace(0, 0.3, 31)
    truth = 100 * np.log(1 + (1 - x / 0.3) * (math.exp(1.5) - 1))
    solution = tj.solve(slab, tj.FiniteVolume(cells=64, steps=4))
    np.testing.assert_allclose(solution.temperature(x, [0, DAY]), [truth, truth], atol=1e-3, rtol=0)


def test_float32_with_a_foil_beside_air(dam):
    foil = tj.Layer(0.001, tj.MATERIALS["copper"])
    slab = dam.replace(layers=[foil, *dam.layers[1:]], duration=DAY)
    x, t = np.linspace(0, 0.9, 200), np.linspace(0, DAY, 97)
    truth = tj.solve(slab, tj.Exact()).temperature(x, t)
    with jax.enable_x64(False):
        single = tj.solve(slab, tj.FiniteVolume(cells=64, steps=96)).temperature(x, t)
    assert single.dtype == np.float32
    assert np.abs(np.asarray(single) - np.asarray(truth)).max() < 1e-3
