"""DeepXDE on any `HeatEquation`, compiled by JAX: Adam, then L-BFGS. Needs float64 turned on."""

import time
from dataclasses import dataclass
from functools import partial

import jax
from jax.flatten_util import ravel_pytree
from scipy.optimize import minimize

from benchmarks.peers import deepxde_pinn
from benchmarks.peers.collocation import Collocation, Trained

dde, _ = deepxde_pinn.load("jax")


@dataclass(frozen=True)
class Variant:
    budget_s: float

    def solve(self, equation):
        deadline, sites = time.perf_counter() + self.budget_s, Collocation(equation, 1536, 384)

        def residuals(_, outputs):
            """The conditions too, since under JAX a boundary operator cannot differentiate."""
            return [
                jax.vmap(partial(sites.residual, n, outputs[1]))(rows) for n, rows in enumerate(sites.rows)
            ]

        dde.config.set_random_seed(0)
        network = dde.nn.FNN([sites.inputs, 32, 32, 32, sites.regions], "tanh", "Glorot normal")
        network.apply_feature_transform(sites.scaled)
        box = dde.geometry.Hypercube(sites.low, sites.high)
        model = dde.Model(
            dde.data.PDE(box, residuals, [], num_domain=1, train_distribution="pseudo"), network
        )
        model.compile("adam", lr=3e-3, verbose=0)
        model.train(iterations=200, display_every=10**9, verbose=0)

        # On JAX it has no L-BFGS, so its loss goes to SciPy's, as it does on TensorFlow 1.
        start, unravel = ravel_pytree(model.params)

        @jax.jit
        @jax.value_and_grad
        def loss(weights):
            return model.outputs_losses_train(unravel(weights), model.data.train_x, None)[1].sum()

        def watch(_):
            if time.perf_counter() > deadline:
                raise StopIteration

        options = {"maxcor": 50, "ftol": 0, "gtol": 0, "maxiter": 10**9, "maxfun": 10**9}
        found = minimize(loss, start, method="L-BFGS-B", jac=True, callback=watch, options=options)
        return Trained(sites, partial(network.apply, unravel(found.x)[0]), start.size)
