"""On pretended accelerators. tests/lowering checks that each job goes where these say."""

import jax
import jax.numpy as jnp
import pytest

from thermojax import devices
from thermojax.errors import ComputationError


@pytest.fixture
def default(monkeypatch):
    return lambda name: monkeypatch.setattr(jax, "default_backend", lambda: name)


@pytest.mark.parametrize(("given", "used"), [("cpu", "cpu"), ("gpu", "gpu"), ("tpu", "cpu")])
def test_float64_leaves_only_a_tpu(default, float32, given, used):
    default(given)
    with devices.on_capable_device():
        assert devices.platform() == given
    with devices.float64():
        assert (devices.platform(), jnp.ones(()).dtype) == (used, "float64")
    assert (devices.platform(), jnp.ones(()).dtype) == (given, "float32")


def test_float64_with_only_a_tpu_names_the_cure(default, monkeypatch):
    def no_cpu(backend):
        raise RuntimeError(f"Unknown backend {backend}")

    default("tpu")
    monkeypatch.setattr(jax, "local_devices", no_cpu)
    with devices.on_host():
        assert devices.platform() == "tpu"
    with pytest.raises(ComputationError, match="JAX_PLATFORMS"), devices.float64():
        pass


@pytest.mark.parametrize("double", [False, True])
def test_floats_follow_the_setting(double):
    with jax.enable_x64(double):
        assert devices.floats().dtype == jnp.ones(()).dtype
