"""Where an observation is too coarse, or too unlike the simulated racks, for the model's answer to hold."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from thermojax.rack.layout import Box
from thermojax.rack.observations import INTERVAL, SAMPLES, Observation
from thermojax.rack.telemetry import Series

UNKNOWN = "Unknown"  # stands for the state where none can be given
WINDOW = SAMPLES * INTERVAL
TOO_COARSE = "the power is read less often than every 5 minutes, too seldom to be used; the model expects 5 s"
_FEWEST_READINGS = 4
# A little beyond what the simulation spans.
_AIR, _LEAST_RISE, _REGION, _SHARES = (10, 40), 2.0, (16, 6), (0.1, 2.5)


def screened(
    observation: Observation, series: Series | None, regions: Sequence[Box] = ()
) -> tuple[Observation, tuple[str, ...], bool]:
    """The observation without power that cannot be used, notes, and whether it is unlike the model's data."""
    notes, unlike = [], []
    watts = np.empty(0) if observation.power is None else observation.power[np.isfinite(observation.power)]
    if series and series.interval > 1.1 * WINDOW:
        notes.append(TOO_COARSE)
    elif observation.crops is None and 0 < len(watts) < _FEWEST_READINGS:
        notes.append(f"power alone needs {_FEWEST_READINGS} readings in 5 minutes, and there are fewer")
    elif len(watts) and observation.rated_power:
        if not _SHARES[0] <= watts.mean() / observation.rated_power <= _SHARES[1]:
            unlike.append(
                "the power is far from the rated power, as if the device were off or the unit wrong"
            )
    elif len(watts) and not watts.any():
        unlike.append("the power is zero, as if the device were off")
    if observation.crops is not None and observation.reference is not None:
        if not _AIR[0] <= observation.reference <= _AIR[1]:
            unlike.append("the frame's cool parts are not the {} to {} °C of a server room".format(*_AIR))
        if observation.crops.max() - observation.reference < _LEAST_RISE:
            unlike.append("the regions are as cool as the room, so the device is off or its box misplaced")
        if any(
            right - left < _REGION[0] or bottom - top < _REGION[1] for left, top, right, bottom in regions
        ):
            unlike.append("a region is smaller than {}x{} pixels, too coarse to judge".format(*_REGION))
    return replace(observation, power=None) if notes else observation, (*notes, *unlike), bool(unlike)
