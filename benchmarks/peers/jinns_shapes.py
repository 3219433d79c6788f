"""jinns on any `HeatEquation`, by natural gradient descent, with time as an axis. Needs float64 turned on."""

import time
from dataclasses import dataclass
from itertools import pairwise

import equinox as eqx
import jax
import jax.numpy as jnp
import jinns
import optax
from jinns.data._AbstractDataGenerator import AbstractDataGenerator

from benchmarks.peers.collocation import Collocation, Trained
from benchmarks.peers.jinns_pinn import Watcher


class _Points(AbstractDataGenerator):
    """Its own generators know only boxes."""

    batch: jinns.data.PDEStatioBatch
    rar_parameters: None = None

    def get_batch(self):
        return self, self.batch


class _Interior(jinns.loss.PDEStatio):
    sites: Collocation = eqx.field(kw_only=True, static=True)

    def equation(self, row, network, params):
        return self.sites.residual(0, lambda point: network(point, params), row)


class _Conditions(jinns.loss.BoundaryConditionAbstract):
    """Each of the other terms is a facet."""

    sites: Collocation = eqx.field(kw_only=True, static=True)

    def equation_u(self, rows, network, params):
        each = enumerate(rows.T, 1)
        return tuple(self.sites.residual(n, lambda point: network(point, params), row) for n, row in each)

    def equation_f(self, rows, params, gridify=False):
        return tuple(jnp.zeros(2 if term.name == "interface" else 1) for term in self.sites.terms[1:])


@dataclass(frozen=True)
class Variant:
    budget_s: float

    def solve(self, equation):
        deadline, sites = time.perf_counter() + self.budget_s, Collocation(equation, 1536, 384)
        sizes = pairwise([sites.inputs, 20, 20, 20, sites.regions])
        network, weights = jinns.nn.PINN_MLP.create(
            key=jax.random.PRNGKey(0),
            eqx_list=[part for pair in sizes for part in ((eqx.nn.Linear, *pair), (jnp.tanh,))][:-1],
            eq_type="PDEStatio",
            input_transform=lambda point, params: sites.scaled(point),
        )
        params = jinns.parameters.Params(nn_params=weights, eq_params={})
        interior, *conditions = map(jnp.asarray, sites.rows)
        batch = jinns.data.PDEStatioBatch(domain_batch=interior, border_batch=jnp.stack(conditions, -1))
        loss = jinns.loss.LossPDEStatio(
            u=network,
            dynamic_loss=_Interior(sites=sites),
            boundary_condition=_Conditions(sites=sites),
            params=params,
            loss_weights=jinns.loss.LossWeightsPDEStatio(dyn_loss=1.0, boundary_loss=1.0),
        )
        search = optax.scale_by_backtracking_linesearch(max_backtracking_steps=15, decrease_factor=0.5)
        found = jinns.solve(
            n_iter=100_000,
            init_params=params,
            data=_Points(batch),
            loss=loss,
            optimizer=jinns.optimizers.vanilla_ngd(gram_reg=1e-7, linesearch=search),
            validation=Watcher(call_every=1, stop=lambda _: time.perf_counter() > deadline),
            verbose=False,
        )[0]
        count = sum(array.size for array in jax.tree.leaves(jax.block_until_ready(found)))
        return Trained(sites, lambda point: network(point, found), count)
