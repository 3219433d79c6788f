"""The runs of an experiment, and its run sheet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from thermojax.doe.arrays import lay_out
from thermojax.errors import InputError
from thermojax.files.atomic import PathLike
from thermojax.files.tables import write_table

MAX_ROWS = 100_000


class Trial(NamedTuple):
    """One repeat of one run, both counted from 1."""

    run: int
    repeat: int
    levels: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Design:
    """Factors laid out on an array, and the trials to run.

    `codes[run, factor]` indexes each factor's levels. `trials` are in the order to carry them out.
    """

    factors: dict[str, tuple[Any, ...]]
    array: str
    codes: np.ndarray
    repeats: int
    seed: int | None
    trials: tuple[Trial, ...]

    def columns(self) -> dict[str, list[Any]]:
        """The run, the repeat and each factor's level, for every trial."""
        counters = {"run": [t.run for t in self.trials], "repeat": [t.repeat for t in self.trials]}
        return counters | {name: [t.levels[name] for t in self.trials] for name in self.factors}

    def write_sheet(self, path: PathLike, response: str = "response") -> None:
        """A CSV file with an empty response column. It replaces no file, since that may hold results."""
        columns = self.columns()
        if not response.strip() or response.casefold() in map(str.casefold, columns):
            raise InputError(f"the response needs a name of its own, not {response!r}")
        if Path(path).exists():
            raise InputError(f"{path} exists and may hold results; move it, or write to another place")
        cells = {name: list(map(str, column)) for name, column in columns.items()}
        write_table(path, cells | {response: [None] * len(self.trials)})


def design(
    factors: Mapping[str, Sequence[Any]],
    *,
    array: str | None = None,
    repeats: int = 1,
    seed: int | None = None,
) -> Design:
    """Lay factors out on `array`, or on the smallest that suits them. A `seed` shuffles the trials.

    >>> design({"width": [8, 16, 32], "depth": [2, 3, 4], "loss": ["dice", "bce", "both"]}).array
    'L9(3^4)'
    """
    if not factors:
        raise InputError("a design needs at least one factor")
    for name, given in factors.items():
        if not name.strip() or name.casefold() in ("run", "repeat"):
            raise InputError(f"a factor cannot be called {name!r}")
        if isinstance(given, str) or len(given) < 2 or len(set(map(repr, given))) < len(given):
            raise InputError(f"factor {name}: give two or more levels that all differ, not {given!r}")
    levels = {name: tuple(given) for name, given in factors.items()}
    chosen, codes = lay_out(list(map(len, levels.values())), array)
    if not 1 <= repeats <= MAX_ROWS // len(codes):
        raise InputError(f"repeats must be from 1 to {MAX_ROWS // len(codes)}, not {repeats}")
    trials = [
        Trial(run, repeat, {name: levels[name][code] for name, code in zip(levels, row, strict=True)})
        for run, row in enumerate(codes, 1)
        for repeat in range(1, repeats + 1)
    ]
    if seed is not None:
        trials = [trials[index] for index in np.random.default_rng(seed).permutation(len(trials))]
    return Design(levels, chosen, codes, repeats, seed, tuple(trials))
