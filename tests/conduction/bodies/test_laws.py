"""Hydration, lifts, pipes and frost, against SciPy's integration of a fine grid and against closed forms."""

import math

import jax
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import brentq
from scipy.sparse import diags_array, kron
from scipy.special import erf, erfc

import thermojax as tj
from tests.conduction.bodies.shapes import DAY, box

CEMENT = tj.Hydration(heat=1.1e8, tau=50000, beta=0.9, activation_energy=38000)
YOUNG = tj.CONCRETE.with_laws(CEMENT)


def column(temperature, age, young, dx, span, h, times):
    """Cells from an insulated base to a top in air at 15 °C. Rows of temperatures and then ages."""
    count = len(temperature)

    def rates(_, state):
        now, age = state[:count], np.maximum(state[count:], 1.0)
        speed = np.exp(38000 / 8.314462618 * (1 / 293.15 - 1 / (now + 273.15)))
        power = (50000 / age) ** 0.9
        upwards = np.r_[0, -2.5 * np.diff(now) / dx, (now[-1] - 15) / (1 / h + dx / 5)]
        return np.r_[
            (young * 1.1e8 * np.exp(-power) * 0.9 * power / age * speed - np.diff(upwards) / dx) / 2.16e6,
            speed,
        ]

    band = kron(np.ones((2, 2)), diags_array([1.0] * 3, offsets=[-1, 0, 1], shape=(count, count)))
    return solve_ivp(
        rates, span, np.r_[temperature, age], "BDF", times, rtol=1e-7, atol=1e-6, jac_sparsity=band
    ).y.T


def test_hydration_in_a_wall_whose_formwork_is_stripped():
    x, fresh = (np.arange(200) + 0.5) * 0.005, np.full(200, 22.0)
    first = column(fresh, 0 * x, 1, 0.005, (0, 2 * DAY), 1 / (1 / 12 + 0.2), [DAY / 2, DAY, 2 * DAY])
    then = column(first[-1, :200], first[-1, 200:], 1, 0.005, (2 * DAY, 5 * DAY), 12, [2.2 * DAY, 5 * DAY])
    face = tj.Covered(tj.Robin(12, 15), tj.Cover(0.2, until=2 * DAY))
    wall = tj.Slab([tj.Layer(1, YOUNG)], tj.Flux(0), face, 22, 5 * DAY)
    found = tj.solve(wall, times=DAY * np.array([0.5, 1, 2, 2.2, 5]), depths=x[[0, 120, 199]]).temperature()
    np.testing.assert_allclose(found, np.r_[first, then][:, [0, 120, 199]], atol=0.05)


def lifts(placing=25.0):
    regions = [tj.Region("old", box(0, -1, 0.5, 0), tj.CONCRETE)]
    regions += [
        tj.Region(f"lift {i}", box(0, i, 0.5, i + 1), YOUNG, placed=3 * DAY * i, placing_temperature=placing)
        for i in (0, 1)
    ]
    sealed = tj.Boundary([(0, 2), (0, -1), (0.5, -1), (0.5, 2)], tj.Flux(0))
    return tj.Body(regions, [sealed], 10, 6 * DAY, exposed=tj.Robin(10, 15))


def test_lifts_in_a_column():
    y, times = (np.arange(300) + 0.5) / 100 - 1, DAY * np.array([1, 3, 4, 6])
    first = column(
        np.where(y < 0, 10.0, 25)[:200], np.zeros(200), y[:200] > 0, 0.01, (0, 3 * DAY), 10, times[:2]
    )
    state = np.r_[first[-1, :200], np.full(100, 25)], np.r_[first[-1, 200:], np.zeros(100)]
    then = column(*state, y > 0, 0.01, (3 * DAY, 6 * DAY), 10, times[2:])
    cells = [80, 150, 195, 260]
    expected = np.r_[np.c_[first[:, cells[:3]], [np.nan, 25]], then[:, cells]]
    solution = tj.solve(lifts(), times=times, points=np.c_[np.full(4, 0.2), y[cells]])
    np.testing.assert_allclose(solution.temperature(), expected, atol=0.05)
    assert solution.statistics["energy_imbalance"] < 1e-3


def test_an_adiabatic_curve_and_a_calorimeter_give_the_same_cement():
    def adiabatic(law):
        wall = tj.Slab([tj.Layer(1, tj.CONCRETE.with_laws(law))], tj.Flux(0), tj.Flux(0), 12, 3 * DAY)
        return tj.solve(wall, times=[DAY, 3 * DAY], depths=0.5).temperature()[:, 0]

    t = np.linspace(0, 20 * DAY, 2000)
    curve = column([30.0], [0.0], 1, 1.0, (0, 20 * DAY), 1e-12, t)[:, 0]
    power = np.gradient(np.asarray(CEMENT.released(t)), t) / 300
    expected = column([12.0], [0.0], 1, 1.0, (0, 3 * DAY), 1e-12, [DAY, 3 * DAY])[:, 0]
    for law in (
        tj.MeasuredHydration.adiabatic(t, curve, 2.16e6, activation_energy=38000),
        tj.MeasuredHydration.calorimeter(t, power, 300, activation_energy=38000),
    ):
        np.testing.assert_allclose(adiabatic(law), expected, atol=0.05)


@pytest.mark.parametrize("name", ["soil", "water"])
@pytest.mark.slow(after=1)
def test_a_freezing_front_against_neumanns_solution(name):
    frozen, thawed, latent = (
        ((2, 2e6), (2, 2e6), 200 * 334e3) if name == "soil" else ((2.3, 1.84e6), (0.6, 4.19e6), 334e6)
    )
    material = (
        tj.MATERIALS[name].with_laws(tj.Freezing(200, (-0.2, 0))) if name == "soil" else tj.MATERIALS[name]
    )
    ice, wet = frozen[0] / frozen[1], thawed[0] / thawed[1]

    def balance(rate):  # about the middle of the range
        out = frozen[0] * 9.9 * math.exp(-(rate**2) / ice) / (erf(rate / ice**0.5) * ice**0.5)
        into = thawed[0] * 4.1 * math.exp(-(rate**2) / wet) / (erfc(rate / wet**0.5) * wet**0.5)
        return (out - into) / math.pi**0.5 - latent * rate

    front = 2 * brentq(balance, 1e-6, 1e-3) * (3 * DAY) ** 0.5
    wall = tj.Slab(
        [tj.Layer(2 if name == "soil" else 0.8, material)], tj.Dirichlet(-10), tj.Flux(0), 4, 3 * DAY
    )
    x = front * np.linspace(0.5, 0.9, 5)
    solution = tj.solve(wall, times=3 * DAY, depths=x)
    found = np.polyval(np.polyfit(solution.temperature()[0], x, 2), -0.1)
    assert found == pytest.approx(front, rel=0.01) and solution.statistics["energy_imbalance"] < 1e-3


def test_water_that_stays_liquid_keeps_the_exact_solver_and_one_that_freezes_refuses_it():
    wall = tj.Slab([tj.Layer(0.1, tj.MATERIALS["water"])], tj.Robin(10, 5), tj.Flux(0), 10, DAY)
    assert tj.solve(wall).method == "exact"
    with pytest.raises(tj.InputError, match="Exact cannot freeze water"):
        tj.solve(wall.replace(front=tj.Robin(10, -10)), tj.Exact())


@pytest.mark.slow
def test_pipes_against_an_explicit_pipe():
    outer, times = 1.5 / math.pi**0.5, DAY * np.array([1, 3, 7, 14])
    pipe = tj.Boundary([(0.0125, 0), (0.0125, 0.5)], tj.Dirichlet(8))
    cell = tj.Body(
        [tj.Region("cell", box(0.0125, 0, outer, 0.5), YOUNG)], [pipe], 20, times[-1], axisymmetric=True
    )
    r = np.linspace(0.04, outer, 40)
    weights = r * np.r_[0.5, np.ones(38), 0.5]
    explicit = (
        tj.solve(cell, times=times, points=np.c_[r, np.full(40, 0.25)]).temperature()
        @ weights
        / weights.sum()
    )
    cooled = tj.CONCRETE.with_laws(CEMENT, tj.Pipes(1.5, 8))
    smeared = tj.solve(
        tj.Slab([tj.Layer(1, cooled)], tj.Flux(0), tj.Flux(0), 20, times[-1]), times=times, depths=0.5
    )
    np.testing.assert_allclose(smeared.temperature()[:, 0], explicit, atol=0.5)


class Decomposing(tj.Law):
    """A first-order reaction, as a user would write it."""

    time: float

    def rate(self, temperature, state):
        return (1 - state) / self.time

    def enthalpy(self, temperature, state):
        return -2.16e7 * state


@pytest.mark.slow
def test_a_law_of_ones_own_and_its_gradient():
    def final(time):
        wall = tj.Slab(
            [tj.Layer(1, tj.CONCRETE.with_laws(Decomposing(time)))], tj.Flux(0), tj.Flux(0), 20, DAY
        )
        return tj.solve(wall, times=DAY, depths=0.5).temperature()[0, 0]

    value, slope = jax.value_and_grad(final)(DAY)
    assert (value, DAY * slope) == pytest.approx((30 - 10 / math.e, -10 / math.e), abs=0.005)


def test_typical_cements_rank_as_their_types_do():
    day = {
        name: float(tj.Hydration.of_cement(f"type_{name}", 1).released(DAY))
        for name in ("i", "ii", "iii", "iv")
    }
    assert day["iii"] > day["i"] > day["ii"] > day["iv"] and 120e3 < day["i"] < 250e3


FAULTS = {
    "'lift 1' is placed on nothing": lambda: lifts().replace(
        regions=[*lifts().regions[:1], lifts().regions[1].replace(placed=5 * DAY), lifts().regions[2]]
    ),
    "age must be finite and not negative": lambda: CEMENT.replace(age=-1),
    "each age in its table": lambda: tj.MeasuredHydration.calorimeter([-10, 60], [0, 1], 300),
    "the end of range must be above its start": lambda: tj.Freezing(80, (0, -2)),
    "FiniteVolume cannot solve Hydration": lambda: tj.solve(
        tj.Slab([tj.Layer(1, YOUNG)], tj.Flux(0), tj.Flux(0), 20, DAY), tj.FiniteVolume()
    ),
    "cannot solve Hydration": lambda: tj.solve(
        tj.Slab([tj.Layer(1, YOUNG)], tj.Flux(0), tj.Flux(0), 20, DAY), tj.MSPINN()
    ),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named(message):
    with pytest.raises(tj.InputError, match=message):
        FAULTS[message]()
