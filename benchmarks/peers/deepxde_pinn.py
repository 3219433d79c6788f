"""DeepXDE on the folded dam, with three networks. It fixes its backend on import: use one a process."""

import importlib
import os
import time

import numpy as np

from benchmarks.peers import folded

BACKENDS = {"pytorch": "torch", "jax": "jax.numpy"}
WALL = folded.Wall()
XI, TIME = 0, 1
LAYERS = range(3)


def load(backend):
    """DeepXDE, and its backend's array library."""
    os.environ["DDE_BACKEND"] = backend
    if backend == "pytorch" and importlib.import_module("benchmarks.peers.torch_device").DEVICE == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # or DeepXDE would take any GPU that it finds
    import deepxde as dde

    if dde.backend.backend_name != backend:
        raise RuntimeError(f"DeepXDE already runs on {dde.backend.backend_name} in this process")
    dde.config.set_default_float("float64")
    library = importlib.import_module(BACKENDS[backend])
    if backend == "pytorch":
        library.set_num_threads(1)
        importlib.import_module("torch._dynamo")  # the first optimiser would import it, on the clock
    return dde, library


def _model(dde, library, seed):
    dde.config.set_random_seed(seed)
    ends = {}

    def values(result):
        """Under JAX, outputs and derivatives come paired with the function that gives them."""
        return result[0] if isinstance(result, tuple) else result

    def heat(points, outputs):
        def derivative(axis):
            return [values(dde.grad.jacobian(outputs, points, i=layer, j=axis)) for layer in LAYERS]

        # The ends are worked out here because, under JAX, a boundary operator cannot differentiate.
        u, slope = [values(outputs)[:, layer : layer + 1] for layer in LAYERS], derivative(XI)
        front, *jumps = WALL.at_zero(u, slope)
        ends[0] = [front - folded.air(points[:, TIME:], library), *jumps]
        ends[1] = WALL.at_one(u, slope)
        curvature = [values(dde.grad.hessian(outputs, points, component=n, i=XI, j=XI)) for n in LAYERS]
        return WALL.heat(derivative(TIME), curvature)

    def condition(xi, index):
        return dde.icbc.OperatorBC(
            square, lambda *_: ends[xi][index], lambda point, on_edge: on_edge and np.isclose(point[XI], xi)
        )

    def constrain(points, outputs):
        held = (1 - points[:, :TIME]) * outputs[:, 2:]
        return points[:, TIME:] * library.concatenate([outputs[:, :2], held], axis=1)

    square = dde.geometry.GeometryXTime(dde.geometry.Interval(0, 1), dde.geometry.TimeDomain(0, 1))
    conditions = [condition(xi, index) for xi, count in enumerate((3, 2)) for index in range(count)]
    network = dde.nn.PFNN([2, [16] * 3, [16] * 3, 3], "tanh", "Glorot normal")
    network.apply_feature_transform(lambda points: 2 * points - 1)
    network.apply_output_transform(constrain)
    model = dde.Model(dde.data.TimePDE(square, heat, conditions, num_domain=600, num_boundary=128), network)
    model.compile("adam", lr=2e-3, verbose=0)
    return model


def _train(dde, model, iterations, every, stop):
    """Train, asking `stop()` each time so many more steps are done."""

    class Watcher(dde.callbacks.Callback):
        due = 0

        def on_epoch_end(self):
            if model.train_state.step >= self.due:
                self.due = model.train_state.step + every
                model.stop_training = stop()

    model.train(iterations=iterations, display_every=10**9, callbacks=[Watcher()], verbose=0)


def trace(seed: int, budget_s: float, target: float = 0.0) -> list[list[float]]:
    """Seconds and relative L2 error during Adam and then L-BFGS, on PyTorch: its JAX has no L-BFGS."""
    dde, library = load("pytorch")
    points = np.column_stack(folded.scored_points()[::-1])
    progress = folded.Trace(budget_s, target)
    model = _model(dde, library, seed)

    def stop():
        return progress.record(lambda: model.predict(points).T)

    _train(dde, model, 3000, 50, stop)
    if not progress.finished:
        dde.optimizers.set_LBFGS_options(maxiter=10**6, gtol=0)
        dde.optimizers.LBFGS_options.update(iter_per_step=100, fun_per_step=125)
        model.compile("L-BFGS", verbose=0)
        _train(dde, model, None, 1, stop)
    return progress.points


def adam_rate(backend: str = "pytorch", steps: int = 200, repeats: int = 5) -> float:
    """Adam steps a second in the best of several stretches, with the usual network and points."""
    dde, library = load(backend)
    model, stamps = _model(dde, library, 0), []

    def stop():
        if backend == "jax":
            importlib.import_module("jax").block_until_ready(model.params)
        stamps.append(time.perf_counter())
        return len(stamps) > repeats

    _train(dde, model, steps * (repeats + 1), steps, stop)
    return float(steps / np.diff(stamps).min())
