"""The model's answer for each sighting, and the table of them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from thermojax.rack.clocks import spelt
from thermojax.rack.doubts import UNKNOWN
from thermojax.rack.fusion import Fusion
from thermojax.rack.sightings import Origin, Sighting
from thermojax.rack.states import FAULTS, STATES

_BATCH = 256
_UNTAUGHT = "the model was not trained on the only sensor there is"


class Verdict(NamedTuple):
    """`probabilities` are those of `STATES` and then of the faults, NaN where they cannot be trusted."""

    id: str
    state: str
    fault: str
    probabilities: np.ndarray
    device: str
    time: float
    zoned: bool
    sensors: str
    hottest: float  # °C
    origin: Origin | None
    notes: tuple[str, ...]
    unlike: bool


def verdicts(model: Fusion, sightings: Iterable[Sighting]) -> Iterator[Verdict]:
    stream = iter(sightings)
    while batch := list(islice(stream, _BATCH)):
        used = [_sensors(model, one) for one in batch]
        known = [row for row, sensors in enumerate(used) if sensors != "none"]
        prediction = model.predict([batch[row].observation for row in known])
        states, faults = np.full(len(batch), UNKNOWN, object), np.full(len(batch), "", object)
        probabilities = np.full((len(batch), len(STATES) + len(FAULTS) - 1), np.nan)
        states[known] = [STATES[index] for index in prediction.state]
        probabilities[known, : len(STATES)] = prediction.states
        if prediction.faults is not None and (named := prediction.fault) is not None:
            faults[known] = [FAULTS[index] for index in named]
            probabilities[known, len(STATES) :] = prediction.faults[:, 1:]
        probabilities[[one.unlike for one in batch]] = np.nan
        for one, sensors, state, fault, own in zip(batch, used, states, faults, probabilities, strict=True):
            crops = one.observation.crops
            hottest = math.nan if crops is None else float(crops.max())
            notes = one.notes + (_UNTAUGHT,) * (sensors == "none" and one.observation.sensors is not None)
            place = one.device, one.time, one.zoned
            yield Verdict(one.id, state, fault, own, *place, sensors, hottest, one.origin, notes, one.unlike)


def _sensors(model: Fusion, one: Sighting) -> str:
    image = one.observation.crops is not None and bool(model.taught[0])
    power = one.observation.power is not None and bool(model.taught[1])
    return ("none", "image", "power", "both")[image + 2 * power]


def columns_of(rows: Sequence[Verdict]) -> dict[str, Any]:
    """Those of predictions.csv."""
    names = [f"p_{name.lower()}" for name in (*STATES, *FAULTS[1:])]
    return {
        **{name: [getattr(row, name) for row in rows] for name in ("id", "state", "fault")},
        **dict(zip(names, np.array([row.probabilities for row in rows]).round(5).T, strict=True)),
        "device": [row.device for row in rows],
        "time": [spelt(row.time, row.zoned) for row in rows],
        "sensors": [row.sensors for row in rows],
        "hottest_c": [round(row.hottest, 2) for row in rows],
        "note": ["; ".join(row.notes) for row in rows],
    }
