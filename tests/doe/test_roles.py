from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from thermojax import doe
from thermojax.errors import InputError

PAPER = Path(__file__).parents[2] / "examples" / "taguchi_l9.csv"


@pytest.fixture
def table():
    return pd.read_csv(PAPER).ffill()


def analyse(table, **options):
    return doe.analyze(table, "F1-Score", "larger", **options)


def test_other_columns_are_not_factors(table):
    table = table.assign(
        label=[f"cfg-{n // 2}" for n in range(18)],
        when=["2024-03-01", "2024-03-02"] * 9,
        operator=["left", "right"] * 9,
        loss=np.linspace(0, 1, 18),
        cracks=[0, 0, 1, 0, 3, 2, 0, 0, 0, 1, 0, 0, 2, 0, 1, 1, 0, 0],
        remark=["retried"] + [""] * 17,
        coded=table["A"].rank(method="dense"),
        camera="T640",
    )
    analysis = analyse(table.sample(frac=1, random_state=0))
    assert list(analysis.tables) == list("ABCD")
    assert analysis.left_out["coded"] == "follows from A"
    assert analysis.anova.effects["B"].f == pytest.approx(92.444, abs=1e-3)


@pytest.mark.parametrize("name", ["Time", "order", "batch", "seed", "Sample"])
def test_a_factor_may_have_a_counters_name(table, name):
    table["D"] = table["D"].rank(method="dense")
    assert list(analyse(table.rename(columns={"D": name})).tables) == [*"ABC", name]


def test_a_counter_of_unknown_name_is_not_guessed_at(table):
    table = table.rename(columns={"Rep. N.": "Wdh"}).drop(columns="Exp. N.")
    with pytest.raises(InputError, match="Wdh counts"):
        analyse(table)
    assert list(analyse(table, ignore=["wdh"]).tables) == list("ABCD")


def test_dummy_levels():
    columns = doe.design({"a": ["p", "q"], "b": [1, 2, 3], "c": [4, 5, 6]}, array="L9").columns()
    analysis = doe.analyze(columns | {"y": [1, 2, 3, 7, 8, 9.5, 1, 2, 3]}, "y", "larger")
    assert analysis.tables["a"].counts.tolist() == [6, 3]
    assert analysis.best_levels["a"] == "q"


def test_a_saved_spreadsheet_gives_the_same_figures(table, tmp_path):
    table["B"] = table["B"].map({13.87: "Low", 14.6: "mid", 15.33: "high"})
    table.loc[1, "B"] = "LOW "
    table.loc[1::2, ["A", "C"]] = np.nan  # merged cells
    table.to_csv(tmp_path / "t.csv", sep=";", decimal=",", index=False)
    analysis = analyse(tmp_path / "t.csv")
    assert analysis.best_levels == {"A": 7.8, "B": "mid", "C": 5.43, "D": 27.15}
    assert analysis.anova == analyse(PAPER).anova


@pytest.mark.parametrize("options", [{}, {"factors": list("ABCD")}])
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (",0.93,", ",,", "line 8, F1-Score: the value is missing"),
        (",0.93,", ",O.93,", "line 8, F1-Score: 'O.93' is not a number"),
        ("4,8.03,", "4,8.3,", "line 8: .* A is 8.3 where the design calls for 8.03"),
        ("4,8.03,", "4,8.19,", "line 8: .* A is 8.19 where"),
        ("4,8.03,", "4,8.o3,", "line 8: .* A is '8.o3' where"),
        ("4,8.03,", "4,,", "line 8: .*(empty|missing)"),
        ("8.03,13.87,5.43,", "8.03,13.87,5.16,", "lines 8, 9: .* C is 5.16 where"),
        (",8.03,13.87,5.43,28.51,2,0.92,\n", "", "line 8: .* has 1 row"),
    ],
)
def test_a_damaged_table_names_the_row(tmp_path, old, new, message, options):
    (tmp_path / "t.csv").write_text(PAPER.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        analyse(tmp_path / "t.csv", **options)


def test_a_lost_run_is_described(table):
    with pytest.raises(InputError, match=r"A = 8.03, B = 13.87, C = 5.43, D = 28.51 is missing"):
        analyse(table.drop([6, 7]))


def test_two_values_that_differ_between_numbered_repeats_are_no_factor(table):
    operator = ["left", "right"] * 4 + ["right", "left"] * 5
    assert list(analyse(table.assign(operator=operator)).tables) == list("ABCD")


def test_a_coarser_copy_does_not_take_a_factors_place():
    columns = doe.design({"a": [1, 2, 3, 4], "b": [1, 2, 3, 4]}).columns()
    table = {"big": [a > 2 for a in columns["a"]]} | columns | {"y": np.arange(16.0) ** 2}
    assert list(doe.analyze(table, "y", "larger").tables) == ["a", "b"]


def test_two_balanced_values_that_may_be_stray_are_not_guessed_at(table):
    table = table.drop(columns="Rep. N.")
    table.insert(1, "operator", ["left", "right"] * 9)
    with pytest.raises(InputError, match="operator takes both its values within every run"):
        analyse(table)
    assert "operator" in analyse(table, factors=[*"ABCD", "operator"]).tables
    columns = doe.design({name: [1, 2] for name in "abcd"}, array="L8").columns() | {"y": np.arange(8.0) ** 2}
    spare = columns.pop("d")
    assert list(doe.analyze(columns | {"passed": spare}, "y", "larger").tables) == list("abc")
    with pytest.raises(InputError, match="rain is balanced like a factor, but stands after the response"):
        doe.analyze(columns | {"rain": spare}, "y", "larger")


@pytest.mark.parametrize(
    ("levels", "is_factor"),
    [([1, 2], True), (["root", "cap"], True), (["yes", "no"], False), ([0, 1], False)],
)
def test_a_factor_may_be_named_like_a_verdict(levels, is_factor):
    columns = doe.design({"Pass": levels, "a": [1, 2], "b": [1, 2]}, array="L8").columns()
    assert ("Pass" in doe.analyze(columns | {"y": np.arange(8.0) ** 2}, "y", "larger").tables) == is_factor
