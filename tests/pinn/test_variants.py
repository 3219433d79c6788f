"""The paper's recipe, its baseline and the comparison of variants."""

import runpy
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import thermojax as tj
from benchmarks.dam import score
from thermojax import pinn
from thermojax.pinn.model import initialise

X, T = np.linspace(0, 0.1, 21), np.linspace(0, 7200, 13)
HEATED = tj.Layer(0.05, tj.CONCRETE, source=2000)
SINES = partial(pinn.Sines, width=96, bandwidth=(6.0, 4.0))


def wall(second):
    return tj.Slab([HEATED, second], tj.Robin(10, 20), tj.Dirichlet(20), 20, 7200)


def error(run, slab):
    return score(run.field.temperature(X, T), np.asarray(tj.solve(slab).temperature(X, T)))["relative_l2"]


@pytest.mark.slow
def test_the_papers_recipe_reaches_its_accuracy_with_sources_and_measurements():
    slab = wall(tj.Layer(0.05, tj.Material(1.0, 2400, 900), source=-500))
    data = pinn.Measurements(0, T, tj.solve(slab).temperature(X, T)[:, 0])
    run = pinn.paper_recipe(data, steps=3000, points=(10, 8)).train(slab)
    assert not run.failure
    assert error(run, slab) < 0.053


def test_the_baseline_has_as_many_weights_as_three_subnetworks():
    three, one = (
        initialise(pinn.paper_recipe().network, 3, 0),
        initialise(pinn.paper_baseline().network, 1, 0),
    )
    assert one.size == pytest.approx(three.size, rel=0.03)


def test_a_single_backbone_solves_a_uniform_wall_and_not_a_layered_one():
    solver = pinn.SingleBackbone(1e-2, network=SINES, optimiser=pinn.LastLayer(), windows=1)
    uniform, layered = wall(HEATED), wall(tj.Layer(0.05, tj.Material(0.25, 2400, 900), source=2000))
    run = solver.train(uniform)
    assert error(run, uniform) < 2e-3
    assert run.parameters == 96 * 4
    with pytest.raises(pinn.TrainingError, match="misses the tolerance") as caught:
        tj.solve(layered, solver)
    assert error(caught.value.run, layered) > 0.02


@pytest.fixture(scope="module")
def bumps():
    return runpy.run_path(Path(__file__).parents[2] / "examples" / "own_variant.py")["variants"]["bumps"]


@pytest.mark.slow
def test_a_comparison_scores_the_examples_variant(bumps, dam, dam_field, tmp_path):
    comparison = pinn.compare({"$bumps": bumps, "cells": tj.FiniteVolume()}, {"dam": dam}, 600, cold=False)
    mine, cells = comparison["$bumps", "dam"], comparison["cells", "dam"]
    x, t, truth = dam_field
    independent = score(tj.solve(dam, tj.FiniteVolume()).temperature(x, t), truth)["relative_l2"]
    assert cells.relative_error == pytest.approx(independent, rel=0.3)
    assert mine.relative_error < 1e-4 < mine.curve[0, 1]
    assert len(mine.curve) == mine.steps + 1
    assert f"{mine.relative_error:.1e}" in str(comparison).splitlines()[2]
    np.testing.assert_array_equal(comparison.figure("dam").axes[0].lines[0].get_xydata(), mine.curve)
    comparison.plot(tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_time_budget_leaves_each_window_one_round(bumps, dam):
    solver = tj.MSPINN(network=bumps.network, windows=3)
    (trial,) = pinn.compare({"mine": solver}, dam, seconds=1e-6, cold=False).trials
    assert (trial.steps, len(trial.curve)) == (3, 1)
    assert "misses the tolerance" in trial.failure


@pytest.mark.parametrize(
    ("variants", "seconds", "message"),
    [
        ({}, 1, "variants must be a dict"),
        ({"mine": pinn.MLP}, 1, "'mine' must be a solver"),
        ({"mine": tj.Exact()}, 0, "seconds for 'slab' must be positive"),
    ],
)
def test_a_bad_comparison_is_named(dam, variants, seconds, message):
    with pytest.raises(tj.InputError, match=message):
        pinn.compare(variants, dam, seconds)
