"""What a fit says about each number, and what its reader must be told."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from thermojax.conduction.fitting.noise import Noise
from thermojax.conduction.fitting.parameter import Parameter

# Standard deviations of a coordinate: a factor of 4 at 95%, and one of 1.5.
_UNSEEN, _LOOSE = 0.7, 0.2


@dataclass(frozen=True)
class Estimate:
    """A `value` with its 95% interval from `low` to `high`, and what was `stated` before the fit."""

    value: float
    low: float
    high: float
    stated: float
    unit: str


class Finding(NamedTuple):
    """A warning about a fit, and the numbers that it concerns."""

    kind: Literal["misfit", "unseen", "inseparable", "ambiguous", "bound", "strained"]
    names: tuple[str, ...]
    message: str


def correlation_of(covariance: np.ndarray) -> np.ndarray:
    deviation = np.sqrt(np.diag(covariance))
    return covariance / np.outer(deviation, deviation)


def identifiability(names: Sequence[str], covariance: np.ndarray) -> Iterator[Finding]:
    """From the covariance of the unknowns' coordinates."""
    deviation, correlation = np.sqrt(np.diag(covariance)), correlation_of(covariance)
    # What each one's deviation would be if all the other unknowns were known.
    alone = deviation / np.sqrt(np.diag(np.linalg.inv(correlation + 1e-13 * np.eye(len(names)))))
    pairs = set()
    for index, name in enumerate(names):
        widening = deviation[index] / alone[index]
        if alone[index] > _UNSEEN:
            yield Finding("unseen", (name,), f"The data cannot determine {name}: it hardly changes the fit.")
        elif (widening > 3 and deviation[index] > _LOOSE) or (
            widening > 10 and deviation[index] > _LOOSE / 4
        ):
            partner = int(np.argmax(np.where(np.arange(len(names)) == index, -1, abs(correlation[index]))))
            pairs.add((min(index, partner), max(index, partner)))
    for first, second in sorted(pairs):
        yield Finding(
            "inseparable",
            (names[first], names[second]),
            f"The data cannot separate {names[first]} from {names[second]} (correlation "
            f"{correlation[first, second]:+.3f}): fix one of them, narrow the constants' "
            "uncertainty, or measure at another depth too.",
        )


def extremes(parameters: Sequence[Parameter], z: np.ndarray) -> Iterator[Finding]:
    """Unknowns that rest on a limit, and constants that were pulled far from their stated values."""
    for parameter, coordinate in zip(parameters, z, strict=True):
        name, value = parameter.name, f"{parameter.at(coordinate):.4g} {parameter.unit}".strip()
        if parameter.spread is None:
            if min(abs(coordinate - limit) for limit in parameter.limits) < 1e-3:
                message = f"{name} sits on its bound of {value}: the data would take it further."
                yield Finding("bound", (name,), message)
        elif (pull := abs(coordinate) / parameter.spread) > 3.5:
            message = (
                f"The fit needs {name} = {value}, {pull:.0f} standard deviations from the stated "
                f"{parameter.value:.4g}: correct it, fit it, or look for another fault in the case."
            )
            yield Finding("strained", (name,), message)


def misfit(noise: Noise, observed: np.ndarray) -> Iterator[Finding]:
    columns = [column[np.isfinite(column)] for column in observed.T]
    swing = float(np.concatenate([column - column.mean() for column in columns if column.size]).std())
    if noise.rms > 2 * noise.white and noise.rms > 0.005 * swing:
        cause = f"it misses by {noise.rms:.2g} K rms, where noise explains {noise.white:.2g} K"
    elif noise.rms > 0.8 * swing > 0.01:
        cause = f"it misses by {noise.rms:.2g} K rms, and they vary by only {swing:.2g} K"
    else:
        return
    yield Finding(
        "misfit",
        (),
        f"The model does not describe the data: {cause}. The values may be biased beyond their intervals; "
        "check the layers, the forcing, the clock and the units.",
    )
