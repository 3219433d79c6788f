"""ANOVA of orthogonal designs beside statsmodels, on random responses."""

import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measure import Row, cold_and_warm, has_peer, in_fresh_process

DESIGNS = {"L9 x 2": (4, 2), "L27 x 5": (13, 5), "L81 x 200": (40, 200)}  # three-level factors, repeats


def ours(path: str) -> list[float]:
    """Also finds the factors, the S/N tables and the optimum, which the peer does not."""
    from thermojax import doe

    return [effect.f for effect in doe.analyze(path, "y", "larger").anova.effects.values()]


def peer(path: str) -> list[float]:
    """With sequential sums of squares, its quickest kind and the same for orthogonal factors."""
    import pandas as pd
    from statsmodels.formula.api import ols
    from statsmodels.stats.anova import anova_lm

    table = pd.read_csv(path)
    terms = " + ".join(f"C({name})" for name in table if name.startswith("x"))
    return anova_lm(ols(f"y ~ {terms}", table).fit())["F"].iloc[:-1].tolist()


def measured(tool: str, path: str) -> tuple[list[float], dict[str, float]]:
    """Each factor's F, and the times. The cold one includes the imports."""
    return cold_and_warm(partial(ours if tool == "thermojax" else peer, path))


def run(quick: bool) -> list[Row]:
    import numpy as np

    from thermojax import doe
    from thermojax.files.tables import write_table

    tools = ["thermojax", "statsmodels"] if not quick and has_peer("statsmodels") else ["thermojax"]
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "runs.csv")
        for name, (factors, repeats) in list(DESIGNS.items())[: 1 if quick else None]:
            plan = doe.design({f"x{i}": [10, 20, 30] for i in range(factors)}, repeats=repeats, seed=0)
            write_table(
                path, plan.columns() | {"y": np.random.default_rng(0).normal(50, 1, len(plan.trials))}
            )
            found = {tool: in_fresh_process(__name__, "measured", tool, path) for tool in tools}
            for tool, (ratios, figures) in found.items():
                if tool != "thermojax":
                    figures["f_difference"] = float(
                        np.abs(np.divide(ratios, found["thermojax"][0]) - 1).max()
                    )
                rows.append(Row(f"File to ANOVA, {name}", tool, figures))
    return rows
