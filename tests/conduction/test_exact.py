"""`Exact` against the dam's known answer, closed forms and a spectral-element solver."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import erfc

import thermojax as tj
from tests.conduction.spectral import spectral_solution
from thermojax import programs

DAY = 86400.0
DIFFUSIVITY = 2.5 / 2.16e6


def exact(slab):
    return tj.solve(slab, tj.Exact())


def kinked(begin, end, count, seed, mean=20, spread=10):
    random = np.random.default_rng(seed)
    return tj.Sampled(np.linspace(begin, end, count), mean + spread * random.uniform(-1, 1, count))


def everything(start):
    """Each kind of forcing, a contact and an air gap, in one wall."""
    return tj.Slab(
        layers=[
            tj.Layer(0.04, tj.CONCRETE, source=tj.Decay(3000, 2e4)),
            tj.Contact(0.05),
            tj.Layer(0.002, tj.MATERIALS["steel"]),
            tj.air_gap(0.03, tilt=60),
            tj.Layer(0.3, tj.MATERIALS["granite"], source=[200, tj.Sinusoid(0, 400, 3e4)]),
        ],
        front=tj.Robin(
            25, [tj.Sinusoid(15, 10, DAY, 1.0), tj.Sinusoid(0, 3, 7000)], kinked(-900, 9e4, 23, 0, 300, 300)
        ),
        back=tj.Dirichlet(kinked(0, DAY, 9, 1)),
        initial_temperature=start,
        duration=DAY,
    )


PROFILE = tj.Profile([0, 0.02, 0.04, 0.2, 0.372], [35, 22, 25, 5, 12])
X, T = np.linspace(0, 0.372, 32), np.linspace(0, DAY, 20)


def test_the_dam(dam, dam_field):
    x, t, truth = dam_field
    np.testing.assert_allclose(exact(dam).temperature(x, t), truth, rtol=0, atol=5e-9)
    np.testing.assert_allclose(exact(dam).temperature(0, t), truth[:, 0], rtol=0, atol=5e-9)


def test_the_dam_in_float32(dam, dam_field, float32):
    x, t, truth = dam_field
    found = exact(dam).temperature(x, t)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, truth, rtol=0, atol=1e-4)


@pytest.mark.parametrize("start", [8.0, PROFILE], ids=["uniform", "profile"])
@pytest.mark.slow(after=1)
def test_every_feature_at_once(start):
    slab = everything(start)
    temperature, flux = spectral_solution(slab, X, T[1:])
    np.testing.assert_allclose(exact(slab).temperature(X, T)[1:], temperature, rtol=0, atol=1e-7)
    np.testing.assert_allclose(exact(slab).flux(X, T)[1:], flux, rtol=0, atol=1e-3)
    with jax.enable_x64(False):
        np.testing.assert_allclose(exact(slab).temperature(X, T)[1:], temperature, rtol=0, atol=1e-3)


@pytest.mark.parametrize("start", [18, "periodic"])
def test_a_command_gets_the_same_from_numpy(start, compilations):
    layers = [
        tj.Contact(0.01),
        tj.Layer(0.05, tj.CONCRETE, source=300),
        tj.Contact(0.1),
        tj.Layer(0.2, tj.CONCRETE),
    ]
    slab = tj.Slab(layers, tj.Robin(12, tj.Sinusoid(20, 9, DAY, 1)), tj.Dirichlet(5), start, DAY)
    x, t = np.array([0, 0.02, 0.05, 0.25]), np.array([0, 1, 4000, DAY])
    expected = np.asarray(exact(slab).temperature(x, t)), exact(slab).flux(x, t)
    compilations.clear()
    with programs.in_command():
        np.testing.assert_allclose(exact(slab).temperature(x, t), expected[0], atol=1e-9)
        np.testing.assert_allclose(exact(slab).flux(x, t), expected[1], atol=1e-7)
        np.testing.assert_allclose(exact(slab).temperature(0, t), expected[0][:, 0], atol=1e-9)
    assert not compilations


def test_the_start_is_the_profile():
    np.testing.assert_allclose(
        exact(everything(PROFILE)).temperature(X, T)[0], PROFILE(X), rtol=0, atol=1e-12
    )


def test_a_year_of_hourly_kinks():
    year = 365 * DAY
    front = tj.Robin(15, [kinked(0, year, 8761, 2), tj.Sinusoid(0, 12, year), tj.Sinusoid(0, 5, DAY)])
    slab = tj.Slab(
        [tj.Layer(0.3, tj.CONCRETE), tj.Layer(2, tj.MATERIALS["granite"])], front, tj.Flux(-3), 12, year
    )
    x, t = np.array([0, 0.1, 1.5]), np.array([1800, 40 * DAY + 1000, 200 * DAY, year])
    truth, _ = spectral_solution(slab, x, t)
    np.testing.assert_allclose(exact(slab).temperature(x, t), truth, rtol=0, atol=1e-7)
    with jax.enable_x64(False):
        np.testing.assert_allclose(exact(slab).temperature(x, t), truth, rtol=0, atol=1e-3)


def test_a_step_on_a_half_space_from_a_millisecond_to_a_day():
    slab = tj.Slab([tj.Layer(20, tj.CONCRETE)], tj.Dirichlet(70), tj.Flux(0), 20, DAY)
    x, t = np.array([0, 1e-4, 1e-2, 0.3]), np.geomspace(1e-3, DAY, 9)
    similarity = x / np.sqrt(4 * DIFFUSIVITY * t[:, None])
    np.testing.assert_allclose(exact(slab).temperature(x, t), 20 + 50 * erfc(similarity), rtol=0, atol=1e-8)
    np.testing.assert_allclose(exact(slab).flux(0, t), 125 / np.sqrt(np.pi * DIFFUSIVITY * t), rtol=1e-8)


def test_a_thin_plate_between_fluxes_keeps_all_its_heat():
    slab = tj.Slab([tj.Layer(0.001, tj.MATERIALS["copper"])], tj.Flux(6), tj.Flux(-2), 20, DAY)
    x, t = np.array([0, 0.001]), T[1:]
    settled = (
        20 + 4 * t[:, None] / 3382 + (6 * np.array([1 / 3, -1 / 6]) - 2 * np.array([-1 / 6, 1 / 3])) / 380e3
    )
    np.testing.assert_allclose(exact(slab).temperature(x, t), settled, rtol=0, atol=1e-7)


def test_a_periodic_start_is_the_thermal_wave():
    front = tj.Dirichlet([tj.Sinusoid(10, 8, DAY), tj.Sinusoid(0, 12, 365 * DAY, 0.4)])
    slab = tj.Slab([tj.Layer(100, tj.CONCRETE)], front, tj.Flux(0), "periodic", DAY)
    truth = 10.0
    for amplitude, period, phase in [(8, DAY, 0), (12, 365 * DAY, 0.4)]:
        lag = X * np.sqrt(np.pi / (period * DIFFUSIVITY))
        truth += amplitude * np.exp(-lag) * np.sin(2 * np.pi * T[:, None] / period + phase - lag)
    np.testing.assert_allclose(exact(slab).temperature(X, T), truth, rtol=0, atol=1e-8)


def test_a_steady_start_is_a_chain_of_resistances():
    layers = [tj.Contact(0.2), tj.Layer(0.5, tj.CONCRETE), tj.Contact(0.4), tj.Layer(0.25, tj.CONCRETE)]
    slab = tj.Slab(layers, tj.Robin(10, tj.Sinusoid(30, 9, DAY)), tj.Dirichlet(10), "steady", DAY)
    start = exact(slab).temperature([0, 0.25, 0.5, 0.625], 0)
    np.testing.assert_allclose(start, [28, 22, 20, 11], rtol=0, atol=1e-9)


def test_a_spin_up_is_an_earlier_start():
    layers, back = [tj.Layer(0.372, tj.CONCRETE)], tj.Robin(5, 10)
    sun = kinked(-2 * DAY, DAY, 30, 3, 200, 200)
    spun = tj.Slab(layers, tj.Robin(10, tj.Sinusoid(20, 9, DAY), sun), back, 4, DAY, spin_up=1.25 * DAY)
    later = tj.Robin(10, tj.Sinusoid(20, 9, DAY, -np.pi / 2), sun.replace(times=sun.times + 1.25 * DAY))
    truth, _ = spectral_solution(tj.Slab(layers, later, back, 4, 2.25 * DAY), X, T + 1.25 * DAY)
    np.testing.assert_allclose(exact(spun).temperature(X, T), truth, rtol=0, atol=1e-7)


def logarithmic(low, high):
    return st.floats(np.log(low), np.log(high)).map(np.exp)


@given(
    thickness=st.tuples(*[logarithmic(3e-3, 1)] * 2),
    k=st.tuples(*[logarithmic(0.03, 30)] * 2),
    h=st.tuples(*[logarithmic(2, 100)] * 2),
    period=logarithmic(3e3, 3e7),
)
def test_random_walls(thickness, k, h, period):
    layers = [
        tj.Layer(d, tj.Material(conductivity, 2000, 900))
        for d, conductivity in zip(thickness, k, strict=True)
    ]
    slab = tj.Slab(layers, tj.Robin(h[0], tj.Sinusoid(30, 30, period, 2)), tj.Robin(h[1], 0), 20, DAY)
    x = np.linspace(0, slab.thickness, 7)
    truth, _ = spectral_solution(slab, x, T[1:])
    np.testing.assert_allclose(exact(slab).temperature(x, T[1:]), truth, rtol=0, atol=1e-7)


def test_gradients_in_every_parameter_match_finite_differences():
    slab = everything(PROFILE.replace(depths=[-0.01, 0.02, 0.05, 0.2, 0.4]))
    slab = slab.replace(back=tj.Dirichlet(kinked(-5e3, 9e4, 9, 1)))

    @jax.jit
    def measure(slab):
        return tj.Exact().solve(slab, None, None).field.temperature(np.array([0, 0.03, 0.1]), T[5::7]).sum()

    slab = jax.tree.map(np.asarray, slab)
    leaves, structure = jax.tree.flatten(slab)
    for index, slope in enumerate(jax.tree.leaves(jax.grad(measure)(slab))):
        step = 1e-4 * np.abs(leaves[index])
        moved = [[*leaves[:index], leaves[index] + sign * step, *leaves[index + 1 :]] for sign in (1, -1)]
        up, down = (float(measure(structure.unflatten(values))) for values in moved)
        assert np.sum(slope * step) == pytest.approx((up - down) / 2, rel=1e-4, abs=1e-9), index


def test_vmap_flags_the_invalid_member(dam, dam_field):
    _, t, truth = dam_field

    def surface(depth):
        solution = tj.solve(dam.replace(layers=[tj.Layer(depth, tj.CONCRETE), *dam.layers[1:]]))
        return solution.temperature(0, t), solution.status

    curves, status = jax.jit(jax.vmap(surface))(jnp.array([0.05, -0.05]))
    np.testing.assert_allclose(curves[0], truth[:, 0], rtol=0, atol=1e-8)
    assert list(status) == [tj.Status.OK, tj.Status.INVALID_INPUT]
    assert np.isnan(curves[1]).all()


def test_a_grid_of_many_blocks(dam):
    t = np.linspace(0, 43200, 40001)
    found = exact(dam).temperature([0, 0.07], t)
    np.testing.assert_allclose(found[::8000], exact(dam).temperature([0, 0.07], t[::8000]), rtol=0, atol=1e-8)


def test_a_nonlinear_problem_is_refused(dam):
    with pytest.raises(tj.InputError, match="constant h"):
        exact(dam.replace(front=tj.Robin(tj.Sinusoid(10, 2, DAY), 20)))


def test_a_batch_of_whole_slabs(dam, dam_field):
    _, t, truth = dam_field
    batch = jax.tree.map(lambda leaf: np.full(3, leaf), dam)
    curves = jax.jit(jax.vmap(lambda slab: exact(slab).temperature(0, t)))(batch)
    np.testing.assert_allclose(curves[-1], truth[:, 0], rtol=0, atol=1e-8)


@pytest.mark.parametrize("t", [[1e-30, 1e-40], [1e-30, 4e4]])
def test_the_very_first_instants_are_still_the_start(dam, t):
    np.testing.assert_allclose(exact(dam).temperature(0, t)[0], 20, rtol=0, atol=1e-7)


def test_the_shorter_contour_between_kinks_agrees_with_the_widest():
    knots = np.sort(np.r_[np.arange(0, 3.2e6, 3600), 7200, 7200.001])
    ambient = tj.Sampled(knots, np.random.default_rng(0).uniform(0, 40, len(knots)))
    slab = tj.Slab([tj.Layer(0.3, tj.CONCRETE)], tj.Robin(25, ambient), tj.Flux(0), 20, knots[-1])
    times, solution = np.array([0, 3600, 7200, 7204, 3e6]), tj.solve(slab, tj.Exact())
    widest = solution.temperature([0, 0.01], np.r_[times, 3600.001])[:-1]
    np.testing.assert_allclose(solution.temperature([0, 0.01], times), widest, rtol=0, atol=1e-7)
