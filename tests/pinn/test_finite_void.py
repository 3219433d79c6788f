import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import thermojax as tj
from benchmarks.pinn_extensions import TIMES, finite_volumes
from thermojax.pinn import TrainingError, solve_finite_void

EXAMPLE = Path(__file__).parents[2] / "examples" / "finite_void.py"  # the dam, at RADIUS
RADIUS, RADII = 0.2, np.linspace(0, 0.5, 21)


@pytest.fixture(scope="module")
def truth():
    return finite_volumes(0.05, 0.05, RADIUS, RADII, refine=2)


@pytest.fixture(scope="module")
def solution():
    return runpy.run_path(str(EXAMPLE))["solution"]


def test_the_peer_meets_the_exact_solution_over_a_wide_void(dam):
    found = finite_volumes(0.05, 0.05, 3.0, [0.0], refine=2)[0][:, 0]
    assert abs(found - tj.solve(dam).temperature(0, TIMES)).max() < 0.02


def test_the_peer_converges_at_second_order(truth):
    coarse, fine = (finite_volumes(0.05, 0.05, RADIUS, RADII, refine)[1] for refine in (1, 4))
    assert abs(truth[1] - fine).max() < min(abs(coarse - fine).max() / 3, 0.005 * fine.max())


def test_the_surface_matches_finite_volumes(solution, truth):
    allowed = 0.01 * truth[1].max()
    assert abs(solution.contrast(RADII, TIMES) - truth[1]).max() < allowed
    assert abs(solution.temperature(RADII, 0, TIMES) - truth[0]).max() < allowed


def test_an_unsettled_contrast_is_raised(dam):
    with pytest.raises(TrainingError, match="misses the tolerance") as caught:
        solve_finite_void(dam, RADIUS, callbacks=[lambda _: True])
    assert caught.value.run.contrast(0, 21600) > 0


@pytest.mark.parametrize("start", [tj.Profile([0, 0.07, 1], [35, 15, 20]), "periodic"])
def test_a_wide_void_is_an_endless_one_from_any_start(dam, start):
    slab = dam.replace(initial_temperature=start)
    wide = solve_finite_void(slab, 3.0, tolerance=0.03)
    assert abs(wide.temperature(0, 0, TIMES[1:]) - tj.solve(slab).temperature(0, TIMES[1:])).max() < 0.1


@given(st.floats(0, 0.15), st.integers(0, 43200), st.sampled_from([0.05, 0.1]))
def test_the_temperature_is_continuous_into_the_void(solution, r, t, x):
    assert np.ptp(solution.temperature(r, [x - 1e-6, x + 1e-6], t)) < 0.5


def test_points_outside_the_wall_are_refused(solution):
    with pytest.raises(tj.InputError, match="r must be"):
        solution.contrast(-0.1, 0)
    with pytest.raises(tj.InputError, match="t must be between"):
        solution.temperature(0, 0, 5e4)


def test_bad_input_is_named(dam):
    for slab, radius, message in [
        (dam, -1, "radius must be positive"),
        (dam, [0.1, 0.2], "radius must be one number"),
        (dam.replace(layers=dam.layers[:2]), 0.1, "at least three layers"),
        (dam.replace(layers=[tj.Contact(0.1), *dam.layers]), 0.1, "no contact resistance"),
    ]:
        with pytest.raises(tj.InputError, match=message):
            solve_finite_void(slab, radius)
