import runpy
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import thermojax as tj
from thermojax.pinn import parametric, train_parametric

EXAMPLE = Path(__file__).parents[2] / "examples" / "parametric.py"
TIMES = np.linspace(0, 43200, 25)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return tmp_path_factory.mktemp("parametric") / "family.h5"


@pytest.fixture(scope="module")
def family(saved):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tj.pinn, "train_parametric", partial(train_parametric, checkpoint=saved))
        return runpy.run_path(str(EXAMPLE))["family"]


def wall(dam, depth, thickness):
    sizes = depth, thickness, 1 - depth - thickness
    return dam.replace(layers=[old.replace(thickness=s) for old, s in zip(dam.layers, sizes, strict=True)])


@given(st.floats(0.02, 0.3), st.floats(0.01, 0.2))
@pytest.mark.slow
def test_unseen_walls_match_the_exact_solution(dam, family, depth, thickness):
    x = [0, depth, depth + thickness / 2, 0.6]
    found = family.temperature(x, TIMES, depth=depth, thickness=thickness)
    assert abs(found - tj.solve(wall(dam, depth, thickness)).temperature(x, TIMES)).max() < 0.02


def test_gradients_in_float32_match_differences_of_the_exact_solution(dam, family):
    def exact(depth, thickness):
        return float(tj.solve(wall(dam, depth, thickness)).temperature([0, 0.1, 0.2, 0.6], TIMES)[12, 0])

    slopes = [(exact(0.06 + a, 0.04 + b) - exact(0.06 - a, 0.04 - b)) / 2e-5 for a, b in np.eye(2) * 1e-5]
    with jax.enable_x64(False):
        found = jax.grad(lambda p: family.temperature(0, 21600, depth=p[0], thickness=p[1]))([0.06, 0.04])
    np.testing.assert_allclose(found, slopes, rtol=5e-3)


def test_a_checkpoint_loads_without_training(dam, family, saved):
    rounds = []
    loaded = train_parametric(dam, checkpoint=saved, callbacks=[rounds.append])
    assert not rounds and loaded.surface_error == family.surface_error < 0.02
    with pytest.raises(tj.InputError, match="another problem"):
        train_parametric(dam, depths=(0.03, 0.3), checkpoint=saved)


def test_values_outside_the_ranges_are_refused(family):
    with pytest.raises(tj.InputError, match="depth must be within the trained range"):
        family.temperature(0, 0, depth=[0.1, 0.31], thickness=0.05)
    with pytest.raises(tj.InputError, match="thickness must be within the trained range"):
        family.temperature(0, 0, depth=0.1, thickness=np.nan)
    assert np.isnan(jax.jit(lambda depth: family.temperature(0, 60, depth=depth, thickness=0.05))(0.5))


def test_a_missed_tolerance_is_raised(dam, monkeypatch):
    monkeypatch.setattr(parametric, "DEGREES", [(1, 1, *parametric.DEGREES[0][2:])])
    with pytest.raises(tj.ComputationError, match="K at the surface, which misses"):
        train_parametric(dam)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"depths": (0.3, 0.02)}, "the smaller first"),
        ({"thicknesses": 0.05}, "two positive lengths"),
        ({"depths": (0.1, 0.9)}, "keep the void between"),
        ({"void": 0}, "inner layer"),
        ({"tolerance": 0}, "tolerance must be positive"),
    ],
)
def test_bad_input_is_named(dam, options, message):
    with pytest.raises(tj.InputError, match=message):
        train_parametric(dam, **options)


@pytest.mark.slow
def test_an_air_gap_is_followed_through_the_onset_of_convection(dam):
    slab = dam.replace(layers=[dam.layers[0], tj.air_gap(0.05), dam.layers[2]])
    found = train_parametric(slab).temperature(0, TIMES, depth=0.03, thickness=0.0205)
    assert abs(found - tj.solve(wall(slab, 0.03, 0.0205)).temperature(0, TIMES)).max() < 0.002
