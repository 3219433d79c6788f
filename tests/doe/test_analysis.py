from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm

from thermojax import doe
from thermojax.errors import InputError

PAPER = Path(__file__).parents[2] / "examples" / "taguchi_l9.csv"
L9 = {name: [10, 20, 30] for name in "abcd"}


def test_the_papers_tables():
    analysis = doe.analyze(PAPER, "F1-Score", "larger")
    table_10 = [
        [-0.594, -0.683, -0.712],
        [-0.87, -0.37, -0.748],
        [-0.745, -0.433, -0.811],
        [-0.434, -0.874, -0.68],
    ]
    assert [t.signal_to_noise for t in analysis.tables.values()] == approx(np.array(table_10), abs=1e-3)
    assert analysis.best_levels == {"A": 7.8, "B": 14.6, "C": 5.43, "D": 27.15}
    assert [e.f for e in analysis.anova.effects.values()] == approx([5.78, 92.44, 55.11, 65.78], abs=5e-3)
    assert "passes 1" in analysis.notes[0]
    one_way = doe.analyze(PAPER, "F1-Score", "larger", one_way=True).anova
    assert [e.f for e in one_way.effects.values()] == approx([0.199, 5.286, 2.453, 3.126], abs=5e-4)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(2, 4), min_size=2, max_size=5), st.integers(1, 3), st.integers(0, 999))
def test_agrees_with_statsmodels(counts, repeats, seed):
    factors = {f"x{i}": list("pqrs"[:count]) for i, count in enumerate(counts)}
    table = pd.DataFrame(doe.design(factors, repeats=repeats, seed=seed).columns())
    table["other"], table["y"] = np.random.default_rng(seed).normal(size=(2, len(table)))
    analysis = doe.analyze(table, "y", "smaller")
    assert list(analysis.tables) == list(factors)
    tested = [name for name in factors if name not in analysis.anova.pooled]
    model = ols("y ~ " + " + ".join(tested), table).fit()
    expected = anova_lm(model, typ=2).loc[tested, ["df", "sum_sq", "F", "PR(>F)"]].to_numpy()
    effects = map(analysis.anova.effects.get, tested)
    assert np.array([(e.df, e.ss, e.f, e.p) for e in effects]) == approx(expected)
    best = model.get_prediction(pd.DataFrame([analysis.best_levels])).summary_frame().iloc[0]
    assert analysis.prediction[:3] == approx(tuple(best[["mean", "mean_ci_lower", "mean_ci_upper"]]))
    check = doe.confirm(analysis, 0.0)
    assert (check.low, check.high) == approx(tuple(best[["obs_ci_lower", "obs_ci_upper"]]))


def test_ratios_in_closed_form():
    assert doe.signal_to_noise([10, 10], "larger") == approx(20)
    assert doe.signal_to_noise([0, 200**0.5], "smaller") == approx(-20)
    assert doe.signal_to_noise([9, 10, 11], "nominal") == approx(20)
    assert doe.signal_to_noise([4.9, 5.1], "nominal", target=5) == approx(20)


def test_a_saturated_design_pools_its_weakest_factors():
    table = doe.run_study(lambda a, b, c, d: a + 9 * b + 2 * c + 7 * d, doe.design(L9))
    analysis = doe.analyze(table, "response", "larger")
    assert (analysis.anova.pooled, analysis.anova.residual_df) == (("a", "c"), 4)
    assert analysis.anova.effects["b"].f == approx(81 / 2.5)
    assert "saturated" in analysis.notes[0]
    assert doe.analyze(table, "response", "larger", pool=["a"]).anova.effects["b"].f == approx(81)


@pytest.mark.parametrize(("goal", "level"), [("larger", 30), ("smaller", 10)])
def test_zero_and_negative_responses_are_ranked_by_their_means(goal, level):
    table = doe.run_study(lambda **x: sum(x.values()) - 90, doe.design(L9, repeats=2))
    analysis = doe.analyze(table, "response", goal)
    assert analysis.best_levels == dict.fromkeys(L9, level)
    assert np.isnan(analysis.tables["a"].delta)


def test_a_target_is_met_by_the_best_of_all_combinations():
    def mean(a, b, c, d):
        return a + 0.37 * b - 0.11 * c + 2.3 * d

    table = doe.run_study(lambda repeat, **x: mean(**x) + (-1) ** repeat / 10, doe.design(L9, repeats=2))
    best = min(product(*L9.values()), key=lambda levels: abs(mean(*levels) - 70))
    assert tuple(doe.analyze(table, "response", "nominal", target=70).best_levels.values()) == best


def test_nominal_without_a_target_seeks_the_least_scatter():
    table = doe.run_study(lambda repeat, a, **x: 100 + (-1) ** repeat * 30 / a, doe.design(L9, repeats=2))
    assert doe.analyze(table, "response", "nominal").best_levels["a"] == 30
    with pytest.raises(InputError, match="needs a target"):
        doe.analyze(table[table["repeat"] == 1], "response", "nominal")
