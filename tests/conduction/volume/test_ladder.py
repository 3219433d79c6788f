import jax
import numpy as np
import pytest

from thermojax.conduction.volume.ladder import by_elimination, by_reduction


@pytest.mark.parametrize("method", [by_elimination, by_reduction])
@pytest.mark.parametrize("count", [1, 8, 13])
def test_a_ladder_matches_a_dense_solve(method, count):
    ground, link, load = np.random.default_rng(count).lognormal(0, 3, (3, count, 2))
    found = jax.jit(method, static_argnums=3)(ground, link, load, lambda g, q: (g, q))
    for g, k, q, temperature in zip(ground.T, link.T, load.T, found.T, strict=True):
        matrix = np.diag(g + k + np.r_[0, k[:-1]]) - np.diag(k[:-1], 1) - np.diag(k[:-1], -1)
        np.testing.assert_allclose(temperature, np.linalg.solve(matrix, q), rtol=1e-9)
