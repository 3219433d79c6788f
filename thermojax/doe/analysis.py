"""From a table of runs to response tables, ANOVA, the best levels and what to expect of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from thermojax.doe.anova import Anova, anova, level_means
from thermojax.doe.balance import check_balance, settings
from thermojax.doe.ratios import check_goal, signal_to_noise
from thermojax.doe.roles import find_factors
from thermojax.doe.sheet import Column, Sheet, read_sheet
from thermojax.errors import InputError

_MOST_COMBINATIONS = 200_000


class ResponseTable(NamedTuple):
    """One factor's number of rows, mean response and mean S/N ratio at each level."""

    levels: list[Any]
    counts: np.ndarray
    mean: np.ndarray
    signal_to_noise: np.ndarray

    @property
    def delta(self) -> float:
        return float(np.ptp(self.signal_to_noise))


class Prediction(NamedTuple):
    """The mean response and its confidence interval. `leverage` is 1 over the effective number of rows."""

    mean: float
    low: float
    high: float
    leverage: float


@dataclass(frozen=True, eq=False)
class Analysis:
    """An experiment's response tables, ANOVA and best levels.

    `left_out` says why each other column is no factor. `notes` are for the reader of the figures.
    """

    response: str
    goal: str
    target: float | None
    confidence: float
    runs: int
    grand_mean: float
    tables: dict[str, ResponseTable]
    anova: Anova
    best_levels: dict[str, Any]
    left_out: dict[str, str]
    notes: tuple[str, ...]

    @property
    def prediction(self) -> Prediction:
        """At the best levels."""
        return self.predict(self.best_levels)

    def predict(self, levels: Mapping[str, Any]) -> Prediction:
        """By adding the main effects of the factors that are not pooled."""
        rows = self.anova.total_df + 1
        mean, leverage = self.grand_mean, 1 / rows
        for name, table in self.tables.items():
            if name not in levels or levels[name] not in table.levels:
                raise InputError(f"{name} needs one of its levels, {table.levels}")
            if name not in self.anova.pooled:
                level = table.levels.index(levels[name])
                mean += float(table.mean[level]) - self.grand_mean
                leverage += 1 / int(table.counts[level]) - 1 / rows
        margin = self.anova.margin(leverage, self.confidence)
        return Prediction(mean, mean - margin, mean + margin, leverage)

    def results(self) -> dict[str, Any]:
        """What results.json holds."""
        factors = {}
        for name, effect in self.anova.effects.items():
            best = self.best_levels[name]
            factors[name] = {key: getattr(effect, key) for key in ("ss", "f", "p", "percent")} | {
                "delta": self.tables[name].delta,
                "best_level": best if isinstance(best, int | float | None) else str(best),
            }
        return {"factors": factors}


def analyze(
    table: Any,
    response: str,
    goal: str,
    *,
    factors: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    target: float | None = None,
    pool: Sequence[str] = (),
    one_way: bool = False,
    confidence: float = 0.95,
) -> Analysis:
    """Analyse a file, DataFrame or mapping of columns with a row for each repeat of each run.

    `goal` is "larger", "smaller" or "nominal". Without `factors`, they are those of `run_study`'s design, or
    are found from the table's balance.
    """
    check_goal(goal, target)
    if not 0 < confidence < 1:
        raise InputError(f"the confidence must lie between 0 and 1, such as 0.95, not {confidence}")
    sheet = read_sheet(table, response)
    if not np.ptp(sheet.y):
        raise InputError(f"{sheet.table.path}: {sheet.response} is the same in every row")
    known = [name for name in getattr(table, "attrs", {}).get("factors", ()) if name in sheet.columns]
    named, ignored = sheet.names(factors or known), sheet.names(ignore)
    if columns := [sheet.columns[name] for name in named if name not in ignored]:
        check_balance(sheet, columns)
        left_out = {name: "not named as a factor" for name, c in sheet.columns.items() if c not in columns}
        notes: list[str] = []
    else:
        columns, left_out, notes = find_factors(sheet, ignored)
    pool = sheet.names(pool)
    if strangers := [name for name in pool if name in left_out]:
        raise InputError(f"{sheet.table.path}: {strangers[0]} is not a factor, so it cannot be pooled")
    variance = anova({column.name: column.codes for column in columns}, sheet.y, pool, one_way)
    if variance.pooled and not pool:
        notes.append(
            "The design is saturated, so its weakest factors are pooled to stand for the error: "
            f"{', '.join(variance.pooled)}. That flatters the other tests and the interval; "
            "repeat the runs for sound ones."
        )
    if variance.residual_ss == 0:
        notes.append("The main effects explain the response exactly, so F is infinite.")

    runs = settings(columns)
    repeats = np.split(sheet.y[np.argsort(runs, kind="stable")], np.cumsum(np.bincount(runs))[:-1])
    ratios = np.array([signal_to_noise(y, goal, target) for y in repeats])[runs]
    scatter = np.array([y.std(ddof=1) if np.ptp(y) else 0.0 for y in repeats])[runs]
    merit = ratios
    if (undefined := np.flatnonzero(np.isnan(ratios))).size:
        merit, rule = _plain_merit(sheet, goal, target, scatter)
        ratios = np.full(len(runs), np.nan)
        notes.append(f"The S/N ratio is undefined for {sheet.rows(undefined)}, so the best levels {rule}.")
    best = {column.name: int(level_means(column.codes, merit).argmax()) for column in columns}
    if target is not None:
        active = [column for column in columns if column.name not in variance.pooled]
        best |= _on_target(active, sheet.y - target, scatter)
    analysis = Analysis(
        response=sheet.response,
        goal=goal,
        target=target,
        confidence=confidence,
        runs=len(repeats),
        grand_mean=float(sheet.y.mean()),
        tables={
            c.name: ResponseTable(c.levels, c.counts, *(level_means(c.codes, v) for v in (sheet.y, ratios)))
            for c in columns
        },
        anova=variance,
        best_levels={column.name: column.levels[best[column.name]] for column in columns},
        left_out={name: left_out[name] for name in sheet.columns if name in left_out},
        notes=tuple(notes),
    )
    low, high = (0, 1 if sheet.y.max() <= 1 else np.inf) if sheet.y.min() >= 0 else (-np.inf, np.inf)
    if low <= (mean := analysis.prediction.mean) <= high:
        return analysis
    bound = low if mean < low else high
    note = (
        f"The prediction passes {bound}. If {sheet.response} cannot, the effects do not add near that limit."
    )
    return replace(analysis, notes=(*notes, note))


def _plain_merit(
    sheet: Sheet, goal: str, target: float | None, scatter: np.ndarray
) -> tuple[np.ndarray, str]:
    """What ranks the rows where the S/N ratio cannot, and the rule in words."""
    if goal != "nominal":
        return (sheet.y if goal == "larger" else -sheet.y), f"are those with the {goal} mean response"
    if target is not None:
        return -((sheet.y - target) ** 2), "rest on the distance from the target alone"
    if not scatter.any():
        raise InputError(f"{sheet.table.path}: the goal nominal needs a target, or repeats that differ")
    return -scatter, "are those whose repeats scatter least"


def _on_target(columns: Sequence[Column], miss: np.ndarray, scatter: np.ndarray) -> dict[str, int]:
    """The levels with the least predicted miss² + variance.

    Factors cannot be chosen one at a time here, since one's shift of the mean may cancel another's.
    """
    # A run whose repeats happen to agree counts as steady as the steadiest other run.
    floor = scatter[scatter > 0].min() if scatter.any() else np.finfo(float).tiny
    parts = miss, np.log(np.maximum(scatter, floor))
    centre = np.mean(parts, axis=1)
    predicted, choices = centre[None], np.zeros((1, 0), np.int16)
    for column in columns:
        shifts = np.column_stack([level_means(column.codes, part) for part in parts]) - centre
        predicted = (predicted[:, None] + shifts).reshape(-1, 2)
        kept = np.arange(len(predicted))
        if len(kept) > _MOST_COMBINATIONS:  # of combinations with nearly one mean, keep the steadiest
            alike = np.argsort(predicted[:, 0]).reshape(-1, len(shifts))
            kept = alike[np.arange(len(alike)), predicted[alike, 1].argmin(axis=1)]
        earlier, level = np.divmod(kept, len(shifts))
        predicted, choices = predicted[kept], np.column_stack([choices[earlier], level.astype(np.int16)])
    best = choices[np.argmin(predicted[:, 0] ** 2 + np.exp(2 * predicted[:, 1]))]
    return {column.name: int(level) for column, level in zip(columns, best, strict=True)}
