import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import k0

from thermojax.conduction.plate import Plate
from thermojax.errors import InputError


def patchy(seed, shape=(6, 9)):
    """Copper and laminate at random, and a source."""
    rng = np.random.default_rng(seed)
    kx, ky = 10 ** rng.uniform(-4, -1, (2, *shape))
    plate = Plate(1e-3, kx, ky, rng.uniform(5, 40, shape), rng.uniform(1e3, 5e3, shape))
    return plate, rng.uniform(0, 1e3, shape)


@pytest.mark.parametrize(("kx", "ky"), [(1e-3, 1e-3), (2e-3, 5e-4), (5e-4, 1.5e-3)])
def test_a_point_source_decays_as_k0(kx, ky):
    spacing, h, power, source = 1e-3, 20, 0.1, np.zeros((101, 121))
    source[50, 60] = power / spacing**2
    y, x = (np.mgrid[-50:51, -60:61] * spacing).astype(float)
    distance = np.sqrt(h * (x**2 / kx + y**2 / ky))
    ring = (distance > 1) & (distance < 3)
    exact = power / (2 * np.pi * np.sqrt(kx * ky)) * k0(distance[ring])
    np.testing.assert_allclose(Plate(spacing, kx, ky, h).steady(source)[ring], exact, rtol=0.015)


def test_a_cosine_of_heat_follows_its_closed_form_at_second_order():
    count, spacing, k, h, c = 40, 1e-3, 2e-3, 20, 3000
    wave = np.cos(np.pi * (np.arange(count) + 0.5) / count)[None]
    rate = (h + k * (2 * np.sin(np.pi / (2 * count)) / spacing) ** 2) / c
    exact = 500 * wave / (c * rate) * -np.expm1(-rate * 100)
    plate = Plate(spacing, k, 1, h, c)
    coarse, fine = (np.abs(plate.transient(500 * wave, [100], steps=n)[0] - exact).max() for n in (8, 16))
    assert fine < 2e-3
    assert coarse / fine == pytest.approx(4, rel=0.05)


def test_an_even_plate_heats_as_one_lump():
    times = np.array([0, 1, 30, 150, 600])
    rise = Plate(1e-3, 1e-3, 1e-3, 20, 3000).transient(np.full((3, 4), 400), times, initial=5, steps=32)
    np.testing.assert_allclose(rise[:, 1, 2], 20 - 15 * np.exp(-times / 150), atol=2e-3)


@given(st.integers(0, 10**6), st.integers(1, 7), st.integers(1, 7))
def test_the_heat_put_in_leaves_through_the_faces(seed, rows, columns):
    plate, source = patchy(seed, (rows, columns))
    rise = plate.steady(source)
    assert (plate.h * rise).sum() == pytest.approx(source.sum(), rel=1e-9)
    assert rise.min() > 0
    np.testing.assert_allclose(plate.transient(source, [1e6])[0], rise, rtol=1e-6)
    stored = (plate.capacity * plate.transient(source, [0.01])[0]).sum()
    assert stored == pytest.approx(0.01 * source.sum(), rel=1e-3)


def test_jit_and_vmap_in_float32_agree_with_the_host(float32):
    plate, source = patchy(0)
    times, sources = np.array([0.0, 5, 60]), np.stack([source, source[::-1]])
    found = jax.jit(jax.vmap(Plate.transient, (None, 0, None)))(plate, sources, times)
    np.testing.assert_allclose(found, [plate.transient(each, times) for each in sources], atol=1e-4)


def test_gradients_match_finite_differences():
    plate, source = patchy(1)

    def corner(scales):
        kx, h, spacing = plate.conductance_x * scales[0], plate.h * scales[1], plate.spacing * scales[2]
        return plate.replace(conductance_x=kx, h=h, spacing=spacing).steady(source * scales[3])[0, 0]

    differences = [(corner(1 + step) - corner(1 - step)) / 2e-4 for step in 1e-4 * np.eye(4)]
    np.testing.assert_allclose(jax.jit(jax.grad(corner))(jnp.ones(4)), differences, rtol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p, q: p.replace(h=0), "h must be positive"),
        (lambda p, q: p.steady(q[1:]), "conductance_x has shape"),
        (lambda p, q: p.steady(q[0]), "source must be an array"),
        (lambda p, q: p.steady(q * np.nan), "source must be a finite"),
        (lambda p, q: p.transient(q, [2, 1]), "times must be strictly increasing"),
        (lambda p, q: p.transient(q, []), "one or more seconds"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call(*patchy(0))
