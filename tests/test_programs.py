from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from jax.experimental.compilation_cache.compilation_cache import reset_cache

import thermojax as tj
from thermojax import learning, pinn, programs
from thermojax.conduction.finite_volume.solver import Checks
from thermojax.files import fingerprint


def test_equal_closures_share_a_program_and_others_do_not(compilations):
    def scaled(table):
        return programs.jit(lambda x: {"sum": (x * table).sum()})(np.ones(5000))["sum"]

    table = np.arange(5000.0)
    assert scaled(table) == table.sum()
    compilations.clear()
    assert scaled(table.copy()) == table.sum()
    assert not compilations
    assert scaled(np.where(table == 2500, 0, table)) == table.sum() - 2500


def test_callbacks_are_never_shared():
    for log in [], []:
        programs.jit(partial(jax.debug.callback, log.append))(1.0)
        jax.effects_barrier()
        assert log == [1.0]


def test_precision_derivatives_and_donation():
    double = programs.jit(lambda x, n: x * n, static_argnums=(1,), donate_argnums=(0,))
    assert double(given := jnp.ones(2), 2).dtype == np.float64
    assert given.is_deleted()
    assert jax.grad(double)(1.0, 3) == 3
    with jax.enable_x64(False):
        assert double(np.ones(2), 2).dtype == np.float32


def test_a_second_training_compiles_nothing(compilations):
    def trained(rate):
        model, x = nnx.Linear(1, 1, rngs=nnx.Rngs(0)), np.linspace(0, 1, 8)[:, None]
        plan = learning.Plan(epochs=2, batch_size=4, learning_rate=rate)
        return learning.train(model, lambda m, b, _: ((m(b) - b) ** 2).mean(), x, plan, validation=x).training

    first = trained(0.1)
    compilations.clear()
    assert np.array_equal(trained(0.1), first)
    assert not compilations
    assert not np.array_equal(trained(0.2), first)


def test_a_second_pinn_compiles_nothing(compilations):
    def trained():
        class Line(pinn.Problem):
            def boxes(self):
                return [pinn.Box([pinn.Axis(0.0, 1.0)])]

            def terms(self):
                return [pinn.Term("line", lambda site, u: u(*site.point) - site.point[0], [(0,)], (4,))]

        network = partial(pinn.MLP, width=2, depth=1)
        return pinn.train(Line(), network, pinn.Descent(optax.adam(0.1), 3))([[0.5]])

    first = trained()
    compilations.clear()
    assert trained() == first
    assert not compilations


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Calls a function as a new command would, and gives its result and whether it was traced."""

    def function(material, scale):
        traces.append(scale)
        return Checks(material.density * scale, None, {"a": [material.density]}, (material.density,))

    def call(material=tj.CONCRETE, scale=2):
        traces.clear()
        with programs.in_command():
            return programs.jit(function, static_argnums=(1,))(material, scale), bool(traces)

    traces = []
    monkeypatch.setattr(programs, "_described", partial(_as_if_own, programs._described, function))
    before = jax.config.jax_compilation_cache_dir, jax.config.jax_enable_compilation_cache
    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    jax.config.update("jax_enable_compilation_cache", True)
    yield call
    jax.config.update("jax_compilation_cache_dir", before[0])
    jax.config.update("jax_enable_compilation_cache", before[1])
    reset_cache()


def _as_if_own(described, function, thing):
    return "function" if thing is function else described(thing)


def test_a_stored_program_is_not_traced_again(command, tmp_path):
    assert command() == ((4800, None, {"a": [2400]}, (2400,)), True)
    result, traced = command(tj.CONCRETE.replace(density=1000))
    assert (result.error_estimate, traced) == (2000, False)
    (stored,) = tmp_path.glob("traced-*")
    stored.write_bytes(stored.read_bytes()[:-9])
    assert [command()[1], command()[1]] == [True, False]


def test_a_stored_program_goes_with_what_made_it(command, monkeypatch):
    command()
    assert command(scale=3)[1]
    with jax.enable_x64(False):
        assert command()[1]
    with jax.default_matmul_precision("highest"):
        assert command()[1]
    monkeypatch.setattr(np, "__version__", "99")
    assert command()[1]
    monkeypatch.setattr(fingerprint, "_package", lambda: 0)
    assert [command()[1], command()[1]] == [True, False]


def test_a_program_with_users_code_is_not_stored(command, tmp_path):
    command(tj.CONCRETE.replace(conductivity=lambda temperature: 2.0))
    assert not list(tmp_path.glob("traced-*"))
