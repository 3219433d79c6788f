from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from thermojax import pinn
from thermojax.pinn.least_squares import BlockRows, factor, solve_dual, solve_primal

WIDTHS = [5, 5, 5, 2]
PATTERN = [(0,), (1,), (2,), (0, 1), (1, 2), (0, 2), (1, 3)]


@jax.jit
def solved(rows, damping, gradient):
    factored = factor(rows, damping)
    return factored.step(), factored.minimum, factored.precondition(gradient)


def drawn(random):
    """Rows of blocks, and their dense Jacobian."""
    rows = [
        BlockRows({i: random.normal(size=(4, WIDTHS[i])) for i in keys}, random.normal(size=4))
        for keys in PATTERN
    ]
    dense = [[blocks.get(i, np.zeros((4, w))) for i, w in enumerate(WIDTHS)] for blocks, _ in rows]
    return rows, np.block(dense)


@given(st.integers(0, 10**6))
def test_block_elimination_agrees_with_a_dense_solve(seed):
    random = np.random.default_rng(seed)
    rows, jacobian = drawn(random)
    damping, gradient = ([random.uniform(0.01, 1, width) for width in WIDTHS] for _ in range(2))
    matrix = np.vstack([jacobian, np.diag(np.concatenate(damping))])
    truth, minimum, *_ = np.linalg.lstsq(
        matrix, -np.concatenate([*(part.values for part in rows), np.zeros(17)])
    )

    step, found, preconditioned = solved(rows, damping, gradient)
    np.testing.assert_allclose(np.concatenate(step), truth, atol=1e-10)
    np.testing.assert_allclose(found, minimum[0])
    np.testing.assert_allclose(matrix.T @ matrix @ np.concatenate(preconditioned), np.concatenate(gradient))


@pytest.mark.parametrize("solve", [solve_primal, solve_dual])
def test_a_damped_step_and_its_correction_agree_with_a_dense_solve(solve):
    random, damping = np.random.default_rng(0), 0.3
    rows, jacobian = drawn(random)
    trial, values = [random.normal(size=width) for width in WIDTHS], [random.normal(size=4) for _ in rows]

    def dense(residuals):
        return np.linalg.lstsq(np.vstack([jacobian, damping * np.eye(17)]), -np.r_[residuals, np.zeros(17)])

    @jax.jit
    def found(rows):
        solution = solve(rows, damping)
        return solution.step, solution.minimum, solution.correct(trial, values)

    step, minimum, corrected = found(rows)
    truth, least, *_ = dense(np.concatenate([part.values for part in rows]))
    np.testing.assert_allclose(np.concatenate(step), truth, atol=1e-10)
    np.testing.assert_allclose(minimum, least[0])
    shifted = np.concatenate(values) - jacobian @ np.concatenate(trial)
    np.testing.assert_allclose(np.concatenate(corrected), dense(shifted)[0], atol=1e-10)


class Wave(pinn.Problem):
    """u' = 6 cos 6x and u(0) = 0."""

    def boxes(self):
        return [pinn.Box((pinn.Axis(0.0, 1.0),))]

    def terms(self):
        def slope(site, u):
            return pinn.derivative(u, 0)(*site.point) / 6 - jnp.cos(6 * site.point[0])

        start = pinn.Term("start", lambda site, u: u(0.0), [(0,)], (1,))
        return [pinn.Term("slope", slope, [(0,)], (40,)), start]


@pytest.mark.parametrize(("width", "depth", "weights"), [(8, 2, 97), (224, 3, 101_473)])
@pytest.mark.slow(after=1)
def test_gauss_newton_trains_every_weight_in_few_steps(width, depth, weights):
    network, x = partial(pinn.MLP, width=width, depth=depth, inputs=1), np.linspace(0, 1, 101)
    trained = pinn.train(Wave(), network, pinn.GaussNewton(steps=30), tolerance=1e-6)
    assert trained.model.networks.size == weights
    np.testing.assert_allclose(trained.model.evaluate(x[None])[0], np.sin(6 * x), atol=1e-5)
