import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kstest, qmc

import thermojax as tj
from thermojax import pinn


def draw(sampler, shape, seed=0, residual=lambda points: points[:, 0]):
    return sampler.draw(shape, np.random.default_rng(seed), residual)


@given(
    st.sampled_from([pinn.QuasiRandom(), pinn.ResidualAdaptive(), pinn.ResidualAdaptive(power=50, floor=0)]),
    st.lists(st.integers(1, 6), min_size=1, max_size=3).map(tuple),
    st.integers(0, 1000),
)
def test_points_fill_the_cube_and_depend_on_the_generator_alone(sampler, shape, seed):
    points = draw(sampler, shape, seed)
    assert np.unique(points, axis=0).shape == (np.prod(shape), len(shape))
    assert ((points >= 0) & (points <= 1)).all()
    assert np.array_equal(points, draw(sampler, shape, seed))
    assert not np.array_equal(points, draw(sampler, shape, seed + 1))


def test_quasi_random_points_are_more_even_than_random_ones():
    expected_of_random = (1.25**2 - (13 / 12) ** 2) / 384
    assert qmc.discrepancy(draw(pinn.QuasiRandom(), (24, 16))) < expected_of_random / 20


@pytest.mark.parametrize(("power", "floor"), [(1, 1), (2, 0), (0, 1)])
def test_adaptive_points_follow_the_published_density(power, floor):
    x = draw(pinn.ResidualAdaptive(power=power, floor=floor, candidates=100), (3000,))[:, 0]
    assert kstest(x, lambda x: (x ** (power + 1) + floor * x) / (1 + floor)).pvalue > 0.01


@pytest.mark.parametrize("size", [0, np.nan, np.inf])
def test_a_residual_without_a_shape_gives_uniform_points(size):
    x = draw(pinn.ResidualAdaptive(), (500,), residual=lambda points: np.full(len(points), size))
    assert kstest(x[:, 0], "uniform").pvalue > 0.01


def test_bad_options_are_named():
    with pytest.raises(tj.InputError, match="every must be"):
        pinn.QuasiRandom(every=0)
    with pytest.raises(tj.InputError, match="floor must be"):
        pinn.ResidualAdaptive(floor=-1)
