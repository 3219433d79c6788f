import os
import signal
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

from thermojax.errors import ComputationError, InputError
from thermojax.learning import Examples, Plan, initialise, train

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(48, 3))
Y = X @ [[2.0], [-1.0], [0.5]] + 3 + 0.1 * RANDOM.normal(size=(48, 1))


def line(rngs):
    return nnx.Linear(3, 1, rngs=rngs)


class Noisy(nnx.Module):
    def __init__(self, rngs):
        self.norm, self.drop, self.out = nnx.BatchNorm(3, rngs=rngs), nnx.Dropout(0.1, rngs=rngs), line(rngs)

    def __call__(self, x):
        return self.out(self.drop(self.norm(x)))


def squares(model, batch, key):
    return jnp.mean((model(batch[0]) - batch[1]) ** 2)


def jitter(key, example):
    return example[0] + 0.01 * jax.random.normal(key, (3,), jnp.float32), example[1]


def numbers(model):
    return np.concatenate([np.ravel(x) for x in jax.tree.leaves(nnx.state(model, nnx.Not(nnx.RngState)))])


@pytest.mark.parametrize("kind", ["host", "device", "on demand"])
def test_it_finds_the_least_squares_line(kind):
    data = {
        "host": (X, Y),
        "device": (jnp.asarray(X), jnp.asarray(Y)),
        "on demand": Examples(48, lambda rows: (X[rows], Y[rows])),
    }[kind]
    model, shares = initialise(line), []
    history = train(model, squares, data, Plan(150, 48, 0.3, 0), progress=lambda _, s: shares.append(s))
    truth, residual, *_ = np.linalg.lstsq(np.c_[np.ones(48), X], Y)
    np.testing.assert_allclose(numbers(model), truth[:, 0], atol=0.01)
    assert history.training[-1] == pytest.approx(residual[0] / 48, rel=0.02)
    assert shares == sorted(shares) and shares[-1] == 1


def test_it_stops_early_and_keeps_the_best_epoch():
    model, other = initialise(line), (X[:13], Y[:13] / 2)  # best when halfway there
    history = train(model, squares, (X, Y), Plan(60, 8, 0.05, patience=3), validation=other)
    assert 0 < history.best_epoch == history.validation.argmin() == len(history.training) - 4
    assert squares(model, other, None) == pytest.approx(history.validation.min(), rel=1e-5)


@pytest.fixture
def interruptible():
    """A process that a shell started in the background ignores SIGINT."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_an_interrupted_training_ends_where_an_unbroken_one_does(tmp_path, interruptible):
    path, plan = tmp_path / "run.h5", Plan(4, 8, 0.05, warmup=0.2, clip=1)

    def run(data=(X, Y), loss=squares, **options):
        model = initialise(Noisy)
        history = train(model, loss, data, plan, validation=(X[:8], Y[:8]), augment=jitter, **options)
        return numbers(model), history

    def interrupt(_, share):
        if share == 8 / 24:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        run(checkpoint=path, progress=interrupt)
    with pytest.raises(InputError, match="other data or settings"):
        run((X, -Y), checkpoint=path)
    with pytest.raises(InputError, match="other data or settings"):
        run(loss=lambda *arguments: 2 * squares(*arguments), checkpoint=path)
    (resumed, history), (whole, unbroken) = run(checkpoint=path), run()
    assert history.resumed_at == 9 and not path.exists()
    np.testing.assert_array_equal(resumed, whole)
    np.testing.assert_array_equal(history.training, unbroken.training)


def test_frozen_layers_keep_their_weights_and_statistics():
    model = initialise(Noisy)
    norm, out = numbers(model.norm), numbers(model.out)
    plan = Plan(1, 8, optax.constant_schedule(0.1), optimiser=optax.sgd)
    train(model, squares, (X, Y), plan, trainable=nnx.PathContains("out"))
    np.testing.assert_array_equal(numbers(model.norm), norm)
    assert abs(numbers(model.out) - out).min() > 0.01
    np.testing.assert_array_equal(model(X), model(X))  # no dropout afterwards


def test_several_devices_give_the_answer_of_one():
    program = (
        "import runpy, sys; globals().update(runpy.run_path(sys.argv[1])); model = initialise(Noisy); "
        "train(model, squares, (X, Y), Plan(2, 8, 0.05), validation=(X[:7], Y[:7]), augment=jitter); "
        "print(jax.device_count(), *numbers(model))"
    )
    settings = {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu", "JAX_ENABLE_X64": "1"}
    printed = subprocess.check_output([sys.executable, "-c", program, __file__], env=os.environ | settings)
    count, *shared = map(float, printed.split())
    model = initialise(Noisy)
    with jax.default_matmul_precision("highest"):
        train(model, squares, (X, Y), Plan(2, 8, 0.05), validation=(X[:7], Y[:7]), augment=jitter)
    assert count == 4
    np.testing.assert_allclose(shared, numbers(model), atol=1e-4)


def test_a_diverged_training_fails_and_leaves_the_model():
    model = initialise(line)
    before = numbers(model)
    with pytest.raises(ComputationError, match="loss is nan in epoch 1"):
        train(model, squares, (X, Y * np.nan), Plan(1, 48))
    np.testing.assert_array_equal(numbers(model), before)


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        ((X, Y[:5]), {}, "same number of rows"),
        ((X[:0], Y[:0]), {}, "no examples"),
        ((X, Y), {"patience": 2}, "needs validation"),
        ((X, Y), {"epochs": 0}, "epochs must be"),
        ((X, Y), {"learning_rate": -1}, "learning_rate must be"),
    ],
)
def test_bad_input(data, settings, message):
    with pytest.raises(InputError, match=message):
        train(None, squares, data, Plan(**settings))
