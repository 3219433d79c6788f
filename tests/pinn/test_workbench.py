"""Problems, networks and optimisers of the user's own, and the inverse PINN, against closed forms."""

from pathlib import Path

import jax
import numpy as np
import optax
import pytest
from flax import nnx

import thermojax as tj
from thermojax import cases, pinn


class Line(pinn.Problem):
    """u'' = 0, with u(0) = 1 and u(1) = 0.25."""

    is_linear = True

    def boxes(self):
        return [pinn.Box((pinn.Axis(0.0, 1.0),))]

    def terms(self):
        def equation(site, u):
            return pinn.derivative(pinn.derivative(u, 0), 0)(*site.point)

        return [
            pinn.Term("pde", equation, [(0,)], (24,)),
            pinn.Term("left", lambda site, u: u(*site.point) - 1, [(0,)], ("low",)),
            pinn.Term("right", lambda site, u: u(*site.point) - 0.25, [(0,)], ("high",)),
        ]


class Positive(nnx.Module):
    def __init__(self, rngs):
        self.body = pinn.Polynomials(rngs, (12,))

    def __call__(self, point):
        return jax.nn.softplus(self.body(point))


def errors(trained):
    x = np.linspace(0, 1, 5)
    return trained.model.evaluate(x[None])[0] - (1 - 0.75 * x)


def test_a_side_in_one_dimension_is_a_point():
    trained = pinn.train(Line(), lambda rngs: pinn.Polynomials(rngs, (12,)), pinn.LastLayer())
    assert abs(errors(trained)).max() < 1e-10


def test_a_network_that_bends_its_output_reports_its_real_loss():
    early, settled = (pinn.train(Line(), Positive, pinn.LastLayer(steps)) for steps in (1, 12))
    assert early.history["loss"][-1] >= (errors(early)[[0, -1]] ** 2).sum() > 1e-4
    assert abs(errors(settled)).max() < 1e-5


def test_optax_sees_each_kernel_as_a_matrix(dam):
    def init(weights):
        shapes.update(leaf.shape for leaf in jax.tree.leaves(weights))
        raise KeyboardInterrupt

    shapes = set()
    with pytest.raises(KeyboardInterrupt):
        tj.MSPINN(network=pinn.MLP, optimiser=optax.GradientTransformation(init, None)).train(dam)
    assert shapes == {(2, 12), (12, 12), (12, 1), (12,), (1,)}


def unit_slab(values):
    return tj.Slab([tj.Layer(1, tj.Material(values["D"], 1, 1))], tj.Dirichlet(1), tj.Dirichlet(1), 0, 1)


@pytest.fixture(scope="module")
def centre():
    """The Fourier series in the middle of `unit_slab`, for D = 1."""
    t, n = np.linspace(0.02, 1, 25), np.arange(1, 400, 2)[:, None]
    modes = 4 / np.pi / n * np.sin(n * np.pi / 2) * np.exp(-((n * np.pi) ** 2) * t)
    return pinn.Measurements(0.5, t, 1 - modes.sum(0))


@pytest.mark.parametrize("guess", [1, 1e-3, 300])
@pytest.mark.slow(after=1)
def test_the_inverse_finds_the_diffusivity_from_any_guess(centre, guess):
    assert pinn.invert(unit_slab, {"D": guess}, centre).values["D"] == pytest.approx(1, abs=1e-5)


@pytest.mark.slow
def test_the_inverse_leaves_a_local_minimum():
    survey = Path(__file__).parents[2] / "examples" / "dam_survey"  # simulated with a void 6 cm deep
    fit = cases.fit_case(
        survey.with_suffix(".toml"), survey.with_suffix(".csv"), ["depth"], method="pinn"
    ).fit
    assert fit.values["depth"] == pytest.approx(0.06, abs=1e-3)


def test_an_unknown_that_the_measurements_cannot_see_is_named(centre):
    with pytest.raises(pinn.TrainingError, match="do not depend on unused"):
        pinn.invert(unit_slab, {"D": 1, "unused": 1}, centre)
