"""Optimisers, extra terms, divergence and resuming, with a network of the user's own."""

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import thermojax as tj
from benchmarks.dam import score
from thermojax import pinn

ADAM = optax.adam(1e-2)


class Tanh(nnx.Module):
    def __init__(self, *, rngs):
        self.hidden, self.last = nnx.Linear(2, 20, rngs=rngs), nnx.Linear(20, 1, rngs=rngs)

    def __call__(self, point):
        return self.last(jnp.tanh(self.hidden(point)))


class Relaxation(pinn.Problem):
    """du/dt = -rate u from u = 1."""

    rate: float = 2.0

    def boxes(self):
        return [pinn.Box((pinn.Axis(0.0, 1.0), pinn.Axis(0.0, 1.0)), offset=1.0, pinned=1.0)]

    def terms(self):
        def equation(site, u):
            return pinn.derivative(u, 1)(*site.point) + self.rate * u(*site.point)

        return [pinn.Term("equation", equation, [(0,)], (4, 12))]


class Redrawn:
    every = 2

    def draw(self, shape, random, residual):
        return random.random((np.prod(shape), len(shape)))


def error(trained):
    t = np.linspace(0, 1, 11)
    return abs(trained.model.evaluate(np.full((1, 1), 0.5), t) - np.exp(-2 * t)).max()


def test_a_small_tanh_network_with_all_else_default(dam, dam_field):
    x, t, truth = dam_field
    solution = tj.solve(dam, tj.MSPINN(network=Tanh))
    assert score(solution.temperature(x, t), truth)["relative_l2"] < 1e-4


def test_stages_run_in_turn_and_each_gains():
    stages = [pinn.Descent(ADAM, 200), pinn.lbfgs(200)]
    trained = pinn.train(Relaxation(), Tanh, stages)
    assert list(trained.history["step"]) == [200, 300, 400]
    assert trained.history["loss"][-1] < trained.history["loss"][0] / 30
    assert error(trained) < 1e-3


def test_a_callback_can_end_training():
    trained = pinn.train(Relaxation(), Tanh, ADAM, callbacks=[lambda progress: progress.step >= 400])
    assert trained.history["step"][-1] == 400


def test_an_interrupted_training_resumes_to_the_same_result(tmp_path):
    def train(**options):
        stages = [pinn.Descent(ADAM, 150, per_round=50), pinn.Descent(ADAM, 100, per_round=50)]
        return pinn.train(Relaxation(), Tanh, stages, sampler=Redrawn(), **options)

    def interrupt(progress):
        seen.append(progress.step)
        if progress.step in (100, 150):
            raise KeyboardInterrupt

    path, seen = tmp_path / "state.h5", []
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            train(checkpoint=path, callbacks=[interrupt])
    resumed, whole = train(checkpoint=path, callbacks=[interrupt]), train()
    assert seen == [50, 100, 150, 200, 250]
    np.testing.assert_array_equal(resumed.history["loss"], whole.history["loss"])
    assert error(resumed) == error(whole) == error(train(checkpoint=path, callbacks=[interrupt]))
    assert len(seen) == 5


def test_a_checkpoint_of_other_settings_is_refused(tmp_path):
    path = tmp_path / "state.h5"
    pinn.train(Relaxation(), Tanh, pinn.Descent(ADAM, 10), checkpoint=path)
    before = path.read_bytes()
    for problem, optimiser in [(Relaxation(3.0), ADAM), (Relaxation(), optax.adam(2e-2))]:
        with pytest.raises(tj.InputError, match="another problem or other settings"):
            pinn.train(problem, Tanh, pinn.Descent(optimiser, 10), checkpoint=path)
    assert path.read_bytes() == before


def test_a_checkpoint_from_before_an_edit_of_the_network_is_refused(tmp_path, monkeypatch):
    def train():
        return pinn.train(Relaxation(), Tanh, pinn.Descent(ADAM, 10), checkpoint=tmp_path / "state.h5")

    train()
    monkeypatch.setattr(Tanh, "__call__", lambda self, point: self.last(jnp.sin(self.hidden(point))))
    with pytest.raises(tj.InputError, match="other settings"):
        train()


def test_a_slab_resumes_between_its_windows(dam, tmp_path):
    def interrupt(progress):
        if progress.window == 0:
            raise KeyboardInterrupt

    solver = tj.MSPINN(checkpoint=tmp_path / "state.h5", callbacks=[interrupt])
    with pytest.raises(KeyboardInterrupt):
        tj.solve(dam, solver)
    resumed, whole = (tj.solve(dam, one).temperature([0, 0.2], [900, 4e4]) for one in (solver, tj.MSPINN()))
    np.testing.assert_array_equal(resumed, whole)


def test_a_diverged_training_names_its_cause_and_keeps_its_best_state():
    stages = [pinn.Descent(ADAM, 400), pinn.Descent(optax.sgd(1e3), 400)]
    with pytest.raises(pinn.TrainingError, match=r"Descent diverged by step 600: .*smaller step") as caught:
        pinn.train(Relaxation(), Tanh, stages)
    assert error(caught.value.run) == error(pinn.train(Relaxation(), Tanh, stages[0])) < 0.05


def test_extra_terms_enter_the_loss():
    slab = tj.Slab([tj.Layer(0.1, tj.CONCRETE)], tj.Flux(0), tj.Flux(0), tj.Profile([0, 0.1], [10, 30]), 1e5)
    pull = pinn.Residual("pull", lambda temperature, x, t: temperature(x, t) - 25, weight=1e8, side="back")
    data = pinn.Measurements(0, [5e4, 7e4], [12, np.nan], weight=1e8)
    run = tj.MSPINN(optimiser=pinn.LastLayer(), residuals=[pull, data], windows=1).train(slab)
    np.testing.assert_allclose(run.field.temperature([0, 0.1], [5e4]), [[12, 25]], atol=0.1)
    assert "misses the tolerance" in run.failure


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"network": lambda rngs: nnx.Linear(2, 3, rngs=rngs)}, r"to \(1,\), not to \(3,\)"),
        ({"network": lambda rngs: jnp.tanh}, "must return an nnx.Module"),
        ({"optimiser": pinn.GaussNewton}, "optimiser must be"),
        ({"network": pinn.MLP(nnx.Rngs(0))}, "not a module"),
        ({"network": lambda rngs: nnx.Linear(3, 1, rngs=rngs)}, r"fails on a point of shape \(2,\)"),
        ({"weighting": pinn.NTK}, "weighting must be an object"),
        ({"callbacks": print}, "callbacks must be a list"),
        ({"optimiser": "adam"}, "optimiser must be"),
        ({"tolerance": 0}, "between 0 and 1"),
        ({"residuals": [pinn.Measurements(2.0, [100], [20])]}, "x must be between 0 and 1 m"),
    ],
)
def test_bad_parts_are_named(dam, options, message):
    with pytest.raises(tj.InputError, match=message):
        tj.solve(dam, tj.MSPINN(**options))
