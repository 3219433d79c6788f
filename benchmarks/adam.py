"""Adam steps a second on the dam, beside jinns and DeepXDE.

Each trains three tanh networks 2-16-16-1, on 600 interior and 128 boundary points.
"""

import numpy as np

from benchmarks import dam
from benchmarks.measure import Row, first_call, has_peer, in_fresh_process

TASK, STEPS, ROUNDS = "Adam, warm", 200, 6
PEERS = {
    "jinns": (["jinns"], "jinns_pinn"),
    "DeepXDE on JAX": (["deepxde"], "deepxde_pinn", "jax"),
    "DeepXDE on PyTorch": (["deepxde", "torch"], "deepxde_pinn", "pytorch"),
}


class SameCounts:
    """The peers' numbers of points: 600 in each layer, and 64 at each of a layer's two sides."""

    every = None

    def draw(self, shape, random, residual):
        return random.random((600 if len(shape) == 2 else 64, len(shape)))


def rate(rounds: int) -> dict[str, float]:
    import jax.numpy as jnp
    import optax
    from flax import nnx

    import thermojax as tj

    def network(rngs):
        first, second, last = (nnx.Linear(*sizes, rngs=rngs) for sizes in [(2, 16), (16, 16), (16, 1)])
        return nnx.Sequential(first, jnp.tanh, second, jnp.tanh, last)

    adam = tj.pinn.Descent(optax.adam(1e-3), STEPS * rounds, per_round=STEPS)
    solver = tj.MSPINN(1e-12, network=network, optimiser=adam, sampler=SameCounts(), windows=1)
    run, figures = first_call(lambda: solver.train(dam.slab()))
    return figures | {"steps_per_s": STEPS / np.diff(run.history["seconds"]).min()}  # scoring included


def run(quick: bool) -> list[Row]:
    if quick:
        return [Row(TASK, "thermojax", rate(2))]
    rows = [Row(TASK, "thermojax", in_fresh_process(__name__, "rate", ROUNDS))]
    for tool, (needed, module, *arguments) in PEERS.items():
        if has_peer(*needed):
            steps = in_fresh_process(f"benchmarks.peers.{module}", "adam_rate", *arguments)
            rows.append(Row(TASK, tool, {"steps_per_s": steps}))
    return rows
