"""The examples of what users most often ask for, each against truth that it does not compute itself."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.stacks import grid
from tests.conduction.spectral import spectral_solution

RECIPES = Path(__file__).parents[2] / "examples" / "recipes"


def run(name):
    return SimpleNamespace(**runpy.run_path(str(RECIPES / f"{name}.py")))


def test_high_contrast():
    example = run("high_contrast")
    x, t = grid(example.slab)
    truth, _ = spectral_solution(example.slab, x, t[1:])
    np.testing.assert_allclose(example.solution.temperature(x, t[1:]), truth, rtol=0, atol=5e-4)


def test_two_robin_faces():
    steady = -25 / (1 / 25 + 0.1 / 2.5 + 1 / 8)
    assert run("two_robin_faces").solution.flux(0.05, 86400) == pytest.approx(steady, rel=1e-4)


def test_contact_resistance():
    example = run("contact_resistance")
    _, flux = spectral_solution(example.slab, [0.02], [21600])
    assert example.ahead - example.behind == pytest.approx(0.1 * flux.item(), rel=1e-5)


@pytest.mark.slow
def test_varying_conductivity():
    # In the steady state Kirchhoff's integral u + 0.0025 u² of the rise u is linear in depth.
    rise = (np.sqrt(1 + 4 * 0.0025 * 150) - 1) / 0.005
    assert run("varying_conductivity").solution.temperature(0.025, 10800) == pytest.approx(
        20 + rise, abs=0.02
    )


def test_unknown_h():
    inversion = run("unknown_h").inversion
    assert inversion.values["h"] == pytest.approx(17, rel=0.005)
    assert inversion.relative_error < 1e-4
