"""Several outputs, time windows and comparisons on problems of the user's own, against closed forms."""

from functools import partial
from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import thermojax as tj
from thermojax import pinn
from thermojax.pinn.model import initialise

T = np.linspace(0, 20, 41)[::-1, None]
CUBICS = partial(pinn.Polynomials, degrees=3)


class Rotation(pinn.Problem):
    """(cos t, sin t), with one reading of it."""

    outputs = 2

    def boxes(self):
        return [pinn.Box((pinn.Axis(0.0, 20.0),))]

    def terms(self):
        def equation(site, u):
            return pinn.derivative(u, 0)(*site.point) - jnp.array([-1, 1]) * u(*site.point)[::-1]

        reading = pinn.Points(np.array([[[7.0]]]), np.cos([[7.0]]))
        return [
            pinn.Term("equation", equation, [(0,)], (24,)),
            pinn.Term("start", lambda site, u: u(*site.point) - jnp.array([1, 0]), [(0,)], ("low",)),
            pinn.Term("end", lambda site, u: u(*site.point)[1] - np.sin(20), [(0,)], ("high",)),
            pinn.Term("reading", lambda site, u: u(*site.point)[0] - site.data, [(0,)], reading),
        ]


ROTATION = pinn.Reference(Rotation(), T, np.c_[np.cos(T), np.sin(T)])


def test_windows_carry_two_outputs_further_than_one_network_reaches(tmp_path):
    network = partial(pinn.Polynomials, degrees=12)
    train = partial(pinn.train, Rotation(), network, pinn.LastLayer(), checkpoint=tmp_path / "state.h5")
    trained = train(windows=8)
    assert ROTATION.relative_error(trained) < 1e-9
    assert (trained.parameters, trained.steps) == (26, 8)
    np.testing.assert_array_equal(train(windows=8)(T), trained(T))
    with pytest.raises(tj.InputError, match="other settings"):
        train(windows=4)
    with pytest.raises(tj.InputError, match=r"\[21\] is outside"):
        trained([[1], [21]])
    with pytest.raises(tj.InputError, match=r"array \[point, 1\]"):
        trained([1, 2])


@pytest.mark.parametrize("inputs", [1, 2, 3, 4])
@pytest.mark.parametrize(
    "network",
    [pinn.MLP, pinn.FourierFeatures, pinn.ModifiedMLP, pinn.PirateNet, pinn.Sines, pinn.Polynomials],
)
def test_networks_take_their_sizes_from_the_problem(network, inputs):
    module = initialise(network, 1, 0, inputs, 3).module(0)
    assert nnx.eval_shape(lambda: module(jnp.zeros(inputs))).shape == (3,)


def test_a_comparison_scores_recipes_and_anything_that_solves():
    def off_by_a_tenth(points):
        return 1.1 * np.c_[np.cos(points), np.sin(points)]

    def fail(run, problem):
        raise pinn.TrainingError("it gave up", run)

    variants = {
        "adam": pinn.Recipe(CUBICS, pinn.Descent(optax.adam(1e-2), per_round=3)),
        "own": SimpleNamespace(solve=lambda problem: off_by_a_tenth),
        "best": SimpleNamespace(solve=partial(fail, off_by_a_tenth)),
        "none": SimpleNamespace(solve=partial(fail, None)),
    }
    adam, own, best, none = pinn.compare(variants, ROTATION, seconds=1e-6, cold=False).trials
    assert (adam.steps, adam.parameters, len(adam.curve)) == (3, 8, 2)
    assert adam.relative_error == pytest.approx(1, abs=0.05)
    assert [own.relative_error, best.relative_error] == pytest.approx([0.1, 0.1])
    assert np.isnan(none.relative_error)
    assert best.failure == none.failure == "it gave up"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pinn.Reference(Rotation(), T, [1, 2]), "not of shapes"),
        (lambda: pinn.Reference(Rotation(), [[0]], [np.nan]), "values must be a finite"),
        (lambda: ROTATION.relative_error(np.cos), r"has shape \(41, 1\)"),
        (lambda: pinn.compare({"a": tj.MSPINN()}, ROTATION), "'a' cannot solve"),
        (lambda: pinn.compare({"a": tj.MSPINN()}, {"b": Rotation()}), "'b' must be a Slab or a Reference"),
        (lambda: pinn.train(Rotation(), CUBICS, pinn.LastLayer(), windows=0), "windows must be"),
        (
            lambda: pinn.train(Rotation(), partial(CUBICS, degrees=(3, 3)), pinn.LastLayer()),
            "one number or 1",
        ),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(tj.InputError, match=message):
        call()
