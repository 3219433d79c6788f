"""Analysis of variance of the main effects of an orthogonal design."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc, stdtrit

from thermojax.errors import InputError


@dataclass(frozen=True)
class Effect:
    """A factor's degrees of freedom, sum of squares, share of the total and test, which is NaN if pooled."""

    df: int
    ss: float
    percent: float
    f: float
    p: float


@dataclass(frozen=True)
class Anova:
    """Each factor's effect, and the residual. The residual includes the `pooled` factors."""

    effects: dict[str, Effect]
    residual_ss: float
    residual_df: int
    total_ss: float
    total_df: int
    pooled: tuple[str, ...]
    one_way: bool

    def margin(self, leverage: float, confidence: float) -> float:
        """Half the interval of an estimate whose variance is `leverage` times one observation's."""
        error = np.sqrt(leverage * self.residual_ss / self.residual_df)
        return float(stdtrit(self.residual_df, (1 + confidence) / 2) * error)


def level_means(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.bincount(codes, values) / np.bincount(codes)


def anova(
    factors: Mapping[str, np.ndarray], y: np.ndarray, pool: Collection[str] = (), one_way: bool = False
) -> Anova:
    """Test each factor against the residual or, `one_way`, against all that the factor itself leaves.

    A saturated design has no residual, so its weakest factors are pooled, up to half the degrees of freedom.
    """
    y = y - y.mean()
    total, total_df = float(y @ y), len(y) - 1
    fitted = {name: level_means(codes, y)[codes] for name, codes in factors.items()}
    ss = {name: float(part @ part) for name, part in fitted.items()}
    df = {name: int(codes.max()) for name, codes in factors.items()}
    pooled = [name for name in factors if name in pool]
    left_df = total_df - sum(df[name] for name in factors if name not in pooled)
    if left_df == 0:
        # Ties go by name, so that the order of rows and columns decides nothing.
        for name in sorted(factors, key=lambda name: (round(ss[name] / df[name] / total, 12), name))[:-1]:
            if left_df < total_df // 2:
                pooled.append(name)
                left_df += df[name]
    if left_df == 0 or len(pooled) == len(factors):
        raise InputError("no factor can be tested: repeat the runs, or pool fewer factors")
    left = float(np.square(y - sum(fitted[name] for name in factors if name not in pooled)).sum())
    rounding = 1e-20 * total
    left *= left > rounding
    effects = {}
    for name in factors:
        error, error_df = (max(total - ss[name], 0), total_df - df[name]) if one_way else (left, left_df)
        if name in pooled and not one_way:
            f = np.nan
        elif error == 0:
            f = np.inf if ss[name] > rounding else np.nan
        else:
            f = ss[name] / df[name] / (error / error_df)
        p = float(fdtrc(df[name], error_df, f))
        effects[name] = Effect(df[name], ss[name], 100 * ss[name] / total, f, p)
    return Anova(effects, left, left_df, total, total_df, tuple(pooled), one_way)
