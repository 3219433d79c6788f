"""The trained networks of every window, as one field."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from thermojax.conduction.pytree import Number, enforce, is_traced, namespace
from thermojax.conduction.slab import Settled, Slab
from thermojax.conduction.solution import as_axis, within
from thermojax.devices import float64
from thermojax.pinn.core.domain import pick, stack
from thermojax.pinn.core.model import Model
from thermojax.pinn.slab.posing import given_start
from thermojax.pinn.slab.residuals import state


# Static, because `jit` would round leaves to float32, and the output weights cancel to many digits.
@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class NetworkField:
    """`models[i]` holds one network per layer, and serves the times up to `ends[i]`."""

    slab: Slab
    ends: np.ndarray
    models: list[Model]

    def temperature(self, x: Number, t: Number) -> Number:
        x, t = as_axis(x, "x"), as_axis(t, "t")
        temperature = self._evaluate(x, t, flux=False)
        if resistance := self.slab.contacts[0]:
            temperature += (x == 0) * resistance * self._evaluate(np.zeros(1), t, flux=True)
        if self.slab.spin_up or isinstance(self.slab.initial_temperature, Settled):
            return temperature
        # Where a face jumps at the start, the networks can only round that corner off.
        return namespace(x, t).where(t[:, None] > 0, temperature, given_start(self.slab, x))

    def flux(self, x: Number, t: Number) -> Number:
        return self._evaluate(as_axis(x, "x"), as_axis(t, "t"), flux=True)

    def _evaluate(self, x: Number, t: Number, flux: bool) -> Number:
        enforce([within("t", t, self.ends[-1], "s, where training stopped")])
        if is_traced(x, t):
            return self._traced(x, t, flux)
        edges = np.array(self.slab.edges)
        # Depths rounded to float32 must still fall on the front side of an interface.
        layer = np.searchsorted(edges[1:-1] * (1 + 1e-7), x)
        slot = np.zeros(len(x), int)
        for i in np.unique(layer):
            slot[layer == i] = np.arange((layer == i).sum())
        depths = np.repeat(edges[:-1, None], slot.max() + 1, axis=1)
        depths[layer, slot] = x

        values = np.empty((len(t), len(x)))
        windows = np.searchsorted(self.ends[:-1], t)
        for window in np.unique(windows):
            points = depths[:, :, None], t[windows == window]
            found = self.models[window].evaluate(*points)
            if flux:
                with float64(), jax.core.eval_context():
                    k = [
                        solid.conductivity(row) + 0 * row
                        for solid, row in zip(self.slab.solids, found, strict=True)
                    ]
                found = -np.array(k) * self.models[window].evaluate(*points, slope=0)
            values[windows == window] = found[layer, slot].T
        return values

    def _traced(self, x: Number, t: Number, flux: bool) -> jax.Array:
        dtype, layers = jnp.result_type(float), self.slab.locate(x)
        with jax.enable_x64():  # the caller's trace has chosen the device
            models = jax.tree.map(jnp.asarray, stack(self.models))
            x, t = jnp.asarray(x, float), jnp.asarray(t, float)

            def row(t: jax.Array) -> jax.Array:
                model = pick(models, jnp.searchsorted(self.ends[:-1], t) if len(self.models) > 1 else 0)
                return jax.vmap(lambda i, x: state(self.slab, i, model.field(i), x, t)[flux])(layers, x)

            return jax.lax.map(row, t).astype(dtype)
