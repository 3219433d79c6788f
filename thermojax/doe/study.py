"""Carry out a design with a Python function, keeping a journal from which to resume."""

import inspect
import json
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from thermojax.doe.designs import Design, Trial
from thermojax.errors import ComputationError, InputError
from thermojax.files.atomic import PathLike, write_json
from thermojax.files.tables import read_text
from thermojax.progress import Progress, silent

if TYPE_CHECKING:
    import pandas as pd

Experiment: TypeAlias = Callable[..., float | Mapping[str, float]]


def run_study(
    function: Experiment, design: Design, *, journal: PathLike | None = None, progress: Progress = silent
) -> "pd.DataFrame":
    """Call `function(**levels)` for each trial, and give a row for each: run, repeat, levels and responses.

    A function with a parameter `repeat` gets the repeat's number, and one with `seed` a seed that is the
    trial's own. It returns named responses, or one number for the column "response".
    """
    import pandas as pd

    identity = {
        "factors": {name: list(map(_spelt, levels)) for name, levels in design.factors.items()},
        "codes": design.codes.tolist(),
        "repeats": design.repeats,
        "seed": design.seed,
    }
    done = _read_journal(journal, identity) if journal and Path(journal).exists() else []

    def save() -> None:
        if journal:
            write_json(journal, {"design": identity, "responses": done})

    save()  # a journal that cannot be written should fail before the first trial
    for trial in design.trials[len(done) :]:
        progress(f"Run {trial.run}, repeat {trial.repeat}", len(done) / len(design.trials))
        responses = carry_out(function, trial, design.seed)
        if clash := responses.keys() & {"run", "repeat", *design.factors}:
            raise InputError(f"the response {clash.pop()!r} needs a name that no other column has")
        done.append(responses)
        save()
    # Left to itself, pandas would turn the level None into NaN, and 1 beside 0.5 into 1.0.
    columns = {
        name: pd.Series(cells, dtype=object if len(set(map(type, cells))) > 1 else None)
        for name, cells in design.columns().items()
    }
    table = pd.DataFrame(columns).join(pd.DataFrame(done)).sort_values(["run", "repeat"], ignore_index=True)
    table.attrs["factors"] = list(design.factors)
    return table


def carry_out(function: Experiment, trial: Trial, seed: int | None) -> dict[str, float]:
    """One trial's responses by name."""
    # Trials that shared a seed would share their noise, which the analysis takes to be independent.
    own_seed = int(np.random.default_rng([seed or 0, trial.run, trial.repeat]).integers(2**31))
    parameters = inspect.signature(function).parameters
    extras = {name: n for name, n in (("seed", own_seed), ("repeat", trial.repeat)) if name in parameters}
    result = function(**extras | trial.levels)
    named = result if isinstance(result, Mapping) else {"response": result}
    try:
        responses = {name: float(value) for name, value in named.items()}
        if responses and all(map(math.isfinite, responses.values())):
            return responses
    except (TypeError, ValueError):
        pass
    raise ComputationError(
        f"run {trial.run}, repeat {trial.repeat} ({trial.levels}) gave {result!r}; it must be finite numbers"
    )


def _spelt(level: Any) -> str:
    """The same text in every process, which a function's address is not."""
    return getattr(level, "__qualname__", None) or str(level)


def _read_journal(path: PathLike, identity: dict[str, Any]) -> list[dict[str, float]]:
    text = read_text(path)
    try:
        stored = json.loads(text)
        differing = [
            key for key in identity if json.dumps(stored["design"][key]) != json.dumps(identity[key])
        ]
        responses = list(stored["responses"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: not the journal of a study; give another path") from error
    if differing:
        raise InputError(f"{path}: the journal of another design (other {differing[0]}); give another path")
    return responses
