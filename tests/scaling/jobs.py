"""Jobs that give the same on one device as on many. As a script, it is one host of several."""

import json
import os
import signal
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

import thermojax as tj
from thermojax import cases, hosts, learning, pinn
from thermojax.cli import main
from thermojax.errors import InputError
from thermojax.sharding import device_count, from_each_host, over_devices

WALL = tj.Slab(
    layers=[tj.Layer(0.1, tj.CONCRETE)],
    front=tj.Robin(h=10, ambient=tj.Sinusoid(mean=20, amplitude=40, period=86400)),
    back=tj.Dirichlet(20),
    initial_temperature=20,
    duration=43200,
)
X, T = np.linspace(0, 0.1, 4), np.linspace(0, 43200, 7)
SWEEP = ["sweep", "--vary", "front.h=5:30:11", "--out", "swept"]
SMALL = tj.MSPINN(1e-2, network=partial(pinn.Sines, width=48, bandwidth=(4, 3)), points=(12, 10), windows=1)
WAVES = {"front.ambient.amplitude": [0, 0.1, 150, 0.2, 200]}
SEEDS = [3, 1, 4]
RANDOM = np.random.default_rng(0)
INPUTS, TARGETS = RANDOM.normal(size=(48, 3)), RANDOM.normal(size=(48, 1))


def refined_sweep():
    coarse, shares = tj.FiniteVolume(tolerance=3e-4, cells=8, steps=16), []
    sweep = cases.sweep_slab(WALL, WAVES, coarse, times=T, progress=lambda _, share: shares.append(share))
    return {"refined": sweep.temperature, "shares": shares}


class Noisy(nnx.Module):
    def __init__(self, rngs):
        self.norm, self.drop = nnx.BatchNorm(3, rngs=rngs), nnx.Dropout(0.1, rngs=rngs)
        self.out = nnx.Linear(3, 1, rngs=rngs)

    def __call__(self, x):
        return self.out(self.drop(self.norm(x)))


def training(**options):
    def loss(model, batch, key):
        return jnp.mean((model(batch[0]) - batch[1]) ** 2)

    model, plan = learning.initialise(Noisy), learning.Plan(3, 8, 0.05)
    validation = INPUTS[:7], TARGETS[:7]  # which four devices cannot share
    history = learning.train(model, loss, (INPUTS, TARGETS), plan, validation=validation, **options)
    return {"predicted": model(INPUTS), "scores": history.validation, "resumed_at": history.resumed_at}


def interrupt_second_host(_, share):
    if share == 6 / 18 and hosts.host_index() == 1:
        signal.raise_signal(signal.SIGTERM)


def ensemble():
    places = set()

    def note(_):
        places.update(device.id for device in jnp.zeros(()).devices())

    members = pinn.train_ensemble(WALL, SEEDS, tj.MSPINN(**vars(SMALL) | {"callbacks": [note]}))
    return {"members": members.temperature(X, T), "errors": members.relative_error, "places": len(places)}


def unlike_jobs():
    """Each host asks for a wall of its own."""
    wall, refused = WALL.replace(initial_temperature=20 + hosts.host_index()), []
    for job in (partial(cases.sweep_slab, wall, WAVES), partial(pinn.train_ensemble, wall, SEEDS, SMALL)):
        try:
            job()
        except InputError as error:
            refused.append(str(error))
    return {"refused": refused}


def rows():
    def place(scale, rows):
        return scale * rows, jnp.full(len(rows), jax.lax.axis_index("rows"))

    doubled, everywhere = over_devices(place)(2.0, np.arange(7.0))
    _, here = over_devices(place, local=True)(2.0, np.arange(3.0 + hosts.host_index()))
    with jax.default_device(jax.local_devices()[1]):
        counts = [device_count()]
    with jax.enable_x64(False):
        pooled = from_each_host(np.array([0.1, np.nan]) + hosts.host_index())
    counts += [device_count(local=True), device_count()]
    return {"doubled": doubled, "everywhere": everywhere, "here": here, "counts": counts, "pooled": pooled}


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    with suppress(SystemExit):
        main([*sys.argv[1:], *SWEEP])
    found = rows() | unlike_jobs() | refined_sweep() | ensemble()
    with suppress(KeyboardInterrupt):
        training(checkpoint="run.h5", progress=interrupt_second_host)
    found |= training(checkpoint="run.h5")
    text = json.dumps({name: np.asarray(value).tolist() for name, value in found.items()})
    Path(f"host-{hosts.host_index()}.json").write_text(text)

    # Last, since it ends the job: only the first host has this file.
    cases.read_case().write(
        Path(f"host-{hosts.host_index()}", "wall.toml" if hosts.is_first_host() else "other")
    )
    os.chdir(f"host-{hosts.host_index()}")
    main([*sys.argv[1:], *SWEEP, "wall.toml"])
