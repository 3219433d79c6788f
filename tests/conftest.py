import os
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

import thermojax as tj

jax.config.update("jax_enable_x64", True)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=HealthCheck,
)
settings.load_profile("seeded")
# Hypothesis also draws from the constants of whichever modules are loaded, and that depends on how tests
# fall among the workers. Without them, every run tries the same examples.
if hasattr(providers, "_get_local_constants"):
    providers._get_local_constants = providers.Constants


@pytest.fixture
def float32():
    """JAX's default precision, which users get unless they ask for more."""
    with jax.enable_x64(False):
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of other people's measurements, which is not part of the project."""
    if not os.environ.get("THERMOJAX_TEST_DATA"):
        pytest.skip("set THERMOJAX_TEST_DATA to the folder of real test data")
    return Path(os.environ["THERMOJAX_TEST_DATA"])


@pytest.fixture(scope="session")
def dam():
    """The dam paper's scenario B, with a still-air void at 5-10 cm."""
    return tj.Slab(
        layers=[
            tj.Layer(0.05, tj.CONCRETE),
            tj.Layer(0.05, tj.STILL_AIR),
            tj.Layer(0.9, tj.Material(2.8, 2400, 900)),
        ],
        front=tj.Robin(h=10, ambient=tj.Sinusoid(mean=20, amplitude=40, period=86400)),
        back=tj.Dirichlet(20),
        initial_temperature=20,
        duration=43200,
    )


@pytest.fixture(scope="session")
def dam_field():
    """Depths, times and the temperatures [t, x] of `dam`, good to 1e-9 K."""
    table = np.genfromtxt(Path(__file__).parent / "data" / "dam_field.csv", delimiter=",")
    return table[0, 1:], table[1:, 0], table[1:, 1:]
