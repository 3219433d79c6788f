"""jinns on the folded dam: three networks with √t as their time input. Needs float64 turned on."""

import time
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import jinns
import jinns.validation
import numpy as np
import optax
from jax.experimental import io_callback

from benchmarks.peers import folded

WALL = folded.Wall()
ROOT_TIME, XI = 0, 1


def _derivative(function, axis):
    return lambda point: jax.jvp(function, (point,), (jnp.eye(2)[axis],))[1]


class _Heat(jinns.loss.PDENonStatio):
    def equation(self, point, network, params):
        def u(point):
            return network(point, params)

        rate, curvature = _derivative(u, ROOT_TIME), _derivative(_derivative(u, XI), XI)
        return jnp.stack(WALL.heat(rate(point), curvature(point), pace=2 * point[ROOT_TIME]))


class _Ends(jinns.loss.BoundaryConditionAbstract):
    def equation_u(self, points, network, params):
        def u(point):
            return network(point, params)

        (zero, one), slope = points.T, _derivative(u, XI)
        front, *jumps = WALL.at_zero(u(zero), slope(zero))
        front -= folded.air(zero[ROOT_TIME] ** 2, jnp)
        return jnp.stack([front, *jumps]), jnp.stack(WALL.at_one(u(one), slope(one)))

    def equation_f(self, points, params, gridify=False):
        return jnp.zeros(3), jnp.zeros(2)


class Watcher(jinns.validation.AbstractValidationModule):
    """Hands the weights to the host, which says whether to stop."""

    call_every: int = eqx.field(kw_only=True)
    stop: Callable = eqx.field(kw_only=True, static=True)

    def __call__(self, params):
        flag = jax.ShapeDtypeStruct((), bool)
        stop = io_callback(lambda weights: np.bool_(self.stop(weights)), flag, jax.tree.leaves(params))
        return self, stop, jnp.array(0.0), True


def _constrain(point, outputs, params):
    """The initial temperature and the held back face, built in."""
    return point[ROOT_TIME] ** 2 * outputs * jnp.array([1.0, 1.0, 1 - point[XI]])


def _predict(weights):
    """The networks at the scored points. NumPy keeps this out of the compilation that jinns is timed on."""
    fraction, xi = folded.scored_points()
    weights, outputs = (np.asarray(array) for array in weights), []
    for mask in (fraction, fraction, fraction * (1 - xi)):
        signal = 2 * np.column_stack([np.sqrt(fraction), xi]) - 1
        for activation in (np.tanh, np.tanh, np.ravel):
            signal = activation(signal @ next(weights).T + next(weights))
        outputs.append(mask * signal)
    return outputs


def _train(seed, width, interior, boundary, optimiser, watcher):
    weights_key, points_key = jax.random.split(jax.random.PRNGKey(seed))
    linear, tanh = eqx.nn.Linear, (jnp.tanh,)
    network, weights = jinns.nn.PPINN_MLP.create(
        key=weights_key,
        eqx_list_list=3 * [((linear, 2, width), tanh, (linear, width, width), tanh, (linear, width, 1))],
        eq_type="PDENonStatio",
        input_transform=lambda point, params: 2 * point - 1,
        output_transform=_constrain,
    )
    params = jinns.parameters.Params(nn_params=weights, eq_params={})
    square = {"dim": 1, "min_pts": (0.0,), "max_pts": (1.0,), "tmin": 0.0, "tmax": 1.0}
    points = jinns.data.CubicMeshPDENonStatio(
        key=points_key, n=interior, nb=boundary, ni=4, method="uniform", **square
    )
    loss = jinns.loss.LossPDENonStatio(
        u=network,
        dynamic_loss=_Heat(),
        boundary_condition=_Ends(),
        params=params,
        loss_weights=jinns.loss.LossWeightsPDENonStatio(dyn_loss=1.0, boundary_loss=1.0),
    )
    result = jinns.solve(
        n_iter=200_000,
        init_params=params,
        data=points,
        loss=loss,
        optimizer=optimiser,
        validation=watcher,
        verbose=False,
    )
    jax.block_until_ready(result[0])


def trace(seed: int, budget_s: float, target: float = 0.0) -> list[list[float]]:
    """Seconds and relative L2 error during natural gradient descent, compilation included."""
    progress = folded.Trace(budget_s, target)
    search = optax.scale_by_backtracking_linesearch(max_backtracking_steps=15)
    optimiser = jinns.optimizers.vanilla_ngd(gram_reg=1e-9, linesearch=search)
    watcher = Watcher(call_every=2, stop=lambda weights: progress.record(lambda: _predict(weights)))
    _train(seed, 12, 512, 256, optimiser, watcher)
    return progress.points


def adam_rate(steps: int = 200, repeats: int = 5) -> float:
    """Adam steps a second in the best of several stretches, with the usual network and points."""
    stamps = []

    def stop(weights):
        stamps.append(time.perf_counter())
        return len(stamps) > repeats

    _train(0, 16, 600, 128, optax.adam(2e-3), Watcher(call_every=steps, stop=stop))
    return float(steps / np.diff(stamps).min())
