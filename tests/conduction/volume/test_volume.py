"""Most cases share two compilations, a disc and a small box, in the wall `SOUND`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import thermojax as tj
from benchmarks.peers import axisymmetric

AIR, WATER, CONCRETE = tj.STILL_AIR, tj.MATERIALS["water"], tj.CONCRETE
DAILY = tj.Sinusoid(20, 40, 86400)
SOUND = tj.Slab([tj.Layer(1, CONCRETE)], tj.Robin(10, DAILY), tj.Dirichlet(20), 20, 43200)
TIMES = np.linspace(0, 43200, 25)
SHAPE = (30, 32)
CENTRES = [np.arange(count) + 0.5 for count in SHAPE]


def quarter_disc(radius_in_cells):
    """The grid's sides are mirrors, so a shape in its corner stands for four times as much."""
    rows, columns = ((np.arange(8 * count) + 0.5) / 8 for count in SHAPE)
    inside = np.hypot(rows[:, None], columns) < radius_in_cells
    return inside.reshape(SHAPE[0], 8, SHAPE[1], 8).mean((1, 3))


def contrast(footprint, depth=0.05, thickness=0.05, material=AIR, cell_size=0.02):
    void = tj.Void(footprint, depth, thickness, material)
    return np.asarray(tj.solve_volume(SOUND, void, cell_size, TIMES).contrast)


def front(slab, times=TIMES):
    return np.asarray(tj.solve(slab).temperature(0, times))


def hollow(slab, depth, thickness, material):
    layers = [(depth, CONCRETE), (thickness, material), (slab.thickness - depth - thickness, CONCRETE)]
    return slab.replace(layers=[tj.Layer(*layer) for layer in layers])


def test_no_void_is_the_sound_wall():
    solution = tj.solve_volume(SOUND, tj.Void(np.zeros(SHAPE, bool), 0.05, 0.05, AIR), 0.02, TIMES)
    assert solution.ok
    assert solution.surface.shape == (len(TIMES), *SHAPE)
    assert abs(solution.surface - front(SOUND)[:, None, None]).max() < 1e-6


@settings(max_examples=10)
@given(st.floats(0.02, 0.3), st.floats(0.002, 0.3), st.sampled_from([AIR, WATER]))
@pytest.mark.slow
def test_a_void_over_the_whole_face_is_a_layer(depth, thickness, material):
    truth = front(hollow(SOUND, depth, thickness, material)) - front(SOUND)
    assert abs(contrast(np.ones(SHAPE), depth, thickness, material) - truth[:, None, None]).max() < 0.05


@pytest.mark.parametrize(("radius", "depth", "material"), [(0.15, 0.05, AIR), (0.12, 0.03, WATER)])
def test_a_disc_matches_scipy_in_rings_and_on_a_grid(radius, depth, material):
    layers = [
        (layer.thickness, layer.conductivity(), layer.material.heat_capacity)
        for layer in hollow(SOUND, depth, 0.05, material).layers
    ]
    r = np.linspace(0, 0.8, 321)
    truth = axisymmetric.surface(layers, radius, 10, lambda t: float(DAILY(t)), 20, 43200, r, refine=2)[1]
    disc = tj.solve_disc(SOUND, radius, depth, 0.05, material, TIMES)
    assert disc.r[0] == 0
    assert abs(disc.contrast - np.array([np.interp(disc.r, r, row) for row in truth])).max() < 0.05
    distance = 0.02 * np.hypot(CENTRES[0][:, None], CENTRES[1])
    grid = contrast(quarter_disc(radius / 0.02), depth, material=material)
    assert abs(grid - np.array([np.interp(distance, r, row) for row in truth])).max() < 0.05


@pytest.mark.parametrize(("side", "peak"), [(0.1, 1.8), (0.2, 5.1), (0.4, 10.6), (0.8, 14.2)])
def test_small_squares_show_less(side, peak):
    """The peaks are from an independent, coarse solver, good to about 10%."""
    square = (CENTRES[0][:, None] < 10) & (CENTRES[1] < 10)
    assert contrast(square, cell_size=side / 20).max() == pytest.approx(peak, rel=0.1)


@settings(max_examples=8)
@example(0, 0.004, 0.125, 0.125)
@given(st.integers(0, 99), st.floats(0.002, 0.2), st.floats(0.01, 0.2), st.floats(0.001, 0.2))
def test_speckled_air_stays_within_a_whole_layer_of_it(seed, cell_size, depth, thickness):
    speckle = np.random.default_rng(seed).random(SHAPE) < 0.8
    whole = front(hollow(SOUND, depth, thickness, AIR)) - front(SOUND)
    assert abs(contrast(speckle, depth, thickness, cell_size=cell_size)).max() < abs(whole).max() + 0.05


def test_layers_contacts_sources_several_voids_and_uneven_sun(float32):
    """Cells a kilometre wide are separate walls. The start is steady, under forcing that then moves."""
    mortar = tj.MATERIALS["mortar"]
    skin = [tj.Layer(0.03, mortar), tj.Contact(0.02)]

    def wall(layers, sun=200.0):
        return tj.Slab(layers, tj.Robin(10, DAILY, sun), tj.Robin(50, 8), "steady", 43200)

    def core(thickness):
        return tj.Layer(thickness, CONCRETE, source=300)

    voids = [tj.Void([[0, 1, 0, 0]], 0.03, 0.02), tj.Void([[0, 0, 1, 0]], 0.02, 0.08, WATER)]
    sound = wall([*skin, core(0.4)])
    solution = tj.solve_volume(sound, voids, 1000, TIMES, absorbed=[[1, 1, 1, 0.5]])
    assert solution.contrast.dtype == jnp.float32
    cavity = tj.Material(float(tj.air_gap(0.02).conductivity()), 1.2, 1005)
    walls = [
        wall([*skin, core(0.2), core(0.2)]),
        wall([*skin, tj.Layer(0.02, cavity), core(0.38)]),
        wall([tj.Layer(0.02, mortar), tj.Contact(0), tj.Layer(0.08, WATER), core(0.33)]),
        wall([*skin, core(0.2), core(0.2)], sun=100.0),
    ]
    truth = np.transpose([front(one) for one in walls])
    assert abs(solution.surface[:, 0] - truth).max() < 0.05


@pytest.mark.parametrize("thickness", [1, 30, 0.2])
@pytest.mark.slow(after=2)
def test_a_periodic_start(thickness):
    slab = tj.Slab([tj.Layer(thickness, CONCRETE)], SOUND.front, tj.Dirichlet(8), "periodic", 43200)
    truth = front(hollow(slab, 0.05, 0.05, AIR))
    assert abs(tj.solve_disc(slab, 500, 0.05, 0.05, AIR, TIMES).surface[:, 0] - truth).max() < 0.05


@pytest.mark.slow
def test_weather_after_a_spin_up():
    hours = 3600.0 * np.arange(-24 * 6, 13)
    rng, day = np.random.default_rng(0), np.sin(2 * np.pi * hours / 86400)
    sun, wind = 800 * day.clip(0) * rng.uniform(0.4, 1, len(hours)), rng.uniform(0, 4, len(hours))
    face = tj.WeatherFace(*(tj.Sampled(hours, one) for one in (20 + 6 * day, wind, sun)), 350, 0.7, 0.9)
    slab = SOUND.replace(front=face, spin_up=-hours[0])
    truth = tj.solve(hollow(slab, 0.04, 0.05, AIR), times=TIMES, depths=0).temperature()[:, 0]
    assert abs(tj.solve_disc(slab, 500, 0.04, 0.05, AIR, TIMES).surface[:, 0] - truth).max() < 0.05


def test_gradients_match_differences_with_the_void_on_an_interface():
    slab = SOUND.replace(layers=[tj.Layer(0.05, CONCRETE), tj.Layer(0.95, CONCRETE)])
    footprint = np.pad(np.ones((3, 2)), ((0, 2), (0, 3)))

    def peak(values):
        depth, thickness, fraction, fill = values
        void = tj.Void(
            jnp.asarray(footprint).at[1, 2].set(fraction), depth, thickness, AIR.replace(conductivity=fill)
        )
        return tj.solve_volume(slab, void, 0.05, 28800).contrast[0, 0, 0]

    at, both = np.array([0.05, 0.02, 0.5, 0.1]), jax.jit(jax.value_and_grad(peak))
    differences = [(both(at + step)[0] - both(at - step)[0]) / (2 * step.sum()) for step in np.diag(at / 10)]
    assert both(at)[1] == pytest.approx(np.array(differences), rel=0.04)


def test_a_batch_flags_its_bad_members():
    depths, periods = np.array([0.05, 0.99, 0.002]), np.array([86400, 86400, 600.0])

    def solve(depth, period):
        slab = SOUND.replace(front=tj.Robin(10, DAILY.replace(period=period)))
        return tj.solve_disc(slab, 0.15, depth, 0.05, AIR, TIMES)

    batch = jax.jit(jax.vmap(solve))(depths, periods)
    assert list(batch.status) == [tj.Status.OK, tj.Status.INVALID_INPUT, tj.Status.INACCURATE]
    assert np.allclose(batch.surface[0], solve(0.05, 86400).surface, rtol=0, atol=0.02)
    assert np.isnan(batch.surface[1:]).all()


def test_new_values_do_not_compile(caplog):
    contrast(np.ones(SHAPE))
    slab = SOUND.replace(front=tj.Robin(7, DAILY), duration=40000)
    with jax.log_compiles():
        tj.solve_volume(slab, tj.Void(quarter_disc(4), 0.2, 0.01, WATER), 0.013, TIMES / 2)
    assert not caplog.records


ONE = tj.Void(np.ones((2, 2)), 0.05, 0.05)
VARYING = SOUND.replace(layers=[tj.Layer(1, CONCRETE.replace(conductivity=tj.LinearConductivity(2, 0.01)))])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"voids": ONE.replace(depth=0.96)}, "less than the wall's thickness"),
        ({"voids": ONE.replace(depth=[0.1, 0.2])}, "depth must be one number"),
        ({"voids": [ONE, ONE.replace(footprint=np.ones((2, 3)))]}, "share one shape"),
        ({"voids": []}, "give a void"),
        ({"voids": np.ones((2, 2))}, "must be a Void"),
        ({"cell_size": 0}, "cell_size must be positive"),
        ({"times": [50000]}, "times must be between"),
        ({"tolerance": 0}, "tolerance must be a positive number"),
        ({"cells": 4}, "at least 6"),
        ({"steps": 10**10}, "over the limits"),
        ({"slab": VARYING}, "conductivity must be constant"),
        ({"slab": SOUND.replace(front=tj.Dirichlet(30)), "absorbed": np.ones((2, 2))}, "takes sun"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(tj.InputError, match=message):
        tj.solve_volume(**{"slab": SOUND, "voids": ONE, "cell_size": 0.01, "times": TIMES} | changes)


def test_a_footprint_is_a_share():
    with pytest.raises(tj.InputError, match="footprint must be between 0 and 1, not 255"):
        tj.Void(np.full((2, 2), 255), 0.05, 0.05)


@pytest.mark.parametrize("ramp", [0, 1, 300])
def test_steps_crowd_around_a_jump_in_the_forcing(ramp):
    sun = tj.Sampled([0, 20300, 20300 + ramp, 43200], [0, 0, 600, 600])
    slab, times = SOUND.replace(front=tj.Robin(10, 20, sun)), np.linspace(0, 43200, 289)
    solution = tj.solve_volume(slab, tj.Void(np.ones((2, 2)), 0.02, 0.05, AIR), 0.05, times)
    assert abs(solution.surface[:, 0, 0] - front(hollow(slab, 0.02, 0.05, AIR), times)).max() < 0.03


def test_water_that_would_freeze_in_a_void_is_refused():
    wall = tj.Slab([tj.Layer(1, CONCRETE)], tj.Robin(20, -15), tj.Flux(0), 2, 86400)
    with pytest.raises(tj.InputError, match="cannot freeze water"):
        tj.solve_disc(wall, 0.2, 0.05, 0.05, WATER, [86400])
