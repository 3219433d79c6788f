"""Train any `Problem`, in any number of dimensions."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from thermojax.pinn.core.model import Model, Network, behaviour, initialise
from thermojax.pinn.core.parts import Callback, Recipe, Sampler, Weighting
from thermojax.pinn.core.problem import Problem
from thermojax.pinn.core.session import Session, TrainingError, training_scope
from thermojax.pinn.descent import as_stages
from thermojax.pinn.options import check_parts
from thermojax.pinn.samplers import Chebyshev


@dataclass(frozen=True)
class Trained:
    """What `train` gives.

    `model.evaluate` gives each subdomain's field. `history` has one entry for each round.
    """

    model: Model
    unknowns: dict[str, float]
    history: dict[str, np.ndarray]


def train(
    problem: Problem,
    network: Network,
    optimiser: Any,
    *,
    weighting: Weighting | None = None,
    sampler: Sampler | None = None,
    seed: int = 0,
    error: Callable[[Model], float] = lambda model: math.nan,
    tolerance: float = 0.0,
    callbacks: Sequence[Callback] = (),
    checkpoint: str | Path | None = None,
) -> Trained:
    """Train one network per subdomain, with the parts that `MSPINN` takes.

    It stops early once `error(model)`, or without that the root of the loss, is within `tolerance`.
    If it diverges it raises `TrainingError`, whose `run` is the best state.
    """
    with training_scope():
        recipe = Recipe(as_stages(optimiser), weighting, sampler or Chebyshev())
        check_parts(weighting, sampler, callbacks)
        probe = checkpoint and behaviour(network, seed, len(problem.boxes()[0].axes))
        session = Session(seed, callbacks, checkpoint, (problem, probe, recipe, seed, tolerance))
        networks = initialise(network, len(problem.boxes()), seed)
        model, unknowns, failure = session.fit(problem, networks, recipe, error, tolerance)
    trained = Trained(model, {name: float(value) for name, value in unknowns.items()}, session.history)
    if failure:
        raise TrainingError(failure, trained)
    return trained
