"""The shift between the camera's clock and the telemetry's, from how power and temperature move together.

From one frame to the next, a device's temperature changes as its low-pass filtered power does. The shift is
the lag of the highest correlation between those changes. Only the ranks of the temperature's changes and
clipped changes of power count, since a fault can change one without the other.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from thermojax.rack.data.telemetry import PowerSeries
from thermojax.rack.observations import WINDOW

REACH = 26 * 3600.0  # s either way: the two farthest time zones
_STEP = 10.0  # s between the lags that are tried
_THERMAL_TIMES = (35.0, 120.0, 400.0)  # s, the time constants that are tried
_SAME = 20.0  # s; a smaller shift is the thermal lag's uncertainty
_ROUND = 900.0  # s; time zones differ by multiples of it
_FEWEST = 8  # changes
_RIVALS = 24
# In standard errors of Fisher's z. Of some thousand lags, the best reaches about 4 by chance.
_FOUND, _AGREES, _BETTER = 5.5, 3.0, 2.0
_ZONE_FOUND = 3.8  # of a hundred half hours, the best reaches about 2.5 by chance
_NEAR_BETTER = 1.2  # lags within minutes of each other share their chance errors

Heat = Mapping[str, tuple[np.ndarray, np.ndarray]]  # by device, rising times in s and its rise in K at each


class Clock(NamedTuple):
    """`status` is agrees, corrected, unknown, conflict or given. `shift` in s is added to power's times."""

    status: str
    shift: float = 0.0

    @property
    def notes(self) -> tuple[str, ...]:
        minutes, seconds = divmod(round(abs(self.shift)), 60)
        side = "behind" if self.shift > 0 else "ahead of"
        amount = f"{minutes // 60} h {minutes % 60} min {seconds} s {side}"
        told = {
            "corrected": f"The telemetry's clock is {amount} the camera's, by how power and temperature move "
            "together. Its times were corrected; --clock-shift overrides that.",
            "unknown": "Power and temperature move together too little to check the telemetry's clock "
            "against the camera's. A state that depends on it is Unknown. Give --clock-shift, which is 0 if "
            "the clocks agree.",
            "conflict": "The power was not used: it does not follow the temperatures at its stated times, "
            "and no one shift explains that. Check the clocks and the devices' names, or give --clock-shift.",
        }
        return (told[self.status],) if self.status in told else ()


def find_clock(heat: Heat, power: Mapping[str, PowerSeries]) -> Clock:
    """Whether the clocks agree, and otherwise the shift."""
    pairs = [(*heat[name], power[name]) for name in heat if name in power and len(heat[name][0]) > 1]
    if not pairs:
        return Clock("unknown")
    first = min(times[0] - series.times[-1] for times, _, series in pairs)
    last = max(times[-1] - series.times[0] for times, _, series in pairs)
    middle = (first + last) / 2 if first > REACH or last < -REACH else 0.0  # a clock that was never set
    lags = _STEP * (round(middle / _STEP) + np.arange(-REACH // _STEP, REACH // _STEP + 1))
    if not (lags := lags[(first <= lags) & (lags <= last)]).size:
        return Clock("unknown")
    scores = _scores(pairs, lags, _THERMAL_TIMES[0])
    best = int(scores.argmax())
    # Slower hardware would pass for a shift, so the time constant is fitted with it.
    near = lags[best] + np.arange(-WINDOW, WINDOW + 1, _STEP / 2)
    fine = np.max([_scores(pairs, near, time) for time in _THERMAL_TIMES], axis=0)
    shift, top = float(near[fine.argmax()]), fine.max()
    interval = float(np.median([series.interval for _, _, series in pairs]))

    def fits(lag: float) -> bool:
        # The reading just after a frame may follow it better than the one an interval before.
        score = max(_scores(pairs, lag - np.array([0, interval]), time).max() for time in _THERMAL_TIMES)
        margin = _NEAR_BETTER if top >= _FOUND and abs(shift - lag) <= WINDOW else _BETTER
        return score >= _AGREES and (abs(shift - lag) <= _SAME or top < score + margin)

    if fits(0):
        found = Clock("agrees")
    elif top < _FOUND:
        # Few frames cannot single out one lag of thousands, but may one time zone.
        zones = np.r_[0, lags[(lags % (2 * _ROUND) == 0) & (lags != 0)]]
        coarse = np.max([_scores(pairs, zones, time) for time in _THERMAL_TIMES[:2]], axis=0)
        if (zone := coarse.argmax()) and coarse[zone] >= max(_ZONE_FOUND, coarse[0] + _BETTER):
            return Clock("corrected", float(zones[zone]))
        return Clock("conflict" if _varied(pairs) else "unknown")
    elif scores[abs(lags - shift) > 2 * WINDOW].max(initial=0) > scores[best] - _BETTER:
        return Clock("conflict")  # a load that repeats, or two clocks
    else:
        whole = _ROUND * round(shift / _ROUND)
        found = Clock("corrected", whole if fits(whole) else shift)
    return Clock("conflict") if _jumps(pairs, lags, found.shift) else found


def rival_shifts(heat: Heat, power: Mapping[str, PowerSeries]) -> tuple[float, ...]:
    """Some of the shifts in s that leave as many frames with readings as the stated times do.

    There is none if the readings were logged with the frames, which is then evidence for those times.
    """
    lags = WINDOW * np.arange(-REACH // WINDOW, REACH // WINDOW + 1)
    covered = np.zeros(len(lags))
    for name in heat.keys() & power.keys():
        ends = heat[name][0][:, None] - lags
        first, last = np.searchsorted(power[name].times, [ends - WINDOW, ends], side="right")
        covered += (last - first).clip(max=max(WINDOW // (2 * power[name].interval), 1)).sum(0)
    rivals = lags[(covered >= covered[lags == 0]) & (lags != 0)]
    return tuple(rivals[:: max(len(rivals) // _RIVALS, 1)].tolist())


_Pairs = Sequence[tuple[np.ndarray, np.ndarray, PowerSeries]]


def _jumps(pairs: _Pairs, lags: np.ndarray, shift: float) -> bool:
    """Whether the first or last quarter of the frames has another shift, as when summer time begins."""
    size = max(len(times) for times, _, _ in pairs) // 4 + 1
    for end in (slice(size), slice(-size, None)):
        part = [(times[end], rises[end], series) for times, rises, series in pairs]
        scores = _scores(part, lags, _THERMAL_TIMES[0])
        if scores.max() > max(_FOUND, scores[abs(lags - shift) <= WINDOW].max(initial=0) + 2 * _BETTER):
            return True
    return False


def _varied(pairs: _Pairs) -> bool:
    """Whether the power changes by 5% between frames so often that their temperatures would show it."""
    changes = np.concatenate([np.diff(_filtered(s, times, _THERMAL_TIMES[1])) for times, _, s in pairs])
    changes = changes[np.isfinite(changes)]
    return bool(changes.size >= 60 and np.mean(abs(changes) > 0.05) > 0.25)


def _filtered(series: PowerSeries, times: np.ndarray, constant: float) -> np.ndarray:
    """The log of the exponentially weighted mean power up to each time; NaN without a recent reading."""
    from scipy.signal import lfilter

    half = _STEP / 2
    start = times.min() - 5 * constant
    step = max(half, (times.max() - start) / 2e6)
    part = series.until(times.max(), times.max() - start)
    cells, at = np.ceil((part.times - start) / step).astype(int), ((times - start) / step + 0.5).astype(int)
    sums = [np.bincount(cells, weights, at.max() + 1) for weights in (part.watts, None)]
    total, weight = lfilter([1], [1, -np.exp(-step / constant)], np.array(sums, float))
    with np.errstate(divide="ignore", invalid="ignore"):
        recent = weight > np.exp(-min(1.5 * series.interval + _STEP, WINDOW) / constant)
        return np.where(recent, np.log(total / weight + 1), np.nan)[at]


def _scores(pairs: _Pairs, lags: np.ndarray, constant: float) -> np.ndarray:
    """At each lag, Fisher's z of the correlation, in standard errors."""
    count, xy, xx, yy = np.zeros((4, len(lags)))
    for times, rises, series in pairs:
        if len(times) < 2:
            continue
        warming = np.diff(rises)
        y = np.sign(warming) * (abs(warming).argsort().argsort() + 1) / len(warming)
        x = np.diff(_filtered(series, times[:, None] - lags, constant), axis=0)
        known = np.isfinite(x)
        x = np.where(known, x, 0)
        x = np.tanh(x / (abs(x).sum(0) / known.sum(0).clip(1) + 1e-6))
        count, xy, xx, yy = count + known.sum(0), xy + y @ x, xx + (x * x).sum(0), yy + y**2 @ known
    correlation = (xy / np.sqrt(xx * yy + 1e-12)).clip(-0.99, 0.99)
    # Successive changes share a frame, so three are worth about two independent ones.
    return np.asarray(np.arctanh(correlation) * np.sqrt(2 / 3 * (count - 3).clip(0)) * (count >= _FEWEST))
