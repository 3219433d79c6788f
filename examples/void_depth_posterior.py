"""Sample the depth of a void from a day of noisy surface temperatures, with NumPyro (pip install numpyro)."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

import thermojax as tj

TIMES = 3600.0 * np.arange(1, 13)


def surface(depth, h):
    wall = tj.Slab(
        layers=[tj.Layer(depth, tj.CONCRETE), tj.air_gap(0.03), tj.Layer(0.5, tj.CONCRETE)],
        front=tj.Robin(h=h, ambient=tj.Sinusoid(mean=20, amplitude=40, period=86400)),
        back=tj.Dirichlet(20),
        initial_temperature=20,
        duration=TIMES[-1],
    )
    return tj.solve(wall).temperature(0.0, TIMES)


def model(readings):
    depth = numpyro.sample("depth", dist.Uniform(0.01, 0.2))
    h = numpyro.sample("h", dist.LogNormal(np.log(10), 0.2))
    numpyro.sample("readings", dist.Normal(surface(depth, h), 0.3), obs=readings)


if __name__ == "__main__":
    readings = surface(0.06, 11.0) + np.random.default_rng(0).normal(0, 0.3, len(TIMES))
    sampler = MCMC(NUTS(model, dense_mass=True), num_warmup=200, num_samples=400, progress_bar=False)
    sampler.run(jax.random.key(0), readings)
    low, median, high = 100 * np.quantile(sampler.get_samples()["depth"], [0.025, 0.5, 0.975])
    print(f"Depth {median:.1f} cm, with 95% between {low:.1f} and {high:.1f}. The simulated one is 6.0.")
