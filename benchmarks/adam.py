"""Adam steps a second on the dam: three tanh networks 2-16-16-1, 600 interior and 128 boundary points."""

import numpy as np

from benchmarks import dam
from benchmarks.measure import Row, in_fresh_process

STEPS, ROUNDS = 200, 6


class SameCounts:
    """The peers' numbers of points: 600 in each layer, and 64 at each of a layer's two sides."""

    every = None

    def draw(self, shape, random, residual):
        return random.random((600 if len(shape) == 2 else 64, len(shape)))


def rate() -> float:
    import jax.numpy as jnp
    import optax
    from flax import nnx

    import thermojax as tj

    def network(rngs):
        first, second, last = (nnx.Linear(*sizes, rngs=rngs) for sizes in [(2, 16), (16, 16), (16, 1)])
        return nnx.Sequential(first, jnp.tanh, second, jnp.tanh, last)

    adam = tj.pinn.Descent(optax.adam(1e-3), STEPS * ROUNDS, per_round=STEPS)
    run = tj.MSPINN(1e-12, network=network, optimiser=adam, sampler=SameCounts(), windows=1).train(dam.slab())
    return STEPS / np.diff(run.history["seconds"]).min()  # with the scoring after each round


def run(quick: bool) -> list[Row]:
    tools = {"thermojax": (__name__, "rate")}
    if not quick:
        tools["jinns"] = ("benchmarks.peers.jinns_pinn", "adam_rate")
        for backend in ("pytorch", "jax"):
            tools[f"DeepXDE on {backend}"] = ("benchmarks.peers.deepxde_pinn", "adam_rate", backend)
    return [Row("Adam, warm", tool, {"steps_per_s": in_fresh_process(*call)}) for tool, call in tools.items()]
