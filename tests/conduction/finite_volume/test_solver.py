import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import thermojax as tj
from thermojax.conduction.finite_volume.grading import subdivide


def test_only_what_was_asked_for_is_stored(dam):
    x, t = np.array([0.3, 0, 0.05, 0.3]), np.array([43200, 900, 0, 900, 20000.5])
    solution = tj.solve(dam, tj.FiniteVolume(), times=t, depths=x)
    truth = tj.solve(dam, tj.Exact()).temperature(x, t)
    np.testing.assert_allclose(solution.temperature(), truth, atol=1e-3, rtol=0)
    assert solution.temperature(0.05, 900) == pytest.approx(float(truth[1, 2]), abs=1e-3)
    assert solution.field.history.records.size < 1000
    with pytest.raises(tj.InputError, match="one of the times"):
        solution.temperature(0, 901)
    with pytest.raises(tj.InputError, match="one of the depths"):
        solution.flux(0.06, 900)
    assert np.isnan(jax.jit(lambda at: solution.temperature(0, at))(901.0))


def test_new_values_do_not_compile(dam, compilations):
    tj.solve(dam, tj.FiniteVolume())
    compilations.clear()
    layers = [tj.Layer(0.08, tj.MATERIALS["brick"]), *dam.layers[1:]]
    tj.solve(dam.replace(layers=layers, duration=30000), tj.FiniteVolume())
    assert not compilations


def test_a_traced_batch_of_slabs(dam, dam_field):
    x, t, truth = dam_field

    def solved(slab):
        solution = tj.solve(slab, tj.FiniteVolume())
        return solution.status, solution.temperature(x, t)

    slabs = dam, dam.replace(back=tj.Dirichlet(50)), dam.replace(duration=3e7)
    status, fields = jax.jit(jax.vmap(solved))(jax.tree.map(lambda *leaves: jnp.array(leaves), *slabs))
    assert status.tolist() == [tj.Status.OK, tj.Status.OK, tj.Status.INACCURATE]
    assert np.abs(fields[0] - truth).max() < 1e-3
    assert np.abs(fields[1] - tj.solve(slabs[1], tj.Exact()).temperature(x, t)).max() < 1e-3
    assert np.isnan(fields[2]).all()


def late_surface(values):
    thickness, duration, slope, h, resistance = values
    layer = tj.Layer(thickness, tj.Material(tj.LinearConductivity(2, slope), 2400, 900))
    front = tj.Robin(tj.Sinusoid(h, 5, 40000), 60)
    slab = tj.Slab([layer, tj.Contact(resistance)], front, tj.Dirichlet(20), 20, duration)
    return tj.solve(slab, tj.FiniteVolume(math.inf, cells=32, steps=64)).temperature(0, duration)


VALUES = np.array([0.1, 20000, 0.01, 12, 0.02])


@pytest.mark.slow
def test_gradients_of_a_nonlinear_wall_match_differences():
    function = jax.jit(jax.value_and_grad(late_surface))
    nudges = 1e-3 * np.diag(VALUES)
    differences = [(function(VALUES + nudge)[0] - function(VALUES - nudge)[0]) / 2e-3 for nudge in nudges]
    np.testing.assert_allclose(function(VALUES)[1] * VALUES, differences, rtol=1e-3)


@pytest.mark.slow
def test_forward_derivatives_lower_for_accelerators():
    exported = jax.export.export(jax.jit(jax.jacfwd(late_surface)), platforms=["cuda", "tpu"])(VALUES)
    assert "callback" not in exported.mlir_module()


def test_resolved_and_refined(dam):
    solver = tj.FiniteVolume(2e-3).resolved(dam)
    assert solver == tj.FiniteVolume(2e-3, 32, 32)
    assert {solver.refined()} == {tj.FiniteVolume(2e-3, 64, 64)}
    assert tj.FiniteVolume().refined().tolerance < 1e-4


def test_a_miss_is_refined_or_raised(dam):
    jumping = dam.replace(back=tj.Dirichlet(22))
    with pytest.raises(tj.ComputationError, match=r"not the tolerance of 0\.001 K"):
        tj.solve(jumping, tj.FiniteVolume(cells=32, steps=32))
    x, t = 1 - np.geomspace(1e-4, 1, 30), np.geomspace(1, 43200, 30)
    error = tj.solve(jumping, tj.FiniteVolume()).temperature(x, t) - tj.solve(jumping).temperature(x, t)
    assert np.abs(error).max() < 1e-3


@pytest.mark.parametrize(
    ("options", "changes", "message"),
    [
        ({"tolerance": 0}, {}, "tolerance must be"),
        ({"tolerance": math.nan}, {}, "tolerance must be"),
        ({"cells": 33}, {}, "cells must be an even"),
        ({"steps": 10.0}, {}, "steps must be an even"),
        ({"cells": 4}, {}, "at least 6"),
        ({"steps": 4}, {"back": tj.Flux(tj.Sampled([0, 1, 2, 5e4], [0, 1, 0, 1]))}, "two between samples"),
        ({}, {"duration": 1e10}, "times= and depths="),
    ],
)
def test_refusals(dam, options, changes, message):
    with pytest.raises(tj.InputError, match=message):
        tj.solve(dam.replace(**changes), tj.FiniteVolume(**options))


graded = jax.jit(subdivide, static_argnums=3)


@given(
    widths=st.lists(st.sampled_from([0, 1e-6, 1e-3, 1, 50]), min_size=5, max_size=5).filter(any),
    needs=st.lists(st.floats(0, 100), min_size=5, max_size=5),
)
def test_every_other_node_keeps_all_breaks(widths, needs):
    breaks, fractions = np.cumsum([0.0, *widths]), np.linspace(0, 1, 9)
    nodes = np.asarray(graded(breaks, fractions, np.outer(needs, np.sqrt(fractions)), 20))
    assert np.all(np.diff(nodes) > 0)
    assert set(breaks) <= set(nodes[::2])
